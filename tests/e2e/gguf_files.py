"""Writes GGUF files with the `gguf` package, which also maps the tensors' names and decodes their blocks."""

import json
from dataclasses import dataclass

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type
from harness import TINY_MODELS

ARCHITECTURES = {"llama": "llama", "qwen2": "qwen2", "qwen3": "qwen3", "gpt2": "gpt2", "gpt_bigcode": "starcoder"}
TEMPLATE = "{% for m in messages %}{{ bos_token }}{{ m.role }}: {{ m.content }}{{ eos_token }}{% endfor %}"


@dataclass
class Model:
    architecture: str
    metadata: dict  # "{arch}" in a key stands for the architecture
    tensors: dict  # each is floats, or (bytes, type)

    def write(self, path, **options):
        writer = gguf.GGUFWriter(path, self.architecture, **options)
        for key, value in self.metadata.items():
            kind = gguf.GGUFValueType.get_type(value)
            writer.add_key_value(key.format(arch=self.architecture), value, kind)
        for name, tensor in self.tensors.items():
            data, kind = tensor if isinstance(tensor, tuple) else (tensor, None)
            writer.add_tensor(name, np.ascontiguousarray(data), raw_dtype=kind)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        return path

    def decoded(self):
        floats = {k: gguf.dequantize(*v) if isinstance(v, tuple) else v for k, v in self.tensors.items()}
        return Model(self.architecture, self.metadata, floats)


def read_safetensors(folder):
    tensors = {}
    for path in folder.glob("*.safetensors"):
        data = path.read_bytes()
        start = 8 + int.from_bytes(data[:8], "little")
        for name, info in json.loads(data[8:start]).items():
            if name != "__metadata__" and info["dtype"] in ("F32", "F16", "BF16"):
                stored = np.frombuffer(data[start:][slice(*info["data_offsets"])], np.uint8)
                tensors[name] = gguf.dequantize(stored, Type[info["dtype"]]).reshape(info["shape"])
    return tensors


def tokenizer_metadata(folder, size):
    file = json.loads((folder / "tokenizer.json").read_text())
    tokens = {number: (spelling, 1) for spelling, number in file["model"]["vocab"].items()}
    tokens |= {added["id"]: (added["content"], 3) for added in file["added_tokens"]}
    listed = [tokens.get(number, (f"[PAD{number}]", 5)) for number in range(size)]
    return {
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": "gpt-2",
        "tokenizer.ggml.tokens": [spelling for spelling, _ in listed],
        "tokenizer.ggml.token_type": [kind for _, kind in listed],
        "tokenizer.ggml.merges": [" ".join(merge) for merge in file["model"]["merges"]],
        "tokenizer.ggml.bos_token_id": 300,
        "tokenizer.ggml.eos_token_id": max(tokens),
        "tokenizer.chat_template": TEMPLATE,
    }


def llama3_factors(rope, head_size, theta):
    turns = rope["original_max_position_embeddings"] / (2 * np.pi * theta ** (np.arange(0, head_size, 2) / head_size))
    kept = np.clip((turns - rope["low_freq_factor"]) / (rope["high_freq_factor"] - rope["low_freq_factor"]), 0, 1)
    return (1 / ((1 - kept) / rope["factor"] + kept)).astype(np.float32)


