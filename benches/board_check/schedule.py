"""The order of the steps, and the share of the time that each may take. What one leaves goes to the later ones."""

import argparse
import dataclasses
import shutil

from benches.board_check.choosing import Chooser
from benches.board_check.deadline import Deadline
from benches.board_check.device import look_for_validation_layer, measure_device
from benches.board_check.findings import Device, Findings, Status, Step
from benches.board_check.loads import Task
from benches.board_check.measuring import Measurer
from benches.board_check.setting import Setting
from benches.board_check.speech_loads import speech_task
from benches.board_check.suite import run_suite
from benches.board_check.text_loads import text_task
from benches.board_check.validation import run_validation

# Each is the most of the time that is then left. Right answers come before speeds, and text before speech.
OPENING_SHARE = 0.15
VALIDATION_SHARE = 0.3
SUITE_SHARE = 0.6
SPEECH_SHARE = 0.35


def run_task(task: Task, setting: Setting, device: Device, findings: Findings, deadline: Deadline) -> None:
    if plan := Chooser(task, setting, device, findings, deadline).choose():
        Measurer(task, plan, setting, findings).measure(deadline)
    # The next task may need the room.
    for shape in task.shapes:
        shutil.rmtree(setting.scratch / shape.name, ignore_errors=True)


def narrowed(task: Task, parts: list[str]) -> Task:
    return dataclasses.replace(task, amounts={name: loads for name, loads in task.amounts.items() if name in parts})


def run_steps(options: argparse.Namespace, setting: Setting, findings: Findings, deadline: Deadline) -> None:
    measure_device(setting, findings, deadline.share(OPENING_SHARE))
    if findings.device is None:
        findings.add(Step("Everything else", Status.SKIPPED, "The device could not be measured"))
        return
    look_for_validation_layer(setting, findings, deadline.share(OPENING_SHARE))
    speech = narrowed(speech_task(options.speech_shapes), options.only)
    text = narrowed(text_task(options.text_shapes), options.only)
    # With no speeds to measure, the checks may have all the time.
    has_workloads = bool(speech.amounts or text.amounts)
    if "validate" in options.only:
        run_validation(setting, findings, speech.shapes[0], deadline.share(VALIDATION_SHARE))
    if "suite" in options.only:
        run_suite(setting, findings, deadline.share(SUITE_SHARE) if has_workloads else deadline)
    if speech.amounts:
        run_task(speech, setting, findings.device, findings, deadline.share(SPEECH_SHARE) if text.amounts else deadline)
    if text.amounts:
        run_task(text, setting, findings.device, findings, deadline)
