"""HTTP as clients send it, the stated limits, and who may call."""

import http.client
import json
import subprocess

import openai
import pytest
from contract import HELLO, TINY, head_bytes, refusal, request_bytes
from harness import read_reply, run_quire, wait_until

pytestmark = [pytest.mark.tiny, pytest.mark.threaded]

PAGE = "https://page.example"


@pytest.fixture
def server(shared_server):
    return shared_server(*TINY)


def test_pipelined_requests_share_a_connection(server):
    with server.connect() as connection:
        first, second = (request_bytes("/tokenize", {"prompt": text}) for text in ("!", "!!"))
        connection.sendall(first + b"\r\n" + second + head_bytes("GET", "/health", "Connection: close"))
        replies = connection.makefile("rb").read()
    assert replies.count(b"HTTP/1.1 200 OK") == 3
    assert replies.index(b'"count":1') < replies.index(b'"count":2')


def test_a_chunked_body_may_come_a_byte_at_a_time(server):
    chunks = b'6;note=1\r\n{"prom\r\n8\r\npt":"!"}\r\n0\r\nChecksum: none\r\n\r\n'
    with server.connect() as connection:
        for byte in head_bytes("POST", "/tokenize", "Transfer-Encoding: chunked") + chunks:
            connection.sendall(bytes([byte]))
        assert read_reply(connection).json() == {"tokens": [0], "count": 1}


def test_expect_gets_100_at_once_or_the_final_error(server):
    with server.connect() as connection:
        connection.sendall(head_bytes("POST", "/tokenize", "Expect: 100-continue", "Content-Length: 14"))
        assert connection.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        connection.sendall(b'{"prompt":"!"}')
        assert read_reply(connection).status_code == 200
        connection.sendall(head_bytes("POST", "/tokenize", "Expect: 100-continue", "Content-Length: 5000000"))
        reply = read_reply(connection)
    assert "4.0 MiB" in refusal(reply, 413).message and reply.headers["connection"] == "close"


@pytest.mark.parametrize("chunked", [False, True])
def test_a_client_that_sends_too_much_still_reads_the_refusal(server, chunked):
    body = b" " * 12_000_000
    refusal(server.http.post("/v1/completions", content=iter([body]) if chunked else body), 413)


def test_curl_needs_no_content_type_and_may_speak_http_1_0(server):
    body = json.dumps({"messages": HELLO, "max_tokens": 2, "stream": True})
    command = ["curl", "-sS", "--noproxy", "*", "--http1.0", "-d", body, f"{server.url}/v1/chat/completions"]
    output = subprocess.run(command, capture_output=True, check=True).stdout
    assert output.startswith(b"data: {") and output.endswith(b"data: [DONE]\n\n")


def test_head_has_a_length_and_no_body(server):
    connection = http.client.HTTPConnection("127.0.0.1", server.port)
    for method, body in (("HEAD", b""), ("GET", b'{"status":"ok"}')):
        connection.request(method, "/health?probe=1")
        reply = connection.getresponse()
        assert (reply.getheader("content-length"), reply.read()) == ("15", body)
    connection.close()


def test_a_wrong_path_or_method_is_explained(server):
    assert "/v1" in refusal(server.http.post("/chat/completions", json={}), 404).message
    reply = server.http.get("/v1/completions")
    assert refusal(reply, 405) and reply.headers["allow"] == "POST"


@pytest.mark.parametrize(
    "body, status, words",
    [
        (b"", 400, "no body"),
        (b"[]", 400, "object"),
        (b'{"prompt": "a",}', 400, "not valid JSON"),
        (b'{"prompt": "\xff"}', 400, "UTF-8"),
        (b'{"prompt": "a"}\0{', 400, "NUL"),
        (b'{"temperature": 1e999}', 400, "overflow"),
        (b'{"a":' + b"[" * 100_000, 400, "64 deep"),
        (json.dumps(dict.fromkeys(range(2049), 0)).encode(), 400, "2048 keys"),
        (b'{"a":[' + b"0," * 500_000 + b"0]}", 413, "500000 values"),
    ],
    ids=range(9),
)
def test_bad_json_is_refused_with_its_cause(server, body, status, words):
    assert words in refusal(server.http.post("/v1/completions", content=body), status).message


