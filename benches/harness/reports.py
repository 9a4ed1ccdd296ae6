"""The output folder, which gathers the cells of one machine's runs into one table and one chart."""

import argparse
from pathlib import Path

from benches.harness import chart, tables
from benches.harness.models import REPOSITORY
from benches.harness.results import Results


def add_output_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--output", type=Path, default=REPOSITORY / "build/benches", help="results already there are added to"
    )


def open_results(folder: Path, fresh: Results) -> Results:
    """The folder's earlier results, which must be from the same setting, or else `fresh`."""
    path = folder / "results.json"
    if not path.exists():
        return fresh
    earlier = Results.load(path)
    if earlier.setting() != fresh.setting():
        raise SystemExit(f"{path} is from {earlier.setting()}, not {fresh.setting()}: choose another --output")
    return earlier


def write_reports(results: Results, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    results.save(folder / "results.json")
    (folder / "results.md").write_text(tables.markdown(results), encoding="utf-8")
    if drawing := chart.svg(results):
        (folder / "chart.svg").write_text(drawing, encoding="utf-8")
