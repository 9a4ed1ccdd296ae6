"""Runs the backend's unit tests on the device."""

import re

from benches.board_check.children import started
from benches.board_check.deadline import Deadline, OutOfTime
from benches.board_check.findings import Findings
from benches.board_check.lock import holding
from benches.board_check.programs import REPOSITORY
from benches.board_check.setting import Setting
from benches.harness.jobs import EngineError

# A test's output lies between the line that starts it and the line with its result.
FINISHED_TEST = re.compile(r"^\[ RUN +\] (\S+)\n(.*?)^\[ +(OK|FAILED|SKIPPED) +\] \1\b", re.MULTILINE | re.DOTALL)
MOST_FAILURES_SHOWN = 10
MOST_CHARACTERS_EACH = 1500


class Tally:
    """What GoogleTest has printed, which may stop in the middle of a test."""

    def __init__(self, output: str) -> None:
        announced = re.search(r"Running (\d+) tests? from", output)
        self.announced = int(announced[1]) if announced else 0
        self.printed: dict[str, dict[str, str]] = {"OK": {}, "FAILED": {}, "SKIPPED": {}}
        for name, text, result in FINISHED_TEST.findall(output):
            self.printed[result][name] = text.strip()
        self.finished = sum(map(len, self.printed.values()))
        self.unfinished = re.findall(r"^\[ RUN +\] (\S+)", output, re.MULTILINE)[self.finished :]

    def describe(self) -> str:
        passed, failed, skipped = self.printed.values()
        summary = f"Of {self.announced} tests, {len(passed)} passed, {len(failed)} failed and {len(skipped)} skipped."
        lines = [summary + "".join(f" It stopped in {name}." for name in self.unfinished)]
        lines += [f"Skipped {name}: {text}" for name, text in skipped.items()]
        for number, (name, text) in enumerate(failed.items()):
            lines.append(f"Failed {name}")
            if number < MOST_FAILURES_SHOWN:
                lines.append(text[:MOST_CHARACTERS_EACH])
        return "\n".join(lines)


def suite_variables(setting: Setting, findings: Findings) -> dict[str, str]:
    # A suite that is cut short leaves its temporary files behind, so they go where they will be removed.
    variables = {"RC_PARAMS": "seed=1", "TMPDIR": str(setting.scratch)}
    if setting.device_number is not None:
        variables["QUIRE_TEST_BOARD_DEVICE"] = str(setting.device_number)
    if findings.has_validation_layer is False:
        variables["QUIRE_TEST_WITHOUT_VALIDATION"] = "1"
    return variables


def run_suite(setting: Setting, findings: Findings, deadline: Deadline) -> None:
    command = [str(setting.programs / "accel_tests"), "--gtest_filter=*oard*", "--gtest_color=no"]
    with (
        findings.step("The backend's suite") as step,
        holding(setting.lock),
        started(command, deadline, suite_variables(setting, findings), REPOSITORY) as child,
    ):
        try:
            status = child.wait(deadline)
        except OutOfTime:
            status = None
        tally = Tally(child.output())
        step.detail = tally.describe()
        if tally.printed["FAILED"]:
            raise EngineError(step.detail)
        if status is None:
            raise OutOfTime
        if status != 0 or tally.finished != tally.announced or not tally.printed["OK"]:
            raise EngineError(f"{step.detail}\n{child.ending()}")
