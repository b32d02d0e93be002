"""What the model is told about a frame. All of it is worked out from the rows inside the window."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..codec import timeaxis, window
from ..codec.text import printable, shorten
from ..codec.timeaxis import Table
from .plan import Window

_MOST_COLUMNS = 60
_MOST_LABELS = 30
_LABEL_WIDTH = 40
_SAMPLE_ROWS, _SAMPLE_COLUMNS = 6, 12


@dataclass(frozen=True)
class Survey:
    bounds: Window  # the operator's, and with `until` also without the columns that begin later
    headline: str
    details: str


def headline(kind: str, rows: int, columns: int, first: str | None, last: str | None) -> str:
    shape = f"{rows:,} rows" + ("" if kind == "Series" else f", {columns:,} columns")
    return f"{kind}, {shape}" + (f", from {first} to {last}" if first else "")


def survey(whole: Table, bounds: Window) -> Survey:
    """Raises ValueError where the bounds cannot cut this frame, or leave nothing of it."""
    table = window.cut(whole, **bounds) if bounds else whole
    if bounds and not len(table):
        raise ValueError("it has no rows between --since and --until")
    if "until" in bounds and isinstance(table, pd.DataFrame):
        # In a wide frame, a column with nothing in it yet names a symbol that will be listed later.
        begun = table.count().to_numpy() > 0
        if not begun.all():
            if not begun.any():
                raise ValueError("it has no values between --since and --until")
            if "columns" not in bounds:
                bounds = bounds | {"columns": _names_for(table.columns, begun)}
                table = window.cut(whole, **bounds)
            table = table.iloc[:, table.count().to_numpy() > 0]
    frame = table.to_frame() if isinstance(table, pd.Series) else table
    times = timeaxis.row_times(table)
    span = (None, None) if times is None or not len(times) else (str(times.min()), str(times.max()))
    return Survey(bounds, headline(type(table).__name__, len(frame), frame.shape[1], *span), _details(frame))


def _names_for(labels: pd.Index, wanted: np.ndarray) -> list[str]:
    """A window picks columns by one header row. This takes the row that lets the fewest others through."""
    levels = [pd.Index([str(name) for name in labels.get_level_values(n)]) for n in range(labels.nlevels)]
    best = min(levels, key=lambda level: level.isin(level[wanted]).sum())
    return list(best[wanted].unique())


def _label(label: Any) -> str:
    return shorten(repr(label.item() if isinstance(label, np.generic) else label), _LABEL_WIDTH)


def _listed(labels: Any) -> str:
    return ", ".join(map(_label, labels[:_MOST_LABELS])) + (", …" if len(labels) > _MOST_LABELS else "")


def _line(name: Any, values: pd.Series | pd.Index) -> str:
    facts = [str(values.dtype)]
    if missing := int(values.isna().sum()):
        facts.append(f"{missing:,} missing")
    present = values.dropna()
    if len(present) and values.dtype.kind in "iuf":
        facts.append(f"from {present.min():.6g} to {present.max():.6g}")
    elif len(present) and values.dtype.kind in "OU" and isinstance(next(iter(present)), str):
        distinct = present.astype(str).unique()
        facts.append(f"{len(distinct):,} distinct: {_listed(distinct)}")
    return f"- {_label(name)}: {', '.join(facts)}"


def _details(frame: pd.DataFrame) -> str:
    """The most needed first, since a long text loses its end."""
    lines = ["Index:"]
    lines += [_line(name, frame.index.get_level_values(n)) for n, name in enumerate(frame.index.names)]
    lines += ["Columns:"]
    lines += [_line(name, column) for name, column in frame.iloc[:, :_MOST_COLUMNS].items()]
    if frame.shape[1] > _MOST_COLUMNS:
        lines += [f"- and {frame.shape[1] - _MOST_COLUMNS:,} more"]
    sample = frame.to_string(max_rows=_SAMPLE_ROWS, max_cols=_SAMPLE_COLUMNS, max_colwidth=_LABEL_WIDTH)
    return printable("\n".join([*lines, "First and last rows:", sample]))
