"""Speech, music and noise from Debian's packages, put together as people's recordings are."""

import functools
import math
from array import array
from pathlib import Path

from recordings import RATE, SENTENCES, ffmpeg, wav, words

TUNES = sorted(Path("/usr/share/asterisk/moh").glob("*.wav"))
RUSSIAN = Path("/usr/share/asterisk/sounds/ru_RU_f_IvrvoiceRU")
# What whisper-tiny gets right of each of SENTENCES.
MARKS = ["consider how much", "young man", "rather selfish", "made still more", "himself"]


class Sound:
    """Mono samples at 16 kHz. + plays one after another, & both at once, and * scales."""

    def __init__(self, samples):
        self.samples = array("f", samples)

    @property
    def seconds(self):
        return len(self.samples) / RATE

    def __add__(self, other):
        return Sound(self.samples + other.samples)

    def __and__(self, other):
        longest = max(self.seconds, other.seconds)
        return Sound(map(float.__add__, self.lasting(longest).samples, other.lasting(longest).samples))

    def __mul__(self, gain):
        return Sound(sample * gain for sample in self.samples)

    def lasting(self, seconds):
        count = round(seconds * RATE)
        return Sound((self.samples + array("f", bytes(4 * count)))[:count])

    def at(self, decibels):
        """With its root mean square this far above that of ordinary speech."""
        level = math.sqrt(math.fsum(sample * sample for sample in self.samples) / len(self.samples))
        return self * (10 ** ((decibels - 26) / 20) / level)

    def wav(self):
        return wav(array("h", (max(-32768, min(32767, round(sample * 32768))) for sample in self.samples)).tobytes())


@functools.cache
def decoded(*source):
    return Sound(ffmpeg(*source, "-ar", RATE, "-ac", 1, "-f", "f32le", "-"))


def sentence(number, decibels=0):
    return decoded("-i", SENTENCES[number]).at(decibels)


def russian(name):
    return decoded("-i", RUSSIAN / f"{name}.wav").at(0)


def music(seconds, tune=0, decibels=0):
    return decoded("-ss", 20, "-t", seconds, "-i", TUNES[tune]).at(decibels)


def tone(seconds, hertz, decibels):
    return decoded("-f", "lavfi", "-i", f"sine={hertz}:duration={seconds}").at(decibels)


def pause(seconds):
    return Sound([]).lasting(seconds)


def channels(*sounds):
    """A WAV file with a channel for each, in ffmpeg's usual layout for so many."""
    longest = max(sound.seconds for sound in sounds)
    frames = zip(*(sound.lasting(longest).samples for sound in sounds), strict=True)
    interleaved = array("f", (sample for frame in frames for sample in frame)).tobytes()
    return ffmpeg("-f", "f32le", "-ar", RATE, "-ac", len(sounds), "-i", "-", "-f", "wav", "-", stdin=interleaved)


def sentences_in(text):
    """The numbers of the SENTENCES that it holds, in order, and as often as they come."""
    plain = " ".join(words(text))
    return [number for at in range(len(plain)) for number, mark in enumerate(MARKS) if plain.startswith(mark, at)]
