"""Writes a GGUF file with a published model's shape and seeded Q4_K_M blocks, to time that size without a download.

python -m benches.seeded_gguf SHAPE FILE.gguf

Its tensors have the types that llama.cpp's quantiser gives for Q4_K_M. The weights are random, so the file shows speed
and memory, and nothing of accuracy. qwen3.5-35b-cut is the first eight layers of Qwen3.5-35B-A3B.
"""

import argparse
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type

BLOCK = 256
# Three special tokens, and one for each byte.
UNSPELLED_TOKENS = 259


class SeededFile:
    def __init__(self, path: Path, architecture: str, layers: int, width: int, vocabulary: int) -> None:
        self.writer = gguf.GGUFWriter(path, architecture)
        self.architecture, self.layers, self.width, self.vocabulary = architecture, layers, width, vocabulary
        self.random = np.random.default_rng(0)
        self.describe({"block_count": layers, "embedding_length": width, "attention.layer_norm_rms_epsilon": 1e-6})
        self.norms({"output_norm": width})

    def describe(self, metadata: dict[str, Any]) -> None:
        for key, value in metadata.items():
            if isinstance(value, int):
                self.writer.add_uint32(f"{self.architecture}.{key}", value)
            else:
                self.writer.add_key_value(f"{self.architecture}.{key}", value, gguf.GGUFValueType.get_type(value))

    def richer(self, layer: int) -> Type:
        """Q4_K_M gives V and the down projections more bits in the outer eighths of the layers, and each third one."""
        eighth = self.layers // 8
        is_richer = layer < eighth or layer >= 7 * self.layers // 8 or (layer - eighth) % 3 == 2
        return Type.Q6_K if is_richer else Type.Q4_K

    def matrix(self, name: str, *shape: int, kind: Type = Type.Q4_K, size: float = 0.02, silent_rows: int = 0) -> None:
        """Random codes and group scales, under block scales that give weights of about `size` with no mean."""
        block_bytes = gguf.GGML_QUANT_SIZES[kind][1]
        count = int(np.prod(shape)) // BLOCK
        blocks = np.frombuffer(self.random.bytes(count * block_bytes), np.uint8).reshape(-1, block_bytes).copy()
        if kind == Type.Q4_K:
            blocks[:, :4] = np.array([size / 200, 7.5 * size / 200], np.float16).view(np.uint8)
        else:
            blocks[:, -2:] = np.array([size / 1333], np.float16).view(np.uint8)
        stored = blocks.reshape(*shape[:-1], -1)
        stored[:silent_rows] = 0
        self.writer.add_tensor(f"{name}.weight", stored, raw_dtype=kind)

    def head(self, name: str) -> None:
        """It never chooses a token that is no text, which some servers cannot send."""
        self.matrix(name, self.vocabulary, self.width, kind=Type.Q6_K, silent_rows=UNSPELLED_TOKENS)

    def floats(self, name: str, *shape: int, mean: float = 0.0, size: float = 0.02) -> None:
        self.writer.add_tensor(name, self.random.normal(mean, size, shape).astype(np.float32))

    def norms(self, sizes: dict[str, int], at: str = "") -> None:
        for name, size in sizes.items():
            self.floats(f"{at}{name}.weight", size, mean=1.0, size=0.0)

    def attention(self, layer: int, queries: int, kv_width: int, outputs: int) -> None:
        at = f"blk.{layer}."
        self.matrix(at + "attn_q", queries, self.width)
        self.matrix(at + "attn_k", kv_width, self.width)
        self.matrix(at + "attn_v", kv_width, self.width, kind=self.richer(layer))
        self.matrix(at + "attn_output", self.width, outputs)

    def mlp(self, layer: int, inner: int, suffix: str = "", experts: tuple[int, ...] = ()) -> None:
        for name in ("gate", "up"):
            self.matrix(f"blk.{layer}.ffn_{name}{suffix}", *experts, inner, self.width)
        self.matrix(f"blk.{layer}.ffn_down{suffix}", *experts, self.width, inner, kind=self.richer(layer))

    def finish(self) -> None:
        writer, words = self.writer, self.vocabulary - UNSPELLED_TOKENS
        spellings = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
        kinds = [gguf.TokenType.UNKNOWN] + [gguf.TokenType.CONTROL] * 2 + [gguf.TokenType.BYTE] * 256
        writer.add_tokenizer_model("llama")
        writer.add_token_list(spellings + [f"▁w{number}" for number in range(words)])
        writer.add_token_types(kinds + [gguf.TokenType.NORMAL] * words)
        writer.add_token_scores([0.0] * self.vocabulary)
        writer.add_bos_token_id(1)
        writer.add_eos_token_id(2)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()


def llama_8b(path: Path) -> SeededFile:
    file = SeededFile(path, "llama", layers=32, width=4096, vocabulary=128256)
    file.describe({"context_length": 8192, "feed_forward_length": 14336, "rope.freq_base": 500_000.0})
    file.describe({"attention.head_count": 32, "attention.head_count_kv": 8})
    file.matrix("token_embd", file.vocabulary, file.width)
    file.head("output")
    for layer in range(file.layers):
        file.norms({"attn_norm": file.width, "ffn_norm": file.width}, f"blk.{layer}.")
        file.attention(layer, 4096, 1024, 4096)
        file.mlp(layer, 14336)
    return file


