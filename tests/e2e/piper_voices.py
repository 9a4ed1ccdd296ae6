"""The tiny Piper voices, and requests for their speech."""

from harness import ROOT

VOICES = ROOT / "tests/fixtures/voices"
ENGLISH, GERMAN = "en_GB-tiny-medium", "de_DE-tiny-high"
ENGLISH_FILE, GERMAN_FILE = (VOICES / f"{name}.onnx" for name in (ENGLISH, GERMAN))
RATE = 16000


def ask(server, text, **fields):
    return server.http.post(
        "/v1/audio/speech", json={"input": text, "response_format": "pcm", "sample_rate": RATE} | fields
    )


def say(server, text, **fields):
    reply = ask(server, text, **fields)
    assert reply.status_code == 200, reply.text
    return reply.content
