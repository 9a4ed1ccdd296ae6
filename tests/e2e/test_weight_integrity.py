"""Weights that are not finite, and weight files that change under a running server."""

import json
import os
import shutil
import struct

import pytest
from harness import TINY_MODELS, run_quire
from recordings import SENTENCE

pytestmark = pytest.mark.tiny

WEIGHTS = "model.safetensors"
NAN, INFINITY = float("nan"), float("inf")


def copy_of(name, tmp_path):
    return shutil.copytree(TINY_MODELS / name, tmp_path / name)


def tensors_in(path):
    """Each tensor's type, and its first and end byte in the file."""
    with path.open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        header.pop("__metadata__", None)
        return {name: (t["dtype"], *(file.tell() + at for at in t["data_offsets"])) for name, t in header.items()}


def set_last_value(folder, ending, value):
    """Changes the first tensor whose name ends so, and returns its name."""
    for path in sorted(folder.glob("*.safetensors")):
        for name, (dtype, _, end) in tensors_in(path).items():
            if name.endswith(ending):
                stored = struct.pack("<e" if dtype == "F16" else "<f", value)[2 if dtype == "BF16" else 0 :]
                with path.open("r+b") as file:
                    os.pwrite(file.fileno(), stored, end - len(stored))
                return name
    raise LookupError(ending)


def load(folder, *arguments):
    if folder.name.startswith("whisper"):
        return run_quire("transcribe", "-m", folder, *arguments, SENTENCE)
    return run_quire("chat", "-m", folder, "--max-new-tokens", 1, *arguments, "Hello")


@pytest.mark.parametrize(
    ("model", "tensor", "value", "precision"),
    [
        ("gpt2", "mlp.c_fc.weight", NAN, "int8"),
        ("gpt2", "wpe.weight", INFINITY, "int8"),
        ("gpt2", "ln_f.bias", NAN, "fp32"),
        ("bigcode-mqa", "c_attn.weight", -INFINITY, "fp16"),
        ("llama3-sharded", "embed_tokens.weight", NAN, "int8"),
        ("llama3-sharded", "lm_head.weight", INFINITY, "fp32"),
        ("qwen3", "k_norm.weight", NAN, "int8"),
        ("whisper-80", "conv1.weight", NAN, "int8"),
        ("whisper-80", "encoder.embed_positions.weight", INFINITY, "fp16"),
        ("whisper-80", "decoder.embed_positions.weight", NAN, "fp32"),
    ],
)
def test_one_value_that_is_not_finite_is_refused(tmp_path, model, tensor, value, precision):
    folder = copy_of(model, tmp_path)
    name = set_last_value(folder, tensor, value)
    done = load(folder, "--precision", precision)
    assert done.returncode == 1 and f"{name} holds {'NaN' if value is NAN else 'infinity'}" in done.stderr


@pytest.mark.parametrize(("value", "precision"), [(1e5, "fp16"), (-1e30, "int8")])
def test_a_value_that_overflows_the_precision_is_refused(tmp_path, value, precision):
    folder = copy_of("llama3-sharded", tmp_path)
    name = set_last_value(folder, "up_proj.weight", value)
    done = load(folder, "--precision", precision)
    assert done.returncode == 1 and name in done.stderr and f"overflows {precision}" in done.stderr


@pytest.mark.parametrize(("tensor", "precision"), [("up_proj.weight", "int8"), ("embed_tokens.weight", "fp16")])
def test_a_large_value_that_fits_is_taken(tmp_path, tensor, precision):
    folder = copy_of("llama3-sharded", tmp_path)
    set_last_value(folder, tensor, 1e5)
    assert load(folder, "--precision", precision).returncode == 0


def complete(server):
    request = {"model": "m", "prompt": "The ferry", "max_tokens": 8, "temperature": 0, "logprobs": 1}
    return server.http.post("/v1/completions", json=request | {"ignore_eos": True})


def negated(path, ending=""):
    """The file's bytes, with the other sign in each tensor whose name ends so."""
    data = bytearray(path.read_bytes())
    for name, (dtype, first, end) in tensors_in(path).items():
        size = 4 if dtype == "F32" else 2
        if name.endswith(ending):
            data[first + size - 1 : end : size] = bytes(byte ^ 0x80 for byte in data[first + size - 1 : end : size])
    return data


def write_keeping_times(path, data):
    before = path.stat()
    path.write_bytes(data)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def assert_gave_up(server, reply, folder):
    assert reply.status_code == 503 and "has changed on disk" in reply.text
    for route in ("/ready", "/health"):
        status = server.http.get(route)
        assert status.status_code == 503 and str(folder) not in status.text + reply.text


@pytest.mark.parametrize(
    ("model", "change"),
    [
        ("gpt2", lambda path: path.write_bytes(negated(path))),
        ("gpt2", lambda path: write_keeping_times(path, negated(path, "wpe.weight"))),
        ("gpt2", lambda path: os.truncate(path, 100)),
        # Only the choice of a token reads these rows.
        ("llama3-sharded", lambda path: path.write_bytes(negated(path, "lm_head.weight"))),
    ],
    ids=["overwritten", "with-its-old-times", "cut", "head-only"],
)
@pytest.mark.threaded
def test_weights_written_over_stop_the_server(start_server, tmp_path, model, change):
    folder = copy_of(model, tmp_path)
    server = start_server("-m", f"m={folder}")
    assert complete(server).status_code == 200
    for path in folder.glob("*.safetensors"):
        change(path)
    assert_gave_up(server, complete(server), folder)


@pytest.mark.threaded
def test_whispers_weights_written_over_stop_the_server(start_server, tmp_path):
    folder = copy_of("whisper-80", tmp_path)
    server = start_server("-m", f"m={folder}")
    (folder / WEIGHTS).write_bytes(negated(folder / WEIGHTS, "encoder.embed_positions.weight"))
    reply = server.http.post("/v1/audio/transcriptions", data={"model": "m"}, files={"file": SENTENCE.read_bytes()})
    assert_gave_up(server, reply, folder)


def test_changes_that_leave_the_loaded_bytes_do_no_harm(start_server, tmp_path):
    weights = copy_of("gpt2", tmp_path) / WEIGHTS
    server = start_server("-m", f"m={weights.parent}", "--prefix-cache", 0)
    expected = complete(server).json()["choices"]
    (other := tmp_path / "other").write_bytes(negated(weights))
    changes = [
        weights.touch,
        lambda: weights.write_bytes(weights.read_bytes()),
        lambda: weights.chmod(0o400),
        lambda: os.link(weights, tmp_path / "link"),
        lambda: other.rename(weights),
        weights.unlink,
    ]
    for change in changes:
        change()
        assert complete(server).json()["choices"] == expected
    assert server.http.get("/ready").status_code == 200
