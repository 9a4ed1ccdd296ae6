"""The KV budget and the memory limit, on a running server."""

import json
import math
import shutil
import subprocess
import wave
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import harness
import openai
import pytest
from completions import generate, random_prompt
from harness import BINARY, GPT2, SMOLLM2, TINY_MODELS, WHISPER_TINY, run_quire, wait_until
from memory_use import MIB, inspect, measures_memory
from recordings import SENTENCES


def transcribe(server, path):
    reply = server.client.audio.transcriptions.create(model=WHISPER_TINY, file=path, response_format="verbose_json")
    return [(segment.text, segment.avg_logprob) for segment in reply.segments]


def resize(server, size):
    done = run_quire("pool", size, "--url", server.url, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("mode", ["fp16", "fp32", "int8", "turbo4"])
def test_the_predicted_block_is_what_the_pool_takes(start_server, mode):
    texts = ["gpt2", "bigcode-mqa", "llama3-sharded", "qwen2", "qwen3"]
    arguments = ["--kv-cache-mode", mode, *(f"--model={name}={TINY_MODELS / name}" for name in [*texts, "whisper-80"])]
    server = start_server(*arguments)
    for name in texts:
        generate(server, name, random_prompt(3 * 32 + 5, 0), 1)
    server.wait_idle()
    pool = {model["name"]: model for model in server.http.get("/admin/pool").json()["models"]}
    for model in inspect(*arguments)["models"]:
        block = model["served"]["block_bytes"]
        assert pool[model["name"]]["block_bytes"] == block >= 32 * model["kv_bytes_per_token"]
        assert pool[model["name"]]["cached_bytes"] == (3 * block if model["name"] in texts else 0)


@measures_memory
def test_the_prediction_is_near_the_peak_and_shrinking_returns_memory(start_server):
    arguments = ["-m", GPT2, "--kv-budget", "72MiB"]
    server = start_server(*arguments)
    for seed in range(3):
        generate(server, GPT2, random_prompt(800, seed, 50000), 2)
    assert server.metric("kv_bytes") > 68 * MIB
    assert inspect(*arguments)["served"]["resident_bytes"] == pytest.approx(server.peak_resident_bytes(), rel=0.1)
    full = server.metric("resident_bytes")
    assert resize(server, "9MiB")["budget_bytes"] == 9 * MIB
    wait_until(lambda: server.metric("resident_bytes") < full - 55 * MIB, "the pool's memory to come back", 10)


def test_a_tight_pool_delays_work_and_changes_no_bit(start_server):
    server = start_server("-m", GPT2, "-m", WHISPER_TINY, "--kv-budget", "20MiB", "--prefix-cache", "0")

    def crowd(pool):
        texts = [pool.submit(generate, server, GPT2, random_prompt(60, seed, 50000), 120) for seed in range(16)]
        return texts + [pool.submit(transcribe, server, clip) for clip in SENTENCES[:4]]

    with pytest.raises(openai.BadRequestError, match="20.0 MiB"):
        generate(server, GPT2, random_prompt(600, 0), 8)
    with ThreadPoolExecutor(20) as pool:
        jobs = crowd(pool)
        for finished, size in (2, "14MiB"), (4, "24MiB"), (8, "20MiB"):
            wait_until(lambda count=finished: sum(job.done() for job in jobs) >= count, "progress", 300)
            resize(server, size)
        tight = [job.result() for job in jobs]
        assert server.metric("preemptions_total") > 0
        resize(server, "1GiB")
        assert [job.result() for job in crowd(pool)] == tight
    server.wait_idle()


def write_long_recording(path, seconds):
    """The clips, then silence, so that the upload is large and yet quick to transcribe."""
    with wave.open(str(path), "wb") as out:
        out.setparams((1, 2, 16000, 0, "NONE", ""))
        for clip in SENTENCES * 2:
            with wave.open(str(clip)) as source:
                out.writeframes(source.readframes(source.getnframes()))
        out.writeframes(bytes(2 * 16000 * seconds))
    return path


@measures_memory
def test_a_mixed_crowd_stays_under_the_limit(start_server, tmp_path):
    server = start_server("-m", SMOLLM2, "-m", WHISPER_TINY, "--memory-limit", "384MiB")
    recording = write_long_recording(tmp_path / "long.wav", 1800)
    with ThreadPoolExecutor(20) as pool:
        jobs = [pool.submit(generate, server, SMOLLM2, random_prompt(100 * n, n, 49000), 16) for n in range(1, 9)]
        jobs += [pool.submit(transcribe, server, path) for path in [recording] * 3 + SENTENCES]
        assert all(job.result() for job in jobs)
    assert server.peak_resident_bytes() <= 384 * MIB
    refused = run_quire("pool", "none", "--url", server.url)
    assert refused.returncode == 1 and "memory limit" in refused.stderr
    assert resize(server, "1GiB")["budget_bytes"] < 200 * MIB


@measures_memory
@pytest.mark.parametrize("field", ["response_format", "tools"])
def test_compiling_schemas_stays_under_the_limit(start_server, field):
    server = start_server("-m", TINY_MODELS / "qwen2", "--memory-limit", "160MiB")

    def status_for(length):
        """The pattern's automaton has a state for each character."""
        schema = {"type": "object", "properties": {"a": {"type": "string", "pattern": f"^a{{{length}}}$"}}}
        fields = {
            "response_format": {"type": "json_schema", "json_schema": {"name": "f", "schema": schema}},
            "tools": [{"type": "function", "function": {"name": "f", "parameters": schema, "strict": True}}],
        }
        body = {"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 4, field: fields[field]}
        return server.http.post("/v1/chat/completions", json=body).status_code

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(status_for, range(900_000, 900_008))) == {413}
        assert set(pool.map(status_for, range(15_000, 15_008))) == {200}
    assert server.peak_resident_bytes() <= 160 * MIB


def test_models_that_cannot_fit_are_refused_from_their_config_alone(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "gpt2", "n_layer": 48, "n_embd": 1600, "n_head": 25}')
    done = run_quire("serve", "--port", 0, "-m", tmp_path, "--memory-limit", "768MiB", timeout=60)
    assert done.returncode == 1 and "memory limit of 768.0 MiB: weights take 1." in done.stderr


def assert_fails_open(server, model):
    assert server.log().count("no cap") == 1
    assert (server.metric("kv_budget_failed_open"), server.metric("kv_budget_bytes")) == (1, math.inf)
    generate(server, model, random_prompt(200, 0), 4)
    block = server.http.get("/admin/pool").json()["models"][0]["block_bytes"]
    resize(server, 4 * block)
    assert server.metric("kv_budget_failed_open") == 0
    with pytest.raises(openai.BadRequestError):
        generate(server, model, random_prompt(200, 0), 4)
    assert resize(server, "auto")["budget_bytes"] is None
    assert server.metric("kv_budget_failed_open") == 1


def test_a_config_without_an_estimate_fails_open(start_server, tmp_path):
    snapshot = Path(run_quire("pull", GPT2).stdout.strip())
    for name in ("model.safetensors", "tokenizer.json"):
        (tmp_path / name).symlink_to(snapshot / name)
    config = json.loads((snapshot / "config.json").read_text())
    del config["n_layer"]
    (tmp_path / "config.json").write_text(json.dumps(config))
    server = start_server("-m", f"m={tmp_path}")
    assert "n_layer" in server.log()
    assert_fails_open(server, "m")


def test_unreadable_available_memory_fails_open(start_server, tmp_path, monkeypatch):
    hide = "mount --bind /dev/null /proc/meminfo && mount -t tmpfs none /sys/fs/cgroup"
    if not shutil.which("unshare") or subprocess.run(["unshare", "-rm", "sh", "-c", hide]).returncode != 0:
        pytest.skip("no private mount namespace can be made here")
    wrapper = tmp_path / "quire"
    wrapper.write_text(f"""#!/bin/sh\nexec unshare -rm sh -c '{hide} && exec "$0" "$@"' '{BINARY}' "$@"\n""")
    wrapper.chmod(0o755)
    monkeypatch.setattr(harness, "BINARY", wrapper)
    assert_fails_open(start_server("-m", f"m={TINY_MODELS / 'gpt2'}"), "m")


def test_pool_sends_the_admin_key(start_server):
    server = start_server("-m", TINY_MODELS / "gpt2", "--admin-key", "sesame")
    refused = run_quire("pool", "--url", server.url)
    assert refused.returncode == 1 and "401" in refused.stderr
    done = run_quire("pool", "3MiB", "--url", f"{server.url}/v1/", env={"QUIRE_ADMIN_KEY": "sesame"})
    assert done.stdout.startswith("budget  3.0 MiB\n")
    assert run_quire("pool", "lots", "--url", server.url).returncode == 2


def test_pool_reads_the_servers_own_config(start_server, tmp_path):
    server = start_server("-m", TINY_MODELS / "gpt2", "--admin-key", "sesame\n")
    (tmp_path / "quire.toml").write_text(f'port = {server.port}\nadmin_key = "sesame\\n"\n')
    assert run_quire("pool", "3MiB", "--config", tmp_path / "quire.toml").stdout.startswith("budget  3.0 MiB\n")


def test_a_budget_that_is_cut_or_too_small_is_told(start_server):
    server = start_server("-m", TINY_MODELS / "gpt2", "--kv-budget", "2GiB", "--memory-limit", "256MiB")
    assert "the KV budget of 2.00 GiB is cut to" in server.log()
    assert "leaves less than 1.00 GiB" in run_quire("pool", "1GiB", "--url", server.url).stderr
    assert "too small" not in server.log()
    resize(server, 768)
    assert "KV budget: 768 B, as asked" in server.log() and "768 B is too small" in server.log()


@pytest.mark.parametrize(("flags", "jobs"), [([], 1), (["--speech-jobs", 3], 3)])
def test_serve_and_inspect_set_memory_aside_for_each_speech_job(start_server, flags, jobs):
    arguments = ["-m", TINY_MODELS / "gpt2", "--memory-limit", "256MiB", *flags]
    served = inspect(*arguments)["served"]
    assert served["synthesisers_bytes"] == jobs * 32 * MIB
    assert start_server(*arguments).metric("kv_budget_bytes") == served["kv_budget_bytes"]
