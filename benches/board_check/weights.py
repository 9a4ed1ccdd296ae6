"""Writes seeded 16-bit weights as a safetensors file, about as fast as the disk takes them."""

import functools
import json
import math
import os
import random
import statistics
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from benches.board_check.deadline import Deadline

VALUE_BYTES = 2
# Tensors are cut from a cycle of random values. Its length is a prime, so no two rows start at the same place in it.
CYCLE_VALUES = 1_000_003
FLUSH_BYTES = 64 * 2**20


@functools.cache
def cycle(deviation: float) -> bytes:
    """Normally distributed values. The upper byte of each is one of 256 quantiles, and the lower byte is random."""
    normal = statistics.NormalDist(0, deviation)
    upper_bytes = bytes(struct.pack("<e", normal.inv_cdf((rank + 0.5) / 256))[1] for rank in range(256))
    values = bytearray(random.Random(str(deviation)).randbytes(CYCLE_VALUES * VALUE_BYTES))
    values[1::2] = values[1::2].translate(upper_bytes)
    return bytes(values)


@dataclass
class Noise:
    """A tensor of random values, which its name seeds."""

    name: str
    shape: tuple[int, ...]
    deviation: float

    def pieces(self) -> Iterator[bytes]:
        return self._cut(0, math.prod(self.shape))

    def row(self, index: int) -> tuple[float, ...]:
        width = self.shape[-1]
        return struct.unpack(f"<{width}e", b"".join(self._cut(index * width, width)))

    def _cut(self, first: int, count: int) -> Iterator[bytes]:
        start = (random.Random(self.name).randrange(CYCLE_VALUES) + first) % CYCLE_VALUES
        while count > 0:
            taken = min(count, CYCLE_VALUES - start)
            yield cycle(self.deviation)[start * VALUE_BYTES : (start + taken) * VALUE_BYTES]
            count -= taken
            start = 0


@dataclass
class Given:
    """A tensor of chosen values."""

    name: str
    shape: tuple[int, ...]
    values: Sequence[float]

    def pieces(self) -> Iterator[bytes]:
        yield struct.pack(f"<{len(self.values)}e", *self.values)


Tensor = Noise | Given


def matrix(name: str, outputs: int, *inputs: int) -> Noise:
    """Its outputs are about as large as its inputs, so that every layer has a say and nothing overflows."""
    return Noise(f"{name}.weight", (outputs, *inputs), 1 / math.sqrt(math.prod(inputs)))


def gains(name: str, width: int) -> Given:
    draw = random.Random(name)
    return Given(f"{name}.weight", (width,), [draw.uniform(0.8, 1.2) for _ in range(width)])


def stored_bytes(tensors: Sequence[Tensor]) -> int:
    return sum(math.prod(tensor.shape) for tensor in tensors) * VALUE_BYTES


def header_of(tensors: Sequence[Tensor]) -> bytes:
    entries = {}
    start = 0
    for tensor in tensors:
        end = start + stored_bytes([tensor])
        entries[tensor.name] = {"dtype": "F16", "shape": tensor.shape, "data_offsets": [start, end]}
        start = end
    text = json.dumps(entries).encode()
    text += b" " * (-len(text) % 8)
    return struct.pack("<Q", len(text)) + text


def write_weights(path: Path, tensors: Sequence[Tensor], deadline: Deadline) -> None:
    """Flushes as it goes: the deadline then holds on a slow disk, and no writing is left to disturb a measurement."""
    with path.open("wb") as file:
        file.write(header_of(tensors))
        flushed = 0
        for piece in (piece for tensor in tensors for piece in tensor.pieces()):
            deadline.check()
            file.write(piece)
            if file.tell() - flushed >= FLUSH_BYTES:
                os.fdatasync(file)
                flushed = file.tell()
        os.fdatasync(file)
