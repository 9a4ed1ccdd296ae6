"""Figures about this machine and its processes."""

import os
import subprocess
from pathlib import Path


def proc_field(path: str, name: str) -> str | None:
    for line in Path(path).read_text().splitlines():
        key, _, value = line.partition(":")
        if key.strip() == name:
            return value.strip()
    return None


def processor() -> str:
    name = proc_field("/proc/cpuinfo", "model name") or os.uname().machine
    # Virtual machines give several generations one name.
    family, model = (proc_field("/proc/cpuinfo", field) for field in ("cpu family", "model"))
    return f"{name} (family {family}, model {model})" if family else name


def peak_resident_bytes(pid: int) -> int | None:
    try:
        field = proc_field(f"/proc/{pid}/status", "VmHWM")
    except FileNotFoundError:
        return None
    return int(field.split()[0]) * 1024 if field else None


def cpu_seconds(pid: int) -> float:
    """Time on a processor of the process's living threads, from the scheduler's nanosecond counts."""
    return sum(int(path.read_text().split()[0]) for path in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9


def read_bandwidth(kernel_benches: Path, threads: int) -> float:
    """Bytes a second that this many threads read from memory, as the kernel benchmarks measure it."""
    return float(subprocess.check_output([kernel_benches.resolve(), "--read-bandwidth", f"--threads={threads}"]))
