"""The workloads, as jobs that any engine can run."""

import csv
import random
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol, TypeVar

# Requests at once, prompt tokens and new tokens.
TEXT_WORKLOADS = {"prefill": (1, 512, 1), "decode": (1, 16, 128), "crowd": (16, 128, 128)}
# Path in the corpus, files and requests at once.
SPEECH_WORKLOADS = {
    "clip": ("en/librispeech-other/", 8, 1),
    "clips": ("en/librispeech-other/", 24, 8),
    "long": ("long/en-ljspeech-", 1, 1),
}
WORKLOADS = [*TEXT_WORKLOADS, *SPEECH_WORKLOADS]

# Ids that are ordinary tokens in every vocabulary measured.
ORDINARY_TOKENS = range(256, 49_000)

Item = TypeVar("Item")
Reply = TypeVar("Reply")


@dataclass
class TextJob:
    """All prompts at once, each continued greedily by exactly `new_tokens`."""

    prompts: list[list[int]]
    new_tokens: int

    @property
    def work(self) -> float:
        """Prompt tokens when only the first new token is asked for, else new tokens."""
        return sum(map(len, self.prompts)) if self.new_tokens == 1 else len(self.prompts) * self.new_tokens

    def warm_up(self) -> "TextJob":
        return random_text_job(len(self.prompts), 4, 2)


@dataclass
class Recording:
    path: Path
    seconds: float
    transcript: str


@dataclass
class SpeechJob:
    """English recordings, transcribed greedily, `at_once` at a time."""

    recordings: list[Recording]
    at_once: int

    @property
    def work(self) -> float:
        return sum(recording.seconds for recording in self.recordings)


Job = TextJob | SpeechJob


@dataclass
class Outcome:
    """One entry per request in each list. An engine gives texts, token ids or both."""

    seconds: float
    latencies: list[float]
    texts: list[str] = field(default_factory=list)
    tokens: list[list[int]] = field(default_factory=list)


class EngineError(Exception):
    """An engine could not start, or did not do the work that was asked."""


class Engine(Protocol):
    name: str

    def prepare(self, job: Job) -> None:
        """Untimed set-up for jobs of this shape."""

    def run(self, job: Job) -> Outcome: ...

    def peak_memory(self) -> int | None:
        """The most bytes resident since the process began, where the process is known."""


def run_timed(
    request: Callable[[Item], Reply], items: Sequence[Item], at_once: int
) -> tuple[float, list[float], list[Reply]]:
    """Returns the wall time, each request's latency and each reply."""

    def timed(item: Item) -> tuple[float, Reply]:
        sent = time.perf_counter()
        reply = request(item)
        return time.perf_counter() - sent, reply

    start = time.perf_counter()
    with ThreadPoolExecutor(at_once) as pool:
        results = list(pool.map(timed, items))
    return time.perf_counter() - start, [latency for latency, _ in results], [reply for _, reply in results]


def random_prompt(length: int) -> list[int]:
    """Unseeded on purpose: a server that outlives this command must never find a prompt in its cache."""
    return random.choices(ORDINARY_TOKENS, k=length)


def random_text_job(requests: int, prompt_tokens: int, new_tokens: int) -> TextJob:
    return TextJob([random_prompt(prompt_tokens) for _ in range(requests)], new_tokens)


def read_table(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))


def read_recordings(corpus: Path, prefix: str, count: int) -> list[Recording]:
    manifest = corpus / "manifest.tsv"
    chosen = [row for row in read_table(manifest) if row["file"].startswith(prefix)][:count]
    if len(chosen) < count:
        raise SystemExit(f"{manifest} lists {len(chosen)} files that start with {prefix}, and {count} are needed")
    return [Recording(corpus / row["file"], float(row["seconds"]), row["transcript"]) for row in chosen]


def make_job(workload: str, corpus: Path, short: bool = False) -> Job:
    """A short job has a third of the clips. Text is never cut, since the peers' order changes with the context."""
    if workload in TEXT_WORKLOADS:
        return random_text_job(*TEXT_WORKLOADS[workload])
    prefix, count, at_once = SPEECH_WORKLOADS[workload]
    return SpeechJob(read_recordings(corpus, prefix, max(count // 3, at_once) if short else count), at_once)
