#!/usr/bin/env python3
"""Make the tiny seeded checkpoints in tests/fixtures/parakeet, and record what transformers gives in fp32.

usage: make_parakeet_checkpoints.py      (needs torch, transformers 5.27 and Debian's pocketsphinx-testdata)

expected.json holds `clips`. Each is the first `samples` of RECORDING in a loop, with the `tokens` that are not blank,
and for each of those its `frames` and `logprobs`.
"""

import json
import string
import wave
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import ParakeetFeatureExtractor, ParakeetForTDT, ParakeetTDTConfig

Json = dict[str, Any]

FIXTURES = Path(__file__).resolve().parent.parent / "tests/fixtures/parakeet"
RECORDING = "/usr/share/pocketsphinx/test/data/librivox/sense_and_sensibility_01_austen_64kb-0870.wav"
# Less than the convolution's reach, the ends of the first and second tiles, and the longest window.
LENGTHS = [1_440, 40_960, 41_200, 113_600, 480_000]
DURATIONS = 5
# Closer choices than this could go either way in another order of summing.
LEAST_MARGIN = 0.001


def write_json(path: Path, value: Any) -> None:
    path.write_text(json.dumps(value, separators=(",", ":")) + "\n")


def write_tokenizer(folder: Path, multilingual: bool) -> int:
    letters = string.ascii_lowercase[:12]
    pieces = ["<unk>", "<|de|>" if multilingual else "<pad>", "\u2581", ".", *letters]
    pieces += [f"\u2581{letter}" for letter in letters]
    tokenizer = Tokenizer(models.BPE({piece: index for index, piece in enumerate(pieces)}, [], unk_token="<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    tokenizer.decoder = decoders.Metaspace()
    tokenizer.add_special_tokens([*pieces[:2], "<blank>"])
    write_json(folder / "tokenizer.json", json.loads(tokenizer.to_str()))
    return len(pieces) + 1


def seeded(model: ParakeetForTDT) -> dict[str, torch.Tensor]:
    """Gains, biases and statistics are random too, so that none can be left out unnoticed. All are halves."""
    tensors = {}
    for name, tensor in model.state_dict().items():
        noise = torch.randn(tensor.shape)
        if name.endswith("num_batches_tracked"):
            tensors[name] = tensor
        elif tensor.dim() > 1:
            tensors[name] = (noise * (1 if "embedding" in name else 1.4 / tensor[0].numel() ** 0.5)).half()
        else:
            is_near_one = name.endswith("running_var") or ("norm" in name and name.endswith("weight"))
            tensors[name] = (noise * 0.2 + is_near_one).half()
    vocabulary = model.config.vocab_size
    # Some steps must be blank, and few may stay on their frame.
    tensors["joint.head.bias"][vocabulary - 1] += 1.5
    tensors["joint.head.bias"][vocabulary] -= 1
    return tensors


def decode(model: ParakeetForTDT, samples: np.ndarray) -> Json | None:
    """Gives nothing if a choice was close, or if a limit on the tokens of a frame, which differs in quire, is near."""
    extractor = ParakeetFeatureExtractor(feature_size=model.config.encoder_config.num_mel_bins)
    vocabulary = model.config.vocab_size
    scores: list[torch.Tensor] = []
    with model.joint.register_forward_hook(lambda _module, _inputs, output: scores.append(output.flatten())):
        output = model.generate(
            **extractor(samples, sampling_rate=16000, return_tensors="pt"),
            decoder_start_token_id=vocabulary - 1,
            suppress_tokens=list(range(vocabulary, vocabulary + DURATIONS)),
        )
    tokens, durations = output.sequences[0, 1:], output.durations[0, 1:]
    frames = durations.cumsum(0) - durations
    logits = torch.stack(scores)
    bests = [part.topk(2).values for part in (logits[:, :vocabulary], logits[:, vocabulary:])]
    if min(float((best[:, 0] - best[:, 1]).min()) for best in bests) < LEAST_MARGIN:
        return None
    if frames.bincount().max() >= model.config.max_symbols_per_step - 1:
        return None
    written = tokens != vocabulary - 1
    logprobs = logits[:, :vocabulary].log_softmax(1).max(1).values[written]
    return {
        "samples": len(samples),
        "tokens": tokens[written].tolist(),
        "frames": frames[written].tolist(),
        "logprobs": [round(logprob, 5) for logprob in logprobs.tolist()],
    }


def make(name: str, multilingual: bool, encoder: Json, **options: Any) -> None:
    folder = FIXTURES / name
    folder.mkdir(parents=True, exist_ok=True)
    vocabulary = write_tokenizer(folder, multilingual)
    config = {"vocab_size": vocabulary, "blank_token_id": vocabulary - 1, "encoder_config": encoder} | options
    write_json(folder / "config.json", {"model_type": "parakeet_tdt", "architectures": ["ParakeetForTDT"]} | config)
    with wave.open(RECORDING) as file:
        recording = np.frombuffer(file.readframes(file.getnframes()), np.int16).astype(np.float32) / 32768
    model = ParakeetForTDT(ParakeetTDTConfig(**config)).eval()
    for seed in range(100):
        torch.manual_seed(seed)
        tensors = seeded(model)
        model.load_state_dict(tensors)
        clips = [decode(model, np.resize(recording, length)) for length in LENGTHS]
        if all(clips) and len(set(clips[-1]["tokens"] if clips[-1] else [])) >= 8:
            save_file(tensors, folder / "model.safetensors", {"format": "pt"})
            write_json(folder / "expected.json", {"clips": clips})
            return
    raise SystemExit(f"no seed suits {name}")


def main() -> None:
    shape = {"num_hidden_layers": 2, "intermediate_size": 56, "subsampling_conv_channels": 12}
    published = {"attention_bias": False, "convolution_bias": False, "scale_input": False, "num_mel_bins": 128}
    make(
        "multilingual", True, shape | published | {"hidden_size": 32, "num_attention_heads": 2}, decoder_hidden_size=24
    )
    other = {"hidden_size": 24, "num_attention_heads": 3, "conv_kernel_size": 5}
    make("english", False, shape | other, decoder_hidden_size=20, num_decoder_layers=1)


if __name__ == "__main__":
    main()
