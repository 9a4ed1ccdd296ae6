"""The queue, the pool, clients that leave or stall, shutdown, logs and metrics."""

import json
import os
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import openai
import pytest
from changed_models import with_context
from contract import ENDLESS, HELLO, TINY, ErrorReply, chat, complete, events, refusal, request_bytes
from harness import TINY_MODELS, read_reply, wait_until
from memory_use import QWEN2_BLOCK

pytestmark = [pytest.mark.tiny, pytest.mark.threaded]


@pytest.fixture
def server(shared_server):
    return shared_server(*TINY)


@pytest.fixture
def occupied(start_server, tmp_path):
    """A server with a queue of two, and the connection of a very long reply that holds more than the whole pool."""
    folder = with_context(tmp_path / "long", 100_000)
    server = start_server("-m", f"long={folder}", "-m", f"other={TINY_MODELS / 'qwen2'}", "--max-queue", 2)
    with server.connect() as running:
        running.sendall(request_bytes("/v1/completions", {"prompt": "a", "max_tokens": 99_999, "ignore_eos": True}))
        # One of its blocks may be only lent, for guesses, and would be given back.
        wait_until(lambda: server.metric("kv_bytes", state="active") > 2 * QWEN2_BLOCK, "the reply to need two blocks")
        assert server.http.put("/admin/pool", json={"kv_budget": QWEN2_BLOCK}).json()["draining"]
        yield server, running


def send_head(connection, fields):
    """Returns the body, once the server has asked for it."""
    head, end, body = request_bytes("/v1/completions", fields, "Expect: 100-continue").partition(b"\r\n\r\n")
    connection.sendall(head + end)
    assert connection.recv(100).startswith(b"HTTP/1.1 100")
    return body


def scored(server, prompt):
    fields = dict(max_tokens=60, ignore_eos=True, temperature=1, seed=len(prompt), logprobs=3, return_token_ids=True)
    return complete(server, prompt=prompt, **fields).choices


@pytest.mark.parametrize("stream", [False, True])
def test_work_ends_when_its_client_leaves(server, stream):
    cancelled = server.metric("requests_total", outcome="cancelled")
    generated = server.metric("generated_tokens_total")
    with server.connect() as connection:
        connection.sendall(request_bytes("/v1/completions", ENDLESS | {"stream": stream}))
        wait_until(lambda: server.metric("generated_tokens_total") > generated, "the first token")
    server.wait_idle()
    assert server.metric("requests_total", outcome="cancelled") == cancelled + 1
    assert server.metric("generated_tokens_total") - generated < 1024 * 500
    wait_until(lambda: server.metric("request_memory_bytes") == 0, "the memory share to return")


@pytest.mark.parametrize("stream", [False, True])
def test_work_never_starts_for_a_client_that_left_the_queue(occupied, stream):
    server, running = occupied
    with server.connect() as queued:
        queued.sendall(request_bytes("/v1/completions", {"model": "other", "prompt": "a", "stream": stream}))
        wait_until(lambda: server.metric("prompt_tokens_total", model="other") == 1, "the second to queue")
    wait_until(lambda: server.metric("requests_waiting") == 0, "the second to go")
    running.close()
    server.wait_idle()
    assert server.metric("generated_tokens_total", model="other") == 0


def test_a_reader_that_stalls_holds_nothing_and_loses_nothing(server):
    fields = {"messages": HELLO, "n": 12, "max_tokens": 300, "ignore_eos": True, "logprobs": True, "top_logprobs": 20}
    generated = server.metric("generated_tokens_total")
    with server.connect() as stalled:
        stalled.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65536)
        stalled.sendall(request_bytes("/v1/chat/completions", fields | {"stream": True}))
        wait_until(lambda: server.metric("generated_tokens_total") == generated + 3600, "the whole reply to be made")
        server.wait_idle()
        assert chat(server, max_tokens=2).choices
        assert len(events(read_reply(stalled))) == 12 + 3600 + 1


def test_a_full_queue_answers_429_with_a_delay_and_a_stalled_upload_has_no_place_in_it(occupied):
    server, running = occupied
    with server.connect() as stalled, server.connect() as first, server.connect() as second:
        body = send_head(stalled, {"prompt": "a"})
        for connection in (first, second):
            connection.sendall(request_bytes("/v1/completions", {"prompt": "a"}))
        wait_until(lambda: server.metric("prompt_tokens_total") == 3, "the queue to fill")
        with pytest.raises(openai.RateLimitError) as raised:
            server.client.completions.create(model="long", prompt="a")
        headers = raised.value.response.headers
        assert 0 < int(headers["retry-after-ms"]) <= 1000 * int(headers["retry-after"]) <= 2000
        stalled.sendall(body)
        refusal(read_reply(stalled), 429)
        running.close()
        assert [read_reply(connection).status_code for connection in (first, second)] == [200, 200]
    assert server.metric("requests_total", outcome="busy") == 2


