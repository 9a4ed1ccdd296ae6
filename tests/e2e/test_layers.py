"""Includes point down the list of layers in CMakeLists.txt, never up."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def test_includes_point_down():
    layers = re.search(r"set\(QUIRE_LAYERS (.*)\)", (ROOT / "CMakeLists.txt").read_text())[1].split()
    upward = [
        f"{path.relative_to(ROOT)} includes {included}"
        for rank, layer in enumerate(layers)
        for path in (ROOT / "src" / layer).rglob("*")
        if path.suffix in (".h", ".cpp")
        for included in re.findall(r'^#include "([^/"]+)/', path.read_text(), re.MULTILINE)
        if included not in layers[: rank + 1]
    ]
    assert upward == []
