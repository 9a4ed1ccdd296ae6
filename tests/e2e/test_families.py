"""The families with windows, recurrent state or experts: their scores, and that nothing else changes a reply."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from completions import echoed_scores, greedy
from harness import SHARED, TINY_MODELS, naming, needs_shared, run_quire
from memory_use import inspect

pytestmark = pytest.mark.tiny

GGUF_FILES = sorted((TINY_MODELS.parent / "gguf").glob("*.gguf"))
FAMILIES = [file.stem for file in GGUF_FILES] + ["mistral", "lfm2-biased", "qwen3-moe-mixed"]
# One for each way of keeping the past.
KINDS = {"qwen3.5-moe": "int8", "gemma4-e": "int8", "gpt-oss": "int4", "lfm2": "int4", "phi3": "fp16"}


def assert_equals_transformers(server, name, tolerance=2e-4):
    for case in json.loads((TINY_MODELS / name / "expected.json").read_text())["cases"]:
        reply = greedy(server, name, case["prompt_tokens"], len(case["tokens"]), echo=True)
        scores = echoed_scores(reply)
        assert scores == pytest.approx(case["prompt_logprobs"] + case["logprobs"], abs=tolerance), name


def test_checkpoints_as_published_equal_transformers(start_server):
    server = start_server("--precision=fp32", *naming(TINY_MODELS / name for name in FAMILIES))
    for name in FAMILIES:
        assert_equals_transformers(server, name)


def test_the_converters_files_equal_transformers(start_server):
    server = start_server("--precision=fp32", *naming(GGUF_FILES))
    for file in GGUF_FILES:
        assert_equals_transformers(server, file.stem)


def test_an_end_token_of_the_language_model_ends_a_reply(start_server, tmp_path):
    folder = shutil.copytree(TINY_MODELS / "qwen3.5", tmp_path / "model")
    config = json.loads((folder / "config.json").read_text())
    config["text_config"]["eos_token_id"] = 300
    (folder / "config.json").write_text(json.dumps(config))
    reply = greedy(start_server("-m", folder), "model", [1, 2], 5, ignore_eos=False, logit_bias={"300": 100})
    assert reply.choices[0].finish_reason == "stop"


def test_longrope_changes_its_table_as_a_reply_grows(start_server):
    server = start_server("--precision=fp32", "-m", TINY_MODELS / "phi3")
    prompt = [7 * at % 300 for at in range(95)]
    reply = greedy(server, "phi3", prompt, 12).choices[0]
    for count, score in enumerate(reply.logprobs.token_logprobs):
        afresh = greedy(server, "phi3", prompt + reply.token_ids[:count], 1).choices[0]
        assert afresh.logprobs.token_logprobs == [score]


@pytest.mark.parametrize(("name", "precision"), KINDS.items())
@pytest.mark.threaded
def test_replies_have_the_same_bits_batched_cached_preempted_and_guessed(start_server, name, precision):
    model = ["-m", TINY_MODELS / name, f"--precision={precision}"]
    prompts = [[(at * at) % 290 for at in range(length)] + [5, 6, 7] * 4 for length in (3, 75, 140, 330)]

    def reply(server, prompt):
        return greedy(server, name, prompt, 70).choices

    plain = start_server(*model, "--threads=1", "--prefix-cache=0", "--speculation=off")
    alone = [reply(plain, prompt) for prompt in prompts]

    busy = start_server(*model, "--threads=3", f"--draft={TINY_MODELS / 'gemma3'}")
    assert [reply(busy, prompt) for prompt in prompts] == alone
    assert greedy(busy, name, prompts[-1], 1).usage.prompt_tokens_details.cached_tokens >= 288
    assert [reply(busy, prompt) for prompt in prompts] == alone
    assert 0 < busy.metric("drafted_tokens_total") != busy.metric("accepted_tokens_total")

    served = inspect(*model, "--max-tokens=420")["models"][0]["served"]
    tight = start_server(*model, f"--kv-budget={served['kv_bytes'] + served['state_bytes']}")
    with ThreadPoolExecutor(2 * len(prompts)) as pool:
        assert list(pool.map(reply, [tight] * 2 * len(prompts), 2 * prompts)) == 2 * alone
    for server in (busy, tight):
        server.wait_idle()


# As the families' own do, it drops the reasoning of all turns before the user's last message.
FORGETFUL_TEMPLATE = """
{%- set found = namespace(last=0) %}
{%- for m in messages %}{% if m.role == "user" %}{% set found.last = loop.index %}{% endif %}{% endfor %}
{%- if tools %}<|im_start|>tools\n{{ tools | tojson }}<|im_end|>{% endif %}
{%- for m in messages %}<|im_start|>{{ m.role + "\n" }}
  {%- if m.role == "assistant" and loop.index > found.last %}<think>\n{{ m.reasoning_content }}\n</think>{% endif %}
  {{- m.content }}
  {%- for call in m.tool_calls %}<tool_call>{{ call.function | tojson }}</tool_call>{% endfor %}<|im_end|>
{%- endfor %}
{%- if add_generation_prompt %}<|im_start|>assistant\n<think>\n{% endif %}"""


def common_length(first, second):
    differences = (at for at, (one, other) in enumerate(zip(first, second, strict=False)) if one != other)
    return next(differences, min(len(first), len(second)))


@pytest.mark.parametrize("name", ["qwen3.5", "gemma4-e"])
def test_a_turn_computes_little_more_than_what_is_new(start_server, tmp_path, name):
    folder = shutil.copytree(TINY_MODELS / name, tmp_path / name)
    (folder / "chat_template.jinja").write_text(FORGETFUL_TEMPLATE)
    server = start_server("-m", folder)
    tools = [{"type": "function", "function": {"name": "tide", "parameters": {"type": "object"}}}]
    call = {"id": "1", "type": "function", "function": {"name": "tide", "arguments": '{"port": "Oban"}'}}
    messages = [{"role": "system", "content": "Answer as the harbour master would. " * 5}]
    earlier = []
    # Only letters, so that a reply comes back as nearly the same tokens.
    letters = {str(token): 100 for token in range(64, 90)}
    for turn in range(10):
        if messages[-1]["role"] != "tool":
            messages.append({"role": "user", "content": f"When does ferry number {turn} leave the harbour? " * 2})
        body = {"messages": messages, "tools": tools}
        prompt = server.http.post("/tokenize", json=body).json()["tokens"]
        reply = server.http.post(
            "/v1/chat/completions",
            json=body | {"max_tokens": 150, "seed": turn, "logit_bias": letters, "return_token_ids": True},
        ).json()
        known = max((common_length(prompt, tokens) for tokens in earlier), default=0)
        assert reply["usage"]["prompt_tokens"] == len(prompt)
        assert reply["usage"]["prompt_tokens_details"]["cached_tokens"] >= known - 64, turn
        assert known > 200 or turn == 0
        earlier.append(prompt + reply["choices"][0]["token_ids"])
        messages.append(reply["choices"][0]["message"] | {"content": "At seven."})
        if turn % 3 != 2:
            messages[-1] |= {"content": "", "tool_calls": [call]}
            messages.append({"role": "tool", "tool_call_id": "1", "content": "High water is at noon."})


def inspected(config, *options):
    return inspect("-m", config, "--memory-limit=900GiB", *options)["models"][0]


def test_the_estimate_and_the_plan_count_recurrent_state():
    model = inspected(TINY_MODELS / "qwen3.5", "--batch=2")
    # Three layers, each with six matrices of 12 x 8 and three past inputs of 2 x 2 x 12 + 6 x 8 channels.
    assert model["state_bytes"] == 2 * 3 * (6 * 12 * 8 + 3 * 96) * 4
    assert model["served"]["state_bytes"] >= model["state_bytes"]


@needs_shared
def test_published_configs_are_served_in_little_more_than_they_need():
    corpus = SHARED / "corpus"
    patterns = ["gemma-[34]*", "gpt-oss*", "mistral*", "phi*", "qwen3*"]
    configs = [
        *corpus.glob("families/configs/*"),
        *(file for each in patterns for file in corpus.glob(f"configs/{each}")),
    ]
    for config in configs:
        model = inspected(config, "--max-tokens=16384")
        assert model["served"], (config, model["unavailable"])
        if model["served"]["max_model_len"] >= 16384:
            assert model["kv_bytes"] <= model["served"]["kv_bytes"] <= 1.15 * model["kv_bytes"], config
        assert model["state_bytes"] <= model["served"]["state_bytes"] <= 1.01 * model["state_bytes"], config


def test_a_recurrent_model_cannot_draft():
    done = run_quire("chat", "-m", TINY_MODELS / "qwen3.5", "--draft", TINY_MODELS / "lfm2", "Hi")
    assert done.returncode == 2 and "its recurrent state cannot go back" in done.stderr
