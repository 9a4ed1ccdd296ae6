"""The progress of downloading and loading."""

import re

import pytest
from harness import BINARY, TINY_MODELS, run_quire
from mock_hub import REPOSITORY, MockHub
from terminal import Terminal, shown_by

pytestmark = pytest.mark.tiny

CHAT = ("chat", "-m", f"tiny={TINY_MODELS / 'qwen3'}", "--max-new-tokens", 1, "Hi")
ERASE_LINE = "\r\x1b[K"


def percentages(shown, label):
    return [int(figure) for figure in re.findall(rf"\] +(\d+)%[^\r]* {label}\r", shown)]


def assert_fills(figures):
    assert figures == sorted(figures) and (figures[0], figures[-1]) == (0, 100), figures


@pytest.mark.parametrize("precision", ["int8", "int4", "fp32"])
def test_packing_fills_a_bar_that_is_then_erased(precision):
    shown = shown_by(*CHAT, "--precision", precision)
    assert_fills(percentages(shown, "loading tiny"))
    assert "%" not in shown.rpartition(ERASE_LINE)[2]


def test_the_bar_keeps_to_one_row():
    bars = [text for text in shown_by(*CHAT, columns=30).split(ERASE_LINE) if "%" in text]
    assert {len(bar) for bar in bars} == {29}


def test_each_model_of_a_server_has_its_bar():
    fixtures = ["models/whisper-80", "models/qwen3-moe", "gguf/phi3.gguf", "parakeet/english", "embedding/bert-cls"]
    models = [f"--model=m{number}={TINY_MODELS.parent / name}" for number, name in enumerate(fixtures)]
    with Terminal([BINARY, "serve", "--port", 0, *models]) as server:
        server.expect("ready on")
    for number in range(len(fixtures)):
        assert_fills(percentages(server.shown.decode(), f"loading m{number}"))


def test_a_download_has_the_same_bar(tmp_path):
    hub = MockHub(TINY_MODELS / "gpt2")
    env = {"HF_HUB_CACHE": str(tmp_path), "HF_ENDPOINT": hub.url(), "HF_HUB_OFFLINE": "", "no_proxy": "127.0.0.1"}
    try:
        shown = shown_by("pull", REPOSITORY, env=env, columns=120)
    finally:
        hub.close()
    assert_fills(percentages(shown, f"{REPOSITORY}/model.safetensors"))


@pytest.mark.parametrize("env", [{"QUIRE_LOG_FORMAT": "json"}, {"QUIRE_LOG_LEVEL": "warning"}, {"TERM": "dumb"}])
def test_there_is_no_bar_where_it_would_be_in_the_way(env):
    assert "\x1b" not in shown_by(*CHAT, env=env)


def test_a_log_that_is_no_terminal_gets_no_control_characters():
    assert "\x1b" not in run_quire(*CHAT).stderr
