"""Loading embedding models and rerankers: their files, the hub, the cache of packed weights, and the board."""

from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from boards import on_board
from changed_models import changed_copy
from harness import run_quire
from memory_use import inspect
from mock_hub import REPOSITORY, MockHub
from pooled_models import ALL_MODELS, EMBEDDERS, POOLED_MODELS, RERANKERS, answer, recorded, vectors
from recordings import SENTENCE

pytestmark = pytest.mark.tiny

POOLING, DENSE = "1_Pooling/config.json", "2_Dense/config.json"
TRANSFORMER, SETTINGS = "sentence_bert_config.json", "config_sentence_transformers.json"


def files_in(folder):
    paths = [path for path in folder.rglob("*") if path.is_file() and path.name != "expected.json"]
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


def with_module(index, **members):
    return lambda listed: [module | members if at == index else module for at, module in enumerate(listed)]


REFUSED = [
    ("bert-mean", "modules.json", None, "needs sentence-transformers' modules.json"),
    ("bert-mean", "modules.json", lambda listed: {"0": listed}, "must hold a list"),
    ("bert-mean", "modules.json", with_module(2, type="sentence_transformers.models.LayerNorm"), "LayerNorm"),
    ("bert-mean", "modules.json", with_module(0, type="custom_st.Transformer"), "custom_st.Transformer"),
    ("bert-mean", "modules.json", with_module(1, path="../1_Pooling"), "not a folder within the model"),
    ("bert-mean", POOLING, None, "1_Pooling/config.json is missing"),
    ("bert-mean", POOLING, {"pooling_mode": "median"}, 'pooling_mode "median"'),
    ("bert-mean", POOLING, {"word_embedding_dimension": 384}, "Pooling module is for 384"),
    ("bert-mean", "config.json", {"position_embedding_type": "alibi"}, 'position_embedding_type "alibi"'),
    ("bert-mean", "config.json", {"is_decoder": True}, "is_decoder"),
    ("bert-mean", "config.json", {"auto_map": {"AutoModel": "own.Model"}}, "auto_map"),
    ("bert-mean", "config.json", {"architectures": ["BertForTokenClassification"]}, "BertForTokenClassification"),
    ("bert-mean", "config.json", {"hidden_size": 512}, "at most 128"),
    ("bert-mean", TRANSFORMER, {"query_length": 32}, "query_length 32"),
    ("bert-mean", TRANSFORMER, {"modality_config": {"message": {"method": "forward"}}}, "message"),
    ("bert-mean", SETTINGS, {"truncate_dim": 16}, "truncate_dim 16"),
    ("bert-mean", SETTINGS, {"model_type": "SparseEncoder"}, "SparseEncoder"),
    ("bert-mean", SETTINGS, {"default_prompt_name": "title"}, "not among the prompts"),
    ("bert-cls", DENSE, {"activation_function": "torch.nn.modules.activation.ReLU"}, "ReLU"),
    ("bert-cls", DENSE, {"use_residual": True}, "use_residual"),
    ("bert-cls", DENSE, {"in_features": 8}, "takes 8 features, and is given 52"),
    ("qwen3-last-token", POOLING, {"pooling_mode": "mean"}, "only lasttoken"),
    ("qwen3-last-token", "config.json", {"is_causal": False}, "is_causal"),
    ("bert-reranker", "config.json", {"id2label": {"0": "no", "1": "yes"}}, "has 2 labels"),
    ("xlmr-reranker", SETTINGS, {"activation_fn": "torch.nn.modules.activation.Tanh"}, "Tanh"),
    ("xlmr-reranker", "config.json", {"pad_token_id": 129}, "leaves no position"),
]


def test_what_cannot_be_followed_is_refused_by_name(tmp_path):
    folders = [
        changed_copy(POOLED_MODELS / name, tmp_path / str(at), change, file)
        for at, (name, file, change, _) in enumerate(REFUSED)
    ]
    models = inspect(*(f"--model={folder}" for folder in folders))["models"]
    for model, (*_, words) in zip(models, REFUSED, strict=True):
        assert words in model["unavailable"].get("served", "")


