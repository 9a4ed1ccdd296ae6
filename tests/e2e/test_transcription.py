"""The transcription routes and `quire transcribe`, on real speech with whisper-tiny."""

import json
import re
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import BINARY, SHARED, TINY_MODELS, WHISPER_TINY, environment, needs_shared, run_quire
from memory_use import measures_memory
from recordings import (
    CARDS,
    DATA,
    SENTENCE,
    SENTENCE_WORDS,
    SENTENCES,
    differing_words,
    ffmpeg,
    pcm,
    seconds_of,
    silence,
    wav,
    words,
)
from transcripts import ROUTE, encoded, post, refusal, verbose

CORPUS = SHARED / "corpus" / "speech"


@pytest.fixture
def server(shared_server):
    return shared_server("-m", WHISPER_TINY)


@pytest.fixture(scope="module")
def speech():
    """Ten utterances, 34 s in all."""
    return [pcm(path) for path in [*CARDS, *SENTENCES]]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.flac", "-ar 44100"),
        ("a.mp3", "-ar 44100 -ac 2"),
        ("a.m4a", ""),
        ("a.ogg", ""),
        ("a.webm", ""),
        ("a.mp4", "-f lavfi -i color=size=32x32:duration=3"),
        ("a.mpeg", "-f lavfi -i color=size=32x32:duration=3 -ar 44100"),
        ("a.wav", "-c:a pcm_mulaw -ar 8000"),
        ("a.wav", "-c:a pcm_s24le -ar 48000 -ac 6"),
        ("a.wav", "-c:a pcm_f32le -af volume=-45dB"),
        ("-", "-f webm -live 1"),
        ("-", "-f wav"),
    ],
)
def test_every_container_gives_the_sentence(server, tmp_path, name, options):
    piped = ffmpeg("-i", SENTENCE, *options.split(), name if name == "-" else tmp_path / name)
    reply = verbose(server, piped or tmp_path / name, language="en")
    assert differing_words(SENTENCE_WORDS, reply["text"]) <= 3, reply["text"]
    assert reply["duration"] == pytest.approx(2.99, abs=0.07)


@pytest.mark.parametrize(
    ("first", "second", "options"),
    [
        ("a.ogg", "b.opus", ""),
        ("a.ogg", "b.ogg", "-ar 44100 -ac 2"),
        ("a.flac", "b.flac", "-ar 44100 -ac 2"),
        ("a.m4a", "b.m4a", ""),
        ("a.ts", "b.ts", "-mpegts_start_pid 512"),
    ],
)
def test_joined_files_are_both_heard(server, tmp_path, first, second, options):
    reply = verbose(server, encoded(tmp_path, SENTENCE, first) + encoded(tmp_path, SENTENCES[4], second, options))
    assert "young man" in reply["text"] and "himself" in reply["text"]


@pytest.mark.parametrize(
    ("options", "chunk", "offset", "layout"),
    [
        ("-f wav -rf64 always", b"ds64", 16, "<Q"),
        ("-f w64", b"data", 16, "<Q"),
        ("-f aiff", b"SSND", 4, ">I"),
        ("-f caf", b"data", 4, ">Q"),
    ],
)
def test_a_length_that_is_short_or_missing_is_not_believed(server, tmp_path, options, chunk, offset, layout):
    short = bytearray(encoded(tmp_path, SENTENCE, "whole", options))
    struct.pack_into(layout, short, short.index(chunk) + offset, 4000)
    for audio in (bytes(short), ffmpeg("-i", SENTENCE, *options.split(), "-")):
        assert verbose(server, audio)["duration"] == pytest.approx(2.99)


def test_a_large_tag_is_passed_over(server, tmp_path):
    tag = b"ID3\3\0\0\1\0\0\0" + bytes(1 << 21)
    reply = verbose(server, tag + encoded(tmp_path, SENTENCE, "a.flac") + tag)
    assert reply["duration"] == pytest.approx(2.99) and "warnings" not in reply


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.flv", "a.ts"])
def test_sound_that_starts_late_stays_on_the_videos_clock(server, tmp_path, name):
    picture = ("-f", "lavfi", "-i", "color=size=32x32:duration=8")
    ffmpeg(*picture, "-itsoffset", 5, "-i", SENTENCE, "-c:a", "aac", tmp_path / name)
    reply = verbose(server, tmp_path / name)
    assert (reply["segments"][0]["start"], reply["duration"]) == pytest.approx((5, 8), abs=0.3)
    assert "warnings" not in reply


