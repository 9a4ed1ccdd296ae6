"""What the tests of --backend board share."""

import json

from harness import TINY_MODELS, run_quire
from recordings import SENTENCE

TEXT, SPEECH = TINY_MODELS / "qwen3", TINY_MODELS / "whisper-80"
NINE_TOKENS = ["-m", SPEECH, "--wav", SENTENCE, "--language", "en", "--max-new-tokens", 9, "--json"]


def on_board(lock, attention=None):
    chosen = ["--board-attention", attention] if attention else []
    return ["--backend", "board", "--board-debug", "--board-lock", lock, *chosen]


def report_of(*arguments, status=0):
    done = run_quire(*arguments)
    assert done.returncode == status, done.stdout + done.stderr
    return json.loads(done.stdout)


def complete(server, prompt, **fields):
    body = {"prompt": prompt, "temperature": 0, "max_tokens": 8, "ignore_eos": True, "return_token_ids": True}
    return server.http.post("/v1/completions", json=body | fields)
