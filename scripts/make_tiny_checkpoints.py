#!/usr/bin/env python3
"""Make the tiny seeded checkpoints in tests/fixtures/models, and record what transformers gives for them in fp32.

usage: make_tiny_checkpoints.py [NAME...]      (needs torch and transformers 5)

expected.json of a text model holds `cases`. Each has `prompt`, `prompt_tokens`, `prompt_logprobs` (of each prompt token
but the first), `logits` (after the prompt), and the greedy `tokens` with their `logprobs` and `margins` (the gap
between the two best logits). No token is suppressed and the end token does not stop the run.

That of a Whisper model holds one such case, without `prompt`, for the samples of `signal()`. Beside it are
`language_token` and `encoder_rows`, the encoder's output at a few positions.
"""

import json
import shutil
import sys
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from safetensors.torch import load_file, save_file
from tokenizers import AddedToken, Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers.models.whisper.tokenization_whisper import LANGUAGES

Json = dict[str, Any]

FIXTURES = Path(__file__).resolve().parent.parent / "tests/fixtures/models"
TEXT_TOKENS = 300
TIMESTAMPS = 1501
NEW_TOKENS = 24
LEAST_EFFECT = 4e-4  # on the logits, of an option that a checkpoint is there to prove; tests allow half of it
PROMPTS = [
    "The ferry leaves the harbour at seven, and the gulls follow it out past the last of the red buoys.",
    "Fold four sheets together, then sew them along the crease: that makes one quire of 16 pages. "
    "A binder needs about twenty for a book, and a quiet afternoon. 本を作る。",
]
CHAT_TEMPLATE = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


@dataclass
class Checkpoint:
    config: Json
    dtype: torch.dtype = torch.float32
    # Each change to the config must move the logits, or a loader that ignored the option would pass.
    contrasts: list[Json] = field(default_factory=list)
    # False: config.json holds only the keys given, as in published files. True: as transformers 5 rewrites them.
    modern_config: bool = False
    bare_names: bool = False
    shard_bytes: int = 10**9
    languages: int = 0


def gpt(model_type: str, **options: Any) -> Json:
    return dict(model_type=model_type, n_layer=2, n_embd=48, n_head=3, n_positions=256, n_inner=80) | options


def llama(model_type: str, **options: Any) -> Json:
    shape = dict(num_hidden_layers=2, hidden_size=64, num_attention_heads=4, num_key_value_heads=2)
    return dict(model_type=model_type, intermediate_size=88, max_position_embeddings=512) | shape | options


def whisper(width: int, heads: int, encoder_layers: int, decoder_layers: int, bins: int) -> Json:
    config = dict(model_type="whisper", d_model=width, num_mel_bins=bins, activation_function="gelu")
    for side, layers in ("encoder", encoder_layers), ("decoder", decoder_layers):
        config |= {f"{side}_layers": layers, f"{side}_attention_heads": heads, f"{side}_ffn_dim": width + 24}
    return config | dict(max_source_positions=1500, max_target_positions=448, is_encoder_decoder=True)


