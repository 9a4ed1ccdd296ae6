"""Help, and the errors for a mistyped command line."""

import functools
import json
import re

import pytest
from harness import TINY_MODELS, run_quire
from terminal import shown_by

pytestmark = pytest.mark.tiny


@functools.cache
def help_of(*command):
    done = run_quire(*command, "--help")
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def commands():
    return re.findall(r"^  ([a-z-]+)  +[A-Z]", help_of(), re.M)


def flags_in(text):
    return re.findall(r"^  (?:-\w, )?(--[a-z-]+)", text, re.M)


def test_quire_alone_gives_help():
    done = run_quire()
    assert (done.returncode, done.stderr, done.stdout) == (0, "", help_of())
    assert {"chat", "serve", "transcribe", "compare-turns"} < set(commands())
    assert run_quire("help", "chat").stdout == help_of("chat")


def test_every_command_has_an_example_with_flags_that_it_takes():
    for command in commands():
        examples = re.findall(rf"^    (?=\S).*quire {command}\b([^&|\n]*)", help_of(command), re.M)
        assert examples, command
        assert set(re.findall(r"--[a-z-]+", " ".join(examples))) <= set(flags_in(help_of(command)))


def test_the_common_options_come_first_and_alone_with_h():
    common = flags_in(run_quire("serve", "-h").stdout)
    everything = flags_in(help_of("serve"))
    assert {"--model", "--port", "--memory-limit"} < set(common) and "--board-lock" in everything
    assert everything[: len(common)] == common and len(common) < 10


@pytest.mark.parametrize("columns", [40, 72])
def test_help_fits_the_terminal(columns):
    shown = shown_by("serve", "--help", columns=columns)
    assert shown.split() == help_of("serve").split()
    long_lines = [line for line in shown.splitlines() if len(line) > columns and len(line.split()) > 1]
    assert [line for line in long_lines if not line.startswith("    quire serve")] == []


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["ls"], "did you mean `quire list`?"),
        (["dance"], "no command 'dance'"),
        (["-m", "x", "chat"], "a command must come before -m"),
        (["serve", "--prot", "0"], "did you mean --port?"),
        (["chat", "--max-tokens=5"], "did you mean --max-new-tokens?"),
        (["chat", "--live"], "belongs to transcribe"),
        (["pull", "--nope"], "no option --nope"),
        (["pull"], "needs its MODEL"),
        (["serve", "owner/name"], "a model goes after -m"),
        (["serve", "--port"], "--port needs a value"),
        (["completion", "csh"], "not one of bash, zsh, fish"),
    ],
)
def test_a_mistake_is_explained(arguments, words):
    done = run_quire(*arguments)
    assert (done.returncode, done.stdout) == (2, "") and words in done.stderr, done.stderr


def test_the_value_of_a_mistyped_flag_is_not_repeated():
    message = run_quire("serve", "--api-kye=hunter2").stderr
    assert "--api-key" in message and "hunter2" not in message


def test_inspect_names_a_folder_as_serve_does():
    config = TINY_MODELS / "gpt2" / "config.json"
    report = json.loads(run_quire("inspect", "-m", TINY_MODELS / "qwen2", "-m", config, "--json").stdout)
    assert [model["name"] for model in report["models"]] == ["qwen2", str(config)]
