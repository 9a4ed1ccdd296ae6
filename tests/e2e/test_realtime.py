"""/v1/realtime, driven by the official SDK. Every event is validated against the SDK's own types."""

import base64
import json
import zlib

import pytest
from harness import SMOLLM2, WHISPER_TINY
from realtime_session import MANUAL, TINY_PAIR, TRANSCRIBED, deltas, open_session
from recordings import SENTENCES, ffmpeg, silence
from spoken import FRANCE, convert, espeak_that, synthesised
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

pytestmark = pytest.mark.threaded


@pytest.fixture
def server(shared_server):
    return shared_server("-m", SMOLLM2, "-m", WHISPER_TINY)


def test_a_committed_question_gets_the_chat_routes_answer_aloud(server):
    with open_session(server, audio=MANUAL, max_output_tokens=24) as session:
        session.append(synthesised(FRANCE, 24000))
        session.connection.input_audio_buffer.commit()
        session.connection.response.create()
        events = session.until("response.done")
    heard = next(event.transcript for event in events if event.type == TRANSCRIBED)
    assert "capital of france" in heard.lower()
    messages = [{"role": "user", "content": heard}]
    chat = server.client.chat.completions.create(model=SMOLLM2, messages=messages, temperature=0, max_tokens=24)
    response = events[-1].response
    assert "".join(deltas(events, "output_audio_transcript")) == chat.choices[0].message.content
    assert response.output[0].content[0].transcript == chat.choices[0].message.content
    assert response.usage.output_tokens == chat.usage.completion_tokens
    text = chat.choices[0].message.content
    speech = server.client.audio.speech.create(model="tts-1", voice="alloy", input=text, response_format="pcm")
    assert b"".join(map(base64.b64decode, deltas(events, "output_audio"))) == speech.content


@pytest.mark.parametrize(("media_type", "rate", "encoding"), [("pcm", 24000, "s16le"), ("pcmu", 8000, "mulaw")])
def test_the_server_finds_turns_in_a_transcription_session(server, media_type, rate, encoding):
    second = silence(1, rate) if encoding == "s16le" else b"\xff" * rate
    question = synthesised(FRANCE, rate, encoding)
    audio = {"input": {"format": {"type": f"audio/{media_type}"}, "transcription": {"language": "en"}}}
    with open_session(server, type="transcription", audio=audio) as session:
        session.append(2 * (second + question) + second, step=1_000_000)
        events = session.until(TRANSCRIBED) + session.until(TRANSCRIBED)
    starts = [event for event in events if event.type.endswith("speech_started")]
    turns = [event for event in events if event.type == TRANSCRIBED]
    period = 1000 + 1000 * len(question) / len(second)
    assert [start.audio_start_ms for start in starts] == pytest.approx([700, 700 + period], abs=80)
    assert [turn.item_id for turn in turns] == [start.item_id for start in starts]
    # At 8 kHz whisper-tiny's last word depends on where the turn is cut, in transformers too.
    words = "capital of france" if media_type == "pcm" else "capital"
    assert all(words in turn.transcript.lower() for turn in turns)


def test_a_quiet_speaker_gets_a_whole_turn(server):
    quiet = ffmpeg("-i", SENTENCES[0], "-af", "volume=-35dB", "-ar", 24000, "-f", "s16le", "-")
    with open_session(server, type="transcription") as session:
        session.append(quiet + silence(1, 24000))
        transcript = session.next(TRANSCRIBED).transcript
    assert "john" in transcript.lower() and "for them" in transcript


def test_a_loop_is_not_returned(server):
    """Told that English is Japanese, whisper-tiny says one phrase over and over."""
    audio = {"input": {"turn_detection": None, "transcription": {"language": "ja"}}}
    with open_session(server, type="transcription", audio=audio) as session:
        for clip in SENTENCES:
            session.append(convert(clip.read_bytes(), 24000))
            session.connection.input_audio_buffer.commit()
            text = session.next(TRANSCRIBED).transcript.encode()
            assert len(text) <= 2.4 * len(zlib.compress(text))


def test_silence_does_not_bring_the_last_answer_again(shared_server):
    with open_session(shared_server(*TINY_PAIR), audio=MANUAL, output_modalities=["text"]) as session:
        session.type_in("A question")
        reply = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "An answer"}]}
        session.connection.conversation.item.create(item=reply)
        session.append(silence(1, 24000))
        session.connection.input_audio_buffer.commit()
        session.connection.response.create()
        assert session.next("response.done").response.status == "failed"


