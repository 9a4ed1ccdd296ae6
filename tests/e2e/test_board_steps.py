"""--board-attention device, and the board's integer formats. The checkpoints are tiny, since lavapipe is slow."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from boards import NINE_TOKENS, SPEECH, TEXT, complete, on_board, report_of
from gguf import GGMLQuantizationType as Type
from gguf_files import quantised
from harness import TINY_MODELS, naming, run_quire, wait_until
from recordings import SENTENCE

DENSE = ["gpt2", "gpt2-layer-scaled", "bigcode-mha", "bigcode-mqa", "llama-bias-linear", "llama3-modern", "mistral"]
DENSE += ["qwen2", "qwen3", "phi3", "granite", "smollm3", "gemma3", "gemma4-e", "gemma4-unified", "ministral3-fp8"]
MODELS = [*naming(TINY_MODELS / name for name in [*DENSE, SPEECH.name, "whisper-en"]), "--speculation=off"]
PROMPTS = [[(at * at) % 250 for at in range(length)] + [5, 6, 7] * 4 for length in (3, 75, 140, 330)]
PENALTIES = {"repetition_penalty": 1.3, "frequency_penalty": 0.4, "presence_penalty": -0.6, "logit_bias": {"9": 3}}


@pytest.fixture(scope="module")
def server(shared_server, tmp_path_factory):
    return shared_server(*MODELS, *on_board(tmp_path_factory.mktemp("board") / "lock", "device"))


@pytest.fixture(scope="module")
def cpu(shared_server):
    return shared_server(*MODELS, "--precision=fp32")


@pytest.fixture
def on_device(tmp_path):
    """The arguments for a server of its own."""
    locks = iter(range(100))
    return lambda: on_board(tmp_path / f"{next(locks)}.lock", "device")


def traffic_of(server, work):
    """The submissions, and the bytes that were read back."""
    names = ("board_submissions_total", "board_downloaded_bytes_total")
    before = [server.metric(name) for name in names]
    work()
    return [server.metric(name) - earlier for name, earlier in zip(names, before, strict=True)]


def choices(server, prompt, **fields):
    reply = complete(server, prompt, **fields)
    assert reply.status_code == 200, reply.text
    return reply.json()["choices"]


@pytest.mark.parametrize("family", DENSE)
def test_a_dense_family_gives_the_scores_of_transformers_in_two_submissions_a_step(server, family):
    for case in json.loads((TINY_MODELS / family / "expected.json").read_text())["cases"]:
        asked = {"model": family, "max_tokens": len(case["tokens"])}
        scored = choices(server, case["prompt_tokens"], echo=True, logprobs=0, **asked)[0]
        expected = case["prompt_logprobs"] + case["logprobs"]
        assert scored["logprobs"]["token_logprobs"][1:] == pytest.approx(expected, abs=0.05)
        assert choices(server, case["prompt_tokens"], **asked)[0]["token_ids"] == case["tokens"]
    submissions, read_back = traffic_of(server, lambda: choices(server, [1, 2], model=family, max_tokens=20))
    assert 20 <= submissions <= 24 and read_back < 20 * 1024


@pytest.mark.parametrize("fields", [{}, {"logprobs": 5}, PENALTIES, PENALTIES | {"logprobs": 5}])
def test_greedy_rows_are_chosen_as_on_the_cpu_from_under_a_kibibyte(server, cpu, fields):
    asked = {"model": "gemma4-e", "max_tokens": 20} | fields
    ours, theirs = (choices(each, PROMPTS[0], **asked)[0] for each in (server, cpu))
    assert ours["token_ids"] == theirs["token_ids"]
    if "logprobs" in fields:
        for one, other in zip(*(reply["logprobs"]["top_logprobs"] for reply in (ours, theirs)), strict=True):
            assert sorted(one.values()) == pytest.approx(sorted(other.values()), abs=0.03)
    submissions, read_back = traffic_of(server, lambda: choices(server, PROMPTS[0], **asked))
    assert submissions <= 2 * 20 and read_back < 20 * 1024


def test_a_crowd_of_greedy_rows_is_still_two_submissions_a_step(server):
    prompts = [[token] for token in range(40)]
    steps = server.metric("step_duration_seconds_count", model="qwen3")
    submissions, _ = traffic_of(server, lambda: choices(server, prompts, model="qwen3", logprobs=0))
    assert submissions <= 2 * (server.metric("step_duration_seconds_count", model="qwen3") - steps)


def test_rows_that_need_every_score_have_the_same_bits_beside_those_that_do_not(server, cpu):
    schema = {"type": "json_schema", "json_schema": {"name": "a", "schema": {"enum": ["north", "south"]}}}
    kinds = [{"temperature": 0.9, "seed": 3, "n": 3}, {"response_format": schema, "ignore_eos": False}, {}, PENALTIES]

    def ask(kind, of=server):
        return choices(of, PROMPTS[0], model="qwen3", logprobs=1, **kind)

    alone = [ask(kind) for kind in kinds]
    with ThreadPoolExecutor(5 * len(kinds)) as pool:
        assert list(pool.map(ask, 5 * kinds)) == 5 * alone
    assert [reply[0]["token_ids"] for reply in alone] == [ask(kind, cpu)[0]["token_ids"] for kind in kinds]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("qwen3", ["--precision=int8", "--kv-cache-mode=fp16"]),
        ("gemma3", ["--board-shaders=baseline"]),
        ("phi3", []),
    ],
)
def test_replies_have_the_same_bits_batched_cached_preempted_and_guessed(start_server, on_device, name, options):
    model = ["-m", TINY_MODELS / name, *options]

    def reply(server, prompt):
        return choices(server, prompt, max_tokens=40, logprobs=1, **(PENALTIES if len(prompt) < 100 else {}))

    busy = start_server(*model, *on_device(), f"--draft={TINY_MODELS / 'gemma3'}")
    alone = [reply(busy, prompt) for prompt in PROMPTS]
    assert complete(busy, PROMPTS[-1]).json()["usage"]["prompt_tokens_details"]["cached_tokens"] >= 288
    assert [reply(busy, prompt) for prompt in PROMPTS] == alone
    assert busy.metric("drafted_tokens_total") > 0

    tight = start_server(*model, *on_device(), "--speculation=off", "--prefix-cache=0")
    inspected = report_of("inspect", "--json", "-m", TINY_MODELS / name, "--max-tokens=390", *kv_mode_in(options))
    tight.http.put("/admin/pool", json={"kv_budget": inspected["models"][0]["served"]["kv_bytes"]})
    with ThreadPoolExecutor(2 * len(PROMPTS)) as pool:
        assert list(pool.map(reply, [tight] * 2 * len(PROMPTS), 2 * PROMPTS)) == 2 * alone
    tight.wait_idle()


def kv_mode_in(options):
    return [option for option in options if option.startswith("--kv-cache-mode")] or ["--kv-cache-mode=fp32"]


def test_the_kv_pool_lies_in_what_the_models_leave_of_the_boards(start_server, on_device):
    sizing = ["-m", TEXT, "--backend=board", "--board-attention=device"]
    inspected = report_of("inspect", *sizing, "--json")
    loaded, block = inspected["served"]["board"]["used_bytes"], inspected["models"][0]["served"]["block_bytes"]
    assert report_of("inspect", *sizing, "--max-tokens=50000", "--json")["models"][0]["advised_kv_cache_mode"] == "fp16"
    refused = run_quire("chat", "Hi", "-m", TEXT, *on_device(), f"--board-pool={loaded + block}")
    assert refused.returncode == 1 and "the K and V of one request" in refused.stderr

    server = start_server("-m", TEXT, *on_device(), f"--board-pool={loaded + 6 * block}", "--speculation=off")
    for budget in ("1GiB", "none", "auto"):
        assert server.http.put("/admin/pool", json={"kv_budget": budget}).json()["budget_bytes"] == 6 * block
    assert complete(server, PROMPTS[-1]).status_code == 400

    # Each starts in one block and ends in three.
    prompts = [[token] * 20 for token in range(6)]
    alone = [choices(server, prompt, max_tokens=70, logprobs=0)[0]["logprobs"] for prompt in prompts]
    assert [choice["logprobs"] for choice in choices(server, prompts, max_tokens=70, logprobs=0)] == alone
    assert server.metric("preemptions_total") > 0
    assert server.metric("board_pool_used_bytes") == loaded + 6 * block

    server.http.put("/admin/pool", json={"kv_budget": 3 * block})
    wait_until(lambda: server.metric("board_pool_used_bytes") == loaded + 3 * block, "the blocks to be given back")
    assert choices(server, prompts[0], max_tokens=70, logprobs=0)[0]["logprobs"] == alone[0]


@pytest.mark.parametrize(
    ("model", "fields"),
    [
        (SPEECH.name, {"timestamp_granularities[]": "word"}),
        (SPEECH.name, {"language": "en", "beam_size": "3", "without_timestamps": "true"}),
        ("whisper-en", {}),
    ],
)
def test_whisper_hears_what_it_does_on_the_cpu(server, cpu, model, fields):
    def hear(of):
        asked = {"model": model, "temperature_fallback": "false", "response_format": "verbose_json"} | fields
        reply = of.http.post("/v1/audio/transcriptions", files={"file": SENTENCE.read_bytes()}, data=asked)
        assert reply.status_code == 200, reply.text
        return reply.json()

    ours, theirs = hear(server), hear(cpu)
    assert ours["text"] == theirs["text"] != "" and ours["language"] == theirs["language"]
    for key in ("start", "end", "avg_logprob", "no_speech_prob"):
        found, expected = ([segment[key] for segment in reply["segments"]] for reply in (ours, theirs))
        assert found == pytest.approx(expected, rel=0.02), key
    assert [word["start"] for word in ours.get("words", [])] == pytest.approx(
        [word["start"] for word in theirs.get("words", [])], abs=0.1
    )


def test_whispers_profile_shows_a_submission_a_step_and_nothing_read_of_the_encoder(on_device):
    stages = report_of("profile", *NINE_TOKENS, *on_device())["stages"]
    assert 8 <= stages["cached_decoder"]["submissions"] <= 2 * 8
    assert stages["cached_decoder"]["downloaded_bytes"] < 8 * 1024
    assert stages["encoder"]["downloaded_bytes"] == stages["vocabulary"]["submissions"] == 0


@pytest.mark.parametrize("attention", ["host", "device"])
def test_a_quantised_file_runs_as_stored(start_server, tmp_path, attention):
    model = quantised(lambda name: Type.Q6_K if name.endswith(("_v", "embd", "down")) else Type.Q4_K)
    stored, decoded = model.write(tmp_path / "stored.gguf"), model.decoded().write(tmp_path / "decoded.gguf")
    served = report_of("inspect", "-m", stored, "--backend=board", "--json")["models"][0]["served"]
    assert served["weight_format"] == "Q4_K, Q6_K as stored"

    def scores(*arguments):
        scored = choices(start_server(*arguments), PROMPTS[1], echo=True, logprobs=0, max_tokens=1)
        return np.array(scored[0]["logprobs"]["token_logprobs"][1:-1])

    expected = scores("-m", decoded, "--precision=fp32")
    found = scores("-m", stored, *on_board(tmp_path / "lock", attention))
    assert np.mean(np.abs(found - expected)) < 0.03 * np.std(expected)


@pytest.mark.parametrize(("precision", "most_error"), [("int8", 0.05), ("int4", 0.35)])
def test_a_checkpoint_is_rounded_as_asked_within_the_pool_that_inspect_gives(
    start_server, on_device, precision, most_error
):
    model = ["-m", TINY_MODELS / "gpt2", f"--precision={precision}"]
    inspected = report_of("inspect", *model, "--backend=board", "--board-attention=device", "--json")
    pool = inspected["served"]["board"]["used_bytes"] + 4 * inspected["models"][0]["served"]["block_bytes"]
    server = start_server(*model, *on_device(), f"--board-pool={pool}")
    case = json.loads((TINY_MODELS / "gpt2" / "expected.json").read_text())["cases"][1]
    scored = choices(server, case["prompt_tokens"], echo=True, logprobs=0, max_tokens=1)[0]["logprobs"]
    errors = np.subtract(scored["token_logprobs"][1:-1], case["prompt_logprobs"])
    assert 0 < np.mean(np.abs(errors)) < most_error * np.std(case["prompt_logprobs"])
