"""Prepares a run, and writes its report however it ends."""

import argparse
import shlex
import sys
import tempfile
import time
import traceback
from pathlib import Path

from benches.board_check import programs
from benches.board_check.children import ignore_stop_signals, interrupt_on_stop_signals
from benches.board_check.deadline import Deadline
from benches.board_check.facts import machine_facts
from benches.board_check.findings import Findings, Status, Step
from benches.board_check.lock import DEFAULT_LOCK, can_use
from benches.board_check.options import PARTS, parse_options
from benches.board_check.report import markdown
from benches.board_check.schedule import run_steps
from benches.board_check.scratch import scratch_parent
from benches.board_check.setting import Setting

# Of the time limit, for ending the last child, removing the checkpoints and writing the report.
CLOSING_SECONDS = 15
SETUP_FAILURE = 2


def run_guarded(options: argparse.Namespace, setting: Setting, findings: Findings, deadline: Deadline) -> None:
    try:
        run_steps(options, setting, findings, deadline)
    except KeyboardInterrupt:
        findings.add(Step("The run", Status.CUT_SHORT, "It was interrupted, and the later steps did not run"))
    except Exception as error:
        detail = f"{error!r} stopped it, and the later steps did not run\n{traceback.format_exc()}"
        findings.add(Step("The run", Status.FAILED, detail))
    ignore_stop_signals()
    for part in PARTS:
        if part not in options.only:
            findings.add(Step(part, Status.SKIPPED, "--only leaves it out"))


def check_board(options: argparse.Namespace) -> int:
    parent = scratch_parent()
    folder = (options.build_dir or programs.BUILD).resolve()
    building = ""
    if not options.build_dir and programs.missing_programs(folder):
        building = f", after {programs.build_programs():.0f} s of building"
    programs.require_programs(folder)

    start = time.monotonic()
    deadline = Deadline.after(options.seconds - CLOSING_SECONDS)
    facts = machine_facts(folder / "quire")
    facts["Command"] = f"`{shlex.join(['scripts/check-board', *sys.argv[1:]])}`"
    facts["Precision"] = f"{options.precision} weights and fp16 K/V on every side"
    if options.precision == "int4":
        facts["Precision"] += "; quire runs Whisper at int8 then"
    findings = Findings()
    interrupt_on_stop_signals()
    with tempfile.TemporaryDirectory(prefix="quire-check-board-", dir=parent) as scratch:
        lock = options.board_lock or DEFAULT_LOCK
        if not options.board_lock and not can_use(DEFAULT_LOCK):
            lock = Path(scratch) / "board.lock"
            facts["Lock"] = f"{DEFAULT_LOCK} could not be used, so nothing kept other processes off the device"
        setting = Setting(folder, Path(scratch), options.precision, options.board_device, lock, options.rounds)
        run_guarded(options, setting, findings, deadline)
    facts["Time"] = f"{time.monotonic() - start:.0f} s of the {options.seconds} allowed{building}"

    report = markdown(findings, facts)
    try:
        with options.output.open("w" if options.overwrite else "x", encoding="utf-8") as file:
            file.write(report)
    except OSError as error:
        print(report)
        raise programs.SetupError(f"the report is above, since it could not be saved: {error}") from error
    print(f"{findings.verdict().name}. The report is {options.output}")
    return findings.verdict().value


def main() -> int:
    try:
        return check_board(parse_options())
    except programs.SetupError as error:
        print(f"check-board: {error}", file=sys.stderr)
    except KeyboardInterrupt:
        print("check-board: interrupted before the first step", file=sys.stderr)
    return SETUP_FAILURE


if __name__ == "__main__":
    sys.exit(main())
