"""`quire chat` on a terminal, in the C locale."""

import json
import os
import signal
import stat
import subprocess
import time

import pytest
from changed_models import changed_copy
from harness import BINARY, TINY_MODELS, run_quire
from scripted_model import END_OF_TURN, TURNS, reciting
from terminal import Terminal, shown_by

pytestmark = pytest.mark.tiny

# A message that starts with "dump" makes an error that quotes the conversation.
DUMP = """\
{% if messages[-1].content.startswith('dump') %}{% set all = namespace(texts=[]) %}
{% for m in messages %}{% set text = m.content if m.content | length < 60 else m.content | length %}
{% set all.texts = all.texts + [text] %}{% endfor %}{{ raise_exception('<<' ~ (all.texts | tojson) ~ '>>') }}
{% endif %}"""
TEMPLATE = DUMP + TURNS
REPLY = "Fine."
PROMPT = r"\x1b\[\?2004h> "
UP, LEFT, HOME, BACKSPACE, CTRL_C, CTRL_D = "\x1bOA", "\x1bOD", "\x01", "\x7f", "\x03", "\x04"


def pasted(text):
    return f"\x1b[200~{text}\x1b[201~"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return reciting(tmp_path_factory.mktemp("chat") / "model", TEMPLATE, [REPLY])


class Chat(Terminal):
    def __init__(self, model, *flags, **options):
        super().__init__([BINARY, "chat", "-m", model, *flags], **options)
        self.expect(PROMPT)

    def enter(self, keys):
        """Returns what is shown up to the next prompt."""
        self.type(keys + "\r")
        return self.expect(f"(.*?){PROMPT}")[1].decode(errors="replace")

    def dumped_by(self, keys):
        """Each message, or the length of a long one."""
        return json.loads(self.enter(keys).partition("<<")[2].partition(">>")[0])

    def conversation(self):
        return self.dumped_by("dump")[:-1]

    def questions(self):
        return self.conversation()[::2]


def test_a_line_is_edited_by_the_character_and_recalled(model):
    with Chat(model) as chat:
        assert "日本" in chat.enter(f"café 日本語{BACKSPACE}{LEFT}{LEFT}ü{HOME}¿")
        chat.enter(f"{UP}😀")
        assert chat.conversation() == ["¿café ü日本", REPLY, "¿café ü日本😀", REPLY]


def test_several_lines_are_one_message(model):
    with Chat(model) as chat:
        for keys in (pasted("a\r\r\tb\r/bye\r"), pasted("c\r\nd"), "e\\\rf", "g\x1b\rh", UP + "i"):
            chat.enter(keys)
        assert chat.questions() == ["a\n\n\tb\n/bye", "c\nd", "e\nf", "g\nh", "g\nhi"]


def test_a_line_is_not_cut_at_the_terminals_4096_bytes(model):
    with Chat(model) as chat:
        assert chat.dumped_by(pasted("dump" + "é" * 5000)) == [5004]
        assert chat.dumped_by(UP + "!") == [5005]


def test_commands_are_obeyed_and_never_sent(model):
    with Chat(model, "--system", "Be kind.") as chat:
        chat.enter("first")
        assert "/clear" in chat.enter("/help")
        assert "no command /nope" in chat.enter("/nope")
        assert "Not sent" in chat.enter("/clear the table")
        chat.enter("/etc/passwd is what?")
        chat.enter(" /bye")
        assert chat.conversation()[1::2] == ["first", "/etc/passwd is what?", " /bye"]
        chat.enter("/clear")
        assert chat.conversation() == ["Be kind."]
        chat.type("/bye\r")
        assert chat.finish() == 0


def test_piped_lines_are_all_messages(model):
    assert run_quire("chat", "-m", model, stdin="/help\n/bye\nmore\\\n").stdout == f"{REPLY}\n" * 3


def test_an_error_costs_only_its_own_turn(model):
    with Chat(model) as chat:
        chat.enter("first")
        shown = chat.enter(pasted("a " * 2000))
        assert "context" in shown and "/clear" in shown
        chat.enter("second")
        assert chat.questions() == ["first", "second"]


