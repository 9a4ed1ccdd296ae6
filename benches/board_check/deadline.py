"""Moments by which work must end."""

import time
from dataclasses import dataclass


class OutOfTime(Exception):
    """A deadline cut a step short."""


@dataclass(frozen=True)
class Deadline:
    moment: float

    @staticmethod
    def after(seconds: float) -> "Deadline":
        return Deadline(time.monotonic() + seconds)

    def left(self) -> float:
        return max(0.0, self.moment - time.monotonic())

    def share(self, fraction: float) -> "Deadline":
        """When that fraction of the time that is now left will have passed."""
        return Deadline.after(fraction * self.left())

    def sooner(self, seconds: float) -> "Deadline":
        return Deadline(self.moment - seconds)

    def check(self) -> None:
        if self.left() == 0:
            raise OutOfTime
