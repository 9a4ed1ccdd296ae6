"""Sizes a server's pools from `quire inspect`, and tells whether a shape fits this machine."""

import json
import shutil
from dataclasses import dataclass
from typing import Any

from benches.board_check.checkpoint import Shape, write_config
from benches.board_check.children import output_of
from benches.board_check.deadline import Deadline
from benches.board_check.findings import Device
from benches.board_check.loads import Task
from benches.board_check.scratch import is_in_memory
from benches.board_check.setting import BOARD_SIDES, CPU, Setting
from benches.board_check.weights import stored_bytes

# The rest is for the system, the display and the file cache.
USABLE_SHARE = 0.8
# Large enough that `quire inspect` refuses no shape, so that it says what the shape takes.
AMPLE_POOL = "64GiB"


@dataclass
class Room:
    """What one shape needs. The tables are by side."""

    # As packed for the CPU. A token reads each of them once, since the embeddings are also the vocabulary's weights.
    weight_bytes: int
    checkpoint_bytes: int
    kv_bytes: int
    pool_bytes: dict[str, int]
    resident_bytes: dict[str, int]
    available_bytes: int

    def flags(self, side: str) -> list[str]:
        return [f"--kv-budget={self.kv_bytes}"] + ([] if side == CPU else [f"--board-pool={self.pool_bytes[side]}"])

    def shortage(self, setting: Setting, device: Device) -> str | None:
        in_memory = self.checkpoint_bytes if is_in_memory(setting.scratch) else 0
        needs = [
            ("the temporary folder", self.checkpoint_bytes, shutil.disk_usage(setting.scratch).free),
            ("memory", max(self.resident_bytes.values()) + in_memory, self.available_bytes),
            ("the device's memory", max(self.pool_bytes.values()), device.memory_bytes),
        ]
        for place, needed, present in needs:
            if needed > USABLE_SHARE * present:
                return f"it needs {needed / 1e9:.2f} GB of {place}, which has {present / 1e9:.2f} GB"
        return None


def room_for(shape: Shape, task: Task, setting: Setting, deadline: Deadline) -> Room:
    config = write_config(shape, setting.scratch)

    def inspect(side: str, *flags: str) -> dict[str, Any]:
        command = [str(setting.quire), "inspect", f"--model={config}", "--json", *setting.sizing_flags(side), *flags]
        return json.loads(output_of(command, deadline))

    model = inspect(CPU, f"--batch={task.sequences}", f"--max-tokens={task.tokens}")["models"][0]["served"]
    kv_bytes = model["kv_bytes"] + task.sequences * model["cross_kv_bytes"]
    budget = f"--kv-budget={kv_bytes}"
    plans = {side: inspect(side, budget, f"--board-pool={AMPLE_POOL}") for side in BOARD_SIDES}
    pool_bytes = {side: plan["served"]["board"]["used_bytes"] for side, plan in plans.items()}
    pool_bytes["device"] += kv_bytes
    plans[CPU] = inspect(CPU, budget)
    return Room(
        weight_bytes=model["weights_bytes"],
        checkpoint_bytes=stored_bytes(shape.tensors()),
        kv_bytes=kv_bytes,
        pool_bytes=pool_bytes,
        resident_bytes={side: plan["served"]["resident_bytes"] for side, plan in plans.items()},
        available_bytes=plans[CPU]["available_bytes"],
    )
