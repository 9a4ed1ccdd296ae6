"""Writes a GGUF file with Llama 3 8B's shape and seeded Q4_K_M blocks, to time that size without a download.

python -m benches.llama_8b_shape FILE.gguf
"""

import argparse
from pathlib import Path

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type

LAYERS, WIDTH, FFN_WIDTH, HEADS, KV_HEADS, VOCABULARY = 32, 4096, 14336, 32, 8, 128256
BLOCK = 256


def seeded_blocks(kind: Type, rows: int, columns: int, random: np.random.Generator) -> np.ndarray:
    """Random codes and group scales, under block scales that give weights of about 0.02 with no mean."""
    size = gguf.GGML_QUANT_SIZES[kind][1]
    blocks = np.frombuffer(random.bytes(rows * columns // BLOCK * size), np.uint8).reshape(-1, size).copy()
    if kind == Type.Q4_K:
        blocks[:, :4] = np.array([1e-4, 7.5e-4], np.float16).view(np.uint8)
    else:
        blocks[:, -2:] = np.array([1.5e-5], np.float16).view(np.uint8)
    return blocks.reshape(rows, -1)


def write_tokenizer(writer: gguf.GGUFWriter) -> None:
    spellings = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    kinds = [gguf.TokenType.UNKNOWN] + [gguf.TokenType.CONTROL] * 2 + [gguf.TokenType.BYTE] * 256
    words = VOCABULARY - len(spellings)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(spellings + [f"▁w{number}" for number in range(words)])
    writer.add_token_types(kinds + [gguf.TokenType.NORMAL] * words)
    writer.add_token_scores([0.0] * VOCABULARY)
    writer.add_bos_token_id(1)
    writer.add_eos_token_id(2)


def write_model(path: Path) -> None:
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(LAYERS)
    writer.add_context_length(8192)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(FFN_WIDTH)
    writer.add_head_count(HEADS)
    writer.add_head_count_kv(KV_HEADS)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_rope_freq_base(500_000.0)
    write_tokenizer(writer)

    kv_width = WIDTH // HEADS * KV_HEADS
    matrices = {"token_embd": (Type.Q4_K, VOCABULARY, WIDTH), "output": (Type.Q6_K, VOCABULARY, WIDTH)}
    norms = ["output_norm"]
    for layer in range(LAYERS):
        # Q4_K_M gives these two more bits in half of the layers.
        richer = Type.Q6_K if layer % 2 == 0 else Type.Q4_K
        norms += [f"blk.{layer}.attn_norm", f"blk.{layer}.ffn_norm"]
        matrices |= {
            f"blk.{layer}.attn_q": (Type.Q4_K, WIDTH, WIDTH),
            f"blk.{layer}.attn_k": (Type.Q4_K, kv_width, WIDTH),
            f"blk.{layer}.attn_v": (richer, kv_width, WIDTH),
            f"blk.{layer}.attn_output": (Type.Q4_K, WIDTH, WIDTH),
            f"blk.{layer}.ffn_gate": (Type.Q4_K, FFN_WIDTH, WIDTH),
            f"blk.{layer}.ffn_up": (Type.Q4_K, FFN_WIDTH, WIDTH),
            f"blk.{layer}.ffn_down": (richer, WIDTH, FFN_WIDTH),
        }
    random = np.random.default_rng(0)
    for name, (kind, rows, columns) in matrices.items():
        writer.add_tensor(f"{name}.weight", seeded_blocks(kind, rows, columns, random), raw_dtype=kind)
    for name in norms:
        writer.add_tensor(f"{name}.weight", np.ones(WIDTH, np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    write_model(parser.parse_args().file)
