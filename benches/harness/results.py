"""What a run records, and the file that keeps it."""

import json
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path

from benches.harness.jobs import WORKLOADS

QUIRE = "quire"


@dataclass
class Series:
    """One engine in one cell. `rates` has an entry for each round that it ran in, from the first."""

    rates: list[float] = field(default_factory=list)
    latencies: list[float] = field(default_factory=list)
    word_error_rate: float | None = None

    @property
    def rate(self) -> float:
        return statistics.median(self.rates)


@dataclass
class Cell:
    """One workload on one model. A ratio only ever compares series of one cell, which ran in alternation."""

    series: dict[str, Series] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    # Peers that did not run, and why.
    left_out: dict[str, str] = field(default_factory=dict)

    def best_peer(self) -> str | None:
        peers = [name for name in self.series if name != QUIRE]
        return max(peers, key=lambda name: self.series[name].rate, default=None)

    def ratios(self) -> list[float]:
        """quire's rate over the best peer's, round by round."""
        peer = self.best_peer()
        if peer is None or QUIRE not in self.series:
            return []
        return [ours / theirs for ours, theirs in zip(self.series[QUIRE].rates, self.series[peer].rates, strict=False)]


@dataclass
class ModelResults:
    """`cells` is keyed by workload, and the other tables by engine."""

    cells: dict[str, Cell] = field(default_factory=dict)
    peak_bytes: dict[str, int] = field(default_factory=dict)
    agreement: dict[str, tuple[int, int]] = field(default_factory=dict)
    # quire's parameters x tokens/s in `decode`, and the machine's bytes/s beside it.
    parameters_per_second: float | None = None
    read_bandwidth: float | None = None


@dataclass
class Results:
    processor: str
    threads: int
    isa: str
    short: bool = False
    versions: dict[str, str] = field(default_factory=dict)
    models: dict[str, ModelResults] = field(default_factory=dict)

    def ordered_cells(self) -> list[tuple[str, str, Cell]]:
        models = self.models.items()
        return [(name, work, model.cells[work]) for name, model in models for work in WORKLOADS if work in model.cells]

    def setting(self) -> str:
        held = ", held to AVX2" if self.isa == "avx2" else ""
        return f"{self.processor}, {self.threads} threads{held}" + (", fewer clips" if self.short else "")

    def save(self, path: Path) -> None:
        partial = path.with_suffix(".partial")
        partial.write_text(json.dumps(asdict(self), indent=1) + "\n")
        partial.replace(path)

    @staticmethod
    def load(path: Path) -> "Results":
        saved = json.loads(path.read_text())
        for model in saved["models"].values():
            for cell in model["cells"].values():
                cell["series"] = {name: Series(**one) for name, one in cell["series"].items()}
            model["cells"] = {workload: Cell(**cell) for workload, cell in model["cells"].items()}
        saved["models"] = {name: ModelResults(**model) for name, model in saved["models"].items()}
        return Results(**saved)
