"""Times each side briefly on the smallest shape, and from that chooses the shape and the amounts to measure."""

import time
from dataclasses import dataclass
from pathlib import Path

from benches.board_check.checkpoint import Shape, write_checkpoint
from benches.board_check.deadline import Deadline, OutOfTime
from benches.board_check.findings import Device, Findings, OutOfRoom
from benches.board_check.loads import Load, Task
from benches.board_check.planning import Forecast, Pace, fit_loads, is_worthwhile
from benches.board_check.room import Room, room_for
from benches.board_check.server import serving
from benches.board_check.setting import SIDES, Setting
from benches.board_check.weights import stored_bytes
from benches.harness.jobs import EngineError

# Of the time that is left. The rest is for what the forecast leaves out: longer contexts, and noise.
PLANNED_SHARE = 0.7
# Of the time that is left, the most that one side's first timing may take.
PACING_SHARE = 0.3


@dataclass
class Plan:
    shape: Shape
    model: Path
    room: Room
    loads: dict[str, Load]
    forecast: Forecast


def pace_of(task: Task, setting: Setting, model: Path, flags: list[str], deadline: Deadline) -> Pace:
    yardsticks = dict.fromkeys(loads[0].yardstick()[0] for loads in task.amounts.values())
    launched = time.monotonic()
    with serving(setting.quire, model, flags, deadline) as server:
        task.warm_up.run(server, setting.scratch)
        start = time.monotonic() - launched
        return Pace(start, {load: load.run(server, setting.scratch).seconds for load in yardsticks})


class Chooser:
    def __init__(self, task: Task, setting: Setting, device: Device, findings: Findings, deadline: Deadline) -> None:
        self.task = task
        self.setting = setting
        self.device = device
        self.findings = findings
        self.deadline = deadline
        self.smallest = task.shapes[0]
        self.paces: dict[str, Pace] = {}
        self.writing_seconds = 0.0

    def choose(self) -> Plan | None:
        """Writes the plan's checkpoint too. Without a plan, a step among the findings says why."""
        plan = None
        with self.findings.step(f"{self.task.name}, choice of shape") as step:
            room = self._room_for(self.smallest)
            if shortage := room.shortage(self.setting, self.device):
                raise OutOfRoom(f"Even {self.smallest.name} is too large: {shortage}")
            model = self._write_smallest()
            self._time_sides(model, room)
            plan = self._plan_larger() or self._plan_smallest(model, room)
            step.detail = f"{plan.shape.name}, whose checkpoint has {plan.room.checkpoint_bytes / 1e6:,.0f} MB"
            self._explain_amounts(plan)
        return plan

    def _room_for(self, shape: Shape) -> Room:
        return room_for(shape, self.task, self.setting, self.deadline)

    def _write_smallest(self) -> Path:
        start = time.monotonic()
        model = write_checkpoint(self.smallest, self.setting.scratch, self.deadline)
        self.writing_seconds = time.monotonic() - start
        return model

    def _time_sides(self, model: Path, room: Room) -> None:
        """A side that fails here is left out, so that the others still get their figures."""
        for side in SIDES:
            with self.findings.step(f"{self.task.name}, first timing, {side}") as step:
                flags = self.setting.running_flags(side) + room.flags(side)
                self.paces[side] = pace_of(self.task, self.setting, model, flags, self.deadline.share(PACING_SHARE))
                step.detail = f"On {self.smallest.name}"
        if not self.paces:
            self.deadline.check()
            raise EngineError("No side finished its first timing")

    def _plan_larger(self) -> Plan | None:
        for shape in reversed(self.task.shapes[1:]):
            room = self._room_for(shape)
            writing_seconds = self.writing_seconds * room.checkpoint_bytes / stored_bytes(self.smallest.tensors())
            forecast = Forecast(self.paces, shape.products() / self.smallest.products(), writing_seconds)
            seconds = PLANNED_SHARE * self.deadline.left()
            loads = fit_loads(self.task.amounts, forecast, seconds)
            if shortage := room.shortage(self.setting, self.device):
                self.findings.omissions.append(f"{shape.name} did not run: {shortage}.")
            elif not is_worthwhile(self.task.amounts, loads):
                whole = forecast.seconds({workload: amounts[0] for workload, amounts in self.task.amounts.items()})
                self.findings.omissions.append(
                    f"{shape.name} did not run: its whole workloads would take about {whole:,.0f} s, "
                    f"and {seconds:.0f} s could be planned."
                )
            else:
                return Plan(shape, write_checkpoint(shape, self.setting.scratch, self.deadline), room, loads, forecast)
        return None

    def _plan_smallest(self, model: Path, room: Room) -> Plan:
        forecast = Forecast(self.paces, scale=1, writing_seconds=0)
        loads = fit_loads(self.task.amounts, forecast, PLANNED_SHARE * self.deadline.left())
        if not loads:
            raise OutOfTime
        return Plan(self.smallest, model, room, loads, forecast)

    def _explain_amounts(self, plan: Plan) -> None:
        for workload, (whole, *_) in self.task.amounts.items():
            if plan.loads.get(workload) == whole:
                continue
            fate = "was made smaller" if workload in plan.loads else "did not run"
            self.findings.omissions.append(
                f"`{workload}` {fate}: the whole of it ({whole}) would take about "
                f"{plan.forecast.cost(whole):,.0f} s on all sides together."
            )
