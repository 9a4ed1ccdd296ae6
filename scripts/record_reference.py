#!/usr/bin/env python3
"""Records what PyTorch makes of one recording, for `quire validate --reference`. Needs torch and transformers."""

import argparse
import json
import re
import sys
import wave
import zlib
from pathlib import Path

import numpy as np
import torch
import transformers

RATE = 16000
PINNED = {"openai/whisper-tiny": "169d4a4341b33bc18d8881c4b69c2e104e1cc0af"}


def read_samples(path: Path) -> np.ndarray:
    try:
        with wave.open(str(path)) as file:
            shape = (file.getframerate(), file.getnchannels(), file.getsampwidth())
            frames = file.readframes(file.getnframes())
    except (OSError, EOFError, wave.Error) as error:
        sys.exit(f"cannot read {path} as a WAV file: {error}")
    # Any conversion would differ from quire's, and the difference would be blamed on the encoder.
    if shape != (RATE, 1, 2):
        sys.exit(f"{path} must be 16 kHz, mono and 16-bit: ffmpeg -i {path} -ar {RATE} -ac 1 out.wav")
    if not 0 < len(frames) <= 2 * 30 * RATE:
        sys.exit(f"{path} must hold some sound, and at most 30 s")
    return np.frombuffer(frames, "<i2").astype(np.float32) / 32768


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--wav", type=Path, required=True)
    parser.add_argument("--output-dir", type=Path, required=True)
    parser.add_argument("-m", "--model", default="openai/whisper-tiny", help="a hub id (default: %(default)s)")
    parser.add_argument("--revision", help="the checkpoint's commit; the default model has one pinned")
    parser.add_argument("--language", default="en", help="Whisper's code for it (default: %(default)s)")
    arguments = parser.parse_args()
    arguments.revision = arguments.revision or PINNED.get(arguments.model, "")
    if not re.fullmatch("[0-9a-f]{40}", arguments.revision):
        parser.error("give --revision as a commit of 40 digits, since a branch may move")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    samples = read_samples(arguments.wav)
    name, revision = arguments.model, arguments.revision
    processor = transformers.AutoProcessor.from_pretrained(name, revision=revision)
    model = transformers.AutoModelForSpeechSeq2Seq.from_pretrained(name, revision=revision, dtype=torch.float32)
    mel = processor(samples, sampling_rate=RATE, return_tensors="pt").input_features
    opening = {"language": arguments.language, "task": "transcribe"} if model.generation_config.is_multilingual else {}
    with torch.inference_mode():
        features = model.get_encoder()(mel).last_hidden_state
        greedy = model.generate(
            mel, **opening, return_timestamps=False, output_scores=True, return_dict_in_generate=True
        )
    best_two = torch.cat(greedy.scores).topk(2).values
    tokens = greedy.sequences[0, -len(best_two) :].tolist()
    reference = {
        "source": f"PyTorch {torch.__version__}, transformers {transformers.__version__}, {name} at {revision}",
        "wav_crc32": zlib.crc32(arguments.wav.read_bytes()),
        "language": arguments.language if opening else "en",
        "text": processor.tokenizer.decode(tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False),
        "tokens": tokens,
        "margins": (best_two[:, 0] - best_two[:, 1]).tolist(),
    }
    arguments.output_dir.mkdir(parents=True, exist_ok=True)
    features.numpy().astype("<f4").tofile(arguments.output_dir / "encoder.f32")
    (arguments.output_dir / "reference.json").write_text(json.dumps(reference, indent=1) + "\n")


if __name__ == "__main__":
    main()
