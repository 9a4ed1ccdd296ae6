"""Chooses the temporary folder, which may have to hold 3.4 GB of weights."""

import os
import shutil
from pathlib import Path

from benches.board_check.programs import BUILD, SetupError

MEMORY_FILE_SYSTEMS = {"tmpfs", "ramfs"}


def is_in_memory(folder: Path) -> bool:
    mounts = (line.split() for line in Path("/proc/mounts").read_text().splitlines())
    kinds = {Path(point): kind for _, point, kind, *_ in mounts}
    folder = folder.resolve()
    nearest = next((kinds[point] for point in [folder, *folder.parents] if point in kinds), None)
    return nearest in MEMORY_FILE_SYSTEMS


def scratch_parent() -> Path:
    """$TMPDIR if it is set. Otherwise a disk is better than memory, and more room is better than less."""
    chosen = os.environ.get("TMPDIR")
    places = [Path(chosen).resolve()] if chosen else [Path("/var/tmp"), Path("/tmp"), BUILD]
    usable = [place for place in places if place.is_dir() and os.access(place, os.W_OK)]
    if not usable:
        raise SetupError(f"cannot write in {' or '.join(map(str, places))}: set TMPDIR to a folder for checkpoints")
    return max(usable, key=lambda place: (not is_in_memory(place), shutil.disk_usage(place).free // 2**30))
