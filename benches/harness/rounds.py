"""Measures one cell: the engines take turns at the same jobs."""

import sys
import time
from collections.abc import Callable

from benches.harness.accuracy import word_error_rate
from benches.harness.jobs import Engine, EngineError, Job, SpeechJob, TextJob
from benches.harness.results import QUIRE, Cell, Series

# Long enough for the last engine's threads to stop spinning: OpenMP runtimes spin for up to 200 ms.
SETTLE_SECONDS = 0.2
# A peer whose best round is below this share of the best peer's median runs no further rounds.
CONTENDER_SHARE = 0.75


def progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def measure_cell(label: str, engines: list[Engine], make_job: Callable[[], Job], rounds: int, seconds: float) -> Cell:
    """Runs one round, then up to `rounds` in all while the next is expected to end within `seconds`."""
    cell = Cell()
    spent = 0.0
    for number in range(rounds):
        job = make_job()
        turns = contenders(cell, engines)
        if number and spent + sum(job.work / cell.series[engine.name].rate for engine in turns) > seconds:
            break
        # Reversing the order cancels a steady drift in the machine's speed.
        for engine in reversed(turns) if number % 2 else turns:
            try:
                spent += take_turn(engine, job, cell.series.setdefault(engine.name, Series()))
                progress(f"{label}, round {number + 1}: {engine.name} {cell.series[engine.name].rates[-1]:,.1f}/s")
            except EngineError as error:
                del cell.series[engine.name]
                cell.failures[engine.name] = str(error)
                progress(f"{label}: {error}")
    return cell


def contenders(cell: Cell, engines: list[Engine]) -> list[Engine]:
    working = [engine for engine in engines if engine.name not in cell.failures]
    if (best := cell.best_peer()) is None:
        return working
    floor = CONTENDER_SHARE * cell.series[best].rate
    return [engine for engine in working if engine.name == QUIRE or max(cell.series[engine.name].rates) >= floor]


def screened_out(screening: Cell) -> dict[str, str]:
    """The peers that were no contenders in an earlier run of the cell, each with its share of the best."""
    if (best := screening.best_peer()) is None:
        return {}
    shares = {name: max(series.rates) / screening.series[best].rate for name, series in screening.series.items()}
    return {
        name: f"{share:.0%} of {best} in screening"
        for name, share in shares.items()
        if name != QUIRE and share < CONTENDER_SHARE
    }


def take_turn(engine: Engine, job: Job, series: Series) -> float:
    time.sleep(SETTLE_SECONDS)
    if not series.rates:
        engine.prepare(job)
        if isinstance(job, TextJob):
            engine.run(job.warm_up())
    outcome = engine.run(job)
    series.rates.append(job.work / outcome.seconds)
    series.latencies += outcome.latencies
    if isinstance(job, SpeechJob):
        series.word_error_rate = word_error_rate(job, outcome)
    return outcome.seconds
