"""What the text and the speech workloads have in common."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from benches.board_check.checkpoint import Shape
from benches.board_check.server import Server


@dataclass
class Continuation:
    prompt: list[int]
    tokens: list[int]


@dataclass
class Timing:
    seconds: float
    # One of the replies, where only the CPU can tell whether it is right.
    sample: Continuation | None = None


class Load(Protocol):
    """An amount of one workload. Its string says how much."""

    @property
    def work(self) -> float: ...

    @property
    def unit(self) -> str: ...

    def yardstick(self) -> tuple["Load", float]:
        """A load that is brief on any device, and how many times as long this one takes."""

    def run(self, server: Server, scratch: Path) -> Timing: ...


@dataclass
class Task:
    """Text or speech."""

    name: str
    # From the smallest to the largest.
    shapes: Sequence[Shape]
    # Each workload's amounts, from the whole to the least. The workload that matters most is the first.
    amounts: Mapping[str, Sequence[Load]]
    warm_up: Load
    # The KV pool must hold this many sequences of this many tokens.
    sequences: int
    tokens: int
