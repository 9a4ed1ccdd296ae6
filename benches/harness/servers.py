"""Engines behind the OpenAI API. The client is the standard library's, since it shares the cores being measured."""

import argparse
import json
import os
import socket
import subprocess
import tempfile
import time
import urllib.error
import urllib.request
import uuid
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from http.client import HTTPException, HTTPResponse
from pathlib import Path
from typing import Any

from benches.harness.host import peak_resident_bytes
from benches.harness.jobs import EngineError, Job, Outcome, TextJob, run_timed
from benches.harness.models import REPOSITORY, Model

REQUEST_TIMEOUT_SECONDS = 900
START_TIMEOUT_SECONDS = 300

# A proxy would be timed along with the server.
OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Server:
    """One model on an OpenAI-compatible server."""

    def __init__(self, name: str, url: str, model: str, pid: int | None) -> None:
        self.name = name
        self.url = url.rstrip("/").removesuffix("/v1")
        self.model = model
        self.pid = pid

    def prepare(self, job: Job) -> None:
        pass

    def run(self, job: Job) -> Outcome:
        if not isinstance(job, TextJob):
            seconds, latencies, replies = run_timed(
                lambda recording: self.transcribe_file(recording.path), job.recordings, job.at_once
            )
            return Outcome(seconds, latencies, [reply["text"] for reply in replies])
        seconds, latencies, choices = run_timed(
            lambda prompt: self._complete(prompt, job.new_tokens), job.prompts, len(job.prompts)
        )
        tokens = [choice["token_ids"] for choice in choices if "token_ids" in choice]
        return Outcome(seconds, latencies, [choice["text"] for choice in choices], tokens)

    def ask(self, path: str, body: dict[str, Any]) -> Any:
        return json.loads(self.fetch(path, body))

    def fetch(self, path: str, body: dict[str, Any]) -> bytes:
        with self._post(path, json.dumps({"model": self.model} | body).encode(), "application/json") as response:
            return response.read()

    def metric(self, name: str, label: str = "") -> float:
        """The sum of quire's series of that name, or of those among them that have the label."""
        with OPENER.open(self.url + "/metrics") as response:
            lines = response.read().decode().splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith(f"quire_{name}{{") and label in line)

    def weight_bytes(self) -> float:
        return self.metric("memory_bytes", 'kind="weights"')

    def peak_memory(self) -> int | None:
        return peak_resident_bytes(self.pid) if self.pid else None

    def stream(self, prompt: list[int], new_tokens: int) -> Generator[float, None, None]:
        """Yields the time at which each event of a streamed completion arrives. Closing it hangs up."""
        with self._open_completion(prompt, new_tokens, stream=True) as response:
            for line in response:
                if line.startswith(b'data: {"error"'):
                    raise EngineError(f"{self.name} broke off a stream: {line.decode().strip()}")
                if line.startswith(b"data: {"):
                    yield time.perf_counter()

    def _complete(self, prompt: list[int], new_tokens: int) -> dict[str, Any]:
        with self._open_completion(prompt, new_tokens, stream=False) as response:
            reply = json.load(response)
        if (made := reply["usage"]["completion_tokens"]) != new_tokens:
            raise EngineError(f"{self.name} made {made} tokens where {new_tokens} were asked for")
        return reply["choices"][0]

    def _open_completion(self, prompt: list[int], new_tokens: int, stream: bool) -> HTTPResponse:
        body = {
            "model": self.model,
            "prompt": prompt,
            "max_tokens": new_tokens,
            "temperature": 0,
            "stream": stream,
            "ignore_eos": True,
            "return_token_ids": True,
        }
        return self._post("/v1/completions", json.dumps(body).encode(), "application/json")

    def transcribe_file(self, path: Path) -> dict[str, Any]:
        boundary = uuid.uuid4().hex
        fields = {"model": self.model, "language": "en", "temperature": "0", "response_format": "json"}
        part = f"--{boundary}\r\nContent-Disposition: form-data; name="
        head = "".join(f'{part}"{name}"\r\n\r\n{value}\r\n' for name, value in fields.items())
        head += f'{part}"file"; filename="audio{path.suffix}"\r\n\r\n'
        body = head.encode() + path.read_bytes() + f"\r\n--{boundary}--\r\n".encode()
        with self._post("/v1/audio/transcriptions", body, f"multipart/form-data; boundary={boundary}") as response:
            return json.load(response)

    def _post(self, path: str, body: bytes, content_type: str) -> HTTPResponse:
        request = urllib.request.Request(self.url + path, body, {"Content-Type": content_type})
        try:
            return OPENER.open(request, timeout=REQUEST_TIMEOUT_SECONDS)
        except urllib.error.HTTPError as error:
            reason = error.read(300).decode(errors="replace")
            raise EngineError(f"{self.name} answered {path} with {error.code}: {reason}") from error
        except (OSError, HTTPException) as error:
            raise EngineError(f"{self.name} did not answer at {self.url}: {error}") from error


def add_quire_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--quire", type=Path, default=REPOSITORY / "build/quire", help="the program to measure")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)), help="for every engine")
    parser.add_argument("--isa", choices=["auto", "avx2"], default="auto", help="instruction set to hold engines to")
    parser.add_argument("--corpus", type=Path, help="speech corpus: a folder with manifest.tsv")
    parser.add_argument(
        "--cache", type=Path, default=Path.home() / ".cache/quire-benches", help="folder for converted models"
    )


@contextmanager
def serve_quire(options: argparse.Namespace, models: list[Model], *flags: str) -> Iterator[list[Server]]:
    """Runs `quire serve` on a free loopback port, and gives a client for each model once it is ready."""
    if not options.quire.is_file():
        raise SystemExit(f"{options.quire} does not exist: build it with `scripts/run --help`, or pass --quire")
    sources = [f"--model={model.name}={model.checkpoint}" for model in models]
    with launched(quire_command(options, *sources, *flags), "/ready") as (url, pid):
        yield [Server("quire", url, model.name, pid) for model in models]


def quire_command(options: argparse.Namespace, *flags: str) -> list[str]:
    """Speculation is off unless the flags turn it on: replies to random tokens soon loop, which would flatter it."""
    command = [str(options.quire.resolve()), "serve", "--threads", str(options.threads), "--isa", options.isa]
    speculates = any(flag.startswith("--speculation") for flag in flags)
    return [*command, *flags, *([] if speculates else ["--speculation=off"])]


@contextmanager
def launched(command: list[str], ready_path: str) -> Iterator[tuple[str, int]]:
    """Runs a server that takes --host and --port on a free loopback port. Gives its URL and its process's id."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [*command, "--host", "127.0.0.1", "--port", str(port)]
    url = f"http://127.0.0.1:{port}"
    with (
        tempfile.TemporaryFile("w+", errors="replace") as log,
        subprocess.Popen(command, stdout=log, stderr=log) as process,
    ):
        try:
            if not wait_until_ready(url + ready_path, process):
                log.seek(0)
                raise EngineError(f"{command[0]} did not become ready:\n{log.read()}")
            yield url, process.pid
        finally:
            process.kill()


def wait_until_ready(url: str, process: subprocess.Popen[bytes]) -> bool:
    deadline = time.monotonic() + START_TIMEOUT_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        try:
            with OPENER.open(url, timeout=START_TIMEOUT_SECONDS):
                return True
        except OSError:
            time.sleep(0.02)
    return False
