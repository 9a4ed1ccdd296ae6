"""Starts and talks to the real binary."""

import http.client
import os
import re
import socket
import subprocess
import time
from pathlib import Path

import httpx
import openai
import pytest

ROOT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("QUIRE_BINARY", ROOT / "build" / "quire")).resolve()
TINY_MODELS = ROOT / "tests" / "fixtures" / "models"
SHARED = ROOT.parent / "shared"

GPT2 = "openai-community/gpt2"
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
WHISPER_TINY = "openai/whisper-tiny"

needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="../shared is absent")

SANITIZER_REPORT = re.compile(r"(ERROR|WARNING): \w+Sanitizer|runtime error: ")


def environment(extra=None):
    """Ours, without the variables that would change an option. Nothing goes into the user's cache of packed weights."""
    ours = {name: value for name, value in os.environ.items() if not name.startswith("QUIRE_")}
    return ours | {"QUIRE_WEIGHT_CACHE": "0"} | (extra or {})


def run_quire(*arguments, env=None, stdin="", timeout=300):
    """Runs a command to its end and returns the CompletedProcess."""
    command = [BINARY, *map(str, arguments)]
    done = subprocess.run(command, env=environment(env), input=stdin, capture_output=True, text=True, timeout=timeout)
    assert done.returncode >= 0 and not SANITIZER_REPORT.search(done.stderr), done.stderr
    return done


def naming(paths):
    return [f"--model={path}" for path in paths]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition, what, seconds=60):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.01)
    return value


def read_reply(connection):
    """The next whole reply on a plain socket, as an httpx.Response."""
    reply = http.client.HTTPResponse(connection)
    reply.begin()
    return httpx.Response(reply.status, headers=reply.getheaders(), content=reply.read())


class Server:
    """`quire serve` on a free loopback port. `client` is the SDK, and `http` an httpx client on the same address."""

    def __init__(self, arguments, folder, env=None, wait=True):
        self.log_path = folder / "stderr.log"
        self.terminated = False
        with self.log_path.open("wb") as log:
            command = [BINARY, "serve", "--port", "0", *map(str, arguments)]
            self.process = subprocess.Popen(command, env=environment(env), stdin=subprocess.DEVNULL, stderr=log)
        try:
            self.port = int(self.wait_for_log(r"listening on http://\S+:(\d+)")[1])
            self.url = f"http://127.0.0.1:{self.port}"
            self.http = httpx.Client(base_url=self.url, timeout=300, trust_env=False, verify=False)
            self.client = openai.OpenAI(
                base_url=f"{self.url}/v1",
                api_key="unused",
                max_retries=0,
                # Reading the certificates takes longer than many a test.
                http_client=openai.DefaultHttpxClient(verify=False),
            )
            if wait:
                self._await(lambda: self.http.get("/ready").status_code == 200)
        except BaseException:
            self.process.kill()
            self.process.wait()
            raise

    def _await(self, condition):
        def checked():
            assert self.process.poll() is None, f"the server exited with {self.process.returncode}:\n{self.log()}"
            try:
                return condition()
            except httpx.TransportError:
                return False

        # The first start of a hub model downloads it.
        return wait_until(checked, "the server to start", seconds=900)

    def wait_for_log(self, pattern):
        return self._await(lambda: re.search(pattern, self.log()))

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), timeout=60)

    def log(self):
        return self.log_path.read_text(errors="replace")

    def metrics(self):
        """Each series as it is written, such as 'quire_kv_bytes{model="a",state="active"}', with its value."""
        lines = self.http.get("/metrics").text.splitlines()
        return {line.rpartition(" ")[0]: float(line.rpartition(" ")[2]) for line in lines if not line.startswith("#")}

    def metric(self, name, **labels):
        """The sum of the series of quire_NAME that have these labels."""
        values = [
            value
            for series, value in self.metrics().items()
            if series.partition("{")[0] == f"quire_{name}" and all(f'{k}="{v}"' in series for k, v in labels.items())
        ]
        assert values, f"no series quire_{name} with {labels}"
        return sum(values)

    def wait_idle(self):
        """Waits until no request is left and every block is back."""

        def idle():
            requests = self.metric("requests_running") + self.metric("requests_waiting")
            return requests == 0 and self.metric("kv_bytes", state="active") == 0

        wait_until(idle, "the server to be idle")

    def peak_resident_bytes(self):
        return 1024 * int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())[1])

    def terminate(self):
        self.terminated = True
        self.process.terminate()

    def fault(self):
        """What went wrong with the process, or None."""
        status, log = self.process.poll(), self.log()
        if report := SANITIZER_REPORT.search(log):
            return f"a sanitizer reported:\n{log[report.start() :][:8000]}"
        if status is not None and not (self.terminated and status == 0):
            return f"the server exited with {status}:\n{log[-4000:]}"
        return None

    def stop(self):
        """Ends the process and returns its fault, if any."""
        fault = self.fault()
        self.http.close()
        self.client.close()
        self.terminate()
        try:
            self.process.wait(60)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()
        return fault or self.fault()
