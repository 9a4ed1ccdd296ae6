"""The forms in which a tokenizer is saved, from a folder. The tests in tests/text/tokenizer have the details."""

import json
import shutil

import pytest
from changed_models import change_json
from harness import ROOT, TINY_MODELS, run_quire

pytestmark = pytest.mark.tiny

TOKENIZERS = ROOT / "tests/fixtures/text"


def model_with(tokenizer, tmp_path):
    folder = shutil.copytree(TINY_MODELS / "gpt2", tmp_path / "model", ignore=shutil.ignore_patterns("tokenizer*"))
    return shutil.copytree(TOKENIZERS / tokenizer, folder, dirs_exist_ok=True)


@pytest.mark.parametrize("tokenizer", ["format2/unknown", "format2/bytes", "vocabulary/gpt2", "vocabulary/qwen2"])
def test_the_ids_are_those_of_its_makers_library(start_server, tmp_path, tokenizer):
    folder = model_with(tokenizer, tmp_path)
    assert run_quire("inspect", "-m", folder).returncode == 0
    server = start_server("-m", f"m={folder}")
    for case in json.loads((folder / "expected.json").read_text())[1:4]:
        reply = server.http.post("/tokenize", json={"model": "m", "prompt": case["text"]})
        assert reply.json()["tokens"] == case["tokens"]


@pytest.mark.parametrize(
    ("tokenizer", "file", "change", "named"),
    [
        ("format2/bytes", "tokenizer.json", {"version": "3.0"}, 'version is "3.0"'),
        ("vocabulary/gpt2", "tokenizer_config.json", {"tokenizer_class": "CLIPTokenizer"}, "CLIPTokenizer"),
    ],
)
def test_inspect_and_a_load_refuse_alike(tmp_path, tokenizer, file, change, named):
    folder = model_with(tokenizer, tmp_path)
    change_json(folder / file, change)
    done = run_quire("chat", "-m", folder, "--max-new-tokens", 1, "Hello")
    assert done.returncode == 1 and named in done.stderr
    assert named in " ".join(run_quire("inspect", "-m", folder).stdout.split())
