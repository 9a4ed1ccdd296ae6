"""`quire serve` on a free loopback port, and a client whose every request obeys the deadline."""

import json
import re
import subprocess
import time
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any

from benches.board_check.children import Child, started
from benches.board_check.deadline import Deadline, OutOfTime
from benches.harness.jobs import EngineError

POLL_SECONDS = 0.02
PREEMPTIONS = "quire_preemptions_total"
SUBMISSIONS = "quire_board_submissions_total"
DOWNLOADED = "quire_board_downloaded_bytes_total"
UPLOADED = "quire_board_uploaded_bytes_total"
WAITING = "quire_board_waiting_seconds_total"
BOARD_COUNTERS = [SUBMISSIONS, DOWNLOADED, UPLOADED, WAITING]


@dataclass
class Server:
    port: int
    deadline: Deadline

    def complete(self, fields: dict[str, Any]) -> dict[str, Any]:
        body = json.dumps({"temperature": 0, "ignore_eos": True, "return_token_ids": True} | fields).encode()
        return json.loads(self._fetch("/v1/completions", body, "application/json"))["choices"][0]

    def transcribe(self, recording: Path, fields: dict[str, str]) -> dict[str, Any]:
        boundary = uuid.uuid4().hex
        part = f"--{boundary}\r\nContent-Disposition: form-data; name="
        head = "".join(f'{part}"{name}"\r\n\r\n{value}\r\n' for name, value in fields.items())
        head += f'{part}"file"; filename="{recording.name}"\r\n\r\n'
        body = head.encode() + recording.read_bytes() + f"\r\n--{boundary}--\r\n".encode()
        return json.loads(self._fetch("/v1/audio/transcriptions", body, f"multipart/form-data; boundary={boundary}"))

    def counters(self, names: list[str]) -> dict[str, float]:
        """The server has one model, so each counter has one series."""
        series = dict(re.findall(r"^(\w+)(?:\{.*\})? (\S+)$", self._fetch("/metrics").decode(), re.MULTILINE))
        if missing := [name for name in names if name not in series]:
            raise EngineError(f"/metrics lacks {', '.join(missing)}: this quire may be older than the checkout")
        return {name: float(series[name]) for name in names}

    def is_ready(self) -> bool:
        try:
            self._fetch("/ready")
        except EngineError:
            return False
        return True

    def _fetch(self, path: str, body: bytes | None = None, content_type: str = "") -> bytes:
        self.deadline.check()
        try:
            with closing(HTTPConnection("127.0.0.1", self.port, timeout=self.deadline.left())) as connection:
                headers = {"Content-Type": content_type} if body else {}
                connection.request("POST" if body else "GET", path, body, headers)
                response = connection.getresponse()
                reply = response.read()
        except TimeoutError:
            raise OutOfTime from None
        except (OSError, HTTPException) as error:
            raise EngineError(f"quire did not answer {path}: {error}") from error
        if response.status != 200:
            raise EngineError(f"quire answered {path} with {response.status}: {reply.decode(errors='replace')}")
        return reply


def wait_until_ready(child: Child, deadline: Deadline) -> Server:
    while child.process.poll() is None:
        deadline.check()
        if listening := re.search(r"listening on http://127\.0\.0\.1:(\d+)\D", child.log()):
            server = Server(int(listening[1]), deadline)
            if server.is_ready():
                return server
        time.sleep(POLL_SECONDS)
    raise EngineError("quire did not become ready")


@contextmanager
def serving(quire: Path, model: Path, flags: list[str], deadline: Deadline) -> Iterator[Server]:
    # Replies to random tokens soon repeat themselves, which would flatter speculation.
    command = [str(quire), "serve", f"--model={model}", "--host=127.0.0.1", "--port=0", "--speculation=off", *flags]
    with started(command, deadline) as child:
        try:
            yield wait_until_ready(child, deadline)
        except EngineError as error:
            # If the server has crashed, that is the better explanation.
            with suppress(subprocess.TimeoutExpired):
                child.process.wait(0.5)
                raise EngineError(child.ending()) from error
            raise
