"""Feeds recordings to a Realtime session in real time: how late words come, and what that costs in errors.

python -m benches.live --corpus FOLDER [--models whisper-base] [--files en/librispeech-] [--seconds 120]

A recording is sent 40 ms at a time, and committed after a further second of silence. A word's delay runs from its end,
as the same model times it in the whole file, to the arrival of its delta. Only words that both transcripts have are
timed. Errors are counted against the corpus's text, for the live transcript and for the whole file's.

The corpus is that of benches.speech_accuracy, and the default files are from LibriSpeech (CC BY 4.0). quire's default
delay was chosen partly on `--files long/en-libri` with whisper-base.
"""

import argparse
import base64
import json
import statistics
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jiwer
from websockets.sync.client import ClientConnection, connect

from benches.harness import host
from benches.harness.jobs import read_table
from benches.harness.markdown_table import table
from benches.harness.models import Model
from benches.harness.servers import Server, add_quire_options, serve_quire
from benches.speech_accuracy import Row, error_rate, transcribe, units

RATE = 24_000
CHUNK_SECONDS = 0.04
# The commit comes this late, so that it does not hurry the last words.
CLOSING_SILENCE_SECONDS = 1
TRANSCRIPTION = "conversation.item.input_audio_transcription."


@dataclass
class Delta:
    seconds: float  # from the start of the recording
    item_id: str
    text: str


class Listener:
    """One session's events, on the recording's clock."""

    def __init__(self, socket: ClientConnection) -> None:
        self.socket = socket
        self.start = time.perf_counter()
        self.deltas: list[Delta] = []
        self.transcripts: dict[str, str | None] = {}  # of each committed item, once it is completed

    def send(self, kind: str, **fields: Any) -> None:
        self.socket.send(json.dumps({"type": kind} | fields))

    def receive(self, timeout: float | None = None) -> str:
        event = json.loads(self.socket.recv(timeout))
        kind: str = event["type"]
        if kind in ("error", TRANSCRIPTION + "failed"):
            raise SystemExit(event["error"]["message"])
        if kind == "input_audio_buffer.committed":
            self.transcripts[event["item_id"]] = None
        if kind == TRANSCRIPTION + "delta":
            self.deltas.append(Delta(time.perf_counter() - self.start, event["item_id"], event["delta"]))
        if kind == TRANSCRIPTION + "completed":
            self.transcripts[event["item_id"]] = event["transcript"]
            if event["transcript"] != "".join(one.text for one in self.deltas if one.item_id == event["item_id"]):
                raise SystemExit(f"the deltas do not join to {event['transcript']!r}")
        return kind

    def receive_until(self, seconds: float) -> None:
        try:
            while True:
                self.receive(max(0, self.start + seconds - time.perf_counter()))
        except TimeoutError:
            pass


def feed(options: argparse.Namespace, server: Server, row: Row) -> Listener:
    """A chunk is sent when its last sample would have been recorded."""
    command = ["ffmpeg", "-v", "error", "-i", options.corpus / row["file"], "-ac", "1", "-ar", str(RATE), "-f", "s16le"]
    audio = subprocess.run([*command, "-"], capture_output=True, check=True).stdout
    audio += bytes(2 * RATE * CLOSING_SILENCE_SECONDS)
    transcription = {"delay": options.delay} | ({} if options.detect_language else {"language": row["language"]})
    detection = {"type": "server_vad"} if options.turn_detection else None
    step = 2 * round(RATE * CHUNK_SECONDS)
    with connect(f"ws{server.url.removeprefix('http')}/v1/realtime?model={server.model}", proxy=None) as socket:
        listener = Listener(socket)
        settings = {"input": {"transcription": transcription, "turn_detection": detection}}
        listener.send("session.update", session={"audio": settings})
        for at in range(0, len(audio), step):
            listener.receive_until((at + step) / 2 / RATE)
            listener.send("input_audio_buffer.append", audio=base64.b64encode(audio[at : at + step]).decode())
        listener.send("input_audio_buffer.commit")
        listener.send("input_audio_buffer.clear")  # its answer follows every commit's
        while listener.receive() != "input_audio_buffer.cleared":
            pass
        while None in listener.transcripts.values():
            listener.receive()
    return listener


