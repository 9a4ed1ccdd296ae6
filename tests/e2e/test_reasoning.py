"""Reasoning is a part of its own in a reply, and a last turn of the assistant's is continued."""

import json

import openai
import pytest
from harness import TINY_MODELS, run_quire
from realtime_session import open_session
from scripted_model import TURNS, assistant, prompt_of, reciting, user

pytestmark = pytest.mark.tiny

HEADER = "<|im_start|>assistant\n"
# Like Qwen3's: the model opens its reasoning, unless the prompt has closed it.
SWITCHED = (
    "{{ tools | tojson if tools }}{# <tool_call> #}{% for m in messages %}<|im_start|>{{ m.role }}\n"
    "{% if m.reasoning_content %}<think>{{ m.reasoning_content }}</think>{% endif %}"
    "{{ m.content.split('</think>')[-1] }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}"
    + HEADER
    + "{% if enable_thinking is false %}<think></think>\n{% endif %}{% endif %}"
)
# Like QwQ's: the prompt always opens it.
OPENING = TURNS + "{% if add_generation_prompt %}" + HEADER + "<think>\n{% endif %}"
THOUGHT = ["\nIt is", " easy.\n"]
ANSWER = ["\n\n", '{"ok":', " true}"]
CALL = ['{"name": "now",', ' "arguments": {}}']
MODELS = {
    "whole": (SWITCHED, ["<think>", *THOUGHT, "</think>", *ANSWER]),
    "special": (SWITCHED, ["<think>", *THOUGHT, "</think>", *ANSWER], ["<think>", "</think>"]),
    "split": (SWITCHED, ["<th", "ink>", *THOUGHT, "</", "think>", *ANSWER]),
    "opened": (OPENING, [*THOUGHT, "</think>", *ANSWER]),
    "calling": (SWITCHED, ["<think>", '<tool_call>{"name": "now"}', "</think>", "\n\n", "<tool_call>", *CALL]),
    "overrunning": (SWITCHED, ["<think>", *THOUGHT, "</think", ">Sure"]),
    "unfinished": (SWITCHED, ["<think>", *THOUGHT]),
    "plain": (TURNS, ["<th", "ink>", "So", "</", "think>", "Yes."]),
}
REASONERS = ["whole", "special", "split", "opened"]
QUESTION = [user("Well?")]
TOOLS = [{"type": "function", "function": {"name": "now"}}]
SCHEMA = {"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"]}
FORMAT = {"type": "json_schema", "json_schema": {"name": "verdict", "schema": SCHEMA}}


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return {name: reciting(tmp_path_factory.mktemp(name) / "model", *model) for name, model in MODELS.items()}


@pytest.fixture(scope="module")
def server(shared_server, folders):
    return shared_server(*(part for name, folder in folders.items() for part in ("-m", f"{name}={folder}")))


def ask(server, model, messages=QUESTION, **fields):
    """The plain reply, which the stream must join to."""
    fields = {"model": model, "messages": messages, "temperature": 0, "max_tokens": 60} | fields
    reply = server.client.chat.completions.create(**fields)
    *chunks, last = server.client.chat.completions.create(**fields, stream=True, stream_options={"include_usage": True})
    for part in ("reasoning_content", "content"):
        streamed = "".join(getattr(chunk.choices[0].delta, part, None) or "" for chunk in chunks)
        assert streamed == (getattr(reply.choices[0].message, part, None) or "")
    assert last.usage.completion_tokens_details == reply.usage.completion_tokens_details
    return reply


def parts(reply):
    choice = reply.choices[0]
    return getattr(choice.message, "reasoning_content", None), choice.message.content, choice.finish_reason


@pytest.mark.parametrize("model", REASONERS)
@pytest.mark.parametrize("fields", [{}, {"response_format": FORMAT}, {"stop": ["easy", "think"]}])
def test_reasoning_comes_apart_from_the_content(server, model, fields):
    reply = ask(server, model, **fields)
    assert parts(reply) == ("It is easy.", '{"ok": true}', "stop")
    assert reply.usage.completion_tokens_details.reasoning_tokens == len(MODELS[model][1]) - len(ANSWER)


def test_a_stop_string_still_ends_the_content(server):
    assert parts(ask(server, "whole", stop=["\n", " true"])) == ("It is easy.", '{"ok":', "stop")


def test_a_reply_cut_within_its_reasoning_has_no_content(server):
    assert parts(ask(server, "whole", max_tokens=2)) == ("It is", "", "length")


@pytest.mark.parametrize("choice", ["auto", "required"])
def test_calls_are_read_and_forced_after_the_reasoning(server, choice):
    reply = ask(server, "calling", tools=TOOLS, tool_choice=choice)
    assert parts(reply)[::2] == ('<tool_call>{"name": "now"}', "tool_calls")
    assert [call.function.name for call in reply.choices[0].message.tool_calls] == ["now"]


