"""--wyoming-port, driven by the `wyoming` package's client in the ways that Home Assistant drives it."""

import io
import json
import shutil
import socket
import subprocess
from array import array

import pytest
from contract import request_bytes
from harness import TINY_MODELS, WHISPER_TINY, run_quire, wait_until
from piper_voices import GERMAN_FILE, say
from recordings import SENTENCE, pcm, silence, wav, words
from spoken import FRANCE, espeak_that
from wyoming.asr import Transcribe
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.event import Event, read_event, write_event
from wyoming.info import Describe, SelectProgram
from wyoming.ping import Ping, Pong
from wyoming.tts import Synthesize, SynthesizeChunk, SynthesizeStart, SynthesizeStop, SynthesizeVoice
from wyoming_client import MONO, WYOMING, WyomingClient, chunks_of, kinds_of, sound_of, wyoming_port

pytestmark = pytest.mark.threaded
tiny = pytest.mark.tiny

ENGLISH = ("-m", f"english={TINY_MODELS / 'whisper-en'}")
SOURCES = {
    "english": TINY_MODELS / "whisper-en",
    "many": TINY_MODELS / "whisper-80",
    "parakeet": TINY_MODELS.parent / "parakeet" / "multilingual",
}
MODELS = [word for name, source in SOURCES.items() for word in ("-m", f"{name}={source}")]
SOUND = ["audio-start", "audio-chunk", "audio-stop"]
# More sound than the buffers of two sockets hold.
LONG_TEXT = "This sentence is one of very many, and each of them is read out in its turn. " * 50


@pytest.fixture
def server(shared_server):
    return shared_server(*MODELS, *WYOMING)


@pytest.fixture
def client(server):
    with WyomingClient(server) as connected:
        yield connected
    wait_until_all_is_back(server)


def wait_until_all_is_back(server):
    server.wait_idle()
    wait_until(lambda: server.metric("request_memory_bytes") == 0, "the working memory to return")


def connect(server, receive_buffer=None):
    connection = socket.socket()
    connection.settimeout(120)
    if receive_buffer:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, receive_buffer)
    connection.connect(("127.0.0.1", wyoming_port(server)))
    return connection


def bytes_of(*messages):
    stream = io.BytesIO()
    for message in messages:
        write_event(message.event(), stream)
    return stream.getvalue()


def events_until_closed(connection):
    with connection.makefile("rb") as stream:
        return list(iter(lambda: read_event(stream), None))


def espeaks_own(text, voice):
    command = ["espeak-ng", "--stdin", "--stdout", "-v", voice]
    return subprocess.run(command, input=f"{text}\n".encode(), capture_output=True, check=True).stdout[44:]


def test_a_round_trip_and_words_while_the_audio_is_arriving(start_server):
    with WyomingClient(start_server("-m", WHISPER_TINY, *WYOMING)) as client:
        events = client.synthesize(FRANCE, name="en-us")
        start = AudioStart.from_event(events[0])
        form = {"rate": start.rate, "width": start.width, "channels": start.channels}
        assert words(client.transcribe(sound_of(events), form, language="en").text) == words(FRANCE)

        client.send(AudioStart(**MONO), *chunks_of(pcm(SENTENCE) + silence(2)))
        events = client.until("transcript-chunk")
        client.send(*chunks_of(pcm(SENTENCE)), AudioStop())
        events += client.until("transcript-stop")
    assert kinds_of(events) == ["transcript-start", "transcript-chunk", "transcript", "transcript-stop"]
    first, *_, last, whole = (event.data["text"] for event in events[1:-1])
    assert words(first)[0] == "he" and words(first).count("young") < 2 == words(last).count("young")
    assert last == whole and events[-2].data["language"] == "en"


