"""`quire pull` and `quire inspect` against a mock hub."""

import json
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness import ROOT, TINY_MODELS, environment, run_quire
from mock_hub import COMMIT, REPOSITORY, MockHub, etag_of
from recordings import SENTENCE

pytestmark = pytest.mark.tiny

WEIGHTS = "model.safetensors"


@pytest.fixture
def hub(request, tmp_path):
    mock = MockHub(TINY_MODELS / getattr(request, "param", "gpt2"))
    mock.cache = tmp_path / "hub" / "models--owner--tiny"
    unset = dict.fromkeys(["HF_HUB_CACHE", "HF_TOKEN", "HF_HUB_OFFLINE", "HF_HUB_DISABLE_IMPLICIT_TOKEN"], "")
    mock.env = unset | {"HF_HOME": str(tmp_path), "HF_ENDPOINT": mock.url(), "no_proxy": "127.0.0.1"}
    yield mock
    mock.close()


def pull(hub, model=REPOSITORY, **env):
    return run_quire("pull", model, env=hub.env | env)


def assert_whole(hub, done):
    assert done.returncode == 0, done.stderr
    snapshot = Path(done.stdout.strip())
    assert snapshot == hub.cache / "snapshots" / COMMIT
    needed = {name: body for name, body in hub.files.items() if name != "expected.json"}
    assert {path.name: path.read_bytes() for path in snapshot.iterdir()} == needed
    assert not list(hub.cache.glob("blobs/*.incomplete"))


def leave_part(hub, body):
    (hub.cache / "blobs").mkdir(parents=True)
    (hub.cache / "blobs" / f"{etag_of(WEIGHTS, hub.files[WEIGHTS])}.incomplete").write_bytes(body)


@pytest.mark.parametrize("hub", ["gpt2", "llama3-sharded", "whisper-80"], indirect=True)
def test_pulls_only_what_is_needed_and_only_once(hub):
    assert_whole(hub, pull(hub))
    assert (hub.cache / "refs/main").read_text() == COMMIT
    hub.seen.clear()
    assert_whole(hub, pull(hub))
    assert_whole(hub, pull(hub, f"{REPOSITORY}@{COMMIT}"))
    assert hub.seen == []


def test_pulls_a_separate_template_for_tools(hub):
    name = "additional_chat_templates/tool_use.jinja"
    hub.files[name] = b"{{ tools }}"
    assert (Path(pull(hub).stdout.strip()) / name).read_bytes() == b"{{ tools }}"


def test_the_token_goes_to_the_hub_alone(hub):
    hub.token = "hf_example"
    assert "is gated" in pull(hub).stderr
    assert_whole(hub, pull(hub, HF_TOKEN="hf_example\n"))
    assert run_quire("inspect", "-m", REPOSITORY, env=hub.env).returncode == 0
    assert {seen.authorization for seen in hub.seen if seen.host == "storage"} == {None}


def test_an_expired_token_does_not_keep_a_public_model_away(hub, tmp_path):
    hub.expired_token = "hf_old"
    (tmp_path / "token").write_text("hf_old\n")
    assert run_quire("inspect", "-m", REPOSITORY, env=hub.env).returncode == 0
    done = pull(hub)
    assert_whole(hub, done)
    assert "The token has expired" in done.stderr and "hf_old" not in done.stderr


def test_an_expired_token_is_the_cause_given_for_a_gated_model(hub):
    hub.token, hub.expired_token = "hf_new", "hf_old"
    done = pull(hub, HF_TOKEN="hf_old")
    assert done.returncode == 1 and "The token has expired" in done.stderr and "no such model" not in done.stderr


def test_the_token_can_be_withheld(hub):
    assert_whole(hub, pull(hub, HF_TOKEN="hf_example", HF_HUB_DISABLE_IMPLICIT_TOKEN="yes"))
    assert {seen.authorization for seen in hub.seen} == {None}


@pytest.mark.parametrize(
    ("status", "headers", "body", "shown"),
    [
        (403, {"X-Error-Message": 'Enable "gated repos" for it'}, b"", 'Enable "gated repos" for it'),
        (403, {"X-Error-Code": "GatedRepo", "X-Error-Message": "Awaiting review"}, b"", "Awaiting review"),
        (401, {}, json.dumps({"error": "请登录"}).encode(), "请登录"),
        (403, {}, b"No\x1b[2J\nentry\xff", r"No\x1b[2J\nentry\xff"),
        (403, {"Content-Type": "text/html"}, b"<html>", "(status 403)"),
    ],
)
def test_a_refusal_gives_the_hubs_own_words_as_text(hub, status, headers, body, shown):
    hub.refusals = [("hub", status, headers, body)]
    done = pull(hub)
    assert done.returncode == 1 and shown in done.stderr


