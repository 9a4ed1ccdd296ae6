"""The share of a folder's JSON schemas that quire takes, and whether random replies to them are valid.

python -m benches.schemas FOLDER [--replies 5]

Replies are random walks through the compiled grammar. The `jsonschema` package judges them, with formats, under the
draft that each schema declares. The exit status is 1 if a reply is invalid or a walk meets a dead end.

A walk that reaches 20,000 bytes is not judged. A reply that is valid only when its numbers are read as decimals is
counted apart, since in binary floating point 522.3 is no multiple of 0.1.

Build the walker first, with `ninja -C build schema_walks` in the `test` preset. JSONSchemaBench has real schemas to
try. So has the JSON Schema Test Suite, though some of its schemas are remote or have no valid value.
"""

import argparse
import decimal
import json
import re
import subprocess
import sys
import warnings
from collections import Counter
from pathlib import Path
from typing import Any

import jsonschema
import referencing
import referencing.exceptions


def first_error(schema_text: str, reply: str, parse_float: type) -> str | None:
    schema = json.loads(schema_text, parse_float=parse_float)
    draft = jsonschema.validators.validator_for(schema, default=jsonschema.Draft202012Validator)
    # With an empty registry, no reference is fetched.
    validator = draft(schema, format_checker=draft.FORMAT_CHECKER, registry=referencing.Registry())
    error = next(validator.iter_errors(json.loads(reply, parse_float=parse_float)), None)
    return None if error is None else f"{error.json_path}: {error.message[-200:]}"


def judge(schema_text: str, reply: str) -> tuple[str, str | None]:
    """A verdict, and the reason if it is not plainly valid."""
    try:
        error = first_error(schema_text, reply, float)
        if error is None:
            return "valid", None
        # In binary floating point, 0.07 is no multiple of 0.01.
        with decimal.localcontext(prec=200):
            if first_error(schema_text, reply, decimal.Decimal) is None:
                return "valid in exact decimals", error
        return "INVALID", error
    except (re.error, referencing.exceptions.Unresolvable, AttributeError, TypeError, RecursionError) as error:
        return "the validator cannot read the schema", repr(error)[:200]


def walk(program: Path, schemas: list[str], replies: int) -> list[dict[str, Any]]:
    lines = "".join(re.sub(r"[\r\n]", " ", schema) + "\n" for schema in schemas)
    done = subprocess.run([program, str(replies)], input=lines.encode(), stdout=subprocess.PIPE, check=True)
    return [json.loads(line) for line in done.stdout.splitlines()]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="holds one schema in each .json file, at any depth")
    parser.add_argument("--replies", type=int, default=5, help="walks for each schema")
    parser.add_argument("--walks", type=Path, default=Path("build/schema_walks"), help="the program that walks")
    parser.add_argument("--verbose", action="store_true", help="also list each refusal and each doubtful reply")
    options = parser.parse_args()
    files = sorted(options.folder.rglob("*.json"))
    if not files:
        parser.error(f"{options.folder} holds no .json file")
    warnings.simplefilter("ignore", FutureWarning)  # Python's remarks on the schemas' regular expressions

    schemas = [file.read_text(encoding="utf-8-sig", errors="replace") for file in files]
    results = walk(options.walks, schemas, options.replies)
    verdicts: Counter[str] = Counter()
    for file, schema, result in zip(files, schemas, results, strict=True):
        if "refusal" in result:
            if options.verbose:
                print(f"{file}: refused: {result['refusal']}")
            continue
        judged = [judge(schema, reply) for reply in result["replies"]]
        if "fault" in result:
            judged.append(("DEAD END", result["fault"][-200:]))
        judged += [("too long to finish", None)] * (options.replies - len(judged))
        verdicts.update(verdict for verdict, _ in judged)
        for verdict, reason in judged:
            if reason and (verdict.isupper() or options.verbose):
                print(f"{file}: {verdict}: {reason}")

    seconds = sorted(result["seconds"] for result in results if "seconds" in result)
    print(f"Taken: {len(seconds):,} of {len(files):,} schemas ({len(seconds) / len(files):.1%})")
    if seconds:
        print(f"Compiling: median {seconds[len(seconds) // 2] * 1000:.2f} ms, longest {seconds[-1] * 1000:.0f} ms")
    for verdict, count in verdicts.most_common():
        print(f"Replies, {verdict}: {count:,}")
    return int(any(verdict.isupper() for verdict in verdicts))


if __name__ == "__main__":
    sys.exit(main())