def test_a_layer_that_the_config_lacks_stops_the_load(tmp_path):
    folder = changed_copy(POOLED_MODELS / "bert-mean", tmp_path / "model", {"num_hidden_layers": 1})
    done = run_quire("serve", "--port", 0, "--model", folder)
    assert done.returncode == 1 and "encoder.layer.1." in done.stderr


def test_inspect_gives_each_kind_and_what_serve_then_holds(shared_server):
    report, server = inspect(*ALL_MODELS, "--threads", 1), shared_server(*ALL_MODELS, "--threads", 1)
    assert report["fits"] and not report["served"]["failed_open"]
    for model in report["models"]:
        name, served = model["name"], model["served"]
        assert served["kind"] == ("rerank" if name in RERANKERS else "embedding")
        assert served["max_model_len"] == recorded(name)["limit"]
        assert (model["kv_bytes"] > 0) == (served["block_bytes"] > 0) == (name == "qwen3-last-token")
        assert served["weights_bytes"] == server.metric("memory_bytes", kind="weights", model=name)
    assert "bert-mean: takes nothing of the pool; max_model_len is 100" in run_quire("inspect", *ALL_MODELS).stdout


def test_packed_weights_threads_and_int4_change_no_bit(shared_server, start_server, tmp_path):
    def outputs(server):
        found = [vectors(server, name, recorded(name)["texts"], truncate=True) for name in EMBEDDERS]
        return found + [
            answer(server, "/rerank", model=name, query="a", documents=["b"])["results"] for name in RERANKERS
        ]

    expected = outputs(shared_server(*ALL_MODELS, "--threads", 1))
    env = {"XDG_CACHE_HOME": str(tmp_path), "QUIRE_WEIGHT_CACHE": "1GiB"}
    for how in "packed", "restored from the cache":
        server = start_server(*ALL_MODELS, "--precision", "int4", "--log-level", "debug", "--threads", 2, env=env)
        assert server.log().count(f"int8 weights, {how}") == len(ALL_MODELS)
        assert outputs(server) == expected


@pytest.mark.parametrize("name", ["bert-cls", "qwen3-last-token", "xlmr-reranker"])
def test_the_hub_gives_the_kind_before_the_weights_and_then_every_file(name, tmp_path):
    with closing(MockHub(tmp_path)) as hub:
        hub.files = files_in(POOLED_MODELS / name)
        env = {"HF_HUB_CACHE": str(tmp_path), "HF_ENDPOINT": hub.url(), "HF_HUB_OFFLINE": "", "no_proxy": "127.0.0.1"}
        env |= {"HF_HUB_DISABLE_IMPLICIT_TOKEN": "1"}
        assert (
            inspect("--model", REPOSITORY, env=env)["models"][0]["served"]["max_model_len"] == recorded(name)["limit"]
        )
        assert all(seen.range for seen in hub.downloads())
        snapshot = Path(run_quire("pull", REPOSITORY, env=env).stdout.strip())
        assert files_in(snapshot) == hub.files
        hub.seen.clear()
        assert run_quire("pull", REPOSITORY, env=env).returncode == 0
        assert hub.seen == []


@pytest.mark.parametrize("attention", ["host", "device"])
def test_the_board_gives_the_references_vectors(start_server, tmp_path, attention):
    server = start_server(*ALL_MODELS, *on_board(tmp_path / "lock", attention))
    for name in EMBEDDERS:
        expected = recorded(name)
        ours = vectors(server, name, expected["texts"], truncate=True)
        np.testing.assert_allclose(ours, expected["vectors"], atol=0.005 * np.abs(expected["vectors"]).max())


@pytest.mark.parametrize("command", ["validate", "profile"])
def test_the_checks_of_whisper_refuse_other_kinds(command, tmp_path):
    done = run_quire(command, "-m", f"tiny={POOLED_MODELS / 'bert-mean'}", "--wav", SENTENCE)
    assert done.returncode == 2 and "needs a Whisper model, and tiny is an embedding model" in done.stderr
