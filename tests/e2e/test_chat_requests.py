"""What a chat takes from its model's defaults, from other servers' habits and from a pipe."""

import json
import os
import pty
import subprocess

import pytest
from harness import BINARY, TINY_MODELS, run_quire
from scripted_model import TURNS, prompt_of, system, user, with_template

pytestmark = pytest.mark.tiny

CHAT, COMPLETIONS = "/v1/chat/completions", "/v1/completions"
QUESTIONS = {CHAT: {"messages": [user("Hello")]}, COMPLETIONS: {"prompt": "Hello"}}
SAMPLING = {"temperature": 1.7, "top_p": 0.9, "top_k": 9, "min_p": 0.02, "repetition_penalty": 1.4}
NEUTRAL = {"temperature": 1, "top_p": 1, "top_k": 0, "min_p": 0, "repetition_penalty": 1}
TINY = ("-m", TINY_MODELS / "qwen3", "--max-new-tokens", 12)


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    folder = tmp_path_factory.mktemp("defaults")
    checkpoints = {
        "bare": {},
        "tuned": SAMPLING | {"do_sample": True},
        "greedy": {"do_sample": False, "temperature": 1.5},
        "odd": {"temperature": "hot", "top_k": None},
    }
    tables = [
        f'[[model]]\nname = "{name}"\nsource = "{with_template(folder / name, TURNS, settings)}"\n'
        for name, settings in checkpoints.items()
    ]
    own = f'[[model]]\nname = "own"\nsource = "{folder / "tuned"}"\ntop_k = 2\nsystem_prompt = "Be kind."\n'
    (folder / "quire.toml").write_text("".join(tables))
    (folder / "own.toml").write_text(own)
    return folder / "quire.toml"


@pytest.fixture(scope="module")
def server(shared_server, config):
    return shared_server("--config", config)


def post(server, route, **fields):
    return server.http.post(route, json={"model": "bare", "seed": 1, "ignore_eos": True} | QUESTIONS[route] | fields)


def tokens(server, route, **fields):
    reply = post(server, route, return_token_ids=True, **fields)
    assert reply.status_code == 200, reply.text
    return reply.json()["choices"][0]["token_ids"]


@pytest.mark.parametrize("route", QUESTIONS)
def test_a_checkpoints_defaults_are_used_where_the_request_is_silent(server, route):
    def draw(model, **fields):
        return tokens(server, route, model=model, max_tokens=40, **fields)

    assert draw("tuned") == draw("bare", **SAMPLING) != draw("bare")
    assert draw("tuned", **NEUTRAL) == draw("odd") == draw("bare")
    assert draw("tuned", top_k=3) == draw("bare", **SAMPLING | {"top_k": 3})
    assert draw("greedy") == draw("bare", temperature=0)
    assert "temperature in" in server.log()


def test_a_models_table_beats_its_checkpoint(server, start_server, config):
    own = start_server("--config", config.with_name("own.toml"))
    assert tokens(own, COMPLETIONS, model="own") == tokens(server, COMPLETIONS, **SAMPLING | {"top_k": 2})
    assert prompt_of(own, "own", [user("Hi")]) == prompt_of(server, "bare", [system("Be kind."), user("Hi")])
    assert "kind" not in prompt_of(own, "own", [system("Be brief."), user("Hi")])

    expected = post(own, CHAT, model="own", max_tokens=12, ignore_eos=False).json()["choices"][0]["message"]
    command = [BINARY, "chat", "--config", config.with_name("own.toml"), "--seed=1", "--max-new-tokens=12", "Hello"]
    done = subprocess.run(command, input=b"", capture_output=True, timeout=300)
    assert done.stdout.decode() == expected["content"] + "\n"


@pytest.mark.parametrize("limit", [-1, 0, None, "inf", 2**31, 2**63, 10**30, 1e9, 1e300])
def test_the_ways_to_say_no_limit(server, limit):
    usage = post(server, CHAT, max_tokens=limit).json()["usage"]
    assert usage["total_tokens"] == 512
    if limit:
        assert post(server, COMPLETIONS, max_tokens=limit).json()["usage"]["total_tokens"] == 512


