"""Music, quiet speakers, changes of language, subtitles and speakers, with whisper-tiny at its defaults."""

import json
import re
from itertools import pairwise

import pytest
from harness import WHISPER_TINY, run_quire
from mixes import TUNES, channels, decoded, music, pause, russian, sentence, sentences_in, tone
from openai.types.audio import TranscriptionDiarized
from recordings import differing_words, words
from transcripts import post, refusal, verbose

EVERY_TUNE = pytest.mark.parametrize("tune", range(len(TUNES)))


@pytest.fixture
def server(shared_server):
    return shared_server("-m", WHISPER_TINY)


def heard(server, sound, **fields):
    return verbose(server, sound if isinstance(sound, bytes) else sound.wav(), **fields)


def cues_of(server, sound):
    """Each is its start, its end and its lines."""

    def seconds(time):
        return sum(int(part) * unit for part, unit in zip(re.split("[:,]", time), (3600, 60, 1, 0.001), strict=True))

    blocks = [block.split("\n") for block in post(server, sound.wav(), response_format="srt").text.split("\n\n")[:-1]]
    return [(*map(seconds, times.split(" --> ")), lines) for _, times, *lines in blocks]


def languages_of(reply):
    names = [segment["language"] for segment in reply["segments"]]
    return [name for before, name in pairwise([None, *names]) if name != before]


def cyrillic_words(reply):
    return [word for word in words(reply["text"]) if re.fullmatch("[а-яё]+", word)]


@EVERY_TUNE
@pytest.mark.parametrize("seconds", [2.5, 5])
def test_the_sentence_after_music_is_kept(server, tune, seconds):
    assert sentences_in(heard(server, sentence(0) + music(seconds, tune) + sentence(1))["text"]) == [0, 1]


@pytest.mark.parametrize("decibels", [-8, -18, -35])
def test_a_quiet_speaker_between_loud_ones_is_kept(server, decibels):
    assert sentences_in(heard(server, sentence(0) + sentence(1, decibels) + sentence(3))["text"]) == [0, 1, 3]


@pytest.mark.parametrize("hertz", [120, 440, 3000])
def test_speech_under_a_louder_tone_is_heard(server, hertz):
    assert sentences_in(heard(server, sentence(3) & tone(8, hertz, decibels=10))["text"]) == [3]


@pytest.mark.parametrize("numbers", [[0, 1, 2], [3, 2, 4]])
def test_a_prompt_that_is_the_first_sentence_loses_and_doubles_nothing(server, numbers):
    first, second, third = map(sentence, numbers)
    reply = heard(server, first + second + third, prompt=heard(server, first)["text"])
    assert sentences_in(reply["text"]) == numbers


def test_a_clean_clip_goes_to_the_model_whole_and_once(server):
    audio = (sentence(0) + pause(1) + sentence(1) + pause(0.4) + sentence(3)).wav()
    reply = heard(server, audio, return_token_ids="true")
    end_token = 50257
    assert reply["token_ids"].count(end_token) == 1 and {segment["seek"] for segment in reply["segments"]} == {0}


@EVERY_TUNE
def test_music_alone_gives_no_words(server, tune):
    assert heard(server, music(45, tune))["segments"] == heard(server, music(6, tune), language="en")["segments"] == []
    assert heard(server, music(8, tune), prompt="Mr. Dashwood, Elinor and Marianne.")["text"] == ""


def test_only_speech_has_a_vote_on_the_language(server):
    reply = heard(server, music(32) + russian("vm-intro"))
    assert (reply["language"], languages_of(reply)) == ("russian", ["russian"])
    assert len(cyrillic_words(reply)) == len(words(reply["text"])) > 5


def test_each_part_is_in_its_own_language(server):
    english = sentence(0) + sentence(1) + sentence(2) + sentence(3) + sentence(4)
    long = heard(server, english + pause(1) + russian("vm-intro") + russian("vm-newpassword"))
    assert (long["language"], languages_of(long)) == ("english", ["english", "russian"])
    assert sentences_in(long["text"]) == [0, 1, 2, 3, 4] and len(cyrillic_words(long)) > 10

    short = heard(server, russian("vm-intro") + pause(0.3) + sentence(1))
    assert languages_of(short) == ["russian", "english"] and sentences_in(short["text"]) == [1]

    between = heard(server, sentence(0) + russian("vm-intro") + sentence(3))
    assert languages_of(between) == ["english", "russian", "english"] and sentences_in(between["text"]) == [0, 3]


