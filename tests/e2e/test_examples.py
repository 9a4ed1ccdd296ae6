"""The programs in examples/, as a user runs them."""

import json
import shutil
import subprocess
import sys

import pytest
from harness import ROOT, SMOLLM2, WHISPER_TINY
from recordings import SENTENCE, SENTENCES, pcm, silence, wav


@pytest.fixture
def run_example(shared_server):
    server = shared_server("-m", SMOLLM2, "-m", WHISPER_TINY)

    def run(name, *arguments):
        command = [sys.executable, ROOT / "examples" / name, "--url", f"{server.url}/v1", *arguments]
        return subprocess.run(command, capture_output=True, text=True, timeout=300)

    return run


def test_subtitles_go_past_a_bad_file_and_overwrite_nothing(run_example, tmp_path):
    for name in ("a talk.WAV", "twin.wav", "twin.mp3", "edited.wav"):
        shutil.copy(SENTENCE, tmp_path / name)
    (tmp_path / "edited.srt").write_text("mine")
    (tmp_path / "bad.mp3").write_text("not audio")

    done = run_example("subtitles.py", tmp_path)
    assert done.returncode == 1 and "bad.mp3" in done.stderr
    written = {path.name: path.read_text() for path in tmp_path.glob("*.srt")}
    assert written.pop("edited.srt") == "mine"
    assert set(written) == {"a talk.srt", "twin.wav.srt", "twin.mp3.srt"}
    assert all(" --> " in text and "young man" in text for text in written.values())


def test_meeting_notes_cover_a_recording_in_parts(run_example, tmp_path):
    recording = tmp_path / "meeting.wav"
    recording.write_bytes(wav(b"".join(pcm(path) + silence(1) for path in SENTENCES)))
    done = run_example("meeting_notes.py", recording, "--part-tokens", "60")
    assert done.returncode == 0, done.stderr
    meeting = json.loads(done.stdout)
    starts = [part["start_seconds"] for part in meeting["parts"]]
    assert len(starts) >= 2 and starts == sorted(starts) and meeting["summary"]
