"""Times spoken turns with streamed and with sequential synthesis.

python -m benches.voice

espeak-ng asks five questions of about 3 s, and `quire voice` answers each in a new process, so nothing is warm and no
prefix is cached. The times are medians over the rounds, and leave loading out. The first sound is timed from the
question's end. With a microphone, the pause that ends a question (--silence-ms) comes before that. "Sequential" is the
first sound with --no-speech-stream and one job. The run fails unless every round has the same transcript, tokens and
spoken text.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from benches.harness import host
from benches.harness.markdown_table import table
from benches.harness.models import REPOSITORY

MODES = {"streamed": [], "sequential": ["--no-speech-stream", "--speech-jobs", "1"]}
QUESTIONS = [
    "Could you please tell me what the capital of France is?",
    "What is the best way to make a good cup of tea at home?",
    "Can you explain why the sky is blue during the day?",
    "Please tell me a short story about a ship on the sea.",
    "I have had a very long day at work, how are you today?",
]
HEADER = ["Question", "Its seconds", "Heard", "First token", "First chunk", "First sound", "Sequential"]


def run_turn(options: argparse.Namespace, question: Path, flags: list[str]) -> dict[str, Any]:
    """Each turn is the first of a new process, so nothing is warm and no prefix is cached."""
    with tempfile.TemporaryDirectory() as folder:
        command = [options.binary, "voice", "-m", options.speech_model, "-m", options.chat_model, "--wav", question]
        command += ["-m", options.voice_model] if options.voice_model else []
        command += ["--max-new-tokens", str(options.max_new_tokens), "--no-playback", "--output-dir", folder, *flags]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode != 0:
            raise SystemExit(done.stderr)
        return json.loads((Path(folder) / "turn-001.json").read_text())


def measure(options: argparse.Namespace, question: Path) -> list[str]:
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

    def median(mode: str, time: str) -> str:
        return f"{statistics.median(report['seconds'][time] for report in reports[mode]):.2f}"

    sentence = next(chunk["spoken"] for chunk in first["chunks"] if chunk["spoken"])
    return [
        first["transcript"],
        f"{first['recording']['seconds']:.1f}",
        median("streamed", "recognition"),
        median("streamed", "first_token"),
        f"{len(sentence.split())} words",
        median("streamed", "first_audio"),
        median("sequential", "first_audio"),
    ]


def read_out(question: str, path: Path) -> Path:
    subprocess.run(["espeak-ng", "--stdin", "-v", "en-us", "-w", path], input=f"{question}\n", text=True, check=True)
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--binary", type=Path, default=REPOSITORY / "build" / "quire")
    parser.add_argument("--speech-model", default="openai/whisper-base")
    parser.add_argument("--chat-model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--voice-model", default="rhasspy/piper-voices:en_US-ljspeech-medium", help="empty: espeak-ng")
    parser.add_argument("--question", nargs="+", default=QUESTIONS, help="which espeak-ng reads out")
    parser.add_argument("--wav", type=Path, help="a recorded question, in place of --question")
    parser.add_argument("--max-new-tokens", type=int, default=64)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    print(f"{host.processor()}, medians of {options.rounds}\n")
    with tempfile.TemporaryDirectory() as folder:
        spoken = (read_out(question, Path(folder) / "question.wav") for question in options.question)
        print(table(HEADER, [measure(options, question) for question in ([options.wav] if options.wav else spoken)]))


if __name__ == "__main__":
    main()
