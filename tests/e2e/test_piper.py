"""Piper voices as models: the speech route, conversations, the hub and bad files."""

import array
import base64
import io
import json
import math
import shutil
import wave
from concurrent.futures import ThreadPoolExecutor

import pytest
from changed_models import widened
from harness import TINY_MODELS, run_quire, wait_until
from memory_use import MIB
from mock_hub import REPOSITORY, MockHub, put_in_cache
from piper_voices import ENGLISH, ENGLISH_FILE, GERMAN, GERMAN_FILE, RATE, VOICES, ask, say
from realtime_session import deltas, open_session
from scripted_model import TURNS, reciting
from spoken import espeak_that, synthesised

pytestmark = pytest.mark.tiny

RECORDED = "Hello, good people: is it time to go?"


@pytest.fixture
def server(shared_server):
    return shared_server("-m", TINY_MODELS / "qwen2", "-m", ENGLISH_FILE, "-m", f"anna={GERMAN_FILE}")


def copy_of_voice(folder, data=None, **settings):
    path = folder / "copy.onnx"
    path.write_bytes(ENGLISH_FILE.read_bytes() if data is None else data)
    own = json.loads((VOICES / f"{ENGLISH}.onnx.json").read_text())
    (folder / "copy.onnx.json").write_text(json.dumps(own | settings))
    return path


def test_text_gives_the_references_sound(start_server):
    server = start_server("-m", ENGLISH_FILE, "--precision", "fp32")
    with wave.open(str(VOICES / f"{ENGLISH}.wav")) as file:
        expected = array.array("h", file.readframes(file.getnframes()))
    ours = array.array("h", say(server, RECORDED))
    assert len(ours) == len(expected) and math.dist(ours, expected) < math.sqrt(len(ours))
    assert server.metric("request_duration_seconds_count", model=ENGLISH) == 1
    assert server.metric("memory_bytes", model=ENGLISH, kind="weights") > 0


def test_voices_are_listed_and_chosen_by_name_or_language(server):
    kinds = {model["id"]: model["kind"] for model in server.http.get("/v1/models").json()["data"]}
    assert kinds == {"qwen2": "text", ENGLISH: "voice", "anna": "voice"}
    english, german = say(server, "Hallo.", voice=ENGLISH), say(server, "Hallo.", voice="anna")
    assert english != german
    for fields in ({}, {"model": "tts-1", "voice": "nova"}, {"model": "qwen2"}, {"model": "anna", "voice": "en-us"}):
        assert say(server, "Hallo.", **fields) == english
    for fields in ({"model": "anna"}, {"voice": GERMAN}, {"voice": "de"}, {"model": ENGLISH, "language": "German"}):
        assert say(server, "Hallo.", **fields) == german


def test_espeak_keeps_the_other_languages(server, shared_server):
    plain = shared_server("-m", TINY_MODELS / "qwen2")
    assert say(server, "Bonjour.", language="fr") == say(plain, "Bonjour.", language="fr")
    assert say(server, "Привет.") == say(plain, "Привет.")
    both = len(say(server, "Hello")) + len(say(plain, "Привет."))
    assert len(say(server, "Hello Привет.")) == pytest.approx(both, abs=100)