@tiny
def test_info_lists_the_models_and_the_voices(client):
    client.send(SelectProgram("quire"), Event("of-the-future", {"a": 1}, b'{"type":"ping"}\n'), Ping("é"))
    assert Pong.from_event(client.read()).text == "é"
    info = client.describe()
    (asr,), (tts,) = info.asr, info.tts
    assert asr.installed and asr.supports_transcript_streaming and asr.requires_external_vad
    english, many, parakeet = asr.models
    assert (english.name, english.languages, many.name) == ("english", ["en"], "many")
    tokens = json.loads((TINY_MODELS / "whisper-80" / "generation_config.json").read_text())["lang_to_id"]
    assert set(many.languages) == {token.strip("<|>") for token in tokens}
    assert len(parakeet.languages) == 25
    assert tts.installed and tts.supports_synthesize_streaming
    languages = {voice.name: voice.languages for voice in tts.voices}
    assert (languages["de"], languages["pt-br"], languages["cmn"]) == (["de"], ["pt", "pt-BR"], ["zh"])


@tiny
def test_audio_gets_the_http_routes_transcript_in_any_format(server, client):
    audio = pcm(SENTENCE)[:48000]
    before = server.metric("audio_seconds_total", model="many")
    # The first model does not know German.
    heard = client.transcribe(audio, language="de-DE", transcript_names=["Hall"])
    assert server.metric("audio_seconds_total", model="many") == before + 1.5
    server.wait_for_log("method=WYOMING route=transcribe status=200 outcome=ok model=many")
    form = {"model": "many", "language": "de", "keywords": "Hall", "without_timestamps": "true"}
    reply = server.http.post("/v1/audio/transcriptions", files={"file": wav(audio)}, data=form)
    assert heard.text == reply.json()["text"].strip() != "" and heard.language == "de"

    wide = array("i", [sample << 16 for sample in array("h", audio) for _ in range(2)]).tobytes()
    fields = {"name": "many", "language": "de", "transcript_terms": ["Hall"]}
    assert client.transcribe(wide, {"rate": 16000, "width": 4, "channels": 2}, step=5001, **fields) == heard
    assert client.transcribe(b"").text == ""

    # Parakeet takes no prompt, and a client cannot know that.
    audio = pcm(SENTENCE)
    heard = client.transcribe(audio, step=len(audio), name="parakeet", transcript_names=["Hall"])
    reply = server.http.post("/v1/audio/transcriptions", files={"file": wav(audio)}, data={"model": "parakeet"})
    assert heard.text == reply.json()["text"].strip() != ""


@tiny
def test_a_voice_is_chosen_by_name_or_by_language(client):
    events = client.synthesize("Guten Tag.", name="de", language="fr")
    assert kinds_of(events) == SOUND and events[0].data == {"rate": 22050, "width": 2, "channels": 1}
    assert sound_of(events) == espeaks_own("Guten Tag.", "de")
    assert sound_of(client.synthesize("Bom dia.", language="pt_BR")) == espeaks_own("Bom dia.", "pt-br")
    nothing = client.synthesize("")
    assert kinds_of(nothing) == SOUND and not any(sound_of(nothing))


@tiny
def test_a_streamed_text_is_spoken_once_and_before_it_ends(server, client):
    client.send(SynthesizeStart(SynthesizeVoice("en-us")), SynthesizeChunk("The light "), SynthesizeChunk("is on. The"))
    assert sound_of(client.until("audio-stop")) == espeaks_own("The light is on.", "en-us")
    wait_until_all_is_back(server)
    client.send(SynthesizeChunk(" door is shut"), Synthesize("The light is on. The door is shut"), SynthesizeStop())
    events = client.until("synthesize-stopped")
    assert kinds_of(events) == [*SOUND, "synthesize-stopped"]
    assert sound_of(events) == espeaks_own("The door is shut", "en-us")


@tiny
def test_requests_sent_at_once_are_answered_in_order_after_the_client_has_shut_its_side(server):
    with connect(server) as connection:
        connection.sendall(bytes_of(Synthesize("One."), AudioStop(), Synthesize("Two."), Describe(), SynthesizeStart()))
        connection.shutdown(socket.SHUT_WR)
        events = [event for event in events_until_closed(connection) if not Ping.is_type(event.type)]
    assert kinds_of(events) == [*SOUND, "transcript-start", "transcript", "transcript-stop", *SOUND, "info", "error"]
    assert "ended within a request" in events[-1].data["text"]


