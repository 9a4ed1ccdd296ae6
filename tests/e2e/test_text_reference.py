"""The four text checkpoints against transformers' recorded outputs."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from contract import chat, complete
from harness import GPT2, SHARED, SMOLLM2, needs_shared

pytestmark = [
    needs_shared,
    pytest.mark.parametrize("model", [GPT2, "distilbert/distilgpt2", SMOLLM2, "HuggingFaceTB/SmolLM2-360M-Instruct"]),
]

NEAR_TIE = 0.001


def reference(model):
    return json.loads((SHARED / "reference" / f"{model.split('/')[1]}.json").read_text())


def assert_same_tokens(tokens, case):
    for token, expected, margin in zip(tokens, case["tokens"], case["margins"], strict=False):
        if token != expected:
            assert margin < NEAR_TIE, (tokens, case["tokens"])
            return
    assert tokens == case["tokens"]


def test_fp32_gives_the_same_tokens(start_server, model):
    server, expected = start_server("-m", model, "--precision", "fp32"), reference(model)
    for case in expected["tokenized"]:
        assert server.http.post("/tokenize", json={"prompt": case["text"]}).json()["tokens"] == case["tokens"]
    for case in expected["chats"]:
        assert (
            server.http.post("/tokenize", json={"messages": case["messages"]}).json()["tokens"] == case["prompt_tokens"]
        )

    fields = dict(max_tokens=48, return_token_ids=True)
    with ThreadPoolExecutor(16) as pool:
        replies = [pool.submit(complete, server, prompt=case["prompt"], **fields) for case in expected["completions"]]
        replies += [pool.submit(chat, server, messages=case["messages"], **fields) for case in expected["chats"]]
    for reply, case in zip(replies, expected["completions"] + expected["chats"], strict=True):
        assert_same_tokens(reply.result().choices[0].token_ids, case)


def test_int8_passes_the_accuracy_gate(start_server, model):
    server, windows = start_server("-m", model), reference(model)["scored"]
    reply = complete(server, prompt=[window["tokens"] for window in windows], echo=True, logprobs=1, max_tokens=0)
    # The alternatives come by name, so the expected tokens are named by the same server.
    names = {}
    for token in {token for window in windows for token in window["best"]}:
        names[token] = server.http.post("/detokenize", json={"tokens": [token]}).json()["prompt"]

    changes, agreements = [], []
    for choice, window in zip(reply.choices, windows, strict=True):
        scores = choice.logprobs
        changes += [
            abs(ours - theirs) for ours, theirs in zip(scores.token_logprobs[1:], window["logprobs"], strict=True)
        ]
        for top, best in zip(scores.top_logprobs[1:], window["best"], strict=True):
            agreements.append(text_of(max(top, key=top.get)) == names[best])
    change, agreement = sum(changes) / len(changes), sum(agreements) / len(agreements)
    print(f"{model}: top-1 agreement {agreement:.2%}, mean log-probability change {change:.4f}")
    assert agreement >= 0.96 and change <= 0.065


def text_of(name):
    is_partial = name.startswith("bytes:\\x")
    return (
        bytes.fromhex(name.removeprefix("bytes:").replace("\\x", "")).decode(errors="replace") if is_partial else name
    )
