"""Real speech from Debian's pocketsphinx-testdata, and ways to reshape it with ffmpeg."""

import io
import re
import subprocess
import wave
from difflib import SequenceMatcher
from pathlib import Path

DATA = Path("/usr/share/pocketsphinx/test/data")
SENTENCES = sorted((DATA / "librivox").glob("*.wav"))
SENTENCE = SENTENCES[1]  # 2.99 s
SENTENCE_WORDS = "he was not an ill disposed young man"
CARDS = sorted((DATA / "cards").glob("*.wav"))
RATE = 16000


def pcm(path):
    with wave.open(str(path)) as file:
        return file.readframes(file.getnframes())


def pcm_at_16_khz(path):
    """Samples of a lower rate are repeated, as scripts/record_reference.py does it: no resampler's version matters."""
    with wave.open(str(path)) as file:
        repeats = RATE // file.getframerate()
    samples = pcm(path)
    return b"".join(samples[at : at + 2] * repeats for at in range(0, len(samples), 2))


def silence(seconds, rate=RATE):
    return bytes(2 * round(seconds * rate))


def seconds_of(samples):
    return len(samples) / 2 / RATE


def wav(samples):
    buffer = io.BytesIO()
    with wave.open(buffer, "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        file.writeframes(samples)
    return buffer.getvalue()


def ffmpeg(*arguments, stdin=b""):
    """Returns what it wrote to standard output."""
    command = ["ffmpeg", "-v", "error", "-y", *map(str, arguments)]
    return subprocess.run(command, input=stdin, stdout=subprocess.PIPE, check=True).stdout


def words(text):
    return re.sub(r"[^\w']", " ", text.lower()).split()


def differing_words(expected, actual):
    changes = SequenceMatcher(None, words(expected), words(actual), autojunk=False).get_opcodes()
    return sum(max(i2 - i1, j2 - j1) for kind, i1, i2, j1, j2 in changes if kind != "equal")
