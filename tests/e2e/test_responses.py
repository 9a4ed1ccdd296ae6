"""/v1/responses, through an SDK that validates every reply and event. The chat route says what a model is shown."""

from contextlib import ExitStack

import agent_models
import openai
import pydantic
import pytest
from agent_models import ADD, CONTEXT, NOW, calling, chat_reply, result
from contract import named_events
from harness import TINY_MODELS
from openai.types.responses import ResponseErrorEvent, ResponseFailedEvent
from scripted_model import assistant, system, user

pytestmark = pytest.mark.tiny

TOOLS = [{"type": "function"} | ADD, {"type": "function"} | NOW]
RANDOM = {"model": "random", "temperature": 0, "max_output_tokens": 8}


class Verdict(pydantic.BaseModel):
    ok: bool


def strict_client(server, key="unused"):
    return openai.OpenAI(base_url=f"{server.url}/v1", api_key=key, max_retries=0, _strict_response_validation=True)


server = agent_models.server


@pytest.fixture(scope="module")
def responses(server):
    with strict_client(server) as client:
        yield client.responses


def without_ids(response):
    return [item.model_dump(exclude={"id", "call_id"}) for item in response.output]


def both_ways(responses, model, **fields):
    """The plain response and the events of the stream, which must agree with it and with each other."""
    fields = {"model": model, "input": "Well?", "temperature": 0} | fields
    plain = responses.create(**fields)
    events = list(responses.create(**fields, stream=True))
    last = events[-1].response
    assert [event.sequence_number for event in events] == list(range(len(events)))
    assert (events[-1].type, without_ids(last)) == (f"response.{plain.status}", without_ids(plain))
    assert [event.item for event in events if event.type == "response.output_item.done"] == last.output
    for index, item in enumerate(last.output):
        own = [event for event in events if getattr(event, "item_id", None) == item.id]
        assert {event.output_index for event in own} == {index}
        parts = getattr(item, "content", None) or getattr(item, "summary", None)
        text = parts[0].text if parts else getattr(item, "arguments", None) or item.input
        assert "".join(getattr(event, "delta", "") for event in own) == text
    return plain, events


def kinds(events):
    return [event.type.removeprefix("response.") for event in events]


def assert_same_as_chat(server, response, messages, **fields):
    assert (response.usage.input_tokens, response.output_text) == chat_reply(server, messages, **fields)


@pytest.mark.threaded
def test_a_text_streams_in_the_full_sequence(responses):
    plain, events = both_ways(responses, "counting", metadata={"a": "b"}, top_p=0.7)
    assert (plain.output_text, plain.status, plain.metadata, plain.top_p) == (
        "One two three.",
        "completed",
        {"a": "b"},
        0.7,
    )
    assert (plain.usage.output_tokens, plain.usage.total_tokens) == (4, plain.usage.input_tokens + 4)
    assert kinds(events) == [
        *["created", "in_progress", "output_item.added", "content_part.added"],
        *["output_text.delta"] * 3,
        *["output_text.done", "content_part.done", "output_item.done", "completed"],
    ]


def test_a_reply_that_is_cut_is_incomplete(responses):
    plain, _ = both_ways(responses, "counting", max_output_tokens=2)
    assert (plain.output_text, plain.status, plain.output[0].status) == ("One two", "incomplete", "incomplete")
    assert plain.incomplete_details.reason == "max_output_tokens"
    (call,) = both_ways(responses, "calling", tools=TOOLS, max_output_tokens=3)[0].output
    assert (call.arguments, call.status) == ('{"a":', "incomplete")


def test_reasoning_is_an_item_and_a_format_applies_after_it(responses):
    plain, events = both_ways(responses, "thinking")
    assert [part.text for item in plain.output for part in item.content] == ["It is easy.", '{"ok": true}']
    assert plain.usage.output_tokens_details.reasoning_tokens == 4 and "reasoning_text.done" in kinds(events)
    plain, events = both_ways(responses, "thinking", reasoning={"effort": "high", "summary": "auto"})
    assert plain.output[0].summary[0].text == "It is easy." and "reasoning_summary_part.done" in kinds(events)
    with responses.stream(model="thinking", input="Well?", text_format=Verdict) as stream:
        assert stream.get_final_response().output_parsed == Verdict(ok=True)
    parsed = responses.parse(model="random", input="Well?", text_format=Verdict, reasoning={"effort": "none"})
    assert isinstance(parsed.output_parsed, Verdict)


@pytest.mark.threaded
def test_calls_and_words_keep_their_order(responses):
    plain, _ = both_ways(responses, "busy", tools=TOOLS)
    assert [item.type for item in plain.output] == ["reasoning", "message", "function_call", "function_call", "message"]
    assert [(call.name, call.arguments) for call in plain.output[2:4]] == [("add", '{"a": 12}'), ("now", "{}")]
    with responses.stream(model="busy", input="Well?", tools=TOOLS, parallel_tool_calls=False) as stream:
        assert [item.type for item in stream.get_final_response().output].count("function_call") == 1


