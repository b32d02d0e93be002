"""The table and the chart of docs/benchmarks.md."""

import re
from pathlib import Path

from matplotlib.figure import Figure

from bench.measure import Row

HEADING = "| Work | Measured | Outcome | Target |\n|---|---|---|---|"
DOCS = Path(__file__).resolve().parents[1] / "docs"


def number(value: float) -> str:
    return f"{value:,.{2 if value < 10 else 1 if value < 100 else 0}f}"


def line(row: Row) -> str:
    figures = row.figures
    if not isinstance(figures, str):
        figures = "; ".join(f"{name} {number(value)}" for name, value in figures.items())
    return f"| {row.work} | {figures} | {row.outcome} | {row.target} |"


def draw(rows: list[Row], path: Path) -> None:
    figure = Figure(figsize=(9, 4.2), layout="constrained")
    for axes, row in zip(figure.subplots(2, 2).flat, (row for row in rows if row.charted), strict=True):
        assert not isinstance(row.figures, str)
        colours = ["#1f6feb" if name == "paddock" else "#a8b1bb" for name in row.figures]
        bars = axes.barh(list(row.figures), list(row.figures.values()), color=colours)
        axes.bar_label(bars, fmt=number, padding=3)
        axes.set_title(row.work, loc="left", fontsize=10)
        axes.invert_yaxis()
        axes.margins(x=0.15)
        axes.set_xticks([])
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(path, dpi=110, metadata={"Software": None})


def publish(rows: list[Row]) -> None:
    page = DOCS / "benchmarks.md"
    table = "\n".join([HEADING, *map(line, rows)]) + "\n"
    page.write_text(re.sub(r"\| Work \| Measured .*\n(\|.*\n)+", lambda _: table, page.read_text(), count=1))
    draw(rows, DOCS / "benchmarks.png")