@pytest.mark.parametrize("name", ["n_predict", "num_predict", "max_new_tokens", "max_output_tokens"])
def test_other_servers_names_for_the_limit(server, name):
    assert len(tokens(server, CHAT, **{name: 3})) == 3
    assert len(tokens(server, CHAT, max_tokens=2, **{name: -1})) == 2


@pytest.mark.parametrize(
    ("escaped", "read"),
    [
        (r"Say hi \ud83d", "Say hi \ufffd"),
        (r"\uDE00\ud83d\ud83d\ude00\ud83d\n", "\ufffd\ufffd😀\ufffd\n"),
        (r"\\ud83d\\\ud83d", "\\ud83d\\\ufffd"),
    ],
)
def test_half_of_a_surrogate_pair_is_a_replacement_character(server, escaped, read):
    reply = server.http.post("/tokenize", content=f'{{"prompt": "{escaped}"}}')
    assert reply.json() == server.http.post("/tokenize", json={"prompt": read}).json()
    body = json.dumps({"messages": [user("TEXT")], "max_tokens": 1}).replace("TEXT", escaped)
    assert server.http.post(CHAT, content=body).status_code == 200


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"moderation": {"model": "omni-moderation-latest"}}, "moderation"),
        ({"verbosity": "loud"}, "verbosity"),
        ({"messages": [{"role": "assistant", "audio": {"id": "a"}}, user("Hi")]}, "messages[0].audio"),
    ],
)
def test_a_field_that_cannot_be_honoured_is_refused_by_name(server, fields, named):
    assert post(server, CHAT, max_tokens=1, **fields).json()["error"]["param"] == named


def test_verbosity_is_told_to_the_model(server):
    usual, low, medium = (prompt_of(server, "bare", [user("Hi")], verbosity=level) for level in (None, "low", "medium"))
    assert "brief" in low
    assert medium == usual


def piped(data, *arguments):
    return subprocess.run([BINARY, "chat", *map(str, TINY), *arguments], input=data, capture_output=True, timeout=300)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_piped_input_is_part_of_the_message(encoding):
    saved = "café\r\ntea\r\n".encode(encoding)
    assert piped(saved, "What?").stdout == piped(b"", "café\ntea\n\nWhat?").stdout != piped(b"", "What?").stdout
    assert piped(saved).stdout == piped("café\ntea\n".encode()).stdout


@pytest.mark.parametrize(
    ("text", "cause"), [("a\0b", "not text"), ("a" * (5 << 20), "4 MiB"), ("a " * 2000, "context")], ids=range(3)
)
def test_piped_input_that_cannot_be_used_is_an_error(text, cause):
    done = run_quire("chat", *TINY, "What?", stdin=text)
    assert (done.returncode, done.stdout) == (1, "")
    assert cause in done.stderr


def test_a_terminal_is_not_waited_for():
    controller, terminal = pty.openpty()
    done = subprocess.run([BINARY, "chat", *map(str, TINY), "What?"], stdin=terminal, capture_output=True, timeout=60)
    os.close(controller)
    os.close(terminal)
    assert done.stdout == piped(b"", "What?").stdout


def test_quires_own_tool_prompt_is_sampled_coolly_unless_a_temperature_is_given(server):
    def draw(model, **fields):
        tools = [{"type": "function", "function": {"name": "f"}}]
        return tokens(server, CHAT, model=model, max_tokens=40, tools=tools, **fields)

    assert draw("bare") == draw("bare", temperature=0.2) != draw("bare", temperature=1)
    assert draw("tuned") == draw("bare", **SAMPLING)


def test_a_fallback_temperature_yields_to_the_models_and_the_requests(server):
    assert tokens(server, CHAT, fallback_temperature=0) == tokens(server, CHAT, temperature=0) != tokens(server, CHAT)
    assert tokens(server, CHAT, fallback_temperature=0, temperature=1) == tokens(server, CHAT)
    assert tokens(server, CHAT, fallback_temperature=0, model="tuned") == tokens(server, CHAT, model="tuned")
