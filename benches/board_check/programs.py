"""Finds the three programs that the check runs, and builds them if need be."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
BUILD = REPOSITORY / "build"
PROGRAMS = ["quire", "accel_tests", "board_bandwidth"]
BUILD_TOOLS = ["cmake", "ninja", "c++", "glslc"]
INSTALL_ADVICE = (
    "On Debian or Ubuntu, this installs what the build needs:\n"
    '  bash -c \'source scripts/packages.sh && install_packages "${BUILD_PACKAGES[@]}" "${TEST_PACKAGES[@]}"\''
)


class SetupError(Exception):
    """The check cannot begin. The message says what to do."""


def missing_programs(folder: Path) -> list[str]:
    return [name for name in PROGRAMS if not (folder / name).is_file()]


def require_programs(folder: Path) -> None:
    if missing := missing_programs(folder):
        raise SetupError(f"{folder} lacks {', '.join(missing)}: build them with glslc and Vulkan's headers installed")


def build_programs() -> float:
    """Returns the seconds that it took."""
    absent = f"{BUILD} lacks {', '.join(missing_programs(BUILD))}"
    if tools := [tool for tool in BUILD_TOOLS if not shutil.which(tool)]:
        raise SetupError(f"{absent}, and building needs {', '.join(tools)}. {INSTALL_ADVICE}")
    # A first configuration would download them, and this command keeps off the network.
    if not (BUILD / "build.ninja").exists() and not (BUILD / "silero").exists():
        raise SetupError(
            f"{absent}, and building needs the speech detector's weights. Fetch them once, here or on a machine "
            "with a network:\n  scripts/fetch-silero build/silero"
        )
    print(f"{absent}. Building first, which the time limit does not count.", file=sys.stderr)
    start = time.monotonic()
    jobs = str(len(os.sched_getaffinity(0)))
    for command in (
        ["cmake", "--preset", "test"],
        ["cmake", "--build", "build", "--parallel", jobs, "--target", *PROGRAMS],
    ):
        if subprocess.run(command, cwd=REPOSITORY, stdout=sys.stderr).returncode != 0:
            raise SetupError(f"`{' '.join(command)}` failed. {INSTALL_ADVICE}")
    return time.monotonic() - start
