"""Words that come while the speaker is still talking: Realtime's deltas, and `quire transcribe --live`."""

import signal
import subprocess
from contextlib import contextmanager

import pytest
from harness import BINARY, SANITIZER_REPORT, SMOLLM2, TINY_MODELS, WHISPER_TINY, environment, run_quire, wait_until
from realtime_session import MANUAL, TINY_PAIR, TRANSCRIBED, open_session
from recordings import SENTENCE, SENTENCE_WORDS, SENTENCES, differing_words, ffmpeg, pcm, silence
from spoken import convert, sound_card

DELTA = "conversation.item.input_audio_transcription.delta"
TINY_PARAKEET = ("-m", TINY_MODELS.parent / "parakeet" / "multilingual")
TINY_WHISPER = ("-m", TINY_MODELS / "whisper-80")


@pytest.fixture
def server(shared_server):
    return shared_server("-m", SMOLLM2, "-m", WHISPER_TINY)


def say(session, *paths, pause=0.35):
    """In one event, so that what the passes hear does not depend on timing. The pause is too short to end a turn."""
    audio = b"".join(convert(path.read_bytes(), 24000) for path in paths) + silence(pause, 24000)
    session.append(audio, step=len(audio))
    return len(audio) / 48000


def joined_deltas(events, item_id):
    return "".join(event.delta for event in events if event.type == DELTA and event.item_id == item_id)


@pytest.mark.parametrize("detects_turns", [False, True])
def test_deltas_come_before_the_turn_ends_and_join_to_its_transcript(server, detects_turns):
    with open_session(server, type="transcription", audio={} if detects_turns else MANUAL) as session:
        seconds = say(session, SENTENCE, pause=0)
        events = session.until(DELTA)
        assert events[-1].delta.lower().startswith("he was")
        assert "input_audio_buffer.committed" not in [event.type for event in events]
        seconds += say(session, pause=1)
        if not detects_turns:
            session.connection.input_audio_buffer.commit()
        events += session.until(TRANSCRIBED)
    completed = events[-1]
    assert {event.item_id for event in events if hasattr(event, "item_id")} == {completed.item_id}
    assert joined_deltas(events, completed.item_id) == completed.transcript
    assert differing_words(SENTENCE_WORDS, completed.transcript) <= 3
    assert completed.usage.seconds == pytest.approx(seconds, abs=1 if detects_turns else 1e-6)


def test_audio_after_a_clear_is_another_item(server):
    with open_session(server, type="transcription", audio=MANUAL) as session:
        say(session, SENTENCES[0])
        cleared = session.next(DELTA)
        session.connection.input_audio_buffer.clear()
        say(session, SENTENCE)
        session.connection.input_audio_buffer.commit()
        events = session.until(TRANSCRIBED)
    completed = events[-1]
    assert completed.item_id != cleared.item_id and joined_deltas(events, completed.item_id) == completed.transcript
    assert differing_words(SENTENCE_WORDS, completed.transcript) <= 3


def test_partial_passes_give_way_until_a_whole_window_waits(server):
    done, skipped = server.metric("live_passes_total"), server.metric("live_passes_skipped_total")
    endless = {"model": SMOLLM2, "prompt": "1, 2,", "max_tokens": 8000, "ignore_eos": True, "stream": True}
    with (
        open_session(server, type="transcription", audio=MANUAL) as session,
        server.http.stream("POST", "/v1/completions", json=endless) as reply,
    ):
        lines = reply.iter_lines()
        next(lines)
        say(session, SENTENCE)
        wait_until(lambda: server.metric("live_passes_skipped_total") > skipped, "a pass to be left out")
        assert server.metric("live_passes_total") == done
        say(session, *SENTENCES)
        assert session.next(DELTA).delta.lower().startswith("he was")