def test_a_gap_is_kept_but_a_lone_tracks_late_start_is_not(server, tmp_path):
    audio = encoded(tmp_path, SENTENCE, "a.webm", "-af asetpts=PTS+gte(T\\,2)*10/TB -output_ts_offset 100")
    assert verbose(server, audio)["duration"] == pytest.approx(12.99, abs=0.07)


def test_an_index_at_the_end_is_found(server, tmp_path):
    ffmpeg("-i", "-", "-c:a", "alac", tmp_path / "a.m4a", stdin=wav(silence(60) + pcm(SENTENCES[0]) + silence(5)))
    audio = (tmp_path / "a.m4a").read_bytes()
    assert audio.rindex(b"moov") > audio.index(b"mdat") + 65536
    reply = verbose(server, audio)
    assert "consider how much" in reply["text"]
    assert reply["segments"][0]["start"] == pytest.approx(60.2, abs=0.4)
    assert "cut short" in refusal(post(server, audio[: audio.rindex(b"moov") - 4]))["message"]


@measures_memory
def test_a_header_cannot_take_the_server_past_its_limit(start_server, tmp_path):
    server = start_server("-m", TINY_MODELS / "whisper-80", "--memory-limit", "160MiB")

    def claiming(frames, box_name=b"moov"):
        """An M4A file whose tables say that it has so many frames of one byte, in one chunk."""
        audio = bytearray(encoded(tmp_path, SENTENCE, "a.m4a", "").replace(b"moov", box_name))
        struct.pack_into(">II", audio, audio.rindex(b"stsz") + 8, 1, frames)
        struct.pack_into(">I", audio, audio.rindex(b"stsc") + 16, frames)
        return bytes(audio)

    def with_font(mebibytes):
        (tmp_path / "font").write_bytes(bytes(mebibytes << 20))
        return encoded(tmp_path, SENTENCE, "a.mkv", f"-attach {tmp_path / 'font'} -metadata:s:t mimetype=font/ttf")

    for audio in (claiming(30_000_000), with_font(60), encoded(tmp_path, SENTENCE, "a.m4a", "") + claiming(30_000_000)):
        response = post(server, audio)
        assert response.status_code == 413 and "header and index" in response.json()["error"]["message"]
    # FFmpeg takes this name for moov too.
    assert post(server, claiming(30_000_000, b"hoov")).status_code == 400
    audio = with_font(12)
    with ThreadPoolExecutor(6) as pool:
        replies = pool.map(lambda _: post(server, audio, temperature_fallback="false"), range(6))
        assert [reply.status_code for reply in replies] == [200] * 6
    assert server.peak_resident_bytes() <= 160 << 20


def test_a_file_without_audio_is_refused_with_the_cause(server, tmp_path):
    ffmpeg("-f", "lavfi", "-i", "color=size=32x32:duration=1", tmp_path / "mute.mp4")
    webm = ffmpeg("-i", SENTENCE, "-f", "webm", "-live", "1", "-")
    header = webm[: webm.index(bytes.fromhex("1F43B675"))]
    for audio, cause in [(tmp_path / "mute.mp4", "no audio track"), (header, "no audio"), (b"notes", "known format")]:
        assert cause in refusal(post(server, audio, stream="true"))["message"]


@pytest.mark.parametrize("language", ["", "en", "ja"])
def test_silence_and_noise_give_no_text(server, language):
    noise = "anoisesrc=color=pink:amplitude=0.01:duration=5:seed=1"
    thump = "volume='if(gt(t,2),1+50*exp(20-10*t),1)':eval=frame"
    swells = "volume='0.5+2*lt(mod(t,2),0.5)':eval=frame"
    sources = (noise, f"{noise},afade=duration=2", f"{noise},{thump}", f"{noise},{swells}")
    sounds = [ffmpeg("-f", "lavfi", "-i", source, "-f", "wav", "-") for source in sources]
    for audio, seconds in [(wav(silence(1.2)), 1.2), (wav(silence(70)), 70), *((sound, 5) for sound in sounds)]:
        reply = verbose(server, audio, language=language)
        assert (reply["text"], reply["segments"], reply["duration"]) == ("", [], pytest.approx(seconds))


def test_a_word_or_a_real_thank_you_survives(server):
    forward = (DATA / "goforward.raw").read_bytes()[2 * 10000 : 2 * 19600]
    assert words(verbose(server, wav(forward), language="en")["text"]) == ["forward"]
    thanks = subprocess.run(["espeak-ng", "--stdout", "Thank you."], capture_output=True, check=True).stdout
    assert words(verbose(server, thanks, language="en")["text"]) == ["thank", "you"]


