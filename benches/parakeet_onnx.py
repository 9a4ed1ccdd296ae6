"""Exports Parakeet from transformers as the int8 graphs that onnx-asr loads, made as fast as we could make them.

python -m benches.parakeet_onnx CHECKPOINT FOLDER

The graph is faster than a plain export because it takes one clip of up to 30 s and so needs no masks, holds the
relative positions already projected, and has matrix products for the pointwise convolutions. `quantize_dynamic` then
rounds the products' weights to signed int8 by channel. Unsigned weights, quantised convolutions and MatMulNBits are all
slower.
"""

import json
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer
from torch import Tensor, nn
from transformers import ParakeetForTDT

MOST_FRAMES = 376  # 30 s


class ProjectedPositions(nn.Module):
    """A layer's projection of the relative positions, computed once. A clip's positions are the middle rows."""

    def __init__(self, projection: nn.Module, positions: Tensor) -> None:
        super().__init__()
        self.table = nn.Buffer(projection(positions))

    def forward(self, positions: Tensor) -> Tensor:
        first = (2 * MOST_FRAMES - 1 - positions.shape[1]) // 2
        return self.table[:, first : first + positions.shape[1]]


class Convolution(nn.Module):
    """The convolution module with its pointwise layers as matrix products, which have the faster int8 kernels."""

    def __init__(self, module: Any) -> None:
        super().__init__()
        self.widen = nn.Buffer(module.pointwise_conv1.weight[:, :, 0].T.contiguous())
        self.depthwise = nn.Sequential(module.depthwise_conv, module.norm)
        self.mix = nn.Buffer(module.pointwise_conv2.weight[:, :, 0].T.contiguous())

    def forward(self, states: Tensor, attention_mask: None) -> Tensor:
        gated = nn.functional.glu(states @ self.widen)
        return nn.functional.silu(self.depthwise(gated.transpose(1, 2)).transpose(1, 2)) @ self.mix


class Encoder(nn.Module):
    """It ends with the joint network's projection, which is then not repeated at each step."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.encoder = model.encoder
        self.projector = model.encoder_projector
        positions = self.encoder.encode_positions(torch.zeros(1, MOST_FRAMES, 1))
        for layer in self.encoder.layers:
            layer.self_attn.relative_k_proj = ProjectedPositions(layer.self_attn.relative_k_proj, positions)
            layer.conv = Convolution(layer.conv)

    def forward(self, audio_signal: Tensor, length: Tensor) -> tuple[Tensor, Tensor]:
        states = self.encoder(audio_signal[:, :, : length[0]].transpose(1, 2)).last_hidden_state
        return self.projector(states).transpose(1, 2), (length + 7) // 8


class DecoderJoint(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.decoder = model.decoder
        self.joint = model.joint

    def forward(
        self, encoder_outputs: Tensor, targets: Tensor, target_length: Tensor, hidden: Tensor, cell: Tensor
    ) -> tuple[Tensor, ...]:
        """onnx-asr feeds `target_length`, which stays an input only if an output depends on it."""
        output, (hidden, cell) = self.decoder.lstm(self.decoder.embedding(targets), (hidden, cell))
        scores = self.joint(self.decoder.decoder_projector(output), encoder_outputs.transpose(1, 2))
        return scores, target_length + 0, hidden, cell


def export(module: nn.Module, inputs: dict[str, Tensor], outputs: list[str], target: Path) -> None:
    from onnxruntime.quantization import quantize_dynamic

    with tempfile.TemporaryDirectory() as folder:
        exact = f"{folder}/exact.onnx"
        torch.onnx.export(
            module.eval(),
            tuple(inputs.values()),
            exact,
            input_names=list(inputs),
            output_names=outputs,
            dynamic_axes={"audio_signal": {2: "frames"}} if "audio_signal" in inputs else None,
            opset_version=17,
            dynamo=False,
        )
        quantize_dynamic(exact, target, op_types_to_quantize=["MatMul", "LSTM"], per_channel=True)


@torch.no_grad()
def main(checkpoint: Path, folder: Path) -> None:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    folder.mkdir(parents=True, exist_ok=True)
    model: Any = ParakeetForTDT.from_pretrained(checkpoint, attn_implementation="eager")
    config, mels = model.config, model.config.encoder_config.num_mel_bins

    inputs = {"audio_signal": torch.zeros(1, mels, 65), "length": torch.tensor([64])}
    export(Encoder(model), inputs, ["outputs", "encoded_lengths"], folder / "encoder-model.int8.onnx")

    inputs = {
        "encoder_outputs": torch.zeros(1, config.decoder_hidden_size, 1),
        "targets": torch.zeros(1, 1, dtype=torch.int32),
        "target_length": torch.ones(1, dtype=torch.int32),
        "input_states_1": torch.zeros(config.num_decoder_layers, 1, config.decoder_hidden_size),
        "input_states_2": torch.zeros(config.num_decoder_layers, 1, config.decoder_hidden_size),
    }
    outputs = ["outputs", "prednet_lengths", "output_states_1", "output_states_2"]
    export(DecoderJoint(model), inputs, outputs, folder / "decoder_joint-model.int8.onnx")

    tokenizer = Tokenizer.from_file(str(checkpoint / "tokenizer.json"))
    pieces = [*map(tokenizer.id_to_token, range(config.blank_token_id)), "<blk>"]
    (folder / "vocab.txt").write_text("".join(f"{piece} {token}\n" for token, piece in enumerate(pieces)), "utf-8")
    (folder / "config.json").write_text(json.dumps({"model_type": "nemo-conformer-tdt", "features_size": mels}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
