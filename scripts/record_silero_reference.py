#!/usr/bin/env python3
"""Prints what Silero's own ONNX model gives for a 16 kHz WAV file. Needs numpy, onnxruntime and silero-vad.

tests/fixtures/references/README.md describes the result.
"""

import argparse
import json
import os
import wave
from importlib import metadata

import numpy as np

STEP = 512
CONTEXT = 64


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wav")
    path = parser.parse_args().wav
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    package = metadata.distribution("silero-vad")
    session = onnxruntime.InferenceSession(str(package.locate_file("silero_vad/data/silero_vad.onnx")))
    with wave.open(path) as file:
        samples = np.frombuffer(file.readframes(file.getnframes()), "<i2").astype(np.float32) / 32768
    padded = np.pad(samples, (CONTEXT, 0))
    state = np.zeros((2, 1, 128), np.float32)
    probabilities = []
    for start in range(0, len(samples) - STEP + 1, STEP):
        inputs = {"input": padded[None, start : start + CONTEXT + STEP], "state": state, "sr": np.array(16000)}
        probability, state = session.run(None, inputs)
        probabilities.append(round(probability.item(), 6))
    print(json.dumps({"silero_vad": package.version, "file": path, "probabilities": probabilities}))


if __name__ == "__main__":
    main()