@pytest.mark.parametrize(
    ("choice", "called"),
    [
        ("none", []),
        ("required", ["add"]),
        ({"type": "function", "name": "now"}, ["now"]),
        ({"type": "allowed_tools", "mode": "auto", "tools": [{"type": "function", "name": "now"}]}, []),
        ({"type": "allowed_tools", "mode": "required", "tools": [{"type": "function", "name": "now"}]}, ["now"]),
    ],
)
def test_tool_choice(responses, choice, called):
    tools = [TOOLS[0], {"type": "function", "name": "now"}]
    fields = {"tools": tools, "tool_choice": choice, "reasoning": {"effort": "none"}, "max_output_tokens": 60}
    response = responses.create(model="calling", input="Well?", temperature=0, **fields)
    assert [item.name for item in response.output if item.type == "function_call"] == called


def test_items_make_the_prompt_that_a_chat_would(server, responses):
    items = [
        {"role": "developer", "content": "Be exact."},
        {"type": "message", "role": "user", "content": [{"type": "input_text", "text": text} for text in "ab"]},
        {"type": "reasoning", "id": "rs_1", "summary": [], "content": [{"type": "reasoning_text", "text": "Hm."}]},
        {"role": "assistant", "content": [{"type": "output_text", "text": "Adding."}]},
        {"type": "function_call", "call_id": "c1", "name": "add", "arguments": '{"a":12}'},
        {"type": "function_call_output", "call_id": "c1", "output": [{"type": "input_text", "text": "13"}]},
        {"type": "reasoning", "id": "rs_2", "summary": [], "encrypted_content": "opaque"},
        {"role": "assistant", "content": "It is 13."},
    ]
    fields = {"input": items, "instructions": "Be kind.", "tools": TOOLS[:1]}
    response = responses.create(**RANDOM, **fields)
    turn = calling("c1", "Adding.", reasoning_content="Hm.")
    messages = [system("Be kind."), system("Be exact."), user("a\nb"), turn, result("c1", "13"), assistant("It is 13.")]
    assert_same_as_chat(server, response, messages, tools=[ADD], continue_final_message=False)
    assert responses.input_tokens.count(model="random", **fields).input_tokens == response.usage.input_tokens
    assert responses.create(**RANDOM, **fields).usage.input_tokens_details.cached_tokens > 0


@pytest.mark.threaded
def test_a_conversation_goes_on_by_id_by_reference_or_sent_again(server, responses):
    first = responses.create(model="calling", input="Add", instructions="Only for this turn.", tools=TOOLS)
    (call,) = first.output
    output = {"type": "function_call_output", "call_id": call.call_id, "output": "13"}
    messages = [user("Add"), calling(call.call_id), result(call.call_id, "13")]
    for fields in (
        {"input": [user("Add"), {"type": "item_reference", "id": call.id}, output]},
        {"input": [user("Add"), call, output]},
        {"input": [output], "previous_response_id": first.id},
    ):
        assert_same_as_chat(server, responses.create(**RANDOM, **fields), messages)
    second = responses.create(model="thinking", input=[output], previous_response_id=first.id)
    assert responses.retrieve(first.id) == first
    responses.delete(first.id)
    third = responses.create(**RANDOM, input="More", previous_response_id=second.id)
    assert_same_as_chat(server, third, [*messages, assistant('{"ok": true}', reasoning="It is easy."), user("More")])
    for gone in (first, responses.create(**RANDOM, input="Forget", store=False)):
        with pytest.raises(openai.NotFoundError):
            responses.retrieve(gone.id)


def test_what_a_coding_agent_sends(server, responses):
    patch = {
        "type": "custom",
        "name": "patch",
        "format": {"type": "grammar", "syntax": "lark", "definition": "start: X"},
    }
    files = {"type": "namespace", "name": "files", "description": "Edits files.", "tools": [patch]}
    fields = {"tools": [{"type": "web_search"}, {"type": "local_shell"}, files], "store": False}
    fields |= {"include": ["reasoning.encrypted_content"], "prompt_cache_key": "k", "text": {"verbosity": "medium"}}
    plain, _ = both_ways(responses, "patching", **fields, service_tier="auto", background=False)
    (call,) = plain.output
    assert (call.type, call.namespace, call.name, call.input) == ("custom_tool_call", "files", "patch", "a\nb")
    assert [tool.type for tool in plain.tools] == ["namespace"]
    picture = [{"type": "input_image", "image_url": "data:image/png;base64,"}]
    items = [user("Fix"), call, {"type": "custom_tool_call_output", "call_id": call.call_id, "output": picture}]
    turn = calling(call.call_id, name="files__patch", arguments={"input": "a\nb"})
    note = result(call.call_id, "[This part of the result is left out: you can read only text.]")
    assert_same_as_chat(server, responses.create(**RANDOM, input=items), [user("Fix"), turn, note])
    late = [{"type": "additional_tools", "role": "developer", "tools": [files]}, user("Fix")]
    assert responses.create(model="patching", input=late).output[0].input == "a\nb"


