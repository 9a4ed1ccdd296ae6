"""Requests to the transcription routes, and files to send them."""

from recordings import ffmpeg

ROUTE = "/v1/audio/transcriptions"
QUALITY_FIELDS = {"temperature", "avg_logprob", "compression_ratio", "no_speech_prob"}
SEGMENT_FIELDS = {"id", "seek", "start", "end", "text", "language", "tokens"} | QUALITY_FIELDS


def post(server, audio, route=ROUTE, **fields):
    audio = audio if isinstance(audio, bytes) else audio.read_bytes()
    return server.http.post(route, files={"file": ("upload", audio)}, data=fields)


def verbose(server, audio, **fields):
    """Also checks what must hold of every transcript."""
    response = post(server, audio, response_format="verbose_json", **fields)
    assert response.status_code == 200, response.text
    reply = response.json()
    assert all(set(segment) == SEGMENT_FIELDS for segment in reply["segments"])
    assert "".join(segment["text"] for segment in reply["segments"]).strip() == reply["text"]
    for spans in (reply["segments"], reply.get("words", [])):
        times = [0, *(span[edge] for span in spans for edge in ("start", "end")), reply["duration"]]
        assert times == sorted(times)
    return reply


def refusal(response):
    assert response.status_code == 400, response.text
    return response.json()["error"]


def encoded(folder, source, name, options=""):
    ffmpeg("-i", source, *options.split(), folder / name)
    return (folder / name).read_bytes()