LLAMA3 = dict(
    rope_type="llama3", factor=8.0, low_freq_factor=1.0, high_freq_factor=4.0, original_max_position_embeddings=64
)
CHECKPOINTS = {
    "gpt2": Checkpoint(gpt("gpt2", activation_function="gelu_new"), contrasts=[{"activation_function": "gelu"}]),
    "gpt2-bare": Checkpoint(
        gpt("gpt2", n_embd=32, n_head=1, n_inner=None, n_positions=160, activation_function="gelu", n_layer=1),
        contrasts=[{"activation_function": "gelu_new"}],
        bare_names=True,
    ),
    "gpt2-layer-scaled": Checkpoint(
        gpt(
            "gpt2",
            n_layer=3,
            n_embd=40,
            n_head=2,
            activation_function="relu",
            scale_attn_by_inverse_layer_idx=True,
            layer_norm_epsilon=0.01,
        ),
        torch.float16,
        [{"scale_attn_by_inverse_layer_idx": False}, {"layer_norm_epsilon": 1e-5}],
    ),
    "bigcode-mqa": Checkpoint(
        gpt("gpt_bigcode", n_embd=64, n_head=4, multi_query=True, activation_function="gelu_pytorch_tanh"),
        torch.float16,
        [{"activation_function": "gelu"}],
    ),
    "bigcode-mha": Checkpoint(gpt("gpt_bigcode", multi_query=False), torch.float16, modern_config=True),
    "llama3-sharded": Checkpoint(
        llama("llama", rope_theta=5000.0, rope_scaling=LLAMA3, tie_word_embeddings=False, rms_norm_eps=1e-5),
        torch.bfloat16,
        [{"rope_scaling": None}, {"rope_theta": 10000.0}],
        shard_bytes=80_000,
    ),
    "llama3-modern": Checkpoint(
        llama(
            "llama",
            num_attention_heads=2,
            num_key_value_heads=1,
            rope_parameters=LLAMA3 | {"rope_theta": 500.0},
            tie_word_embeddings=True,
        ),
        torch.bfloat16,
        [{"rope_parameters": {"rope_type": "default", "rope_theta": 500.0}}],
        modern_config=True,
    ),
    "llama-bias-linear": Checkpoint(
        llama(
            "llama",
            hidden_size=72,
            num_attention_heads=3,
            num_key_value_heads=3,
            intermediate_size=50,
            attention_bias=True,
            mlp_bias=True,
            rope_scaling={"type": "linear", "factor": 4.0},
            rms_norm_eps=0.01,
        ),
        torch.float16,
        [{"rope_scaling": None}, {"attention_bias": False}, {"mlp_bias": False}, {"rms_norm_eps": 1e-6}],
    ),
    "qwen2": Checkpoint(
        llama("qwen2", rope_theta=1e6, tie_word_embeddings=True, sliding_window=16, use_sliding_window=False),
        torch.float16,
        [{"rope_theta": 10000.0}],
    ),
    "qwen3": Checkpoint(
        llama("qwen3", hidden_size=40, head_dim=32, rope_parameters={"rope_type": "default", "rope_theta": 1e6}),
        torch.bfloat16,
        [{"rope_parameters": {"rope_type": "default", "rope_theta": 1e4}}],
        modern_config=True,
    ),
    "whisper-80": Checkpoint(whisper(32, 2, 2, 2, bins=80), torch.float16, languages=99),
    "whisper-128": Checkpoint(whisper(32, 1, 3, 1, bins=128), torch.float16, languages=100, modern_config=True),
    "whisper-en": Checkpoint(whisper(40, 2, 1, 2, bins=80), torch.float16),
}


def write_json(path: Path, value: Json, indent: int | None = 2) -> None:
    separators = None if indent else (",", ":")
    path.write_text(json.dumps(value, indent=indent, separators=separators, ensure_ascii=False) + "\n")


def rounded(values: torch.Tensor) -> list[float]:
    return [round(value, 6) for value in values.tolist()]


def signal() -> np.ndarray:
    """Three seconds at 16 kHz: a rising tone, and a steady one that swells three times a second."""
    t = np.arange(48000) / 16000
    rising = 0.4 * np.sin(2 * np.pi * (200 * t + 600 * t * t))
    swelling = 0.2 * np.sin(2 * np.pi * 3 * t) * np.sin(2 * np.pi * 1000 * t)
    return (rising + swelling).astype(np.float32)


def make_tokenizer(special: list[str]) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=TEXT_TOKENS, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator(PROMPTS, trainer)
    tokenizer.add_special_tokens(special)
    return tokenizer


def randomise(model: torch.nn.Module) -> None:
    """transformers starts with unit gains, zero biases and weights so small that most mistakes would not show."""
    for name, weight in model.named_parameters():
        if weight.ndim == 1:
            weight.normal_(0.0 if name.endswith("bias") else 1.0, 0.2)
        elif any(word in name for word in ("embed_positions", "wpe")):
            weight.normal_(0.0, 0.8)
        elif any(word in name for word in ("embed_tokens", "wte", "lm_head")):
            weight.normal_(0.0, 0.4)
        else:
            inputs = weight.shape[0] if model.config.model_type == "gpt2" else weight[0].numel()
            weight.normal_(0.0, 1.4 / inputs**0.5)