@pytest.mark.parametrize(
    ("host", "status", "headers"),
    [
        ("hub", 429, {"RateLimit": '"api";r=9;t=250, "resolvers";r=0;t=0'}),
        ("storage", 503, {"Retry-After": "1"}),
        ("hub", 429, {"Date": "Sun, 06 Nov 1994 08:49:37 GMT", "Retry-After": "Sun, 06 Nov 1994 08:49:38 GMT"}),
    ],
)
def test_waits_as_the_hub_asks(hub, host, status, headers):
    hub.refusals = [(host, status, headers, b""), (host, 502, {}, b"")]
    done = pull(hub)
    assert_whole(hub, done)
    assert "waiting 1 s, as the hub asks" in done.stderr


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"Retry-After": "601"}, 601),
        ({"Retry-After": "5", "RateLimit": '"api"; r=0; t=3599'}, 3600),
        ({"Date": "Sun, 06 Nov 1994 08:49:37 GMT", "Retry-After": "Mon, 07 Nov 1994 08:49:37 GMT"}, 86400),
    ],
)
def test_a_wait_beyond_the_limit_is_refused_at_once(hub, headers, seconds):
    hub.refusals = [("hub", 429, headers, b"")]
    done = pull(hub)
    assert done.returncode == 1 and f"a wait of {seconds} s" in done.stderr and "600 s" in done.stderr
    assert len(hub.seen) == 1


def test_a_cached_model_does_not_wait_for_files_that_it_may_lack(hub):
    (Path(pull(hub).stdout.strip()) / "generation_config.json").unlink()
    hub.refusals = [("hub", 429, {"Retry-After": "500"}, b"")]
    assert "as cached" in run_quire("chat", "-m", REPOSITORY, "Hello", env=hub.env, timeout=100).stderr


@pytest.mark.parametrize("change", [{"model_type": "bloom"}, {"quantization_config": {"bits": 4}}])
def test_an_unsupported_model_is_refused_after_its_config(hub, change):
    hub.files["config.json"] = json.dumps(json.loads(hub.files["config.json"]) | change).encode()
    done = pull(hub)
    assert (done.returncode, done.stdout) == (1, "") and next(iter(change)) in done.stderr
    assert {seen.name for seen in hub.seen} == {"config.json"}


def test_an_unsupported_tokenizer_is_refused_before_the_weights(hub):
    hub.files["tokenizer.json"] = json.dumps(json.loads(hub.files["tokenizer.json"]) | {"version": "3.0"}).encode()
    done = pull(hub)
    assert done.returncode == 1 and 'version is "3.0"' in done.stderr
    assert hub.downloads() == []


@pytest.mark.parametrize("hub", ["whisper-80"], indirect=True)
def test_a_vocabulary_and_its_merges_stand_in_for_tokenizer_json(hub):
    del hub.files["tokenizer.json"]
    hub.files |= {path.name: path.read_bytes() for path in (ROOT / "tests/fixtures/text/vocabulary/whisper").iterdir()}
    assert run_quire("inspect", "-m", REPOSITORY, env=hub.env).returncode == 0
    assert_whole(hub, pull(hub))
    hub.seen.clear()
    heard = [
        run_quire("transcribe", "-m", model, "--precision", "fp32", "--format", "verbose_json", SENTENCE, env=hub.env)
        for model in (REPOSITORY, TINY_MODELS / "whisper-80")
    ]
    assert heard[0].returncode == 0 and heard[0].stdout == heard[1].stdout
    assert hub.seen == []


def test_a_broken_connection_resumes(hub):
    hub.tamper = lambda body: body[:150_000]
    hub.failures = 1
    assert_whole(hub, pull(hub))
    assert [seen.range for seen in hub.downloads()] == [None, "bytes=150000-"]


@pytest.mark.parametrize("honours_ranges", [True, False])
def test_an_earlier_run_is_resumed(hub, honours_ranges):
    hub.honours_ranges = honours_ranges
    leave_part(hub, hub.files[WEIGHTS][:1000])
    assert_whole(hub, pull(hub))
    assert [seen.range for seen in hub.downloads()] == ["bytes=1000-"]


