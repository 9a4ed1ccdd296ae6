"""The findings as Markdown."""

from benches.board_check.findings import Comparison, Device, Findings, Series, Status, Verdict
from benches.board_check.server import DOWNLOADED, PREEMPTIONS, SUBMISSIONS, UPLOADED, WAITING
from benches.board_check.setting import BOARD_SIDES, CPU, SIDES
from benches.board_check.speech_shapes import TOKENS_PER_WINDOW
from benches.harness.markdown_table import table

HEADLINES = {
    Verdict.PASSED: "every step that ran passed",
    Verdict.FAILED: "at least one step failed",
    Verdict.INCOMPLETE: "no step failed, but not all of them finished",
}
SOFTWARE_WARNING = (
    "**This is a software device, so its speeds mean nothing.** It runs on the processor, and proves results only.\n"
)
LAYER_WARNING = (
    "**Vulkan's validation layer is not installed,** so the checks ran without it, and misuse of the API went unseen.\n"
)
METHOD = f"""\
`device` and `host` are the board with that `--board-attention`. Every side does the same work over HTTP on loopback,
one side after another. A figure is the median of its rounds, and the brackets have the lowest, the highest and their
number. The checkpoints have the named models' shapes and seeded weights. The recordings are synthetic, and each window
of one is decoded to {TOKENS_PER_WINDOW} tokens without timestamps, so these speeds are not those of real speech.
"""


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def device_rows(device: Device | None) -> list[list[str]]:
    if device is None:
        return [["Device", "None could be opened"]]
    kind = "software" if device.software else "discrete" if device.discrete else "integrated"
    return [
        ["Device", f"{device.name}, {kind}, {device.memory_bytes / 2**30:.1f} GiB"],
        ["Driver", device.driver],
        ["Optional features in use", ", ".join(device.features) or "None"],
        ["Read bandwidth", f"{figure(device.read_bytes_per_second / 1e9)} GB/s"],
    ]


def steps_section(findings: Findings) -> str:
    rows = []
    details = ""
    for step in findings.steps:
        summary, _, rest = step.detail.partition("\n")
        rows.append([step.name, step.status.value, f"{step.seconds:.0f}", summary])
        if rest:
            details += f"\n### {step.name}\n\n````\n{rest}\n````\n"
    return "## Steps\n\n" + table(["Step", "Result", "Seconds", "Detail"], rows) + details


def rate_text(series: Series | None) -> str:
    if series is None:
        return "not finished"
    text = figure(series.rate)
    if len(series.rates) > 1:
        text += f" ({figure(min(series.rates))} to {figure(max(series.rates))}, {len(series.rates)})"
    if series.counters[PREEMPTIONS]:
        text += ", with preemptions"
    return text + (f", **{series.doubt}**" if series.doubt else "")


def sound_series(comparison: Comparison, side: str) -> Series | None:
    """Nothing is derived from a figure whose answers are in doubt."""
    series = comparison.series.get(side)
    return series if series and not series.doubt else None


def speed_row(comparison: Comparison) -> list[str]:
    row = [comparison.workload, comparison.shape, comparison.amount, f"{comparison.unit}s/s"]
    row += [rate_text(comparison.series.get(side)) for side in SIDES]
    cpu = comparison.series.get(CPU)
    for side in BOARD_SIDES:
        board = sound_series(comparison, side)
        row.append(f"{board.rate / cpu.rate:.3g}x" if board and cpu else "")
    return row


def speed_section(findings: Findings) -> str:
    header = ["Workload", "Shape", "Work", "Unit", *SIDES, *(f"{side} / {CPU}" for side in BOARD_SIDES)]
    return f"## Speed\n\n{METHOD}\n" + table(header, [speed_row(comparison) for comparison in findings.comparisons])


def bandwidth_section(decode: Comparison, device: Device) -> str:
    rows = []
    for side in BOARD_SIDES:
        if series := sound_series(decode, side):
            read = decode.weight_bytes * series.rate
            rows.append([side, figure(series.rate), figure(read / 1e9), f"{read / device.read_bytes_per_second:.1%}"])
    return (
        "## Decode against the bandwidth\n\n"
        f"A token of {decode.shape} reads {decode.weight_bytes / 1e6:,.1f} MB of weights, as `quire inspect` counts "
        "them. Its K/V is not counted, and the prompt's time is.\n\n"
    ) + table(["Side", "Tokens/s", "Weights read, GB/s", "Share of the device's read bandwidth"], rows)


def traffic_section(findings: Findings) -> str:
    rows = []
    for comparison in findings.comparisons:
        for side in BOARD_SIDES:
            if series := comparison.series.get(side):
                each = [figure(series.counters[name] / series.work) for name in (SUBMISSIONS, DOWNLOADED, UPLOADED)]
                waiting = series.counters[WAITING] / series.seconds
                rows.append([comparison.workload, side, comparison.unit, *each, f"{waiting:.0%}"])
    header = ["Workload", "Side", "For each", "Submissions", "Bytes read back", "Bytes sent", "Waiting for the device"]
    return "## Traffic\n\nThese are a whole workload's counts, its prompts included.\n\n" + table(header, rows)


def markdown(findings: Findings, facts: dict[str, str]) -> str:
    verdict = findings.verdict()
    skipped = sum(step.status is Status.SKIPPED for step in findings.steps)
    headline = HEADLINES[verdict] + (f", and {skipped} did not run" if skipped else "")
    parts = ["# Board check\n", f"**{verdict.name}:** {headline}.\n"]
    if findings.device and findings.device.software:
        parts.append(SOFTWARE_WARNING)
    if findings.has_validation_layer is False:
        parts.append(LAYER_WARNING)
    parts.append(table(["", ""], [*device_rows(findings.device), *facts.items()]))
    parts.append(steps_section(findings))
    if findings.device and findings.comparisons:
        parts.append(speed_section(findings))
        parts += [bandwidth_section(one, findings.device) for one in findings.comparisons if one.workload == "decode"]
        parts.append(traffic_section(findings))
    if findings.omissions:
        parts.append("## What did not fit\n\n" + "".join(f"- {line}\n" for line in findings.omissions))
    return "\n".join(parts)
