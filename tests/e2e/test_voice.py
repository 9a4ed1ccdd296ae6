"""`quire voice` through the real ALSA library, whose file plugin stands in for a sound card."""

import array
import json
import math
import os
import signal
import subprocess
import wave
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import BINARY, ROOT, SMOLLM2, TINY_MODELS, WHISPER_TINY, environment, needs_shared, run_quire
from recordings import SENTENCE, silence, wav
from spoken import FRANCE, JAPANESE_VOICE, espeak_that, sound_card, synthesised

REAL_PAIR = ("-m", WHISPER_TINY, "-m", SMOLLM2)
TINY_PAIR = ("-m", TINY_MODELS / "whisper-80", "-m", TINY_MODELS / "qwen2")
CUE_BYTES = 48000  # half a second
VERSION_1_KEYS = """
    wav speech_model chat_model speech_stream speech_jobs max_new_tokens played recording language transcript reply
    spoken_text ended_by_cap error seconds chunks forgotten_messages cached_tokens transcript_tokens prompt_tokens
    chat_tokens
"""


def converse(folder, microphone, *arguments, turns=1):
    """Returns all that passed through the sound card, in the order in which it did."""
    (folder / "in.raw").write_bytes(microphone + silence(11, 16000))
    os.mkfifo(log := folder / "log")
    with ThreadPoolExecutor(1) as pool:
        traffic = pool.submit(log.read_bytes)
        with log.open("wb"):
            env = sound_card(folder, folder / "in.raw", log)
            done = run_quire("voice", "--output-dir", folder, *arguments, env=env, stdin="\n" * turns + "/quit\n")
    assert done.returncode == 0, done.stderr
    return traffic.result()


def turn(folder, number=1):
    with wave.open(str(folder / f"turn-{number:03}.wav")) as file:
        recorded = file.readframes(file.getnframes())
    return recorded, json.loads((folder / f"turn-{number:03}.json").read_text())


def write_wav(path, samples):
    path.write_bytes(wav(samples))
    return path


def tone(seconds, rate=16000):
    samples = (round(8000 * math.sin(2 * math.pi * 880 * at / rate)) for at in range(round(seconds * rate)))
    return array.array("h", samples).tobytes()


def is_cue(audio):
    samples = array.array("h", audio)
    fifths = [samples[at : at + 4800] for at in range(0, 24000, 4800)]
    cycles = [sum(a <= 0 < b for a, b in zip(part, part[1:], strict=False)) for part in fifths]
    return cycles == [88, 0, 88, 0, 88]


@pytest.mark.parametrize("backend", ["cpu", "board"])
@pytest.mark.parametrize(
    ("language", "question"), [("en", FRANCE), pytest.param("ja", "今日の天気はどうですか？", marks=needs_shared)]
)
def test_whole_turns(tmp_path, backend, language, question):
    speech = synthesised(question, 16000)
    if language == "ja":
        speech = speech[2 * next(at for at, sample in enumerate(array.array("h", speech)) if abs(sample) > 100) :]
    microphone = silence(0.02, 16000) + speech
    voice = ("--voice-file", JAPANESE_VOICE) if language == "ja" else ()
    options = ("--backend", backend, "--language", language, "--max-new-tokens", 12, *voice)
    lock = ("--board-lock", tmp_path / "board.lock") if backend == "board" else ()
    traffic = converse(tmp_path, microphone, *REAL_PAIR, *options, *lock, turns=2)

    reports = []
    for number in (1, 2):
        recorded, report = turn(tmp_path, number)
        assert recorded[: len(microphone)] == microphone
        assert report["recording"]["onset_seconds"] == pytest.approx(0.02, abs=0.06)
        assert ("capital of France" if language == "en" else "天気") in report["transcript"]
        assert "".join(chunk["text"] for chunk in report["chunks"]) == report["reply"]
        # The cue, the whole recording and the whole reply, with nothing of one inside another.
        assert is_cue(traffic[:CUE_BYTES])
        assert traffic[CUE_BYTES : CUE_BYTES + len(recorded)] == recorded
        traffic = traffic[CUE_BYTES + len(recorded) :]
        next_cue = traffic.find(recorded) - CUE_BYTES if number == 1 else len(traffic)
        spoken_seconds = sum(chunk["audio_seconds"] for chunk in report["chunks"])
        assert spoken_seconds > 0.5 and next_cue / 96000 == pytest.approx(spoken_seconds, abs=0.06)
        traffic = traffic[next_cue:]
        reports.append(report)
    first, second = reports
    assert second["prompt_tokens"][: len(first["prompt_tokens"])] == first["prompt_tokens"]


def test_the_cues_echo_is_kept_but_is_not_the_onset(tmp_path):
    microphone = tone(0.2) + silence(1, 16000) + synthesised(FRANCE, 16000)
    converse(tmp_path, microphone, *TINY_PAIR, "--max-new-tokens", 1)
    recorded, report = turn(tmp_path)
    assert recorded[: len(microphone)] == microphone
    assert report["recording"]["onset_seconds"] == pytest.approx(1.2, abs=0.06)


def test_silence_gets_no_reply(tmp_path):
    traffic = converse(tmp_path, b"", *TINY_PAIR)
    recorded, report = turn(tmp_path)
    assert (report["transcript"], report["chat_tokens"], report["recording"]["seconds"]) == ("", [], 10)
    assert traffic[CUE_BYTES:] == recorded


