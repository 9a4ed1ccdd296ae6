"""The tiny embedding models and rerankers, and what sentence-transformers gives for them."""

import json
import shutil

from harness import ROOT

POOLED_MODELS = ROOT / "tests" / "fixtures" / "embedding"
EMBEDDERS = ["bert-mean", "bert-cls", "xlmr-joined", "qwen3-last-token"]
RERANKERS = ["bert-reranker", "xlmr-reranker"]
ALL_MODELS = [f"--model={name}={POOLED_MODELS / name}" for name in EMBEDDERS + RERANKERS]
IN_FP32 = ["--precision", "fp32", "--kv-cache-mode", "fp32"]


def recorded(name):
    return json.loads((POOLED_MODELS / name / "expected.json").read_text())


def changed_copy(name, folder, file, change):
    """A copy of a model in which a JSON file has these members too, or is what a function makes of it, or is gone."""
    shutil.copytree(POOLED_MODELS / name, folder)
    path = folder / file
    if change is None:
        path.unlink()
        return folder
    value = json.loads(path.read_text()) if path.exists() else {}
    path.write_text(json.dumps(change(value) if callable(change) else value | change))
    return folder


def answer(server, path, **body):
    reply = server.http.post(path, json=body)
    assert reply.status_code == 200, reply.text
    return reply.json()


def refusal(server, path, **body):
    reply = server.http.post(path, json=body)
    assert reply.status_code == 400, reply.text
    return reply.json()["error"]


def vectors(server, model, texts, **fields):
    return [item["embedding"] for item in answer(server, "/v1/embeddings", model=model, input=texts, **fields)["data"]]
