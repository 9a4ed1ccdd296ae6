"""One server of scripted models, which the tests of Responses, Messages and Realtime's tools share."""

import functools
import json

import pytest
from changed_models import change_json
from scripted_model import END_OF_TURN, assistant, reciting, with_template

# It shows all that a request may hold.
TEMPLATE = (
    "{{ tools | tojson if tools }}{# <tool_call> #}{% for m in messages %}<|im_start|>{{ m.role }}\n"
    "{% if m.reasoning_content %}<think>{{ m.reasoning_content }}</think>{% endif %}{{ m.content }}"
    "{% for call in m.tool_calls %}{{ call.function.name }}{{ call.function.arguments | tojson }}{% endfor %}"
    "{{ m.tool_call_id }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n"
    "{% if enable_thinking is false %}<think></think>\n{% endif %}{% endif %}"
)
CONTEXT = 2048
CALL = ["<tool_call>", '{"name": "add",', ' "arguments": {"a":', " 12}", "}", "</tool_call>"]
SCRIPTS = {
    "counting": ["One", " two", " three."],
    "thinking": ["<think>", "It is", " easy.", "</think>", '{"ok":', " true}"],
    "calling": CALL,
    "busy": ["<think>", "Hm.", "</think>", "Adding.", *CALL, '\n<tool_call>{"name": "now"}', "\n</tool_call>", "Done."],
    "stammering": ["<tool_call>", '{"name": "add",', ' "arguments": {"a": twelve}}', "</tool_call>"],
    "patching": ["<tool_call>", '{"name": "files__patch",', ' "arguments": {"input": "a\\n', 'b"}}', "</tool_call>"],
}
ADD = {
    "name": "add",
    "description": "Adds.",
    "parameters": {"type": "object", "properties": {"a": {"type": "integer"}}, "required": ["a"]},
}
NOW = {"name": "now", "parameters": {"type": "object"}}


@functools.cache
def arguments(temporary_folder):
    """The model `random` follows no script, so what it says depends on every token of its prompt."""
    root = temporary_folder / "agents"
    folders = [reciting(root / name, TEMPLATE, script) for name, script in SCRIPTS.items()]
    folders.append(with_template(root / "random", TEMPLATE))
    # It can open an object and say nothing else, so a reply that has to be JSON fails once its stream has begun.
    brace = json.loads((root / "random/tokenizer.json").read_text())["model"]["vocab"]["{"]
    others = [token for token in range(END_OF_TURN) if token != brace]
    folders.append(with_template(root / "mute", TEMPLATE, {"suppress_tokens": others}))
    for folder in folders:
        change_json(folder / "config.json", {"max_position_embeddings": CONTEXT})
    return [part for folder in folders for part in ("-m", f"{folder.name}={folder}")]


@pytest.fixture(scope="module")
def server(shared_server, tmp_path_factory):
    return shared_server(*arguments(tmp_path_factory.getbasetemp()))


def calling(call_id, content=None, name="add", arguments=None, **fields):
    """A turn of a chat completion."""
    function = {"name": name, "arguments": json.dumps(arguments or {"a": 12})}
    return assistant(content, tool_calls=[{"id": call_id, "type": "function", "function": function}], **fields)


def result(call_id, content):
    return {"role": "tool", "tool_call_id": call_id, "content": content}


def chat_reply(server, messages, tools=(), **fields):
    """The length of the prompt and the eight greedy tokens of `random`, from the chat route."""
    fields["tools"] = [{"type": "function", "function": tool} for tool in tools]
    chat = server.client.chat.completions.create(
        model="random", messages=messages, temperature=0, max_tokens=8, extra_body=fields
    )
    assert chat.choices[0].message.content
    return chat.usage.prompt_tokens, chat.choices[0].message.content
