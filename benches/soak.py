"""A bounded soak of one quire server on loopback, under a memory limit: text, wide requests, clips and long files with
and without word times, busy and idle Realtime sessions, dropped connections, bad input and pool resizes.

It fails on any 5xx, on a request that is not answered, on an answer that differs from the same request's solo run, on a
leaked block or descriptor, and on resident memory that keeps growing or passes the limit.

usage: python3 -m benches.soak [--requests 10000] [--connections 64] [--model MODEL] [--speech-model MODEL]

The models are by default the tiny Qwen2 and Whisper of tests/fixtures. Each of --jobs different requests first runs
alone, and every later answer must have the same text, tokens, log-probabilities, times and audio. The speech is
LibriVox's, from Debian's pocketsphinx-testdata.
"""

import argparse
import http.client
import json
import os
import random
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from benches.harness.host import peak_resident_bytes
from benches.harness.soak_jobs import Job, make_jobs, make_turns
from benches.harness.soak_sessions import Turn, open_session

ROOT = Path(__file__).resolve().parents[1]
TINY_MODELS = ROOT / "tests" / "fixtures" / "models"
MIB = 2**20
ALLOWED_GROWTH = 8 * MIB  # of resident memory, from the first round's end to the last one's
ROUNDS = 5
IDLE_SESSIONS = 4
# Each holds about 1 MiB of the ledger, so at the default --memory-limit the server may rightly refuse more.
BUSY_SESSIONS = 8
TIMEOUT_SECONDS = 600
WINDOW_BLOCKS = 47 + 3 * 14  # a Whisper window's cross-attention, and three full beams
POOL_WINDOWS = (1, 2, 6)


def exchange(
    connection: http.client.HTTPConnection, method: str, path: str, body: bytes = b"", kind: str = "application/json"
) -> tuple[int, bytes]:
    connection.request(method, path, body, {"Content-Type": kind})
    reply = connection.getresponse()
    return reply.status, reply.read()


