"""Describes the machine and the code that a report is about."""

import os
import time
from pathlib import Path

from benches.board_check.children import Command, output_of
from benches.board_check.deadline import Deadline, OutOfTime
from benches.board_check.programs import REPOSITORY
from benches.harness import host
from benches.harness.jobs import EngineError

ANSWER_SECONDS = 3


def answer_of(command: Command) -> str:
    try:
        return "; ".join(output_of(command, Deadline.after(ANSWER_SECONDS)).splitlines())
    except (EngineError, OSError, OutOfTime):
        return "unknown"


def utc(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(seconds))


def machine_facts(quire: Path) -> dict[str, str]:
    memory_kib = int((host.proc_field("/proc/meminfo", "MemTotal") or "0").split()[0])
    system = os.uname()
    return {
        "Processor": f"{host.processor()}, {len(os.sched_getaffinity(0))} usable threads",
        "System": f"{system.sysname} {system.release}, {system.machine}, {memory_kib / 2**20:.1f} GiB",
        "Commit of the checkout": answer_of(
            ["git", "-C", REPOSITORY, "describe", "--always", "--dirty", "--abbrev=12", "--exclude=*"]
        ),
        # A program does not know its commit, so its date is all that can show it to be stale.
        "Program": f"{answer_of([quire, '--version'])}; file dated {utc(quire.stat().st_mtime)}",
        "Started": utc(time.time()),
    }
