"""Models that write reasoning and calls in a notation of their own, through the whole server."""

import json

import pytest
from harness import ROOT
from scripted_model import assistant, prompt_of, reciting, user

pytestmark = pytest.mark.tiny

# A scripted model says each token once, so where a marker comes again, it is part of a longer text.
SCRIPTS = {
    "xml": (
        ["<think>", "Hm.", "</think>", "<tool_call>", "\n<function=add", ">\n<parameter=a>\n", "12", "\n</parameter>"]
        + ["\n</function>", "\n</tool_call>"],
        ["<tool_call>"],
    ),
    "fenced": (
        ["<|channel>", "thought\n", "Hm.", "<channel|>", "<|tool_call>", "call:add", "{a:", "12}", "<tool_call|>"]
        + ["<|tool_response>", "Never said."],
        ["<|channel>", "<channel|>", "<|tool_call>", "<tool_call|>", "<|tool_response>"],
    ),
    "bracket": (
        ["[THINK]", "Hm.", "[/THINK]", "[TOOL_CALLS]", "add", "[ARGS]", '{"a":', " 12}"],
        ["[THINK]", "[/THINK]", "[TOOL_CALLS]", "[ARGS]"],
    ),
    "harmony": (
        ["<|channel|>", "analysis", "<|message|>", "Hm.", "<|end|>", "<|start|>", "assistant to=functions.add"]
        + ['<|channel|>commentary json<|message|>{"a":', " 12}", "<|call|>", "Never said."],
        ["<|channel|>", "<|message|>", "<|end|>", "<|start|>", "<|call|>"],
    ),
}
# These call without closing their reasoning.
SCRIPTS["hasty-xml"] = (["<think>", "Hm.\n", *SCRIPTS["xml"][0][3:]], [])
SCRIPTS["hasty-fenced"] = ([token for token in SCRIPTS["fenced"][0] if token != "<channel|>"], SCRIPTS["fenced"][1][2:])
QUOTING_CALL = ["It says <|", "tool_call>call:add{a:1}", " there.", "<|tool_response>", "<|tool_call>"]
QUOTING_END = ["<|channel|>analysis<|message|>Is <|", "end|> it?", "<|end|>"]
QUOTING_END += ["<|start|>assistant<|channel|>final<|message|>It is <|en", "d|>, yes."]
ANSWERING = [
    "<|channel|>analysis<|message|>Hm.",
    "<|end|>",
    "<|start|>assistant<|channel|>final<|message|>",
    "Yes",
    "!",
]
ENDING = "{{ tools | tojson }}{# <|tool_call> #}{% for m in messages %}{{ m.content }}<turn|>\n{% endfor %}"
PARAMETERS = {"type": "object", "properties": {"a": {"type": "integer"}}, "required": ["a"]}
TOOLS = [{"type": "function", "function": {"name": "add", "parameters": PARAMETERS}}]
QUESTION = [user("Well?")]


def template(name):
    return (ROOT / "tests/fixtures/text/notations" / f"{name}.jinja").read_text()


@pytest.fixture(scope="module")
def server(shared_server, tmp_path_factory):
    root = tmp_path_factory.mktemp("notations")
    folders = [reciting(root / name, template(name.removeprefix("hasty-")), *SCRIPTS[name]) for name in SCRIPTS]
    folders.append(reciting(root / "quoting-call", template("fenced"), QUOTING_CALL, QUOTING_CALL[-2:]))
    folders.append(reciting(root / "quoting-end", template("harmony"), QUOTING_END, ["<|end|>"]))
    folders.append(reciting(root / "answering", template("harmony"), ANSWERING, ["<|end|>"]))
    folders.append(reciting(root / "python", template("python"), ["<|tool_call_start|>"]))
    folders.append(reciting(root / "ending", ENDING, ["Yes"]))
    folders.append(reciting(root / "suppressing", template("xml"), ["Yes"]))
    (root / "suppressing/generation_config.json").write_text(json.dumps({"suppress_tokens": [303]}))
    return shared_server(*(part for folder in folders for part in ("-m", f"{folder.name}={folder}")))


def ask(server, model, **fields):
    fields = {"model": model, "messages": QUESTION, "temperature": 0, "max_tokens": 30} | fields
    return server.client.chat.completions.create(**fields)


@pytest.mark.parametrize("model", SCRIPTS)
@pytest.mark.parametrize("choice", ["auto", "required"])
def test_a_call_follows_the_reasoning(server, model, choice):
    reply = ask(server, model, tools=TOOLS, tool_choice=choice).choices[0]
    assert (reply.message.reasoning_content, reply.message.content, reply.finish_reason) == ("Hm.", None, "tool_calls")
    (call,) = reply.message.tool_calls
    assert (call.function.name, json.loads(call.function.arguments)) == ("add", {"a": 12})
    chunks = ask(server, model, tools=TOOLS, tool_choice=choice, stream=True)
    pieces = [piece.function for chunk in chunks for piece in chunk.choices[0].delta.tool_calls or []]
    assert len(pieces) > 1
    assert "".join(piece.arguments for piece in pieces) == call.function.arguments


def test_a_final_message_is_the_content_and_its_header_meets_no_stop_string(server):
    reply = ask(server, "answering", stop=["final", "!"]).choices[0]
    assert (reply.message.reasoning_content, reply.message.content, reply.finish_reason) == ("Hm.", "Yes", "stop")


@pytest.mark.parametrize("strict", [False, True])
def test_a_special_marker_that_is_pieced_together_is_text(server, strict):
    tools = [{"type": "function", "function": TOOLS[0]["function"] | {"strict": strict}}]
    message = ask(server, "quoting-call", tools=tools).choices[0].message
    assert (message.content, message.tool_calls) == ("It says <|tool_call>call:add{a:1} there.", None)
    message = ask(server, "quoting-end", tools=tools).choices[0].message
    assert (message.reasoning_content, message.content) == ("Is <|end|> it?", "It is <|end|>, yes.")


def test_a_model_that_always_reasons_gets_the_nearest_effort(server):
    assert prompt_of(server, "harmony", QUESTION, reasoning_effort="max").startswith("Effort high")
    prompt = prompt_of(server, "harmony", QUESTION, reasoning_effort="none")
    assert prompt.startswith("Effort low")
    assert prompt.endswith("<|start|>assistant<|channel|>analysis<|message|><|end|><|start|>assistant")


def test_earlier_calls_go_back_in_the_models_own_notation(server):
    function = {"name": "add", "arguments": json.dumps({"a": [True, None], "b": {"c": "it's"}})}
    calling = assistant("Wait.", tool_calls=[{"id": "1", "type": "function", "function": function}])
    history = [*QUESTION, calling, {"role": "tool", "tool_call_id": "1", "content": "3"}]
    expected = """Wait.<|tool_call_start|>[add(a=[True, None], b={"c": "it's"})]<|tool_call_end|>"""
    assert expected in prompt_of(server, "python", history, tools=TOOLS)


def test_a_turn_that_the_template_has_ended_is_followed_by_a_new_one(server):
    assert prompt_of(server, "ending", QUESTION).endswith("Well?<turn|>\n<|turn>model\n")


def test_a_suppressed_token_is_never_chosen(server):
    assert ask(server, "suppressing", max_tokens=1, logit_bias={303: 100}).choices[0].message.content != "Yes"
