#!/usr/bin/env python3
"""Make the tiny seeded checkpoints in tests/fixtures/embedding, and record what sentence-transformers gives in fp32.

usage: make_embedding_checkpoints.py      (needs torch and sentence-transformers 6)

expected.json of an embedding model holds `texts` with their `tokens` and `vectors`, and `prompted`, the first text's
vector under each named prompt. That of a reranker holds a `query`, and `documents` with their `tokens` and `scores`.
`limit` is the most tokens that the model takes. The last text or document is longer, and the reference cuts it.

It also records the vectors of one real model, in tests/fixtures/references.
"""

import json
import shutil
import string
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors.torch import save_file
from sentence_transformers import CrossEncoder, SentenceTransformer
from sentence_transformers.sentence_transformer import modules
from tokenizers import Tokenizer, models, pre_tokenizers, processors

Json = dict[str, Any]

FIXTURES = Path(__file__).resolve().parent.parent / "tests/fixtures/embedding"
REAL_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
IN_FP32 = {"dtype": torch.float32}
WORDS = ["the", "and", "ferry", "leaves", "at", "seven", "of", "a", "quire", "query", "sheets", "book", "harbour"]
QUERY = "When does the Ferry leave?"
# Model-written. The fourth spells special tokens, of which RoBERTa's padding has a position of its own.
TEXTS = [
    "The Ferry leaves the harbour at seven.",
    "",
    "Fold four sheets together, then sew them along the crease: that makes one quire of a book.",
    "Caf\u00e9 <pad> and [SEP] \u672c",
    "Gulls follow the ferry out past the last of the red buoys, and turn back at the lighthouse. " * 4,
]


def write_json(path: Path, value: Any) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value, separators=(",", ":")) + "\n")


def seeded(module: torch.nn.Module) -> dict[str, torch.Tensor]:
    """Gains and biases are random too, so that none can be left out unnoticed. All are stored as halves."""
    tensors = {}
    for name, tensor in module.state_dict().items():
        noise = torch.randn(tensor.shape)
        if tensor.dim() == 2:
            tensors[name] = noise * (0.5 if "embed" in name else 1.2 / tensor.shape[1] ** 0.5)
        else:
            tensors[name] = noise * 0.2 + ("norm.weight" in name.lower())
    return {name: tensor.half() for name, tensor in tensors.items()}


def write_model(folder: Path, kind: str, config: Json, rename: Callable[[str], str] = str) -> None:
    model_class = getattr(transformers, kind)
    tensors = seeded(model_class(model_class.config_class(**config)))
    save_file(
        {rename(name): tensor for name, tensor in tensors.items()}, folder / "model.safetensors", {"format": "pt"}
    )
    named = {"model_type": model_class.config_class.model_type, "architectures": [kind]}
    write_json(folder / "config.json", named | config)


def encoder_config(vocabulary: int, width: int, heads: int, **options: Any) -> Json:
    shape = dict(hidden_size=width, num_attention_heads=heads, num_hidden_layers=2, intermediate_size=72)
    return shape | dict(vocab_size=vocabulary, max_position_embeddings=130) | options


def write_word_pieces(folder: Path, lower_case: bool) -> int:
    letters = string.ascii_letters + string.punctuation
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *(f"##{one}" for one in string.ascii_lowercase)]
    pieces += [word for word in WORDS if word not in pieces]
    (folder / "vocab.txt").write_text("\n".join(pieces) + "\n")
    settings = {"tokenizer_class": "BertTokenizer", "do_lower_case": lower_case, "model_max_length": 120}
    write_json(folder / "tokenizer_config.json", settings)
    return len(pieces)


def write_tokenizer(folder: Path, tokenizer: Tokenizer, **settings: Any) -> int:
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    write_json(folder / "tokenizer_config.json", {"tokenizer_class": "PreTrainedTokenizerFast"} | settings)
    return tokenizer.get_vocab_size()


