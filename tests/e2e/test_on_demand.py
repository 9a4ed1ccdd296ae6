"""Models that come and go while the server runs."""

import random
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from changed_models import widened
from completions import generate, random_prompt
from harness import TINY_MODELS, run_quire, wait_until
from memory_use import MIB, inspect, measures_memory
from mock_hub import REPOSITORY, MockHub, put_in_cache
from realtime_session import open_session
from recordings import SENTENCE

pytestmark = [pytest.mark.tiny, pytest.mark.threaded]


@pytest.fixture
def hub():
    hub = MockHub(TINY_MODELS / "gpt2")
    yield hub
    hub.close()


@pytest.fixture
def cache(tmp_path):
    for name, source in {"a/qwen": "qwen3", "a/hybrid": "qwen3.5", "a/ears": "whisper-80"}.items():
        put_in_cache(tmp_path / "hub", name, TINY_MODELS / source)
    return tmp_path / "hub"


@pytest.fixture
def serve(start_server, cache, hub):
    return lambda *arguments: start_server(*arguments, env={"HF_HUB_CACHE": str(cache), "HF_ENDPOINT": hub.url()})


def listed(server, field):
    return {model["id"] for model in server.http.get("/v1/models").json()["data"] if model[field]}


def refusal(server, model):
    reply = server.http.post("/v1/completions", json={"model": model, "prompt": "Hi"})
    return reply.status_code, reply.json()["error"]["message"]


def test_a_request_loads_what_is_downloaded_and_downloads_nothing(serve, shared_server, cache, hub):
    server = serve("--on-demand")
    assert listed(server, "id") == {"a/qwen", "a/hybrid", "a/ears"}
    assert listed(server, "loaded") == set()
    prompt = random_prompt(50, 1)
    named = shared_server("-m", TINY_MODELS / "qwen3")
    assert generate(server, "a/qwen", prompt, 8) == generate(named, "qwen3", prompt, 8)
    assert server.client.audio.transcriptions.create(model="whisper-1", file=SENTENCE).usage.seconds > 0
    assert listed(server, "loaded") == {"a/qwen", "a/ears"}

    status, message = refusal(server, REPOSITORY)
    assert status == 404 and "is not downloaded" in message and "a/hybrid, a/qwen" in message
    assert "must name its model" in refusal(server, "")[1]
    put_in_cache(cache, "a/new", TINY_MODELS / "gpt2")
    generate(server, "a/new", prompt, 1)
    shutil.rmtree(cache / "models--a--hybrid")
    assert refusal(server, "a/hybrid")[0] == 404
    assert hub.seen == []


def test_a_download_that_cannot_run_is_refused_with_its_cause_and_no_path(serve, cache):
    foreign = put_in_cache(cache, "a/foreign", TINY_MODELS / "gpt2")
    (foreign / "config.json").write_text('{"model_type": "resnet"}')
    broken = put_in_cache(cache, "a/broken", TINY_MODELS / "gpt2")
    (broken / "tokenizer.json").write_text("{")
    server = serve("--on-demand")
    assert "a/foreign" not in listed(server, "id")
    for model, wanted, cause in [("a/foreign", 400, "resnet"), ("a/broken", 500, "tokenizer.json")]:
        status, message = refusal(server, model)
        assert status == wanted and cause in message and str(cache) not in message
    shutil.copy(TINY_MODELS / "gpt2/tokenizer.json", broken)
    generate(server, "a/broken", [1], 1)


def test_a_download_may_be_mended_removed_or_replaced_while_the_server_runs(serve, cache):
    config = put_in_cache(cache, "a/changing", TINY_MODELS / "gpt2") / "config.json"
    whole = config.read_text()
    config.write_text(whole.replace('"gpt2"', '"gpt9"'))
    server = serve("--on-demand")
    assert refusal(server, "a/changing")[0] == 400
    config.write_text(whole)
    reply = generate(server, "a/changing", [1], 2)

    shutil.rmtree(cache / "models--a--changing")
    assert "a/changing" in listed(server, "loaded")
    assert generate(server, "a/changing", [1], 2) == reply

    put_in_cache(cache, "a/changing", TINY_MODELS / "whisper-80")
    assert "a/changing" in listed(server, "id")
    assert server.client.audio.transcriptions.create(model="a/changing", file=SENTENCE).usage.seconds > 0


def test_idle_models_go_unless_pinned_and_a_session_holds_none_between_turns(serve):
    server = serve("--on-demand", "--idle-unload", 0, "-m", TINY_MODELS / "gpt2")
    assert server.http.put("/admin/models/a/hybrid", json={"pinned": True}).json()["pinned"]
    with open_session(server, model="a/qwen", output_modalities=["text"], max_output_tokens=3) as session:
        for _ in range(2):
            session.type_in("Hello")
            session.connection.response.create()
            assert session.until("response.done")[-1].response.usage.output_tokens > 0
            wait_until(lambda: listed(server, "loaded") == {"gpt2", "a/hybrid"}, "the idle model to go")
    assert server.metric("model_loads_total", model="a/qwen") == 2
    server.http.put("/admin/models/a/hybrid", json={"pinned": False})
    wait_until(lambda: listed(server, "loaded") == {"gpt2"}, "the unpinned model to go")