@tiny
@pytest.mark.parametrize(
    "messages, code, cause",
    [
        ([Transcribe(name="nobody")], "model_not_found", "english, many"),
        ([Transcribe(name="english", language="de")], "invalid", "knows only English"),
        ([Event("transcribe", {"transcript_names": "Hall"})], "invalid", "'transcript_names'"),
        ([AudioStart(16000, 5, 1)], "invalid", "'width'"),
        ([Event("audio-chunk", {}, b"ab")], "invalid", "'rate' is required"),
        ([AudioStart(**MONO), AudioStart(**MONO)], "invalid", "before audio-stop"),
        ([AudioChunk(**MONO, audio=b"abc"), AudioStop()], "invalid", "within a sample"),
        ([AudioChunk(**MONO, audio=b"ab"), AudioChunk(8000, 2, 1, b"ab")], "invalid", "cannot change"),
        ([AudioChunk(4000, 1, 1, bytes([128]) * 4000 * 310)], "too_large", "longer than 300 s"),
        ([Synthesize("a", SynthesizeVoice("nobody"))], "invalid", "unknown voice"),
        ([Synthesize("a", SynthesizeVoice(speaker="3"))], "invalid", "'voice.speaker'"),
        ([Synthesize("<speak/>", text_format="ssml")], "invalid", "'text_format'"),
        ([Synthesize("é" * 16385)], "too_large", "16384 characters"),
        ([SynthesizeChunk("a")], "invalid", "before synthesize-start"),
        ([Ping("a" * 300_000)], "too_large", "'data_length'"),
    ],
)
def test_a_refusal_names_its_cause_and_closes_the_connection(server, client, messages, code, cause):
    refused = server.metric("requests_total", outcome="refused")
    client.send(*messages)
    error = client.error()
    assert error.code == code and cause in error.text
    assert server.metric("requests_total", outcome="refused") == refused + 1


@tiny
def test_a_web_pages_post_does_nothing(server):
    with connect(server) as connection:
        connection.sendall(request_bytes("/", {}) + b"\n" + bytes_of(Describe()))
        assert kinds_of(events_until_closed(connection)) == ["error"]


@tiny
def test_beyond_loopback_a_key_is_no_consent(tmp_path):
    config = tmp_path / "quire.toml"
    config.write_text("wyoming_port = 0\n")
    for flags in (["--host", "0.0.0.0", "--api-key", "secret"], ["--wyoming-host", "0.0.0.0"]):
        done = run_quire("serve", *ENGLISH, "--port", 0, "--config", config, *flags)
        assert done.returncode == 2 and "--allow-unauthenticated" in done.stderr and "listening" not in done.stderr


@tiny
def test_a_model_on_demand_is_listed_before_it_is_loaded(server, start_server, tmp_path):
    config = tmp_path / "quire.toml"
    table = '[[model]]\nname = "{}"\nsource = "{}"\npinned = false\n'
    damaged = shutil.copytree(SOURCES["parakeet"], tmp_path / "damaged")
    (damaged / "tokenizer.json").write_text("{")
    config.write_text("".join(table.format(name, source) for name, source in ({"damaged": damaged} | SOURCES).items()))
    lazy = start_server("--config", config, "--on-demand", *WYOMING, env={"HF_HUB_CACHE": str(tmp_path / "none")})
    with WyomingClient(lazy) as client, WyomingClient(server) as loaded:
        assert client.describe().asr == loaded.describe().asr
        assert not any(model["loaded"] for model in lazy.http.get("/v1/models").json()["data"])
        assert client.transcribe(pcm(SENTENCE)[:32000], language="fr").language == "fr"
        assert lazy.metric("model_loads_total") == lazy.metric("requests_total", model="many", outcome="ok") == 1
        assert lazy.http.delete("/admin/models/many").status_code == 200


