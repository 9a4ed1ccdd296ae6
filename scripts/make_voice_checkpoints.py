#!/usr/bin/env python3
"""Make the tiny seeded voices in tests/fixtures/voices, and record what transformers' VitsModel says with each.

usage: make_voice_checkpoints.py      (needs torch, transformers and onnx)

Each is saved as Piper's exports are, with the names that exporting loses. Its graph has only the nodes that tell which
tensor is which, so it cannot be run. NAME.wav is the reference's sound for PHONEMES, with quire's own noise.
"""

import json
import math
import re
import wave
import zlib
from pathlib import Path
from typing import Any
from unittest import mock

import onnx
import torch
import transformers
from onnx import helper, numpy_helper

FIXTURES = Path(__file__).resolve().parent.parent / "tests/fixtures/voices"
# espeak-ng's British reading of "Hello, good people: is it time to go?"
PHONEMES = "həlˈəʊ, ɡˈʊd pˈiːpəl: ɪz ɪt tˈaɪm tə ɡˈəʊ?"
SYMBOLS = "_^$ .,;:?!ˈˌːabdefhijklmnoprstuvwxyzæðŋɐɑɒɔəɛɜɡɪɹʃʊʌʒθ"
RATE = 16000

COMMON = {
    "vocab_size": 64,
    "num_hidden_layers": 2,
    "ffn_dim": 24,
    "spectrogram_bins": 4,
    "prior_encoder_num_wavenet_layers": 2,
    "posterior_encoder_num_wavenet_layers": 1,
}
# Widths below, above and between multiples of the kernels' 32 channels. The medium voice takes several passages.
VOICES: dict[str, dict[str, Any]] = {
    "en_GB-tiny-medium": {
        "inference": {"noise_scale": 0.667, "length_scale": 6, "noise_w": 0.8},
        "shape": {
            "hidden_size": 12,
            "flow_size": 12,
            "upsample_initial_channel": 72,
            "upsample_rates": [4, 2],
            "upsample_kernel_sizes": [8, 4],
            "resblock_kernel_sizes": [3, 5],
            "resblock_dilation_sizes": [[1, 2], [2, 6]],
        },
    },
    "de_DE-tiny-high": {
        "inference": {"noise_scale": 0, "length_scale": 1, "noise_w": 0},
        "shape": {
            "hidden_size": 34,
            "num_hidden_layers": 1,
            "num_attention_heads": 1,
            "window_size": 2,
            "depth_separable_num_layers": 2,
            "duration_predictor_num_flows": 2,
            "flow_size": 8,
            "prior_encoder_num_flows": 2,
            "wavenet_kernel_size": 3,
            "wavenet_dilation_rate": 2,
            "upsample_initial_channel": 32,
            "upsample_rates": [2, 3, 2],
            "upsample_kernel_sizes": [4, 9, 2],
            "resblock_kernel_sizes": [3, 7, 11],
        },
    },
}

# From transformers' names to Piper's, in order.
RENAMES = [
    (r"^text_encoder\.embed_tokens", "enc_p.emb"),
    (r"^text_encoder\.project", "enc_p.proj"),
    (r"^text_encoder\.encoder\.layers\.(\d+)\.attention", r"enc_p.encoder.attn_layers.\1"),
    (r"^text_encoder\.encoder\.layers\.(\d+)\.feed_forward", r"enc_p.encoder.ffn_layers.\1"),
    (r"^text_encoder\.encoder\.layers\.(\d+)\.layer_norm", r"enc_p.encoder.norm_layers_1.\1"),
    (r"^text_encoder\.encoder\.layers\.(\d+)\.final_layer_norm", r"enc_p.encoder.norm_layers_2.\1"),
    (r"\.([qkvo])(?:ut)?_proj", r".conv_\1"),
    (r"^duration_predictor\.flows\.([1-9])", lambda match: f"dp.flows.{2 * int(match[1]) - 1}"),
    (r"^duration_predictor", "dp"),
    (r"^flow\.flows\.(\d)", lambda match: f"flow.flows.{2 * int(match[1])}"),
    (r"^((?:dp|flow).*)\.conv_(pre|post|proj)", r"\1.\2"),
    (r"conv_dds", "convs"),
    (r"convs_dilated", "convs_sep"),
    (r"convs_pointwise", "convs_1x1"),
    (r"wavenet", "enc"),
    (r"^decoder", "dec"),
    (r"upsampler", "ups"),
]


class SingleResidualBlock(torch.nn.Module):
    """HiFi-GAN's second kind of block, which the medium voices have and transformers lacks."""

    def __init__(self, channels: int, taps: int, dilations: list[int]) -> None:
        super().__init__()
        self.convs = torch.nn.ModuleList(
            torch.nn.Conv1d(channels, channels, taps, dilation=dilation, padding="same") for dilation in dilations
        )

    def forward(self, signal: torch.Tensor) -> torch.Tensor:
        for convolution in self.convs:
            signal = signal + convolution(torch.nn.functional.leaky_relu(signal, 0.1))
        return signal


