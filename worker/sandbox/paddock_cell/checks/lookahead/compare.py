"""Find where two runs' tables differ, over chosen rows of each."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .outputs import Output, text_of

_NOISE = {4: 1e-4, 8: 1e-8}  # by bytes in a float: the relative difference that rounding may cause
_TINY = 1e-13  # below this a number is a rounded zero


@dataclass
class Difference:
    """The first cell that differs."""

    start: int
    time: Any
    column: str
    original: Any  # None where absent
    rerun: Any
    only_absent: bool = False  # Wherever the two runs differ, the rerun's cell is missing.


class Pairing:
    """Matches the rows of two outputs by time and label; -1 stands for no row."""

    def __init__(self, original: Output, ours: np.ndarray, rerun: Output, theirs: np.ndarray) -> None:
        self._original, self._rerun = original, rerun
        self.ours, self.theirs = np.flatnonzero(ours), np.flatnonzero(theirs)
        if not self._in_step():
            left, right = _keys(original, self.ours), _keys(rerun, self.theirs)
            keys = [name for name in left if name != "row"]
            both = left.merge(right, "outer", on=keys).sort_values("start", kind="stable")
            self.ours, self.theirs = (both[name].fillna(-1).to_numpy(int) for name in ("row_x", "row_y"))
        self.start = np.where(
            self.ours >= 0, _at(original.start, self.ours, 0), _at(rerun.start, self.theirs, 0)
        )

    def _in_step(self) -> bool:
        """Whether the rows already match one for one, which spares most comparisons a join."""
        original, rerun = self._original, self._rerun
        if not np.array_equal(original.start[self.ours], rerun.start[self.theirs]):
            return False
        pairs = list(zip(original.labels, rerun.labels, strict=True))
        if not original.table.index.is_unique:
            # Only their contents tell these rows apart.
            pairs += [(column, rerun.columns.get(key)) for key, column in original.columns.items()]
        return all(
            right is not None and pd.Series(left[self.ours]).equals(pd.Series(right[self.theirs]))
            for left, right in pairs
        )

    def first_difference(self, counted: np.ndarray) -> Difference | None:
        """Compare the pairs that `counted` marks."""
        ours, theirs, start = self.ours[counted], self.theirs[counted], self.start[counted]
        first, only_absent = None, True
        for key in dict.fromkeys([*self._original.columns, *self._rerun.columns]):
            left, right = _column(self._original, key, ours), _column(self._rerun, key, theirs)
            if _are_identical(left, right):
                continue
            differs = _differs(left, right)
            # A symbol that is listed later has no rows or column yet, where the whole run pads it.
            differs &= ~((theirs < 0) & _blank(left)) & ~((ours < 0) & _blank(right))
            if key not in self._rerun.columns or key not in self._original.columns:
                differs &= len(pd.unique((left if key in self._original.columns else right)[differs])) > 1
            if not differs.any():
                continue
            only_absent &= bool(pd.isna(right[differs]).all())
            at = int(differs.argmax())
            if first is None or start[at] < first.start:
                time = self._original.times[ours[at]] if ours[at] >= 0 else self._rerun.times[theirs[at]]
                was, became = (None if pd.isna(side[at]) else side[at] for side in (left, right))
                first = Difference(int(start[at]), time, key[0], was, became)
        if first is not None:
            first.only_absent = only_absent
        return first


def _keys(output: Output, rows: np.ndarray) -> pd.DataFrame:
    keys = pd.DataFrame({"start": output.start[rows]})
    for number, labels in enumerate(output.labels):
        codes, names = pd.factorize(labels[rows])
        keys[f"label{number}"] = np.array([*map(str, names), ""], object)[codes]
    names = list(keys)
    keys["repeat"] = 0
    keys["row"] = rows
    if keys.duplicated(names).any():
        # An unstable sort orders the rows of one time differently in each run, so order them by content.
        columns = sorted(output.columns.values(), key=lambda column: column.dtype != object)[:8]
        content = [pd.factorize(column[rows], sort=True)[0] for column in reversed(columns)]
        keys = keys.take(np.lexsort([*content, keys["start"]])).reset_index(drop=True)
        keys["repeat"] = keys.groupby(names).cumcount()
    return keys


def _at(values: np.ndarray, rows: np.ndarray, absent: Any) -> np.ndarray:
    return np.append(values, np.array([absent], values.dtype))[rows]


def _column(output: Output, key: tuple[str, int], rows: np.ndarray) -> np.ndarray:
    column = output.columns.get(key)
    if column is None:
        return np.full(len(rows), np.nan)
    return _at(column, rows, None if column.dtype == object else np.nan)


def _blank(values: np.ndarray) -> np.ndarray:
    return pd.isna(values) | (values == 0)


def _are_identical(left: np.ndarray, right: np.ndarray) -> bool:
    """Most columns are, and that is far quicker to see than which cells are close."""
    return left.dtype == right.dtype != object and left.tobytes() == right.tobytes()


def _differs(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    if left.dtype == object or right.dtype == object:
        return (_as_text(left) != _as_text(right)) & ~(pd.isna(left) & pd.isna(right))
    noise = _NOISE[min(left.itemsize, right.itemsize)]
    sizes = abs(left[np.isfinite(left)])
    usual = float(np.median(sizes)) if len(sizes) else 0.0
    with np.errstate(all="ignore"):
        return ~np.isclose(left, right, rtol=noise, atol=max(noise * usual, _TINY), equal_nan=True)


def _as_text(values: np.ndarray) -> np.ndarray:
    """Numbers beside text: a column of mixed kinds, in which one run has met no text yet."""
    if values.dtype == object:
        return values
    return np.fromiter((text_of(number) for number in values.tolist()), object, len(values))
