"""What `quire inspect` predicts, and what is needed to compare it with a running server."""

import json

import pytest
from harness import BINARY, run_quire

MIB = 2**20
QWEN2_BLOCK = 2 * 2 * 2 * 16 * 32 * 2  # of the tiny model: layers x (K, V) x KV heads x head size x tokens x fp16

measures_memory = pytest.mark.skipif(
    BINARY.exists() and any(name in BINARY.read_bytes() for name in (b"libasan.so", b"libtsan.so")),
    reason="a sanitizer's own memory would be counted",
)


def inspect(*arguments, env=None):
    """The report of `quire inspect`."""
    done = run_quire("inspect", "--json", *arguments, env=env)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)