def test_at_the_limit_an_idle_connection_makes_room_and_busy_ones_do_not(start_server):
    server = start_server(*TINY, "--max-connections", 2)
    with server.connect() as first, server.connect() as second:  # which displaces the one that asked for /ready
        bodies = [send_head(connection, {"prompt": "a"}) for connection in (first, second)]
        with server.connect() as extra:
            refused = read_reply(extra)
        assert refusal(refused, 503).code == "too_many_connections" and refused.headers["x-request-id"] in server.log()
        for connection, body in zip((first, second), bodies, strict=True):
            connection.sendall(body)
            assert read_reply(connection).status_code == 200
        assert server.metric("requests_total", outcome="failed") == 1
        assert first.recv(1) == b""


def test_a_client_beyond_the_limit_can_finish_sending_and_then_read_its_refusal(start_server):
    server = start_server(*TINY, "--max-connections", 1)
    with server.connect() as busy:
        send_head(busy, {"prompt": "a"})
        with server.connect() as extra:
            assert extra.recv(1, socket.MSG_PEEK)
            extra.sendall(request_bytes("/v1/completions", {"prompt": "a" * 4_000_000}))
            assert refusal(read_reply(extra), 503).code == "too_many_connections"


def test_what_can_never_fit_is_refused_and_blocks_nobody(start_server):
    server = start_server(*TINY, "--kv-budget", 8 * QWEN2_BLOCK)
    refusal(server.http.post("/v1/completions", json={"prompt": [1] * 300}), 400)
    assert complete(server, prompt=[1] * 5, ignore_eos=True).usage.completion_tokens == 16
    unbounded = chat(server, ignore_eos=True)
    assert unbounded.choices[0].finish_reason == "length" and unbounded.usage.total_tokens in (256, 257)


def test_a_crowd_in_a_small_changing_pool_gets_the_bits_of_solo_runs(server, start_server):
    prompts = [[(7 * length + 3 * at) % 300 for at in range(length)] for length in range(20, 180, 10)]
    alone = [scored(server, prompt) for prompt in prompts]
    tight = start_server(*TINY, "--kv-budget", 12 * QWEN2_BLOCK, "--threads", 3)
    with ThreadPoolExecutor(16) as pool:
        crowd = [pool.submit(scored, tight, prompt) for prompt in prompts]
        for blocks in (30, 8, 12):
            assert tight.http.put("/admin/pool", json={"kv_budget": blocks * QWEN2_BLOCK}).status_code == 200
            refusal(tight.http.post("/v1/completions", json={"prompt": [1] * 600}), 400)
        assert [reply.result() for reply in crowd] == alone
    tight.wait_idle()
    pool = tight.http.get("/admin/pool").json()
    assert pool["active_bytes"] == 0 and pool["cached_bytes"] <= 12 * QWEN2_BLOCK and not pool["draining"]


def test_the_prefix_cache_is_reported_and_changes_no_bit(server):
    prompt = [5, 6, 7] * 40
    fields = dict(prompt=prompt, max_tokens=40, ignore_eos=True, logprobs=2)
    cold, warm = complete(server, **fields), complete(server, **fields)
    stop = next(letter for letter in cold.choices[0].text if letter.isascii())
    assert complete(server, **fields, stop=stop).choices[0].finish_reason == "stop"
    assert cold.choices == warm.choices == complete(server, **fields).choices
    assert [reply.usage.prompt_tokens_details["cached_tokens"] for reply in (cold, warm)] == [0, 96]


def test_the_pool_is_read_and_resized_with_the_admin_key(start_server):
    server = start_server(*TINY, "--admin-key", "root")
    refusal(server.http.get("/admin/pool"), 401)

    def put(budget):
        return server.http.put("/admin/pool", json={"kv_budget": budget}, headers={"Authorization": "Bearer root"})

    assert put("1MiB").json()["budget_bytes"] == server.metric("kv_budget_bytes") == 2**20
    assert put("none").json()["budget_bytes"] is None and server.metric("kv_budget_bytes") == float("inf")
    pool = put("auto").json()
    assert pool["budget_bytes"] > 2**20 and pool["models"][0]["block_bytes"] == QWEN2_BLOCK
    for bad in ("lots", -1, None, [1]):
        assert refusal(put(bad), 400).param == "kv_budget"


def test_large_bodies_wait_for_memory_and_stay_under_the_limit(start_server):
    server = start_server(*TINY, "--memory-limit", "160MiB")
    body = json.dumps({"prompt": "a", "max_tokens": 1, "padding": [[]] * 60_000})
    with ThreadPoolExecutor(24) as pool:
        replies = pool.map(lambda _: server.http.post("/v1/completions", content=body), range(24))
        assert {reply.status_code for reply in replies} == {200}
    wait_until(lambda: server.metric("request_memory_bytes") == 0, "every share to return")


