"""POST /v1/audio/speech, and the files of the web page."""

import base64
import io
import json
import re
import wave

import openai
import pytest
from harness import TINY_MODELS, needs_shared
from spoken import JAPANESE_VOICE, convert, espeak_that, synthesised

pytestmark = [pytest.mark.tiny, pytest.mark.threaded]

MODEL = ("-m", TINY_MODELS / "qwen2")
SENTENCES = ["Hello there.", "This is the second sentence.", "Goodbye!"]
TEXT = " ".join(SENTENCES)


@pytest.fixture
def server(shared_server):
    return shared_server(*MODEL)


def speak(server, text, **options):
    options = {"model": "tts-1", "voice": "alloy", "response_format": "pcm"} | options
    return server.client.audio.speech.create(input=text, **options).content


def seconds(pcm):
    return len(pcm) / 48000


def espeak_seconds(*sentences):
    return sum(seconds(synthesised(sentence, 24000)) for sentence in sentences)


@pytest.mark.parametrize(
    ("response_format", "magic"),
    [(openai.omit, b"ID3"), ("opus", b"OggS"), ("aac", b"\xff\xf1"), ("flac", b"fLaC"), ("wav", b"RIFF")],
)
def test_each_format_holds_every_sentence(server, response_format, magic):
    audio = speak(server, TEXT, response_format=response_format)
    assert audio.startswith(magic)
    assert seconds(convert(audio, 24000)) == pytest.approx(espeak_seconds(*SENTENCES), abs=0.1)


def test_one_sentence_has_its_length_in_the_header(server):
    with wave.open(io.BytesIO(speak(server, "Hello there.\n", response_format="wav"))) as wav:
        assert wav.getnframes() / wav.getframerate() == pytest.approx(espeak_seconds("Hello there."), abs=0.001)


@pytest.mark.parametrize("speed", [0.25, 1, 4])
def test_speed(server, speed):
    assert seconds(speak(server, TEXT, speed=speed)) == pytest.approx(espeak_seconds(*SENTENCES) / speed, rel=0.05)


def test_voices_differ_and_marks_are_silent(server):
    voices = ["alloy", "ash", "ballad", "cedar", "coral", "echo", "fable", "marin", "nova", "onyx", "sage", "shimmer"]
    assert len({speak(server, "Hello.", voice=voice) for voice in [*voices, "verse", {"id": "fr"}]}) == 14
    assert speak(server, "# **Hello** 😀 `there`") == speak(server, "Hello there")
    assert not any(speak(server, "😀"))


def test_events_join_to_the_plain_reply(server):
    events = [json.loads(data) for data in re.findall(rb"data: (.*)", speak(server, TEXT, stream_format="sse"))]
    assert events.pop()["type"] == "speech.audio.done"
    assert b"".join(base64.b64decode(event["audio"]) for event in events) == speak(server, TEXT)


@pytest.mark.parametrize(
    ("field", "value"),
    [("input", " "), ("input", "é" * 4097), ("speed", 5), ("voice", "-w x"), ("response_format", "ogg")],
    ids=["empty", "long", "speed", "voice", "format"],
)
def test_a_bad_field_is_named(server, field, value):
    reply = server.http.post("/v1/audio/speech", json={"input": "Hello", field: value})
    assert (reply.status_code, reply.json()["error"]["param"]) == (400, field)


def test_audio_is_sent_while_later_sentences_are_made(start_server, tmp_path):
    script = f'case $text in Goodbye*) until [ -e "{tmp_path}/go" ]; do sleep 0.01; done;; esac'
    server = start_server(*MODEL, env=espeak_that(tmp_path, script))
    audio = b""
    with server.http.stream("POST", "/v1/audio/speech", json={"input": TEXT, "response_format": "pcm"}) as reply:
        for piece in reply.iter_bytes():
            (tmp_path / "go").touch()
            audio += piece
    assert seconds(audio) == pytest.approx(espeak_seconds(*SENTENCES), abs=0.01)


@needs_shared
def test_japanese_goes_whole_to_open_jtalk(start_server):
    server = start_server(*MODEL, env={"QUIRE_VOICE_FILE": str(JAPANESE_VOICE)})
    audio = speak(server, "こんにちは。\n今日の天気はどうですか？", response_format="wav")
    assert audio[44:] == synthesised("こんにちは。", 48000) + synthesised("今日の天気はどうですか？", 48000)


def test_the_page_needs_no_key_and_nothing_from_elsewhere(start_server):
    server = start_server(*MODEL, "--api-key", "secret")
    page = server.http.get("/")
    assert "default-src 'self'" in page.headers["content-security-policy"]
    paths = re.findall(r'(?:src|href)="([^"]+)"', page.text)
    assert {server.http.get(f"/{path}").status_code for path in paths} == {200}
    assert server.http.get("/app/CMakeLists.txt").status_code == 404
    assert server.http.post("/v1/audio/speech", json={"input": "Hello"}).status_code == 401
