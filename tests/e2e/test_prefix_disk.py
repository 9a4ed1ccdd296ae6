"""--prefix-cache-dir."""

import shutil
import stat

import pytest
from completions import random_prompt
from harness import TINY_MODELS, run_quire

pytestmark = [pytest.mark.tiny, pytest.mark.threaded]

# Full blocks alone, with a window, and with recurrent state.
MODELS = ["qwen3", "gemma3", "qwen3.5"]
NAMED = [f"--model={TINY_MODELS / model}" for model in MODELS]
PROMPT = random_prompt(300, 1)


def ask(server, model, key="first", prompt=PROMPT):
    """The tokens that were cached, and the reply's log-probabilities."""
    body = {"model": model, "prompt": prompt, "max_tokens": 6, "temperature": 0, "logprobs": 1, "ignore_eos": True}
    reply = server.http.post("/v1/completions", json=body, headers={"Authorization": f"Bearer {key}"}).json()
    return reply["usage"]["prompt_tokens_details"]["cached_tokens"], reply["choices"][0]["logprobs"]


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "prefixes"


def block_files(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


def test_a_prefix_survives_a_restart_for_its_own_key_and_damage_is_a_miss(start_server, folder):
    server = start_server(*NAMED, "--prefix-cache-dir", folder, "--api-key=first", "--api-key=second")
    cold = {model: ask(server, model) for model in MODELS}
    assert {cached for cached, _ in cold.values()} == {0}
    server.stop()
    assert {stat.S_IMODE(path.stat().st_mode) for path in [folder, *folder.rglob("*")]} == {0o700, 0o600}

    swapped_keys = [*NAMED, "--prefix-cache-dir", folder, "--api-key=second", "--api-key=first"]
    server = start_server(*swapped_keys)
    files = block_files(folder)
    for model, tokens in zip(MODELS, [288, 256, 256], strict=True):
        assert ask(server, model) == (tokens, cold[model][1])
        assert server.metric("restored_tokens_total", model=model) == tokens
        assert ask(server, model, key="second") == cold[model]
    server.stop()

    contents = [path.read_bytes() for path in files]
    for index, (path, data) in enumerate(zip(files, contents, strict=True)):
        flipped = data[:100] + bytes([data[100] ^ 1]) + data[101:]
        path.write_bytes([flipped, data[:-1], contents[index - 1], b""][index % 4])
    server = start_server(*swapped_keys)
    assert {model: ask(server, model) for model in MODELS} == cold
    assert "is damaged" in server.log()


def test_a_prefix_survives_a_swap_but_not_a_change_of_the_model(start_server, folder, tmp_path):
    model = shutil.copytree(TINY_MODELS / "qwen3", tmp_path / "m")
    server = start_server("-m", model, "--prefix-cache-dir", folder)

    def swap():
        assert server.http.delete("/admin/models/m").status_code == 200
        assert server.http.put("/admin/models/m").status_code == 200

    _, reply = ask(server, "m")
    swap()
    assert ask(server, "m") == (288, reply)
    weights = model / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-64] + bytes(64))
    swap()
    assert ask(server, "m")[0] == 0


def test_the_folder_is_bounded_keeps_a_prompts_start_and_touches_nothing_else(start_server, folder):
    (folder / "quire-prefixes").mkdir(parents=True)
    others = {folder / "notes.txt", folder / "quire-prefixes/notes.txt"}
    for path in others:
        path.write_text("mine")
    arguments = ["-m", TINY_MODELS / "qwen3", "--prefix-cache-dir", folder, "--prefix-cache-dir-size=64KiB"]
    server = start_server(*arguments)
    ask(server, "qwen3", prompt=random_prompt(300, 2))
    ask(server, "qwen3")
    assert "another process is using" in start_server(*arguments).log()
    server.stop()
    kept = set(block_files(folder)) - others
    assert all(path.exists() for path in others)
    assert 0 < len(kept) < 9 and sum(path.stat().st_size for path in kept) <= 64 * 1024
    assert ask(start_server(*arguments), "qwen3")[0] == 32 * len(kept)


def test_a_folder_that_cannot_be_used_is_refused(tmp_path):
    (tmp_path / "file").touch()
    for more, cause in [([], "--prefix-cache-dir: cannot use"), (["--prefix-cache=0"], "--prefix-cache 0")]:
        done = run_quire("serve", "--port=0", NAMED[0], "--prefix-cache-dir", tmp_path / "file", *more)
        assert done.returncode == 2 and cause in done.stderr