def test_without_the_flag_only_the_operator_loads_and_unloads(serve, hub):
    server = serve("-m", TINY_MODELS / "gpt2")
    assert refusal(server, "a/hybrid")[0] == 404
    entry = server.http.put("/admin/models/a/hybrid").json()
    assert (entry["id"], entry["loaded"], entry["pinned"]) == ("a/hybrid", True, True)
    assert server.http.put("/admin/models/a/qwen", json={"pinned": False}).status_code == 400
    assert server.http.put(f"/admin/models/{REPOSITORY}").status_code == 404
    assert hub.seen == []

    extra = {"ignore_eos": True, "stream_options": {"include_usage": True}}
    stream = server.client.completions.create(
        model="a/hybrid", prompt=[1], max_tokens=300, stream=True, extra_body=extra
    )
    next(stream)
    assert server.http.delete("/admin/models/a/hybrid").json()["loaded"] is False
    assert list(stream)[-1].usage.completion_tokens == 300
    assert listed(server, "id") == {"gpt2"}
    assert refusal(server, "a/hybrid")[0] == 404

    before = generate(server, "gpt2", [1, 2], 5)
    assert server.http.delete("/admin/models/gpt2").status_code == 200
    assert server.http.put("/admin/models/gpt2").status_code == 200
    assert generate(server, "gpt2", [1, 2], 5) == before


def test_the_operator_sees_what_could_be_loaded_and_an_alias_names_its_root(serve, tmp_path):
    config = tmp_path / "quire.toml"
    config.write_text(f'[[model]]\nsource = "{TINY_MODELS / "gpt2"}"\naliases = ["other"]\n')
    server = serve("--config", config)
    assert {entry["id"]: entry["root"] for entry in server.http.get("/v1/models").json()["data"]} == {
        "gpt2": "gpt2",
        "other": "gpt2",
    }
    loadable = server.http.get("/admin/models").json()
    loaded = {entry["id"]: entry["loaded"] for entry in loadable["data"]}
    assert loaded.items() >= {"gpt2": True, "a/hybrid": False, "a/qwen": False}.items() and "other" not in loaded
    assert loadable["on_demand"] is False


def test_options_that_would_strand_a_model_are_refused(tmp_path):
    config = tmp_path / "quire.toml"
    config.write_text(f'[[model]]\nsource = "{TINY_MODELS / "gpt2"}"\npinned = false\n')
    for arguments in (["--idle-unload=5"], ["--config", config]):
        done = run_quire("serve", "--port=0", *arguments)
        assert done.returncode == 2 and "needs --on-demand" in done.stderr


@pytest.fixture
def crowded(start_server, tmp_path):
    """Three models, of which the limit holds two."""
    models = [widened(tmp_path / name, seed, width=2**13) for seed, name in enumerate("abc")]
    flags = ["--threads=2", "--speech-jobs=1", "--kv-budget=64MiB"]
    one, two = (inspect(*flags, *(f"--model={model}" for model in models[:count]))["served"] for count in (1, 2))
    each = two["resident_bytes"] - one["resident_bytes"]
    limit = two["resident_bytes"] - 64 * MIB + (48 + 32) * MIB + each // 2
    server = start_server("--on-demand", f"--memory-limit={limit}", *flags, *(f"--model={model}" for model in models))
    return server, limit


def mixed_load(server):
    requests = [(random.Random(seed).choice("abc"), random_prompt(8, seed % 4), 4) for seed in range(24)]
    with ThreadPoolExecutor(6) as clients:
        replies = list(clients.map(lambda request: generate(server, *request), requests))
    return requests, replies


def test_models_that_cannot_fit_together_take_turns_and_give_the_same_replies(crowded):
    server, _ = crowded
    assert listed(server, "loaded") == set()
    requests, replies = mixed_load(server)
    assert len(listed(server, "loaded")) == 2
    assert server.metric("model_loads_total") >= 3
    seen = {}
    for request, reply in zip(requests, replies, strict=True):
        assert seen.setdefault(str(request), reply) == reply

    for model in "ab":
        assert server.http.put(f"/admin/models/{model}", json={"pinned": True}).status_code == 200
    status, message = refusal(server, "c")
    assert status == 400 and "does not fit in the memory limit" in message and "the pinned a, b" in message


def test_a_reply_that_outgrows_the_pool_evicts_an_idle_model(start_server, tmp_path):
    idle = widened(tmp_path / "idle", 0, width=2**11)
    growing = TINY_MODELS / "qwen3.5"
    flags = ["--threads=2", "--speech-jobs=1", "--kv-budget=64MiB", "--kv-cache-mode=fp32"]
    both = inspect(*flags, "-m", idle, "-m", growing)["served"]["resident_bytes"] - 64 * MIB
    config = tmp_path / "quire.toml"
    config.write_text("".join(f'[[model]]\nsource = "{model}"\npinned = false\n' for model in (idle, growing)))
    limit = both + (48 + 32) * MIB + 300 * 1024
    server = start_server("--on-demand", f"--memory-limit={limit}", "--config", config, *flags)
    generate(server, "idle", [1], 1)
    generate(server, "qwen3.5", [1], 1)
    assert listed(server, "loaded") == {"idle", "qwen3.5"}
    pool = server.http.get("/admin/pool").json()
    pool_tokens = 32 * pool["budget_bytes"] // pool["models"][1]["block_bytes"]
    assert 600 < pool_tokens < 1500
    generate(server, "qwen3.5", [1], 1500)
    assert listed(server, "loaded") == {"qwen3.5"}


@measures_memory
def test_the_limit_holds_and_memory_comes_back(crowded):
    server, limit = crowded
    empty = server.metric("resident_bytes")
    mixed_load(server)
    full = server.metric("resident_bytes")
    weights = server.metric("memory_bytes", kind="weights")
    for model in "abc":
        server.http.delete(f"/admin/models/{model}")
    assert server.peak_resident_bytes() <= limit
    assert server.metric("resident_bytes") <= min(full - weights, empty + 8 * MIB)
