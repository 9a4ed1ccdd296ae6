"""Runs a library in a child process, so that its threads, environment, memory and crashes are its own."""

import multiprocessing
import os
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from typing import Any

from benches.harness.host import peak_resident_bytes
from benches.harness.jobs import EngineError, Job, Outcome

# Set in the child alone.
_library: Any = None


def _load(make: Callable[[], Any], environment: dict[str, str]) -> int:
    global _library
    os.environ.update(environment)
    # CTranslate2 imports these for its converters when it can, which would count against its memory.
    sys.modules.update(dict.fromkeys(["torch", "transformers"]))  # type: ignore[arg-type]
    _library = make()
    return os.getpid()


def _call(method: str, job: Job) -> Any:
    return getattr(_library, method)(job)


class Child:
    def __init__(
        self, name: str, process: ProcessPoolExecutor, make: Callable[[], Any], environment: dict[str, str]
    ) -> None:
        self.name = name
        self.process = process
        self.pid = self._ask(_load, make, environment)

    def prepare(self, job: Job) -> None:
        self._ask(_call, "prepare", job)

    def run(self, job: Job) -> Outcome:
        return self._ask(_call, "run", job)

    def peak_memory(self) -> int | None:
        return peak_resident_bytes(self.pid)

    def _ask(self, function: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return self.process.submit(function, *arguments).result()
        except Exception as error:
            raise EngineError(f"{self.name}: {error}") from error


@contextmanager
def in_child(name: str, make: Callable[[], Any], environment: dict[str, str]) -> Iterator[Child]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        yield Child(name, process, make, environment)