def model_class(config: Json) -> Any:
    speech = config["model_type"] == "whisper"
    return transformers.AutoModelForSpeechSeq2Seq if speech else transformers.AutoModelForCausalLM


def to_transformers(config: Json) -> Any:
    return transformers.AutoConfig.for_model(**json.loads(json.dumps(config)))  # a copy: it edits what it is given


def save_weights(folder: Path, checkpoint: Checkpoint, config: Json) -> None:
    model = model_class(config).from_config(to_transformers(config))
    torch.manual_seed(zlib.crc32(folder.name.encode()))
    randomise(model)
    model.to(checkpoint.dtype).save_pretrained(folder, max_shard_size=checkpoint.shard_bytes)
    if not checkpoint.modern_config:
        write_json(folder / "config.json", {"architectures": [type(model).__name__]} | config)
    if checkpoint.bare_names:
        # Like the published GPT-2, which also holds each layer's causal mask.
        file = folder / "model.safetensors"
        tensors = {name.removeprefix("transformer."): tensor for name, tensor in load_file(file).items()}
        positions = config["n_positions"]
        tensors |= {f"h.{n}.attn.bias": torch.ones(1, 1, positions, positions).tril() for n in range(config["n_layer"])}
        save_file(tensors, file, {"format": "pt"})


def load(folder: Path, change: Json | None = None) -> Any:
    config = json.loads((folder / "config.json").read_text()) | (change or {})
    # The eager attention is the one that honours every option.
    options = dict(config=to_transformers(config), dtype=torch.float32, attn_implementation="eager")
    return model_class(config).from_pretrained(folder, **options).eval()


def record_case(forward: Any, prompt: list[int]) -> Json:
    tokens = list(prompt)
    for _ in range(NEW_TOKENS):
        logits = forward(torch.tensor([tokens])).logits[0]
        tokens.append(int(logits[-1].argmax()))
    logprobs = logits.log_softmax(-1).gather(-1, torch.tensor(tokens[1:])[:, None]).flatten()
    last = len(prompt) - 1
    best = logits[last:].topk(2).values
    return {
        "prompt_tokens": prompt,
        "prompt_logprobs": rounded(logprobs[:last]),
        "logits": rounded(logits[last]),
        "tokens": tokens[len(prompt) :],
        "logprobs": rounded(logprobs[last:]),
        "margins": rounded(best[:, 0] - best[:, 1]),
    }


def make_text(folder: Path, checkpoint: Checkpoint) -> Json:
    chats = not checkpoint.config["model_type"].startswith("gpt")
    special = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"] if chats else ["<|endoftext|>"]
    tokenizer = make_tokenizer(special)
    ends = {"bos_token_id": TEXT_TOKENS, "eos_token_id": tokenizer.token_to_id(special[-1])}
    # Qwen's tables have more rows than its tokenizer has tokens.
    vocabulary = 320 if checkpoint.config["model_type"].startswith("qwen") else tokenizer.get_vocab_size()
    save_weights(folder, checkpoint, checkpoint.config | ends | {"vocab_size": vocabulary})
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    template = {"chat_template": CHAT_TEMPLATE} if chats else {}
    write_json(folder / "tokenizer_config.json", {"bos_token": special[0], "eos_token": special[-1]} | template)
    write_json(folder / "generation_config.json", ends)

    model = load(folder)
    cases = [{"prompt": prompt} | record_case(model, tokenizer.encode(prompt).ids) for prompt in PROMPTS]
    for change in checkpoint.contrasts:
        logits = load(folder, change)(torch.tensor([cases[0]["prompt_tokens"]])).logits[0, -1]
        effect = float((logits - torch.tensor(cases[0]["logits"])).abs().max())
        assert effect > LEAST_EFFECT, f"{folder.name}: {change} moves the logits by only {effect}"
    return {"cases": cases}


