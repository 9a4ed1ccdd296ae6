"""Runs `quire validate` on the board, and holds its errors against those of the CPU at the same precision.

The seeded model's tokens are too far from any tie to show a small fault. Its encoder's features and the margins of its
tokens depend on every layer, so those must be about as close to fp32 as the CPU's are.
"""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benches.board_check.babble import write_babble
from benches.board_check.checkpoint import Shape, write_checkpoint
from benches.board_check.children import started
from benches.board_check.deadline import Deadline
from benches.board_check.findings import Findings, Status, Step
from benches.board_check.setting import BOARD_SIDES, CPU, Setting
from benches.board_check.speech_shapes import SCRIPT
from benches.harness.jobs import EngineError

# The board may be this many times as far from fp32 as the CPU, since it rounds in other places.
MOST_ERROR_RATIO = 2
# At fp16 the CPU has next to no error, so this much is allowed besides. It is a tenth of int8's error in a feature.
ERROR_ALLOWANCE = 0.002
RECORDING_SECONDS = 7.5


@dataclass
class Errors:
    """Root mean squares of the differences from fp32 on the CPU."""

    features: float
    margins: float

    def __str__(self) -> str:
        return f"{self.features:.2g} in the encoder's features and {self.margins:.2g} in the tokens' margins"

    def are_near(self, cpu: "Errors") -> bool:
        pairs = [(self.features, cpu.features), (self.margins, cpu.margins)]
        return all(ours <= MOST_ERROR_RATIO * theirs + ERROR_ALLOWANCE for ours, theirs in pairs)


def number(value: float | None) -> float:
    """JSON has null for what is not finite."""
    return math.inf if value is None else value


def errors_in(report: dict[str, Any]) -> Errors:
    selected, reference = ([*map(number, report["tokens"][path]["margins"])] for path in ("selected", "reference"))
    margins = math.dist(selected, reference) / math.sqrt(len(reference))
    return Errors(number(report["encoder_features"]["rms_error"]), margins)


def faults_in(report: dict[str, Any]) -> str:
    checks = {
        "the tokens differ from fp32's": report["tokens"]["equal"],
        "chained Q/K/V differ from separate ones": report["chained_qkv"]["passed"],
        "cached attention is too far from double precision": report["cached_attention"]["passed"],
    }
    return "; ".join(fault for fault, passed in checks.items() if not passed)


def validate(setting: Setting, flags: list[str], model: Path, deadline: Deadline) -> dict[str, Any]:
    recording = setting.scratch / "validate.wav"
    write_babble(recording, 1, RECORDING_SECONDS)
    command = [str(setting.quire), "validate", f"--model={model}", f"--wav={recording}", "--language=en", "--json"]
    with started([*command, f"--max-new-tokens={len(SCRIPT)}", *flags], deadline) as child:
        status = child.wait(deadline)
        if not child.output():
            raise EngineError(child.ending())
        report = json.loads(child.output())
        if not report["passed"]:
            raise EngineError(f"quire validate failed: {faults_in(report)}\n{json.dumps(report)}")
        if status != 0:
            raise EngineError(child.ending())
    if report["tokens"]["selected"]["tokens"] != SCRIPT:
        raise EngineError(f"the tokens are not those that the model was made to write\n{json.dumps(report)}")
    return report


def run_validation(setting: Setting, findings: Findings, shape: Shape, deadline: Deadline) -> None:
    cpu = None
    with findings.step(f"validate, {CPU}") as step:
        model = write_checkpoint(shape, setting.scratch, deadline)
        cpu = errors_in(validate(setting, setting.running_flags(CPU), model, deadline))
        step.detail = f"On the shape of {shape.name}, the RMS error from fp32 is {cpu}"
    for sides_done, side in enumerate(BOARD_SIDES):
        if cpu is None:
            findings.add(Step(f"validate, {side}", Status.SKIPPED, "The CPU gave nothing to compare with"))
            continue
        with findings.step(f"validate, {side}") as step:
            flags = setting.running_flags(side) + (["--board-debug"] if findings.has_validation_layer else [])
            report = validate(setting, flags, model, deadline.share(1 / (len(BOARD_SIDES) - sides_done)))
            errors = errors_in(report)
            if not errors.are_near(cpu):
                raise EngineError(f"The RMS error is {errors}, over {MOST_ERROR_RATIO} times the CPU's")
            attention = report["cached_attention"]["largest_error"]
            step.detail = (
                f"All {len(SCRIPT)} tokens are fp32's. The RMS error is {errors}. "
                f"Cached attention is within {attention:.2g} of double precision"
            )