def test_a_short_word_changes_no_language_and_a_given_one_holds(server):
    assert languages_of(heard(server, sentence(0) + russian("vm-no") + pause(0.5) + sentence(3))) == ["english"]
    both = russian("vm-intro") + sentence(3)
    assert languages_of(heard(server, both, language="en")) == ["english"]
    assert languages_of(heard(server, both, **{"languages[]": ["uk", "en"]})) == ["ukrainian", "english"]


@pytest.mark.parametrize("lead", ["music", "hiss"])
def test_the_first_cue_and_segment_start_with_the_speech(server, lead):
    hiss = decoded("-f", "lavfi", "-i", "anoisesrc=color=pink:duration=24:seed=1").at(-20)
    sound = music(15) + sentence(3) if lead == "music" else (pause(15) + sentence(3)) & hiss
    assert cues_of(server, sound)[0][0] == pytest.approx(15.2, abs=0.3)
    assert heard(server, sound)["segments"][0]["start"] == pytest.approx(15.2, abs=0.3)


def test_subtitles_fit_and_leave_pauses_empty(server):
    before = sentence(0) + sentence(1) + sentence(2)
    sound = before + pause(3) + sentence(3) + sentence(4) + sentence(0) + sentence(2)
    cues = cues_of(server, sound)
    assert all(0 < end - start <= 7 and len(lines) <= 2 and max(map(len, lines)) <= 42 for start, end, lines in cues)
    assert all(earlier[1] <= later[0] for earlier, later in pairwise(cues))
    assert not any(start < before.seconds + 2.8 and end > before.seconds + 0.5 for start, end, _ in cues)
    assert " ".join(line for *_, lines in cues for line in lines) == heard(server, sound)["text"]


def test_dialogue_in_the_centre_is_heard_as_if_alone(server):
    dialogue = pause(5) + sentence(0) + sentence(3)
    left, right, *rear = (music(20, tune, decibels=6) for tune in range(4))
    text = heard(server, channels(left, right, dialogue, pause(1), *rear))["text"]
    assert differing_words(heard(server, dialogue)["text"], text) <= 3, text


def test_no_channel_drowns_or_cancels_speech_at_any_point(server):
    first, second, third = sentence(0), sentence(3), sentence(2)
    left = first + second + music(third.seconds + 1, decibels=15)
    right = first + second * -1 + pause(1) + third
    assert sentences_in(heard(server, channels(left, right))["text"]) == [0, 3, 2]


def call(bleed=0):
    """The second speaker starts before the first has ended, and then they take turns."""
    first = sentence(0) + pause(4.5) + sentence(1) + pause(4)
    second = pause(5) + sentence(3) + pause(4) + sentence(4)
    return channels(first & second * bleed, second & first * bleed)


@pytest.mark.parametrize("bleed", [0, 0.1])
def test_speakers_are_labelled_by_channel_and_keep_their_overlap(server, bleed):
    reply = TranscriptionDiarized.model_validate(post(server, call(bleed), response_format="diarized_json").json())
    said = {name: [segment for segment in reply.segments if segment.speaker == name] for name in "AB"}
    assert [sentences_in(" ".join(segment.text for segment in said[name])) for name in "AB"] == [[0, 1], [3, 4]]
    starts = [segment.start for segment in reply.segments]
    assert starts == sorted(starts) and len({segment.id for segment in reply.segments}) == len(starts)
    assert said["B"][0].start == pytest.approx(5.2, abs=0.4)
    assert any(segment.start < 6 < segment.end for segment in said["A"])
    assert reply.text == " ".join(segment.text for segment in reply.segments)


def test_speakers_are_the_same_in_a_stream_and_from_the_command(server, tmp_path):
    (tmp_path / "call.wav").write_bytes(call())
    whole = post(server, call(), response_format="diarized_json").json()
    *segments, done = server.client.audio.transcriptions.create(
        file=tmp_path / "call.wav", model="gpt-4o-transcribe-diarize", response_format="diarized_json", stream=True
    )
    assert [segment.to_dict() for segment in segments] == whole["segments"] and done.text == whole["text"]
    printed = run_quire("transcribe", "-m", WHISPER_TINY, "--format", "diarized_json", tmp_path / "call.wav")
    assert json.loads(printed.stdout) == whole


def test_speakers_are_refused_without_a_voice_on_each_channel(server):
    voice = sentence(0) + sentence(3)
    echo = pause(0.004) + voice * 0.8
    seconds = voice.seconds
    for sounds in [(voice, voice), (voice, echo), (voice, music(seconds)), (voice & music(seconds, 1, -8), voice)]:
        error = refusal(post(server, channels(*sounds), response_format="diarized_json", stream="true"))
        assert "different voices" in error["message"] and error["param"] == "response_format"
    assert "one channel" in refusal(post(server, voice.wav(), response_format="diarized_json"))["message"]
