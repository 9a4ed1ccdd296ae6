"""Questions to ask aloud, made by the synthesisers themselves, and stand-ins for a synthesiser and a sound card."""

import functools
import os
import shutil
import subprocess

from harness import SHARED
from recordings import ffmpeg

JAPANESE_VOICE = SHARED / "corpus" / "voices" / "mei_normal.htsvoice"
DICTIONARY = "/var/lib/mecab/dic/open-jtalk/naist-jdic"
FRANCE = "What is the capital of France?"


def convert(audio, rate, output_format="s16le"):
    """Mono samples of any audio file."""
    return ffmpeg("-i", "-", "-ac", 1, "-ar", rate, "-f", output_format, "-", stdin=audio)


@functools.cache
def synthesised(text, rate, output_format="s16le"):
    command = ["espeak-ng", "--stdin", "--stdout", "-v", "en-us"]
    if not text.isascii():
        command = ["open_jtalk", "-x", DICTIONARY, "-m", JAPANESE_VOICE, "-ow", "/dev/stdout"]
    wav = subprocess.run(command, input=f"{text}\n".encode(), capture_output=True, check=True).stdout
    return convert(wav, rate, output_format)


def espeak_that(folder, script):
    """An environment in which `script` runs first, with the sentence in $text, whenever espeak-ng is to speak."""
    program = folder / "espeak-ng"
    program.write_text(f'#!/bin/sh\nread -r text\n{script}\n(echo "$text"; cat) | {shutil.which("espeak-ng")} "$@"\n')
    program.chmod(0o755)
    return {"PATH": f"{folder}:{os.environ['PATH']}"}


def sound_card(folder, microphone, log):
    """Capture comes from the file `microphone`. Both what is captured and what is played are written to `log`."""
    (folder / "alsa.conf").write_text(f"""
        pcm.default {{
            type asym
            capture.pcm {{ type file; slave.pcm {{ type null }} file "{log}"; infile "{microphone}"; format raw }}
            playback.pcm {{ type file; slave.pcm {{ type null }} file "{log}"; format raw }}
        }}""")
    return {"ALSA_CONFIG_PATH": str(folder / "alsa.conf")}
