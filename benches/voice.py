"""Times a spoken turn with streamed and with sequential synthesis. docs/voice.md describes the method.

python -m benches.voice
"""

import argparse
import json
import statistics
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from benches.harness import host
from benches.harness.models import REPOSITORY
from benches.harness.tables import table

MODES = {"streamed": [], "sequential": ["--no-speech-stream", "--speech-jobs", "1"]}
TIMES = ["recognition", "cached_decoder", "synthesis", "first_audio", "processing"]


def run_turn(options: argparse.Namespace, question: Path, flags: list[str]) -> dict[str, Any]:
    """Each turn is the first of a new process, so nothing is warm and no prefix is cached."""
    with tempfile.TemporaryDirectory() as folder:
        command = [options.binary, "voice", "-m", options.speech_model, "-m", options.chat_model, "--wav", question]
        command += ["--max-new-tokens", str(options.max_new_tokens), "--no-playback", "--output-dir", folder, *flags]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode != 0:
            raise SystemExit(done.stderr)
        return json.loads((Path(folder) / "turn-001.json").read_text())


def measure(options: argparse.Namespace, question: Path) -> str:
    reports: dict[str, list[dict[str, Any]]] = {mode: [] for mode in MODES}
    for _ in range(options.rounds):
        for mode, flags in MODES.items():
            reports[mode].append(run_turn(options, question, flags))
    first, *others = (report for runs in reports.values() for report in runs)
    for key in ("transcript", "chat_tokens", "spoken_text"):
        if any(report[key] != first[key] for report in others):
            raise SystemExit(f"the runs differ in {key}")
    if not first["spoken_text"]:
        raise SystemExit("nothing was heard, or the reply had nothing to say")
    rows = [
        [mode, *(f"{statistics.median(report['seconds'][time] for report in runs):.2f}" for time in TIMES)]
        for mode, runs in reports.items()
    ]
    title = f"{first['transcript']!r}: {len(first['chat_tokens'])} tokens in {len(first['chunks'])} chunks"
    return f"{title}\n\n{table(['Seconds', *TIMES], rows)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--binary", type=Path, default=REPOSITORY / "build" / "quire")
    parser.add_argument("--speech-model", default="openai/whisper-tiny")
    parser.add_argument("--chat-model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--question", default="Tell me a story about the sea.", help="which espeak-ng reads out")
    parser.add_argument("--wav", type=Path, help="a recorded question, in place of --question")
    parser.add_argument("--max-new-tokens", type=int, default=128)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    print(f"{host.processor()}, medians of {options.rounds}\n")
    with tempfile.NamedTemporaryFile(suffix=".wav") as spoken:
        if not options.wav:
            command = ["espeak-ng", "--stdin", "-v", "en-us", "-w", spoken.name]
            subprocess.run(command, input=f"{options.question}\n", text=True, check=True)
        print(measure(options, options.wav or Path(spoken.name)))


if __name__ == "__main__":
    main()
