"""Parakeet as transformers runs it: at fp32, greedy, a whole clip at a time."""

from pathlib import Path
from typing import Any

from benches.harness.mixes import RATE, Audio


class TransducerReference:
    def __init__(self, checkpoint: Path, threads: int) -> None:
        import torch
        from transformers import AutoProcessor, ParakeetForTDT

        torch.set_num_threads(threads)
        self.processor: Any = AutoProcessor.from_pretrained(checkpoint)
        self.model: Any = ParakeetForTDT.from_pretrained(checkpoint, dtype=torch.float32)

    def transcribe(self, audio: Audio) -> dict[str, Any]:
        """The text, and the tokens other than blanks."""
        inputs = self.processor(audio, sampling_rate=RATE)
        steps = self.model.generate(**inputs).sequences
        return {
            "text": self.processor.batch_decode(steps, skip_special_tokens=True)[0],
            "token_ids": [token for token in steps[0].tolist() if token != self.model.config.blank_token_id],
        }
