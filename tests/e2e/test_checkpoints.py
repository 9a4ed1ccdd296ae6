"""Every text family against transformers, and what a damaged or unsupported checkpoint is told."""

import json
import os
import shutil
from array import array
from pathlib import Path

import openai
import pytest
from changed_models import changed_copy
from completions import echoed_scores, greedy
from harness import GPT2, TINY_MODELS, WHISPER_TINY, run_quire

TEXT_MODELS = sorted(folder.name for folder in TINY_MODELS.iterdir() if not folder.name.startswith("whisper"))
TOLERANCE = 2e-4


@pytest.mark.parametrize("name", TEXT_MODELS)
@pytest.mark.tiny
def test_fp32_equals_transformers(shared_server, name):
    server = shared_server("--precision", "fp32", *(f"--model={each}={TINY_MODELS / each}" for each in TEXT_MODELS))
    for case in json.loads((TINY_MODELS / name / "expected.json").read_text())["cases"]:
        reply = greedy(server, name, case["prompt"], len(case["tokens"]), echo=True)
        assert reply.choices[0].token_ids[-len(case["tokens"]) :] == case["tokens"]
        expected = case["prompt_logprobs"] + case["logprobs"]
        assert echoed_scores(reply) == pytest.approx(expected, abs=TOLERANCE)


@pytest.mark.tiny
def test_options_that_change_nothing_in_transformers_are_accepted(start_server, tmp_path):
    sliding = {"use_sliding_window": True, "max_window_layers": 1}
    changes = [
        ("gpt2", {"intermediate_size": 37}),
        ("llama3-modern", {"rope_scaling": {}}),
        ("bigcode-mha", {"multi_query": None, "num_key_value_heads": None}),
        ("bigcode-mqa", {"multi_query": None}),
        ("qwen2", {"rope_scaling": {"type": "dynamic", "factor": 4.0}}),
        ("qwen2", sliding | {"sliding_window": None}),
        ("qwen2", sliding | {"sliding_window": 1 << 20}),
    ]
    folders = [
        changed_copy(TINY_MODELS / name, tmp_path / str(index), change) for index, (name, change) in enumerate(changes)
    ]
    server = start_server("--precision", "fp32", *(f"--model={folder.name}={folder}" for folder in folders))
    for folder in folders:
        case = json.loads((folder / "expected.json").read_text())["cases"][-1]
        choice = greedy(server, folder.name, case["prompt"], len(case["tokens"])).choices[0]
        assert choice.logprobs.token_logprobs == pytest.approx(case["logprobs"], abs=TOLERANCE)


@pytest.mark.tiny
def test_a_token_that_only_the_tokenizer_has_is_refused(start_server, tmp_path):
    folder = shutil.copytree(TINY_MODELS / "gpt2", tmp_path / "model")
    size = json.loads((folder / "config.json").read_text())["vocab_size"]
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    tokenizer["added_tokens"].append(tokenizer["added_tokens"][0] | {"id": size, "content": "[PAD]"})
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    server = start_server("-m", f"padded={folder}")
    with pytest.raises(openai.BadRequestError, match=rf"\[PAD\].*token {size}"):
        greedy(server, "padded", "Hello[PAD]", 2)
    assert len(greedy(server, "padded", "Hello", 2).choices[0].token_ids) == 2


def refusal_of(folder, *arguments):
    done = run_quire("serve", "--port", 0, "-m", folder, *arguments, timeout=60)
    assert done.returncode == 1, done.stderr
    return done.stderr


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("gpt2", "config.json"),
        ("gpt2", "tokenizer.json"),
        ("gpt2", "model.safetensors"),
        ("llama3-sharded", "model-00002-of-00003.safetensors"),
        ("whisper-80", "model.safetensors"),
    ],
)
@pytest.mark.tiny
def test_a_cut_or_missing_file_is_named(tmp_path, name, file):
    folder = shutil.copytree(TINY_MODELS / name, tmp_path / "model")
    whole = (folder / file).read_bytes()
    for length in (len(whole) - 9, 20, 0):
        (folder / file).write_bytes(whole[:length])
        assert file in refusal_of(folder)
    (folder / file).unlink()
    assert file in refusal_of(folder)


@pytest.mark.parametrize(
    ("name", "change", "named"),
    [
        ("gpt2", {"model_type": "bloom"}, "bloom"),
        ("gpt2", {"model_type": None}, "has no model_type"),
        ("gpt2", {"n_head": 0}, "head"),
        ("gpt2", {"n_head": 5}, "head"),
        ("gpt2", {"n_layer": 3}, "h.2."),
        ("gpt2", {"n_layer": 1}, "h.1."),
        ("gpt2", {"n_inner": 96}, "c_fc"),
        ("gpt2", {"vocab_size": 400}, "wte"),
        ("gpt2", {"activation_function": "mish"}, "mish"),
        ("gpt2", {"add_cross_attention": True}, "add_cross_attention"),
        ("bigcode-mqa", {"multi_query": False}, "c_attn"),
        ("llama3-sharded", {"rope_scaling": {"rope_type": "mrope", "factor": 4.0}}, "mrope"),
        ("llama3-sharded", {"num_key_value_heads": 3}, "head"),
        ("llama3-sharded", {"quantization_config": {"quant_method": "gptq"}}, "quantization_config"),
        ("llama3-modern", {"tie_word_embeddings": False}, "lm_head"),
        ("llama3-modern", {"sliding_window": 4}, "sliding_window"),
        ("llama3-modern", {"is_causal": False}, "is_causal"),
        ("llama3-modern", {"architectures": ["LlamaForSequenceClassification"]}, "LlamaForSequenceClassification"),
        ("gpt-oss", {"swiglu_limit": 5}, "swiglu_limit"),
        ("gemma4-moe", {"use_bidirectional_attention": "all"}, "use_bidirectional_attention"),
        ("lfm2", {"layer_types": ["conv", "mamba", "conv"]}, "mamba"),
        ("qwen3-moe", {"num_experts_per_tok": 7}, "7 of 6 experts"),
        ("whisper-80", {"num_mel_bins": 128}, "conv1"),
    ],
)
@pytest.mark.tiny
def test_a_config_that_does_not_match_is_named(tmp_path, name, change, named):
    assert named in refusal_of(changed_copy(TINY_MODELS / name, tmp_path / "model", change))


