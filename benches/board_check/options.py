"""The command line."""

import argparse
import os
from pathlib import Path

from benches.board_check.lock import DEFAULT_LOCK
from benches.board_check.speech_shapes import SPEECH_SHAPES, TOY_SPEECH_SHAPE
from benches.board_check.text_shapes import TEXT_SHAPES, TOY_TEXT_SHAPE
from benches.harness.jobs import WORKLOADS

DESCRIPTION = """\
Checks the board backend on this machine's Vulkan device, measures it beside the CPU, and writes one report.
It needs no network. The exit status is 0 if all that ran passed, 1 if a step failed, 2 if it could not begin,
and 3 if a step did not finish.

- The device's read bandwidth is measured first.
- `quire validate` must pass with both places of attention, and its errors in the encoder's features and the tokens'
  margins must be at most twice the CPU's, plus 0.002.
- The backend's suite must pass, under the validation layer if that is installed.
- Each workload is timed with both places of attention and on the CPU. Every transcript must be the expected one. In one
  reply of each text workload, no token's log-probability may be more than 1 below the CPU's best, or 5 at int4.

The checkpoints have seeded weights and the shapes of SmolLM2 and Whisper. They take up to 3.7 GB of temporary files,
which are removed afterwards. A brief timing chooses the largest shapes that the time and the memory allow. The
recordings are synthetic and each window is decoded to 32 tokens, so compare the speech figures only with each other.

Programs that build/ lacks are built first, outside the time limit. For that, a fresh clone needs `scripts/fetch-silero
build/silero` once."""
PARTS = ["suite", "validate", *WORKLOADS]
LEAST_SECONDS = 30


def parse_options() -> argparse.Namespace:
    """`text_shapes` and `speech_shapes` are those to choose among."""
    text_shapes = {shape.name: shape for shape in [*TEXT_SHAPES, TOY_TEXT_SHAPE]}
    speech_shapes = {shape.name: shape for shape in [*SPEECH_SHAPES, TOY_SPEECH_SHAPE]}
    parser = argparse.ArgumentParser(
        "scripts/check-board", description=DESCRIPTION, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--output", type=Path, default=Path("board-report.md"), metavar="FILE", help="default: %(default)s")
    add("--overwrite", action="store_true", help="replace a report that exists")
    add("--build-dir", type=Path, metavar="FOLDER", help="programs built elsewhere (default: build, made if need be)")
    add("--board-device", type=int, metavar="N", help="the Vulkan device's number (default: the most capable)")
    add("--board-lock", type=Path, metavar="FILE", help=f"default: {DEFAULT_LOCK}, if it can be made")
    add("--precision", choices=["int8", "int4", "fp16"], default="int8", help="on every side (default: %(default)s)")
    add("--only", nargs="+", choices=PARTS, default=PARTS, metavar="PART", help=f"some of: {', '.join(PARTS)}")
    add("--text-shape", choices=text_shapes, help="default: the largest that the time and the memory allow")
    add("--speech-shape", choices=speech_shapes, help="likewise")
    add("--rounds", type=int, default=3, metavar="N", help="of each workload, at most (default: %(default)s)")
    add("--seconds", type=int, default=480, metavar="N", help="the time limit (default: %(default)s)")
    options = parser.parse_args()

    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if options.seconds < LEAST_SECONDS:
        parser.error(f"--seconds must be at least {LEAST_SECONDS}")
    if options.output.is_dir():
        parser.error(f"{options.output} is a folder: give --output the name of a file")
    if options.output.exists() and not options.overwrite:
        parser.error(f"{options.output} exists: give another --output, or --overwrite")
    if not options.output.parent.is_dir() or not os.access(options.output.parent, os.W_OK):
        parser.error(f"cannot write {options.output}: {options.output.parent} is not a folder that you may write in")
    options.text_shapes = [text_shapes[options.text_shape]] if options.text_shape else TEXT_SHAPES
    options.speech_shapes = [speech_shapes[options.speech_shape]] if options.speech_shape else SPEECH_SHAPES
    return options
