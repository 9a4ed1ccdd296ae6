"""A [[model]] table's own precision and context, and its mistakes."""

import json

import pytest
from harness import TINY_MODELS, run_quire
from recordings import silence, wav

pytestmark = pytest.mark.tiny


def table(model, *lines):
    return "\n".join(["[[model]]", f'source = "{TINY_MODELS / model}"', *lines, ""])


def write_config(folder, *tables):
    (folder / "quire.toml").write_text("".join(tables))
    return folder / "quire.toml"


def test_each_model_runs_as_it_would_alone_at_its_precision(start_server, tmp_path):
    precisions = ["int8", "fp16", "fp32"]
    config = write_config(
        tmp_path, *(table("qwen2", f'name = "{name}"', f'precision = "{name}"') for name in precisions)
    )
    server = start_server("--config", config, "--precision", "fp16")
    plan = json.loads(run_quire("inspect", "--config", config, "--json").stdout)["models"]

    def scores(server, model):
        body = {"model": model, "prompt": list(range(1, 40)), "max_tokens": 0, "echo": True, "logprobs": 1}
        return tuple(server.http.post("/v1/completions", json=body).json()["choices"][0]["logprobs"]["token_logprobs"])

    for name, planned in zip(precisions, plan, strict=True):
        alone = start_server("-m", f"m={TINY_MODELS / 'qwen2'}", "--precision", name)
        assert scores(server, name) == scores(alone, "m")
        weights = server.metric("memory_bytes", model=name, kind="weights")
        assert weights == alone.metric("memory_bytes", kind="weights") == planned["served"]["weights_bytes"]
    assert len({scores(server, name) for name in precisions}) == 3
    assert [model["kv_cache_mode"] for model in plan] == ["fp16", "fp16", "fp32"]


def test_a_context_bounds_prompts_replies_and_the_plan(start_server, tmp_path):
    config = write_config(tmp_path, table("qwen2", 'name = "short"', "context = 40"))
    server = start_server("--config", config)
    assert server.http.get("/v1/models/short").json()["max_model_len"] == 40
    reply = server.http.post("/v1/completions", json={"prompt": [1] * 30, "max_tokens": 100, "ignore_eos": True}).json()
    assert (reply["usage"]["total_tokens"], reply["choices"][0]["finish_reason"]) == (40, "length")
    refusal = server.http.post("/v1/completions", json={"prompt": [1] * 41}).json()
    assert refusal["error"]["code"] == "context_length_exceeded"
    (planned,) = json.loads(run_quire("inspect", "--config", config, "--json").stdout)["models"]
    assert planned["served"]["max_model_len"] == 40 and planned["kv_bytes"] == 40 * planned["kv_bytes_per_token"]


@pytest.mark.parametrize(
    "model, line, words",
    [
        ("qwen2", "temperature = 2.5", "from 0 to 2"),
        ("qwen2", "top_p = nan", "from 0 to 1"),
        ("qwen2", "top_k = 0.5", "not an integer"),
        ("qwen2", "repetition_penalty = 0", "from 0.01 to 100"),
        ("qwen2", 'precision = "int3"', "not one of int4, int8, fp16, fp32"),
        ("qwen2", "context = 513", "above the 512 tokens"),
        ("qwen2", 'system_promt = "Be brief."', "did you mean system_prompt"),
        ("qwen2", 'kv_cache_mode = "int8"\nkv-cache-mode = "fp32"', "set twice"),
        ("qwen2", 'language = "en"', "is for a speech model"),
        ("whisper-80", "temperature = 0.5", "is for a text model"),
        ("whisper-80", "context = 100", "is for a text model"),
    ],
)
def test_a_mistake_in_a_table_names_its_line(tmp_path, model, line, words):
    config = write_config(tmp_path, table(model, line))
    for command in (["serve", "--port", 0], ["inspect"]):
        done = run_quire(*command, "--config", config, timeout=60)
        assert done.returncode == 2 and f"{config}:3: " in done.stderr and words in done.stderr


def test_the_board_refuses_a_precision_that_it_would_ignore(tmp_path):
    config = write_config(tmp_path, table("qwen2", 'precision = "fp32"'))
    done = run_quire("inspect", "--config", config, "--backend", "board")
    assert done.returncode == 2 and f"{config}:3: precision: the board keeps its weights in fp16" in done.stderr


def test_a_language_that_the_model_does_not_know_names_its_line(tmp_path):
    config = write_config(tmp_path, table("whisper-en", 'language = "ja"'))
    done = run_quire("serve", "--port", 0, "--config", config, timeout=60)
    assert done.returncode == 2 and f"{config}:3: language: " in done.stderr and "only English" in done.stderr


def test_validate_checks_the_precision_of_the_table(tmp_path):
    (tmp_path / "clip.wav").write_bytes(wav(silence(1)))
    config = write_config(tmp_path, table("whisper-80", 'precision = "fp32"', 'language = "en"'))
    arguments = ["validate", "--wav", tmp_path / "clip.wav", "--max-new-tokens", 3, "--json"]
    by_flags = run_quire(*arguments, "-m", TINY_MODELS / "whisper-80", "--precision", "fp32", "--language", "en")
    assert json.loads(run_quire(*arguments, "--config", config).stdout) == json.loads(by_flags.stdout)
