"""What sampling, penalties and JSON schemas cost, as a share of plain greedy speed, and what they cost a bystander.

python -m benches.decoding [--model smollm2-135m]

Each variant is one request for 128 new tokens at int8, and its fastest round counts. The schema is a list of objects
with an enum, a bounded integer, a date, a pattern and a maxLength. It is timed with its masks cached, and as a schema
that the server has never seen.

The second table has the median and the longest gap between the tokens of another client's stream, while a plain
request, a new schema or a request of 128 choices runs beside it.
"""

import argparse
import itertools
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from benches.harness import host
from benches.harness.markdown_table import table
from benches.harness.models import HUB_IDS, SPEECH_HUB_IDS, Model
from benches.harness.servers import Server, add_quire_options, serve_quire
from benches.harness.tables import figure
from benches.scaling import gaps_during

NEW_TOKENS = 128
PROMPT = "A list of European cities as JSON, with their names, populations and founding dates:\n"
Fields = dict[str, Any]
schemas_made = itertools.count()


def cities(title: str) -> Fields:
    """Too long for a reply to finish. Schemas with different titles share no masks."""
    fields = {
        "name": {"type": "string", "maxLength": 40},
        "size": {"enum": ["small", "medium", "large"]},
        "population": {"type": "integer", "minimum": 0, "maximum": 50_000_000},
        "founded": {"anyOf": [{"type": "string", "format": "date"}, {"type": "null"}]},
        "code": {"type": "string", "pattern": "^[A-Za-z ]{3,24}$"},
    }
    city = {"type": "object", "properties": fields, "required": list(fields)}
    schema = {"title": title, "type": "array", "items": city, "minItems": 50}
    return {"response_format": {"type": "json_schema", "json_schema": {"name": "cities", "schema": schema}}}


def new_schema() -> Fields:
    return cities(str(next(schemas_made)))


VARIANTS: dict[str, Callable[[], Fields]] = {
    "greedy": dict,
    "temperature 1": lambda: {"temperature": 1},
    "temperature 1, `top_p` 0.9": lambda: {"temperature": 1, "top_p": 0.9},
    "temperature 1, `top_k` 40, `top_p` 0.9": lambda: {"temperature": 1, "top_k": 40, "top_p": 0.9},
    "5 log-probabilities": lambda: {"logprobs": 5},
    "`repetition_penalty` 1.1": lambda: {"repetition_penalty": 1.1},
    "a schema that is cached": lambda: cities("known"),
    "a schema never seen before": new_schema,
}


def complete(server: Server, fields: Fields) -> int:
    """Returns how many tokens were made."""
    body = {"prompt": PROMPT, "max_tokens": NEW_TOKENS, "temperature": 0, "ignore_eos": True} | fields
    return server.ask("/v1/completions", body)["usage"]["completion_tokens"]


def tokens_per_second(server: Server, fields: Fields) -> float:
    start = time.perf_counter()
    tokens = complete(server, {"seed": 1} | fields)
    if tokens != NEW_TOKENS:
        raise SystemExit(f"a reply ended after {tokens} of {NEW_TOKENS} tokens")
    return tokens / (time.perf_counter() - start)


def shares(server: Server, rounds: int) -> str:
    """Takes each variant's fastest round, since whatever else the machine does only slows a run."""
    runs = [{name: tokens_per_second(server, fields()) for name, fields in VARIANTS.items()} for _ in range(rounds)]
    rates = {name: max(run[name] for run in runs) for name in VARIANTS}
    rows = [[name, figure(rate), f"{rate / rates['greedy']:.0%}"] for name, rate in rates.items()]
    return table([server.model, "Tokens/s", "Share of greedy"], rows)


def bystander(server: Server) -> str:
    wide = {"n": 128, "max_tokens": 16, "temperature": 1}
    neighbours = {
        "a plain request": {},
        "a schema never seen before": new_schema(),
        "`n` of 128": wide,
        "the same with 2,048 `logit_bias` entries": wide | {"logit_bias": dict.fromkeys(range(1000, 3048), 1)},
    }
    rows = [[name, *gaps_during(server, partial(complete, server, fields))] for name, fields in neighbours.items()]
    return table(["A stream beside", "Median gap, ms", "Longest gap, ms", "Over, s"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_quire_options(parser)
    parser.add_argument("--model", choices=sorted(HUB_IDS.keys() - SPEECH_HUB_IDS), default="smollm2-135m")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    print(f"{host.processor()}, {options.threads} threads, --isa {options.isa}\n")
    with serve_quire(options, [Model(options.model, options.cache)]) as (server,):
        print(shares(server, options.rounds), bystander(server), sep="\n")


if __name__ == "__main__":
    main()
