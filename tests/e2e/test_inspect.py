"""`quire inspect` and `quire audit`."""

import json
import shutil

import pytest
from changed_models import with_context
from harness import GPT2, ROOT, TINY_MODELS, WHISPER_TINY, run_quire
from memory_use import inspect

PHI2 = {"model_type": "phi", "num_hidden_layers": 32, "hidden_size": 2560, "num_attention_heads": 32, "vocab_size": 9}


def write(path, value):
    path.write_text(json.dumps(value))
    return path


@pytest.fixture
def long_model(tmp_path):
    return with_context(tmp_path / "long", 1_000_000)


def test_gpt2_to_the_byte():
    report = inspect("-m", GPT2, "--memory-limit", 1_028_061_755)
    expected = {
        "kv_kind": "standard",
        "kv_bytes_per_token": 36_864,
        "kv_bytes": 301_989_888,
        "weights_bytes": 548_090_880,
        "activation_bytes": 7_964_834,
        "total_bytes": 1_028_061_755,
    }
    assert {key: report["models"][0][key] for key in expected} == expected
    assert report["fits"] is True
    assert "above the model's own limit of 1024" in run_quire("inspect", "-m", GPT2).stdout


def test_a_model_that_quire_does_not_run_is_judged_by_the_estimate(tmp_path):
    folder = shutil.copytree(TINY_MODELS / "gpt2", tmp_path / "model")
    write(folder / "config.json", PHI2)
    arguments = ["-m", folder, "--max-tokens", 100, "--memory-limit"]
    total = inspect(*arguments, "1GiB")["total_bytes"]
    assert inspect(*arguments, total)["fits"] is True
    assert inspect(*arguments, total - 1)["verdict"].startswith("DOES NOT FIT: a shortfall of 1 B")


@pytest.mark.tiny
@pytest.mark.parametrize(
    "options, fits",
    [
        (["--memory-limit", "256MiB"], True),
        (["--memory-limit", "256MiB", "--max-tokens", 1000], True),
        (["--memory-limit", "256MiB", "--max-tokens", 1_000_000], False),
        (["--memory-limit", "256MiB", "--max-tokens", 1000, "--batch", 1000], False),
        (["--memory-limit", "64MiB"], False),
        (["--kv-budget", "1KiB"], False),
    ],
)
def test_the_text_and_the_json_give_one_verdict(long_model, options, fits):
    report, text = inspect("-m", long_model, *options), run_quire("inspect", "-m", long_model, *options)
    assert report["fits"] is fits and text.returncode == 0
    assert text.stdout.splitlines()[-1] == report["verdict"]
    assert ("FITS" in text.stdout, "would start" in text.stdout, "DOES NOT FIT" in text.stdout) == (
        fits,
        fits,
        not fits,
    )


@pytest.mark.tiny
def test_max_model_len_is_what_the_pool_holds_now(long_model, start_server):
    arguments = ["-m", f"m={long_model}", "--memory-limit", "256MiB"]
    server, planned = start_server(*arguments), inspect(*arguments)["models"][0]["served"]
    assert server.http.get("/v1/models/m").json()["max_model_len"] == planned["max_model_len"] < 1_000_000
    server.http.put("/admin/pool", json={"kv_budget": 5 * planned["block_bytes"]})
    assert server.http.get("/v1/models").json()["data"][0]["max_model_len"] == 5 * 32

    def send(length):
        return server.http.post("/v1/completions", json={"prompt": [1] * length, "max_tokens": 1}).json()

    assert send(5 * 32 - 1)["usage"]["total_tokens"] == 5 * 32
    assert send(5 * 32 + 1)["error"]["code"] == "context_length_exceeded"


def test_models_add_up():
    report = inspect("-m", GPT2, "-m", WHISPER_TINY, "--max-tokens", 100, "--batch", 2, "--kv-budget", "36MiB")
    text, speech = report["models"]
    assert report["total_bytes"] == text["total_bytes"] + speech["total_bytes"]
    assert (speech["kv_bytes"], speech["cross_kv_bytes"]) == (6144 * 200, 6144 * 1500)
    assert speech["served"]["cross_kv_bytes"] == 6144 * 32 * 47
    assert (text["served"]["pool_tokens"], text["served"]["concurrent_requests"]) == (1024, 8)


def test_an_unknown_part_makes_the_verdict_incomplete(tmp_path):
    config = write(tmp_path / "config.json", {"model_type": "gpt2", "n_embd": 768, "n_head": 12, "vocab_size": 50257})
    report = inspect("-m", config)
    assert report["models"][0]["kv_bytes"] is report["total_bytes"] is report["fits"] is None
    text = run_quire("inspect", "-m", config).stdout
    assert "unavailable" in text and "n_layer" in text and "INCOMPLETE" in text and "FITS" not in text