def test_a_report_has_the_keys_of_format_version_1(tmp_path):
    converse(tmp_path, b"", *TINY_PAIR, "--speech-jobs", 1)
    _, report = turn(tmp_path)
    assert report["speech_model"] == str(TINY_MODELS / "whisper-80")
    assert report["chat_model"] == str(TINY_MODELS / "qwen2")
    assert report["speech_jobs"] == 1
    assert set(report) >= set(VERSION_1_KEYS.split())


def test_enter_stops_the_recording_and_ctrl_c_exits(tmp_path):
    os.mkfifo(tmp_path / "microphone")
    env = environment(sound_card(tmp_path, tmp_path / "microphone", "/dev/null"))
    command = [BINARY, "voice", *TINY_PAIR, "--output-dir", tmp_path]
    with (
        (tmp_path / "microphone").open("r+b", buffering=0) as microphone,
        subprocess.Popen(command, env=env, stdin=subprocess.PIPE, stderr=subprocess.PIPE, bufsize=0) as process,
    ):
        for prompt in (b"/quit", b"Listening"):
            next(line for line in process.stderr if prompt in line)
            process.stdin.write(b"\n")
        microphone.write(silence(1, 16000))
        next(line for line in process.stderr if b"/quit" in line)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0
    assert turn(tmp_path)[1]["recording"]["seconds"] == 0.3


def test_streamed_and_sequential_replays_agree(tmp_path):
    question = write_wav(tmp_path / "question.wav", synthesised("Tell me a story about the sea.", 16000))
    replay = ("voice", *REAL_PAIR, "--wav", question, "--no-playback", "--max-new-tokens", 48, "--output-dir", tmp_path)
    assert run_quire(*replay).returncode == 0
    assert run_quire(*replay, "--no-speech-stream", "--speech-jobs", 1).returncode == 0
    (_, streamed), (_, sequential) = turn(tmp_path, 1), turn(tmp_path, 2)
    assert streamed["ended_by_cap"] and len(streamed["chat_tokens"]) == 48 and len(streamed["chunks"]) > 1
    assert streamed["chunks"][-1]["audio_seconds"] > 0

    compare = ("compare-turns", tmp_path / "turn-001.json", tmp_path / "turn-002.json")
    same = run_quire(*compare)
    assert same.returncode == 0 and f"{sequential['seconds']['first_audio']:.3f}" in same.stdout
    (tmp_path / "turn-002.json").write_text(json.dumps(sequential | {"chat_tokens": [1]}))
    assert run_quire(*compare).returncode == 1


@needs_shared
def test_fp32_hears_japanese_as_transformers_does(tmp_path):
    # transformers' greedy whisper-tiny on the same samples, with language="ja" and no timestamps.
    expected = [37236, 5095, 3065, 7594, 3503, 4108, 37020, 3703, 30, 50257]  # 足りはどこにありますか?
    question = write_wav(tmp_path / "question.wav", synthesised("パリはどこにありますか？", 16000))
    options = ("--precision", "fp32", "--language", "ja", "--max-new-tokens", 1, "--voice", "en", "--no-playback")
    run_quire(
        "voice", "-m", WHISPER_TINY, "-m", TINY_MODELS / "qwen2", "--wav", question, "--output-dir", tmp_path, *options
    )
    assert turn(tmp_path)[1]["transcript_tokens"] == expected


def test_a_missing_device_is_named():
    done = run_quire("voice", *TINY_PAIR, "--playback-device", "absent")
    assert done.returncode == 1 and "playback device 'absent'" in done.stderr


@pytest.mark.parametrize("option", ["--language", "--voice"])
def test_an_unknown_language_or_voice_is_a_usage_error(tmp_path, option):
    question = write_wav(tmp_path / "question.wav", silence(1, 16000))
    assert run_quire("voice", *TINY_PAIR, "--wav", question, "--no-playback", option, "klingon").returncode == 2


def test_a_named_piper_voice_speaks_the_reply(tmp_path, shared_server):
    voice = ("-m", ROOT / "tests/fixtures/voices/de_DE-tiny-high.onnx")
    options = ("--wav", SENTENCE, "--no-playback", "--max-new-tokens", 4, "--output-dir", tmp_path)
    assert run_quire("voice", *REAL_PAIR, *voice, *options, "--voice", "de_DE-tiny-high").returncode == 0
    _, report = turn(tmp_path)
    body = {"input": report["reply"], "response_format": "pcm", "sample_rate": 16000}
    said = shared_server(*voice).http.post("/v1/audio/speech", json=body).content
    assert sum(chunk["audio_seconds"] for chunk in report["chunks"]) == pytest.approx(len(said) / 32000, abs=0.001)


def test_a_turn_with_an_unspoken_sentence_has_failed(tmp_path):
    options = ("--wav", SENTENCE, "--no-playback", "--max-new-tokens", 4, "--output-dir", tmp_path)
    assert run_quire("voice", *REAL_PAIR, *options, env=espeak_that(tmp_path, "exit 1")).returncode == 1
    assert "not spoken" in turn(tmp_path)[1]["error"]