@pytest.mark.threaded
def test_sentences_come_in_order_with_a_pause_and_the_same_bits_under_load(server):
    sentences = ["Hello there.", "Is this the second?", "Goodbye!"]
    expected = bytes(2 * RATE // 5).join(say(server, sentence) for sentence in sentences)
    with ThreadPoolExecutor(4) as clients:
        assert set(clients.map(lambda _: say(server, " ".join(sentences)), range(4))) == {expected}


def test_marks_prices_and_long_numbers_are_all_said(server):
    assert len({say(server, f"It is late{mark}") for mark in ".?!"}) == 3
    assert say(server, '"It is $5," he said.') == say(server, "It is five dollars, he said.")
    # More phonemes than one utterance takes.
    assert len(say(server, "777777777 " * 8)) > 7 * len(say(server, "777777777"))


def test_speed_and_the_usual_rate(server):
    normal = len(say(server, RECORDED))
    assert len(say(server, RECORDED, speed=0.5)) == pytest.approx(2 * normal, rel=0.1)
    with wave.open(io.BytesIO(say(server, RECORDED, response_format="wav", sample_rate=None))) as wav:
        assert (wav.getframerate(), wav.getnframes()) == (24000, pytest.approx(normal * 0.75, abs=2))


@pytest.mark.parametrize(
    ("fields", "status", "words"),
    [
        ({"model": "rhasspy/piper-voices:en_US-other-low"}, 404, f"the voice models are: {ENGLISH}, anna"),
        ({"voice": "nobody"}, 400, f"the voice models are: {ENGLISH}, anna"),
        ({"voice": "anna", "language": "fr"}, 400, "but the voice is 'de-de'"),
        ({"response_format": "mp3"}, 400, "is only for wav, flac and pcm"),
    ],
)
def test_refused_requests(server, fields, status, words):
    reply = ask(server, "Hello.", **fields)
    assert reply.status_code == status and words in reply.json()["error"]["message"]


def test_a_voice_is_no_text_model(server):
    for route in ("/v1/completions", "/tokenize"):
        reply = server.http.post(route, json={"model": "anna", "prompt": "Hi"})
        assert reply.status_code == 400 and "is a voice model" in reply.text


def test_a_sentence_without_phonemes_fails(start_server, tmp_path):
    voice = copy_of_voice(tmp_path, phoneme_id_map={"_": [0], "^": [1], "$": [2], ".": [4]})
    assert "cannot read" in ask(start_server("-m", voice), "Hello.").json()["error"]["message"]
    broken = start_server("-m", ENGLISH_FILE, env=espeak_that(tmp_path, "exit 0"))
    assert "did not write the phonemes" in ask(broken, "Hello.").json()["error"]["message"]


@pytest.mark.threaded
@pytest.mark.parametrize("flags", [[], ["--on-demand"]])
def test_unloading_a_voice_lets_its_speech_finish(start_server, flags):
    server = start_server("-m", ENGLISH_FILE, *flags)
    expected = bytes(2 * RATE // 5).join([say(server, "Good morning.")] * 12)
    body = {"input": "Good morning. " * 12, "response_format": "pcm", "sample_rate": RATE}
    with server.http.stream("POST", "/v1/audio/speech", json=body) as reply:
        assert server.http.delete(f"/admin/models/{ENGLISH}", timeout=60).status_code == 200
        assert reply.read() == expected


@pytest.mark.threaded
def test_unloading_a_voice_waits_for_a_reply_that_has_yet_to_use_it(start_server, server, tmp_path):
    # The Russian sentence is espeak-ng's, and keeps the only worker from the English one until the gate opens.
    chat = reciting(tmp_path / "chat", TURNS, ["Привет.", " Hello there."])
    waits, gate = tmp_path / "waits", tmp_path / "gate"
    script = f'case "$text" in Привет*) touch {waits}; until [ -e {gate} ]; do sleep 0.02; done;; esac'
    slow = start_server("-m", chat, "-m", ENGLISH_FILE, "--speech-jobs=1", env=espeak_that(tmp_path, script))
    with open_session(slow) as session, ThreadPoolExecutor(1) as operator:
        session.type_in("Hello")
        session.connection.response.create()
        wait_until(waits.exists, "the first sentence")
        unloaded = operator.submit(slow.http.delete, f"/admin/models/{ENGLISH}")
        wait_until(lambda: ENGLISH not in slow.http.get("/v1/models").text, "the unload to be asked for")
        gate.touch()
        events = session.until("response.done")
        assert events[-1].response.status == "completed", events[-1].response.status_details
        assert unloaded.result().json()["loaded"] is False
    spoken = b"".join(map(base64.b64decode, deltas(events, "output_audio")))
    # Clear of the ends, where a pause before the sentence shows through the resampler.
    assert say(server, "Hello there.", sample_rate=None)[200:-200] in spoken


@pytest.mark.threaded
def test_a_conversation_speaks_even_if_its_models_must_take_turns(start_server, server, tmp_path):
    options = [
        "-m",
        widened(tmp_path / "chat", 0, width=2**11),
        "-m",
        f"anna={GERMAN_FILE}",
        "--speech-jobs=1",
        "--kv-budget=1MiB",
    ]
    both = json.loads(run_quire("inspect", "--json", *options).stdout)["served"]
    # The two would leave nothing for the pool.
    limit = both["resident_bytes"] - MIB + (48 + 32) * MIB
    crowded = start_server("--on-demand", f"--memory-limit={limit}", *options)
    assert "do not fit together" in crowded.log()
    with open_session(crowded, audio={"output": {"voice": "anna"}}, max_output_tokens=8) as session:
        session.type_in("Hello")
        session.connection.response.create()
        events = session.until("response.done")
        assert events[-1].response.status != "failed", events[-1].response.status_details
    spoken = b"".join(map(base64.b64decode, deltas(events, "output_audio")))
    assert spoken == say(server, "".join(deltas(events, "output_audio_transcript")), voice="anna", sample_rate=None)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"data": b""}, "is not an ONNX file: it holds no graph"),
        ({"data": ENGLISH_FILE.read_bytes()[:-5000]}, "is damaged, or is not an ONNX file: it is cut short"),
        ({"data": b"version https://git-lfs.github.com/spec/v1\n"}, "is a Git LFS pointer"),
        ({"data": ENGLISH_FILE.read_bytes().replace(b"Gather", b"MatMul")}, "is not a Piper voice"),
        ({"data": ENGLISH_FILE.read_bytes().replace(b"dec.ups.1", b"dec.fft.1")}, "dec.resblocks.2"),
        (
            {"data": ENGLISH_FILE.read_bytes().replace(b"dp.flows.7.pre", b"dp.flows.7.new")},
            "has no place in the model",
        ),
        ({"num_speakers": 109}, "has 109 speakers, and quire runs only voices with one"),
        ({"phoneme_type": "pinyin"}, 'phoneme_type "pinyin" is not supported'),
        ({"phoneme_id_map": {"_": [0], "^": [1], "$": [64]}}, "settings belong to another voice"),
        ({"espeak": {"voice": "../../en"}}, "espeak.voice must be a code"),
        ({"audio": {}}, "audio.sample_rate must be from 8000 to 48000"),
    ],
)
def test_a_bad_voice_is_refused_by_its_cause(tmp_path, change, words):
    done = run_quire("serve", "--port=0", "-m", copy_of_voice(tmp_path, **change), timeout=60)
    assert done.returncode == 1 and words in done.stderr, done.stderr