def test_a_request_reserves_memory_for_one_huge_word_and_for_its_schema(start_server):
    server = start_server(*TINY, "--memory-limit", "200MiB")
    assert "--memory-limit" in refusal(server.http.post("/tokenize", json={"prompt": "a" * 800_000}), 413).message
    assert server.http.post("/tokenize", json={"prompt": "a" * 200_000}).status_code == 200
    endless = {"type": "json_schema", "schema": {"type": "string", "minLength": 10_000}}
    with server.connect() as connection:
        connection.sendall(request_bytes("/v1/completions", ENDLESS | {"n": 8, "response_format": endless}))
        wait_until(lambda: server.metric("generated_tokens_total") > 0, "the first token")
        assert server.metric("request_memory_bytes") > 2 * 2**20
    wait_until(lambda: server.metric("request_memory_bytes") == 0, "the share to return")


def test_health_answers_while_the_models_load(start_server, tmp_path):
    """The tokenizer file is a pipe, so loading lasts until the test ends it."""
    shutil.copytree(TINY_MODELS / "gpt2", tmp_path / "slow", ignore=shutil.ignore_patterns("tokenizer.json"))
    os.mkfifo(tmp_path / "slow" / "tokenizer.json")
    server = start_server("-m", tmp_path / "slow", wait=False)
    assert [server.http.get(path).status_code for path in ("/health", "/metrics", "/ready")] == [200, 200, 503]
    assert refusal(server.http.post("/v1/completions", json={}), 503).code == "loading"


def test_sigterm_lets_accepted_requests_finish(start_server):
    server = start_server(*TINY)
    with server.connect() as accepted, server.connect():
        body = send_head(accepted, {"prompt": "a", "max_tokens": 200, "ignore_eos": True})
        server.terminate()
        wait_until(lambda: server.http.get("/ready").status_code == 503, "/ready to turn false")
        assert server.http.get("/health").status_code == 200
        assert refusal(server.http.post("/v1/completions", json={}), 503).code == "shutting_down"
        accepted.sendall(body)
        assert read_reply(accepted).json()["usage"]["completion_tokens"] == 200
        assert server.process.wait(20) == 0


def test_what_outlasts_the_grace_period_ends_with_an_error(start_server):
    server = start_server(*TINY, "--shutdown-grace", 0)
    with ExitStack() as stack:
        plain, streamed = (stack.enter_context(server.connect()) for _ in range(2))
        plain.sendall(request_bytes("/v1/completions", ENDLESS))
        streamed.sendall(request_bytes("/v1/completions", ENDLESS | {"stream": True}))
        streamed.recv(1, socket.MSG_PEEK)
        wait_until(lambda: server.metric("prompt_tokens_total") == 16, "both requests to be accepted")
        server.terminate()
        assert refusal(read_reply(plain), 503).code == "shutting_down"
        assert ErrorReply.model_validate_json(events(read_reply(streamed))[-1]).error.code == "shutting_down"
    assert server.process.wait(20) == 0


def test_a_shutdown_delay_keeps_serving_while_not_ready(start_server):
    server = start_server(*TINY, "--shutdown-delay", 600)
    server.terminate()
    wait_until(lambda: server.http.get("/ready").status_code == 503, "/ready to turn false")
    assert complete(server).choices


def test_each_request_has_one_log_line_and_no_text_of_the_client(start_server):
    server = start_server(*TINY, "--log-format", "json")
    reply = server.http.post("/v1/completions", json={"prompt": "secret", "max_tokens": 3, "ignore_eos": True})
    server.http.post("/v1/completions", json={"model": "secret"}, headers={"x-request-id": "from-gateway"})
    server.http.post("/absent?secret", content="secret")
    lines = [json.loads(line) for line in server.log().splitlines()]
    done, unknown, lost = (line for line in lines if line["message"] == "request")
    assert done["id"] == reply.headers["x-request-id"] and unknown["id"] == "from-gateway"
    assert (done["prompt_tokens"], done["generated_tokens"]) == (reply.json()["usage"]["prompt_tokens"], 3)
    assert done["first_token_ms"] <= done["total_ms"] and "queue_ms" in done
    assert [line["status"] for line in (done, unknown, lost)] == [200, 404, 404]
    assert "secret" not in server.log() + server.http.get("/metrics").text


def test_metrics_count_what_was_served(server):
    before = server.metrics()
    usage = chat(server, max_tokens=5, ignore_eos=True).usage
    after = server.metrics()
    for series, growth in {
        'requests_total{model="chat",outcome="ok"}': 1,
        'prompt_tokens_total{model="chat"}': usage.prompt_tokens,
        'generated_tokens_total{model="chat"}': 5,
        'queue_time_seconds_count{model="chat"}': 1,
        'time_to_first_token_seconds_count{model="chat"}': 1,
        'inter_token_latency_seconds_count{model="chat"}': 4,
        'request_duration_seconds_count{model="chat"}': 1,
    }.items():
        assert after[f"quire_{series}"] - before[f"quire_{series}"] == growth, series
    unlabelled = "requests_running requests_waiting kv_usage_ratio kv_budget_failed_open memory_limit_bytes"
    assert {f"quire_{name}" for name in unlabelled.split()} <= after.keys()
    assert 0 < server.metric("memory_bytes", kind="weights") < after["quire_resident_bytes"]
    assert server.metric("step_duration_seconds_count") > 0