def seeded_model(name: str, shape: dict[str, Any]) -> transformers.VitsModel:
    torch.manual_seed(zlib.crc32(name.encode()))
    config = transformers.VitsConfig(**(COMMON | shape))
    model = transformers.VitsModel(config).eval()
    if name.endswith("medium"):
        model.decoder.resblocks = torch.nn.ModuleList(
            SingleResidualBlock(upsampler.out_channels, taps, dilations)
            for upsampler in model.decoder.upsampler
            for taps, dilations in zip(config.resblock_kernel_sizes, config.resblock_dilation_sizes, strict=True)
        )
    for module in list(model.modules()):
        if torch.nn.utils.parametrize.is_parametrized(module):
            torch.nn.utils.parametrize.remove_parametrizations(module, "weight")
            module.weight = torch.nn.Parameter(module.weight)
    # The usual start has zeros and ones, which would hide a term that is left out.
    for tensor_name, tensor in model.named_parameters():
        is_gain = "norm" in tensor_name and tensor_name.endswith("weight")
        spread = 0.7 / math.sqrt(tensor[0].numel()) if tensor.dim() > 1 and tensor.numel() > 2 else 0.2
        tensor.data.normal_(1 if is_gain else 0, spread)
    return model


def piper_name(name: str) -> str:
    for pattern, replacement in RENAMES:
        name = re.sub(pattern, replacement, name)  # type: ignore[call-overload]
    return name


def export(model: transformers.VitsModel) -> onnx.ModelProto:
    tensors: dict[str, torch.Tensor] = {}
    nodes = []
    for name, module in model.named_modules():
        if name.startswith(("posterior_encoder", "duration_predictor.post_", "duration_predictor.flows.1")):
            continue
        layer = piper_name(name)
        own = dict(module.named_parameters(recurse=False))
        if isinstance(module, torch.nn.Embedding):
            tensors["sid"] = own["weight"]
            nodes.append(helper.make_node("Gather", ["sid", "input"], [layer]))
        elif isinstance(module, torch.nn.LayerNorm):
            tensors |= {f"{layer}.gamma": own["weight"], f"{layer}.beta": own["bias"]}
        elif isinstance(module, torch.nn.Linear):
            tensors |= {f"{layer}.weight": own["weight"].unsqueeze(2), f"{layer}.bias": own["bias"]}
        elif isinstance(module, torch.nn.Conv1d | torch.nn.ConvTranspose1d):
            names = {f"onnx::Conv_{len(nodes)}" if ".enc." in layer else f"{layer}.weight": own["weight"]}
            names |= {f"{layer}.bias": own["bias"]} if "bias" in own else {}
            tensors |= names
            operation = "ConvTranspose" if module.transposed else "Conv"
            attributes = {"strides": module.stride, "dilations": module.dilation}
            nodes.append(helper.make_node(operation, ["signal", *names], [layer], **attributes))
        elif "log_scale" in own:
            tensors |= {f"{layer}.m": own["translate"], "onnx::Exp_0": -own["log_scale"]}
            nodes.append(helper.make_node("Exp", ["onnx::Exp_0"], [layer]))
        else:
            tensors |= {f"{layer}.{key}": tensor for key, tensor in own.items()}
    initializers = [numpy_helper.from_array(tensor.detach().numpy(), name) for name, tensor in tensors.items()]
    return helper.make_model(helper.make_graph(nodes, "voice", [], [], initializers))


def quire_noise(ids: list[int], use: int, pairs: int) -> torch.Tensor:
    """[pairs][2], as src/models/vits/noise.h draws them."""
    words = 2**64
    seed = 0xCBF29CE484222325
    for token in ids:
        seed = (seed ^ token) * 0x100000001B3 % words
    noise = []
    for index in range(pairs):
        bits = (seed + (2 * index + use + 1) * 0x9E3779B97F4A7C15) % words
        bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 % words
        bits = (bits ^ bits >> 27) * 0x94D049BB133111EB % words
        bits ^= bits >> 31
        radius = math.sqrt(-2 * math.log(((bits >> 40) + 1) / 2**24))
        angle = 2 * math.pi * (bits % 2**24) / 2**24
        noise.append([radius * math.cos(angle), radius * math.sin(angle)])
    return torch.tensor(noise)


def say(model: transformers.VitsModel, inference: dict[str, float]) -> torch.Tensor:
    ids = [SYMBOLS.index(symbol) for symbol in "_".join(f"^{PHONEMES}$")]
    model.noise_scale, model.noise_scale_duration = inference["noise_scale"], inference["noise_w"]
    model.speaking_rate = 1 / inference["length_scale"]

    def frame_noise(means: torch.Tensor) -> torch.Tensor:
        return quire_noise(ids, 1, means.numel() // 2).reshape(1, -1, means.shape[1]).transpose(1, 2)

    # The flow flips the two numbers before its first spline.
    duration_noise = quire_noise(ids, 0, len(ids)).T.flip(0).unsqueeze(0)
    with mock.patch("torch.randn", return_value=duration_noise), mock.patch("torch.randn_like", frame_noise):
        return model(torch.tensor([ids])).waveform[0]


@torch.no_grad()
def main() -> None:
    FIXTURES.mkdir(exist_ok=True)
    for name, voice in VOICES.items():
        model = seeded_model(name, voice["shape"])
        onnx.save(export(model), FIXTURES / f"{name}.onnx")
        settings = {
            "audio": {"sample_rate": RATE},
            "espeak": {"voice": name[:2]},
            "language": {"code": name[:5]},
            "inference": voice["inference"],
            "phoneme_id_map": {symbol: [index] for index, symbol in enumerate(SYMBOLS)},
        }
        (FIXTURES / f"{name}.onnx.json").write_text(json.dumps(settings, ensure_ascii=False) + "\n")
        sound = say(model, voice["inference"])
        print(f"{name}: {len(sound)} samples, with a deviation of {sound.std():.3f}")
        with wave.open(str(FIXTURES / f"{name}.wav"), "wb") as file:
            file.setparams((1, 2, RATE, 0, "NONE", ""))
            file.writeframes((sound * 32768).round().clamp(-32768, 32767).short().numpy().tobytes())


if __name__ == "__main__":
    main()
