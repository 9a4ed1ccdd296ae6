"""Guessed tokens change no reply."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import TINY_MODELS, run_quire

pytestmark = [pytest.mark.tiny, pytest.mark.threaded]

MODEL = TINY_MODELS / "qwen3"
SCHEMA = {"type": "object", "properties": {"a_long_and_forced_key": {"type": "boolean"}}}
SCHEMA |= {"required": ["a_long_and_forced_key"], "additionalProperties": False}
SETTINGS = [
    {"temperature": 0},
    {"temperature": 0, "logprobs": 3},
    {"temperature": 0, "stop": ["e"]},
    {"temperature": 0, "max_tokens": 33},
    {"temperature": 0.3, "seed": 1, "logprobs": 1, "n": 2},
    {"temperature": 0.5, "seed": 2, "top_p": 0.7, "frequency_penalty": -0.2},
]


def choices(server, fields):
    body = {"prompt": [5, 6, 7] * 9, "max_tokens": 120, "ignore_eos": True, "return_token_ids": True}
    reply = server.http.post("/v1/completions", json=body | fields).json()
    return reply["choices"], reply["usage"]["completion_tokens"]


def streamed(server):
    body = {"prompt": [5, 6, 7] * 9, "max_tokens": 120, "temperature": 0, "logprobs": 1, "stream": True}
    lines = server.http.post("/v1/completions", json=body).text.splitlines()
    return [json.loads(line[6:])["choices"] for line in lines if line.startswith("data: {")]


@pytest.mark.parametrize("precision", ["int4", "int8", "fp32"])
@pytest.mark.parametrize("draft", [None, "qwen3", "qwen2"])
def test_replies_have_the_same_bits(shared_server, start_server, precision, draft):
    plain = shared_server("-m", MODEL, "--precision", precision, "--speculation=off")
    guessing = start_server(
        "-m", MODEL, "--precision", precision, *([f"--draft={TINY_MODELS / draft}"] if draft else [])
    )
    expected = [choices(plain, fields) for fields in SETTINGS]
    assert [choices(guessing, fields) for fields in SETTINGS] == expected
    with ThreadPoolExecutor(len(SETTINGS)) as pool:
        assert list(pool.map(lambda fields: choices(guessing, fields), SETTINGS)) == expected
    assert streamed(guessing) == streamed(plain)
    assert 0 < guessing.metric("accepted_tokens_total") <= guessing.metric("drafted_tokens_total")
    assert plain.metric("drafted_tokens_total") == 0
    guessing.wait_idle()


def test_forced_text_is_guessed(start_server):
    server = start_server("-m", MODEL)
    form = {"type": "json_schema", "json_schema": {"name": "a", "schema": SCHEMA}}
    body = {"messages": [{"role": "user", "content": "Hi"}], "temperature": 0, "response_format": form}
    reply = server.http.post("/v1/chat/completions", json=body).json()
    assert list(json.loads(reply["choices"][0]["message"]["content"])) == ["a_long_and_forced_key"]
    assert server.metric("accepted_tokens_total") > 0


def test_a_draft_counts_in_the_plan():
    def served(*more):
        return json.loads(run_quire("inspect", "--json", "-m", MODEL, *more).stdout)["models"][0]["served"]

    alone, paired = served(), served("--draft", MODEL)
    assert (paired["weights_bytes"], paired["block_bytes"]) == (2 * alone["weights_bytes"], 2 * alone["block_bytes"])


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--draft", TINY_MODELS / "whisper-80"], "is not a text model"),
        (["--draft", MODEL, "--speculation=off"], "--draft cannot be used with --speculation off"),
    ],
)
def test_a_useless_draft_is_refused(arguments, words):
    done = run_quire("chat", "-m", MODEL, *arguments, "Hi")
    assert done.returncode == 2 and words in done.stderr
