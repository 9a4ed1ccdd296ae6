"""Seeded recordings of synthetic vowels. The speech detector takes them for speech, and cuts them as such."""

import functools
import math
import random
import struct
import wave
from pathlib import Path

RATE = 16_000
SAMPLE_BYTES = 2
PAUSE_SECONDS = 0.5
SYLLABLES = 24
# The first three resonances of the mouth for five vowels, and the width of each, in Hz.
VOWELS = [(730, 1090, 2440), (270, 2290, 3010), (530, 1840, 2480), (570, 840, 2410), (300, 870, 2240)]
BANDWIDTHS = (80, 100, 150)


def voice(pitch: float, samples: int, draw: random.Random) -> list[float]:
    """The pulses of the vocal folds at a falling pitch, with a little breath."""
    pulses = []
    phase = 0.0
    for at in range(samples):
        phase = (phase + pitch * (1.1 - 0.25 * at / samples) / RATE) % 1
        pulses.append(phase - 0.5 + draw.gauss(0, 0.02))
    return pulses


def resonate(sound: list[float], first_hz: float, last_hz: float, bandwidth: float) -> list[float]:
    """Filters it through one resonance, which glides from the first frequency to the last."""
    radius = math.exp(-math.pi * bandwidth / RATE)
    filtered = [0.0, 0.0]
    for at, value in enumerate(sound):
        hz = first_hz + (last_hz - first_hz) * at / len(sound)
        feedback = 2 * radius * math.cos(2 * math.pi * hz / RATE)
        filtered.append((1 - feedback + radius**2) * value + feedback * filtered[-1] - radius**2 * filtered[-2])
    return filtered[2:]


@functools.cache
def syllable(number: int) -> bytes:
    draw = random.Random(number)
    samples = int(RATE * draw.uniform(0.15, 0.3))
    sound = voice(draw.uniform(100, 150), samples, draw)
    first_vowel, last_vowel = draw.sample(VOWELS, 2)
    for first_hz, last_hz, bandwidth in zip(first_vowel, last_vowel, BANDWIDTHS, strict=True):
        sound = resonate(sound, first_hz, last_hz, bandwidth)
    gain = 12_000 / max(map(abs, sound))
    swelled = [round(gain * value * math.sin(math.pi * at / samples)) for at, value in enumerate(sound)]
    return struct.pack(f"<{samples}h", *swelled)


def sentence(seconds: float, draw: random.Random) -> bytes:
    """Syllables, and then a pause."""
    size = round(seconds * RATE) * SAMPLE_BYTES
    pause = round(PAUSE_SECONDS * RATE) * SAMPLE_BYTES
    sound = b""
    while len(sound) < size - pause:
        sound += syllable(draw.randrange(SYLLABLES))
    return sound[: size - pause] + bytes(pause)


def write_babble(path: Path, sentences: int, seconds_each: float) -> None:
    """The file's name seeds it."""
    draw = random.Random(path.name)
    with wave.open(str(path), "wb") as file:
        file.setnchannels(1)
        file.setsampwidth(SAMPLE_BYTES)
        file.setframerate(RATE)
        for _ in range(sentences):
            file.writeframes(sentence(seconds_each, draw))
