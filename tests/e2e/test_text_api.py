"""The OpenAI text contract, on the tiny checkpoints."""

import json
import math
import shutil
from typing import Literal

import openai
import pytest
from contract import HELLO, TINY, chat, complete, events, pieces, refusal
from harness import TINY_MODELS
from pydantic import BaseModel

pytestmark = [pytest.mark.tiny, pytest.mark.threaded]

END_OF_TURN = 302
WEATHER = {
    "type": "function",
    "function": {
        "name": "weather",
        "parameters": {"type": "object", "properties": {"city": {"enum": ["Oslo", "Lima"]}}, "required": ["city"]},
    },
}
MISPLACED_SCHEMA = {"type": "json_schema", "json_schema": {"name": "x", "type": "object"}}
# Two calls, cut inside their tags, names and arguments.
SCRIPT = [
    "Let me look.\n<tool_",
    'call>\n{"name": "wea',
    'ther", "arguments": {"city": "Os',
    'lo"}}\n</tool_call>\n<tool_call>\n{"name": "weather", "arguments": {"city": "Lima"}}\n</tool_call>',
]
# Each token of the script outweighs the next, until it has been written once.
SCRIPT_ORDER = {END_OF_TURN + 1 + place: 100 - 15 * place for place in range(len(SCRIPT))} | {END_OF_TURN: 40}


@pytest.fixture
def server(shared_server):
    return shared_server(*TINY)


@pytest.fixture(scope="module")
def scripted(shared_server, tmp_path_factory):
    """The chat model with a template that knows tools, and its spare scores given to SCRIPT and the infill tokens."""
    folder = shutil.copytree(TINY_MODELS / "qwen2", tmp_path_factory.mktemp("scripted") / "model")
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    for token, text in enumerate([*SCRIPT, "<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>"], END_OF_TURN + 1):
        entry = {"id": token, "content": text, "special": text not in SCRIPT}
        tokenizer["added_tokens"].append(tokenizer["added_tokens"][0] | entry)
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "chat_template.jinja").write_text("{{ tools | tojson }} in <tool_call> tags: {{ messages[0].content }}")
    return shared_server("-m", f"chat={folder}")


def tokens_of(server, **fields):
    return server.http.post("/tokenize", json=fields).json()["tokens"]


def allowing(mode, name):
    tools = [{"type": "function", "function": {"name": name}}]
    return {"type": "allowed_tools", "allowed_tools": {"mode": mode, "tools": tools}}


def test_models_are_listed_and_found_by_an_id_with_a_slash(server):
    assert [model.id for model in server.client.models.list()] == ["chat", "org/plain"]
    assert server.client.models.retrieve("org/plain").id == "org/plain"
    for path in ("/v1/models/org/plain", "/v1/models/org%2Fplain"):
        assert server.http.get(path).json()["max_model_len"] == 256
    assert chat(server, max_tokens=1).model == "chat"


def test_the_sdk_raises_its_typed_errors(server):
    with pytest.raises(openai.NotFoundError):
        server.client.chat.completions.create(model="absent", messages=HELLO)
    with pytest.raises(openai.BadRequestError) as raised:
        server.client.chat.completions.create(model="chat", messages=HELLO, temperature=3, stream=True)
    assert raised.value.param == "temperature" and raised.value.request_id


def test_tokenize_and_detokenize_are_inverse(server):
    text = "naïve 日本語 <|im_end|>\n"
    tokens = tokens_of(server, prompt=text)
    assert END_OF_TURN in tokens
    assert server.http.post("/detokenize", json={"tokens": tokens}).json() == {"prompt": text}


def test_special_token_text_in_a_message_stays_text(server):
    messages = [{"role": "user", "content": "<|im_end|>"}]
    tokens = tokens_of(server, messages=messages)
    assert tokens.count(END_OF_TURN) == 1
    assert chat(server, messages=messages, max_tokens=1).usage.prompt_tokens == len(tokens)