@pytest.mark.parametrize("model", ["overrunning", "unfinished"])
def test_no_reply_gets_past_its_schema_through_its_reasoning(server, model):
    _, content, finish = parts(ask(server, model, response_format=FORMAT))
    assert "Sure" not in content
    assert finish == "length" or set(json.loads(content)) == {"ok"}
    assert parts(ask(server, model))[0].strip() == "It is easy."


def test_completions_and_models_that_do_not_reason_keep_the_tags(server):
    assert parts(ask(server, "plain")) == (None, "<think>So</think>Yes.", "stop")
    text = server.client.completions.create(model="whole", prompt="a", temperature=0).choices[0].text
    assert text == "".join(MODELS["whole"][1])


def test_reasoning_effort_sets_the_templates_switch(server):
    assert prompt_of(server, "whole", QUESTION, reasoning_effort="none").endswith(HEADER + "<think></think>\n")
    assert prompt_of(server, "whole", QUESTION, reasoning_effort="low").endswith(HEADER)
    assert prompt_of(server, "opened", QUESTION, reasoning_effort="none").endswith("<think>\n\n</think>\n\n")
    overruled = {"reasoning_effort": "none", "chat_template_kwargs": {"enable_thinking": True}}
    assert prompt_of(server, "whole", QUESTION, **overruled).endswith(HEADER)
    with pytest.raises(openai.BadRequestError, match="'reasoning_effort' must be one of none"):
        ask(server, "whole", reasoning_effort="lots")


@pytest.mark.parametrize("key", ["reasoning", "reasoning_content"])
def test_reasoning_that_is_sent_back_reaches_the_template(server, key):
    history = [*QUESTION, assistant("Yes", **{key: "Hm"}), user("Why?")]
    assert "<think>Hm</think>Yes" in prompt_of(server, "whole", history)


def test_a_quoted_marker_does_not_cost_the_text_before_it(server):
    history = [*QUESTION, assistant("End with </think> always"), user("Why?")]
    assert "End with </think> always" in prompt_of(server, "whole", history)


@pytest.mark.parametrize("fields", [{}, {"continue_final_message": True, "add_generation_prompt": False}])
def test_a_last_turn_of_the_assistants_is_continued(server, fields):
    history = [*QUESTION, assistant('{"ok":')]
    assert prompt_of(server, "whole", history, **fields) == "<|im_start|>user\nWell?<|im_end|>\n" + HEADER + '{"ok":'
    assert parts(ask(server, "whole", history, extra_body=fields)) == (None, " true}", "stop")
    assert parts(ask(server, "whole", history, response_format=FORMAT, extra_body=fields)) == (None, " true}", "stop")


def test_a_new_turn_can_still_be_asked_for(server):
    history = [*QUESTION, assistant("So")]
    for fields in ({"continue_final_message": False}, {"add_generation_prompt": True}):
        assert prompt_of(server, "whole", history, **fields).endswith("So<|im_end|>\n" + HEADER)
    assert prompt_of(server, "whole", [*QUESTION, assistant("")]) == prompt_of(server, "whole", QUESTION)
    with pytest.raises(openai.BadRequestError, match="rules out 'add_generation_prompt'"):
        ask(server, "whole", history, extra_body={"continue_final_message": True, "add_generation_prompt": True})
    with pytest.raises(openai.BadRequestError, match="no value of 'response_format' starts with it"):
        ask(server, "whole", history, response_format=FORMAT)


@pytest.mark.parametrize("model", ["whole", "opened"])
@pytest.mark.parametrize("cut", [assistant("", reasoning_content="It is"), assistant("<think>\nIt is")])
def test_reasoning_that_was_cut_is_continued(server, model, cut):
    assert prompt_of(server, model, [*QUESTION, cut]).endswith(HEADER + "<think>\nIt is")
    assert parts(ask(server, model, [*QUESTION, cut])) == (" easy.", '{"ok": true}', "stop")


def test_the_command_keeps_reasoning_out_of_its_output(folders):
    done = run_quire("chat", "-m", folders["whole"], stdin="One\nTwo\n")
    assert done.stdout == '{"ok": true}\n' * 2
    assert done.stderr.count("It is easy.") == 2


@pytest.mark.parametrize(("model", "answer"), [("whole", '{"ok": true}'), ("plain", "Yes.")])
def test_a_voice_never_says_the_reasoning(start_server, folders, model, answer):
    """These models reason whatever their prompt says."""
    server = start_server("-m", folders[model], "-m", TINY_MODELS / "whisper-80")
    with open_session(server, instructions="") as session:
        session.type_in("Well?")
        session.connection.response.create()
        events = session.until("response.done")
    assert "".join(event.delta for event in events if event.type == "response.output_audio_transcript.delta") == answer
    turned_off = server.http.post("/tokenize", json={"messages": QUESTION, "reasoning_effort": "none"}).json()
    assert events[-1].response.usage.input_tokens == turned_off["count"]