def word_delays(language: str, offline_words: list[dict[str, Any]], deltas: list[Delta]) -> list[float]:
    """From each word's end in the offline transcript to its delta, for the words that both have."""
    spoken = [(unit, word["end"]) for word in offline_words for unit in units(word["word"], language)]
    sent = [(unit, delta.seconds) for delta in deltas for unit in units(delta.text, language)]
    if not spoken or not sent:
        return []
    aligned = jiwer.process_words(" ".join(unit for unit, _ in spoken), " ".join(unit for unit, _ in sent))
    return [
        sent[run.hyp_start_idx + at][1] - spoken[run.ref_start_idx + at][1]
        for run in aligned.alignments[0]
        if run.type == "equal"
        for at in range(run.ref_end_idx - run.ref_start_idx)
    ]


def choose_rows(options: argparse.Namespace) -> list[Row]:
    """Every nth of the files that match, so that they last about as long as was asked."""
    rows = [row for row in read_table(options.corpus / "manifest.tsv") if row["file"].startswith(tuple(options.files))]
    if not rows:
        raise SystemExit(f"no file in {Path(options.corpus, 'manifest.tsv')} starts with any of {options.files}")
    stride = max(1, round(sum(float(row["seconds"]) for row in rows) / options.seconds))
    return rows[options.offset % stride :: stride]


def measure(options: argparse.Namespace, model: Model, rows: list[Row]) -> list[str]:
    offline: dict[str, str] = {}
    live: dict[str, str] = {}
    delays: list[float] = []
    with serve_quire(options, [model]) as (server,):
        for row in rows:
            reply = transcribe(server, options.corpus / row["file"], row["language"], words=True)
            listener = feed(options, server, row)
            offline[row["file"]] = reply["text"]
            live[row["file"]] = " ".join(filter(None, listener.transcripts.values()))
            delays += word_delays(row["language"], reply["words"], listener.deltas)
            if options.show:
                print(f"{row['file']}\n  offline: {offline[row['file']]}\n  live:    {live[row['file']]}")
    late = [statistics.median(delays), statistics.quantiles(delays, n=10)[-1]]
    errors = [error_rate(rows, live), error_rate(rows, offline)]
    return [model.name, *(f"{seconds:.2f}" for seconds in late), *(f"{percent:.1f}" for percent in errors)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_quire_options(parser)
    parser.add_argument("--models", nargs="+", default=["parakeet", "whisper-base"])
    parser.add_argument("--files", nargs="+", default=["en/librispeech-"], help="starts of paths in the manifest")
    parser.add_argument("--seconds", type=float, default=120, help="about how much audio to feed to each model")
    parser.add_argument("--offset", type=int, default=0, help="takes another sample of the files")
    parser.add_argument("--delay", default="medium", help="the session's setting")
    parser.add_argument("--turn-detection", action="store_true", help="in place of one commit for each file")
    parser.add_argument("--detect-language", action="store_true", help="keep the language from the session")
    parser.add_argument("--show", action="store_true", help="print the transcripts")
    options = parser.parse_args()
    if options.corpus is None:
        parser.error("--corpus is required")
    rows = choose_rows(options)
    seconds = sum(float(row["seconds"]) for row in rows)
    words = sum(len(units(row["transcript"], row["language"])) for row in rows)
    print(f"{host.processor()}, {options.threads} threads: {len(rows)} files, {seconds:.0f} s, {words} words\n")
    results = [measure(options, Model(name, options.cache), rows) for name in options.models]
    print(table(["Model", "Median delay, s", "90th percentile", "Errors, %: live", "offline"], results))


if __name__ == "__main__":
    main()