def whisper_generation_config(tokenizer: Tokenizer, languages: list[str]) -> Json:
    def token(name: str) -> int:
        return tokenizer.token_to_id(f"<|{name}|>")

    end, start = token("endoftext"), token("startoftranscript")
    config: Json = {
        "bos_token_id": end,
        "eos_token_id": end,
        "pad_token_id": end,
        "decoder_start_token_id": start,
        "begin_suppress_tokens": [tokenizer.token_to_id("Ġ"), end],
        "suppress_tokens": [1, 2, 7, start, *range(token("translate"), token("notimestamps"))],
        "is_multilingual": bool(languages),
        "max_initial_timestamp_index": 50,
        "max_length": 448,
        "no_timestamps_token_id": token("notimestamps"),
        "prev_sot_token_id": token("startofprev"),
        "alignment_heads": [[0, 0]],
    }
    if languages:
        config["lang_to_id"] = {f"<|{code}|>": token(code) for code in languages}
        config["task_to_id"] = {task: token(task) for task in ("transcribe", "translate")}
    return config


def make_speech(folder: Path, checkpoint: Checkpoint) -> Json:
    # English-only models keep the language tokens in their vocabulary, unused.
    codes = list(LANGUAGES)[: checkpoint.languages or 99]
    silence = "nospeech" if checkpoint.languages == 100 else "nocaptions"
    controls = ["translate", "transcribe", "startoflm", "startofprev", silence, "notimestamps"]
    tokenizer = make_tokenizer([f"<|{name}|>" for name in ["endoftext", "startoftranscript", *codes, *controls]])
    vocabulary = tokenizer.get_vocab_size() + TIMESTAMPS
    if checkpoint.modern_config:  # older tokenizer files leave the timestamps out
        tokenizer.add_tokens([AddedToken(f"<|{n * 0.02:.2f}|>", normalized=False) for n in range(TIMESTAMPS)])
    generation = whisper_generation_config(tokenizer, codes[: checkpoint.languages])
    ids = {key: generation[key] for key in ("bos_token_id", "eos_token_id", "pad_token_id", "decoder_start_token_id")}
    save_weights(folder, checkpoint, checkpoint.config | ids | {"vocab_size": vocabulary})
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    write_json(folder / "generation_config.json", generation, indent=None)
    extractor = transformers.WhisperFeatureExtractor(feature_size=checkpoint.config["num_mel_bins"])
    extractor.save_pretrained(folder)

    model = load(folder)
    encoded = model.model.encoder(extractor(signal(), sampling_rate=16000, return_tensors="pt").input_features)

    def forward(tokens: torch.Tensor) -> Any:
        return model(encoder_outputs=encoded, decoder_input_ids=tokens)

    prompt, language = [generation["decoder_start_token_id"]], None
    if checkpoint.languages:
        logits = forward(torch.tensor([prompt])).logits[0, -1]
        language = max(generation["lang_to_id"].values(), key=lambda token: float(logits[token]))
        prompt += [language, generation["task_to_id"]["transcribe"]]
    prompt.append(generation["no_timestamps_token_id"])
    earlier_text = [generation["prev_sot_token_id"], *tokenizer.encode(PROMPTS[0]).ids]
    return {
        "language_token": language,
        "encoder_rows": {row: rounded(encoded.last_hidden_state[0, row]) for row in (0, 1, 75, 149, 1499)},
        "cases": [record_case(forward, earlier_text + prompt)],
    }


@torch.no_grad()
def main(names: list[str]) -> None:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.set_num_threads(1)
    for name in names or CHECKPOINTS:
        checkpoint, folder = CHECKPOINTS[name], FIXTURES / name
        shutil.rmtree(folder, ignore_errors=True)
        make = make_speech if checkpoint.config["model_type"] == "whisper" else make_text
        expected = {"transformers": transformers.__version__} | make(folder, checkpoint)
        write_json(folder / "expected.json", expected, indent=None)
        least_margin = min(min(case["margins"]) for case in expected["cases"])
        print(f"{name}: {sum(file.stat().st_size for file in folder.iterdir())} bytes, least margin {least_margin}")


if __name__ == "__main__":
    main(sys.argv[1:])
