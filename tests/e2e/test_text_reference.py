"""Real text checkpoints against transformers' recorded outputs."""

from concurrent.futures import ThreadPoolExecutor

from contract import chat, complete
from references import assert_same_tokens, read_reference, references

pytestmark = references(
    own=["gpt2", "SmolLM2-135M-Instruct"],
    extra=["gpt2", "distilgpt2", "SmolLM2-135M-Instruct", "SmolLM2-360M-Instruct"],
)


def test_fp32_gives_the_same_tokens(start_server, path):
    expected = read_reference(path)
    server = start_server("-m", expected["model"], "--precision", "fp32")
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
    tokens = [reply.result().choices[0].token_ids for reply in replies]
    assert_same_tokens(tokens, expected["completions"] + expected["chats"])


def accuracy(start_server, path, precision):
    """The share of positions with the same best token, and the mean change of the true token's log-probability."""
    expected = read_reference(path)
    model, windows = expected["model"], expected["scored"]
    server = start_server("-m", model, "--precision", precision)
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
    return agreement, change


def test_int8_passes_the_accuracy_gate(start_server, path):
    agreement, change = accuracy(start_server, path, "int8")
    assert agreement >= 0.96 and change <= 0.065


def test_int4_stays_close_even_on_small_models(start_server, path):
    agreement, change = accuracy(start_server, path, "int4")
    assert agreement >= 0.8 and change <= 0.3


def text_of(name):
    is_partial = name.startswith("bytes:\\x")
    return (
        bytes.fromhex(name.removeprefix("bytes:").replace("\\x", "")).decode(errors="replace") if is_partial else name
    )