def test_a_quiet_speaker_after_a_loud_one_is_heard(server):
    quiet = ffmpeg("-i", SENTENCES[3], "-af", "volume=-40dB", "-f", "s16le", "-")
    text = verbose(server, wav(pcm(SENTENCES[0]) + silence(0.5) + quiet), language="null")["text"]
    assert "consider how much" in text and "more respectable" in text


def test_all_formats_agree(server):
    def create(**options):
        return server.client.audio.transcriptions.create(file=SENTENCES[0], model="whisper-1", **options)

    reply = create(response_format="verbose_json", timestamp_granularities=["word", "segment"])
    assert (reply.language, reply.duration) == ("english", 7.1)
    assert " ".join(word.word for word in reply.words) == reply.text == create().text
    assert create(response_format="text") == reply.text + "\n"
    for name, cue in [("srt", r"\d+\n{0},\d{{3}} --> {0},\d{{3}}"), ("vtt", r"{0}\.\d{{3}} --> {0}\.\d{{3}}")]:
        blocks = create(response_format=name).split("\n\n")
        assert blocks.pop() == "" and (blocks.pop(0) == "WEBVTT" if name == "vtt" else blocks[0].startswith("1\n"))
        texts = [re.fullmatch(cue.format("00:00:0[0-7]") + "\n(.+(\n.+)?)", block)[1] for block in blocks]
        assert " ".join(texts).replace("\n", " ") == reply.text


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("language", "klingon"),
        ("response_format", "diarized_json"),
        ("temperature", "nan"),
        ("beam_size", "17"),
        ("stream", "maybe"),
        ("progress", "true"),
        ("include", "logprobs"),
        ("timestamp_granularities", "word"),
    ],
)
def test_a_bad_field_is_named(server, field, value):
    assert refusal(post(server, SENTENCE, **{field: value}))["param"] == field


def test_the_list_fields_mean_language_and_prompt(server):
    listed = verbose(server, CARDS[0], **{"languages[]": "de", "keywords[]": ["Zehn", "Kreuz"]})
    assert listed == verbose(server, CARDS[0], language="de", prompt="Zehn, Kreuz,")
    assert refusal(post(server, CARDS[0], **{"languages[]": ["de", "elvish"]}))["param"] == "languages"


def test_a_result_depends_on_nothing_but_its_request(server):
    asked = [{"language": "en-US"}, {"beam_size": "5"}, {"temperature": "0.7"}, {"prompt": "Mr. Dashwood <|ja|>"}]
    alone = [verbose(server, SENTENCES[3], **fields) for fields in asked]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda fields: verbose(server, SENTENCES[3], **fields), asked)) == alone
    assert all("still more respectable" in reply["text"] for reply in alone[:2])
    assert len({reply["segments"][0]["avg_logprob"] for reply in (alone[0], alone[3])}) == 2


@pytest.mark.parametrize("fields", [{}, {"condition_on_previous_text": "true"}, {"without_timestamps": "true"}])
def test_long_audio_keeps_its_words_and_its_clock(server, speech, fields):
    passage = b"".join(speech[5:]) + silence(0.3)
    reply = verbose(server, wav((passage + silence(9)) * 3), **fields, timestamp_granularities="word")
    for phrase in ("consider how much", "young man", "rather selfish", "still more respectable", "himself"):
        assert " ".join(words(reply["text"])).count(phrase) == 3, reply["text"]
    starts = [word["start"] for word in reply["words"] if words(word["word"]) == ["consider"]]
    assert [start - starts[0] for start in starts] == pytest.approx(
        [n * (seconds_of(passage) + 9) for n in range(3)], abs=0.2
    )


def test_no_word_is_lost_or_doubled_where_there_is_no_pause(server, speech):
    squeeze = "silenceremove=stop_periods=-1:stop_duration=0.02:stop_threshold=-35dB"
    audio = ffmpeg("-i", "-", "-af", squeeze, "-f", "wav", "-", stdin=wav(b"".join(speech[5:]) * 2))
    reply = verbose(server, audio, language="en")
    assert reply["duration"] > 35
    for phrase in ("how much", "young man", "rather selfish", "still more", "himself"):
        assert " ".join(words(reply["text"])).count(phrase) == 2, reply["text"]


def test_a_full_window_is_written_to_its_end(server, speech):
    """Left to itself, the model keeps the last phrase of each for another window."""
    reply = verbose(server, wav(b"".join(speech[5:]) * 3), language="en")
    assert words(reply["text"]).count("himself") == len({segment["seek"] for segment in reply["segments"]}) == 3


def test_a_stream_joins_to_the_plain_text(server, speech):
    audio = wav(b"".join(speech))
    *deltas, done = server.client.audio.transcriptions.create(file=("a", audio), model="whisper-1", stream=True)
    assert done.type == "transcript.text.done"
    assert "".join(event.delta for event in deltas) == done.text == post(server, audio).json()["text"]


