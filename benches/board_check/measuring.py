"""Runs a plan on each side in turn. The lock lets only one server have the device, so they cannot alternate."""

from dataclasses import dataclass

from benches.board_check.choosing import Plan
from benches.board_check.deadline import Deadline
from benches.board_check.findings import Comparison, Findings, Series
from benches.board_check.loads import Continuation, Task
from benches.board_check.review import MOST_SHORTFALL, shortfalls
from benches.board_check.server import BOARD_COUNTERS, PREEMPTIONS, Server, serving
from benches.board_check.setting import CPU, Setting
from benches.harness.jobs import EngineError

# A further round begins only if it could take this many times as long as the last, and still end in time.
ROUND_MARGIN = 1.5


@dataclass
class Sample:
    side: str
    workload: str
    reply: Continuation


class Measurer:
    def __init__(self, task: Task, plan: Plan, setting: Setting, findings: Findings) -> None:
        self.task = task
        self.plan = plan
        self.setting = setting
        self.findings = findings
        self.comparisons = {
            workload: Comparison(workload, plan.shape.name, str(load), load.unit, plan.room.weight_bytes)
            for workload, load in plan.loads.items()
        }
        self.samples: list[Sample] = []

    def measure(self, deadline: Deadline) -> None:
        self.findings.comparisons += self.comparisons.values()
        forecast = self.plan.forecast
        # The CPU is the last of these, so it can review the others.
        waiting = {side: forecast.side_seconds(side, self.plan.loads) for side in forecast.paces}
        for side in forecast.paces:
            own_seconds = waiting.pop(side)
            later_seconds = sum(waiting.values())
            # A side may overrun its share to finish a first round, as long as the later sides keep what they need.
            share = deadline.share(own_seconds / (own_seconds + later_seconds))
            self._measure_side(side, share, deadline.sooner(later_seconds))

    def _measure_side(self, side: str, share: Deadline, deadline: Deadline) -> None:
        flags = self.setting.running_flags(side) + self.plan.room.flags(side)
        with (
            self.findings.step(f"{self.task.name}, workloads, {side}") as step,
            serving(self.setting.quire, self.plan.model, flags, deadline) as server,
        ):
            self.task.warm_up.run(server, self.setting.scratch)
            for done, workload in enumerate(self.plan.loads, 1):
                self._run_round(server, side, workload)
                step.detail = "Finished " + ", ".join(list(self.plan.loads)[:done])
            if side == CPU and self.samples:
                self._review(server)
            for _ in range(self.setting.rounds - 1):
                for workload, comparison in self.comparisons.items():
                    series = comparison.series[side]
                    if ROUND_MARGIN * series.seconds / len(series.rates) < share.left():
                        self._run_round(server, side, workload)

    def _run_round(self, server: Server, side: str, workload: str) -> None:
        load = self.plan.loads[workload]
        counted = [PREEMPTIONS] if side == CPU else [PREEMPTIONS, *BOARD_COUNTERS]
        before = server.counters(counted)
        timing = load.run(server, self.setting.scratch)
        after = server.counters(counted)
        series = self.comparisons[workload].series.setdefault(side, Series())
        if side != CPU and timing.sample and not series.rates:
            self.samples.append(Sample(side, workload, timing.sample))
            series.doubt = "not reviewed"
        series.rates.append(load.work / timing.seconds)
        series.work += load.work
        series.seconds += timing.seconds
        for name, value in after.items():
            series.counters[name] = series.counters.get(name, 0) + value - before[name]

    def _review(self, cpu: Server) -> None:
        with self.findings.step(f"{self.task.name}, the CPU's review of the board's replies") as step:
            allowed = MOST_SHORTFALL[self.setting.precision]
            gaps = []
            faults = []
            for sample in self.samples:
                found = shortfalls(cpu, sample.reply)
                is_right = max(found) <= allowed
                self.comparisons[sample.workload].series[sample.side].doubt = "" if is_right else "WRONG TOKENS"
                if not is_right:
                    faults.append(f"{sample.workload} on {sample.side} by {max(found):.2f}")
                gaps += found
            if faults:
                raise EngineError(
                    f"A token's log-probability is over {allowed:g} below the CPU's best: {', '.join(faults)}"
                )
            step.detail = (
                f"{gaps.count(0)} of {len(gaps)} tokens are the CPU's choice, "
                f"and none is more than {max(gaps):.2f} below it in log-probability, where {allowed:g} is allowed"
            )
