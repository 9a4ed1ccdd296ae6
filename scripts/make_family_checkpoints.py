#!/usr/bin/env python3
"""Make the tiny checkpoints of the families with windows, recurrent state or experts, laid out as they are published.

usage: make_family_checkpoints.py LLAMA_CPP_FOLDER [NAME...]      (needs torch and transformers 5)

Each goes into tests/fixtures/models, with an expected.json as make_tiny_checkpoints.py describes it. The converter in
llama.cpp's folder then writes the same model to tests/fixtures/gguf.
"""

import importlib
import json
import runpy
import shutil
import sys
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers
from make_tiny_checkpoints import CHAT_TEMPLATE, FIXTURES, PROMPTS, make_tokenizer, record_case, write_json
from safetensors.torch import load_file, save_file
from transformers.integrations.mxfp4 import convert_moe_packed_tensors

Json = dict[str, Any]
Tensors = dict[str, torch.Tensor]

SPECIAL = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
TOKENS = dict(vocab_size=303, bos_token_id=300, eos_token_id=302, pad_token_id=300)
LOCAL, GLOBAL, LINEAR = "sliding_attention", "full_attention", "linear_attention"


@dataclass
class Family:
    text: Json
    wrapper: Json | None = None  # the multimodal config around it
    quantization: str | None = None
    converts: bool = True
    rewrites_config: bool = False  # as transformers 5 saves it, and not with only the keys given


def shape(model_type: str, layers: int = 2, **options: Any) -> Json:
    sizes = dict(hidden_size=32, intermediate_size=48, num_attention_heads=4, num_key_value_heads=2, head_dim=8)
    common = dict(model_type=model_type, num_hidden_layers=layers, max_position_embeddings=2048, rms_norm_eps=1e-3)
    return common | sizes | TOKENS | options


def qwen3_5(model_type: str, **options: Any) -> Json:
    rope = dict(rope_type="default", rope_theta=500.0, partial_rotary_factor=0.25, mrope_section=[1, 1, 0])
    heads = dict(linear_num_key_heads=2, linear_num_value_heads=6, linear_key_head_dim=12, linear_value_head_dim=8)
    usual = dict(head_dim=16, rope_parameters=rope, linear_conv_kernel_dim=4, mtp_num_hidden_layers=0)
    return shape(model_type, 4, layer_types=[LINEAR] * 3 + [GLOBAL], **(usual | heads | options))


def gemma4(model_type: str, layer_types: list[str], **options: Any) -> Json:
    rope = {
        GLOBAL: dict(rope_type="proportional", partial_rotary_factor=0.25, rope_theta=900.0),
        LOCAL: dict(rope_type="default", rope_theta=100.0),
    }
    usual = dict(rope_parameters=rope, global_head_dim=16, sliding_window=20, final_logit_softcapping=4.0)
    usual |= dict(num_kv_shared_layers=0, hidden_size_per_layer_input=0, tie_word_embeddings=True)
    return shape(model_type, len(layer_types), layer_types=layer_types, **(usual | options))


def lfm2(model_type: str, **options: Any) -> Json:
    usual = dict(layer_types=["conv", GLOBAL, "conv"], conv_L_cache=3, norm_eps=1e-3, rope_theta=700.0)
    return shape(model_type, 3, **(usual | options))


def yarn(**options: Any) -> Json:
    return dict(rope_type="yarn", factor=32.0, original_max_position_embeddings=64, **options)


def gpt_oss(**options: Any) -> Json:
    experts: Json = dict(num_local_experts=5, num_experts_per_tok=2, intermediate_size=64)
    rope: Json = dict(rope_theta=150.0, rope_scaling=yarn(truncate=False, beta_fast=4.0, beta_slow=1.0))
    return shape("gpt_oss", layer_types=[LOCAL, GLOBAL], sliding_window=12, **(experts | rope | options))


