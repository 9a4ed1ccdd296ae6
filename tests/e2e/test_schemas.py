"""Replies to schemas of which only a subset is written, judged by the `jsonschema` package."""

import json
from pathlib import Path

import jsonschema
import pytest
from contract import HELLO, TINY

pytestmark = pytest.mark.tiny

EXAMPLES = json.loads((Path(__file__).parents[1] / "fixtures/text/schema_subsets.json").read_text())


def validator_of(schema):
    draft = jsonschema.validators.validator_for(schema, default=jsonschema.Draft202012Validator)
    return draft(schema, format_checker=draft.FORMAT_CHECKER)


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example["name"])
def test_replies_are_valid(shared_server, example):
    validator = validator_of(example["schema"])
    assert all(validator.is_valid(json.loads(text)) for text in example["written"])
    assert not any(validator.is_valid(json.loads(text)) for text in example["invalid"])

    response_format = {"type": "json_schema", "json_schema": {"name": "x", "schema": example["schema"]}}
    body = {"messages": HELLO, "response_format": response_format, "n": 8, "seed": 1, "max_tokens": 200}
    reply = shared_server(*TINY).http.post("/v1/chat/completions", json=body | {"temperature": 2})
    assert reply.status_code == 200, reply.text
    finished = [choice for choice in reply.json()["choices"] if choice["finish_reason"] == "stop"]
    assert finished
    for choice in finished:
        validator.validate(json.loads(choice["message"]["content"]))


@pytest.mark.threaded
def test_each_tool_keeps_its_own_anchors(shared_server):
    def tool(name):
        parameters = {
            "properties": {"x": {"$ref": "#value"}},
            "required": ["x"],
            "$defs": {"value": {"$anchor": "value", "const": name}},
        }
        return {"type": "function", "function": {"name": name, "parameters": parameters}}

    body = {"messages": HELLO, "tools": [tool("f"), tool("g")], "tool_choice": "required", "n": 32, "seed": 1}
    reply = shared_server(*TINY).http.post("/v1/chat/completions", json=body | {"temperature": 2, "max_tokens": 200})
    assert reply.status_code == 200, reply.text
    # The tools' description leaves so little of the context that a call with much white space is cut.
    finished = [choice for choice in reply.json()["choices"] if choice["finish_reason"] == "tool_calls"]
    calls = [call["function"] for choice in finished for call in choice["message"]["tool_calls"]]
    assert calls
    assert all(json.loads(call["arguments"]) == {"x": call["name"]} for call in calls)
