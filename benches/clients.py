"""Tries well-known clients, on their defaults, against a quire that it starts.

python -m benches.clients [TRIAL...]

Install benches/clients-requirements.txt in an environment of its own first. The server runs SmolLM2-1.7B-Instruct and
all-MiniLM-L6-v2, with aliases for the clients' default names of text models. Each client gets the base URL, has its
telemetry turned off, and samples as it does by default.

- openai-agents and pydantic-ai pass if they call a tool for Oslo's temperature, and the answer has its result.
- anthropic passes if the streaming helper's text names France's capital, and is in its final message.
- llm passes if it prints France's capital.
- langchain and llamaindex pass if they index five made-up documents, and answer with a fact from one.

tiktoken downloads its vocabulary on first use. With no network, set TIKTOKEN_CACHE_DIR to a folder that has a copy.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from pathlib import Path

from benches.harness.models import REPOSITORY
from benches.harness.servers import launched

CHAT_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
EMBEDDING_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
# The names that the clients send when they are given none.
CHAT_ALIASES = ["gpt-5.6-luna", "gpt-3.5-turbo"]

NO_TELEMETRY = {
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "LOGFIRE_SEND_TO_LOGFIRE": "false",
    "OTEL_SDK_DISABLED": "true",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "PYDANTIC_AI_NO_BANNER": "1",
}

WEATHER_QUESTION = "What is the temperature in Oslo now?"
CAPITAL_QUESTION = "What is the capital of France?"
# All made up, so that only retrieval can give the answer.
DOCUMENTS = [
    "The ferry to Varnholm leaves from pier 14 every morning.",
    "The library of Tessary closes on Thursdays for cleaning.",
    "Mira Okonde keeps bees on the roof of the old mill.",
    "The password of the greenhouse is changed each spring by the gardener, Pavel Drum.",
    "The bakery in Ludwick sells rye bread for three crowns.",
]
DOCUMENT_QUESTION = "From which pier does the ferry to Varnholm leave?"


class WrongAnswer(Exception):
    pass


def expect(words: str, answer: str) -> str:
    if words.lower() not in answer.lower():
        raise WrongAnswer(f"{answer!r} lacks {words!r}")
    return answer


def tool_loop(run: Callable[[Callable[[str], str]], str]) -> str:
    """`run` asks the question with the tool that it is given, and returns the final answer."""
    cities: list[str] = []

    def get_temperature(city: str) -> str:
        """Gives the current temperature in a city."""
        cities.append(city)
        return "17 degrees Celsius"

    answer = run(get_temperature)
    expect("Oslo", f"calls for {cities}")
    return expect("17", answer)


def try_openai_agents() -> str:
    from agents import Agent, Runner, function_tool

    def run(tool: Callable[[str], str]) -> str:
        return Runner.run_sync(Agent(name="Assistant", tools=[function_tool(tool)]), WEATHER_QUESTION).final_output

    return tool_loop(run)


def try_pydantic_ai() -> str:
    from pydantic_ai import Agent

    return tool_loop(lambda tool: Agent(f"openai:{CHAT_MODEL}", tools=[tool]).run_sync(WEATHER_QUESTION).output)


def try_anthropic() -> str:
    from anthropic import Anthropic

    with Anthropic().messages.stream(
        model=CHAT_MODEL, max_tokens=1024, messages=[{"role": "user", "content": CAPITAL_QUESTION}]
    ) as stream:
        streamed = "".join(stream.text_stream)
        final = "".join(block.text for block in stream.get_final_message().content if block.type == "text")
    return expect("Paris", expect(streamed, final))


def try_llm() -> str:
    done = subprocess.run(
        [sys.executable, "-m", "llm", CAPITAL_QUESTION], stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    return expect("Paris", done.stdout if done.returncode == 0 else done.stderr)


def try_langchain() -> str:
    from langchain_core.vectorstores import InMemoryVectorStore
    from langchain_openai import ChatOpenAI, OpenAIEmbeddings

    store = InMemoryVectorStore.from_texts(DOCUMENTS, OpenAIEmbeddings())
    context = "\n".join(document.page_content for document in store.similarity_search(DOCUMENT_QUESTION, k=2))
    prompt = f"Answer the question from the context.\n\nContext:\n{context}\n\nQuestion: {DOCUMENT_QUESTION}"
    return expect("14", ChatOpenAI().invoke(prompt).text)


def try_llamaindex() -> str:
    from llama_index.core import Document, VectorStoreIndex

    index = VectorStoreIndex.from_documents([Document(text=text) for text in DOCUMENTS])
    return expect("14", str(index.as_query_engine().query(DOCUMENT_QUESTION)))


TRIALS = {
    "openai-agents": try_openai_agents,
    "pydantic-ai": try_pydantic_ai,
    "anthropic": try_anthropic,
    "llm": try_llm,
    "langchain": try_langchain,
    "llamaindex": try_llamaindex,
}
EMBEDDING_TRIALS = {"langchain", "llamaindex"}


def model_table(source: str, aliases: list[str]) -> str:
    return f"[[model]]\nsource = {json.dumps(source)}\naliases = {json.dumps(aliases)}\n"


def point_clients_at(url: str, folder: str) -> None:
    """Keys of the user's own are replaced, and `llm` gets a folder with none."""
    os.environ.pop("ANTHROPIC_AUTH_TOKEN", None)
    os.environ.update(OPENAI_BASE_URL=f"{url}/v1", OPENAI_API_BASE=f"{url}/v1", ANTHROPIC_BASE_URL=url)
    os.environ.update(OPENAI_API_KEY="unused", ANTHROPIC_API_KEY="unused", LLM_USER_PATH=folder, no_proxy="127.0.0.1")


def passes(name: str) -> bool:
    start = time.perf_counter()
    try:
        answer = TRIALS[name]()
    except Exception as error:
        print(f"{name}: FAILED: {''.join(traceback.format_exception_only(error)).strip()}", flush=True)
        return False
    print(f"{name}: passed in {time.perf_counter() - start:.0f} s: {answer.strip()!r}", flush=True)
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("trials", nargs="*", metavar="TRIAL", help=f"of {', '.join(TRIALS)}; default: all")
    parser.add_argument("--quire", type=Path, default=REPOSITORY / "build/quire", help="the program to try")
    parser.add_argument("--rounds", type=int, default=1, help="how often to run each, since the clients sample")
    options = parser.parse_args()
    names = options.trials or list(TRIALS)
    if unknown := set(names) - set(TRIALS):
        parser.error(f"no such trial: {', '.join(sorted(unknown))}")
    os.environ.update(NO_TELEMETRY)
    tables = model_table(CHAT_MODEL, CHAT_ALIASES)
    if EMBEDDING_TRIALS & set(names):
        tables += model_table(EMBEDDING_MODEL, [])
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "quire.toml")
        config.write_text(tables)
        with launched([str(options.quire.resolve()), "serve", "--config", str(config)], "/ready") as (url, _):
            point_clients_at(url, folder)
            outcomes = [passes(name) for name in names for _ in range(options.rounds)]
    print(f"{sum(outcomes)} of {len(outcomes)} passed")
    sys.exit(not all(outcomes))


if __name__ == "__main__":
    main()
