"""`quire pull` and `quire inspect` against a mock hub."""

import json
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

import pytest
from harness import TINY_MODELS, environment, run_quire
from mock_hub import COMMIT, REPOSITORY, MockHub, etag_of

pytestmark = pytest.mark.tiny

WEIGHTS = "model.safetensors"


@pytest.fixture
def hub(request, tmp_path):
    mock = MockHub(TINY_MODELS / getattr(request, "param", "gpt2"))
    mock.cache = tmp_path / "hub" / "models--owner--tiny"
    unset = dict.fromkeys(["HF_HUB_CACHE", "HF_TOKEN", "HF_HUB_OFFLINE"], "")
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
        (REPOSITORY, WEIGHTS, "reads only safetensors"),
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


@pytest.mark.skipif(not find_spec("huggingface_hub"), reason="huggingface_hub is not installed")
def test_the_cache_is_shared_with_huggingface_hub(hub):
    def fetch_with_python(names, **env):
        script = f"import huggingface_hub as h\nfor name in {names}: h.hf_hub_download({REPOSITORY!r}, name)"
        cache = {"HF_HUB_CACHE": str(hub.cache.parent)}
        subprocess.run([sys.executable, "-c", script], env=environment(hub.env | cache | env), check=True)

    fetch_with_python(["config.json", "tokenizer.json", WEIGHTS])
    assert_whole(hub, pull(hub))
    assert len(hub.downloads()) == 1
    fetch_with_python(["tokenizer_config.json", "generation_config.json"], HF_HUB_OFFLINE="1")
