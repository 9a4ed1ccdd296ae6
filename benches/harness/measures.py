"""Runs the measures that a command line chose."""

import argparse
from collections.abc import Callable, Mapping

from benches.harness import host
from benches.harness.jobs import EngineError


def print_measures(measures: Mapping[str, Callable[[argparse.Namespace], str]], options: argparse.Namespace) -> None:
    print(f"{host.processor()}, {options.threads} threads, --isa {options.isa}\n")
    try:
        for name in options.measures:
            print(measures[name](options), flush=True)
    except EngineError as error:
        raise SystemExit(str(error)) from error