def write_unigrams(folder: Path) -> int:
    specials = ["<s>", "<pad>", "</s>", "<unk>"]
    pieces = [(piece, 0.0) for piece in specials] + [(piece, -5.0) for piece in "\u2581.,:?" + string.ascii_letters]
    tokenizer = Tokenizer(models.Unigram(pieces + [(f"\u2581{word}", -3.0) for word in WORDS], unk_id=3))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    tokenizer.add_special_tokens(specials)
    tokenizer.post_processor = processors.TemplateProcessing(
        single="<s> $A </s>", pair="<s> $A </s> </s> $B </s>", special_tokens=[("<s>", 0), ("</s>", 2)]
    )
    return write_tokenizer(folder, tokenizer, pad_token="<pad>", eos_token="</s>", model_max_length=128)


def write_bytes_with_end_token(folder: Path) -> int:
    """As Qwen3-Embedding's, whose post-processor ends each text with a token."""
    end = "<|endoftext|>"
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({letter: index for index, letter in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.add_special_tokens([end])
    template = processors.TemplateProcessing(single=f"$A {end}", special_tokens=[(end, len(alphabet))])
    tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), template])
    return write_tokenizer(folder, tokenizer, pad_token=end, model_max_length=131072)


def write_older_modules(folder: Path, pooling: Json, *after: str) -> None:
    """As releases before 5 wrote them."""
    listed = [
        dict(idx=index, name=str(index), path=f"{index}_{kind}" if index else "")
        | {"type": f"sentence_transformers.models.{kind}"}
        for index, kind in enumerate(["Transformer", "Pooling", *after])
    ]
    write_json(folder / "modules.json", listed)
    write_json(folder / "1_Pooling/config.json", {"pooling_mode_mean_tokens": False} | pooling)


def save_again(model: SentenceTransformer | CrossEncoder, folder: Path) -> None:
    """Adds the files that the installed release writes, and keeps the smaller weights and the tokenizer."""
    saved = folder / "saved"
    model.save(str(saved), create_model_card=False)
    for path in saved.rglob("*.json"):
        if not (target := folder / path.relative_to(saved)).exists():
            write_json(target, json.loads(path.read_text()))
    shutil.rmtree(saved)


def bert_mean(folder: Path) -> None:
    write_model(folder, "BertModel", encoder_config(write_word_pieces(folder, lower_case=True), 64, 2))
    pooling = {"word_embedding_dimension": 64, "pooling_mode_mean_tokens": True, "include_prompt": False}
    write_older_modules(folder, pooling, "Normalize")
    write_json(folder / "sentence_bert_config.json", {"max_seq_length": 100, "do_lower_case": False})
    write_json(folder / "config_sentence_transformers.json", {"prompts": {"query": "query: ", "passage": "a book: "}})


def bert_cls(folder: Path) -> None:
    """With a Dense module as in LaBSE, TensorFlow's names, and a tokenizer that does not lower the case itself."""

    def older_name(name: str) -> str:
        return "bert." + name.replace("LayerNorm.weight", "LayerNorm.gamma").replace("LayerNorm.bias", "LayerNorm.beta")

    config = encoder_config(write_word_pieces(folder, lower_case=False), 52, 2, hidden_act="relu", layer_norm_eps=0.05)
    write_model(folder, "BertModel", config, older_name)
    write_older_modules(folder, {"word_embedding_dimension": 52, "pooling_mode_cls_token": True}, "Dense", "Normalize")
    dense = dict(in_features=52, out_features=20, bias=True, activation_function="torch.nn.modules.activation.Tanh")
    write_json(folder / "2_Dense/config.json", dense)
    save_file(seeded(modules.Dense(52, 20)), folder / "2_Dense/model.safetensors", {"format": "pt"})
    write_json(folder / "sentence_bert_config.json", {"max_seq_length": 90, "do_lower_case": True})


