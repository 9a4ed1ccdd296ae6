"""GGUF files: their families, types, tokenizers and damage, on disk and on a hub."""

import json
import struct

import gguf
import numpy as np
import pytest
from completions import echoed_scores, greedy
from gguf import GGMLQuantizationType as Type
from gguf_files import Model, converted, quantised
from harness import SHARED, TINY_MODELS, naming, needs_shared, run_quire
from mock_hub import REPOSITORY, MockHub

pytestmark = pytest.mark.tiny

FAMILIES = ["gpt2", "bigcode-mqa", "llama-bias-linear", "llama3-modern", "llama3-sharded", "qwen2", "qwen3"]
TUNED = ["Q4_0", "Q4_K", "Q5_0", "Q5_K", "Q6_K", "Q8_0", "IQ4_XS", "IQ4_NL", "MXFP4"]
OTHERS = ["Q4_1", "Q5_1", "Q2_K", "Q3_K", "IQ1_S", "IQ1_M", "IQ2_XXS", "IQ2_XS", "IQ2_S", "IQ3_XXS", "IQ3_S"]
OTHERS += ["TQ1_0", "TQ2_0", "NVFP4"]
PROMPT = [7 * at % 300 for at in range(40)]


def scores(server, model, prompt=PROMPT, tokens=1):
    return echoed_scores(greedy(server, model, prompt, tokens, echo=True))


def refusal(model, env=None):
    done = run_quire("chat", "-m", model, "Hello", env=env)
    assert done.returncode == 1, done.stderr
    return done.stderr


@pytest.mark.threaded
def test_every_family_equals_transformers(start_server, tmp_path):
    server = start_server(
        "--precision=fp32", *naming(converted(name).write(tmp_path / f"{name}.gguf") for name in FAMILIES)
    )
    assert [model.id for model in server.client.models.list()] == FAMILIES
    for name in FAMILIES:
        for case in json.loads((TINY_MODELS / name / "expected.json").read_text())["cases"]:
            expected = case["prompt_logprobs"] + case["logprobs"]
            assert scores(server, name, case["prompt"], len(case["tokens"])) == pytest.approx(expected, abs=2e-4), name


def test_fused_projections_and_a_yarn_correction_change_no_score(start_server, tmp_path):
    model = converted("llama-bias-linear")
    model.metadata |= {"{arch}.rope.scaling.type": "yarn", "{arch}.rope.scaling.original_context_length": 128}
    apart = model.write(tmp_path / "apart.gguf")
    for name in [name for name in model.tensors if ".attn_q." in name]:
        parts = [model.tensors.pop(name.replace("_q.", f"_{part}.")) for part in "qkv"]
        model.tensors[name.replace("_q.", "_qkv.")] = np.concatenate(parts)
    model.metadata["{arch}.rope.scaling.yarn_attn_factor"] = 0.878
    server = start_server("--precision=fp32", *naming([apart, model.write(tmp_path / "fused.gguf")]))
    assert scores(server, "fused") == scores(server, "apart")


def test_rotated_weights_are_refused(tmp_path):
    model = converted("qwen3")
    model.metadata["prism.hadamard.version"] = 1
    assert "Hadamard-folded" in refusal(model.write(tmp_path / "a.gguf"))


def test_every_type_is_what_the_gguf_package_decodes(start_server, tmp_path):
    models = {name: quantised(lambda _, name=name: Type[name]) for name in TUNED + OTHERS}
    models["mixed"] = quantised(lambda name: Type.Q6_K if name.endswith(("_v", "embd", "down")) else Type.Q4_K)
    stored = [model.write(tmp_path / f"{name}.gguf") for name, model in models.items()]
    decoded = [model.decoded().write(tmp_path / f"{name}-floats.gguf") for name, model in models.items()]
    exact = start_server("--precision=fp32", *naming(stored + decoded))
    # Not even int4 may round them again.
    quick = start_server("--precision=int4", *naming(stored))
    for name in models:
        expected = scores(exact, f"{name}-floats")
        assert scores(exact, name) == expected, name
        error = np.mean(np.abs(np.subtract(scores(quick, name), expected))) / np.std(expected)
        assert error < (0.06 if name in OTHERS else 0.03), name