def add_qwen3_5_mixers(file: SeededFile, heads: int, value_heads: int) -> None:
    file.describe({"context_length": 262144, "rope.freq_base": 1e7, "rope.dimension_count": 64})
    file.describe({"rope.dimension_sections": [11, 11, 10, 0], "full_attention_interval": 4})
    file.describe({"attention.head_count": heads, "attention.head_count_kv": 2})
    file.describe({"attention.key_length": 256, "attention.value_length": 256})
    file.describe({"ssm.conv_kernel": 4, "ssm.state_size": 128, "ssm.group_count": 16})
    file.describe({"ssm.time_step_rank": value_heads, "ssm.inner_size": 128 * value_heads})
    values = 128 * value_heads
    for layer in range(file.layers):
        at = f"blk.{layer}."
        file.norms({"attn_norm": file.width, "post_attention_norm": file.width}, at)
        if layer % 4 == 3:
            file.norms({"attn_q_norm": 256, "attn_k_norm": 256}, at)
            file.attention(layer, 2 * heads * 256, 2 * 256, heads * 256)
            continue
        file.norms({"ssm_norm": 128}, at)
        file.matrix(at + "attn_qkv", 4096 + values, file.width, kind=file.richer(layer))
        file.matrix(at + "attn_gate", values, file.width)
        file.matrix(at + "ssm_alpha", value_heads, file.width)
        file.matrix(at + "ssm_beta", value_heads, file.width)
        file.matrix(at + "ssm_out", file.width, values)
        file.floats(at + "ssm_conv1d.weight", 4096 + values, 4, size=0.5)
        file.floats(at + "ssm_a", value_heads, mean=-0.1)
        file.floats(at + "ssm_dt.bias", value_heads)


def qwen3_5_08b(path: Path) -> SeededFile:
    file = SeededFile(path, "qwen35", layers=24, width=1024, vocabulary=248320)
    file.describe({"feed_forward_length": 3584})
    file.head("token_embd")
    add_qwen3_5_mixers(file, heads=8, value_heads=16)
    for layer in range(file.layers):
        file.mlp(layer, 3584)
    return file


def qwen3_5_35b_cut(path: Path) -> SeededFile:
    """Its first eight layers. Large embeddings keep the routers' inputs apart, so tokens spread over the experts."""
    file = SeededFile(path, "qwen35moe", layers=8, width=2048, vocabulary=248320)
    file.describe({"expert_count": 256, "expert_used_count": 8})
    file.describe({"expert_feed_forward_length": 512, "expert_shared_feed_forward_length": 512})
    file.matrix("token_embd", file.vocabulary, file.width, size=4.0)
    file.head("output")
    add_qwen3_5_mixers(file, heads=16, value_heads=32)
    for layer in range(file.layers):
        file.floats(f"blk.{layer}.ffn_gate_inp.weight", 256, file.width)
        file.floats(f"blk.{layer}.ffn_gate_inp_shexp.weight", file.width)
        file.mlp(layer, 512, "_exps", experts=(256,))
        file.mlp(layer, 512, "_shexp")
    return file


def gemma4_e2b(path: Path) -> SeededFile:
    file = SeededFile(path, "gemma4", layers=35, width=1536, vocabulary=262144)
    slides = [layer % 5 != 4 for layer in range(file.layers)]
    inner = [6144] * 15 + [12288] * 20
    file.describe({"context_length": 131072, "feed_forward_length": inner, "final_logit_softcapping": 30.0})
    file.describe({"attention.head_count": 8, "attention.head_count_kv": 1, "attention.shared_kv_layers": 20})
    file.describe({"attention.sliding_window": 512, "attention.sliding_window_pattern": slides})
    file.describe({"rope.freq_base": 1e6, "rope.freq_base_swa": 1e4, "embedding_length_per_layer_input": 256})
    for key in ("attention.key_length", "attention.value_length", "rope.dimension_count"):
        file.describe({key: 512, f"{key}_swa": 256})
    file.head("token_embd")
    file.matrix("per_layer_token_embd", file.vocabulary, 256 * file.layers, kind=Type.Q6_K)
    projection = file.random.normal(0, 0.02, (256 * file.layers, file.width)).astype(np.float16)
    file.writer.add_tensor("per_layer_model_proj.weight", projection)
    file.writer.add_tensor("rope_freqs.weight", np.array([1.0] * 64 + [1e30] * 192, np.float32))
    file.norms({"per_layer_proj_norm": 256})
    for layer in range(file.layers):
        at, size = f"blk.{layer}.", 256 if slides[layer] else 512
        names = ("attn_norm", "post_attention_norm", "ffn_norm", "post_ffw_norm", "post_norm")
        file.norms(dict.fromkeys(names, file.width) | {"attn_q_norm": size, "layer_output_scale": 1}, at)
        # Gemma 4 scales attention by this gain alone.
        file.floats(at + "attn_k_norm.weight", size, mean=size**-0.5, size=0.0)
        file.attention(layer, 8 * size, size, 8 * size)
        file.mlp(layer, inner[layer])
        file.matrix(at + "inp_gate", 256, file.width)
        file.matrix(at + "proj", file.width, 256)
    return file


SHAPES = {
    "llama-8b": llama_8b,
    "qwen3.5-0.8b": qwen3_5_08b,
    "qwen3.5-35b-cut": qwen3_5_35b_cut,
    "gemma4-e2b": gemma4_e2b,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("shape", choices=SHAPES)
    parser.add_argument("file", type=Path)
    options = parser.parse_args()
    SHAPES[options.shape](options.file).finish()
