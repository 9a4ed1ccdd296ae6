"""Parakeet on the routes and commands that serve Whisper. Its seeded checkpoints write letters, and no words."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from changed_models import changed_copy
from harness import TINY_MODELS, run_quire
from recordings import SENTENCE, SENTENCES, pcm, silence, wav
from transcripts import post, refusal, verbose

pytestmark = pytest.mark.tiny

MULTILINGUAL = TINY_MODELS.parent / "parakeet" / "multilingual"
ENGLISH = TINY_MODELS.parent / "parakeet" / "english"
PLAIN = {"without_timestamps": "true", "temperature_fallback": "false", "return_token_ids": "true"}


@pytest.fixture
def server(shared_server):
    return shared_server("-m", MULTILINGUAL, "-m", ENGLISH, "--precision", "fp32")


def transformers_tokens(model):
    """For the whole of the first sentence."""
    return json.loads((model / "expected.json").read_text())["clips"][3]["tokens"]


@pytest.mark.parametrize("model", [MULTILINGUAL, ENGLISH], ids=lambda model: model.name)
@pytest.mark.threaded
def test_gives_the_tokens_of_transformers_alone_and_in_a_crowd(server, model):
    with ThreadPoolExecutor(3) as pool:
        replies = pool.map(lambda _: post(server, SENTENCES[0], model=model.name, **PLAIN).json(), range(3))
    assert [reply["token_ids"] for reply in replies] == 3 * [transformers_tokens(model)]


@pytest.mark.threaded
def test_a_long_recording_has_timed_words_to_its_end_in_every_format(server):
    audio = wav(b"".join(pcm(path) + silence(0.5) for path in [*SENTENCES, SENTENCES[0]]))
    reply = verbose(server, audio, model="english", timestamp_granularities=["word"])
    assert len({segment["seek"] for segment in reply["segments"]}) > 1
    assert [word["word"] for word in reply["words"]] == reply["text"].split()
    assert reply["words"][-1]["end"] > reply["duration"] - 3
    assert post(server, audio, model="english", response_format="text").text == reply["text"] + "\n"
    cues = post(server, audio, model="english", response_format="srt").text.strip().split("\n\n")
    assert " ".join(line for cue in cues for line in cue.splitlines()[2:]).split() == reply["text"].split()


@pytest.mark.parametrize("samples", [silence(0.005), silence(0.015), silence(3)], ids=["5ms", "15ms", "3s"])
def test_silence_has_no_words(server, samples):
    assert post(server, wav(samples)).json()["text"] == ""


def test_what_it_cannot_do_is_refused(server):
    assert "only transcribes" in refusal(post(server, SENTENCE, route="/v1/audio/translations"))["message"]
    error = refusal(post(server, SENTENCE, language="ja"))
    assert error["param"] == "language"
    assert "bg, cs, da, de" in error["message"]
    assert "only English" in refusal(post(server, SENTENCE, model="english", language="de"))["message"]
    assert verbose(server, SENTENCE, language="uk-UA")["language"] == "ukrainian"


def test_fields_that_only_guide_a_search_get_a_warning(server):
    plain = post(server, SENTENCE).json()
    reply = post(server, SENTENCE, prompt="Dashwood", beam_size=5).json()
    assert reply["text"] == plain["text"]
    assert "'prompt', 'beam_size' had no effect" in reply["warnings"][0]
    assert not any("no effect" in warning for warning in plain.get("warnings", []))


def test_guesses_get_a_warning(server):
    assert "gave only guesses" in post(server, SENTENCES[0]).json()["warnings"][0]


def test_the_command_gives_the_same_text_from_packed_weights_on_disk(tmp_path):
    arguments = ["transcribe", "-m", ENGLISH, "--weight-cache", "1GiB", SENTENCES[0]]
    first, second = (run_quire(*arguments, env={"XDG_CACHE_HOME": str(tmp_path)}) for _ in range(2))
    assert first.returncode == 0, first.stderr
    assert list((tmp_path / "quire").iterdir())
    assert first.stdout.strip()
    assert second.stdout == first.stdout


def test_the_pool_is_sized_beside_it_and_whisper_s_tools_refuse_it(server):
    assert server.metric("kv_budget_failed_open") == 0
    report = run_quire("inspect", "-m", MULTILINGUAL)
    assert report.returncode == 0, report.stderr
    assert "no layer keeps K/V" in report.stdout
    assert "needs a Whisper model" in run_quire("profile", "-m", MULTILINGUAL, "--wav", SENTENCE).stderr


@pytest.mark.parametrize(
    ("file", "change", "cause"),
    [
        ("config.json", {"num_decoder_layers": 1}, "weight_ih_l1"),
        ("config.json", {"blank_token_id": 500}, "blank_token_id"),
        ("config.json", {"encoder_config": None}, "no encoder_config"),
        ("config.json", {"model_type": "parakeet_ctc"}, "parakeet_tdt"),
        ("processor_config.json", {"feature_extractor": {"n_fft": 400}}, "n_fft must be 512"),
    ],
)
def test_a_checkpoint_that_does_not_fit_is_refused(tmp_path, file, change, cause):
    folder = changed_copy(MULTILINGUAL, tmp_path / "model", change, file)
    result = run_quire("transcribe", "-m", folder, SENTENCE)
    assert result.returncode != 0
    assert cause in result.stderr