def test_a_byte_order_mark_is_skipped(server):
    assert server.http.post("/tokenize", content='{"prompt":"!"}'.encode("utf-8-sig")).json()["count"] == 1


@pytest.mark.parametrize(
    "sent, status",
    [
        (b"hello there\r\n\r\n", 400),
        (head_bytes("GET", "/health", "Long: " + "x" * 20_000), 431),
        (head_bytes("GET", "/health", *["A: b"] * 101), 431),
        (head_bytes("POST", "/tokenize", "Content-Length: 1", "Transfer-Encoding: chunked"), 400),
        (head_bytes("POST", "/tokenize", "Transfer-Encoding: gzip"), 400),
        (head_bytes("POST", "/tokenize", "Transfer-Encoding: chunked") + b"zz\r\n", 400),
        (head_bytes("POST", "/tokenize", "Content-Encoding: gzip", "Content-Length: 9"), 415),
    ],
    ids=range(7),
)
def test_malformed_http_is_refused_and_the_connection_closed(server, sent, status):
    with server.connect() as connection:
        connection.sendall(sent)
        refusal(read_reply(connection), status)
        assert connection.recv(1) == b""


def test_idle_and_stalled_connections_are_ended(start_server):
    server = start_server(*TINY, "--idle-timeout", 1)
    with server.connect() as idle, server.connect() as in_head, server.connect() as in_body:
        in_head.sendall(b"GET /health HT")
        in_body.sendall(request_bytes("/v1/completions", {"prompt": "Hello"})[:-1])
        refusal(read_reply(in_head), 408)
        refusal(read_reply(in_body), 408)
        assert idle.recv(1) == b""
    wait_until(lambda: "status=408" in server.log(), "the log line")


def test_a_page_of_another_origin_can_neither_use_the_server_nor_resize_it(server):
    for headers in ({"Origin": PAGE}, {"Origin": "null"}, {"Host": "page.example", "Origin": "http://page.example"}):
        for method, path in (("POST", "/v1/completions"), ("PUT", "/admin/pool")):
            reply = server.http.request(method, path, content='{"kv_budget": 0}', headers=headers)
            assert refusal(reply, 403) and "access-control-allow-origin" not in reply.headers
    assert server.http.get("/v1/models", headers={"Origin": server.url}).status_code == 200


def test_a_listed_host_or_origin_may_be_written_with_its_port(start_server):
    server = start_server(*TINY, "--allow-host", "proxy.lan:8443", "--allow-origin", "https://app.example:443")
    headers = {"Host": "proxy.lan:8443", "Origin": "https://app.example"}
    assert server.http.get("/v1/models", headers=headers).status_code == 200


def test_a_listed_origin_gets_the_headers_it_asks_for_and_can_read_errors(shared_server):
    server = shared_server(*TINY, "--api-key", "sesame", "--allow-origin", PAGE + "/")
    asked = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "x-stainless-timeout"}
    preflight = server.http.options("/v1/completions", headers={"Origin": PAGE} | asked)
    assert (preflight.status_code, preflight.headers["access-control-allow-headers"]) == (204, "x-stainless-timeout")
    reply = server.http.post("/v1/completions", json={}, headers={"Origin": PAGE})
    assert refusal(reply, 401) and reply.headers["access-control-allow-origin"] == PAGE


def test_the_api_key_guards_the_model_routes_and_closes_the_admin_ones(shared_server):
    server = shared_server(*TINY, "--api-key", "sesame", "--allow-origin", PAGE + "/")
    for path in ("/tokenize", "/detokenize", "/v1/completions", "/v1/chat/completions"):
        refusal(server.http.post(path, json={}), 401)
    with pytest.raises(openai.AuthenticationError):
        server.client.with_options(api_key="sesam").models.list()
    assert server.client.with_options(api_key="sesame").models.list().data
    assert [server.http.get(path).status_code for path in ("/health", "/ready", "/metrics")] == [200] * 3
    refusal(server.http.get("/admin/pool", headers={"Authorization": "Bearer sesame"}), 403)
    assert "sesam" not in server.log()


def test_a_listener_beyond_loopback_needs_a_key():
    done = run_quire("serve", *TINY, "--host", "0.0.0.0", "--port", 0)
    assert done.returncode == 2 and "--api-key" in done.stderr and "listening" not in done.stderr