@pytest.mark.tiny
@pytest.mark.threaded
@pytest.mark.parametrize("models", [TINY_PAIR, TINY_PARAKEET], ids=["whisper", "parakeet"])
@pytest.mark.parametrize("ending", ["commit", "clear", "leave"])
def test_live_text_returns_its_memory_however_it_ends(shared_server, models, ending):
    server = shared_server(*models)
    done = server.metric("live_passes_total")
    with open_session(server, type="transcription", audio=MANUAL) as session:
        say(session, SENTENCE)
        wait_until(lambda: server.metric("live_passes_total") > done, "a pass")
        say(session, SENTENCE)
        if ending == "clear":
            session.connection.input_audio_buffer.clear()
        if ending == "commit":
            session.connection.input_audio_buffer.commit()
            events = session.until(TRANSCRIBED)
            assert joined_deltas(events, events[-1].item_id) == events[-1].transcript
    wait_until(lambda: server.metric("request_memory_bytes") == 0, "the passes' memory to come back")


@pytest.mark.tiny
def test_a_session_takes_a_delay_and_the_model_that_has_no_turn_detection(shared_server):
    def update(**transcription):
        session.connection.session.update(
            session={"type": "transcription", "audio": {"input": {"transcription": transcription}}}
        )

    with open_session(shared_server(*TINY_PAIR), type="transcription") as session:
        update(model="gpt-live-transcribe", delay="xhigh")
        settings = session.next("session.updated").session.audio.input
        assert settings.turn_detection is None and settings.transcription.delay == "xhigh"
        update(delay="soon")
        assert session.next("error").error.param == "session.audio.input.transcription.delay"


@pytest.mark.tiny
def test_a_session_refuses_keywords_that_its_model_cannot_use(shared_server):
    with open_session(shared_server(*TINY_PARAKEET), type="transcription") as session:
        audio = {"input": {"transcription": {"keywords": ["quire"]}}}
        session.connection.session.update(session={"type": "transcription", "audio": audio})
        assert session.next("error").error.param == "session.audio.input.transcription.keywords"


@contextmanager
def live_command(*arguments, stdin=subprocess.PIPE, env=None):
    command = [BINARY, "transcribe", "--live", *map(str, arguments)]
    pipes = {"stdin": stdin, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=environment(env), **pipes) as process:
        try:
            yield process
            status, errors = process.wait(60), process.stderr.read().decode()
            assert status == 0 and not SANITIZER_REPORT.search(errors), errors
        finally:
            process.kill()


def test_the_command_prints_a_phrase_while_its_pipe_is_open_and_finishes_on_ctrl_c():
    stream = ffmpeg("-i", SENTENCE, "-af", "apad=pad_dur=2", "-ar", 44100, "-ac", 2, "-f", "wav", "-")
    with live_command("-m", WHISPER_TINY) as process:
        process.stdin.write(stream)
        process.stdin.flush()
        assert differing_words(SENTENCE_WORDS, process.stdout.readline().decode()) <= 3
        process.send_signal(signal.SIGINT)
        assert process.stdout.read() == b""


def test_the_command_hears_the_microphone(tmp_path):
    (tmp_path / "in.raw").write_bytes(pcm(SENTENCE) + silence(90, 16000))
    env = sound_card(tmp_path, tmp_path / "in.raw", "/dev/null")
    with live_command("-m", WHISPER_TINY, stdin=subprocess.DEVNULL, env=env) as process:
        assert differing_words(SENTENCE_WORDS, process.stdout.readline().decode()) <= 3
        process.send_signal(signal.SIGINT)


@pytest.mark.tiny
@pytest.mark.threaded
@pytest.mark.parametrize("container", ["wav", "ogg"])
def test_the_command_ends_with_its_input(container):
    with live_command(*TINY_WHISPER) as process:
        process.stdin.write(ffmpeg("-i", SENTENCE, "-f", container, "-"))
        process.stdin.close()
        assert process.stdout.read()[-1:] in (b"\n", b"")


@pytest.mark.tiny
def test_the_command_names_what_it_cannot_take():
    done = run_quire("transcribe", "--live", *TINY_WHISPER, "--format", "srt")
    assert done.returncode == 2 and "cannot take --format" in done.stderr
    done = run_quire("transcribe", "--live", *TINY_WHISPER, stdin="\0" * 70_000)
    assert done.returncode == 1 and "Raw samples need a WAV header" in done.stderr
