"""Damage, joined files, several tracks and unusual forms of common formats."""

import re
import struct
import subprocess
from array import array

import pytest
from harness import TINY_MODELS, WHISPER_TINY, run_quire
from mixes import sentence, sentences_in
from recordings import RATE, SENTENCE, SENTENCES, ffmpeg, pcm
from transcripts import encoded, post, refusal, verbose

FORMATS = ["a.flac", "a.mp3", "a.ogg", "a.opus", "a.webm", "a.m4a", "a.aac", "a.wav"]


@pytest.fixture
def server(shared_server):
    return shared_server("-m", WHISPER_TINY)


@pytest.fixture
def outline(shared_server):
    """The duration and warnings of a recording, which need no trained model."""
    server = shared_server("-m", TINY_MODELS / "whisper-en")

    def read(audio):
        reply = verbose(server, audio, temperature_fallback="false")
        return reply["duration"], reply.get("warnings")

    return read


@pytest.fixture(scope="module")
def passage(tmp_path_factory):
    """Three sentences of 6.05, 7.1 and 5.3 s."""
    path = tmp_path_factory.mktemp("passage") / "passage.wav"
    path.write_bytes((sentence(3) + sentence(0) + sentence(2)).wav())
    return path


def zeroed(audio):
    third = len(audio) // 3
    return audio[:third] + bytes(third) + audio[2 * third :]


def times_in(warning):
    return [float(time) for time in re.findall(r"([\d.]+) s\b", warning)]


@pytest.mark.parametrize("name", FORMATS[:-1])
def test_damage_is_reported_with_its_place_and_the_clock_is_kept(server, tmp_path, passage, name):
    reply = verbose(server, zeroed(encoded(tmp_path, passage, name)), language="en")
    (warning,) = reply["warnings"]
    start, end = times_in(warning)
    # A container goes on only from its next page or cluster, and bare frames are timed by their mean size.
    assert "damaged" in warning and start == pytest.approx(6.15, abs=1.1) and 11.8 < end < 15.1
    assert reply["duration"] == pytest.approx(18.45, abs=0.6 if name == "a.aac" else 0.1)
    assert reply["segments"][-1]["end"] == pytest.approx(18.2, abs=0.7)


