"""Questions to ask aloud, made by the synthesisers themselves."""

import functools
import os
import shutil
import subprocess

from harness import SHARED

JAPANESE_VOICE = SHARED / "corpus" / "voices" / "mei_normal.htsvoice"
DICTIONARY = "/var/lib/mecab/dic/open-jtalk/naist-jdic"
FRANCE = "What is the capital of France?"


def convert(audio, rate, output_format="s16le", input_options=()):
    """Mono samples of any audio file, by the ffmpeg program."""
    command = [
        "ffmpeg",
        "-v",
        "error",
        *input_options,
        "-i",
        "-",
        "-ac",
        "1",
        "-ar",
        str(rate),
        "-f",
        output_format,
        "-",
    ]
    return subprocess.run(command, input=audio, capture_output=True, check=True).stdout


@functools.cache
def synthesised(text, rate, output_format="s16le"):
    command = ["espeak-ng", "--stdin", "--stdout", "-v", "en-us"]
    if not text.isascii():
        command = ["open_jtalk", "-x", DICTIONARY, "-m", JAPANESE_VOICE, "-ow", "/dev/stdout"]
    wav = subprocess.run(command, input=f"{text}\n".encode(), capture_output=True, check=True).stdout
    return convert(wav, rate, output_format)


def silence(seconds, rate):
    return bytes(2 * round(seconds * rate))


def espeak_that(folder, script):
    """An environment in which `script` runs first, with the sentence in $text, whenever espeak-ng is to speak."""
    program = folder / "espeak-ng"
    program.write_text(f'#!/bin/sh\nread -r text\n{script}\necho "$text" | {shutil.which("espeak-ng")} "$@"\n')
    program.chmod(0o755)
    return {"PATH": f"{folder}:{os.environ['PATH']}"}
