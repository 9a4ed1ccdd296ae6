"""What a run has found so far."""

import statistics
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from enum import Enum

from benches.board_check.deadline import OutOfTime
from benches.harness.jobs import EngineError


class OutOfRoom(Exception):
    """A step was not tried, for want of memory or disk."""


class Status(Enum):
    PASSED = "passed"
    FAILED = "FAILED"
    CUT_SHORT = "CUT SHORT"
    SKIPPED = "skipped"


class Verdict(Enum):
    """The values are the command's exit statuses."""

    PASSED = 0
    FAILED = 1
    INCOMPLETE = 3


@dataclass
class Step:
    """The first line of `detail` is a summary. Any others are for whoever looks into a failure."""

    name: str
    status: Status = Status.CUT_SHORT
    detail: str = ""
    seconds: float = 0.0


@dataclass
class Device:
    name: str
    driver: str
    software: bool
    discrete: bool
    features: list[str]
    memory_bytes: int
    read_bytes_per_second: float


@dataclass
class Series:
    """One workload on one side. The counters are sums over its rounds, and `work` is in the workload's unit."""

    rates: list[float] = field(default_factory=list)
    work: float = 0.0
    seconds: float = 0.0
    counters: dict[str, float] = field(default_factory=dict)
    # What must be said beside the figure.
    doubt: str = ""

    @property
    def rate(self) -> float:
        return statistics.median(self.rates)


@dataclass
class Comparison:
    """One workload on one shape, with a series for each side that finished it."""

    workload: str
    shape: str
    amount: str
    unit: str
    weight_bytes: int
    series: dict[str, Series] = field(default_factory=dict)


@dataclass
class Findings:
    device: Device | None = None
    # None until it is known.
    has_validation_layer: bool | None = None
    steps: list[Step] = field(default_factory=list)
    comparisons: list[Comparison] = field(default_factory=list)
    # Why a shape, or a part of a workload, was left out.
    omissions: list[str] = field(default_factory=list)

    def add(self, step: Step) -> None:
        self.steps.append(step)
        summary = step.detail.partition("\n")[0]
        # A terminal that has closed must not cost the report.
        with suppress(OSError):
            print(f"{step.name}: {step.status.value} ({step.seconds:.0f} s). {summary}", file=sys.stderr)

    @contextmanager
    def step(self, name: str) -> Iterator[Step]:
        """It has passed only if its block runs to the end. A failure or a deadline ends the block, and not the run."""
        step = Step(name)
        start = time.monotonic()
        try:
            yield step
            step.status = Status.PASSED
        except OutOfTime:
            step.detail = f"The time ran out. {step.detail}"
        except OutOfRoom as error:
            step.detail = str(error)
        except (EngineError, OSError) as error:
            step.status = Status.FAILED
            step.detail = str(error)
        finally:
            step.seconds = time.monotonic() - start
            self.add(step)

    def verdict(self) -> Verdict:
        statuses = {step.status for step in self.steps}
        if Status.FAILED in statuses:
            return Verdict.FAILED
        return Verdict.INCOMPLETE if Status.CUT_SHORT in statuses else Verdict.PASSED