@pytest.mark.tiny
@pytest.mark.parametrize("name", [name for name in FORMATS if name != "a.aac"])
def test_a_file_that_is_cut_short_says_where(outline, tmp_path, name):
    audio = encoded(tmp_path, SENTENCES[0], name, "-movflags faststart" if name == "a.m4a" else "")
    duration, (warning,) = outline(audio[: len(audio) * 2 // 3])
    assert "cut short" in warning and times_in(warning)[0] == pytest.approx(duration, abs=0.01)


@pytest.mark.tiny
@pytest.mark.parametrize("kept", [4, 20, 27])
def test_an_ogg_file_that_is_cut_inside_a_pages_header_keeps_its_audio(outline, tmp_path, kept):
    audio = encoded(tmp_path, SENTENCES[0], "a.ogg")
    duration, (warning,) = outline(audio[: audio.rindex(b"OggS") + kept])
    assert "cut short" in warning and 6 < duration < 7.1

    duration, (warning,) = outline(audio + audio[:kept])
    assert duration == pytest.approx(7.1, abs=0.05) and times_in(warning)[0] == pytest.approx(7.1, abs=0.05)


@pytest.mark.tiny
@pytest.mark.parametrize(
    "options",
    [
        "-q:a 2 -ar 44100 -f mp3",
        "-write_id3v1 1 -f mp3",
        "-f flac",
        "-f wav",
        "-f ogg",
        "-ar 48000 -ac 6 -b:a 1024k -f eac3",
    ],
)
def test_a_sound_file_has_no_warnings_even_from_a_pipe(outline, tmp_path, options):
    for audio in (encoded(tmp_path, SENTENCE, "a", options), ffmpeg("-i", SENTENCE, *options.split(), "-")):
        assert outline(audio) == (pytest.approx(2.99, abs=0.15), None)


@pytest.mark.tiny
@pytest.mark.parametrize(("first", "second"), list(zip(FORMATS[:6], ["a.mp3", "a.flac", "a.wav"] * 2, strict=True)))
@pytest.mark.threaded
def test_files_of_different_formats_are_read_one_after_another(outline, tmp_path, first, second):
    joined = encoded(tmp_path, SENTENCE, first) + encoded(tmp_path, SENTENCE, second)
    assert outline(joined) == (pytest.approx(5.98, abs=0.15), None)


@pytest.mark.tiny
def test_what_follows_a_flac_file_and_has_no_header_is_reported(outline, tmp_path):
    bare = encoded(tmp_path, SENTENCES[0], "a.mp3", "-id3v2_version 0 -b:a 64k")
    _, (warning,) = outline(encoded(tmp_path, SENTENCE, "a.flac") + bare)
    assert "could not be decoded" in warning and times_in(warning) == pytest.approx([2.99], abs=0.1)


@pytest.mark.tiny
def test_frames_of_another_bit_depth_keep_their_time(outline, tmp_path):
    def split(options):
        audio = encoded(tmp_path, SENTENCE, "a.flac", f"-frame_size 4096 {options}")
        probe = ["ffprobe", "-v", "error", "-show_entries", "packet=pos", "-of", "csv=p=0", tmp_path / "a.flac"]
        at = int(subprocess.run(probe, capture_output=True, check=True).stdout.split()[6])
        return audio[:at], audio[at:]

    duration, (warning,) = outline(split("")[0] + split("-sample_fmt s32")[1])
    assert duration == pytest.approx(2.99) and times_in(warning) == pytest.approx([6 * 4096 / RATE, 2.99], abs=0.01)


def test_every_format_and_the_command_tell_of_damage(server, tmp_path, passage):
    path = tmp_path / "damaged.flac"
    path.write_bytes(zeroed(encoded(tmp_path, passage, "a.flac")))
    (warning,) = post(server, path).json()["warnings"]
    for name in ("text", "srt", "vtt"):
        assert post(server, path, response_format=name).headers["x-quire-warnings"] == warning
    *_, done = server.client.audio.transcriptions.create(file=path, model="whisper-1", stream=True)
    assert done.warnings == [warning]
    printed = run_quire("transcribe", "-m", WHISPER_TINY, path)
    assert printed.returncode == 1 and warning in printed.stderr and sentences_in(printed.stdout) == [3, 2]


def test_other_tracks_are_told_of_and_can_be_chosen(server, tmp_path):
    path = tmp_path / "film.mp4"
    inputs = ["-f", "lavfi", "-i", "color=size=32x32:duration=3", "-f", "lavfi", "-i", "anullsrc=duration=3"]
    ffmpeg(*inputs, "-i", SENTENCE, "-map", 0, "-map", 1, "-map", 2, path)
    reply = verbose(server, path)
    assert reply["text"] == "" and re.search("2 audio tracks.*audio_track", reply["warnings"][0])
    reply = verbose(server, path, audio_track="1")
    assert sentences_in(reply["text"]) == [1] and "warnings" not in reply
    for track in ("2", "-1", "second"):
        assert refusal(post(server, path, audio_track=track))["param"] == "audio_track"
    printed = run_quire("transcribe", "-m", WHISPER_TINY, "--audio-track", "1", path)
    assert (printed.returncode, sentences_in(printed.stdout)) == (0, [1])


def test_a_big_endian_wav_is_read(server):
    samples = array("h", pcm(SENTENCE))
    samples.byteswap()
    size = 2 * len(samples)
    fields = (b"RIFX", size + 36, b"WAVEfmt ", 16, 1, 1, RATE, 2 * RATE, 2, 16, b"data", size)
    assert verbose(server, struct.pack(">4sI8sIHHIIHH4sI", *fields) + samples.tobytes()) == verbose(server, SENTENCE)


def test_a_flac_stream_that_starts_inside_a_frame_is_read(server, tmp_path, passage):
    audio = encoded(tmp_path, passage, "a.flac")
    assert sentences_in(verbose(server, audio[len(audio) // 3 :])["text"]) == [0, 2]


def test_32_bit_flac_is_read_or_refused_for_that_reason(server, tmp_path):
    ffmpeg("-i", SENTENCE, "-c:a", "pcm_s32le", tmp_path / "a.wav")
    subprocess.run(["flac", "--silent", tmp_path / "a.wav"], check=True, capture_output=True)
    response = post(server, tmp_path / "a.flac")
    if response.status_code == 200:
        assert sentences_in(response.json()["text"]) == [1]
    else:
        assert "32-bit FLAC" in refusal(response)["message"]


@pytest.mark.tiny
def test_laced_opus_with_16_khz_in_its_header_has_its_true_length(outline, tmp_path):
    ffmpeg("-i", SENTENCES[0], tmp_path / "a.opus")
    subprocess.run(["mkvmerge", "--quiet", "--webm", "--output", tmp_path / "a.webm", tmp_path / "a.opus"], check=True)
    seconds = len(ffmpeg("-i", tmp_path / "a.webm", "-ar", RATE, "-f", "s16le", "-")) / 2 / RATE
    assert outline((tmp_path / "a.webm").read_bytes()) == (pytest.approx(seconds, abs=0.02), None)