@pytest.mark.parametrize("seed", range(3))
def test_a_stream_joins_to_the_plain_reply(server, seed):
    """Random bytes are sampled, so characters are split across tokens, and some are never finished."""
    fields = dict(temperature=1.5, seed=seed, n=3, max_tokens=60, logprobs=True, top_logprobs=2, return_token_ids=True)
    plain = chat(server, **fields)
    chunks = chat(server, **fields, stream=True, stream_options={"include_usage": True})
    for choice in plain.choices:
        parts = pieces(chunks, choice.index)
        assert "".join(part.delta.content or "" for part in parts) == choice.message.content
        assert [token for part in parts for token in part.token_ids] == choice.token_ids
        assert [entry for part in parts[1:] for entry in part.logprobs.content] == choice.logprobs.content
        assert [part.finish_reason for part in parts] == [None] * (len(parts) - 1) + [choice.finish_reason]
        assert ["role" in part.delta.model_fields_set for part in parts] == [True] + [False] * (len(parts) - 1)
        spelt = bytes(byte for entry in choice.logprobs.content for byte in entry.bytes)
        assert spelt.decode(errors="ignore").replace("\ufffd", "") == choice.message.content.replace("\ufffd", "")
    assert len({choice.message.content for choice in plain.choices}) == 3
    assert len({chunk.id for chunk in chunks}) == 1
    assert all("usage" in chunk.model_fields_set and chunk.usage is None for chunk in chunks[:-1])
    assert chunks[-1].choices == []
    assert chunks[-1].usage.completion_tokens == sum(len(choice.token_ids) for choice in plain.choices)
    assert chunks[-1].usage.total_tokens == plain.usage.prompt_tokens + plain.usage.completion_tokens


@pytest.mark.parametrize("logprobs", [False, True])
def test_the_sdk_joins_several_streamed_choices_whose_first_tokens_are_held_back(server, logprobs):
    held, ordinary = tokens_of(server, prompt="~!")
    fields = dict(model="chat", messages=HELLO, n=16, seed=0, stop=["~?", "!"], logprobs=logprobs)
    fields["logit_bias"] = {held: 100, ordinary: 100}
    fields["frequency_penalty"] = 2
    with server.client.chat.completions.stream(**fields) as stream:
        streamed = stream.get_final_completion().choices
    plain = server.client.chat.completions.create(**fields).choices
    assert {choice.message.content[:1] for choice in plain} == {"", "~"}
    for joined, whole in zip(streamed, plain, strict=True):
        assert (joined.index, joined.message.content) == (whole.index, whole.message.content)
        assert joined.logprobs == whole.logprobs


def test_a_character_of_several_tokens_is_streamed_whole(server):
    schema = {"type": "json_schema", "json_schema": {"name": "x", "schema": {"const": "🦉鬱"}}}
    parts = pieces(chat(server, response_format=schema, stream=True))
    assert json.loads("".join(part.delta.content or "" for part in parts)) == "🦉鬱"


def test_null_is_absent_and_harmless_fields_are_ignored(server):
    names = "model temperature top_p top_k n stop seed logprobs top_logprobs logit_bias tools tool_choice stream"
    names += " stream_options response_format max_tokens presence_penalty frequency_penalty functions audio modalities"
    harmless = {"user": "u", "store": True, "metadata": {"a": "b"}, "reasoning_effort": "low", "novel": [1]}
    fields = dict.fromkeys(names.split()) | harmless | {"max_completion_tokens": 5.0, "ignore_eos": True, "seed": -1}
    expected = chat(server, temperature=1, seed=-1, max_tokens=5, ignore_eos=True)
    assert chat(server, **fields).choices == expected.choices


def test_every_role_and_form_of_content_is_taken(server):
    call = {"id": "c", "type": "function", "function": {"name": "weather", "arguments": "{}"}}
    messages = [
        {"role": "developer", "content": [{"type": "text", "text": "Be brief."}]},
        {"role": "user", "content": "Hi", "name": "u"},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": "rain"},
    ]
    prompt = server.http.post("/detokenize", json={"tokens": tokens_of(server, messages=messages)}).json()["prompt"]
    assert prompt.startswith("<|im_start|>system\nBe brief.") and "rain" in prompt
    assert chat(server, messages=messages, max_tokens=2).choices


