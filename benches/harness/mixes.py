"""Seeded recordings that are hard in one way each, made from read sentences and music."""

import random
import subprocess
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

RATE = 16000
SPEECH_DECIBELS = -24.0

Audio: TypeAlias = NDArray[np.float32]


@dataclass(frozen=True)
class Sentence:
    path: Path
    language: str
    text: str


@dataclass
class Mix:
    kind: str
    sentences: list[Sentence] = field(default_factory=list)
    audio: Audio = field(default_factory=lambda: np.zeros(0, np.float32))

    def add(self, audio: Audio) -> None:
        self.audio = np.concatenate([self.audio, audio])

    def say(self, sentence: Sentence, decibels: float = 0) -> None:
        self.sentences.append(sentence)
        self.add(at_level(decoded(sentence.path), decibels))

    @property
    def seconds(self) -> float:
        return len(self.audio) / RATE


@cache
def decoded(path: Path) -> Audio:
    command = ["ffmpeg", "-v", "error", "-i", str(path), "-f", "f32le", "-ac", "1", "-ar", str(RATE), "-"]
    return np.frombuffer(subprocess.run(command, check=True, capture_output=True).stdout, np.float32)


def at_level(audio: Audio, decibels: float) -> Audio:
    """Scales the root mean square to this far above that of ordinary speech."""
    return (audio * (10 ** ((SPEECH_DECIBELS + decibels) / 20) / np.sqrt(np.mean(np.square(audio))))).astype(np.float32)


class Mixer:
    """Each public method but make() is one kind of mix."""

    def __init__(self, sentences: list[Sentence], music: list[Path], seed: int) -> None:
        self._sentences = sentences
        self._music = music
        self._random = random.Random(seed)
        self._numbers = np.random.default_rng(seed)

    def make(self, count: int) -> list[Mix]:
        kinds: list[Callable[[Mix], None]] = [
            self.music_between,
            self.music_under,
            self.noise,
            self.level_steps,
            self.pauses,
            self.two_languages,
        ]
        mixes = []
        for number in range(count):
            fill = kinds[number % len(kinds)]
            mixes.append(Mix(fill.__name__.replace("_", " ")))
            fill(mixes[-1])
        return mixes

    def music_between(self, mix: Mix) -> None:
        for sentence in self._passage():
            if self._random.random() < 0.7:
                mix.add(self._tune(self._random.uniform(2, 20), self._random.uniform(-6, 6)))
            mix.say(sentence)
        mix.add(self._tune(self._random.uniform(2, 12), self._random.uniform(-6, 6)))

    def music_under(self, mix: Mix) -> None:
        self._speak_with_gaps(mix, longest_gap=8)
        mix.audio += self._tune(mix.seconds, self._random.uniform(-15, -3))

    def noise(self, mix: Mix) -> None:
        self._speak_with_gaps(mix, longest_gap=8)
        if self._random.random() < 0.25:
            tone = np.sin(2 * np.pi * self._random.uniform(100, 2000) * np.arange(len(mix.audio)) / RATE)
            mix.audio += at_level(tone, self._random.uniform(0, 10))
        else:
            mix.audio += self._hiss(len(mix.audio), self._random.uniform(-15, -3))

    def level_steps(self, mix: Mix) -> None:
        first_is_quiet = self._random.random() < 0.3
        for number, sentence in enumerate(self._passage()):
            is_quiet = (number % 2 == 0) == first_is_quiet
            mix.say(sentence, -self._random.uniform(8, 30) if is_quiet else 0)
            self._rest(mix, self._random.uniform(0, 1))

    def pauses(self, mix: Mix) -> None:
        self._speak_with_gaps(mix, longest_gap=25)
        mix.audio += self._hiss(len(mix.audio), self._random.uniform(-50, -25))

    def two_languages(self, mix: Mix) -> None:
        other = self._random.choice(sorted({sentence.language for sentence in self._sentences} - {"en"}))
        for language in self._random.sample(["en", other], 2):
            for sentence in self._choose(language, self._random.randint(1, 2)):
                mix.say(sentence)
                self._rest(mix, self._random.uniform(0.2, 1.5))

    def _choose(self, language: str, count: int) -> list[Sentence]:
        pool = [sentence for sentence in self._sentences if sentence.language == language]
        return self._random.sample(pool, min(count, len(pool)))

    def _passage(self) -> list[Sentence]:
        """In a language that is drawn by its share of the corpus."""
        return self._choose(self._random.choice(self._sentences).language, self._random.randint(2, 4))

    def _rest(self, mix: Mix, seconds: float) -> None:
        mix.add(np.zeros(round(seconds * RATE), np.float32))

    def _speak_with_gaps(self, mix: Mix, longest_gap: float) -> None:
        for sentence in self._passage():
            self._rest(mix, self._random.uniform(0, longest_gap))
            mix.say(sentence)
        self._rest(mix, self._random.uniform(0, longest_gap))

    def _tune(self, seconds: float, decibels: float) -> Audio:
        piece = decoded(self._random.choice(self._music))
        start = self._random.randrange(len(piece))
        return at_level(piece.take(np.arange(start, start + round(seconds * RATE)), mode="wrap"), decibels)

    def _hiss(self, samples: int, decibels: float) -> Audio:
        """White, pink or brown."""
        spectrum = np.fft.rfft(self._numbers.standard_normal(samples))
        hertz = np.maximum(np.fft.rfftfreq(samples, 1 / RATE), 50)
        shaped = np.fft.irfft(spectrum / hertz ** self._random.choice([0, 0.5, 1]), samples)
        return at_level(shaped.astype(np.float32), decibels)
