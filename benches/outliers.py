"""Plants the outliers of real weights in seeded checkpoints, and measures what int8 and int4 then lose.

python -m benches.outliers      (needs torch and transformers 5)

Seeded weights have no outliers, so they would hide what rounding does to trained ones. For each family this makes a
model of four layers, 512 wide, and gives the mean change of quire's log-probabilities from transformers' at fp32, over
1,020 tokens. It then plants two things and measures again:

- Six channels of every norm before a linear layer are made 30 times as large, and the weights that read them as much
  smaller.
- The texts' first token, which calibration never sees, gets two channels of 2,000 and 1,200 times the usual size.

These small random models lose more than trained ones do, so compare only the planted figure with the plain one.
"""

import argparse
import json
import random
import shutil
import statistics
import tempfile
from pathlib import Path
from typing import Any

import torch
import transformers

from benches.harness.markdown_table import table
from benches.harness.models import REPOSITORY
from benches.harness.servers import Server, add_quire_options, launched, quire_command

Json = dict[str, Any]

TOKENIZER = REPOSITORY / "tests/fixtures/models/qwen3.5"
WIDTH, VOCABULARY = 512, 303
# It starts each scored text, but not the passage that quire calibrates on.
FIRST_TOKEN = 301
OUTLYING_CHANNELS, OUTLIER_GAIN, MASSIVE_SIZE = 6, 30.0, 2000.0

SHAPE = dict(hidden_size=WIDTH, intermediate_size=1024, num_hidden_layers=4, vocab_size=VOCABULARY, head_dim=64)
SHAPE |= dict(num_attention_heads=8, num_key_value_heads=2, tie_word_embeddings=False, pad_token_id=300)
DELTA_NET = dict(linear_num_key_heads=4, linear_num_value_heads=8, linear_key_head_dim=64, linear_value_head_dim=64)
WINDOWS = dict(layer_types=["sliding_attention", "full_attention"] * 2, sliding_window=64)
EXPERTS = dict(num_experts=16, num_experts_per_tok=4, moe_intermediate_size=256)
FAMILIES: dict[str, Json] = {
    "llama": {},
    "qwen3_5_text": DELTA_NET,
    "qwen3_5_moe_text": DELTA_NET | EXPERTS | dict(shared_expert_intermediate_size=256),
    "gemma3_text": WINDOWS | dict(query_pre_attn_scalar=64),
    "gemma4_text": WINDOWS | dict(global_head_dim=128, hidden_size_per_layer_input=64, vocab_size_per_layer_input=303),
    "lfm2": dict(layer_types=["conv", "full_attention"] * 2),
    "gpt_oss": WINDOWS | dict(num_local_experts=16, intermediate_size=256),
}
# The norms whose outputs are rounded, and the weights of a layer that read each.
MIXER_INPUTS = ("q_proj", "k_proj", "v_proj", "in_proj")
MLP_INPUTS = ("gate_proj", "up_proj", "mlp.gate.", "shared_expert_gate", "mlp.router", ".w1.", ".w3.")


def seeded(model_type: str) -> Any:
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(model_type, **(SHAPE | FAMILIES[model_type]))
    model = transformers.AutoModelForCausalLM.from_config(config).float().eval()
    for name, weight in model.named_parameters():
        if weight.ndim > 1:
            inputs = weight.shape[1 if is_transposed(model, name) else -1]
            is_unscaled_table = "embed_tokens" in name and not model_type.startswith("gemma")
            weight.normal_(0, 1 if is_unscaled_table else (2 if "lm_head" in name else 1) / inputs**0.5)
        elif model_type == "gemma4_text" and "k_norm" in name:
            weight.fill_(weight.numel() ** -0.5)
    return model


def is_transposed(model: Any, name: str) -> bool:
    return model.config.model_type == "gpt_oss" and "experts" in name and not name.endswith("bias")


def plant_outlying_channels(model: Any) -> None:
    """A few gains of each norm grow, and the weights that read them shrink to match. The fp32 scores stay the same."""
    family = model.config.model_type
    offset = 1 if family.startswith(("qwen3_5", "gemma3")) else 0
    channels = torch.randperm(WIDTH)[:OUTLYING_CHANNELS]
    mixer_norm, mlp_norm = "input_layernorm", "post_attention_layernorm"
    if family == "lfm2":
        mixer_norm, mlp_norm = "operator_norm", "ffn_norm"
    elif family.startswith("gemma"):
        mlp_norm = "pre_feedforward_layernorm"
    for layer in model.model.layers:
        for norm in (mixer_norm, mlp_norm):
            gain = getattr(layer, norm).weight
            gain[channels] = (gain[channels] + offset) * OUTLIER_GAIN - offset
        for name, weight in layer.named_parameters():
            if any(part in name for part in MIXER_INPUTS + MLP_INPUTS) and not name.endswith("bias"):
                (weight.transpose(1, 2) if is_transposed(model, name) else weight)[..., channels] /= OUTLIER_GAIN


def plant_massive_activation(model: Any) -> None:
    """The first token carries two channels thousands of times the usual size, through every layer."""
    row = model.model.embed_tokens.weight[FIRST_TOKEN]
    row[torch.tensor([7, 300])] = MASSIVE_SIZE * row.std() * torch.tensor([1.0, -0.6])


def change(options: argparse.Namespace, folder: Path, precision: str, texts: torch.Tensor, expected: Any) -> float:
    """The mean change of the texts' log-probabilities."""
    changes: list[float] = []
    command = quire_command(options, f"--model=m={folder}", f"--precision={precision}", "--weight-cache=0")
    with launched(command, "/ready") as (url, pid):
        for tokens, wanted in zip(texts.tolist(), expected.tolist(), strict=True):
            body = {"prompt": tokens, "max_tokens": 0, "echo": True, "logprobs": 0}
            scores = Server("quire", url, "m", pid).ask("/v1/completions", body)["choices"][0]["logprobs"]
            changes += [abs(a - b) for a, b in zip(scores["token_logprobs"][1:], wanted, strict=True)]
    return statistics.mean(changes)


def measure(options: argparse.Namespace, model: Any, texts: torch.Tensor) -> list[float]:
    logprobs = model(input_ids=texts, use_cache=False).logits.log_softmax(-1)
    expected = logprobs[:, :-1].gather(-1, texts[:, 1:, None])[..., 0]
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        model.save_pretrained(folder)
        shutil.copy(TOKENIZER / "tokenizer.json", folder)
        (folder / "generation_config.json").write_text(json.dumps({}))
        return [change(options, folder, precision, texts, expected) for precision in ("fp32", "int8", "int4")]


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_quire_options(parser)
    options = parser.parse_args()
    transformers.logging.disable_progress_bar()
    draw = random.Random(0)
    texts = torch.tensor([[FIRST_TOKEN, *draw.choices(range(300), k=255)] for _ in range(4)])
    rows = []
    for model_type in FAMILIES:
        model = seeded(model_type)
        plain = measure(options, model, texts)
        plant_outlying_channels(model)
        plant_massive_activation(model)
        planted = measure(options, model, texts)
        rows.append([model_type, *(f"{value:.3f}" for pair in zip(plain, planted, strict=True) for value in pair)])
    print(table(["Family", "fp32", "planted", "int8", "planted", "int4", "planted"], rows))


if __name__ == "__main__":
    main()
