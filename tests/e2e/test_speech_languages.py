"""POST /v1/audio/speech says all of a text, each part in a voice that reads it, or it tells that it did not."""

import json
import re
import shutil
import subprocess
import sys

import httpx
import pytest
from harness import TINY_MODELS, needs_shared, read_reply
from spoken import JAPANESE_VOICE, convert, espeak_that, synthesised

pytestmark = pytest.mark.tiny

MODEL = ("-m", TINY_MODELS / "qwen2")
GERMAN = "Ich möchte zwölf Brötchen."
MANDARIN = "cmn-latn-pinyin"


@pytest.fixture
def server(shared_server):
    return shared_server(*MODEL)


@pytest.fixture
def japanese_server(shared_server):
    return shared_server(*MODEL, "--voice-file", JAPANESE_VOICE)


def post(server, text, **fields):
    return server.http.post("/v1/audio/speech", json={"input": text, "response_format": "pcm"} | fields)


def seconds(server, text, **fields):
    reply = post(server, text, **fields)
    assert reply.status_code == 200, reply.text
    return len(reply.content) / 48000


def espeak_seconds(voice, text, *options):
    command = ["espeak-ng", "--stdout", "-v", voice, *options, text]
    return len(convert(subprocess.run(command, capture_output=True, check=True).stdout, 24000)) / 48000


def same_length(expected):
    return pytest.approx(expected, abs=0.002)


@pytest.mark.parametrize("voice", ["alloy", "en-us"])
def test_a_chinese_sentence_inside_english_is_spoken(server, voice):
    parts = [("en-us", "Hello."), (MANDARIN, "今天天气很好。"), ("en-us", "Goodbye.")]
    text = " ".join(sentence for _, sentence in parts)
    assert seconds(server, text, voice=voice) == same_length(sum(espeak_seconds(*part) for part in parts))


def test_each_script_of_a_sentence_has_its_voice(server):
    expected = espeak_seconds("de", "Sie sagt", "-z") + espeak_seconds("ru", "привет", "-z")
    expected += espeak_seconds(MANDARIN, "谢谢。")
    assert seconds(server, "Sie sagt привет 谢谢。", language="de") == same_length(expected)


@pytest.mark.parametrize(
    ("language", "voice", "espeaks"),
    [
        ("de", "alloy", "de"),
        ("de_AT", "alloy", "de"),
        ("German", "nova", "de+f3"),
        ("pt-BR", "alloy", "pt-br"),
        ("no", "nova", "nb+f3"),
        ("en", "alloy", "en-us"),
        ("en", "en-gb", "en-gb"),
        ("auto", "alloy", "en-us"),
    ],
)
def test_the_language_field_chooses_the_voice(server, language, voice, espeaks):
    assert seconds(server, GERMAN, language=language, voice=voice) == same_length(espeak_seconds(espeaks, GERMAN))


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"language": "elvish"}, "language"),
        ({"language": "km"}, "language"),
        ({"language": 5}, "language"),
        ({"language": "de", "voice": "fr"}, "language"),
        ({"input": "Hello. One more. ជំរាបសួរ"}, "input"),
    ],
)
def test_what_no_voice_speaks_is_refused_before_the_first_byte(server, fields, param):
    reply = post(server, "Hello.", **fields)
    assert (reply.status_code, reply.json()["error"]["param"]) == (400, param)


@pytest.mark.threaded
def test_a_reply_that_lacks_a_sentence_never_looks_whole(start_server, tmp_path):
    header_only = f"{shutil.which('espeak-ng')} --stdout a | head -c 44; exit"
    server = start_server(
        *MODEL, env=espeak_that(tmp_path, f"case $text in Fail*) exit 1;; Mute*) {header_only};; esac")
    )
    for text in ("Hello. Fail. Goodbye.", "Hello. Mute."):
        with pytest.raises(httpx.TransportError):
            post(server, text)
    assert post(server, "Fail. Goodbye.").status_code == 500
    events = [
        json.loads(data) for data in re.findall("data: (.*)", post(server, "Hello. Fail.", stream_format="sse").text)
    ]
    assert "espeak-ng exited" in events.pop()["error"]["message"]
    assert {event["type"] for event in events} == {"speech.audio.delta"}
    # HTTP/1.0 has no chunks, so it could not tell a broken reply from a whole one.
    body = json.dumps({"input": "Hello. Fail."})
    with server.connect() as connection:
        head = f"POST /v1/audio/speech HTTP/1.0\r\nContent-Type: application/json\r\nContent-Length: {len(body)}\r\n"
        connection.sendall(f"{head}\r\n{body}".encode())
        assert read_reply(connection).status_code == 500


def test_a_synthesiser_cannot_take_more_than_its_share(start_server, tmp_path):
    script = f'case $text in [0-9]*) {sys.executable} -S -c "bytearray($text << 20)" || exit;; esac'
    server = start_server(*MODEL, env=espeak_that(tmp_path, script))
    assert post(server, "4").status_code == 200
    assert "MemoryError" in post(server, "32").text


def test_a_long_sentence_without_spaces_is_spoken_to_its_end(server):
    assert seconds(server, "สวัสดีครับ" * 20) == pytest.approx(20 * espeak_seconds("th", "สวัสดีครับ", "-z"), rel=0.1)


def test_a_long_run_of_symbols_is_spoken_whole(server):
    text = "w % @ = & " * 24
    assert seconds(server, text, speed=0.5) == pytest.approx(2 * espeak_seconds("en-us", text), rel=0.1)


@needs_shared
def test_japanese_that_outgrows_a_synthesiser_is_spoken_whole(japanese_server):
    """In one job, these kanji take Open JTalk to 34 MiB."""
    half = len(synthesised("承" * 18, 24000)) / 48000
    assert seconds(japanese_server, "承" * 36, language="ja") == same_length(2 * half)


@needs_shared
def test_kanji_that_open_jtalk_lacks_are_not_left_out(japanese_server):
    expected = (len(synthesised("東京で", 24000)) + len(synthesised("と言う。", 24000))) / 48000
    expected += espeak_seconds(MANDARIN, "谢谢", "-z")
    assert seconds(japanese_server, "東京で谢谢と言う。") == same_length(expected)
    assert seconds(japanese_server, "今天天气很好。") == same_length(espeak_seconds(MANDARIN, "今天天气很好。"))