TOWER = dict(hidden_size=8, intermediate_size=8, num_hidden_layers=1, num_attention_heads=1, image_size=8, patch_size=2)
QWEN_TOWER = dict(depth=1, hidden_size=8, intermediate_size=8, num_heads=1, patch_size=2, out_hidden_size=32)
EXPERTS = dict(num_experts=6, num_experts_per_tok=3, moe_intermediate_size=16)
LONGROPE = dict(type="longrope", short_factor=[1.0, 1.2, 1.5], long_factor=[1.1, 4.0, 16.0])
FAMILIES = {
    "qwen3.5": Family(
        qwen3_5("qwen3_5_text", tie_word_embeddings=True),
        dict(model_type="qwen3_5", vision_config=QWEN_TOWER | {"num_position_embeddings": 4}, tie_word_embeddings=True),
    ),
    "qwen3.5-moe": Family(
        qwen3_5("qwen3_5_moe_text", linear_value_head_dim=40, linear_num_value_heads=4, **EXPERTS)
        | dict(shared_expert_intermediate_size=24)
    ),
    "qwen3-moe": Family(shape("qwen3_moe", norm_topk_prob=True, rope_scaling=yarn(), **EXPERTS)),
    "qwen3-moe-mixed": Family(
        shape("qwen3_moe", 3, mlp_only_layers=[1], use_sliding_window=True, sliding_window=33, **EXPERTS),
        converts=False,
    ),
    "gemma3": Family(
        shape("gemma3_text", 7, intermediate_size=24, sliding_window=16, query_pre_attn_scalar=8)
        | dict(rope_scaling=dict(rope_type="linear", factor=8.0)),
        dict(model_type="gemma3", vision_config=TOWER, mm_tokens_per_image=4),
    ),
    "gemma4-e": Family(
        gemma4("gemma4_text", [LOCAL, GLOBAL, LOCAL, LOCAL, GLOBAL], num_key_value_heads=1, intermediate_size=24)
        | dict(num_kv_shared_layers=2, use_double_wide_mlp=True)
        | dict(hidden_size_per_layer_input=8, vocab_size_per_layer_input=303),
        dict(model_type="gemma4", vision_config=None, audio_config=None),
    ),
    "gemma4-moe": Family(
        gemma4("gemma4_text", [LOCAL, LOCAL, GLOBAL], attention_k_eq_v=True, num_global_key_value_heads=1)
        | dict(enable_moe_block=True, num_experts=6, top_k_experts=3, moe_intermediate_size=16),
        rewrites_config=True,
    ),
    "gemma4-unified": Family(
        gemma4("gemma4_unified_text", [LOCAL, GLOBAL], attention_k_eq_v=True, num_global_key_value_heads=1),
        dict(model_type="gemma4_unified", vision_config=None, audio_config=None),
    ),
    # The converter drops its window.
    "mistral": Family(shape("mistral", sliding_window=24), converts=False),
    "ministral3-fp8": Family(
        shape("ministral3", tie_word_embeddings=True)
        | dict(rope_parameters=yarn(rope_theta=300.0, mscale=1.0, mscale_all_dim=1.0, llama_4_scaling_beta=0.5)),
        dict(model_type="mistral3", vision_config=TOWER | dict(model_type="pixtral", head_dim=8)),
        quantization="fp8",
    ),
    "phi3": Family(
        shape("phi3", partial_rotary_factor=0.75, rope_scaling=LONGROPE, original_max_position_embeddings=100)
        | dict(sliding_window=47, rope_theta=200.0)
    ),
    "granite": Family(
        shape("granite", embedding_multiplier=3.0, residual_multiplier=0.22, attention_multiplier=0.2)
        | dict(logits_scaling=2.0, rms_norm_eps=0.1, tie_word_embeddings=True)
    ),
    "smollm3": Family(shape("smollm3", 4, intermediate_size=24, rope_theta=400.0, no_rope_layers=[1, 1, 1, 0])),
    "lfm2": Family(
        lfm2("lfm2", block_ff_dim=64, block_multiple_of=16, block_ffn_dim_multiplier=1.0, block_auto_adjust_ff_dim=True)
    ),
    "lfm2-biased": Family(lfm2("lfm2", conv_bias=True, conv_L_cache=5, block_auto_adjust_ff_dim=False), converts=False),
    "lfm2-moe": Family(lfm2("lfm2_moe", num_dense_layers=1, **EXPERTS)),
    "gpt-oss": Family(gpt_oss(), quantization="mxfp4"),
    "gpt-oss-floats": Family(gpt_oss(intermediate_size=24)),
}


def randomise(model: torch.nn.Module, adds_one: bool) -> None:
    """Every gain, bias, sink and scalar matters, and the states remember for some tens of tokens."""
    for name, weight in model.state_dict().items():
        if "A_log" in name:
            weight.normal_(-2.0, 1.0)
        elif name.endswith(("sinks", "dt_bias")):
            weight.normal_(0.0, 1.0)
        elif name.endswith("bias"):
            weight.normal_(0.0, 0.2)
        elif weight.ndim <= 1:
            weight.normal_(0.0 if adds_one and "linear_attn" not in name else 1.0, 0.2)
        elif "embed_tokens" in name or "lm_head" in name:
            weight.normal_(0.0, 0.4)
        elif model.config.model_type == "gpt_oss" and ".experts." in name:
            # Large enough to meet the activation's limit.
            weight.normal_(0.0, 4 / weight.shape[1] ** 0.5 if "gate_up" in name else 0.01)
        else:
            weight.normal_(0.0, 1.4 / weight.shape[-1] ** 0.5)


