"""A seeded checkpoint's folder: its config, a generated tokenizer and its weights."""

import json
import string
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

from benches.board_check.deadline import Deadline
from benches.board_check.weights import Tensor, write_weights


class Shape(Protocol):
    """The sizes of a model, and the files that follow from them."""

    @property
    def name(self) -> str: ...

    def config(self) -> dict[str, Any]: ...

    def tokenizer(self) -> dict[str, Any]: ...

    def tensors(self) -> list[Tensor]: ...

    def products(self) -> int:
        """The multiplications in a unit of its work, by which one shape's time is foreseen from another's."""


def byte_spellings() -> list[str]:
    """How a byte-level tokenizer spells the 256 bytes: as themselves where printable, and otherwise from U+0100 on."""
    printable = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
    return [chr(code) for code in [*printable, *range(0x100, 0x200 - len(printable))]]


def byte_level_tokenizer(ordinary_tokens: int, special: Sequence[str]) -> dict[str, Any]:
    """The bytes, pairs of letters, numbered words up to that many tokens, and then the special tokens."""
    # Loading calibrates on a passage of English, which would take twice as long with a token for each letter.
    merges = [[first, second] for first in "Ġ" + string.ascii_lowercase for second in string.ascii_lowercase]
    spellings = byte_spellings() + [first + second for first, second in merges]
    spellings += [f"Ġw{token}" for token in range(len(spellings), ordinary_tokens)]
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "use_regex": True}
    return {
        "added_tokens": [
            {"id": token, "content": f"<|{name}|>", "special": True, "normalized": False}
            for token, name in enumerate(special, ordinary_tokens)
        ],
        "pre_tokenizer": byte_level,
        "decoder": byte_level,
        "model": {"type": "BPE", "vocab": {text: token for token, text in enumerate(spellings)}, "merges": merges},
    }


def write_config(shape: Shape, scratch: Path) -> Path:
    """The config alone is enough for `quire inspect`."""
    folder = scratch / shape.name
    folder.mkdir(exist_ok=True)
    path = folder / "config.json"
    path.write_text(json.dumps(shape.config()))
    return path


def write_checkpoint(shape: Shape, scratch: Path, deadline: Deadline) -> Path:
    folder = write_config(shape, scratch).parent
    (folder / "tokenizer.json").write_text(json.dumps(shape.tokenizer()))
    write_weights(folder / "model.safetensors", shape.tensors(), deadline)
    return folder