@pytest.mark.threaded
def test_an_interrupt_stops_a_reply_and_keeps_what_was_said(tmp_path):
    # It fills the context with far more than a terminal takes unread, so it cannot end before the test reads on.
    model = reciting(tmp_path / "model", TEMPLATE, ["a" * 1000])
    (model / "generation_config.json").write_text(json.dumps({"suppress_tokens": [END_OF_TURN]}))
    with Chat(model) as chat:
        chat.type("Go on\r")
        chat.expect("aaaa")
        chat.process.send_signal(signal.SIGINT)
        chat.expect("Stopped")
        chat.expect(PROMPT)
        question, length = chat.conversation()
        # One character of another token follows each.
        assert question == "Go on" and round(length / 1001) == chat.shown.count(b"a" * 1000) > 0


@pytest.mark.parametrize("keys", ["half", "one\\\rhalf", "\x1b[200~half"])
def test_ctrl_c_drops_what_is_being_typed(model, keys):
    with Chat(model) as chat:
        chat.enter("first")
        chat.type(keys)
        if "200~" not in keys:
            chat.expect("half")
        chat.type(CTRL_C)
        chat.expect(PROMPT)
        assert chat.questions() == ["first"]


def test_ctrl_c_counts_however_soon_it_follows_a_key(model):
    # It empties the terminal's queue, and now and then does so just after the program has seen a key there.
    with Chat(model) as chat:
        for attempt in range(3000):
            chat.type("\x1b[200~half")
            until = time.perf_counter() + attempt % 200 * 1e-6
            while time.perf_counter() < until:
                pass
            chat.type(CTRL_C)
            chat.expect(PROMPT)
        assert chat.questions() == []


@pytest.mark.parametrize("ending", [CTRL_D, signal.SIGTERM, signal.SIGHUP])
def test_the_terminal_is_restored(model, ending):
    with Chat(model) as chat:
        assert chat.settings() != chat.first_settings
        if ending == CTRL_D:
            chat.type(ending)
        else:
            chat.process.send_signal(ending)
        chat.expect(r"\x1b\[\?2004l")
        assert chat.finish() == (0 if ending == CTRL_D else -ending)
        assert chat.settings() == chat.first_settings


def test_a_chat_ends_with_its_terminal(model):
    with Chat(model) as chat:
        os.close(chat.window)
        chat.window = -1
        assert chat.process.wait(60) in (0, -signal.SIGHUP)


def test_keys_that_were_typed_during_loading_count_and_a_pipe_gets_only_the_replies(model):
    with Chat(model, typed_ahead=f"one\rtwo\r{CTRL_D}", stdout=subprocess.PIPE) as chat:
        assert chat.finish() == 0 and chat.process.stdout.read().decode() == f"{REPLY}\n" * 2


def test_history_is_written_only_when_asked_for_and_privately(model, tmp_path):
    env = {"HOME": str(tmp_path), "XDG_STATE_HOME": str(tmp_path / "state"), "XDG_CACHE_HOME": ""}
    with Chat(model, env=env) as chat:
        chat.enter("secret")
    assert list(tmp_path.iterdir()) == []

    with Chat(model, "--keep-history", env=env) as one, Chat(model, "--keep-history", env=env) as other:
        one.enter(pasted("día\rdos"))
        other.enter("later")
    assert stat.S_IMODE((tmp_path / "state/quire/history").stat().st_mode) == 0o600
    with Chat(model, "--keep-history", env=env) as chat:
        chat.enter(UP + UP)
        assert chat.questions() == ["día\ndos"]


def test_a_reply_cannot_drive_the_terminal(tmp_path):
    text = "a\x1b[31mb\x9b2Jc\x07\rd"
    model = reciting(tmp_path / "model", TEMPLATE, [text])
    assert shown_by("chat", "-m", model, "--log-level=error", "Hi") == "a[31mb2Jcd\r\n"


def test_an_error_that_quotes_a_file_cannot_drive_the_terminal(tmp_path):
    model = changed_copy(TINY_MODELS / "qwen2", tmp_path / "model", {"model_type": "odd\x1b[2J\x9b"})
    assert r"odd\x1b[2J\u009b" in run_quire("chat", "-m", model, "Hi").stderr
    report = shown_by("inspect", "-m", model)
    assert "odd[2J" in report and "\x9b" not in report
