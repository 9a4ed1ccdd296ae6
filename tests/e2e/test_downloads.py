"""`quire list` and `quire rm`, on caches that the tests lay out as huggingface_hub does."""

import hashlib
import json
import os
import pty
import shutil
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from harness import BINARY, ROOT, TINY_MODELS, environment, free_port, run_quire
from mock_hub import REPOSITORY, MockHub

pytestmark = pytest.mark.tiny

NEW, OLD = "a" * 40, "b" * 40
GGUF = (ROOT / "tests/fixtures/gguf/granite.gguf").read_bytes()
OTHER_GGUF = (ROOT / "tests/fixtures/gguf/smollm3.gguf").read_bytes()


def files_of(model):
    return {path.name: path.read_bytes() for path in (TINY_MODELS / model).iterdir()}


TEXT = files_of("gpt2")


def tree(folder):
    return {path for path in folder.rglob("*") if path.is_symlink() or path.is_file()}


class Home:
    """Both caches, and a hub that records whatever reaches it."""

    def __init__(self, folder, hub):
        self.folder, self.hub = folder, hub
        self.cache, self.packed = folder / "hf/hub", folder / "xdg/quire"
        self.port = free_port()
        self.env = {
            "HF_HOME": str(folder / "hf"),
            "HF_HUB_CACHE": str(self.cache),
            "XDG_CACHE_HOME": str(folder / "xdg"),
            "HF_ENDPOINT": hub.url(),
            "HF_HUB_OFFLINE": "0",
            "QUIRE_WEIGHT_CACHE": "1GiB",
        }

    def add(self, repository, files, commit=NEW, ref="main", kind="models", shared=False):
        """Returns the snapshot. With `shared`, the blobs are links into the store that repositories share."""
        folder = self.cache / f"{kind}--{repository.replace('/', '--')}"
        for name, body in files.items():
            digest = hashlib.sha256(body).hexdigest()
            blob = folder / "blobs" / digest
            stored = self.cache / "blobs" / digest[:2] / digest if shared else blob
            stored.parent.mkdir(parents=True, exist_ok=True)
            stored.write_bytes(body)
            for link, target in ((blob, stored), (folder / "snapshots" / commit / name, blob)):
                link.parent.mkdir(parents=True, exist_ok=True)
                if not link.exists():
                    link.symlink_to(os.path.relpath(target, link.parent))
        if ref:
            (folder / "refs").mkdir(exist_ok=True)
            (folder / "refs" / ref).write_text(commit)
        return folder / "snapshots" / commit

    def run(self, *arguments):
        return run_quire(*arguments, "--port", self.port, env=self.env)

    def listed(self, *arguments):
        done = self.run("list", "--json", *arguments)
        assert (done.returncode, done.stderr) == (0, "")
        return {model["source"]: model for model in json.loads(done.stdout)["models"]}

    def remove(self, *models):
        done = self.run("rm", "--yes", *models)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def refusal(self, *arguments):
        before = tree(self.folder)
        done = self.run("rm", *arguments)
        assert done.returncode != 0 and tree(self.folder) == before
        return done.stderr

    def pack(self, model):
        """Runs a model, and returns the file of packed weights that this makes."""
        before = tree(self.packed)
        done = run_quire("chat", "-m", model, "--max-new-tokens=1", "Hi", env=self.env | {"HF_HUB_OFFLINE": "1"})
        assert done.returncode == 0, done.stderr
        (entry,) = tree(self.packed) - before
        return entry


@pytest.fixture
def home(tmp_path):
    hub = MockHub(TINY_MODELS / "gpt2")
    yield Home(tmp_path, hub)
    hub.close()


@pytest.fixture
def answering(home):
    """answering(status, body): points the commands at a server that gives this to every request."""
    reply = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response_only(reply[0])
            self.end_headers()
            self.wfile.write(json.dumps(reply[1]).encode())

    def answer(*status_and_body):
        reply[:] = status_and_body

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        home.port = server.server_port
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        yield answer
        server.shutdown()


