"""Speech models with the sizes of Whisper and seeded weights, which write the same tokens for every window.

Random weights alone would never choose the end token, and rounding would decide their near ties. So each position's
embedding points to one token of a script. The layers still move every margin, which is what validation.py compares.
"""

import math
import random
from dataclasses import dataclass
from typing import Any

from benches.board_check.checkpoint import byte_level_tokenizer
from benches.board_check.weights import Given, Noise, Tensor, gains, matrix

# The end token is among them.
TOKENS_PER_WINDOW = 32
# A decode starts from the start token, the language, the task and the token that turns timestamps off.
OPENING_TOKENS = 4
SPECIAL = [
    *("endoftext", "startoftranscript", "en", "translate", "transcribe"),
    *("startoflm", "startofprev", "nospeech", "notimestamps"),
]
TIMESTAMPS = 1501
MEL_BINS = 80
ENCODER_POSITIONS = 1500
DECODER_POSITIONS = 448
HEAD_SIZE = 64
EMBEDDING_DEVIATION = 0.1
BIAS_DEVIATION = 0.1
VOCABULARY = 51_865
END_TOKEN = VOCABULARY - TIMESTAMPS - len(SPECIAL)
# Words from all over the vocabulary, and then the end token.
SCRIPT = [*random.Random(0).sample(range(256, END_TOKEN), TOKENS_PER_WINDOW - 1), END_TOKEN]


@dataclass(frozen=True)
class SpeechShape:
    name: str
    layers: int
    width: int

    def config(self) -> dict[str, Any]:
        config = {
            "model_type": "whisper",
            "is_encoder_decoder": True,
            "is_multilingual": True,
            "d_model": self.width,
            "num_mel_bins": MEL_BINS,
            "vocab_size": VOCABULARY,
            "max_source_positions": ENCODER_POSITIONS,
            "max_target_positions": DECODER_POSITIONS,
        }
        for side in ("encoder", "decoder"):
            config[f"{side}_layers"] = self.layers
            config[f"{side}_attention_heads"] = self.width // HEAD_SIZE
            config[f"{side}_ffn_dim"] = 4 * self.width
        return config

    def tokenizer(self) -> dict[str, Any]:
        return byte_level_tokenizer(END_TOKEN, SPECIAL)

    def tensors(self) -> list[Tensor]:
        width = self.width
        embeddings = Noise("model.decoder.embed_tokens.weight", (VOCABULARY, width), EMBEDDING_DEVIATION)
        tensors: list[Tensor] = [
            *biased("model.encoder.conv1", width, MEL_BINS, 3),
            *biased("model.encoder.conv2", width, width, 3),
            Noise("model.encoder.embed_positions.weight", (ENCODER_POSITIONS, width), 2.0),
            embeddings,
            self._scripted_positions(embeddings),
        ]
        for side, attentions in ("encoder", ["self_attn"]), ("decoder", ["self_attn", "encoder_attn"]):
            tensors += layer_norm(f"model.{side}.layer_norm", width)
            for layer in range(self.layers):
                at = f"model.{side}.layers.{layer}."
                for name in attentions:
                    tensors += attention(at + name, width)
                tensors += layer_norm(at + "final_layer_norm", width)
                tensors += biased(at + "fc1", 4 * width, width)
                tensors += biased(at + "fc2", width, 4 * width)
        return tensors

    def products(self) -> int:
        """For one window, of which the encoder is nearly all."""
        return self.layers * ENCODER_POSITIONS * self.width * (14 * self.width + 2 * ENCODER_POSITIONS)

    def _scripted_positions(self, embeddings: Noise) -> Given:
        tokens = [SCRIPT[0]] * (OPENING_TOKENS - 1) + SCRIPT
        tokens += [END_TOKEN] * (DECODER_POSITIONS - len(tokens))
        # This makes a position's embedding about as large as all that the layers add to it.
        gain = math.sqrt(2 * self.layers) / EMBEDDING_DEVIATION
        values = [gain * value for token in tokens for value in embeddings.row(token)]
        return Given("model.decoder.embed_positions.weight", (DECODER_POSITIONS, self.width), values)


def biased(name: str, outputs: int, *inputs: int) -> list[Tensor]:
    return [matrix(name, outputs, *inputs), Noise(f"{name}.bias", (outputs,), BIAS_DEVIATION)]


def layer_norm(name: str, width: int) -> list[Tensor]:
    return [gains(name, width), Noise(f"{name}.bias", (width,), BIAS_DEVIATION)]


def attention(name: str, width: int) -> list[Tensor]:
    return [
        *layer_norm(f"{name}_layer_norm", width),
        *biased(f"{name}.q_proj", width, width),
        # Larger keys sharpen the attention. Otherwise it would average all positions, and hide a wrong one.
        Noise(f"{name}.k_proj.weight", (width, width), 2 / math.sqrt(width)),
        *biased(f"{name}.v_proj", width, width),
        *biased(f"{name}.out_proj", width, width),
    ]


# From the smallest to the largest.
SPEECH_SHAPES = [
    SpeechShape("whisper-tiny", layers=4, width=384),
    SpeechShape("whisper-base", layers=6, width=512),
    SpeechShape("whisper-small", layers=12, width=768),
]
TOY_SPEECH_SHAPE = SpeechShape("toy-speech", layers=1, width=128)
