"""A bounded soak of one quire server on loopback: mixed requests, dropped connections, bad input and pool resizes.

It fails on any 5xx, on an answer that differs from the same request's solo run, on a leaked block or descriptor, and on
resident memory that keeps growing.

usage: python3 benches/soak.py [--requests 10000] [--connections 64] [--model MODEL]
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
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
MIB = 2**20
ALLOWED_GROWTH = 8 * MIB  # of resident memory, from the first round's end to the last one's
ROUNDS = 5
POOL_BLOCKS = (12, 40, 200)
BAD_BODIES = (b"{", b"[]", b'{"prompt": [-1]}', b'{"n": 0}', b'{"model": "absent"}', b"[" * 999, b'{"stop": 7}')

Job = tuple[str, dict[str, Any]]


def make_jobs(count: int) -> list[Job]:
    """Prompts share their starts, so the prefix cache is hit and evicted."""
    choose = random.Random(1)
    jobs: list[Job] = []
    for seed in range(count):
        text = " ".join(["the ferry leaves"] * choose.randrange(8) + [str(seed)])
        body: dict[str, Any] = {"seed": seed, "max_tokens": choose.randint(1, 60), "return_token_ids": True}
        body |= {
            "n": choose.choice([1, 1, 3]),
            "temperature": choose.choice([0, 1]),
            "stop": choose.choice([None, "e"]),
        }
        if choose.random() < 0.5:
            jobs.append(("/v1/completions", body | {"prompt": text, "logprobs": choose.choice([None, 2])}))
            continue
        body |= {"messages": [{"role": "user", "content": text}], "logprobs": choose.random() < 0.3}
        if choose.random() < 0.2:
            body["response_format"] = {"type": "json_object"}
        jobs.append(("/v1/chat/completions", body))
    return jobs


def answer_of(reply: bytes, streamed: bool) -> dict[int, list[Any]]:
    """Per choice: text, token ids, log-probabilities and finish reason."""
    if streamed:
        *events, last = (event.removeprefix(b"data: ") for event in reply.split(b"\n\n")[:-1])
        if last != b"[DONE]":
            raise RuntimeError(f"a stream ended with {last!r}")
    choices: dict[int, list[Any]] = {}
    for event in events if streamed else [reply]:
        for piece in json.loads(event)["choices"]:
            whole = choices.setdefault(piece["index"], ["", [], [], None])
            scores = piece["logprobs"] or {}
            whole[0] += piece.get("text") or (piece.get("delta") or piece.get("message") or {}).get("content") or ""
            whole[1] += piece["token_ids"]
            whole[2] += scores.get("content") or scores.get("token_logprobs") or []
            whole[3] = piece["finish_reason"]
    return choices


def exchange(connection: http.client.HTTPConnection, method: str, path: str, body: bytes = b"") -> tuple[int, bytes]:
    connection.request(method, path, body)
    reply = connection.getresponse()
    return reply.status, reply.read()


class Soak:
    def __init__(self, port: int, pid: int) -> None:
        self.port, self.pid = port, pid
        self.control = self.connect()
        self.block_bytes = json.loads(exchange(self.control, "GET", "/admin/pool")[1])["models"][0]["block_bytes"]
        self.jobs = make_jobs(200)
        self.solo = [answer_of(self.post(self.control, job, stream=False)[1], False) for job in self.jobs]

    def connect(self) -> http.client.HTTPConnection:
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=600)

    def post(self, connection: http.client.HTTPConnection, job: Job, stream: bool) -> tuple[int, bytes]:
        return exchange(connection, "POST", job[0], json.dumps(job[1] | {"stream": stream}).encode())

    def resize(self, connection: http.client.HTTPConnection, blocks: int) -> int:
        return exchange(connection, "PUT", "/admin/pool", b'{"kv_budget": %d}' % (blocks * self.block_bytes))[0]

    def drop(self, connection: http.client.HTTPConnection, job: Job, choose: random.Random) -> None:
        """Leaves in the middle of the body, or a random while after it."""
        body = json.dumps(job[1] | {"stream": choose.random() < 0.5}).encode()
        sent = choose.choice([body, body, body[: choose.randrange(len(body))]])
        connection.request("POST", job[0], sent, {"Content-Length": str(len(body))})
        time.sleep(choose.expovariate(50))
        connection.close()

    def one_request(self, connection: http.client.HTTPConnection, choose: random.Random) -> str:
        index, kind, stream = choose.randrange(len(self.jobs)), choose.random(), choose.random() < 0.5
        if kind < 0.1:
            self.drop(connection, self.jobs[index], choose)
            return "dropped"
        if kind < 0.15:
            status = exchange(connection, "POST", "/v1/completions", choose.choice(BAD_BODIES))[0]
            return "refused" if status in (400, 404) else f"FAULT: status {status} for bad input"
        if kind < 0.16:
            status = self.resize(connection, choose.choice(POOL_BLOCKS))
            return "resized" if status == 200 else f"FAULT: status {status} for a resize"
        status, reply = self.post(connection, self.jobs[index], stream)
        if status != 200:
            return f"FAULT: status {status}"
        return "equal to solo" if answer_of(reply, stream) == self.solo[index] else "FAULT: differs from solo"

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
        self.resize(self.control, POOL_BLOCKS[-1])
        return held | {"descriptors": len(os.listdir(f"/proc/{self.pid}/fd"))}

    def run(self, requests: int, connections: int) -> list[str]:
        """Prints each round and returns the faults."""
        at_rest, outcomes, resident, faults = self.held(), Counter[str](), [], []
        shares = [len(range(client, requests, ROUNDS * connections)) for client in range(ROUNDS * connections)]
        for number in range(ROUNDS):
            clients = range(number, len(shares), ROUNDS)
            with ThreadPoolExecutor(connections) as pool:
                outcomes += sum(pool.map(lambda client: self.client(client, shares[client]), clients), Counter())
            if (held := self.held()) != at_rest or held["kv_bytes"]:
                faults.append(f"leaked: {held}, against {at_rest} at the start")
            resident.append(self.metric("resident_bytes"))
            print(
                f"{outcomes.total()} requests, resident {resident[-1] / MIB:.1f} MiB, {held['descriptors']} descriptors"
            )
        print(dict(outcomes), f"preemptions: {self.metric('preemptions_total'):.0f}")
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
    parser.add_argument("--model", default=ROOT / "tests" / "fixtures" / "models" / "qwen2", help="a text model")
    parser.add_argument("--requests", type=int, default=10_000)
    parser.add_argument("--connections", type=int, default=64)
    options = parser.parse_args()

    with tempfile.NamedTemporaryFile() as log:
        server = subprocess.Popen([options.binary, "serve", "--port", "0", "-m", f"soak={options.model}"], stderr=log)
        try:
            faults = Soak(await_port(server, Path(log.name)), server.pid).run(options.requests, options.connections)
        finally:
            server.terminate()
        if server.wait(60) != 0:
            faults.append(f"the server exited with {server.returncode}")
    if faults:
        sys.exit("\n".join(faults))
    print("no faults")


if __name__ == "__main__":
    main()