def test_a_stream_tells_its_progress_when_asked(server, speech):
    samples = b"".join(speech) * 2
    lines = post(server, wav(samples), stream="true", progress="true").text.splitlines()
    events = [json.loads(line.removeprefix("data: ")) for line in lines if "transcript.progress" in line]
    reached = [event["seconds"] for event in events]
    assert reached == sorted(reached) and reached[0] <= 30 < reached[-1] == pytest.approx(seconds_of(samples))
    assert [event["duration"] for event in events] == pytest.approx([seconds_of(samples)] * len(events))
    shown = ("start", "end", "text", "language")
    whole = [{name: segment[name] for name in shown} for segment in verbose(server, wav(samples))["segments"]]
    assert [segment for event in events for segment in event["segments"]] == whole


def test_a_clip_passes_a_long_file_and_a_client_that_leaves_frees_its_blocks(server, speech):
    files = {"file": ("a", wav(b"".join(speech) * 40))}
    heard = server.metric("audio_seconds_total")
    with server.http.stream("POST", ROUTE, files=files, data={"stream": "true"}):
        assert "young man" in post(server, SENTENCE).json()["text"]
    server.wait_idle()
    assert server.metric("audio_seconds_total") - heard == pytest.approx(2.99)


def test_a_loop_is_retried(server):
    """Told that English is Japanese, whisper-tiny says one phrase over and over."""

    def quality(clip, **fields):
        return verbose(server, clip, language="ja", **fields)["segments"][0]

    clip = next(
        clip for clip in SENTENCES[::-1] if quality(clip, temperature_fallback="false")["compression_ratio"] > 9
    )
    retried = quality(clip)
    assert retried["temperature"] > 0 and retried["compression_ratio"] <= 2.4


@needs_shared
def test_japanese_is_detected_split_into_words_and_translated(server):
    clip = sorted((CORPUS / "ja/commonvoice").glob("*.flac"))[0]
    reply = verbose(server, clip, timestamp_granularities="word")
    assert reply["language"] == "japanese" and "\ufffd" not in reply["text"] and len(reply["words"]) > 8
    assert "".join(word["word"] for word in reply["words"]) == reply["text"].replace(" ", "")
    english = server.client.audio.translations.create(file=clip, model="whisper-1", response_format="verbose_json")
    assert english.language == "english" and english.text.isascii() and len(words(english.text)) > 3


def test_the_command_goes_on_past_a_bad_file(tmp_path):
    (tmp_path / "notes.wav").write_text("not audio")
    ffmpeg("-i", SENTENCES[4], tmp_path / "talk.flac")
    ffmpeg("-i", SENTENCE, tmp_path / "talk.wav")
    inputs = [tmp_path / name for name in ("notes.wav", "talk.flac", "absent.wav", "talk.wav")]
    done = run_quire("transcribe", "-m", WHISPER_TINY, "--format", "srt", "--output-dir", tmp_path / "out", *inputs)
    assert (done.returncode, done.stdout) == (1, "")
    assert re.search("notes.wav: .*known format", done.stderr) and re.search("absent.wav: No such file", done.stderr)
    results = {path.name: path.read_text() for path in (tmp_path / "out").iterdir()}
    assert set(results) == {"talk.flac.srt", "talk.wav.srt"}
    assert "himself" in results["talk.flac.srt"] and "young man" in results["talk.wav.srt"]


def test_the_command_reads_a_pipe_and_keeps_the_order():
    command = [BINARY, "transcribe", "-m", WHISPER_TINY, SENTENCES[0], "-"]
    done = subprocess.run(command, input=SENTENCE.read_bytes(), env=environment(), capture_output=True, check=True)
    first, second = done.stdout.decode().splitlines()
    assert "consider" in first and "young man" in second
    assert run_quire("transcribe", "-m", TINY_MODELS / "whisper-en", "--language", "ja", SENTENCE).returncode == 2


@measures_memory
def test_the_command_keeps_to_its_memory_limit(tmp_path, speech):
    (tmp_path / "long.wav").write_bytes(wav(b"".join(speech) * 4))
    command = [BINARY, "transcribe", "-m", WHISPER_TINY, "--memory-limit", "200MiB", *[tmp_path / "long.wav"] * 8]
    # A direct child would report this process's peak as its own.
    done = subprocess.run(["time", "--format=%M", *command], env=environment(), capture_output=True, check=True)
    assert int(done.stderr.split()[-1]) <= 200 * 1024
