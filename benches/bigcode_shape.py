"""Writes a GPT-BigCode checkpoint with random weights, to time multi-query attention without a download.

python -m benches.bigcode_shape FOLDER
"""

import argparse
from pathlib import Path

import torch
from transformers import AutoTokenizer, GPTBigCodeConfig, GPTBigCodeForCausalLM


def write_checkpoint(folder: Path) -> None:
    tokenizer = AutoTokenizer.from_pretrained("openai-community/gpt2")
    config = GPTBigCodeConfig(
        vocab_size=len(tokenizer),
        n_positions=8192,
        n_embd=768,
        n_layer=20,
        n_head=12,
        multi_query=True,
        bos_token_id=tokenizer.eos_token_id,
        eos_token_id=tokenizer.eos_token_id,
    )
    torch.manual_seed(0)
    GPTBigCodeForCausalLM(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    write_checkpoint(parser.parse_args().folder)