def xlmr_joined(folder: Path) -> None:
    """Joins the other modes of pooling, has a default prompt, and does not normalise."""
    write_model(folder, "XLMRobertaModel", encoder_config(write_unigrams(folder), 32, 2, type_vocab_size=1))
    pooling = modules.Pooling(32, ("weightedmean", "max", "lasttoken", "mean_sqrt_len_tokens"))
    chain = [modules.Transformer(str(folder)), pooling]
    prompts = {"query": "query: ", "document": "the book: "}
    save_again(SentenceTransformer(modules=chain, prompts=prompts, default_prompt_name="document"), folder)


def qwen3_last_token(folder: Path) -> None:
    """As Qwen3-Embedding-8B, it calls itself a language model with a head of its own, and is saved without one."""
    heads = dict(num_attention_heads=2, num_key_value_heads=1, head_dim=32)
    config = encoder_config(write_bytes_with_end_token(folder), 48, 2, tie_word_embeddings=False) | heads
    config |= {"max_position_embeddings": 300}
    write_model(folder, "Qwen3Model", config)
    write_json(folder / "config.json", {"model_type": "qwen3", "architectures": ["Qwen3ForCausalLM"]} | config)
    write_older_modules(folder, {"word_embedding_dimension": 48, "pooling_mode_lasttoken": True}, "Normalize")
    prompts = {"query": "Instruct: find the passage\nQuery:", "document": ""}
    write_json(folder / "config_sentence_transformers.json", {"prompts": prompts, "default_prompt_name": None})


def bert_reranker(folder: Path) -> None:
    config = encoder_config(write_word_pieces(folder, lower_case=True), 48, 3, id2label={"0": "LABEL_0"})
    config |= {"sbert_ce_default_activation_function": "torch.nn.modules.linear.Identity"}
    write_model(folder, "BertForSequenceClassification", config)


def xlmr_reranker(folder: Path) -> None:
    config = encoder_config(write_unigrams(folder), 32, 1, type_vocab_size=1, id2label={"0": "LABEL_0"})
    write_model(folder, "XLMRobertaForSequenceClassification", config)
    save_again(CrossEncoder(str(folder)), folder)


def rounded(values: Any) -> list[float]:
    return [float(f"{value:.7g}") for value in values]


def record_vectors(folder: Path) -> Json:
    model = SentenceTransformer(str(folder), model_kwargs=IN_FP32)
    prompt = model.prompts.get(model.default_prompt_name) or ""
    return {
        "limit": model.max_seq_length,
        "texts": TEXTS,
        "tokens": [model.tokenizer(prompt + text)["input_ids"] for text in TEXTS],
        "vectors": [rounded(model.encode(text)) for text in TEXTS],
        "prompted": {
            name: rounded(model.encode(TEXTS[0], prompt_name=name)) for name, text in model.prompts.items() if text
        },
    }


def record_scores(folder: Path) -> Json:
    model = CrossEncoder(str(folder), model_kwargs=IN_FP32)
    return {
        "limit": model.max_seq_length,
        "query": QUERY,
        "documents": TEXTS,
        "tokens": model.tokenizer([QUERY] * len(TEXTS), TEXTS)["input_ids"],
        "scores": rounded(model.predict([(QUERY, text) for text in TEXTS], batch_size=1)),
    }


def record_real_model() -> None:
    texts = [*TEXTS, QUERY, "?", "NO WAY", " ".join(TEXTS) * 3]
    vectors = [[round(float(value), 5) for value in vector] for vector in SentenceTransformer(REAL_MODEL).encode(texts)]
    path = FIXTURES.parent / "references" / f"{REAL_MODEL.partition('/')[2]}.json"
    write_json(path, {"model": REAL_MODEL, "texts": texts, "vectors": vectors})


def main() -> None:
    for make in bert_mean, bert_cls, xlmr_joined, qwen3_last_token, bert_reranker, xlmr_reranker:
        folder = FIXTURES / make.__name__.replace("_", "-")
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        torch.manual_seed(zlib.crc32(folder.name.encode()))
        make(folder)
        record = record_scores if folder.name.endswith("reranker") else record_vectors
        write_json(folder / "expected.json", record(folder))
    record_real_model()


if __name__ == "__main__":
    main()
