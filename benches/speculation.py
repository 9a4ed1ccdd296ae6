"""Times natural prompts with and without speculation, and checks that the replies are the same.

python -m benches.speculation [--model MODEL] [--draft MODEL] [--precision int4]

It starts three servers: one with speculation off, one with the default, and one with --draft. They take turns at each
prompt. The prompts are model-written, and replies have up to 128 tokens, or 256 for code. A prompt is read once
beforehand, so only the reply is timed. A ratio is to speculation off, and is the median over the rounds. The run fails
if any two replies differ.

No gain can exceed the speed of reading a prompt over that of a plain stream.
"""

import argparse
import inspect
import statistics
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any

from benches.harness import host
from benches.harness.markdown_table import table
from benches.harness.models import HUB_IDS
from benches.harness.servers import Server, add_quire_options, launched, quire_command
from benches.harness.tables import figure

# Model-written.
NOTICE = """The harbour office is open from seven until four on weekdays, and from nine until noon on Saturdays. Boats \
longer than twelve metres must book a berth at least two days ahead. Fresh water is free at the north pier, but \
electricity is metered and must be paid for before leaving. Fuel is sold only while the office is open. In a storm, \
the harbour master may move any boat without notice, and owners are asked to leave a key at the office for that \
purpose. Dogs must be kept on a lead on the pontoons, and swimming is forbidden everywhere inside the breakwater."""
CODE = inspect.getsource(textwrap.indent) + "\n" + inspect.getsource(statistics.median_low)
QUESTIONS = [
    "Explain in a few paragraphs why the sky is blue.",
    "What should I think about before adopting a dog?",
    "How do I make a good pot of lentil soup?",
    "Write a short story about a lighthouse keeper.",
]
PROPERTIES = {name: {"type": "string"} for name in ("city_name", "country_name", "official_language")}
PROPERTIES |= {name: {"type": "integer"} for name in ("approximate_population", "year_of_founding")}
SCHEMA = {"type": "object", "properties": PROPERTIES, "required": list(PROPERTIES), "additionalProperties": False}
SCHEMA_FORMAT = {"type": "json_schema", "json_schema": {"name": "city", "schema": SCHEMA}}

# Prompts, further fields, and how many run at once.
CASES: dict[str, tuple[list[str], dict[str, Any], int]] = {
    "editing code": (
        [f"Rename `data` to `values` in this code, and give all of it back:\n\n```python\n{CODE}```"],
        {"max_tokens": 256},
        1,
    ),
    "quoting": ([f"{NOTICE}\n\nRepeat the notice above word for word."], {}, 1),
    "JSON": (["Describe Lisbon as JSON.", "Describe Kyoto as JSON."], {"response_format": SCHEMA_FORMAT}, 1),
    "chat": (QUESTIONS, {}, 1),
    "chat at temperature 0.8": (QUESTIONS[:2], {"temperature": 0.8, "seed": 1}, 1),
    "8 chats at once": ([f"{start}{question}" for start in ("", "Please: ") for question in QUESTIONS], {}, 8),
}


def run_chats(server: Server, prompts: list[str], fields: dict[str, Any]) -> tuple[float, list[Any]]:
    """The seconds that they take at once, and their replies. Each is read beforehand, so the prefix cache has it."""

    def chat(prompt: str, **more: Any) -> Any:
        body = {"messages": [{"role": "user", "content": prompt}], "temperature": 0, "max_tokens": 128}
        return server.ask("/v1/chat/completions", body | fields | more)

    for prompt in prompts:
        chat(prompt, max_tokens=1)
    start = time.perf_counter()
    with ThreadPoolExecutor(len(prompts)) as pool:
        replies = list(pool.map(chat, prompts))
    return time.perf_counter() - start, replies


def run_round(servers: list[Server], case: str) -> dict[str, float]:
    """New tokens a second, by server. They take turns at each prompt, so that a busy host slows them alike."""
    prompts, fields, at_once = CASES[case]
    seconds = dict.fromkeys((server.name for server in servers), 0.0)
    tokens = 0
    for first in range(0, len(prompts), at_once):
        choices = []
        for server in servers:
            taken, replies = run_chats(server, prompts[first : first + at_once], fields)
            seconds[server.name] += taken
            choices.append([reply["choices"] for reply in replies])
        if any(other != choices[0] for other in choices):
            raise SystemExit(f"{case}: the replies differ")
        tokens += sum(reply["usage"]["completion_tokens"] for reply in replies)
    return {name: tokens / taken for name, taken in seconds.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_quire_options(parser)
    parser.add_argument("--model", default=HUB_IDS["smollm2-1.7b"])
    parser.add_argument("--draft", default=HUB_IDS["smollm2-135m"])
    parser.add_argument("--precision", default="int4")
    parser.add_argument("--cases", nargs="+", choices=list(CASES), default=list(CASES))
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    settings = {
        "off": [],
        "default": ["--speculation=auto"],
        "--draft": ["--speculation=auto", f"--draft={options.draft}"],
    }

    rows = []
    with ExitStack() as stack:
        servers = []
        for name, flags in settings.items():
            command = quire_command(options, f"--model=m={options.model}", f"--precision={options.precision}", *flags)
            url, pid = stack.enter_context(launched(command, "/ready"))
            servers.append(Server(name, url, "m", pid))
        for case in options.cases:
            rounds = [run_round(servers[::-1] if number % 2 else servers, case) for number in range(options.rounds)]
            ratios = [statistics.median(one[name] / one["off"] for one in rounds) for name in list(settings)[1:]]
            plain = statistics.median(one["off"] for one in rounds)
            rows.append([case, figure(plain), *(f"{ratio:.2f}x" for ratio in ratios)])
    print(
        f"{host.processor()}, {options.threads} threads\n\n"
        + table(["Case", "Tokens/s when off", "Default", "With `--draft`"], rows)
    )


if __name__ == "__main__":
    main()