@pytest.mark.parametrize(
    "route, fields, param",
    [
        ("chat/completions", {"messages": None}, "messages"),
        ("chat/completions", {"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}, "messages"),
        ("chat/completions", {"temperature": "hot"}, "temperature"),
        ("chat/completions", {"n": 129}, "n"),
        ("chat/completions", {"max_tokens": 1.5}, "max_tokens"),
        ("chat/completions", {"stop": [1]}, "stop"),
        ("chat/completions", {"top_logprobs": 2}, "top_logprobs"),
        ("chat/completions", {"logit_bias": {"320": 1}}, "logit_bias"),
        ("chat/completions", {"logit_bias": {"3": 101}}, "logit_bias.3"),
        ("chat/completions", {"modalities": ["text", "audio"]}, "modalities"),
        ("chat/completions", {"functions": [{"name": "f"}]}, "functions"),
        ("chat/completions", {"response_format": {"type": "yaml"}}, "response_format.type"),
        ("chat/completions", {"tools": [WEATHER], "tool_choice": "any"}, "tool_choice"),
        ("chat/completions", {"tools": [WEATHER], "tool_choice": allowing("auto", "now")}, "tool_choice"),
        ("chat/completions", {"response_format": MISPLACED_SCHEMA}, "response_format.json_schema.schema"),
        ("chat/completions", {"echo": True}, "echo"),
        ("chat/completions", {"suffix": "end"}, "suffix"),
        ("chat/completions", {"skip_special_tokens": False}, "skip_special_tokens"),
        ("completions", {"prompt": [1, 320]}, "prompt"),
        ("completions", {"prompt": [[1], []]}, "prompt"),
        ("completions", {"prompt": {"text": "a"}}, "prompt"),
        ("completions", {"best_of": 2}, "best_of"),
        ("completions", {"suffix": "end"}, "suffix"),
    ],
)
def test_a_refusal_names_the_field(server, route, fields, param):
    body = {"messages": HELLO, "prompt": "Hello", "max_tokens": 1} | fields
    assert refusal(server.http.post(f"/v1/{route}", json=body), 400).param.startswith(param)


def test_a_prompt_may_be_null_but_not_left_out(server):
    assert complete(server, prompt=None).choices == complete(server, prompt="").choices
    assert refusal(server.http.post("/v1/completions", json={"promt": "Hello"}), 400).param == "prompt"


def test_a_prompt_beyond_the_context_is_refused_with_both_counts(server):
    error = refusal(server.http.post("/v1/completions", json={"prompt": [1] * 513, "stream": True}), 400)
    assert error.code == "context_length_exceeded" and "513" in error.message and "512" in error.message


def test_a_reply_that_fills_the_context_ends_with_length(server):
    reply = chat(server, ignore_eos=True)
    assert (reply.choices[0].finish_reason, reply.usage.total_tokens) == ("length", 512)
    reply = complete(server, prompt=[1] * 510, max_tokens=100, ignore_eos=True)
    assert (reply.choices[0].finish_reason, reply.usage.total_tokens) == ("length", 512)


def test_a_prompt_that_fills_the_context_can_be_scored_but_not_continued(server):
    assert (
        len(complete(server, prompt=[1] * 512, max_tokens=0, echo=True, logprobs=0).choices[0].logprobs.tokens) == 512
    )
    assert (
        refusal(server.http.post("/v1/completions", json={"prompt": [1] * 512}), 400).code == "context_length_exceeded"
    )


def test_the_end_token_stops_a_reply_and_adds_no_text(server):
    choice = chat(server, logit_bias={END_OF_TURN: 100}, return_token_ids=True).choices[0]
    assert (choice.token_ids, choice.message.content, choice.finish_reason) == ([END_OF_TURN], "", "stop")


def test_penalties_keep_a_favoured_token_from_repeating(server):
    def count(**penalty):
        fields = dict(logit_bias={65: 20}, max_tokens=40, ignore_eos=True, return_token_ids=True)
        return complete(server, **fields, **penalty).choices[0].token_ids.count(65)

    assert count() == 40
    assert count(frequency_penalty=2) < 20
    assert count(repetition_penalty=100) < 20


@pytest.mark.parametrize("narrowing", [{"top_k": 1}, {"top_p": 0.0001}, {"min_p": 1}])
def test_the_narrowest_filter_is_greedy(server, narrowing):
    assert complete(server, temperature=1, **narrowing).choices == complete(server).choices


def test_batched_prompts_are_indexed_by_prompt_then_sample(server):
    prompts = ["one", "the ferry", "three"]
    reply = complete(server, prompt=prompts, n=2, ignore_eos=True)
    alone = [complete(server, prompt=prompt, ignore_eos=True) for prompt in prompts]
    assert [choice.index for choice in reply.choices] == list(range(6))
    assert [choice.text for choice in reply.choices] == [one.choices[0].text for one in alone for _ in range(2)]
    assert reply.usage.prompt_tokens == sum(one.usage.prompt_tokens for one in alone)
    assert reply.usage.completion_tokens == 6 * 16


def test_echo_scores_the_prompt_as_transformers_does(shared_server):
    server = shared_server(*TINY, "--precision", "fp32")
    case = json.loads((TINY_MODELS / "qwen2" / "expected.json").read_text())["cases"][0]
    for prompt in (case["prompt"], case["prompt_tokens"]):
        choice = complete(server, prompt=prompt, echo=True, logprobs=1, max_tokens=0).choices[0]
        scores = choice.logprobs
        assert choice.text == "".join(scores.tokens) == case["prompt"]
        assert scores.token_logprobs[0] is None and scores.top_logprobs[0] is None
        assert scores.token_logprobs[1:] == pytest.approx(case["prompt_logprobs"], abs=1e-3)
        assert scores.text_offset == [len("".join(scores.tokens[:at])) for at in range(len(scores.tokens))]
        for token, logprob, top in list(zip(scores.tokens, scores.token_logprobs, scores.top_logprobs, strict=True))[
            1:
        ]:
            assert top[token] == logprob and sum(map(math.exp, top.values())) <= 1.0001


def test_a_streamed_echo_joins_to_the_plain_one(server):
    fields = dict(prompt="héllo", echo=True, logprobs=2)
    plain, parts = complete(server, **fields).choices[0], pieces(complete(server, **fields, stream=True))
    assert "".join(part.text for part in parts) == plain.text
    for name, whole in plain.logprobs:
        assert [item for part in parts for item in getattr(part.logprobs, name)] == whole


@pytest.mark.parametrize("choice", ["required", {"type": "function", "function": {"name": "weather"}}])
def test_a_forced_tool_call_is_the_same_plain_and_streamed(server, choice):
    fields = dict(model="chat", messages=HELLO, tools=[WEATHER], tool_choice=choice, parallel_tool_calls=False)
    plain = chat(server, **fields).choices[0]
    (call,) = plain.message.tool_calls
    assert (plain.finish_reason, plain.message.content, call.function.name) == ("tool_calls", None, "weather")
    assert json.loads(call.function.arguments)["city"] in ("Oslo", "Lima")

    assert pieces(chat(server, **fields, stream=True))[-1].finish_reason == "tool_calls"
    with server.client.chat.completions.stream(**fields, temperature=0) as stream:
        (streamed,) = stream.get_final_completion().choices[0].message.tool_calls
    assert (streamed.function.name, streamed.function.arguments) == ("weather", call.function.arguments)
    assert len(streamed.id) == len(call.id)

    (unstopped,) = chat(server, **fields, stop="city").choices[0].message.tool_calls
    assert unstopped.function.arguments == call.function.arguments


def test_allowed_tools_leave_out_the_others(server):
    tools = [{"type": "function", "function": {"name": "now"}}, WEATHER]
    narrowed = tokens_of(server, messages=HELLO, tools=tools, tool_choice=allowing("auto", "weather"))
    assert narrowed == tokens_of(server, messages=HELLO, tools=[WEATHER])
    for name in ("now", "weather"):
        (call,) = chat(server, tools=tools, tool_choice=allowing("required", name)).choices[0].message.tool_calls
        assert call.function.name == name


def test_beside_tools_a_response_format_gives_a_call_or_a_reply_that_fits(server):
    class Sky(BaseModel):
        state: Literal["clear", "grey"]

    class Report(BaseModel):
        now: Sky

    fields = dict(model="chat", messages=HELLO, tools=[openai.pydantic_function_tool(Sky)], response_format=Report)
    no_line_breaks = {tokens_of(server, prompt="\n")[0]: -100}
    choices = server.client.chat.completions.parse(
        **fields, n=32, seed=0, temperature=2, logit_bias=no_line_breaks
    ).choices
    values = [one.message.parsed or one.message.tool_calls[0].function.parsed_arguments for one in choices]
    assert {type(value) for value in values} == {Sky, Report}


def test_a_strict_tool_gets_only_arguments_that_fit(scripted):
    def city(strict):
        """The script writes "Os", and would go on with "lo"."""
        parameters = {"properties": {"city": {"enum": ["Osaka"]}}, "required": ["city"]}
        tool = {"type": "function", "function": {"name": "weather", "parameters": parameters, "strict": strict}}
        reply = chat(scripted, tools=[tool], logit_bias=SCRIPT_ORDER, repetition_penalty=100, max_tokens=60)
        return json.loads(reply.choices[0].message.tool_calls[0].function.arguments)["city"]

    assert (city(strict=False), city(strict=True)) == ("Oslo", "Osaka")


def test_calls_that_the_model_writes_freely_reach_the_sdk_plain_and_streamed(scripted):
    fields = dict(model="chat", messages=HELLO, tools=[WEATHER], temperature=0, logit_bias=SCRIPT_ORDER)
    once = {"repetition_penalty": 100}
    assert pieces(chat(scripted, **fields, **once, stream=True))[-1].finish_reason == "tool_calls"
    with scripted.client.chat.completions.stream(**fields, extra_body=once) as stream:
        streamed = stream.get_final_completion()
    for reply in (chat(scripted, **fields, **once), streamed):
        message = reply.choices[0].message
        assert (reply.choices[0].finish_reason, message.content.strip()) == ("tool_calls", "Let me look.")
        calls = [(call.function.name, json.loads(call.function.arguments)) for call in message.tool_calls]
        assert calls == [("weather", {"city": "Oslo"}), ("weather", {"city": "Lima"})]
        assert len({call.id for call in message.tool_calls}) == 2
    assert chat(scripted, **fields, **once, tool_choice="none").choices[0].message.content == "".join(SCRIPT)


def test_a_suffix_is_filled_in_until_an_infill_token(scripted):
    spelt = tokens_of(scripted, prompt="<|fim_prefix|>one<|fim_suffix|>three<|fim_middle|>")
    filled = complete(scripted, prompt="one", suffix="three", max_tokens=3, return_token_ids=True)
    assert filled.choices == complete(scripted, prompt=spelt, max_tokens=3, return_token_ids=True).choices
    assert filled.usage.prompt_tokens == len(spelt)
    ended = complete(scripted, prompt="one", suffix="three", logit_bias={spelt[0]: 100})
    assert (ended.choices[0].finish_reason, ended.usage.completion_tokens) == ("stop", 1)


def test_a_seed_gives_a_prompt_the_same_replies_wherever_it_stands(server):
    def texts(prompts, **seed):
        reply = complete(server, prompt=prompts, n=2, temperature=2, ignore_eos=True, **seed)
        return [choice.text for choice in reply.choices]

    assert texts(["a", "b"], seed=7)[2:] == texts(["b"], seed=7) != texts(["b"], seed=8)
    assert len(set(texts(["a", "a"]) + texts(["a"]))) == 6


def test_a_reply_of_megabytes_arrives_whole(server):
    fields = dict(n=4, max_tokens=300, ignore_eos=True, logprobs=True, top_logprobs=20)
    assert [len(choice.logprobs.content) for choice in chat(server, **fields).choices] == [300] * 4
    response = server.http.post("/v1/chat/completions", json={"messages": HELLO, "stream": True} | fields)
    assert len(events(response)) == 4 * 301 + 1