def converted(name):
    """One of the tiny checkpoints, laid out as llama.cpp's converter would."""
    folder = TINY_MODELS / name
    config = json.loads((folder / "config.json").read_text())
    architecture = ARCHITECTURES[config["model_type"]]
    layers = config.get("num_hidden_layers") or config["n_layer"]
    width = config.get("hidden_size") or config["n_embd"]
    heads = config.get("num_attention_heads") or config["n_head"]
    head_size = config.get("head_dim") or width // heads
    metadata = tokenizer_metadata(folder, config["vocab_size"]) | {
        "{arch}.block_count": layers,
        "{arch}.embedding_length": width,
        "{arch}.context_length": config.get("max_position_embeddings") or config["n_positions"],
        "{arch}.feed_forward_length": config.get("intermediate_size") or config["n_inner"],
        "{arch}.attention.head_count": heads,
        "{arch}.attention.head_count_kv": config.get(
            "num_key_value_heads", 1 if architecture == "starcoder" else heads
        ),
        "{arch}.attention.key_length": head_size,
        "{arch}.attention.layer_norm_rms_epsilon": config.get("rms_norm_eps", 1e-6),
        "{arch}.attention.layer_norm_epsilon": config.get("layer_norm_epsilon", 1e-5),
    }
    tensors = {}
    rope = config.get("rope_scaling") or config.get("rope_parameters") or {}
    theta = metadata["{arch}.rope.freq_base"] = float(rope.get("rope_theta") or config.get("rope_theta", 10000))
    if rope.get("type") == "linear":
        metadata |= {"{arch}.rope.scaling.type": "linear", "{arch}.rope.scaling.factor": rope["factor"]}
    if rope.get("rope_type") == "llama3":
        tensors["rope_freqs.weight"] = llama3_factors(rope, head_size, theta)

    known = next(key for key, spelling in gguf.MODEL_ARCH_NAMES.items() if spelling == architecture)
    names = gguf.get_tensor_name_map(known, layers)
    for source, values in read_safetensors(folder).items():
        if architecture == "llama" and (".q_proj." in source or ".k_proj." in source):
            values = values.reshape(-1, 2, head_size // 2, *values.shape[1:]).swapaxes(1, 2).reshape(values.shape)
        if architecture == "gpt2" and ".c_" in source:
            values = values.T
        if target := names.get_name(source, try_suffixes=(".weight", ".bias")):
            tensors[target] = values
    return Model(architecture, metadata, tensors)


def random_blocks(kind, rows, columns, random):
    """Random bytes, but only blocks whose values are of a usual size."""
    block_values, block_bytes = gguf.GGML_QUANT_SIZES[kind]
    pool = random.integers(0, 256, (400_000 // block_values * 16, block_bytes), dtype=np.uint8)
    if kind == Type.NVFP4:
        pool[:, :4] %= 32
    with np.errstate(all="ignore"):
        sizes = np.sqrt(np.mean(gguf.dequantize(pool, kind) ** 2, axis=1))
    usual = pool[(sizes > 0.02) & (sizes < 0.2)]
    return usual[random.integers(0, len(usual), rows * columns // block_values)].reshape(rows, -1), kind


def quantised(kind_of):
    """A Llama of one layer. kind_of(name) gives each matrix's type."""
    random = np.random.default_rng(0)
    width, vocabulary = 256, 303
    shapes = {"token_embd": vocabulary, "blk.0.attn_q": width, "blk.0.attn_k": 64, "blk.0.attn_v": 64}
    shapes |= {f"blk.0.{name}": width for name in ("attn_output", "ffn_gate", "ffn_up", "ffn_down")}
    pools = {kind: random_blocks(kind, 2000, width, random)[0] for kind in sorted({kind_of(name) for name in shapes})}
    tensors = {
        f"{name}.weight": (random.permutation(pools[kind_of(name)])[:rows], kind_of(name))
        for name, rows in shapes.items()
    }
    for name in ("output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"):
        tensors[f"{name}.weight"] = random.uniform(-1, 1, width).astype(np.float32)
    metadata = tokenizer_metadata(TINY_MODELS / "qwen3", vocabulary) | {
        "{arch}.block_count": 1,
        "{arch}.embedding_length": width,
        "{arch}.context_length": 256,
        "{arch}.feed_forward_length": width,
        "{arch}.attention.head_count": 8,
        "{arch}.attention.head_count_kv": 2,
        "{arch}.attention.layer_norm_rms_epsilon": 1e-5,
    }
    return Model("llama", metadata, tensors)