@tiny
def test_a_piper_voice_is_listed_first_and_is_loaded_only_while_it_speaks(start_server, tmp_path):
    config = tmp_path / "quire.toml"
    config.write_text(f'[[model]]\nname = "anna"\nsource = "{GERMAN_FILE}"\npinned = false\n')
    server = start_server("--config", config, "--on-demand", *WYOMING, env={"HF_HUB_CACHE": str(tmp_path / "none")})
    with WyomingClient(server) as client:
        info = client.describe()
        assert info.asr == [] and (info.tts[0].voices[0].name, info.tts[0].voices[0].languages) == (
            "anna",
            ["de", "de-DE"],
        )
        client.send(SynthesizeStart(SynthesizeVoice("anna")), SynthesizeChunk("Guten Tag. "), SynthesizeChunk("Привет"))
        events = client.until("audio-stop")
        assert server.http.delete("/admin/models/anna").status_code == 200
        client.send(SynthesizeStop())
        events_in_russian = client.until("synthesize-stopped")
    assert sound_of(events) == say(server, "Guten Tag.", voice="anna")
    # That is espeak-ng's, whose own rate is another.
    assert events_in_russian[0].data == events[0].data == MONO
    assert len(sound_of(events_in_russian)) / 16000 == pytest.approx(len(espeaks_own("Привет", "ru")) / 22050, abs=0.01)
    assert server.metric("requests_total", model="anna", outcome="ok") == 2


@tiny
def test_a_client_that_leaves_or_stalls_or_does_not_read_is_let_go(start_server):
    server = start_server(*ENGLISH, *WYOMING, "--idle-timeout", 2)
    with connect(server) as idle, connect(server) as stalled, connect(server, receive_buffer=4096) as deaf:
        stalled.sendall(bytes_of(AudioStart(**MONO)))
        deaf.sendall(bytes_of(Synthesize(LONG_TEXT)))
        with connect(server) as leaving:
            leaving.sendall(bytes_of(AudioStart(**MONO), *chunks_of(pcm(SENTENCE))))
            assert leaving.recv(1)
        assert events_until_closed(idle) == []
        assert events_until_closed(stalled)[-1].data["code"] == "timeout"
        idle.close()
        stalled.close()
        wait_until(lambda: server.metric("connections") == 1, "only the scraper's connection to be left")
    wait_until_all_is_back(server)
    wait_until(lambda: server.metric("ledger_bytes", account="spools") == 0, "the unread audio to be dropped")
    assert server.metric("requests_total", model="english", outcome="cancelled") == 1


@tiny
def test_at_the_limit_an_idle_connection_makes_room_and_a_busy_one_does_not(start_server):
    server = start_server(*ENGLISH, *WYOMING, "--max-connections", 1)
    with WyomingClient(server) as first:
        first.send(AudioStart(**MONO))
        first.until("transcript-start")
        with WyomingClient(server) as extra:
            # As Home Assistant does, it reads nothing until it has sent all its audio.
            extra.send(Transcribe(), AudioStart(**MONO), *chunks_of(silence(10)), AudioStop())
            assert extra.error().code == "too_many_connections"
        first.send(AudioStop())
        first.until("transcript-stop")

        def is_served():
            with WyomingClient(server) as later:
                later.send(Ping())
                return Pong.is_type(later.read().type)

        wait_until(is_served, "the first connection to make room")
        assert first.read() is None


@tiny
def test_a_sentence_that_fails_is_an_error_and_no_end_of_audio(start_server, tmp_path):
    env = espeak_that(tmp_path, 'case "$text" in *Second*) exit 3;; esac')
    with WyomingClient(start_server(*ENGLISH, *WYOMING, env=env)) as client:
        client.send(Synthesize("First one. Second one. Third one."))
        assert kinds_of(client.until("error")) == ["audio-start", "audio-chunk", "error"]


@tiny
def test_sigterm_lets_a_request_finish_and_a_second_one_ends_it(start_server):
    server = start_server(*ENGLISH, *WYOMING)
    with WyomingClient(server) as finishing, WyomingClient(server) as endless, WyomingClient(server) as late:
        for client in (finishing, endless):
            client.send(AudioStart(**MONO))
            client.until("transcript-start")
        server.terminate()
        wait_until(lambda: server.http.get("/ready").status_code == 503, "/ready to turn false")
        late.send(Synthesize("Hello."))
        assert late.error().code == "shutting_down"
        finishing.send(*chunks_of(pcm(SENTENCE)[:32000]), AudioStop())
        finishing.until("transcript")
        server.terminate()
        assert endless.error().code == "shutting_down"
        assert server.process.wait(60) == 0
