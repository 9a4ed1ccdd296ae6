"""No request holds up the others: the ledger, the pool's queue, and the spools."""

import json
import os
import re
import socket
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest
from changed_models import with_context
from contract import HELLO, TINY, chat, complete, events, head_bytes, refusal, request_bytes
from harness import TINY_MODELS, WHISPER_TINY, read_reply, wait_until
from memory_use import MIB, QWEN2_BLOCK
from recordings import SENTENCE, SENTENCE_WORDS, SENTENCES, pcm, wav, words
from websockets.sync.client import connect

pytestmark = pytest.mark.threaded

WORD_TIMES = {"response_format": "verbose_json", "timestamp_granularities[]": "word"}
FORM = "Content-Type: multipart/form-data; boundary=cut"
TINY_WHISPER = ("-m", TINY_MODELS / "whisper-80")
# Still running whenever a test acts on it, while it holds a small part of a pool of 100,000 tokens.
STREAM = {"prompt": "a", "max_tokens": 99_999, "ignore_eos": True, "stream": True}


@pytest.fixture
def long_model(tmp_path):
    folder = with_context(tmp_path / "long", 100_000)
    return "-m", f"long={folder}"


def form_start(fields=None):
    part = '--cut\r\nContent-Disposition: form-data; name="{}"{}\r\n\r\n{}'
    text = "".join(part.format(name, "", value + "\r\n") for name, value in (fields or {}).items())
    return (text + part.format("file", '; filename="a.wav"', "")).encode()


def upload_head(length):
    return head_bytes("POST", "/v1/audio/transcriptions", FORM, f"Content-Length: {length}")


def transcribe(server, audio, fields=None):
    return server.http.post("/v1/audio/transcriptions", files={"file": audio}, data=fields, timeout=120)


def test_idle_sessions_hold_nothing_that_a_request_waits_for(start_server):
    server = start_server(*TINY, "-m", WHISPER_TINY, "--memory-limit", "256MiB")
    half_a_minute = wav(b"".join(map(pcm, SENTENCES)))
    with ExitStack() as sessions, ThreadPoolExecutor(1) as pool:
        for _ in range(20):
            session = sessions.enter_context(connect(f"ws://127.0.0.1:{server.port}/v1/realtime", proxy=None))
            assert json.loads(session.recv(30))["type"] == "session.created"
        timed = pool.submit(transcribe, server, half_a_minute, WORD_TIMES)
        for _ in range(300):
            assert chat(server, max_tokens=1).choices
        assert len(timed.result().json()["words"]) > 50


def test_short_requests_are_answered_while_long_files_queue(start_server):
    server = start_server(*TINY, "-m", WHISPER_TINY, "--memory-limit", "256MiB")
    body = form_start(WORD_TIMES) + wav(b"".join(map(pcm, SENTENCES)) * 24) + b"\r\n--cut--\r\n"
    with ExitStack() as uploads:
        for _ in range(4):
            uploads.enter_context(server.connect()).sendall(upload_head(len(body)) + body)
        wait_until(lambda: server.metric("requests_running") + server.metric("requests_waiting") == 4, "the files")
        assert (
            words(transcribe(server, SENTENCE.read_bytes(), WORD_TIMES).json()["text"])[:3] == words(SENTENCE_WORDS)[:3]
        )
        assert chat(server, max_tokens=1).choices
        assert server.metric("requests_total", outcome="ok") == 2
    server.wait_idle()
    wait_until(lambda: server.metric("request_memory_bytes") == 0, "every lease to return")
    assert server.metric("ledger_bytes", account="spools") == 0