def test_speaking_interrupts_and_truncating_forgets(start_server, tmp_path):
    # Every sentence but the first hangs, so the reply is still in progress however fast the machine is.
    env = espeak_that(tmp_path, f'mkdir "{tmp_path}/first" || sleep 600')
    server = start_server("-m", SMOLLM2, "-m", WHISPER_TINY, "--speech-jobs", 1, env=env)
    with open_session(server, max_output_tokens=80) as session:
        session.append(synthesised("Tell me a long story about the sea.", 24000) + silence(1, 24000))
        item_id = session.next("response.output_audio.delta").item_id
        assert server.metric("generated_tokens_total") > 0
        session.append(synthesised("Stop.", 24000)[:14400])
        session.next("input_audio_buffer.speech_started")
        response = session.next("response.done").response
        assert (response.status, response.status_details.reason) == ("cancelled", "turn_detected")
        assert response.output[0].content[0].transcript
        session.connection.conversation.item.truncate(item_id=item_id, content_index=0, audio_end_ms=100)
        session.next("conversation.item.truncated")
        session.connection.conversation.item.retrieve(item_id=item_id)
        assert json.loads(session.connection.recv_bytes())["item"]["content"][0]["transcript"] == ""

        session.connection.response.create()
        session.connection.response.create()
        assert session.next("error").error.code == "conversation_already_has_active_response"
        session.connection.response.cancel()
        assert session.next("response.done").response.status_details.reason == "client_cancelled"
        session.connection.response.create()  # and leave while it runs


@pytest.mark.tiny
@pytest.mark.parametrize("ending", ["wait", "cancel", "leave"])
def test_a_spoken_turn_returns_its_blocks_however_it_ends(start_server, tmp_path, ending):
    # Speech that hangs keeps the reply in progress, however soon the model finishes.
    server = start_server(*TINY_PAIR, env=espeak_that(tmp_path, "true" if ending == "wait" else "sleep 600"))
    with open_session(server, audio=MANUAL, max_output_tokens=8 if ending == "wait" else 200) as session:
        session.append(synthesised(FRANCE, 24000))
        session.connection.input_audio_buffer.commit()
        session.type_in("And Spain?")
        session.connection.response.create()
        session.next("response.created")
        if ending == "cancel":
            session.connection.response.cancel()
        if ending != "leave":
            status = session.next("response.done").response.status
            assert status in (["cancelled"] if ending == "cancel" else ["completed", "incomplete"])


@pytest.mark.tiny
def test_a_text_conversation_stays_within_the_context(shared_server):
    with open_session(shared_server(*TINY_PAIR), output_modalities=["text"], max_output_tokens=8) as session:
        prompts = []
        for _ in range(10):
            session.type_in("one more question " * 5)
            session.connection.response.create()
            events = session.until("response.done")
            response = events[-1].response
            assert response.status in ("completed", "incomplete")
            assert "".join(deltas(events, "output_text")) == response.output[0].content[0].text
            prompts.append(response.usage.input_tokens)
    assert prompts[0] < prompts[1] and max(prompts) <= 512 - 8 < 10 * prompts[0]


@pytest.mark.tiny
def test_errors_name_their_cause_and_keep_the_socket_open(shared_server):
    bad_update = {"instructions": "never applied", "audio": {"input": {"format": {"type": "audio/pcm", "rate": 16000}}}}
    cases = [
        ({"type": "nonsense"}, "type"),
        ({"type": "input_audio_buffer.append", "audio": "AA==AAAA"}, "audio"),
        ({"type": "input_audio_buffer.commit"}, "input_audio_buffer_commit_empty"),
        ({"type": "response.cancel"}, "response_cancel_not_active"),
        ({"type": "conversation.item.delete", "item_id": "absent"}, "item_id"),
        ({"type": "session.update", "session": {"turn_detection": None}}, "session.turn_detection"),
        ({"type": "session.update", "session": bad_update}, "session.audio.input.format.rate"),
    ]
    audio = {"input": {"turn_detection": None, "format": {"type": "audio/pcma"}}}
    with open_session(shared_server(*TINY_PAIR), audio=audio) as session:
        for event, cause in cases:
            session.connection.send(event | {"event_id": "mine"})
            error = session.next("error").error
            assert error.event_id == "mine" and cause in (error.param, error.code)
        session.append(bytes(8000 * 301), step=8000 * 43)
        assert session.next("error").error.code == "input_audio_buffer_full"
        session.connection.session.update(session={"type": "realtime"})
        assert session.next("session.updated").session.instructions == ""


def test_a_large_append_is_taken_or_refused_with_the_socket_open(shared_server, start_server):
    def error_after(session, mebibytes):
        session.append(bytes(mebibytes << 20), step=mebibytes << 20)
        return session.next("error").error.message

    with open_session(shared_server(*TINY_PAIR), audio=MANUAL) as session:
        assert "larger than 21" in error_after(session, 16)
        session.append(silence(240, 24000), step=15 << 20)
        session.connection.input_audio_buffer.commit()
        assert session.next(TRANSCRIBED).usage.seconds == 240
    with open_session(start_server(*TINY_PAIR, "--memory-limit", "200MiB"), audio=MANUAL) as session:
        assert "no memory free" in error_after(session, 11)
        assert session.type_in("Still there?").role == "user"


@pytest.mark.tiny
def test_the_key_applies_as_a_header_or_a_subprotocol(start_server):
    server = start_server(*TINY_PAIR, "--api-key", "secret")
    url = f"ws://127.0.0.1:{server.port}/v1/realtime"
    with pytest.raises(InvalidStatus, match="401"):
        connect(url)
    header, subprotocols = {"Authorization": "Bearer secret"}, ["realtime", "openai-insecure-api-key.secret"]
    for options in ({"additional_headers": header}, {"subprotocols": subprotocols}):
        with connect(url, **options) as socket:
            assert json.loads(socket.recv())["type"] == "session.created"
