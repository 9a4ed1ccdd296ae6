"""Figures about this machine and its processes."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np


def proc_field(path: str, name: str) -> str | None:
    for line in Path(path).read_text().splitlines():
        key, _, value = line.partition(":")
        if key.strip() == name:
            return value.strip()
    return None


def processor() -> str:
    return proc_field("/proc/cpuinfo", "model name") or os.uname().machine


def peak_resident_bytes(pid: int) -> int | None:
    try:
        field = proc_field(f"/proc/{pid}/status", "VmHWM")
    except FileNotFoundError:
        return None
    return int(field.split()[0]) * 1024 if field else None


def cpu_seconds(pid: int) -> float:
    """Time on a processor of the process's living threads, from the scheduler's nanosecond counts."""
    return sum(int(path.read_text().split()[0]) for path in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9


def read_bandwidth(threads: int) -> float:
    """Bytes a second when each thread scans its own 512 MiB, best of five. NumPy releases the GIL for the scan."""
    buffers = [np.ones(512 << 20, np.uint8) for _ in range(threads)]
    times = []
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(5):
            start = time.perf_counter()
            list(pool.map(np.max, buffers))
            times.append(time.perf_counter() - start)
    return sum(buffer.nbytes for buffer in buffers) / min(times)
