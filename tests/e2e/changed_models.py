"""Copies of the tiny checkpoints in which something is different."""

import json
import shutil

import numpy
from harness import TINY_MODELS


def change_json(path, change):
    """The file gets these members too, or becomes what a function makes of it, or with None is removed."""
    if change is None:
        path.unlink()
        return
    value = json.loads(path.read_text()) if path.exists() else {}
    path.write_text(json.dumps(change(value) if callable(change) else value | change))


def changed_copy(source, folder, change, file="config.json"):
    change_json(shutil.copytree(source, folder) / file, change)
    return folder


def with_context(folder, tokens):
    """The tiny Qwen2 with a context of that length."""
    return changed_copy(TINY_MODELS / "qwen2", folder, {"max_position_embeddings": tokens})


def widened(folder, seed, width):
    """The tiny Qwen3 with feed-forward layers of another width, and seeded weights."""
    shutil.copytree(TINY_MODELS / "qwen3", folder)
    config = json.loads((folder / "config.json").read_text())
    stored = (folder / "model.safetensors").read_bytes()
    header = json.loads(stored[8 : 8 + int.from_bytes(stored[:8], "little")])
    header.pop("__metadata__", None)
    generator, pieces, size = numpy.random.default_rng(seed), [], 0
    for name, entry in header.items():
        shape = [width if ".mlp." in name and side == config["intermediate_size"] else side for side in entry["shape"]]
        pieces.append(((generator.random(shape, numpy.float32) - 0.5) / 8 + ("norm" in name)).tobytes())
        entry |= {"dtype": "F32", "shape": shape, "data_offsets": [size, size + len(pieces[-1])]}
        size += len(pieces[-1])
    text = json.dumps(header).encode()
    (folder / "model.safetensors").write_bytes(b"".join([len(text).to_bytes(8, "little"), text, *pieces]))
    (folder / "config.json").write_text(json.dumps(config | {"intermediate_size": width}))
    return folder