@pytest.mark.tiny
def test_a_small_request_passes_a_prompt_that_waits_for_the_pool(start_server, long_model):
    server = start_server(*long_model)
    with server.connect() as stream, server.connect() as large:
        stream.sendall(request_bytes("/v1/completions", STREAM))
        wait_until(lambda: server.metric("kv_bytes", state="active") > QWEN2_BLOCK, "the stream to need two blocks")
        server.http.put("/admin/pool", json={"kv_budget": 3125 * QWEN2_BLOCK}).raise_for_status()
        large.sendall(request_bytes("/v1/completions", {"prompt": [1] * 99_999, "max_tokens": 1}))
        wait_until(lambda: server.metric("prompt_tokens_total") > 99_999, "the large prompt to arrive")
        assert complete(server, prompt="b", max_tokens=1).choices
        assert (server.metric("requests_running"), server.metric("requests_waiting")) == (1, 1)
        stream.close()
        wait_until(lambda: server.metric("kv_bytes", state="active") == 3125 * QWEN2_BLOCK, "the large prompt to start")


@pytest.mark.tiny
def test_a_waiter_for_memory_counts_in_the_queue_and_stops_nobody_who_fits(start_server, long_model):
    server = start_server(*long_model, "--memory-limit", "200MiB", "--max-queue", 2)
    large = request_bytes("/tokenize", {"prompt": "ab " * 200_000})
    with server.connect() as wide, server.connect() as first, server.connect() as second:
        wide.sendall(request_bytes("/v1/completions", STREAM | {"n": 4}))
        wait_until(lambda: server.metric("generated_tokens_total") > 0, "the first token")
        first.sendall(large)
        wait_until(lambda: server.metric("requests_waiting") == 1, "the first to wait")
        for _ in range(300):
            assert server.http.post("/tokenize", json={"prompt": "a"}, timeout=60).status_code == 200
        second.sendall(large)
        wait_until(lambda: server.metric("requests_waiting") == 2, "the second to wait")
        refusal(server.http.post("/tokenize", json={"prompt": "ab " * 200_000}), 429)
        second.close()
        wait_until(lambda: server.metric("requests_waiting") == 1, "the second to leave")
        wide.close()
        assert read_reply(first).status_code == 200


@pytest.mark.tiny
@pytest.mark.parametrize("max_tokens", [4096, 65535])
def test_max_tokens_is_a_ceiling_and_only_a_prompt_that_can_never_fit_is_refused(shared_server, max_tokens):
    server = shared_server(*TINY, "--kv-budget", 4 * QWEN2_BLOCK)
    reply = chat(server, max_tokens=max_tokens, ignore_eos=True)
    assert (reply.usage.total_tokens, reply.choices[0].finish_reason) == (4 * 32, "length")
    error = refusal(server.http.post("/v1/completions", json={"prompt": [1] * 128, "max_tokens": max_tokens}), 400)
    assert (
        error.code == "context_length_exceeded" and "has 128 tokens" in error.message and "holds 128" in error.message
    )


@pytest.mark.tiny
def test_a_ceiling_that_the_request_allowance_could_not_hold_is_no_reason_to_refuse(start_server, long_model):
    server = start_server(*long_model, "--memory-limit", "200MiB")
    reply = complete(
        server,
        prompt="a",
        n=128,
        logprobs=20,
        max_tokens=65535,
        temperature=0,
        logit_bias={"5": 100},
        stop_token_ids=[5],
    )
    assert [choice.finish_reason for choice in reply.choices] == ["stop"] * 128


def count_in(io_file, name):
    return int(re.search(rf"{name}: (\d+)", io_file.read_text())[1])


@pytest.mark.tiny
def test_biased_tokens_are_not_each_read_from_the_checkpoint(shared_server):
    server = shared_server(*TINY)
    io = Path(f"/proc/{server.process.pid}/io")
    fields = {"prompt": "a", "max_tokens": 50, "ignore_eos": True, "temperature": 0, "return_token_ids": True}
    plain = complete(server, **fields).choices[0].token_ids
    before = count_in(io, "syscr")
    # The same bias for every token changes no choice.
    assert complete(server, **fields, logit_bias=dict.fromkeys(map(str, range(320)), 1)).choices[0].token_ids == plain
    assert count_in(io, "syscr") - before < 50 * 100


