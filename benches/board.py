"""Times Whisper's cached decoder on the board, with chaining and fusion on and off.

python -m benches.board --wav FILE

It runs `quire profile --backend board` on one recording in four ways, all with attention on the host. Q, K and V go to
the device in one submission (chained) or in three (separate), and cached attention is the fused kernel or the plain
reference routine. The fastest of --repeat decodes counts, and the run fails unless all four give the same tokens. On a
software device such as lavapipe, the device's time means nothing.
"""

import argparse
import json
import subprocess
from pathlib import Path
from typing import Any

from benches.harness.markdown_table import table
from benches.harness.models import REPOSITORY

PATHS = {
    "chained, fused": [],
    "separate, fused": ["--no-chain-qkv"],
    "chained, plain": ["--no-fused-attention"],
    "separate, plain": ["--no-chain-qkv", "--no-fused-attention"],
}


def profile(options: argparse.Namespace, flags: list[str]) -> dict[str, Any]:
    command = [options.binary, "profile", "--backend", "board", "--json", "-m", options.model, "--wav", options.wav]
    command += ["--language", options.language, "--repeat", str(options.repeat), *flags]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode != 0:
        raise SystemExit(done.stderr)
    return json.loads(done.stdout)


def row_of(path: str, report: dict[str, Any]) -> list[str]:
    stage = report["stages"]["cached_decoder"]
    passes = max(1, len(report["tokens"]) - 1)
    shares = (stage["device_seconds"], stage["seconds"] - stage["device_seconds"])
    times = [f"{1000 * seconds / passes:.1f}" for seconds in shares]
    return [path, str(report["total"]["submissions"]), f"{stage['submissions'] / passes:.0f}", *times]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--binary", type=Path, default=REPOSITORY / "build" / "quire")
    parser.add_argument("--model", default="openai/whisper-tiny")
    parser.add_argument("--wav", type=Path, required=True, help="a short question")
    parser.add_argument("--language", default="en")
    parser.add_argument("--repeat", type=int, default=3, help="decodes of each path, of which the fastest counts")
    options = parser.parse_args()
    reports = {path: profile(options, flags) for path, flags in PATHS.items()}
    first, *others = reports.values()
    if any(report["tokens"] != first["tokens"] for report in others):
        raise SystemExit(f"the paths differ: {[report['text'] for report in reports.values()]}")
    print(f"{first['device']}: {first['text'].strip()!r}, {len(first['tokens'])} tokens on every path\n")
    headings = ["Q/K/V, attention", "All submissions", "A token's submissions", "Its ms on the device", "On the host"]
    print(table(headings, [row_of(path, report) for path, report in reports.items()]))


if __name__ == "__main__":
    main()