def test_an_onnx_file_needs_its_settings(tmp_path):
    done = run_quire("inspect", "-m", shutil.copy(ENGLISH_FILE, tmp_path))
    assert done.returncode == 1 and f"{ENGLISH}.onnx.json is missing" in done.stderr


@pytest.fixture
def hub(tmp_path):
    hub = MockHub(VOICES)
    for name in (f"{ENGLISH}.onnx", f"{ENGLISH}.onnx.json"):
        hub.files[f"en/en_GB/tiny/medium/{name}"] = hub.files.pop(name)
    hub.env = {"HF_HUB_CACHE": str(tmp_path), "HF_ENDPOINT": hub.url(), "HF_HUB_OFFLINE": "0"}
    yield hub
    hub.close()


@pytest.mark.threaded
def test_voices_are_pulled_listed_served_on_demand_and_removed(hub, tmp_path, start_server, server):
    english, german = f"{REPOSITORY}:{ENGLISH}", f"{REPOSITORY}:{GERMAN}"

    def run(*arguments):
        done = run_quire(*arguments, env=hub.env | {"QUIRE_PORT": "1"})
        assert done.returncode == 0, done.stderr
        return done.stdout

    assert "has no voice en_GB-other-low" in run_quire("pull", f"{REPOSITORY}:en_GB-other-low", env=hub.env).stderr
    run("pull", english, german)
    hub.seen.clear()
    assert "FITS" in run("inspect", "-m", english)
    assert {row["source"]: row["kind"] for row in json.loads(run("list", "--json"))["models"]} == {
        english: "voice",
        german: "voice",
    }
    on_demand = start_server("--on-demand", env=hub.env)
    assert say(on_demand, "Hallo.", voice=GERMAN) == say(server, "Hallo.", voice="anna")
    assert say(on_demand, RECORDED) == say(server, RECORDED)
    on_demand.terminate()
    run("rm", "--yes", english)
    assert sorted(path.name for path in tmp_path.rglob("*.onnx*")) == [f"{GERMAN}.onnx", f"{GERMAN}.onnx.json"]
    assert hub.seen == []


def test_a_voice_of_many_speakers_is_refused_before_its_weights_are_fetched(hub):
    hub.files[f"{GERMAN}.onnx.json"] = b'{"num_speakers": 8}'
    done = run_quire("pull", f"{REPOSITORY}:{GERMAN}", env=hub.env)
    assert done.returncode == 1 and "has 8 speakers" in done.stderr
    assert not any(seen.method == "GET" and seen.name.endswith(".onnx") for seen in hub.seen)


def test_the_default_server_starts_with_or_without_its_voice(tmp_path, start_server, server):
    put_in_cache(tmp_path, "HuggingFaceTB/SmolLM2-360M-Instruct", TINY_MODELS / "qwen2")
    put_in_cache(tmp_path, "openai/whisper-base", TINY_MODELS / "whisper-80")
    offline = {"HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    without = start_server(env=offline)
    assert "espeak-ng will speak English in place of rhasspy/piper-voices:en_US-ljspeech-medium" in without.log()
    assert len(say(without, RECORDED)) == pytest.approx(len(synthesised(RECORDED, RATE)), abs=100)

    snapshot = put_in_cache(tmp_path, "rhasspy/piper-voices", VOICES)
    for ending in (".onnx", ".onnx.json"):
        (snapshot / f"{ENGLISH}{ending}").rename(snapshot / f"en_US-ljspeech-medium{ending}")
    assert say(start_server(env=offline), RECORDED) == say(server, RECORDED)
