"""/v1/messages, through an SDK that validates every reply and event. The chat route says what a model is shown."""

import agent_models
import anthropic
import pydantic
import pytest
from agent_models import ADD, CONTEXT, NOW, calling, chat_reply, result
from anthropic.types import ErrorResponse
from contract import named_events
from harness import TINY_MODELS
from scripted_model import assistant, system, user

pytestmark = pytest.mark.tiny

TOOLS = [{"name": "add", "description": "Adds.", "input_schema": ADD["parameters"]}]
TOOLS += [{"name": "now", "input_schema": NOW["parameters"]}]
THINKING = {"type": "enabled", "budget_tokens": 1024}
# The SDK no longer has a parameter for it.
GREEDY = {"extra_body": {"temperature": 0}}


class Verdict(pydantic.BaseModel):
    ok: bool


def strict_client(server, **key):
    key = key or {"api_key": "unused"}
    return anthropic.Anthropic(base_url=server.url, max_retries=0, _strict_response_validation=True, **key)


server = agent_models.server


@pytest.fixture(scope="module")
def client(server):
    with strict_client(server) as client:
        yield client


def blocks(message):
    return [block.model_dump(exclude={"id"}, exclude_none=True) for block in message.content]


def ask(messages, model, history=None, **fields):
    """The plain message, which the streaming helper must arrive at too."""
    fields = {"model": model, "messages": history or [user("Well?")], "max_tokens": 60} | GREEDY | fields
    plain = messages.create(**fields)
    with messages.stream(**fields) as stream:
        streamed = stream.get_final_message()
    assert blocks(streamed) == blocks(plain) and prompt_tokens(streamed) == prompt_tokens(plain)
    assert (streamed.stop_reason, streamed.stop_sequence) == (plain.stop_reason, plain.stop_sequence)
    assert streamed.usage.output_tokens == plain.usage.output_tokens
    return plain


def prompt_tokens(message):
    return message.usage.input_tokens + message.usage.cache_read_input_tokens


def text(words):
    return {"type": "text", "text": words}


def assert_same_as_chat(server, message, messages, **fields):
    fields = {"reasoning_effort": "none"} | fields
    assert (prompt_tokens(message), message.content[0].text) == chat_reply(server, messages, **fields)


@pytest.mark.threaded
def test_a_text_streams_in_the_full_sequence(server, client):
    message = ask(client.messages, "counting")
    assert (blocks(message), message.stop_reason) == ([text("One two three.")], "end_turn")
    assert message.usage.output_tokens == 4 and message._request_id.startswith("req_")
    fields = {"model": "counting", "messages": [user("Well?")], "max_tokens": 9, "stream": True}
    assert [event["type"] for event in named_events(server.http.post("/v1/messages", json=fields))] == [
        *["message_start", "content_block_start"],
        *["content_block_delta"] * 3,
        *["content_block_stop", "message_delta", "message_stop"],
    ]


def test_each_way_to_stop_is_told(client):
    stopped = ask(client.messages, "counting", stop_sequences=["four", "o th"])
    assert (blocks(stopped), stopped.stop_reason, stopped.stop_sequence) == ([text("One tw")], "stop_sequence", "o th")
    cut = ask(client.messages, "counting", max_tokens=2)
    assert (blocks(cut), cut.stop_reason, cut.stop_sequence) == ([text("One two")], "max_tokens", None)
    warmed = ask(client.messages, "counting", max_tokens=0)
    assert (warmed.content, warmed.stop_reason) == ([], "max_tokens")
    framing = client.messages.count_tokens(model="counting", messages=[user("\x01")]).input_tokens - 1
    full = ask(client.messages, "counting", [user("\x01" * (CONTEXT - framing - 1))])
    assert (blocks(full), full.stop_reason) == ([text("One")], "model_context_window_exceeded")


def test_a_prefill_is_continued(server, client):
    assert blocks(ask(client.messages, "counting", [user("Count"), assistant("One")])) == [text(" two three.")]
    history = [user("Count"), assistant("So")]
    assert_same_as_chat(server, ask(client.messages, "random", history, max_tokens=8), history)


