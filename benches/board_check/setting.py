"""What every step needs to know: where the programs are, and how each side is started."""

from dataclasses import dataclass
from pathlib import Path

CPU = "CPU"
# The values of --board-attention.
BOARD_SIDES = ["device", "host"]
SIDES = [*BOARD_SIDES, CPU]


@dataclass
class Setting:
    programs: Path
    scratch: Path
    precision: str
    device_number: int | None
    lock: Path
    rounds: int

    @property
    def quire(self) -> Path:
        return self.programs / "quire"

    def device_flags(self) -> list[str]:
        return [] if self.device_number is None else [f"--board-device={self.device_number}"]

    def sizing_flags(self, side: str) -> list[str]:
        """Those that `quire inspect` takes too."""
        flags = [f"--precision={self.precision}", "--kv-cache-mode=fp16"]
        if side == CPU:
            return flags
        return [*flags, "--backend=board", f"--board-attention={side}", *self.device_flags()]

    def running_flags(self, side: str) -> list[str]:
        return self.sizing_flags(side) + ([] if side == CPU else [f"--board-lock={self.lock}"])
