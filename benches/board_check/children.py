"""Runs programs so that none outlives its deadline or this process."""

import os
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from types import FrameType
from typing import IO

from benches.board_check.deadline import Deadline, OutOfTime
from benches.harness.jobs import EngineError

Command = Sequence[str | Path]

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
# A process that is stuck in a driver may never die, so the wait for it has an end.
DYING_SECONDS = 3
LOG_TAIL_LINES = 20

_running: set[subprocess.Popen[bytes]] = set()


def text_of(file: IO[bytes]) -> str:
    """Leaves the file's position alone, since a child may still be writing there."""
    return os.pread(file.fileno(), os.fstat(file.fileno()).st_size, 0).decode(errors="replace")


@dataclass
class Child:
    name: str
    process: subprocess.Popen[bytes]
    stdout: IO[bytes]
    stderr: IO[bytes]

    def output(self) -> str:
        return text_of(self.stdout)

    def log(self) -> str:
        return text_of(self.stderr)

    def wait(self, deadline: Deadline) -> int:
        try:
            return self.process.wait(deadline.left())
        except subprocess.TimeoutExpired:
            raise OutOfTime from None

    def ending(self) -> str:
        """How it ended, and then the last lines of its log, the newest of which usually names the cause."""
        status = self.process.returncode
        how = f"was ended by signal {-status}" if status < 0 else f"exited with status {status}"
        lines = self.log().strip().splitlines()[-LOG_TAIL_LINES:]
        if not lines:
            return f"{self.name} {how}"
        return "\n".join([f"{self.name} {how}: {lines[-1]}", *lines[:-1]])


@contextmanager
def started(
    command: Command, deadline: Deadline, variables: Mapping[str, str] = {}, folder: Path | None = None
) -> Iterator[Child]:
    deadline.check()
    # Each of the user's variables for quire is an option, which would change what is measured.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("QUIRE_")}
    environment |= {"QUIRE_WEIGHT_CACHE": "0", **variables}
    with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr, env=environment, cwd=folder
        )
        _running.add(process)
        try:
            yield Child(Path(command[0]).name, process, stdout, stderr)
        finally:
            process.kill()
            _running.remove(process)
            with suppress(subprocess.TimeoutExpired):
                process.wait(DYING_SECONDS)


def output_of(command: Command, deadline: Deadline) -> str:
    with started(command, deadline) as child:
        if child.wait(deadline) != 0:
            raise EngineError(child.ending())
        return child.output()


def _interrupt(_signal: int, _frame: FrameType | None) -> None:
    # A second Ctrl-C must not stop the removal of the checkpoints.
    ignore_stop_signals()
    # Threads that wait for a server's reply end only when the server does.
    for process in _running:
        process.kill()
    raise KeyboardInterrupt


def interrupt_on_stop_signals() -> None:
    for number in STOP_SIGNALS:
        # Under nohup, for one, a signal is meant to be ignored.
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _interrupt)


def ignore_stop_signals() -> None:
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
