"""Function tools over Realtime. Every event is validated against the SDK's own types."""

import json

import agent_models
import pytest
from agent_models import ADD, NOW, calling, chat_reply, result
from realtime_session import deltas, open_session
from scripted_model import user

pytestmark = [pytest.mark.tiny, pytest.mark.threaded]

TOOLS = [{"type": "function"} | ADD, {"type": "function"} | NOW]

server = agent_models.server


def respond(session, **fields):
    session.connection.response.create(response=fields)
    return session.until("response.done")


def test_a_call_streams_and_is_not_spoken(server):
    with open_session(server, model="calling", tools=TOOLS) as session:
        question = session.type_in("Add twelve")
        events = respond(session)
    assert [event.type for event in events] == [
        "response.created",
        "response.output_item.added",
        "conversation.item.added",
        "response.function_call_arguments.delta",
        "response.function_call_arguments.delta",
        "response.function_call_arguments.done",
        "conversation.item.done",
        "response.output_item.done",
        "response.done",
    ]
    (call,) = events[-1].response.output
    assert (call.type, call.name, call.arguments, call.status) == ("function_call", "add", '{"a": 12}', "completed")
    assert "".join(deltas(events, "function_call_arguments")) == events[5].arguments == call.arguments
    assert {(event.item_id, event.call_id, event.output_index) for event in events[3:6]} == {(call.id, call.call_id, 0)}
    assert events[2].previous_item_id == question.id


def test_words_beside_calls_are_one_spoken_message(server):
    with open_session(server, model="busy") as session:
        session.type_in("Add twelve")
        events = respond(session, tools=TOOLS)
        single = respond(session, tools=TOOLS, parallel_tool_calls=False, output_modalities=["text"])
        without = respond(session, output_modalities=["text"])
    message, *calls = output = events[-1].response.output
    assert message.content[0].transcript == "Adding.Done." and deltas(events, "output_audio")
    assert [(call.name, call.arguments) for call in calls] == [("add", '{"a": 12}'), ("now", "{}")]
    assert all(output[event.output_index].id == event.item_id for event in events if hasattr(event, "item_id"))
    assert [item.type for item in single[-1].response.output] == ["message", "function_call"]
    assert [item.type for item in without[-1].response.output] == ["message"]


def test_calls_and_outputs_make_the_prompt_that_a_chat_would(server):
    with open_session(server, model="calling", tools=TOOLS[:1], output_modalities=["text"]) as session:
        session.type_in("Add")
        (cut,) = respond(session, max_output_tokens=3)[-1].response.output
        (call,) = respond(session)[-1].response.output
        output = {"type": "function_call_output", "call_id": cut.call_id, "output": "13"}
        session.connection.conversation.item.create(item=output)
        assert (cut.status, session.next("error").error.param) == ("incomplete", "item.call_id")
        session.connection.conversation.item.create(item=output | {"call_id": call.call_id})
        assert session.next("conversation.item.done").item.output == "13"
        session.connection.session.update(session={"type": "realtime", "model": "random", "max_output_tokens": 8})
        response = respond(session)[-1].response
    messages = [user("Add"), calling(call.call_id), result(call.call_id, "13")]
    expected = chat_reply(server, messages, tools=[ADD], reasoning_effort="none")
    assert (response.usage.input_tokens, response.output[0].content[0].text) == expected


def test_a_named_function_is_called_by_any_model(server):
    switch = {"type": "object", "properties": {"on": {"type": "boolean"}}, "required": ["on"]}
    tools = [TOOLS[1], {"type": "function", "name": "light", "parameters": switch | {"additionalProperties": False}}]
    choice = {"type": "function", "name": "light"}
    with open_session(server, model="random") as session:
        session.connection.session.update(session={"type": "realtime", "tools": tools, "tool_choice": choice})
        shown = session.next("session.updated").session.to_dict()
        assert (shown["tools"], shown["tool_choice"]) == (tools, choice)
        session.type_in("Light")
        (call,) = respond(session)[-1].response.output
        assert call.name == "light" and json.loads(call.arguments) in ({"on": True}, {"on": False})
        events = respond(session, tool_choice="none", output_modalities=["text"], max_output_tokens=2)
        assert [item.type for item in events[-1].response.output] == ["message"]


def test_tools_that_cannot_be_offered_are_refused_by_name(server):
    cases = [
        ({"tools": [{"type": "mcp", "server_label": "home"}]}, "tools[0].type"),
        ({"tools": TOOLS + TOOLS}, "tools[2].name"),
        ({"tools": [TOOLS[0] | {"description": "a" * (1 << 18)}]}, "tools"),
        ({"tools": TOOLS, "tool_choice": {"type": "function", "name": "other"}}, "tool_choice"),
        ({"tools": TOOLS, "tool_choice": {"type": "mcp", "server_label": "home"}}, "tool_choice"),
    ]
    with open_session(server) as session:
        for fields, param in cases:
            session.connection.send({"type": "session.update", "session": fields})
            assert session.next("error").error.param == f"session.{param}"
