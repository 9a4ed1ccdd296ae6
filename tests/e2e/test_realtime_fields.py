"""Each field of the SDK's Realtime types that would change a result is honoured, or refused by name."""

import base64
import json

import pytest
from realtime_session import MANUAL, TINY_PAIR, TRANSCRIBED, deltas, open_session
from recordings import SENTENCE, ffmpeg, silence
from spoken import FRANCE, convert, espeak_that, synthesised

pytestmark = pytest.mark.tiny

TIMED_OUT = "input_audio_buffer.timeout_triggered"


@pytest.fixture
def server(shared_server):
    return shared_server(*TINY_PAIR)


def update_input(session, **fields):
    """Returns the session's `audio.input` as it then is, and checks that no other event was on its way."""
    session.connection.send({"type": "session.update", "session": {"type": "realtime", "audio": {"input": fields}}})
    event = json.loads(session.connection.recv_bytes())
    assert event["type"] == "session.updated", event
    return event["session"]["audio"]["input"]


def transcribe(session, audio=None):
    session.append(audio or convert(SENTENCE.read_bytes(), 24000), step=1 << 20)
    session.connection.input_audio_buffer.commit()
    return session.next(TRANSCRIBED)


def respond(session):
    session.connection.response.create()
    return session.until("response.done")


def test_a_partial_turn_detection_keeps_the_other_fields(server):
    first = {"type": "server_vad", "threshold": 0.8, "prefix_padding_ms": 100, "silence_duration_ms": 900}
    first |= {"create_response": False, "interrupt_response": False, "idle_timeout_ms": 6000}
    with open_session(server, audio={"input": {"turn_detection": first}}) as session:
        for change in ({"threshold": 0.25}, {"idle_timeout_ms": None}):
            first |= change
            assert update_input(session, turn_detection={"type": "server_vad"} | change)["turn_detection"] == first
        patient = update_input(session, turn_detection={"type": "semantic_vad", "eagerness": "low"})["turn_detection"]
        assert patient["silence_duration_ms"] > 900 and not patient["create_response"]


@pytest.mark.threaded
def test_an_update_during_speech_does_not_lose_the_turn(server):
    with open_session(server, type="transcription") as session:
        session.append(silence(1, 24000) + synthesised(FRANCE, 24000))
        started = session.next("input_audio_buffer.speech_started")
        session.connection.session.update(
            session={"type": "transcription", "audio": {"input": {"turn_detection": {"threshold": 0.6}}}}
        )
        session.append(silence(1, 24000))
        session.connection.input_audio_buffer.clear()
        events = session.until("input_audio_buffer.cleared")
    assert [event.item_id for event in events if event.type.endswith("speech_stopped")] == [started.item_id]


def test_languages_bound_the_detection(server):
    with open_session(server, audio=MANUAL) as session:
        assert transcribe(session).languages[0].code not in ("de", "ja")
        assert update_input(session, transcription={"languages": ["de", "ja"]})["transcription"]["languages"]
        assert transcribe(session).languages[0].code in ("de", "ja")
        assert "languages" not in update_input(session, transcription={"language": "fr"})["transcription"]
        assert transcribe(session).languages[0].code == "fr"


def test_keywords_join_the_prompt(server):
    with open_session(server, audio=MANUAL) as session:
        plain = transcribe(session).transcript
        update_input(session, transcription={"prompt": "Names: Ada, Quire,"})
        prompted = transcribe(session).transcript
        update_input(session, transcription={"prompt": "Names:", "keywords": ["Ada", "Quire"]})
        assert transcribe(session).transcript == prompted != plain


def test_noise_reduction_reaches_the_model(server):
    noise = ["-f", "lavfi", "-i", "anoisesrc=a=0.02:seed=1", "-filter_complex", "amix=duration=first"]
    noisy = ffmpeg("-i", SENTENCE, *noise, "-ar", 24000, "-f", "s16le", "-")
    with open_session(server, audio=MANUAL) as session:
        plain = transcribe(session, noisy).transcript
        update_input(session, noise_reduction={"type": "near_field", "strength": 4})
        assert update_input(session, noise_reduction={"type": "far_field"})["noise_reduction"]["strength"] == 4
        assert transcribe(session, noisy).transcript != plain
        assert update_input(session, noise_reduction=None)["noise_reduction"] is None
        assert transcribe(session, noisy).transcript == plain


