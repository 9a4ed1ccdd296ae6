"""Types of the benchmarks' command-line arguments."""

import argparse


def pair(argument: str) -> tuple[str, str]:
    name, _, value = argument.partition("=")
    if not name or not value:
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, got {argument!r}")
    return name, value
