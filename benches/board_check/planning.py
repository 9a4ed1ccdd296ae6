"""Foresees how long a shape and its workloads would take, and cuts the workloads down to the time that is left."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from benches.board_check.loads import Load
from benches.board_check.setting import CPU

# A start's time varies by about this much, however little work follows it.
SLACK_SECONDS = 2
# The CPU also reads the board's replies, which adds about this share to its workloads.
REVIEW_SHARE = 0.3


@dataclass
class Pace:
    """One side's seconds on the smallest shape: to start and warm up, and for each yardstick."""

    start: float
    yardsticks: dict[Load, float]


@dataclass
class Forecast:
    """For a shape that has `scale` times the smallest one's work."""

    paces: dict[str, Pace]
    scale: float
    writing_seconds: float

    def load_seconds(self, side: str, load: Load) -> float:
        yardstick, times = load.yardstick()
        return self.scale * times * self.paces[side].yardsticks[yardstick]

    def start_seconds(self, side: str) -> float:
        """Packing weights grows with the shape. What a side takes beyond the quickest is its driver's, and does not."""
        packing = min(pace.start for pace in self.paces.values())
        return self.paces[side].start + (self.scale - 1) * packing

    def side_seconds(self, side: str, loads: Mapping[str, Load]) -> float:
        working = sum(self.load_seconds(side, load) for load in loads.values())
        reviewing = REVIEW_SHARE * working if side == CPU else 0
        return self.start_seconds(side) + working + reviewing + SLACK_SECONDS

    def cost(self, load: Load) -> float:
        return sum(self.load_seconds(side, load) for side in self.paces)

    def seconds(self, loads: Mapping[str, Load]) -> float:
        return self.writing_seconds + sum(self.side_seconds(side, loads) for side in self.paces)


def fit_loads(amounts: Mapping[str, Sequence[Load]], forecast: Forecast, seconds: float) -> dict[str, Load]:
    """The costliest workload gives way first. One is left out only when the least of each is still too much."""
    least = {workload: loads[-1] for workload, loads in amounts.items()}
    while least and forecast.seconds(least) > seconds:
        del least[max(least, key=lambda workload: forecast.cost(least[workload]))]
    chosen = {workload: amounts[workload][0] for workload in least}
    while chosen and forecast.seconds(chosen) > seconds:
        reducible = [workload for workload in chosen if chosen[workload] != least[workload]]
        costliest = max(reducible, key=lambda workload: forecast.cost(chosen[workload]))
        chosen[costliest] = amounts[costliest][amounts[costliest].index(chosen[costliest]) + 1]
    return chosen


def is_worthwhile(amounts: Mapping[str, Sequence[Load]], chosen: Mapping[str, Load]) -> bool:
    """A larger shape is worth it when some of every workload fits, and the whole of the one that matters most."""
    first = next(iter(amounts))
    return len(chosen) == len(amounts) and chosen[first] == amounts[first][0]
