"""The tiny embedding models and rerankers, and what sentence-transformers gives for them."""

import json

from harness import ROOT

POOLED_MODELS = ROOT / "tests" / "fixtures" / "embedding"
EMBEDDERS = ["bert-mean", "bert-cls", "xlmr-joined", "qwen3-last-token"]
RERANKERS = ["bert-reranker", "xlmr-reranker"]
ALL_MODELS = [f"--model={name}={POOLED_MODELS / name}" for name in EMBEDDERS + RERANKERS]
IN_FP32 = ["--precision", "fp32", "--kv-cache-mode", "fp32"]


def recorded(name):
    return json.loads((POOLED_MODELS / name / "expected.json").read_text())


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
