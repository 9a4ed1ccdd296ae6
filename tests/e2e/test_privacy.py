"""What a client can learn of other clients, and of the machine."""

import json
import shutil

import pytest
from contract import HELLO, TINY
from harness import TINY_MODELS, run_quire
from websockets.sync.client import connect

pytestmark = [pytest.mark.tiny, pytest.mark.threaded]


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


def accepted(server, *keys, path="/v1/models"):
    return [key for key in keys if server.http.get(path, headers=bearer(key)).status_code == 200]


@pytest.mark.parametrize("source", ["flags", "variable", "file"])
def test_every_key_works_and_a_comma_does_not_part_one(start_server, tmp_path, source):
    config = tmp_path / "quire.toml"
    config.write_text('api_key = ["a", "b,c"]\nadmin_key = ["x", "y"]\n')
    arguments, env = {
        "flags": (["--api-key", "a", "--api-key", "b,c", "--admin-key", "x", "--admin-key", "y"], {}),
        "variable": ([], {"QUIRE_API_KEY": "a\r\nb,c\n", "QUIRE_ADMIN_KEY": "x\ny"}),
        "file": (["--config", config], {}),
    }[source]
    server = start_server(*TINY, *arguments, env=env)
    assert accepted(server, "a", "b", "c", "b,c", "x") == ["a", "b,c"]
    assert accepted(server, "a", "x", "y", path="/admin/pool") == ["x", "y"]
    assert "holds a comma" in server.log() and "b,c" not in server.log()
    assert run_quire("pool", "--url", server.url, "--admin-key", "y", "--admin-key", "old").returncode == 0


def test_a_key_in_a_variable_replaces_those_of_the_file(start_server, tmp_path):
    (tmp_path / "quire.toml").write_text('api_key = "old"')
    server = start_server(*TINY, "--config", tmp_path / "quire.toml", env={"QUIRE_API_KEY": "new"})
    assert accepted(server, "old", "new") == ["new"]


@pytest.mark.parametrize(
    "route, body",
    [
        ("/v1/completions", {"prompt": list(range(1, 101))}),
        ("/v1/chat/completions", {"messages": [{"role": "user", "content": "My secret is long. " * 10}]}),
    ],
)
def test_keys_share_no_cached_prompts(shared_server, route, body):
    server = shared_server(*TINY, "--api-key", "a", "--api-key", "b")

    def cached(key):
        usage = server.http.post(route, json=body | {"max_tokens": 1}, headers=bearer(key)).json()["usage"]
        return usage["prompt_tokens_details"]["cached_tokens"] > 0

    assert [cached(key) for key in "aabba"] == [False, True, False, True, True]


def test_no_reply_shows_a_folders_path_and_clients_can_still_use_it(start_server, tmp_path):
    first, second, third = (shutil.copytree(TINY_MODELS / "qwen2", tmp_path / part / "chat") for part in "abc")
    server = start_server("-m", first, "-m", f"{second}/", "-m", f"chat-2={third}")
    assert [model.id for model in server.client.models.list()] == ["chat", "chat-3", "chat-2"]

    def ask(model):
        return server.http.post("/v1/chat/completions", json={"model": model, "messages": HELLO, "max_tokens": 1})

    assert [ask(model).json()["model"] for model in (str(first), f"{second}/", "chat-3")] == [
        "chat",
        "chat-3",
        "chat-3",
    ]
    assert server.client.models.retrieve(str(first)).id == str(first)
    assert [server.metric("requests_total", model=name) for name in ("chat", "chat-3", "chat-2")] == [1, 2, 0]
    replies = [ask("absent"), *map(server.http.get, ("/metrics", "/v1/models", "/admin/pool", "/ready", "/"))]
    assert not [reply.text for reply in replies if tmp_path.name in reply.text]


def test_a_fault_of_the_server_shows_its_path_only_in_the_log(start_server, tmp_path):
    folder = shutil.copytree(TINY_MODELS / "qwen2", tmp_path / "my models" / "chat")
    server = start_server("-m", folder, "-m", TINY_MODELS / "whisper-80", env={"TMPDIR": str(tmp_path / "my models")})
    (folder / "model.safetensors").write_bytes(b"")
    cut = server.http.post("/v1/completions", json={"prompt": "a", "max_tokens": 1})
    assert cut.status_code >= 500 and "model.safetensors" in cut.text and str(folder) in server.log()
    shutil.rmtree(tmp_path / "my models")
    upload = server.http.post("/v1/audio/transcriptions", files={"file": bytes(2 << 20)})
    assert upload.status_code >= 500
    shown = json.dumps([cut.text, upload.text, server.http.get("/ready").text, server.http.get("/health").text])
    assert tmp_path.name not in shown and "my models" not in shown


def test_realtime_sessions_of_different_keys_share_no_cached_prompts(shared_server):
    server = shared_server(*TINY, "--api-key", "a", "--api-key", "b")
    item = {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "Keep this quiet. " * 10}]}

    def cached(key):
        with connect(f"ws://127.0.0.1:{server.port}/v1/realtime", additional_headers=bearer(key)) as socket:
            socket.send(json.dumps({"type": "conversation.item.create", "item": item}))
            response = {"output_modalities": ["text"], "max_output_tokens": 1}
            socket.send(json.dumps({"type": "response.create", "response": response}))
            while (event := json.loads(socket.recv(60)))["type"] != "response.done":
                assert event["type"] != "error", event
        return event["response"]["usage"]["input_token_details"]["cached_tokens"] > 0

    assert [cached(key) for key in "aabb"] == [False, True, False, True]