def test_transcription_events_can_be_turned_off(server):
    audio = {"input": {"turn_detection": None, "transcription": None}}
    with open_session(server, audio=audio, output_modalities=["text"], max_output_tokens=2) as session:
        session.append(silence(1, 24000))
        session.connection.input_audio_buffer.commit()
        session.type_in("Hello")
        events = respond(session)
    assert events[-1].response.status != "failed" and TRANSCRIBED not in [event.type for event in events]


@pytest.mark.threaded
def test_the_idle_timeout_starts_when_the_reply_has_been_played(server):
    audio = {"input": {"turn_detection": {"type": "server_vad", "idle_timeout_ms": 5000}}}
    with open_session(server, audio=audio, max_output_tokens=4) as session:
        session.append(silence(4.9, 24000))
        update_input(session)
        session.append(silence(0.1, 24000))
        timeout = session.next(TIMED_OUT)
        assert (timeout.audio_start_ms, timeout.audio_end_ms) == (0, 5000)
        assert session.next("input_audio_buffer.committed").item_id == timeout.item_id
        played_ms = (
            sum(len(base64.b64decode(delta)) for delta in deltas(session.until("response.done"), "output_audio")) / 48
        )
        assert played_ms > 0
        session.append(silence(played_ms / 1000 + 5.1, 24000))
        assert session.next(TIMED_OUT).audio_start_ms == pytest.approx(5000 + played_ms, abs=2)


def test_truncation(server):
    def ask(session):
        session.type_in("one more question " * 5)
        return respond(session)

    options = {"output_modalities": ["text"], "max_output_tokens": 8}
    with open_session(server, truncation="disabled", **options) as session:
        last = [ask(session) for _ in range(10)][-1][-1].response
        assert (last.status, last.status_details.error.code) == ("failed", "context_length_exceeded")
    ratio = {"type": "retention_ratio", "retention_ratio": 0.5, "token_limits": {"post_instructions": 400}}
    with open_session(server, truncation=ratio, **options) as session:
        turns = [ask(session) for _ in range(10)]
    prompts = [events[-1].response.usage.input_tokens for events in turns]
    cuts = [turn for turn, events in enumerate(turns) if "conversation.item.deleted" in [one.type for one in events]]
    assert cuts and max(prompts) <= 400
    assert prompts[cuts[0]] <= 200 < prompts[cuts[0] - 1] and prompts[cuts[0]] < prompts[cuts[0] + 1]


def test_what_cannot_be_honoured_is_refused_by_name(server):
    unasked = {"tools": [], "tool_choice": "auto", "parallel_tool_calls": True, "tracing": "auto", "prompt": None}
    unasked |= {"include": [], "truncation": "auto", "audio": {"input": {"transcription": {"delay": "low"}}}}
    cases = [
        ({"prompt": {"id": "pmpt_1"}}, "prompt"),
        ({"tool_choice": "required"}, "tool_choice"),
        ({"reasoning": {"effort": "high"}}, "reasoning.effort"),
        ({"include": ["item.input_audio_transcription.logprobs"]}, "include"),
        ({"voice": "nova"}, "voice"),
    ]
    with open_session(server, **unasked) as session:
        for fields, param in cases:
            for kind, key in (("session.update", "session"), ("response.create", "response")):
                session.connection.send({"type": kind, key: fields})
                assert json.loads(session.connection.recv_bytes())["error"]["param"] == f"{key}.{param}"


def test_the_language_that_is_set_chooses_the_voice_of_a_typed_conversation(start_server, tmp_path):
    server = start_server(*TINY_PAIR, env=espeak_that(tmp_path, f'echo "$@" >> "{tmp_path}/calls"'))
    audio = {"input": {"transcription": {"language": "pt-BR"}}, "output": {"voice": "nova"}}
    with open_session(server, audio=audio, max_output_tokens=8) as session:
        session.type_in("one two")
        respond(session)
    assert "-v pt-br+f3" in (tmp_path / "calls").read_text()


@pytest.mark.threaded
def test_a_reply_with_an_unspoken_sentence_has_failed(start_server, tmp_path):
    env = espeak_that(tmp_path, 'case "$*" in *--stdout*) exit 1;; esac')
    with open_session(start_server(*TINY_PAIR, env=env), max_output_tokens=8) as session:
        session.type_in("one two")
        session.connection.response.create()
        while (event := session.connection.recv()).type != "response.done":
            pass
    assert (event.response.status, event.response.status_details.error.code) == ("failed", "speech_synthesis_failed")