def test_an_output_may_name_no_call(server, responses):
    response = responses.create(**RANDOM, input=[user("Wait"), {"type": "function_call_output", "output": "Ready"}])
    assert_same_as_chat(server, response, [user("Wait"), result("", "Ready")])


def test_truncation_drops_the_oldest_exchanges_only_when_asked(server, responses):
    items = [
        system("Stay."),
        user("\x01" * CONTEXT),
        assistant("Long."),
        user("Two"),
        assistant("Short."),
        user("Three"),
    ]
    with pytest.raises(openai.BadRequestError) as refusal:
        responses.create(**RANDOM, input=items)
    assert refusal.value.code == "context_length_exceeded"
    assert_same_as_chat(server, responses.create(**RANDOM, input=items, truncation="auto"), [items[0], *items[3:]])


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"input": None}, "input"),
        ({"input": []}, "input"),
        ({"input": [user([{"type": "input_image", "image_url": "data:,"}])]}, "input[0].content[0].type"),
        ({"input": [{"type": "compaction", "encrypted_content": "x"}]}, "input[0].type"),
        ({"input": [{"id": "msg_1"}]}, "input[0].id"),
        ({"input": [{"type": "function_call_output", "call_id": "c1", "output": ""}]}, "input[0].call_id"),
        ({"previous_response_id": "resp_1"}, "previous_response_id"),
        ({"tools": [{"type": "web_search"}], "tool_choice": "required"}, "tool_choice"),
        ({"tools": [*TOOLS, {"type": "web_search"}], "tool_choice": {"type": "web_search"}}, "tool_choice"),
        ({"tools": [{"type": "function", "function": ADD}]}, "tools[0].name"),
        ({"text": {"format": {"type": "json_schema", "name": "a", "schema": {"type": "what"}}}}, "text.format"),
        ({"include": ["message.output_text.logprobs"]}, "include"),
        ({"background": True}, "background"),
        ({"conversation": "conv_1"}, "conversation"),
    ],
)
def test_a_refusal_names_its_field(responses, fields, param):
    with pytest.raises(openai.BadRequestError) as refusal:
        responses.create(**RANDOM | {"input": "Well?"} | fields)
    assert refusal.value.param == param


@pytest.mark.threaded
def test_a_stream_that_fails_says_so_in_both_ways(server, responses):
    fields = {"model": "mute", "input": "Well?", "text": {"format": {"type": "json_object"}}, "stream": True}
    fields["reasoning"] = {"effort": "none"}
    *_, failed, error = named_events(server.http.post("/v1/responses", json=fields))
    assert ResponseFailedEvent.model_validate(failed).response.error.message == error["message"]
    assert ResponseErrorEvent.model_validate(error).sequence_number > failed["sequence_number"]
    with pytest.raises(openai.APIError) as failure:
        list(responses.create(**fields))
    assert failure.value.message == error["message"]


@pytest.mark.threaded
def test_the_store_is_bounded_and_private_to_each_key(start_server):
    # The least allowance gives the store 4.5 MiB, and so each of 16 keys 288 KiB.
    keys = [part for number in range(16) for part in ("--api-key", f"key{number}")]
    server = start_server("-m", TINY_MODELS / "qwen2", "--memory-limit", "512MiB", *keys)
    with ExitStack() as stack:
        ours, theirs = (stack.enter_context(strict_client(server, f"key{number}")).responses for number in (0, 1))

        def create(responses, kibibytes=0, **fields):
            metadata = {"padding": "x" * 1024 * kibibytes}
            return responses.create(**{"input": "Hi", "max_output_tokens": 2, "metadata": metadata} | fields)

        kept = create(theirs)
        with pytest.raises(openai.NotFoundError):
            ours.retrieve(kept.id)
        with pytest.raises(openai.NotFoundError):
            ours.delete(kept.id)
        with pytest.raises(openai.BadRequestError):
            create(ours, input=[{"id": kept.output[0].id}])
        made = [create(ours, 100) for _ in range(3)]
        assert not create(ours, 300).store
        assert [ours.retrieve(response.id) for response in made[1:]] == made[1:]
        assert server.metric("ledger_bytes", account="clients") > 200 * 1024
        for unknown in (kept, made[0]):
            with pytest.raises(openai.BadRequestError, match="evicted") as refusal:
                create(ours, previous_response_id=unknown.id)
            assert refusal.value.code == "previous_response_not_found"
        assert theirs.retrieve(kept.id) == kept


def test_settings_that_are_taken_leniently_come_back_valid(responses):
    text = {"format": {"type": "json_schema", "schema": {"type": "boolean"}}}
    fields = {"text": text, "reasoning": {"summary": "none"}, "max_output_tokens": 2}
    response = responses.create(model="random", input="Well?", **fields)
    assert (response.text.format.name, response.reasoning.summary) == ("response", None)
    with pytest.raises(openai.BadRequestError, match="only strings"):
        responses.create(model="random", input="Well?", metadata={"a": 1})