def round_to_fp8(model: torch.nn.Module, stored: Tensors) -> Json:
    """Changes the stored projections, and gives the model the values that they then stand for."""
    scale = torch.tensor(3 / 1024, dtype=torch.bfloat16)
    for name, weight in model.named_parameters():
        if "language_model.layers" in name and weight.ndim == 2:
            key = next(key for key in stored if "language" in key and key.endswith(name.partition("layers")[2]))
            stored[key] = (weight / scale.float()).to(torch.float8_e4m3fn)
            stored[f"{key}_scale_inv"] = scale.clone()
            stored[key.replace(".weight", ".activation_scale")] = scale.clone()
            weight.copy_(stored[key].float() * scale.float())
    return dict(quant_method="fp8", activation_scheme="static", weight_block_size=None)


def draw_mxfp4(model: torch.nn.Module, stored: Tensors) -> Json:
    """The same for experts, which get random codes."""
    for name, weight in model.named_parameters():
        if name.endswith(("experts.gate_up_proj", "experts.down_proj")):
            groups = (weight.shape[0], weight.shape[2], weight.shape[1] // 32)
            least = 124 if "gate_up" in name else 118
            blocks = stored[f"{name}_blocks"] = torch.randint(256, (*groups, 16), dtype=torch.uint8)
            scales = stored[f"{name}_scales"] = torch.randint(least, least + 3, groups, dtype=torch.uint8)
            del stored[name]
            weight.copy_(convert_moe_packed_tensors(blocks, scales, dtype=torch.float32))
    return dict(quant_method="mxfp4")


def make(folder: Path, family: Family) -> Json:
    config = family.wrapper | {"text_config": family.text} if family.wrapper else dict(family.text)
    loader = transformers.AutoModelForImageTextToText if family.wrapper else transformers.AutoModelForCausalLM
    model = loader.from_config(transformers.AutoConfig.for_model(**json.loads(json.dumps(config))))
    torch.manual_seed(zlib.crc32(folder.name.encode()))
    randomise(model, adds_one=family.text["model_type"].startswith(("qwen3_5", "gemma3")))
    model.to(torch.bfloat16).save_pretrained(folder)
    if not family.rewrites_config:
        config["architectures"] = [type(model).__name__]
        write_json(folder / "config.json", config)

    model = loader.from_pretrained(folder, dtype=torch.float32, attn_implementation="eager").eval()
    if family.quantization:
        stored = load_file(folder / "model.safetensors")
        quantise = round_to_fp8 if family.quantization == "fp8" else draw_mxfp4
        write_json(folder / "config.json", config | {"quantization_config": quantise(model, stored)})
        save_file({name: tensor.clone() for name, tensor in stored.items()}, folder / "model.safetensors")

    tokenizer = make_tokenizer(SPECIAL)
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    settings = dict(bos_token=SPECIAL[0], eos_token=SPECIAL[-1], tokenizer_class="PreTrainedTokenizerFast")
    write_json(folder / "tokenizer_config.json", settings | {"chat_template": CHAT_TEMPLATE})
    write_json(folder / "generation_config.json", {"eos_token_id": TOKENS["eos_token_id"]})

    def forward(tokens: torch.Tensor) -> Any:
        return model(input_ids=tokens, use_cache=False)

    return {"cases": [{"prompt": prompt} | record_case(forward, tokenizer.encode(prompt).ids) for prompt in PROMPTS]}


def convert(llama_cpp: Path, folder: Path) -> None:
    """The converter knows only published tokenizers, so it is told how to read this one."""
    sys.path[:0] = [str(llama_cpp), str(llama_cpp / "gguf-py")]
    text_model = importlib.import_module("conversion.base").TextModel
    text_model.get_vocab_base_pre = lambda *_: "gpt-2"
    for module in ("gemma", "granite", "lfm2", "llama", "mistral3", "phi", "qwen"):
        for kind in vars(importlib.import_module(f"conversion.{module}")).values():
            if isinstance(kind, type) and issubclass(kind, text_model):
                kind.set_vocab = text_model._set_vocab_gpt2  # type: ignore[attr-defined]
    file = FIXTURES.parent / "gguf" / f"{folder.name}.gguf"
    file.parent.mkdir(exist_ok=True)
    sys.argv = ["convert", str(folder), "--outtype", "bf16", "--outfile", str(file)]
    if folder.name.startswith("qwen3.5"):
        sys.argv.append("--no-mtp")
    runpy.run_path(str(llama_cpp / "convert_hf_to_gguf.py"), run_name="__main__")


@torch.no_grad()
def main(llama_cpp: Path, names: list[str]) -> None:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.set_num_threads(1)
    for name in names or FAMILIES:
        folder = FIXTURES / name
        shutil.rmtree(folder, ignore_errors=True)
        expected = {"transformers": transformers.__version__} | make(folder, FAMILIES[name])
        write_json(folder / "expected.json", expected, indent=None)
        print(f"{name}: least margin {min(min(case['margins']) for case in expected['cases'])}")
        if FAMILIES[name].converts:
            convert(llama_cpp, folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
