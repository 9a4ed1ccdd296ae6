"""Text models with the sizes of SmolLM2 and seeded weights."""

import math
import random
from dataclasses import dataclass
from typing import Any

from benches.board_check.checkpoint import byte_level_tokenizer
from benches.board_check.weights import Given, Noise, Tensor, gains, matrix

VOCABULARY = 49_152
HEAD_SIZE = 64
# The standard deviation of the logits.
LOGIT_SPREAD = 3.0


@dataclass(frozen=True)
class TextShape:
    name: str
    layers: int
    width: int
    kv_heads: int
    ffn_width: int

    def config(self) -> dict[str, Any]:
        return {
            "model_type": "llama",
            "num_hidden_layers": self.layers,
            "hidden_size": self.width,
            "num_attention_heads": self.width // HEAD_SIZE,
            "num_key_value_heads": self.kv_heads,
            "intermediate_size": self.ffn_width,
            "vocab_size": VOCABULARY,
            "max_position_embeddings": 8192,
            "rms_norm_eps": 1e-5,
            "rope_theta": 100_000,
            "tie_word_embeddings": True,
            "eos_token_id": VOCABULARY - 1,
        }

    def tokenizer(self) -> dict[str, Any]:
        return byte_level_tokenizer(VOCABULARY - 1, ["endoftext"])

    def tensors(self) -> list[Tensor]:
        width = self.width
        kv_width = self.kv_heads * HEAD_SIZE
        # With embeddings as large as all that the layers add, a rounding error does not grow from layer to layer.
        embedding_deviation = math.sqrt(self.layers) / 2
        # The signs are random, or else the embedding that a token came in as would always win it the next place too.
        gain = LOGIT_SPREAD / (embedding_deviation * math.sqrt(width))
        tensors: list[Tensor] = [
            Noise("model.embed_tokens.weight", (VOCABULARY, width), embedding_deviation),
            Given("model.norm.weight", (width,), random.Random(0).choices([-gain, gain], k=width)),
        ]
        for layer in range(self.layers):
            at = f"model.layers.{layer}."
            tensors += [
                gains(at + "input_layernorm", width),
                matrix(at + "self_attn.q_proj", width, width),
                matrix(at + "self_attn.k_proj", kv_width, width),
                matrix(at + "self_attn.v_proj", kv_width, width),
                matrix(at + "self_attn.o_proj", width, width),
                gains(at + "post_attention_layernorm", width),
                matrix(at + "mlp.gate_proj", self.ffn_width, width),
                matrix(at + "mlp.up_proj", self.ffn_width, width),
                matrix(at + "mlp.down_proj", width, self.ffn_width),
            ]
        return tensors

    def products(self) -> int:
        """For one token."""
        return sum(math.prod(tensor.shape) for tensor in self.tensors())


# From the smallest to the largest.
TEXT_SHAPES = [
    TextShape("smollm2-135m", layers=30, width=576, kv_heads=3, ffn_width=1536),
    TextShape("smollm2-360m", layers=32, width=960, kv_heads=5, ffn_width=2560),
    TextShape("smollm2-1.7b", layers=24, width=2048, kv_heads=32, ffn_width=8192),
]
TOY_TEXT_SHAPE = TextShape("toy-text", layers=2, width=64, kv_heads=1, ffn_width=128)