def test_an_empty_cache_lists_nothing(home):
    assert home.listed() == {}
    assert "no models" in home.run("list").stdout


def test_what_was_pulled_is_listed_and_removed(home):
    snapshot = run_quire("pull", REPOSITORY, env=home.env).stdout.strip()
    home.hub.seen.clear()
    size = sum(path.stat().st_size for path in home.cache.glob("*/blobs/*"))
    model = {"source": REPOSITORY, "path": snapshot, "bytes": size, "whole": True, "kind": "text", "reason": None}
    assert home.listed() == {REPOSITORY: model | {"loaded": None, "pinned": None}}
    header, row = home.run("list").stdout.splitlines()
    assert header.split() == ["MODEL", "SIZE", "RUNS", "AS"] and row.split()[::3] == [REPOSITORY, "text"]
    entry = home.pack(REPOSITORY)
    shown = home.remove(REPOSITORY)
    assert "models--owner--tiny" in shown and entry.name in shown
    assert home.listed() == {} and not entry.exists() and home.hub.seen == []


def test_each_source_is_spelled_as_m_takes_it(home):
    home.add("a/text", TEXT)
    home.add("a/text", TEXT, OLD, ref=None)
    home.add("a/branch", files_of("whisper-80"), ref="v2")
    home.add("bare", TEXT)
    names = ["m-Q4_K_M.gguf", "m-UD-Q4_K_M.gguf", "m-longer-Q4_K_M.gguf", "f16/m.f16.gguf", "plain.gguf", "mmproj.gguf"]
    home.add("a/gguf", {name: GGUF + bytes(extra) for extra, name in enumerate(names)})
    home.add("a/gguf", {"m-Q4_K_M.gguf": OTHER_GGUF, "plain.gguf": GGUF + bytes(4)}, OLD, ref=None)
    listed = home.listed()
    tags = ["Q4_K_M", f"Q4_K_M@{OLD}", "UD-Q4_K_M", "f16", "m-longer-Q4_K_M.gguf", "plain.gguf"]
    assert list(listed) == ["a/branch@v2", *(f"a/gguf:{tag}" for tag in tags), "a/text", f"a/text@{OLD}", "bare"]
    assert [model["kind"] for model in listed.values()] == ["speech"] + ["text"] * 9
    assert listed["a/gguf:UD-Q4_K_M"]["bytes"] == len(GGUF) + 1
    for source, model in listed.items():
        if ":" in source:
            assert run_quire("pull", source, env=home.env).stdout.strip() == model["path"]
    assert home.hub.seen == []


def test_what_other_tools_left_is_listed_with_a_reason(home):
    small = {name: body for name, body in TEXT.items() if name != "model.safetensors"}
    home.add("a/data", TEXT, kind="datasets")
    home.add("a/onnx", {"model.onnx": b"12345", "pytorch_model.bin": b"123"}, ref=None)
    (home.add("a/partial", small).parents[1] / "blobs/abc.incomplete").write_bytes(b"1")
    (home.add("a/broken", TEXT) / "model.safetensors").resolve().unlink()
    (home.add("a/loop", small) / "model.safetensors").symlink_to("model.safetensors")
    home.add("a/index", small | {"model.safetensors.index.json": b"{"})
    home.add("a/split", {"m-Q8_0-00001-of-00002.gguf": GGUF})
    home.add("a/damaged", {"m-Q8_0.gguf": b"GGUF"})
    home.add("a/other", TEXT | {"config.json": json.dumps({"model_type": "odd\x1b[2J\x9b"}).encode()})
    (home.cache / "models--a--file").write_text("")
    (home.cache / "models--a--\x1b[2J").mkdir()
    listed = home.listed()
    assert {source: model["whole"] for source, model in listed.items()} == {
        **dict.fromkeys(["a/onnx", "a/partial", "a/broken", "a/loop", "a/index", "a/split:Q8_0"], False),
        **dict.fromkeys(["a/damaged:Q8_0", "a/other"], True),
    }
    assert all(model["kind"] is None and model["reason"] for model in listed.values())
    assert listed["a/onnx"]["bytes"] == 8 and "no safetensors" in listed["a/onnx"]["reason"]
    assert "not finished" in listed["a/partial"]["reason"]
    table = home.run("list").stdout
    assert "odd" in table and table.replace("\n", "").isprintable()
    assert home.hub.seen == []


