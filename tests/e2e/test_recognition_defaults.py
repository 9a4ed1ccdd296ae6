"""What a recognition model does where a request is silent, what it refuses, and the names that it answers to."""

import json
import typing

import pytest
from changed_models import change_json, changed_copy
from harness import TINY_MODELS, run_quire
from openai.types import AudioModel
from recordings import SENTENCE

pytestmark = pytest.mark.tiny

STOCK = TINY_MODELS / "whisper-80"
PRUNED = TINY_MODELS / "whisper-128"  # like large-v3-turbo, it has fewer layers in its decoder than in its encoder
TOKENS = {token["content"]: token["id"] for token in json.loads((STOCK / "tokenizer.json").read_text())["added_tokens"]}


def forcing(language):
    return {"forced_decoder_ids": [[1, TOKENS.get(f"<|{language}|>")], [2, TOKENS["<|transcribe|>"]]]}


def fine_tune(folder, generation, config=None):
    changed_copy(STOCK, folder, config or {})
    change_json(folder / "generation_config.json", generation)
    return folder


def post(server, route="transcriptions", **fields):
    fields = {"response_format": "verbose_json", "temperature_fallback": "false"} | fields
    return server.http.post(f"/v1/audio/{route}", data=fields, files={"file": SENTENCE.read_bytes()})


def language_of(server, **fields):
    reply = post(server, **fields)
    assert reply.status_code == 200, reply.text
    return reply.json()["language"]


@pytest.fixture
def server(shared_server):
    return shared_server("-m", TINY_MODELS / "qwen2", "-m", STOCK)


@pytest.fixture
def detected(server):
    language = language_of(server)
    assert language not in ("english", "japanese", "german", "french")
    return language


def test_a_checkpoints_language_is_read_as_transformers_reads_it(start_server, tmp_path, detected):
    cases = [
        ({"language": "ja"}, {}, "japanese"),
        ({"language": "<|ja|>", "task": "transcribe"}, {}, "japanese"),
        ({"language": "Japanese"} | forcing("de"), {}, "japanese"),
        (forcing("de"), forcing("en"), "german"),
        ({"forced_decoder_ids": None}, forcing("de"), "german"),
        ({"task": "transcribe"} | forcing("de"), {}, detected),
        ({"language": None} | forcing(None), forcing("en"), detected),  # OpenAI's own checkpoints
        ({}, forcing("en"), detected),
    ]
    folders = [fine_tune(tmp_path / str(number), *case[:2]) for number, case in enumerate(cases)]
    server = start_server(*(word for folder in folders for word in ("-m", folder)))
    names = [model.id for model in server.client.models.list()]
    assert [language_of(server, model=name) for name in names] == [case[2] for case in cases]


@pytest.mark.threaded
def test_a_request_beats_the_table_which_beats_the_checkpoint(start_server, tmp_path, detected):
    folder = fine_tune(tmp_path / "model", {"language": "ja"})
    tables = [f'[[model]]\nname = "{name}"\nsource = "{folder}"\nlanguage = "{name}"\n' for name in ("German", "auto")]
    (tmp_path / "quire.toml").write_text("".join(tables))
    server = start_server("--config", tmp_path / "quire.toml")
    assert language_of(server) == "german"
    assert language_of(server, model="auto") == detected
    assert language_of(server, language="fr") == "french"
    assert language_of(server, language="auto") == detected
    assert language_of(server, **{"languages[]": ["fr", "ja"]}) in ("french", "japanese")


def test_a_bad_default_language_stops_the_start(tmp_path):
    done = run_quire("transcribe", "-m", fine_tune(tmp_path / "model", {"language": "elvish"}), SENTENCE)
    assert done.returncode == 1 and "generation_config.json" in done.stderr and "elvish" in done.stderr
    (tmp_path / "quire.toml").write_text(f'[[model]]\nsource = "{STOCK}"\nlanguage = "elvish"\n')
    done = run_quire("transcribe", "--config", tmp_path / "quire.toml", SENTENCE)
    assert done.returncode == 2 and "quire.toml:3" in done.stderr and "elvish" in done.stderr


def test_a_pruned_decoder_does_not_translate(server, start_server):
    assert post(server, "translations").status_code == 200
    reply = post(start_server("-m", PRUNED), "translations")
    assert reply.status_code == 400 and "not trained to translate" in reply.json()["error"]["message"]
    done = run_quire("transcribe", "--translate", "-m", PRUNED, SENTENCE)
    assert done.returncode != 0 and "not trained to translate" in done.stderr and not done.stdout


def test_openais_names_mean_the_first_recognition_model(server):
    expected = post(server).json()
    for name in [*typing.get_args(AudioModel), "gpt-live-transcribe", "gpt-realtime-whisper"]:
        assert post(server, model=name).json() == expected
        assert server.http.get(f"/v1/models/{name}").json()["kind"] == "speech"
        with server.client.realtime.connect(model=name) as connection:
            assert connection.recv().session.type == "transcription"
    assert post(server, model="gpt-4o").status_code == 404


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"known_speaker_names[]": "agent"}, "known_speaker_names"),
        ({"known_speaker_references[]": "data:audio/wav;base64,"}, "known_speaker_references"),
        (
            {"chunking_strategy[type]": "server_vad", "chunking_strategy[threshold]": "0.9"},
            "chunking_strategy[threshold]",
        ),
        ({"language": "en", "languages[]": "de"}, "languages"),
        ({"languages[]": ["de", "elvish"]}, "languages"),
    ],
)
def test_a_field_that_cannot_be_honoured_is_refused(server, fields, param):
    reply = post(server, **fields)
    assert (reply.status_code, reply.json()["error"]["param"]) == (400, param)


def test_the_default_chunking_is_taken(server):
    assert post(server, chunking_strategy="auto").json() == post(server).json()
