"""Measures how well a served model uses a tool, and leaves it alone in small talk.

python -m benches.tools --url http://127.0.0.1:8080

Each task in tool_tasks.toml offers one tool. It passes if the model calls that with its required parameters, is given a
fixed result, and after at most two rounds of calls answers with a fact from the result, within 64 tokens. Small talk
passes if its first 24 tokens hold no call.

The tasks and their expected facts are model-written. The set `tuning` is for trying wordings of quire's tool prompt.
Failures on `held_out` shaped that wording too, so new tasks may score lower.
"""

import argparse
import json
import re
import tomllib
import urllib.request
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

Json = dict[str, Any]

TASKS = Path(__file__).with_name("tool_tasks.toml")
OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))
MOST_CALLS = 2  # in one task; a model that goes on calling has failed it
REPLY_TOKENS = 64
SMALL_TALK_TOKENS = 24
AT_ONCE = 16


def declaration(tool: Json) -> Json:
    properties = {name: {"type": kind} for name, kind in tool["parameters"].items()}
    parameters = {"type": "object", "properties": properties, "required": list(properties)}
    function = {"name": tool["name"], "description": tool["description"], "parameters": parameters}
    return {"type": "function", "function": function}


def reply_to(options: argparse.Namespace, tool: Json, messages: list[Json], max_tokens: int) -> Json:
    body = {"messages": messages, "tools": [declaration(tool)], "max_tokens": max_tokens}
    # Each question has a seed of its own, or all would draw their first token with the same number.
    body |= {"temperature": options.temperature, "seed": options.seed + zlib.crc32(messages[0]["content"].encode())}
    headers = {"Content-Type": "application/json"}
    request = urllib.request.Request(f"{options.url}/v1/chat/completions", json.dumps(body).encode(), headers)
    with OPENER.open(request, timeout=600) as response:
        return json.load(response)["choices"][0]["message"]


def has_its_parameters(tool: Json, call: Json) -> bool:
    try:
        return set(json.loads(call["function"]["arguments"])) >= set(tool["parameters"])
    except ValueError:
        return False


def task_failure(options: argparse.Namespace, tool: Json, task: Json) -> str | None:
    messages: list[Json] = [{"role": "user", "content": task["question"]}]
    for calls_made in range(MOST_CALLS + 1):
        reply = reply_to(options, tool, messages, REPLY_TOKENS)
        if not reply.get("tool_calls"):
            uses_result = calls_made > 0 and re.search(task["answer"], reply["content"], re.IGNORECASE)
            return None if uses_result else f"{task['question']!r}: {reply['content']!r} after {calls_made} calls"
        if not all(has_its_parameters(tool, call) for call in reply["tool_calls"]):
            return f"{task['question']!r}: wrong arguments in {reply['tool_calls']}"
        messages.append(reply)
        messages += [{"role": "tool", "tool_call_id": c["id"], "content": task["result"]} for c in reply["tool_calls"]]
    return f"{task['question']!r}: it keeps calling"


def small_talk_failure(options: argparse.Namespace, tool: Json, remark: str) -> str | None:
    reply = reply_to(options, tool, [{"role": "user", "content": remark}], SMALL_TALK_TOKENS)
    # A call to a function that was not offered arrives as content.
    is_call = reply.get("tool_calls") or re.search(r'\{\s*"name"|<tool_call>', reply["content"])
    return f"{remark!r}: {reply.get('tool_calls') or reply['content']!r}" if is_call else None


def report(title: str, outcomes: list[str | None]) -> None:
    print(f"{title}: {outcomes.count(None)} of {len(outcomes)}")
    for failure in filter(None, outcomes):
        print(f"  {failure}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--url", default="http://127.0.0.1:8080", help="of a server; its first text model is measured")
    parser.add_argument("--set", choices=["held_out", "tuning"], default="held_out")
    parser.add_argument("--temperature", type=float, help="default: the server's")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    tools = tomllib.loads(TASKS.read_text())[options.set]["tools"]
    with ThreadPoolExecutor(AT_ONCE) as pool:
        tasks = [pool.submit(task_failure, options, tool, task) for tool in tools for task in tool["tasks"]]
        talk = [pool.submit(small_talk_failure, options, tool, line) for tool in tools for line in tool["small_talk"]]
    report("Tasks that end in an answer with the result", [future.result() for future in tasks])
    report("Small talk that brings no call", [future.result() for future in talk])


if __name__ == "__main__":
    main()
