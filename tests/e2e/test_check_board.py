"""scripts/check-board, on toy shapes. Shell scripts stand in for the programs where a test needs one to misbehave."""

import json
import os
import subprocess

import pytest
from harness import BINARY, ROOT, wait_until

TOYS = ["--text-shape", "toy-text", "--speech-shape", "toy-speech", "--rounds", "1"]
FEW_TESTS = f'exec {BINARY.parent}/accel_tests "$@" --gtest_filter="*KeepLayersApart/board"'
DEVICE = {
    "device": "a stand-in",
    "driver": "none",
    "software": False,
    "discrete": False,
    "features": [],
    "memory_bytes": 2**31,
    "read_bytes_per_second": 1e10,
}
QUICK_BANDWIDTH = f"echo '{json.dumps(DEVICE)}'"


class Check:
    def __init__(self, folder):
        self.folder = folder
        self.scratch = folder / "scratch"
        self.scratch.mkdir()
        self.report = folder / "report.md"

    def start(self, *parts, **scripts):
        for name in ("quire", "accel_tests", "board_bandwidth"):
            program = self.folder / name
            program.write_text("#!/bin/bash\n" + scripts.get(name, f'exec {BINARY.parent / name} "$@"'))
            program.chmod(0o755)
        command = [ROOT / "scripts/check-board", "--build-dir", self.folder, "--board-lock", self.folder / "lock"]
        command += ["--output", self.report, *TOYS, "--only", *parts]
        return subprocess.Popen(command, env=os.environ | {"TMPDIR": str(self.scratch)})

    def run(self, *parts, **scripts):
        return self.start(*parts, **scripts).wait()

    def row(self, *first_cells):
        """The other cells of the report's first row that starts with these."""
        start = "| " + " | ".join(first_cells) + " | "
        line = next(line for line in self.report.read_text().splitlines() if line.startswith(start))
        return line.removeprefix(start).removesuffix(" |").split(" | ")


@pytest.fixture
def check(tmp_path):
    made = Check(tmp_path)
    yield made
    assert not list(made.scratch.iterdir())


def test_a_right_device_passes_and_is_measured(check):
    assert check.run("suite", "validate", "decode", "long", accel_tests=FEW_TESTS) == 0
    for step in ("The backend's suite", "validate, host", "validate, device"):
        assert check.row(step)[0] == "passed"
    assert check.row("crowd")[0] == "skipped"
    assert ("its speeds mean nothing" in check.report.read_text()) == (", software, " in check.row("Device")[0])
    for workload in [("decode", "toy-text", "16 prompt + 128 new tokens"), ("long", "toy-speech", "1 x 144 s")]:
        assert all(float(rate.replace(",", "")) > 0 for rate in check.row(*workload)[1:4])
    on_device, on_host = (float(check.row("decode", side, "new token")[0]) for side in ("device", "host"))
    assert 1 <= on_device <= 2 < on_host


def test_a_board_with_wrong_answers_fails_and_gets_no_ratio(check):
    # With `device`, the server rotates positions at another rate than the CPU does.
    wrong_rotation = f"""
        config=${{2#--model=}}/config.json
        sed -i 's/"rope_theta": [0-9]*/"rope_theta": 100000/' "$config" 2>/dev/null
        [[ $1 == serve && $* == *attention=device* ]] && sed -i 's/"rope_theta": [0-9]*/"rope_theta": 2/' "$config"
        exec {BINARY} "$@"
    """
    assert check.run("decode", quire=wrong_rotation, board_bandwidth=QUICK_BANDWIDTH) == 1
    on_device, on_host, _, device_ratio, host_ratio = check.row("decode", "toy-text")[2:]
    assert "WRONG TOKENS" in on_device and device_ratio == ""
    assert "WRONG TOKENS" not in on_host and host_ratio.endswith("x")


def test_a_suite_that_runs_no_test_fails_and_its_report_is_kept(check):
    no_tests = f"exec {BINARY.parent}/accel_tests --gtest_filter=None"
    assert check.run("suite", accel_tests=no_tests, board_bandwidth=QUICK_BANDWIDTH) == 1
    assert check.row("The backend's suite")[0] == "FAILED"
    first = check.report.read_text()
    assert check.run("suite") == 2
    assert check.report.read_text() == first


def test_an_interrupted_step_has_not_passed_and_leaves_no_process(check):
    pid_file = check.folder / "pid"
    endless = f"echo $$ > {pid_file}; exec sleep 600"
    process = check.start("suite", accel_tests=endless, board_bandwidth=QUICK_BANDWIDTH)
    try:
        pid = int(wait_until(lambda: pid_file.exists() and pid_file.read_text(), "the suite to start"))
    finally:
        process.terminate()
    assert process.wait() == 3
    assert check.row("The backend's suite")[0] == "CUT SHORT"
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)