def test_a_cut_checkpoint_is_named(tmp_path):
    folder = shutil.copytree(TINY_MODELS / "gpt2", tmp_path / "model")
    (folder / "model.safetensors").write_bytes((folder / "model.safetensors").read_bytes()[:-1])
    assert "model.safetensors is cut short" in inspect("-m", folder)["models"][0]["unavailable"]["weights_bytes"]


@pytest.mark.parametrize("file", ["model.safetensors", "tokenizer.json"])
def test_a_missing_file_would_stop_serve(tmp_path, file):
    folder = shutil.copytree(TINY_MODELS / "gpt2", tmp_path / "model")
    assert inspect("-m", folder)["served"]["refusal"] is None
    (folder / file).unlink()
    assert f"has no {file}" in inspect("-m", folder)["served"]["refusal"]


def test_one_unsupported_model_would_stop_serve(tmp_path):
    text = run_quire("inspect", "-m", TINY_MODELS / "gpt2", "-m", write(tmp_path / "phi.json", PHI2)).stdout
    assert "It would refuse to start" in text and "would start" not in text


def test_a_weights_file_is_not_taken_for_a_config():
    assert "give the model's folder" in run_quire("inspect", "-m", TINY_MODELS / "gpt2/model.safetensors").stderr


def test_the_advice_is_for_the_context_that_is_served():
    report = inspect("-m", GPT2, "--memory-limit", "384MiB", "--threads", 2)
    assert report["served"]["kv_budget_bytes"] > 1024 * 36_864
    assert report["models"][0]["advised_kv_cache_mode"] == "fp16"


def test_turbo_is_neither_advised_nor_accepted_for_a_head_of_80(tmp_path):
    config = write(tmp_path / "config.json", PHI2)
    model = inspect("-m", config, "--max-tokens", 100_000, "--memory-limit", "1GiB")["models"][0]
    assert model["advised_kv_cache_mode"] == "int8" and model["served"] is None
    done = run_quire("inspect", "-m", config, "--kv-cache-mode", "turbo4")
    assert done.returncode == 1 and "power of two" in done.stderr


def test_the_shipped_records_pass():
    done = run_quire("audit", *(ROOT / "config/records").glob("*.json"))
    assert done.returncode == 0 and done.stdout.count(": ok") == 10


def test_audit_fixes_the_numbers_and_nothing_else(tmp_path):
    write(tmp_path / "base.json", {"decoder_layers": 6, "decoder_attention_heads": 8, "d_model": 512})
    text = '{{"config":"base.json",\r\n "kv_cache_bytes_per_token": {0}, "notes": "6*8*64*2*2 = {0:,} B/token"}}'
    record = tmp_path / "record.json"
    record.write_bytes(text.format(40960).encode())
    record.chmod(0o640)
    done = run_quire("audit", tmp_path / "absent.json", record)
    assert done.returncode == 1 and "3.33x" in done.stdout and "absent.json" in done.stderr
    assert run_quire("audit", "--fix", record).returncode == 0
    assert record.read_bytes() == text.format(12288).encode() and record.stat().st_mode & 0o777 == 0o640
    assert sorted(path.name for path in tmp_path.iterdir()) == ["base.json", "record.json"]


def test_fix_fails_when_it_has_to_leave_a_mismatch(tmp_path):
    config = {"decoder_layers": 6, "decoder_attention_heads": 8, "d_model": 512}
    notes = "L x H x D x 4 = 40,960 B/token"
    record = write(tmp_path / "record.json", {"config": config, "kv_cache_bytes_per_token": 40960, "notes": notes})
    done = run_quire("audit", "--fix", record)
    assert (done.returncode, done.stdout.count("FIXED"), done.stdout.count("MISMATCH")) == (1, 1, 1)
    assert json.loads(record.read_text()) == {"config": config, "kv_cache_bytes_per_token": 12288, "notes": notes}


@pytest.mark.parametrize("mode", ["fp16", "int8"])
def test_a_written_record_passes_its_audit(tmp_path, mode):
    arguments = ["inspect", "-m", TINY_MODELS / "whisper-80", "--kv-cache-mode", mode, "--record"]
    run_quire(*arguments, tmp_path / "record.json")
    assert (tmp_path / "record.json").read_text() == run_quire(*arguments).stdout
    assert "2 equations checked" in run_quire("audit", tmp_path / "record.json").stdout


@pytest.mark.parametrize("value", [8.0, "8"])
def test_a_size_that_is_no_integer_is_not_ignored_in_silence(tmp_path, value):
    config = write(tmp_path / "config.json", PHI2 | {"num_key_value_heads": value})
    assert "ignored for not being an unsigned integer: num_key_value_heads" in run_quire("inspect", "-m", config).stdout


@pytest.mark.tiny
def test_serve_and_inspect_take_one_bound_on_spools(start_server):
    arguments = ["-m", TINY_MODELS / "qwen2", "--max-spool", "2m"]
    assert inspect(*arguments)["served"]["spool_bytes"] == 2 * 2**20
    assert start_server(*arguments).metric("ledger_capacity_bytes", account="spools") == 2 * 2**20
