"""The README's chart: a panel for each workload, a bar for each model, as a ratio to the best peer."""

import statistics
from xml.sax.saxutils import escape

from benches.harness.jobs import SPEECH_WORKLOADS, TEXT_WORKLOADS
from benches.harness.results import Cell, Results

TITLES = {
    "prefill": "A 512-token prompt",
    "decode": "One text stream",
    "crowd": "16 text streams",
    "clip": "Clips, one by one",
    "clips": "Clips, 8 at once",
    "long": "A long recording",
}
MARGIN, LABEL_WIDTH, PANEL_WIDTH, LONGEST_BAR, ROW_HEIGHT, BAR_HEIGHT = 20, 196, 216, 160, 36, 15
WIDTH = 2 * MARGIN + LABEL_WIDTH + 3 * PANEL_WIDTH

# An image sees the system's colour scheme and not the page's, so the chart brings its own background.
STYLE = """
text { font: 13px system-ui, sans-serif; fill: #1f2328 }
.title { font-size: 17px; font-weight: 600 }
.strong { font-weight: 600 }
.note { font-size: 11px; fill: #59636e }
.card { fill: #ffffff; stroke: #d1d9e0 }
.bar { fill: #2f81f7 }
.parity { stroke: #1f2328; stroke-width: 1.5 }
@media (prefers-color-scheme: dark) {
  text { fill: #f0f6fc }
  .note { fill: #9198a1 }
  .card { fill: #0d1117; stroke: #3d444d }
  .parity { stroke: #f0f6fc }
}
"""


def text(x: float, y: float, content: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" class="{style}">{escape(content)}</text>'


def bar(x: float, y: float, cell: Cell, scale: float) -> list[str]:
    ratio = statistics.median(cell.ratios())
    return [
        f'<rect class="bar" x="{x}" y="{y}" width="{ratio * scale:.1f}" height="{BAR_HEIGHT}" rx="2"/>',
        f'<path class="parity" d="M{x + scale:.1f} {y - 2}v{BAR_HEIGHT + 4}"/>',
        text(x + max(ratio, 1) * scale + 6, y + 12, f"{ratio:.1f}×", "strong"),
        text(x, y + BAR_HEIGHT + 13, f"vs {cell.best_peer()}", "note"),
    ]


def svg(results: Results) -> str | None:
    """None when no cell has both quire and a peer."""
    cells = {(model, workload): cell for model, workload, cell in results.ordered_cells() if cell.ratios()}
    if not cells:
        return None
    scale = LONGEST_BAR / max(1, *(statistics.median(cell.ratios()) for cell in cells.values()))
    title = "quire's speed over the fastest peer's"
    shapes = [
        text(MARGIN, 34, title, "title"),
        text(MARGIN, 53, f"{results.setting()}. The mark on each bar is the peer's speed.", "note"),
    ]
    y = 60
    for workloads in (TEXT_WORKLOADS, SPEECH_WORKLOADS):
        models = list(dict.fromkeys(model for model, workload in cells if workload in workloads))
        if not models:
            continue
        columns = {workload: MARGIN + LABEL_WIDTH + i * PANEL_WIDTH for i, workload in enumerate(workloads)}
        shapes += [text(x, y + 24, TITLES[workload], "strong") for workload, x in columns.items()]
        y += 36
        for model in models:
            shapes.append(text(MARGIN, y + 12, model))
            for workload, x in columns.items():
                if cell := cells.get((model, workload)):
                    shapes += bar(x, y, cell, scale)
            y += ROW_HEIGHT
    height = y + MARGIN // 2
    head = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}">',
        f"<title>{title}</title>",
        f"<style>{STYLE}</style>",
        f'<rect class="card" x="0.5" y="0.5" width="{WIDTH - 1}" height="{height - 1}" rx="8"/>',
    ]
    return "\n".join([*head, *shapes, "</svg>\n"])
