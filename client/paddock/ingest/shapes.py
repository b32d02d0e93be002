"""Groups a column's cells by shape: the text with every digit made a 9.

A million cells have a handful of shapes. So each pattern is matched once for each shape, and the
positions that it finds hold for all the cells of that shape.
"""

import re
from collections.abc import Container, Iterator

import numpy as np
import pandas as pd

_NINES = str.maketrans("012345678\x01", "9999999990")
_LEADING_ZERO = re.compile(r"0(?<![0-9.,]0)(?!0+(?:\0|$))")
_BLOCK = 1 << 18


def shape_of(text: str) -> str:
    return text.translate(_NINES)


class Shapes:
    def __init__(self, cells: np.ndarray, *, leading_zeros: bool = False) -> None:
        """`cells` are strings without NUL. `leading_zeros` keeps the first zero of 007, but not of 000."""
        seen: dict[str, int] = {}
        self._codes = np.empty(len(cells), np.int32)
        for start in range(0, len(cells), _BLOCK):
            joined = "\0".join(cells[start : start + _BLOCK].tolist()).replace("\x01", "?")
            if leading_zeros:
                joined = _LEADING_ZERO.sub("\x01", joined)
            codes, shapes = pd.factorize(np.array(shape_of(joined).split("\0"), dtype=object))
            known = np.array([seen.setdefault(shape, len(seen)) for shape in shapes])
            self._codes[start : start + _BLOCK] = known[codes]
        self.distinct = list(seen)

    def rows_with(self, shapes: Container[str]) -> np.ndarray:
        return np.array([shape in shapes for shape in self.distinct], dtype=bool)[self._codes]

    def groups(self) -> Iterator[tuple[str, np.ndarray]]:
        """Each shape with its rows, in blocks that bound the memory of whoever converts them."""
        groups = np.split(np.argsort(self._codes, kind="stable"), np.bincount(self._codes).cumsum())
        for shape, rows in zip(self.distinct, groups, strict=False):
            yield from ((shape, rows[start : start + _BLOCK]) for start in range(0, len(rows), _BLOCK))


def trimmed(cells: np.ndarray) -> np.ndarray:
    """Text without surrounding space, and a missing cell as the empty string. Datetimes stay."""
    if cells.dtype.kind == "M":
        return cells
    return np.array([cell.strip() if isinstance(cell, str) else "" for cell in cells.tolist()], dtype=object)
