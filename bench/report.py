"""The table and the chart of docs/benchmarks.md, and the README's table of headline figures."""

import re
from collections.abc import Iterable
from pathlib import Path

from matplotlib.figure import Figure

from bench.measure import Row

HEADING = "| Work | Measured | Outcome | Target |\n|---|---|---|---|"
PEERS = ("paddock", "Celery", "RQ", "floor")
ROOT = Path(__file__).resolve().parents[1]


def number(value: float) -> str:
    return f"{value:,.{2 if value < 10 else 1 if value < 100 else 0}f}"


def line(row: Row) -> str:
    figures = row.figures
    if not isinstance(figures, str):
        figures = "; ".join(f"{name} {number(value)}" for name, value in figures.items())
    return f"| {row.work} | {figures} | {row.outcome} | {row.target} |"


def draw(rows: list[Row], path: Path) -> None:
    figure = Figure(figsize=(9, 4.2), layout="constrained")
    for axes, row in zip(figure.subplots(2, 2).flat, (row for row in rows if row.charted), strict=False):
        assert not isinstance(row.figures, str)
        colours = ["#1f6feb" if name == "paddock" else "#a8b1bb" for name in row.figures]
        bars = axes.barh(list(row.figures), list(row.figures.values()), color=colours)
        axes.bar_label(bars, labels=[number(value) for value in row.figures.values()], padding=3)
        axes.set_title(row.work, loc="left", fontsize=10)
        axes.invert_yaxis()
        axes.margins(x=0.15)
        axes.set_xticks([])
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(path, dpi=110, metadata={"Software": None})


def headline(row: Row) -> str:
    figures = row.figures
    assert not isinstance(figures, str)
    return (
        f"| {row.work} | {' | '.join(number(figures[peer]) if peer in figures else '' for peer in PEERS)} |"
    )


def replace_table(page: Path, heading: str, lines: Iterable[str]) -> None:
    """The table is known by its first two columns."""
    start = "|".join(heading.split("|")[:3])
    table = "\n".join([heading, *lines, ""])
    text, found = re.subn(rf"(?m)^{re.escape(start)}\|.*\n(\|.*\n)+", lambda _: table, page.read_text())
    assert found == 1, f"{page} must have one table that starts with {start}"
    page.write_text(text)


def publish(rows: list[Row], root: Path = ROOT) -> None:
    replace_table(root / "docs/benchmarks.md", HEADING, map(line, rows))
    draw(rows, root / "docs/benchmarks.png")
    heading = f"| Work | {' | '.join(PEERS)} |\n|---|{'---|' * len(PEERS)}"
    replace_table(root / "README.md", heading, (headline(row) for row in rows if row.headline))