def test_a_tag_takes_only_its_own_files(home):
    snapshot = home.add("a/gguf", {"m-Q4_0.gguf": GGUF, "m-Q8_0.gguf": OTHER_GGUF})
    home.add("a/gguf", {"m-Q4_0.gguf": GGUF}, OLD, ref=None)
    home.add("a/gguf", {"m-Q5_0-00001-of-00002.gguf": b"1", "m-Q5_0-00002-of-00002.gguf": b"2"})
    going, staying = home.pack("a/gguf:Q4_0"), home.pack("a/gguf:Q8_0")
    home.remove("a/gguf:q4_0", "a/gguf:Q5_0")
    kept = snapshot / "m-Q8_0.gguf"
    assert tree(home.cache) == {kept, kept.resolve(), snapshot.parents[1] / "refs/main"}
    assert not going.exists() and staying.exists()
    home.remove("a/gguf:Q8_0")
    assert list(home.cache.iterdir()) == [] and not staying.exists()


def test_a_revision_leaves_the_blobs_that_another_needs(home):
    home.add("a/text", TEXT)
    staying = home.pack("a/text")
    before = tree(home.folder)
    home.add("a/text", TEXT | {"README.md": b"older"}, OLD, ref="v1")
    home.pack("a/text@v1")
    home.remove("a/text@v1")
    assert tree(home.folder) == before and staying in before


def test_a_shared_blob_goes_with_its_last_link(home):
    home.add("a/one", {"m-Q4_0.gguf": GGUF}, shared=True)
    kept = home.add("a/data", {"copy": GGUF}, kind="datasets", shared=True) / "copy"
    home.add("a/two", {"m-Q4_0.gguf": OTHER_GGUF}, shared=True)
    assert home.listed()["a/two:Q4_0"]["bytes"] == len(OTHER_GGUF)
    entry = home.pack("a/two:Q4_0")
    home.remove("a/one", "a/two")
    assert tree(home.cache / "blobs") == {kept.resolve()} and kept.read_bytes() == GGUF
    assert not entry.exists()


def test_of_your_own_folder_only_the_packed_weights_go(home):
    folder = shutil.copytree(TINY_MODELS / "gpt2", home.folder / "models/mine")
    before = tree(home.folder)
    home.pack(folder)
    assert "never removed" in home.refusal("--yes", folder.parent)
    home.remove(f"{folder}/")
    assert tree(home.folder) == before
    assert "never removed" in home.refusal("--yes", folder)


def test_no_link_and_no_name_leads_out_of_the_cache(home):
    outside = home.folder / "outside"
    (outside / "snapshots" / NEW).mkdir(parents=True)
    (outside / "snapshots" / NEW / "m-Q4_0.gguf").write_bytes(GGUF)
    before = tree(outside)
    snapshot = home.add("a/text", TEXT)
    (snapshot / "folder").symlink_to(outside)
    (snapshot / "m-Q4_0.gguf").symlink_to(outside / "snapshots" / NEW / "m-Q4_0.gguf")
    (snapshot.parents[1] / "refs/up").write_text("../../../../outside")
    (home.cache / "models--a--moved").symlink_to(outside)
    for name in ["..", "a/..", "a/text/..", "a/text@..", "a/text@../..", "a/text@up", "a/text:../x", "", "a/absent"]:
        home.refusal("--yes", name)
    assert "a/absent is not in the cache" in home.refusal("--yes", "a/text", "a/absent")
    for name in ["a/moved:Q4_0", f"a/moved@{NEW}"]:
        assert "through a link" in home.refusal("--yes", name)
    home.remove("a/text:Q4_0")
    home.remove("a/text@main", "a/moved")
    assert list(home.cache.iterdir()) == [] and tree(outside) == before