class Soak:
    def __init__(self, port: int, pid: int, jobs: int) -> None:
        self.port, self.pid = port, pid
        self.control = self.connect()
        models = json.loads(exchange(self.control, "GET", "/admin/pool")[1])["models"]
        self.window_bytes = WINDOW_BLOCKS * max(model["block_bytes"] for model in models)
        self.jobs = make_jobs(jobs)
        self.solo = [job.answer(self.post(self.control, job, stream=False)[1], False) for job in self.jobs]
        self.turns = make_turns(4)
        self.session_places = threading.Semaphore(BUSY_SESSIONS)
        self.solo_turns = [self.converse(turn) for turn in self.turns]

    def converse(self, turn: Turn, stays: bool = True) -> object:
        with self.session_places, open_session(self.port) as session:
            turn.ask(session)
            return turn.answer(session, TIMEOUT_SECONDS) if stays else None

    def one_session(self, choose: random.Random) -> str:
        index = choose.randrange(len(self.turns))
        if choose.random() < 0.2:
            self.converse(self.turns[index], stays=False)
            return "dropped"
        same = self.converse(self.turns[index]) == self.solo_turns[index]
        return "/v1/realtime equal to solo" if same else "FAULT: /v1/realtime differs from solo"

    def connect(self) -> http.client.HTTPConnection:
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=TIMEOUT_SECONDS)

    def post(self, connection: http.client.HTTPConnection, job: Job, stream: bool) -> tuple[int, bytes]:
        return exchange(connection, "POST", job.path, job.body(stream), job.content_type)

    def resize(self, connection: http.client.HTTPConnection, windows: int) -> int:
        return exchange(connection, "PUT", "/admin/pool", b'{"kv_budget": %d}' % (windows * self.window_bytes))[0]

    def drop(self, connection: http.client.HTTPConnection, job: Job, choose: random.Random) -> None:
        """Leaves in the middle of the body, or a random while after it."""
        body = job.body(stream=choose.random() < 0.5)
        sent = choose.choice([body, body, body[: choose.randrange(len(body))]])
        connection.request("POST", job.path, sent, {"Content-Length": str(len(body)), "Content-Type": job.content_type})
        time.sleep(choose.expovariate(50))
        connection.close()

    def one_request(self, connection: http.client.HTTPConnection, choose: random.Random) -> str:
        index, kind, stream = choose.randrange(len(self.jobs)), choose.random(), choose.random() < 0.5
        job = self.jobs[index]
        if kind < 0.1:
            self.drop(connection, job, choose)
            return "dropped"
        if kind < 0.15:
            status = exchange(connection, "POST", job.path, job.bad_body(choose), job.content_type)[0]
            return "refused" if status in (400, 404) else f"FAULT: status {status} for bad input"
        if kind < 0.16:
            status = self.resize(connection, choose.choice(POOL_WINDOWS))
            return "resized" if status == 200 else f"FAULT: status {status} for a resize"
        if kind < 0.19:
            return self.one_session(choose)
        status, reply = self.post(connection, job, stream)
        if status != 200:
            return f"FAULT: status {status}"
        same = job.answer(reply, stream) == self.solo[index]
        return f"{job.path} equal to solo" if same else f"FAULT: {job.path} differs from solo"

    def client(self, seed: int, requests: int) -> Counter[str]:
        connection, choose = self.connect(), random.Random(seed)
        try:
            return Counter(self.one_request(connection, choose) for _ in range(requests))
        finally:
            connection.close()

    def metric(self, name: str) -> float:
        text = exchange(self.control, "GET", "/metrics")[1].decode()
        return sum(map(float, re.findall(rf"^quire_{name}\S* (\S+)$", text, re.MULTILINE)))

    def held(self) -> dict[str, float]:
        """What is still held with nothing running and an empty pool, or after 10 s."""
        self.control.close()
        self.resize(self.control, 0)
        names = ("requests_running", "requests_waiting", "kv_bytes", "request_memory_bytes")
        deadline = time.monotonic() + 10
        while any((held := {name: self.metric(name) for name in names}).values()) and time.monotonic() < deadline:
            time.sleep(0.1)
        time.sleep(0.2)
        self.resize(self.control, POOL_WINDOWS[-1])
        return held | {"descriptors": len(os.listdir(f"/proc/{self.pid}/fd"))}

    def run(self, requests: int, connections: int) -> list[str]:
        """Prints each round and returns the faults."""
        at_rest, outcomes, resident, faults = self.held(), Counter[str](), [], []
        shares = [len(range(client, requests, ROUNDS * connections)) for client in range(ROUNDS * connections)]
        for number in range(ROUNDS):
            clients = range(number, len(shares), ROUNDS)
            with ExitStack() as idle, ThreadPoolExecutor(connections) as pool:
                for _ in range(IDLE_SESSIONS):
                    idle.enter_context(open_session(self.port))
                outcomes += sum(pool.map(lambda client: self.client(client, shares[client]), clients), Counter())
            if (held := self.held()) != at_rest or held["kv_bytes"]:
                faults.append(f"leaked: {held}, against {at_rest} at the start")
            resident.append(self.metric("resident_bytes"))
            print(
                f"{outcomes.total()} requests, resident {resident[-1] / MIB:.1f} MiB, {held['descriptors']} descriptors"
            )
        print(dict(outcomes), f"preemptions: {self.metric('preemptions_total'):.0f}")
        peak = peak_resident_bytes(self.pid) or 0
        print(f"peak resident memory: {peak / MIB:.0f} MiB")
        if peak > self.metric("memory_limit_bytes"):
            faults.append("resident memory passed the limit")
        if resident[-1] - resident[0] > ALLOWED_GROWTH:
            faults.append("resident memory grew")
        return faults + [outcome for outcome in outcomes if outcome.startswith("FAULT")]


def await_port(server: subprocess.Popen[bytes], log: Path) -> int:
    while not (ready := re.search(r"ready on http://\S+:(\d+)", log.read_text())):
        if server.poll() is not None:
            sys.exit(log.read_text())
        time.sleep(0.05)
    return int(ready[1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--binary", default=ROOT / "build" / "quire")
    parser.add_argument("--model", default=TINY_MODELS / "qwen2", help="a text model")
    parser.add_argument("--speech-model", default=TINY_MODELS / "whisper-80")
    parser.add_argument("--memory-limit", default="768MiB")
    parser.add_argument("--jobs", type=int, default=200, help="different requests, each of which first runs alone")
    parser.add_argument("--requests", type=int, default=10_000)
    parser.add_argument("--connections", type=int, default=64)
    options = parser.parse_args()

    with tempfile.NamedTemporaryFile() as log:
        models = ["-m", f"text={options.model}", "-m", f"speech={options.speech_model}"]
        server = subprocess.Popen(
            [options.binary, "serve", "--port", "0", "--memory-limit", options.memory_limit, *models], stderr=log
        )
        try:
            soak = Soak(await_port(server, Path(log.name)), server.pid, options.jobs)
            faults = soak.run(options.requests, options.connections)
        finally:
            server.terminate()
        if server.wait(60) != 0:
            faults.append(f"the server exited with {server.returncode}")
    if faults:
        sys.exit("\n".join(faults))
    print("no faults")


if __name__ == "__main__":
    main()