@pytest.mark.tiny
def test_the_engine_writes_no_spool_for_a_slow_client(start_server):
    server = start_server(*TINY)
    threads = Path(f"/proc/{server.process.pid}/task").iterdir()
    (engine,) = (thread for thread in threads if (thread / "comm").read_text() == "quire-engine\n")
    fields = {"messages": HELLO, "n": 12, "max_tokens": 300, "ignore_eos": True, "logprobs": True, "top_logprobs": 20}
    with server.connect() as stalled:
        stalled.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65536)
        stalled.sendall(request_bytes("/v1/chat/completions", fields | {"stream": True}))
        wait_until(lambda: server.metric("generated_tokens_total") == 3600, "the whole reply to be made")
        wait_until(lambda: server.metric("ledger_bytes", account="spools") > MIB, "the reply to be spooled")
        # Each waking of the I/O thread is a write of eight bytes.
        assert count_in(engine / "io", "wchar") <= 8 * 4000
        assert len(events(read_reply(stalled))) == 12 + 3600 + 1


def spooled_bytes(server, folder):
    """What the server's unlinked files in the folder take, by the kernel's count."""
    total = 0
    for descriptor in Path(f"/proc/{server.process.pid}/fd").iterdir():
        try:
            total += descriptor.stat().st_size if os.readlink(descriptor).startswith(folder) else 0
        except FileNotFoundError:
            continue
    return total


def stall_upload(connection, declared, sent):
    try:
        connection.sendall(upload_head(declared) + form_start() + bytes(sent))
    except ConnectionError:
        return  # refused


@pytest.mark.tiny
def test_spools_in_memory_are_inside_the_limit(start_server):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder, ExitStack() as connections:
        server = start_server(*TINY_WHISPER, "--memory-limit", "160MiB", env={"TMPDIR": folder})
        bound = server.metric("ledger_capacity_bytes", account="spools")
        assert 0 < bound == 160 * MIB - 48 * MIB - server.metric("ledger_capacity_bytes", account="models")
        too_large = connections.enter_context(server.connect())
        too_large.sendall(upload_head(64 * MIB))
        assert "TMPDIR" in refusal(read_reply(too_large), 413).message
        for _ in range(8):
            stall_upload(connections.enter_context(server.connect()), int(0.9 * bound), int(0.8 * bound))
        wait_until(lambda: server.metric("requests_total", outcome="busy") == 7, "all but one to be turned away")
        assert 0.1 * bound < spooled_bytes(server, folder) <= bound


@pytest.mark.tiny
def test_a_stalled_upload_leaves_room_for_others(start_server):
    server = start_server(*TINY_WHISPER, "--max-spool", "16MiB")
    with server.connect() as stalled:
        stall_upload(stalled, 15 * MIB, 15 * MIB - 1000)
        wait_until(lambda: server.metric("ledger_bytes", account="spools") == 15 * MIB, "the upload to arrive")
        assert transcribe(server, SENTENCE.read_bytes()).status_code == 200
        refused = transcribe(server, bytes(2 * MIB))
        assert refusal(refused, 429).code == "spool_full" and "retry-after" in refused.headers
    wait_until(lambda: server.metric("ledger_bytes", account="spools") == 0, "the room to return")


@pytest.mark.tiny
def test_doubled_slashes_reach_the_api_routes_and_no_others(shared_server):
    server = shared_server(*TINY)

    def status_of(request):
        with server.connect() as connection:
            connection.sendall(request)
            return read_reply(connection).status_code

    for path in ("/v1//chat/completions", "//v1/chat//completions//"):
        assert status_of(request_bytes(path, {"messages": HELLO, "max_tokens": 1})) == 200
    assert status_of(head_bytes("GET", "/v1//models/org/plain")) == 200
    assert status_of(head_bytes("GET", "//admin/pool")) == 404