def test_a_repository_stays_while_another_links_into_it(home):
    weights = home.add("a/text", TEXT) / "model.safetensors"
    (home.add("a/copy", {"config.json": b"{}"}) / "model.safetensors").symlink_to(weights.resolve())
    assert "links to it" in home.refusal("--yes", "a/text")


@pytest.mark.parametrize(("answer", "removes"), [("y\n", True), ("n\n", False), ("\n", False), ("\x04", False)])
def test_it_asks_first(home, answer, removes):
    snapshot = home.add("a/text", TEXT)
    assert "--yes" in home.refusal("a/text")
    keyboard, terminal = pty.openpty()
    os.write(keyboard, answer.encode())
    command = [BINARY, "rm", "a/text", "--port", str(home.port)]
    done = subprocess.run(command, env=environment(home.env), stdin=terminal, capture_output=True, timeout=60)
    os.close(keyboard)
    os.close(terminal)
    assert b"models--a--text" in done.stdout and b"[y/N]" in done.stderr
    assert (done.returncode == 0, not snapshot.exists()) == (removes, removes)


def test_a_running_server_is_asked(home, start_server):
    for repository in ("a/served", "a/renamed", "a/idle"):
        home.add(repository, TEXT)
    env = home.env | {"HF_HUB_OFFLINE": "1"}
    home.port = start_server("-m", "a/served", "-m", "chat=a/renamed", "--api-key", "secret", env=env).port
    listed = home.listed("--api-key", "secret")
    assert (listed["a/served"]["loaded"], listed["a/idle"]["loaded"]) == (True, False)
    without_key = home.run("list")
    assert without_key.returncode == 0 and "a/served" in without_key.stdout and "--api-key" in without_key.stderr
    assert "--api-key" in home.refusal("--yes", "a/idle")
    for model in ("a/served", "a/served@main", "a/renamed"):
        assert "loaded: unload it" in home.refusal("--yes", model, "--api-key", "secret")
    home.remove("a/idle", "--api-key", "secret")
    assert list(home.listed("--api-key", "secret")) == ["a/renamed", "a/served"]


def test_loaded_and_pinned_are_the_servers_own_words(home, answering):
    states = {"a/idle": (False, False), "a/loaded": (True, False), "a/pinned": (True, True)}
    entries = [{"id": name, "loaded": loaded, "pinned": pinned} for name, (loaded, pinned) in states.items()]
    for repository in states:
        home.add(repository, TEXT)
    answering(200, {"data": [entry | {"owned_by": "quire"} for entry in entries]})
    assert {source: (model["loaded"], model["pinned"]) for source, model in home.listed().items()} == states
    assert [row.split()[3] for row in home.run("list").stdout.splitlines()[1:]] == ["-", "loaded", "pinned"]
    assert "the server has a/loaded loaded" in home.refusal("--yes", "a/loaded")
    home.remove("a/idle")
    answering(503, {})
    assert "answered 503" in home.refusal("--yes", "a/loaded")
    for foreign in [(200, {"data": [entry | {"owned_by": "other"} for entry in entries]}), (200, "hello"), (404, {})]:
        answering(*foreign)
        assert home.listed()["a/loaded"]["loaded"] is None


def test_every_model_that_would_go_is_named_and_a_loose_tag_is_refused(home):
    home.add("a/both", TEXT | {"both-Q4_0.gguf": GGUF, "both-Q8_0.gguf": OTHER_GGUF})
    assert "a/both:Q4_0, a/both:Q8_0" in home.refusal("--yes", "a/both:both")
    named = [line.split()[-1] for line in home.remove("a/both").splitlines() if "removes the model" in line]
    assert named == ["a/both", "a/both:Q4_0", "a/both:Q8_0"]