@pytest.mark.parametrize(
    ("name", "file", "source", "words"),
    [
        ("whisper-80", "tokenizer.json", "whisper-128", "no_timestamps_token_id is 406"),
        ("whisper-128", "tokenizer.json", "whisper-80", "no_timestamps_token_id is 407"),
        ("whisper-80", "preprocessor_config.json", "whisper-128", "feature_size must be 80"),
    ],
)
@pytest.mark.tiny
def test_another_models_file_is_refused(tmp_path, name, file, source, words):
    folder = shutil.copytree(TINY_MODELS / name, tmp_path / "model")
    shutil.copy(TINY_MODELS / source / file, folder)
    assert words in refusal_of(folder)


def test_a_far_larger_tokenizer_is_refused(tmp_path):
    folder = shutil.copytree(TINY_MODELS / "gpt2", tmp_path / "model")
    shutil.copy(Path(run_quire("pull", GPT2).stdout.strip()) / "tokenizer.json", folder)
    assert "belongs to another model: it has 50257 tokens" in refusal_of(folder)


@pytest.mark.tiny
def test_a_tokenizer_left_in_git_lfs_is_named(tmp_path):
    folder = shutil.copytree(TINY_MODELS / "gpt2", tmp_path / "model")
    (folder / "tokenizer.json").write_text("version https://git-lfs.github.com/spec/v1\n")
    assert "tokenizer.json is a Git LFS pointer" in refusal_of(folder)


def test_whisper_takes_the_familys_default_sizes(start_server, tmp_path):
    folder = shutil.copytree(
        run_quire("pull", WHISPER_TINY).stdout.strip(), tmp_path / "model", copy_function=os.symlink
    )
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").unlink()
    (folder / "config.json").write_text(json.dumps(config | {"decoder_layers": None, "vocab_size": None}))
    assert [model.id for model in start_server("-m", f"m={folder}").client.models.list()] == ["m"]


@pytest.mark.tiny
def test_turbo_is_refused_for_a_head_of_24():
    assert "power of two" in refusal_of(TINY_MODELS / "llama-bias-linear", "--kv-cache-mode", "turbo4")


def to_bigcode_layout(name, values, shape):
    """GPT-2 stores [inputs][outputs] with all of Q, then K, then V. GPT-BigCode stores [outputs][inputs], by head."""
    if ".c_" not in name:
        return values, shape
    outputs = shape[-1]
    order = range(outputs)
    if ".c_attn." in name:
        order = [part * 768 + head * 64 + at for head in range(12) for part in range(3) for at in range(64)]
    rows = array("f")
    for output in order:
        rows += values[output::outputs]
    return rows, shape[::-1]


def convert_to_bigcode(source, target):
    with (source / "model.safetensors").open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        start = file.tell()
        converted, bodies, size = {}, [], 0
        for name, entry in header.items():
            if name == "__metadata__" or name.endswith(".attn.bias"):
                continue
            first, end = entry["data_offsets"]
            file.seek(start + first)
            values, shape = to_bigcode_layout(name, array("f", file.read(end - first)), entry["shape"])
            converted[f"transformer.{name}"] = entry | {"shape": shape, "data_offsets": [size, size + end - first]}
            bodies.append(values)
            size += end - first
    text = json.dumps(converted).encode()
    with (target / "model.safetensors").open("wb") as file:
        file.writelines([len(text).to_bytes(8, "little"), text, *bodies])
    family = {"model_type": "gpt_bigcode", "architectures": ["GPTBigCodeForCausalLM"], "multi_query": False}
    (target / "config.json").write_text(json.dumps(json.loads((source / "config.json").read_text()) | family))
    shutil.copy(source / "tokenizer.json", target)


def test_gpt2_in_bigcodes_layout_gives_gpt2s_tokens(start_server, tmp_path):
    convert_to_bigcode(Path(run_quire("pull", GPT2).stdout.strip()), tmp_path)
    server = start_server("-m", GPT2, "-m", f"bigcode={tmp_path}", "--precision", "fp32")
    prompt = "The lighthouse keeper climbed the stairs and"
    original, converted = (greedy(server, model, prompt, 24).choices[0] for model in (GPT2, "bigcode"))
    (tmp_path / "model.safetensors").unlink()
    assert len(set(original.token_ids)) > 10
    assert converted.token_ids == original.token_ids
    assert converted.logprobs.token_logprobs == pytest.approx(original.logprobs.token_logprobs, abs=TOLERANCE)
