"""Asks what the device is, how fast it reads, and whether Vulkan's validation layer is there."""

import json

from benches.board_check.children import output_of
from benches.board_check.deadline import Deadline
from benches.board_check.findings import Device, Findings
from benches.board_check.programs import REPOSITORY
from benches.board_check.setting import Setting
from benches.harness.jobs import EngineError

SMALLEST_MODEL = REPOSITORY / "tests/fixtures/models/qwen3"
MISSING_LAYER = "VK_LAYER_KHRONOS_validation is missing"


def measure_device(setting: Setting, findings: Findings, deadline: Deadline) -> None:
    with findings.step("Read bandwidth") as step:
        command = [
            str(setting.programs / "board_bandwidth"),
            *setting.device_flags(),
            "--board-lock",
            str(setting.lock),
        ]
        answer = json.loads(output_of(command, deadline))
        findings.device = Device(
            name=answer["device"],
            driver=answer["driver"],
            software=answer["software"],
            discrete=answer["discrete"],
            features=answer["features"],
            memory_bytes=answer["memory_bytes"],
            read_bytes_per_second=answer["read_bytes_per_second"],
        )
        step.detail = f"{findings.device.read_bytes_per_second / 1e9:,.1f} GB/s"


def look_for_validation_layer(setting: Setting, findings: Findings, deadline: Deadline) -> None:
    with findings.step("A first token") as step:
        command = [str(setting.quire), "chat", "Hi", f"--model={SMALLEST_MODEL}", "--max-new-tokens=1"]
        command += setting.running_flags("host")
        try:
            output_of([*command, "--board-debug"], deadline)
            findings.has_validation_layer = True
            step.detail = "Under the validation layer"
        except EngineError as error:
            findings.has_validation_layer = MISSING_LAYER not in str(error)
            if findings.has_validation_layer:
                raise
            output_of(command, deadline)
            step.detail = "Without the validation layer, which is not installed"