@pytest.mark.parametrize("length", [1000, 10**6])
def test_a_damaged_part_is_fetched_again(hub, length):
    leave_part(hub, bytes(length))
    assert_whole(hub, pull(hub))


def test_a_wrong_checksum_leaves_nothing(hub):
    hub.tamper = lambda body: body[::-1]
    done = pull(hub)
    assert done.returncode == 1 and "model.safetensors of owner/tiny does not match its checksum" in done.stderr
    assert not list(hub.cache.glob(f"blobs/{etag_of(WEIGHTS, hub.files[WEIGHTS])}*"))
    assert "HF_HUB_OFFLINE" in pull(hub, HF_HUB_OFFLINE="1").stderr


def test_pull_repairs_cut_weights(hub):
    (Path(pull(hub).stdout.strip()) / WEIGHTS).write_bytes(hub.files[WEIGHTS][:20_000])
    assert "quire pull" in run_quire("chat", "-m", REPOSITORY, "Hello", env=hub.env).stderr
    assert "are damaged" in pull(hub, HF_HUB_OFFLINE="1").stderr
    assert_whole(hub, pull(hub))


def test_pull_asks_for_a_template_that_another_tool_left_out(hub):
    pull(hub)
    assert "has no chat template" in run_quire("chat", "-m", REPOSITORY, "Hello", env=hub.env).stderr
    shutil.rmtree(hub.cache / ".no_exist")
    hub.files["chat_template.jinja"] = b"{{ messages }}"
    assert_whole(hub, pull(hub))


def test_several_at_once_download_once(hub):
    hub.tamper = lambda body: time.sleep(0.2) or body
    with ThreadPoolExecutor() as pool:
        for done in list(pool.map(pull, [hub] * 3)):
            assert_whole(hub, done)
    assert len(hub.downloads()) == 1


@pytest.mark.parametrize(
    ("model", "missing", "message"),
    [
        ("owner/other", None, "has no such model"),
        (f"{REPOSITORY}@v2", None, "has no revision v2"),
        ("./no/such/folder", None, "neither a folder nor a hub id"),
        (REPOSITORY, WEIGHTS, "reads safetensors and no .bin files"),
        (REPOSITORY, "tokenizer.json", "has no tokenizer.json"),
    ],
)
def test_errors_name_their_cause(hub, model, missing, message):
    hub.files.pop(missing, None)
    done = pull(hub, model)
    assert done.returncode == 1 and message in done.stderr
    assert hub.downloads() == []


@pytest.mark.parametrize("hub", ["llama3-sharded"], indirect=True)
def test_an_index_cannot_name_a_file_outside_the_snapshot(hub):
    hub.files["model.safetensors.index.json"] = b'{"weight_map": {"w": "../../outside.safetensors"}}'
    assert "not a plain file name" in pull(hub).stderr


def test_offline_asks_nothing(hub):
    assert pull(hub, HF_HUB_OFFLINE="true").returncode == 1
    assert hub.seen == []


@pytest.mark.parametrize("hub", ["llama3-sharded"], indirect=True)
def test_inspect_reads_only_the_headers(hub):
    report = json.loads(run_quire("inspect", "-m", REPOSITORY, "--json", env=hub.env).stdout)
    headers = {name: 8 + int.from_bytes(body[:8], "little") for name, body in hub.files.items() if "-of-" in name}
    assert report["models"][0]["weights_bytes"] == sum(len(hub.files[name]) - size for name, size in headers.items())
    assert all(seen.range in ("bytes=0-7", f"bytes=0-{headers[seen.name] - 1}") for seen in hub.downloads())
    assert not hub.cache.exists()


def test_the_cache_is_shared_with_huggingface_hub(hub):
    def fetch_with_python(names, **env):
        script = f"import huggingface_hub as h\nfor name in {names}: h.hf_hub_download({REPOSITORY!r}, name)"
        cache = {"HF_HUB_CACHE": str(hub.cache.parent), "HF_HUB_DISABLE_TELEMETRY": "1"}
        subprocess.run([sys.executable, "-c", script], env=environment(hub.env | cache | env), check=True)

    fetch_with_python(["config.json", "tokenizer.json", WEIGHTS])
    assert_whole(hub, pull(hub))
    assert len(hub.downloads()) == 1
    fetch_with_python(["tokenizer_config.json", "generation_config.json"], HF_HUB_OFFLINE="1")
