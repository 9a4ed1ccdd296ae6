"""The speech workloads, on synthetic recordings as long as the corpus's, in amounts from the whole to the least."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from benches.board_check.babble import write_babble
from benches.board_check.checkpoint import Shape
from benches.board_check.loads import Load, Task, Timing
from benches.board_check.server import Server
from benches.board_check.speech_shapes import DECODER_POSITIONS, SCRIPT
from benches.harness.jobs import SPEECH_WORKLOADS, EngineError, run_timed

# A long recording is cut in the pause after every fourth of these.
SENTENCE_SECONDS = 7.2
SENTENCES_PER_WINDOW = 4
CLIP_SECONDS = 7.5
# These ask for the model's plain decode. quire would otherwise decode the nonsense again, in search of better words.
FIELDS = {"language": "en", "without_timestamps": "true", "temperature_fallback": "false", "return_token_ids": "true"}


@dataclass(frozen=True)
class SpeechLoad:
    recordings: int
    at_once: int
    sentences: int = 1
    sentence_seconds: float = CLIP_SECONDS

    def __str__(self) -> str:
        crowd = f", {self.at_once} at once" if self.at_once > 1 else ""
        return f"{self.recordings} x {self.sentences * self.sentence_seconds:g} s{crowd}"

    @property
    def work(self) -> float:
        return self.recordings * self.sentences * self.sentence_seconds

    @property
    def unit(self) -> str:
        return "audio second"

    @property
    def windows_each(self) -> int:
        return math.ceil(self.sentences / SENTENCES_PER_WINDOW)

    def yardstick(self) -> tuple[Load, float]:
        return SpeechLoad(1, 1), self.recordings * self.windows_each

    def run(self, server: Server, scratch: Path) -> Timing:
        paths = [scratch / f"recording-{number}.wav" for number in range(self.recordings)]
        for path in paths:
            write_babble(path, self.sentences, self.sentence_seconds)
        seconds, _, replies = run_timed(lambda path: server.transcribe(path, FIELDS), paths, self.at_once)
        # This also shows that every side did the same amount of decoding.
        expected = SCRIPT * self.windows_each
        for reply in replies:
            if reply["token_ids"] != expected:
                raise EngineError(
                    f"a transcript of {self} is not the one that the model was made to write\n"
                    f"Expected: {expected}\nGot: {reply['token_ids']}"
                )
        return Timing(seconds)


def speech_task(shapes: Sequence[Shape]) -> Task:
    _, one_by_one, _ = SPEECH_WORKLOADS["clip"]
    _, together, at_once = SPEECH_WORKLOADS["clips"]
    amounts = {
        "clip": [SpeechLoad(count, 1) for count in (one_by_one, 4, 2, 1)],
        "clips": [SpeechLoad(count, min(count, at_once)) for count in (together, 16, 8, 4, 2)],
        "long": [SpeechLoad(1, 1, windows * SENTENCES_PER_WINDOW, SENTENCE_SECONDS) for windows in (5, 3, 2)],
    }
    return Task("speech", shapes, amounts, SpeechLoad(1, 1), at_once + 1, DECODER_POSITIONS)
