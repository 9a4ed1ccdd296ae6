"""Engines that turn texts into vectors: servers of the OpenAI API, and libraries in this process."""

import base64
import json
import os
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benches.harness.servers import Server

Embed = Callable[[list[str]], np.ndarray]


def over_http(server: Server, truncate: bool = False) -> Embed:
    """One request for all texts, in base64 as the OpenAI SDK asks for it."""

    def embed(texts: list[str]) -> np.ndarray:
        reply = server.ask("/v1/embeddings", {"input": texts, "encoding_format": "base64", "truncate": truncate})
        return np.stack([np.frombuffer(base64.b64decode(item["embedding"]), np.float32) for item in reply["data"]])

    return embed


def sentence_transformers(folder: Path, batch: int, precision: str = "float32") -> Embed:
    """It sorts texts by length itself."""
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(str(folder), device="cpu", model_kwargs={"dtype": precision})
    return lambda texts: model.encode(texts, batch_size=batch)


def onnx_runtime(folder: Path, graph: Path, threads: int, batch: int) -> Embed:
    """For a model with mean pooling. Batches are sorted by their count of tokens, so there is little padding."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])

    def embed(texts: list[str]) -> np.ndarray:
        tokens = [encoding.ids for encoding in tokenizer.encode_batch_fast(texts)]
        order = np.argsort([-len(ids) for ids in tokens])
        pooled = []
        for first in range(0, len(order), batch):
            chosen = [tokens[index] for index in order[first : first + batch]]
            ids = np.zeros((len(chosen), len(chosen[0])), np.int64)
            mask = np.zeros_like(ids)
            for row, some in enumerate(chosen):
                ids[row, : len(some)] = some
                mask[row, : len(some)] = 1
            states = session.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids})[0]
            pooled.append((mask[:, None, :].astype(np.float32) @ states)[:, 0])
        vectors = np.concatenate(pooled)[np.argsort(order)]
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    return embed


def fuse_and_quantize(graph: Path, folder: Path, target: Path) -> Path:
    """ONNX Runtime's own recipe for BERT: fuse attention, norms and GELU, then round the weights to int8."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnx
    from onnxruntime.quantization import quantize_dynamic
    from onnxruntime.transformers.optimizer import optimize_model

    if not target.exists():
        config = json.loads((folder / "config.json").read_text())
        fused = optimize_model(str(graph), "bert", config["num_attention_heads"], config["hidden_size"])
        options = {"DefaultTensorType": onnx.TensorProto.FLOAT}
        quantize_dynamic(fused.model, target, per_channel=True, extra_options=options)
    return target


def write_bert_gguf(folder: Path, target: Path, quantized: bool) -> Path:
    """A BERT with WordPiece and mean pooling, as llama.cpp reads it, in Q8_0 or in F16."""
    import gguf
    from safetensors.numpy import load_file

    if target.exists():
        return target
    config = json.loads((folder / "config.json").read_text())
    writer = gguf.GGUFWriter(target, "bert")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_layer_norm_eps(config["layer_norm_eps"])
    writer.add_causal_attention(False)
    writer.add_pooling_type(gguf.PoolingType.MEAN)
    writer.add_tokenizer_model("bert")
    writer.add_token_type_count(config["type_vocab_size"])
    # llama.cpp marks the pieces that start a word, where WordPiece marks the others.
    pieces = (folder / "vocab.txt").read_text().removesuffix("\n").split("\n")
    is_special = [len(piece) > 2 and piece.startswith("[") and piece.endswith("]") for piece in pieces]
    marked = [piece[2:] if piece.startswith("##") else "\u2581" + piece for piece in pieces]
    writer.add_token_list([pieces[index] if special else marked[index] for index, special in enumerate(is_special)])
    writer.add_token_types([gguf.TokenType.CONTROL if special else gguf.TokenType.NORMAL for special in is_special])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.BERT, config["num_hidden_layers"])
    matrix_type = gguf.GGMLQuantizationType.Q8_0 if quantized else gguf.GGMLQuantizationType.F16
    for name, tensor in load_file(folder / "model.safetensors").items():
        if name.startswith("pooler.") or name.endswith("position_ids"):
            continue
        kind = matrix_type if tensor.ndim == 2 and name.startswith("encoder.") else gguf.GGMLQuantizationType.F32
        stem, _, part = name.rpartition(".")
        writer.add_tensor(f"{names[stem]}.{part}", gguf.quantize(tensor, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return target
