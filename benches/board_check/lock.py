"""The lock file that keeps two processes off one device."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benches.harness.jobs import EngineError

DEFAULT_LOCK = Path("/run/lock/quire-board.lock")


def can_use(lock: Path) -> bool:
    return os.access(lock, os.R_OK) if lock.exists() else os.access(lock.parent, os.W_OK)


@contextmanager
def holding(lock: Path) -> Iterator[None]:
    """For a program that does not take the lock itself. quire has made the file by now."""
    with lock.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise EngineError(f"the board is in use: another process holds {lock}") from None
        yield
