"""Packed weights on disk."""

import json
import os
import shutil
import subprocess

import pytest
from gguf import GGMLQuantizationType as Type
from gguf_files import quantised
from harness import BINARY, TINY_MODELS, environment, run_quire
from recordings import SENTENCE

pytestmark = pytest.mark.tiny


class Cache:
    def __init__(self, home):
        self.home, self.folder = home, home / "quire"

    def run(self, *arguments, limit="1GiB"):
        """What the command printed, and whether its weights came from the cache."""
        env = {"XDG_CACHE_HOME": str(self.home), "QUIRE_WEIGHT_CACHE": limit}
        done = run_quire(*arguments, "--log-level=debug", env=env)
        assert done.returncode == 0, done.stderr
        return done.stdout, "restored from the cache" in done.stderr

    def chat(self, model, *more, **options):
        return self.run("chat", "-m", model, "--temperature=0", "--max-new-tokens=24", *more, "Hello", **options)

    def entries(self):
        return sorted(self.folder.iterdir())


@pytest.fixture
def cache(tmp_path):
    return Cache(tmp_path / "caches")


@pytest.fixture
def model(tmp_path):
    return shutil.copytree(TINY_MODELS / "llama3-modern", tmp_path / "model")


@pytest.mark.threaded
def test_a_second_start_restores_the_same_model(cache, model, tmp_path):
    file = quantised(lambda name: Type.Q6_K if name.endswith("_v") else Type.Q4_K).write(tmp_path / "a.gguf")
    for arguments in ([model], [model, "--precision=int4"], [model, "--isa=portable"], [file]):
        reply, restored = cache.chat(*arguments)
        assert not restored
        assert cache.chat(*arguments) == (reply, True)
    assert len(cache.entries()) == 4


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[:-9],
        lambda data: data + b"more",
        lambda data: b"",
        lambda data: data[:30_000] + bytes([data[30_000] ^ 1]) + data[30_001:],
    ],
)
def test_a_damaged_entry_is_made_again(cache, model, damage):
    reply, _ = cache.chat(model)
    (entry,) = cache.entries()
    entry.write_bytes(damage(entry.read_bytes()))
    assert cache.chat(model) == (reply, False)
    assert cache.chat(model) == (reply, True)
    assert cache.entries() == [entry]


def test_changed_weights_are_packed_again_even_with_their_old_time(cache, model):
    old_reply, _ = cache.chat(model)
    (entry,) = cache.entries()
    old_entry = entry.read_bytes()
    weights = model / "model.safetensors"
    times, data = weights.stat(), weights.read_bytes()
    with weights.open("r+b") as file:
        file.seek(len(data) - 20_000)
        file.write(bytes(16_000))
    os.utime(weights, ns=(times.st_atime_ns, times.st_mtime_ns))
    reply, restored = cache.chat(model)
    assert not restored and old_reply != reply == cache.chat(model, limit="0")[0]
    assert cache.entries() == [entry]
    # As a power cut might leave it: the new key before the old weights.
    entry.write_bytes(entry.read_bytes()[:4096] + old_entry[4096:])
    assert cache.chat(model) == (reply, False)


def test_a_changed_config_is_packed_again(cache, model):
    cache.chat(model)
    config = model / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"rms_norm_eps": 0.1}))
    assert not cache.chat(model)[1]


def test_the_least_recently_used_entry_makes_room(cache, model, tmp_path):
    second, third = (shutil.copytree(model, tmp_path / name) for name in ("second", "third"))
    cache.chat(model)
    limit = str(cache.entries()[0].stat().st_size * 5 // 2)
    for source in (second, model, third):
        cache.chat(source, limit=limit)
    assert len(cache.entries()) == 2
    assert cache.chat(model, limit=limit)[1] and not cache.chat(second, limit=limit)[1]


def test_a_folder_that_cannot_be_written_only_costs_time(cache, model):
    reply, _ = cache.chat(model, limit="0")
    assert not cache.home.exists()
    cache.home.write_text("a file is in the way")
    assert cache.chat(model) == (reply, False)


def test_a_write_that_fails_midway_only_costs_time(cache, model):
    reply, _ = cache.chat(model, limit="0")
    command = [
        "prlimit",
        "--fsize=20000",
        BINARY,
        "chat",
        "-m",
        model,
        "--temperature=0",
        "--max-new-tokens=24",
        "Hello",
    ]
    env = environment({"XDG_CACHE_HOME": str(cache.home), "QUIRE_WEIGHT_CACHE": "1GiB"})
    done = subprocess.run(command, env=env, input="", capture_output=True, text=True, check=True)
    assert done.stdout == reply and cache.entries() == []


def test_a_start_removes_what_a_crash_left_and_what_exceeds_a_lower_limit(cache, model):
    cache.chat(model)
    (entry,) = cache.entries()
    entry.with_suffix(".packed.abcdef").write_text("half done")
    assert cache.chat(model)[1] and cache.entries() == [entry]
    cache.chat(model, limit="1KiB")
    assert cache.entries() == []


def test_a_small_whisper_keeps_eight_bits(cache):
    hearing = ["transcribe", "-m", TINY_MODELS / "whisper-80", "--language=en", SENTENCE]
    transcript, _ = cache.run(*hearing)
    assert cache.run(*hearing, "--precision=int4") == (transcript, True)