@pytest.mark.parametrize(("display", "shown"), [("summarized", "It is easy."), ("omitted", "")])
def test_thinking_comes_when_asked_for_and_goes_back(server, client, display, shown):
    assert blocks(ask(client.messages, "thinking")) == [text('{"ok": true}')]
    message = ask(client.messages, "thinking", thinking=THINKING | {"display": display})
    assert (message.content[0].thinking, message.content[1].text) == (shown, '{"ok": true}')
    assert message.content[0].signature and message.usage.output_tokens_details.thinking_tokens == 4
    history = [user("Well?"), assistant(message.content), user("Why?")]
    later = ask(client.messages, "random", history, thinking={"type": "adaptive"}, max_tokens=8)
    history[1] = assistant('{"ok": true}', reasoning_content="It is easy.")
    assert_same_as_chat(server, later, history, reasoning_effort="medium")


def test_calls_and_words_keep_their_order(client):
    message = ask(client.messages, "busy", tools=TOOLS, thinking=THINKING)
    calls = [{"type": "tool_use", "name": "add", "input": {"a": 12}}, {"type": "tool_use", "name": "now", "input": {}}]
    assert (blocks(message)[1:], message.stop_reason) == ([text("Adding."), *calls, text("Done.")], "tool_use")
    single = ask(client.messages, "busy", tools=TOOLS, tool_choice={"type": "auto", "disable_parallel_tool_use": True})
    assert blocks(single) == [text("Adding."), calls[0], text("Done.")]


@pytest.mark.parametrize(
    ("choice", "called"),
    [({"type": "none"}, []), ({"type": "any"}, ["add"]), ({"type": "tool", "name": "now"}, ["now"])],
)
def test_tool_choice(client, choice, called):
    tools = [TOOLS[0], {"name": "now", "input_schema": {}}]
    message = ask(client.messages, "calling", tools=tools, tool_choice=choice)
    assert [block.name for block in message.content if block.type == "tool_use"] == called


def test_a_call_with_no_whole_input_is_text(client):
    broken = ask(client.messages, "stammering", tools=TOOLS)
    assert (blocks(broken), broken.stop_reason) == ([text('{"name": "add", "arguments": {"a": twelve}}')], "end_turn")
    cut = ask(client.messages, "calling", tools=TOOLS, max_tokens=3)
    assert (blocks(cut), cut.stop_reason) == ([text('{"name": "add", "arguments": {"a":')], "max_tokens")


@pytest.mark.threaded
def test_output_fits_its_format(client):
    message = client.messages.parse(model="random", messages=[user("Well?")], max_tokens=200, output_format=Verdict)
    assert isinstance(message.parsed_output, Verdict)


def test_what_a_coding_agent_sends_makes_the_prompt_that_a_chat_would(server, client):
    cached = {"cache_control": {"type": "ephemeral"}}
    notes = {"type": "document", "title": "Notes", "source": {"type": "text", "media_type": "text/plain", "data": "12"}}
    picture = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": ""}}
    use = {"type": "tool_use", "id": "c1", "name": "add", "input": {"a": 12}}
    failure = {"type": "tool_result", "tool_use_id": "c1", "content": [text("No."), picture], "is_error": True}
    history = [
        user([notes]),
        user("Add"),
        assistant([{"type": "redacted_thinking", "data": "opaque"}, text("Adding."), use]),
        user([failure, text("Again") | cached]),
        system("Hurry."),
    ]
    fields = {"system": [text("x-anthropic-billing-header: cch=1;"), text("Be kind.") | cached, text("Be exact.")]}
    fields |= {"tools": [TOOLS[0] | cached, {"type": "web_search_20250305", "name": "web_search"}]}
    fields |= {"betas": ["context-management-2025-06-27"], "output_config": {"effort": "high"}}
    fields |= {"context_management": {"edits": [{"type": "clear_thinking_20251015"}]}}
    message = ask(client.beta.messages, "random", history, max_tokens=8, metadata={"user_id": "u"}, **fields)
    outcome = result("c1", "Error: No.\n[This part of the result is left out: you can read only text.]")
    messages = [system("Be kind.\nBe exact."), user("Notes\n12\nAdd"), calling("c1", "Adding."), outcome]
    assert_same_as_chat(server, message, [*messages, user("Again"), system("Hurry.")], tools=[ADD])
    counted = client.beta.messages.count_tokens(model="random", messages=history, **fields)
    assert counted.input_tokens == prompt_tokens(message)
    assert ask(client.beta.messages, "random", history, max_tokens=1, **fields).usage.cache_read_input_tokens > 0


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"messages": []}, "'messages' must not be empty"),
        ({"messages": [user([{"type": "image", "source": {}}])]}, "'messages[0].content[0].type' is image"),
        ({"messages": [user([{"type": "document", "source": {"type": "base64"}}])]}, "content[0].source"),
        ({"messages": [user("\x01" * CONTEXT)]}, "prompt is too long"),
        ({"tools": [{"type": "bash_20250124", "name": "bash"}], "tool_choice": {"type": "any"}}, "runs no tools"),
        ({"tools": TOOLS, "tool_choice": {"type": "tool", "name": "web_search"}}, "names web_search"),
        ({"stop_sequences": [1]}, "'stop_sequences' must be"),
        ({"extra_body": {"thread": {"type": "create"}}}, "'thread' is not supported"),
    ],
)
def test_a_refusal_names_its_cause(client, fields, words):
    with pytest.raises(anthropic.BadRequestError) as refusal:
        client.messages.create(**{"model": "random", "messages": [user("Well?")], "max_tokens": 8} | fields)
    error = ErrorResponse.model_validate(refusal.value.body).error
    assert error.type == "invalid_request_error" and words in error.message


