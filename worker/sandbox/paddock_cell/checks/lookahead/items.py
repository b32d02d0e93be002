"""The items of a job's result that the check can judge, each as a table indexed by time."""

import enum
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from paddock.codec import timeaxis
from paddock.codec.text import shorten
from paddock.codec.timeaxis import Table

from .outputs import Output, output_like, output_of
from .timeline import NEVER, TimedFrame, Timeline

Path = tuple[Any, ...]  # "result" or a variable's name, and then the keys that lead to an item
_FEWEST_ROWS = 10
_DENSE = 0.8  # the share of the frames' rows, over its span, that a table must have to count as a history


class Stamps(enum.Enum):
    """Where an item's rows get their times."""

    INDEX = enum.auto()
    COLUMN = enum.auto()
    FRAME = enum.auto()  # it has no times, but a row for each of a frame's


def name_of(path: Path) -> str:
    return shorten(path[0] + "".join(f"[{key!r}]" for key in path[1:]), 200)


def _parts(value: Any, path: Path) -> Iterator[tuple[Path, Any]]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _parts(item, (*path, key))
    elif isinstance(value, list) and any(
        isinstance(item, dict | list | Table | np.ndarray) for item in value
    ):
        parts = [part for key, item in enumerate(value) for part in _parts(item, (*path, key))]
        holds_tables = any(isinstance(item, Table | np.ndarray) for _, item in parts)
        yield from parts if holds_tables else [(path, value)]
    elif not isinstance(value, str | bytes | None):
        yield path, value


def parts_of(picked: dict[str, Any]) -> dict[Path, Any]:
    """Take apart what `check.pick` gave. Text is left out, since no check could say anything of it."""
    parts = dict(_parts(picked.get("value"), ("result",)))
    for name, column, content in picked.get("variables", ()):
        parts[(name,) if column is None else (name, column)] = content
    return parts


def _indexed_by_column(table: Any) -> Table | None:
    place = timeaxis.time_column(table) if isinstance(table, pd.DataFrame) else None
    times = None if place is None else timeaxis.row_times(table)
    if times is None:
        return None
    return table.iloc[:, [other for other in range(table.shape[1]) if other != place]].set_axis(times)


def _indexed_like(part: Any, frame: TimedFrame, cut: int) -> Table | None:
    """Give a part the stamps of the frame's rows that a cut keeps, if it has as many rows."""
    times = timeaxis.row_times(frame.table)
    assert times is not None
    if cut != NEVER:
        times = times[(frame.known_by_row <= cut) & (frame.known_by_row != timeaxis.NO_TIME)]
    if isinstance(part, list) and len(part) == len(times):
        part = pd.Series(part)
    if isinstance(part, np.ndarray) and part.ndim in (1, 2):
        part = pd.Series(part) if part.ndim == 1 else pd.DataFrame(part)
    return part.set_axis(times) if isinstance(part, Table) and len(part) == len(times) else None


@dataclass
class Item:
    path: Path
    stamps: Stamps
    output: Output
    frame: TimedFrame | None = None  # for `Stamps.FRAME`

    @property
    def is_variable(self) -> bool:
        return self.path[0] != "result"

    def in_rerun(self, parts: dict[Path, Any], cut: int) -> Output | None:
        """Read the same item from a rerun. None if it is missing there, or has another shape."""
        part = parts.get(self.path)
        if self.frame is not None:
            part = _indexed_like(part, self.frame, cut)
        elif self.stamps is Stamps.COLUMN and isinstance(part, Table) and len(part):
            part = _indexed_by_column(part)
        return output_like(self.output, part) if isinstance(part, Table) else None


def _is_history(output: Output, timeline: Timeline) -> bool:
    """A list of trades is none: a row stamped with a trade's entry rightly holds its exit too."""
    spanned = np.diff(timeline.moments.searchsorted([output.start[0], output.due[-1]]))[0]
    has_other_times = timeaxis.time_column(pd.DataFrame(output.table, copy=False)) is not None
    return len(output.stamps) >= _FEWEST_ROWS and (
        len(output.stamps) >= _DENSE * spanned or (output.is_periodic(timeline) and not has_other_times)
    )


def _item(path: Path, part: Any, timeline: Timeline) -> Item | None:
    if isinstance(part, Table) and timeaxis.index_times(part.index) is not None:
        output = output_of(part, timeline)
        is_usable = output is not None and (path[0] == "result" or _is_history(output, timeline))
        return Item(path, Stamps.INDEX, output) if output and is_usable else None
    if (table := _indexed_by_column(part)) is not None:
        output = output_of(table, timeline)
        return Item(path, Stamps.COLUMN, output) if output and _is_history(output, timeline) else None
    for frame in timeline.frames:
        table = _indexed_like(part, frame, NEVER) if len(frame.table) >= _FEWEST_ROWS else None
        if table is not None and (output := output_of(table, timeline)):
            return Item(path, Stamps.FRAME, output, frame)
    return None


def items_of(picked: dict[str, Any], timeline: Timeline) -> tuple[list[Item], list[Path]]:
    """Give the items to judge, and the parts of the value that cannot be judged.

    Variables are judged only where the value leaves something out, as a script that prints does.
    """
    parts = parts_of(picked) if timeline.frames else {}
    in_value = {path: _item(path, part, timeline) for path, part in parts.items() if path[0] == "result"}
    items = [item for item in in_value.values() if item]
    others = [path for path, item in in_value.items() if not item]
    if others or not items:
        # A frame's own column, such as a vendor's `signal`, would pass whatever the code did.
        given = {str(label) for frame in timeline.frames for label in getattr(frame.table, "columns", ())}
        for path, part in parts.items():
            if path[0] != "result" and given.isdisjoint(path[1:]) and (item := _item(path, part, timeline)):
                items.append(item)
    return items, others
