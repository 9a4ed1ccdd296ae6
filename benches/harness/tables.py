"""Results as Markdown."""

import statistics

import numpy as np

from benches.harness.markdown_table import table
from benches.harness.results import QUIRE, Cell, Results


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}"


def ratio_text(cell: Cell) -> str:
    ratios = cell.ratios()
    if not ratios:
        return ""
    spread = f"{min(ratios):.2f} to {max(ratios):.2f}, {len(ratios)} rounds" if len(ratios) > 1 else "1 round"
    return f"**{statistics.median(ratios):.2f}x** ({spread})"


def speed_rows(results: Results) -> list[list[str]]:
    rows = []
    for model, workload, cell in results.ordered_cells():
        ranked = sorted(cell.series.items(), key=lambda entry: -entry[1].rate)
        peers = [f"{name} {figure(series.rate)}" for name, series in ranked if name != QUIRE]
        peers += [f"{name} failed" for name in cell.failures if name != QUIRE]
        ours = figure(cell.series[QUIRE].rate) if QUIRE in cell.series else "failed" if QUIRE in cell.failures else ""
        left_out = ", ".join(f"{name} ({reason})" for name, reason in cell.left_out.items())
        rows.append([model, workload, ours, ratio_text(cell), ", ".join(peers), left_out])
    return rows


def latency_rows(results: Results) -> list[list[str]]:
    def percentiles(cell: Cell, engine: str | None) -> str:
        if engine not in cell.series:
            return ""
        return " / ".join(
            f"{1000 * value:,.0f}" for value in np.percentile(cell.series[engine].latencies, [50, 90, 99])
        )

    return [
        [model, workload, percentiles(cell, QUIRE), cell.best_peer() or "", percentiles(cell, cell.best_peer())]
        for model, workload, cell in results.ordered_cells()
    ]


def accuracy_rows(results: Results) -> list[list[str]]:
    rows = []
    for name, model in results.models.items():
        shares = [f"{engine} {100 * same / n:.1f} ({same}/{n})" for engine, (same, n) in model.agreement.items() if n]
        if shares:
            rows.append([name, "greedy choices equal to quire's fp32", ", ".join(shares)])
    for name, workload, cell in results.ordered_cells():
        rates = {engine: series.word_error_rate for engine, series in cell.series.items()}
        if errors := [f"{engine} {100 * rate:.1f}" for engine, rate in rates.items() if rate is not None]:
            rows.append([name, f"word error rate, {workload}", ", ".join(errors)])
    return rows


def memory_rows(results: Results) -> list[list[str]]:
    return [
        [name, ", ".join(f"{engine} {peak / 2**20:,.0f}" for engine, peak in model.peak_bytes.items())]
        for name, model in results.models.items()
        if model.peak_bytes
    ]


def bandwidth_rows(results: Results) -> list[list[str]]:
    return [
        [name, figure(used / 1e9), figure(peak / 1e9), f"{used / peak:.0%}"]
        for name, model in results.models.items()
        if (used := model.parameters_per_second) and (peak := model.read_bandwidth)
    ]


def markdown(results: Results) -> str:
    sections = [
        ("Speed", ["Model", "Workload", "quire", "Ratio to the best peer", "Peers", "Left out"], speed_rows),
        ("Latency, ms at p50 / p90 / p99", ["Model", "Workload", "quire", "Best peer", "Its latency"], latency_rows),
        ("Accuracy", ["Model", "Measure", "%"], accuracy_rows),
        ("Peak resident memory", ["Model", "MiB"], memory_rows),
        ("Decode against memory", ["Model", "Parameters x tokens/s, G", "Reads, GB/s", "Share"], bandwidth_rows),
    ]
    versions = "".join(f", {name} {version}" for name, version in results.versions.items())
    parts = [f"{results.setting()}{versions}. Speeds are medians, in tokens or audio seconds a second.\n"]
    parts += [f"### {title}\n\n{table(header, rows)}" for title, header, make in sections if (rows := make(results))]
    return "\n".join(parts)
