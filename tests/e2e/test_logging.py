"""The log, whatever stderr is, and the signals that an operator sends."""

import json
import os
import pty
import re
import resource
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import pytest
from contract import TINY
from harness import BINARY, environment, free_port, read_reply, run_quire, wait_until

pytestmark = [pytest.mark.tiny, pytest.mark.threaded]

# With lines of about 500 bytes, twice what a pipe and the server's own buffer hold together.
MANY = 2500
LONG_PATH = "/" + "%00" * 128


@contextmanager
def serving(*arguments, **popen):
    """A ready server whose stderr is the test's own affair, and a client for it."""
    port = free_port()
    command = [BINARY, "serve", *TINY, "--port", str(port), *arguments]
    with (
        subprocess.Popen(command, env=environment(), stdin=subprocess.DEVNULL, **popen) as process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, verify=False, timeout=20) as client,
    ):

        def ready():
            assert process.poll() is None
            try:
                return client.get("/ready").status_code == 200
            except httpx.TransportError:
                return False

        try:
            wait_until(ready, "the server to start")
            yield process, client
        finally:
            process.kill()


def cause_lines(client, count):
    with socket.create_connection((client.base_url.host, client.base_url.port), timeout=20) as connection:
        for number in range(count):
            connection.sendall(
                f"GET {LONG_PATH} HTTP/1.1\r\nHost: localhost\r\nX-Request-Id: n{number}\r\n\r\n".encode()
            )
            assert read_reply(connection).status_code == 404


def dropped(client):
    return int(re.search(r"^quire_log_lines_dropped_total (\d+)", client.get("/metrics").text, re.M)[1])


def stop(process):
    process.terminate()
    assert process.wait(20) == 0


def test_a_pipe_that_nobody_reads_stops_neither_requests_nor_sigterm():
    with serving(stderr=subprocess.PIPE) as (process, client):
        cause_lines(client, MANY)
        assert client.post("/v1/completions", json={"prompt": "a", "max_tokens": 1}).status_code == 200
        assert dropped(client) > 0
        stop(process)


@pytest.mark.parametrize("blocking", [True, False])
def test_a_reader_that_comes_back_is_told_how_many_lines_it_missed(blocking):
    reader, writer = os.pipe()
    os.set_blocking(writer, blocking)
    with serving("--log-format", "json", stderr=writer) as (process, client), open(reader) as log:
        os.close(writer)
        cause_lines(client, MANY)
        missed = dropped(client)
        lines = []
        while not lines or "dropped" not in lines[-1]:
            lines.append(json.loads(log.readline()))
        assert lines[-1]["dropped"] == missed > 0
        assert [line["id"] for line in lines if "id" in line] == [f"n{number}" for number in range(MANY - missed)]
        stop(process)


def test_a_healthy_reader_gets_every_line_up_to_the_exit():
    with ThreadPoolExecutor(1) as pool, serving(stderr=subprocess.PIPE, text=True) as (process, client):
        log = pool.submit(process.stderr.read)
        cause_lines(client, 300)
        stop(process)
        assert re.findall(r"id=n(\d+)", log.result()) == [str(number) for number in range(300)]
        assert "shutting down" in log.result().splitlines()[-1]


@pytest.mark.parametrize("kind", ["reader gone", "closed", "full disk"])
def test_lines_that_cannot_be_written_are_counted(kind):
    with open("/dev/full", "w") as full:
        popen = {
            "reader gone": {"stderr": subprocess.PIPE},
            "closed": {"preexec_fn": lambda: os.close(2)},
            "full disk": {"stderr": full},
        }[kind]
        with serving(**popen) as (process, client):
            if process.stderr:
                process.stderr.close()
            cause_lines(client, 10)
            wait_until(lambda: dropped(client) >= 10, "the lines to be counted")
            stop(process)


def test_a_file_that_has_room_again_goes_on_with_a_whole_line(start_server):
    server = start_server(*TINY)
    unlimited = resource.RLIM_INFINITY
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (server.log_path.stat().st_size + 10, unlimited))
    cause_lines(server.http, 3)
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
    cause_lines(server.http, 1)
    torn, notice, request = server.log().splitlines()[-3:]
    assert len(torn) == 10 and notice.endswith("dropped=3") and "id=n0" in request


def test_a_fatal_error_is_the_last_line_in_either_format(tmp_path):
    first, last = run_quire("serve", "-m", tmp_path, "--port", 0).stderr.splitlines()
    assert "listening" in first and last.startswith("quire: ") and "config.json" in last
    done = run_quire("serve", "-m", tmp_path, "--port", 0, "--log-format", "json")
    first, last = map(json.loads, done.stderr.splitlines())
    assert (done.returncode, last["level"]) == (1, "error") and "config.json" in last["message"]


@pytest.mark.parametrize(
    "request_line, logged",
    [
        ("POST /v1/nothing?key=secret", "method=POST route=/v1/nothing status=404"),
        ("DELETE /v1/completions", "method=DELETE route=/v1/completions status=405"),
        ("HEAD /v1/models/absent", "method=HEAD route=/v1/models/* status=404"),
        ("GET /a%0Ab%20status=200%1B%FF%22", "route=/a%0Ab%20status%3D200%1B%FF%22 status=404"),
        ("GET /" + "a" * 5000, "route=/" + "a" * 127 + "... status=404"),
        ("X" * 5000 + " /", "method=" + "X" * 24 + "... route=/ status=405"),
    ],
    ids=["query", "method", "head", "controls", "long path", "long method"],
)
def test_a_request_that_no_route_takes_is_logged_with_its_method_and_path(shared_server, request_line, logged):
    server = shared_server(*TINY)
    with server.connect() as connection:
        connection.sendall(f"{request_line} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
        assert connection.recv(12).startswith(b"HTTP/1.1 40")
    assert logged in server.log().splitlines()[-1]


def test_at_the_error_level_only_a_chosen_port_is_told_and_not_as_an_error(start_server):
    (line,) = start_server(*TINY, "--log-level", "error", "--log-format", "json").log().splitlines()
    assert json.loads(line)["level"] == "info"
    with serving("--log-level", "error", stderr=subprocess.PIPE) as (process, _):
        stop(process)
        assert process.stderr.read() == b""


@pytest.mark.parametrize("name", ["SIGHUP", "SIGUSR1", "SIGUSR2"])
def test_a_signal_to_reload_is_logged_and_the_server_goes_on(start_server, name):
    server = start_server(*TINY)
    server.process.send_signal(getattr(signal, name))
    wait_until(lambda: name in server.log() or server.fault(), "the log line")
    assert server.http.get("/ready").status_code == 200


def test_a_server_ends_in_good_order_with_its_terminal():
    window, terminal = pty.openpty()
    # The tests themselves may run under nohup.
    with serving(stderr=terminal, preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL)) as (process, client):
        os.close(terminal)
        process.send_signal(signal.SIGHUP)
        shown = b""
        while b"SIGHUP" not in shown:
            shown += os.read(window, 4096)
        assert client.get("/ready").status_code == 200
        os.close(window)
        process.send_signal(signal.SIGHUP)
        assert process.wait(20) == 0