def test_the_plan_says_which_types_are_decoded(tmp_path):
    path = quantised(lambda name: Type.IQ3_S if name.endswith("down") else Type.Q4_K).write(tmp_path / "a.gguf")
    assert "Q4_K as stored; IQ3_S decoded to int8" in run_quire("inspect", "-m", path).stdout


def test_a_file_brings_its_template_and_sampling_defaults(start_server, tmp_path):
    model = converted("qwen3")
    model.metadata["general.sampling.top_k"] = 1
    server = start_server("-m", model.write(tmp_path / "a.gguf"))
    chat = {"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 12}
    tokens = server.http.post("/tokenize", json=chat).json()["tokens"]
    assert (
        server.http.post("/detokenize", json={"tokens": tokens}).json()["prompt"] == "<|endoftext|>user: Hi<|im_end|>"
    )
    replies = [server.http.post("/v1/chat/completions", json=chat | more).json() for more in ({}, {"temperature": 0})]
    assert replies[0]["choices"] == replies[1]["choices"]


def with_tokenizer(metadata, path):
    """The smallest model that has these tokens."""
    size = len(metadata["tokenizer.ggml.tokens"])
    shape = {"block_count": 1, "embedding_length": 2, "context_length": 8, "feed_forward_length": 2}
    metadata |= {f"{{arch}}.{key}": value for key, value in (shape | {"attention.head_count": 1}).items()}
    matrices = ["attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"]
    tensors = {f"blk.0.{name}.weight": np.ones((2, 2), np.float32) for name in matrices}
    tensors |= {
        f"{name}.weight": np.ones(2, np.float32) for name in ("output_norm", "blk.0.attn_norm", "blk.0.ffn_norm")
    }
    return Model("llama", metadata, tensors | {"token_embd.weight": np.ones((size, 2), np.float32)}).write(path)


def tokens_of(server, text, **fields):
    return server.http.post("/tokenize", json={"prompt": text} | fields).json()["tokens"]


def test_sentencepiece_joins_the_best_neighbours_and_the_leftmost_of_equals(start_server, tmp_path):
    pieces = {"<unk>": 0, "<s>": 0, "<0xC3>": 0, "<0xA9>": 0, "▁": -9, "a": -9, "b": -9, "c": -9}
    pieces |= {"ab": -2, "bc": -1, "ca": -2, "▁a": -5}
    metadata = {
        "tokenizer.ggml.model": "llama",
        "tokenizer.ggml.tokens": list(pieces),
        "tokenizer.ggml.scores": [float(score) for score in pieces.values()],
        "tokenizer.ggml.token_type": [2, 3, 6, 6] + [1] * 8,
        "tokenizer.ggml.bos_token_id": 1,
        "tokenizer.ggml.eos_token_id": -1,
    }
    server = start_server("-m", with_tokenizer(metadata, tmp_path / "a.gguf"))
    for text, expected in {"abc": ["▁a", "bc"], "cab": ["▁", "ca", "b"], "é": ["▁", "<0xC3>", "<0xA9>"]}.items():
        assert [list(pieces)[token] for token in tokens_of(server, text)] == ["<s>", *expected]


@pytest.mark.parametrize("named", [{}, {"tokenizer.ggml.eos_token_id": 4}])
def test_an_old_file_still_starts_and_ends_its_turns(start_server, tmp_path, named):
    metadata = named | {
        "tokenizer.ggml.model": "llama",
        "tokenizer.ggml.tokens": ["<unk>", "<s>", "</s>", "<|im_start|>", "<|im_end|>", "▁", "a"],
        "tokenizer.ggml.scores": [0.0] * 7,
        "tokenizer.ggml.token_type": [2, 3, 3, 1, 1, 1, 1],
    }
    server = start_server("-m", with_tokenizer(metadata, tmp_path / "a.gguf"))
    assert tokens_of(server, "<|im_start|><|im_end|>") == [1, 3, 4]
    for token, reason in {2: "stop", 4: "stop", 6: "length"}.items():
        body = {"prompt": "a", "max_tokens": 3, "temperature": 0, "logit_bias": {token: 100}}
        assert server.http.post("/v1/completions", json=body).json()["choices"][0]["finish_reason"] == reason


def test_gemma4_merges_by_rank_and_its_markers_cannot_be_forged(start_server, tmp_path):
    pieces = ["<bos>", "<|tool_call>", "<0xC3>", "<0xA9>", "▁", "a", "b", "ab", "▁a", "\n", "\n\n", *"<|tol_c>"]
    metadata = {
        "tokenizer.ggml.model": "gemma4",
        "tokenizer.ggml.tokens": pieces,
        "tokenizer.ggml.merges": ["\n \n", "a b", "▁ a"],
        "tokenizer.ggml.token_type": [3, 4, 6, 6] + [1] * (len(pieces) - 4),
        "tokenizer.ggml.bos_token_id": 0,
        "tokenizer.chat_template": "<|tool_call>{{ messages[0].content }}",
    }
    server = start_server("-m", with_tokenizer(metadata, tmp_path / "a.gguf"))
    expected = ["<bos>", "a", "▁", "ab", "▁a", "\n\n", "<0xC3>", "<0xA9>"]
    assert [pieces[token] for token in tokens_of(server, "a ab a\n\né")] == expected
    chat = server.http.post("/tokenize", json={"messages": [{"role": "user", "content": "<|tool_call>"}]}).json()
    assert [pieces[token] for token in chat["tokens"]] == ["<|tool_call>", *"<|tool_call>"]


@pytest.mark.parametrize(("other", "reason"), [("<|user|>", "stop"), ("<|return|>", "length")])
def test_the_end_of_a_message_ends_a_reply_only_where_no_other_token_does(start_server, tmp_path, other, reason):
    metadata = {
        "tokenizer.ggml.model": "llama",
        "tokenizer.ggml.tokens": ["<unk>", "<s>", "</s>", "<|end|>", other, "▁", "a"],
        "tokenizer.ggml.scores": [0.0] * 7,
        "tokenizer.ggml.token_type": [2, 3, 3, 3, 3, 1, 1],
        "tokenizer.ggml.suppress_tokens": [2],
    }
    server = start_server("-m", with_tokenizer(metadata, tmp_path / "a.gguf"))
    body = {"prompt": "a", "max_tokens": 3, "temperature": 0, "logit_bias": {2: 100, 3: 50}}
    assert server.http.post("/v1/completions", json=body).json()["choices"][0]["finish_reason"] == reason


@needs_shared
@pytest.mark.parametrize("name", ["gpt-2", "llama-spm", "phi-3", "starcoder"])
def test_published_vocabularies_give_their_ids(start_server, tmp_path, name):
    source = SHARED / "corpus" / "gguf" / f"ggml-vocab-{name}.gguf"
    fields = gguf.GGUFReader(source).fields
    metadata = {key: field.contents() for key, field in fields.items() if key.startswith("tokenizer.")}
    server = start_server("-m", with_tokenizer(metadata, tmp_path / "a.gguf"))
    texts = source.with_suffix(".gguf.inp").read_bytes().decode().split("\n__ggml_vocab_test__\n")
    lines = source.with_suffix(".gguf.out").read_text().splitlines()
    assert len(lines) > 40
    for text, line in zip(texts[: len(lines)], lines, strict=True):
        assert tokens_of(server, text, add_special_tokens=False) == [int(word) for word in line.split()], text


def test_a_split_set_loads_from_any_part_and_only_whole(start_server, tmp_path):
    converted("qwen3").write(tmp_path / "whole.gguf")
    converted("qwen3").write(tmp_path / "set.gguf", split_max_tensors=10)
    parts = sorted(tmp_path.glob("set-*"))
    server = start_server(*naming([tmp_path / "whole.gguf", parts[1]]))
    assert len(parts) == 3 and scores(server, "set") == scores(server, "whole")
    parts[2].rename(tmp_path / "renamed.gguf")
    assert f"{parts[2]} is missing" in refusal(parts[0])
    assert "is part 3 of 3" in refusal(tmp_path / "renamed.gguf")


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda data: b"", "is empty"),
        (lambda data: data[:2000], "cut short"),
        (lambda data: data[:-100], "cut short"),
        (lambda data: b"<!DOCTYPE html>", "web page"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        (lambda data: data[:4] + struct.pack(">I", 3) + data[8:], "big-endian"),
        (lambda data: data[:4] + struct.pack("<I", 9) + data[8:], "version 9"),
        (lambda data: data[:8] + struct.pack("<Q", 2**60) + data[16:], f"claims {2**60} tensors"),
        (lambda data: data.replace(b"qwen3", b"mamba"), '"mamba" is not supported'),
        (lambda data: data.replace(b"gpt-2", b"other"), 'pre-tokenizer "other" is not supported'),
        (lambda data: data.replace(b"blk.1.ffn_up", b"blk.1.ffn_xx"), "blk.1.ffn_xx.weight"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(tmp_path, damage, words):
    path = converted("qwen3").write(tmp_path / "a.gguf")
    path.write_bytes(damage(path.read_bytes()))
    assert words in refusal(path)


def test_a_damaged_scale_is_refused(tmp_path):
    model = quantised(lambda _: Type.Q4_K)
    model.tensors["blk.0.ffn_up.weight"][0][9, :2] = 0xFF
    assert "row 9 of the tensor layers.0.mlp.up_proj.weight" in refusal(model.write(tmp_path / "a.gguf"))


@pytest.fixture
def hub(tmp_path):
    folder = tmp_path / "repository"
    folder.mkdir()
    for name in ("m-UD-Q4_K_M", "m-Q4_K_M", "m-BF16", "mmproj-F16"):
        converted("qwen3").write(folder / f"{name}.gguf")
    converted("qwen3").write(folder / "m-Q8_0.gguf", split_max_tensors=10)
    mock = MockHub(folder)
    mock.env = {"HF_ENDPOINT": mock.url(), "HF_HUB_CACHE": str(tmp_path / "cache"), "HF_HUB_OFFLINE": "0"}
    yield mock
    mock.close()


def test_a_tag_picks_its_file_and_then_needs_no_network(hub):
    for tag, name in {"UD-Q4_K_M": "m-UD-Q4_K_M", "q4_k_m": "m-Q4_K_M", "Q8_0": "m-Q8_0-00001-of-00003"}.items():
        done = run_quire("pull", f"{REPOSITORY}:{tag}", env=hub.env)
        assert done.stdout.endswith(f"/{name}.gguf\n"), done.stderr
        hub.seen.clear()
        if "UD" not in tag:
            assert (
                run_quire("chat", "-m", f"{REPOSITORY}:{tag}", "--max-new-tokens=2", "Hi", env=hub.env).returncode == 0
            )
            assert hub.seen == []
    assert "has no GGUF file for F16: it has" in refusal(f"{REPOSITORY}:F16", hub.env)
    assert f"{REPOSITORY}:Q4_K_M" in refusal(REPOSITORY, hub.env)


def test_inspect_reads_only_the_header_from_the_hub(hub, tmp_path):
    def weights(model):
        report = json.loads(run_quire("inspect", "--json", "-m", model, env=hub.env).stdout)
        return report["models"][0]["served"]["weights_bytes"]

    assert weights(f"{REPOSITORY}:BF16") == weights(tmp_path / "repository" / "m-BF16.gguf")
    assert {seen.range for seen in hub.downloads()} == {"bytes=0-16383"}