@pytest.mark.threaded
def test_a_stream_that_fails_ends_with_an_error(client):
    output = {"format": {"type": "json_schema", "schema": {"type": "object"}}}
    stream = client.messages.create(model="mute", messages=[user("?")], max_tokens=8, output_config=output, stream=True)
    assert next(stream).type == "message_start"
    with pytest.raises(anthropic.APIStatusError) as failure:
        list(stream)
    assert "token" in ErrorResponse.model_validate(failure.value.body).error.message


def test_a_key_comes_in_either_header_and_a_listed_page_may_send_it(start_server):
    page = {"Origin": "https://app.example"}
    server = start_server("-m", f"a={TINY_MODELS / 'qwen2'}", "--api-key", "key", "--allow-origin", page["Origin"])
    fields = {"model": "a", "messages": [user("Hi")], "max_tokens": 1}
    for key in ({"api_key": "key"}, {"auth_token": "key"}):
        with strict_client(server, **key) as client:
            assert client.messages.create(**fields).usage.output_tokens == 1
            with pytest.raises(anthropic.NotFoundError, match="not_found_error"):
                client.messages.create(**fields | {"model": "other"})
    with strict_client(server, api_key="wrong") as client, pytest.raises(anthropic.AuthenticationError) as refusal:
        client.messages.create(**fields)
    assert ErrorResponse.model_validate(refusal.value.body).error.type == "authentication_error"
    assert server.http.get("/v1/models", headers={"x-api-key": "key"}).status_code == 200
    asked = "x-api-key,anthropic-version,anthropic-dangerous-direct-browser-access"
    preflight = server.http.options("/v1/messages?beta=true", headers=page | {"Access-Control-Request-Headers": asked})
    assert (preflight.status_code, preflight.headers["access-control-allow-headers"]) == (204, asked)
    reply = server.http.post("/v1/messages", json=fields, headers=page | {"x-api-key": "key"})
    assert "request-id" in reply.headers["access-control-expose-headers"].split(", ")


def test_models_are_listed_and_a_refusal_has_its_id(client):
    assert "counting" in [model.id for model in client.models.list()]
    assert client.models.retrieve("counting").max_input_tokens == CONTEXT
    with pytest.raises(anthropic.NotFoundError) as refusal:
        ask(client.messages, "absent")
    assert refusal.value.request_id.startswith("req_")


@pytest.mark.parametrize("stop", ['"arguments"', "12"])
def test_a_call_that_a_stop_sequence_cuts_is_no_tool_use(client, stop):
    message = ask(client.messages, "calling", tools=TOOLS, stop_sequences=[stop])
    assert (message.stop_reason, message.stop_sequence) == ("stop_sequence", stop)
    assert {block.type for block in message.content} == {"text"} and not message.content[-1].text.endswith("}")
