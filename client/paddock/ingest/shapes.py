"""Groups a column's cells by shape: the text with every digit made a 9.

A million cells have a handful of shapes. So each pattern is matched once a shape, and the places
that it finds hold for the whole group.
"""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

_NINES = str.maketrans("012345678\x01", "9999999990")
_LEADING_ZERO = re.compile(r"0(?<![0-9.,]0)")
_BLOCK = 1 << 18


class Shapes:
    def __init__(self, cells: np.ndarray, *, leading_zeros: bool = False) -> None:
        """`cells` are strings without NUL. With `leading_zeros`, a zero that opens a number stays."""
        seen: dict[str, int] = {}
        self._codes = np.empty(len(cells), np.int32)
        for start in range(0, len(cells), _BLOCK):
            joined = "\0".join(cells[start : start + _BLOCK].tolist()).replace("\x01", "?")
            if leading_zeros:
                joined = _LEADING_ZERO.sub("\x01", joined)
            codes, shapes = pd.factorize(np.array(joined.translate(_NINES).split("\0"), dtype=object))
            known = np.array([seen.setdefault(shape, len(seen)) for shape in shapes])
            self._codes[start : start + _BLOCK] = known[codes]
        self.distinct = list(seen)

    def rows_where(self, flags: list[bool]) -> np.ndarray:
        """Spreads one flag for each distinct shape over the cells."""
        return np.array(flags, dtype=bool)[self._codes]

    def groups(self) -> Iterator[tuple[str, np.ndarray]]:
        """Each shape with its rows, in blocks that bound the memory of whoever converts them."""
        order = np.argsort(self._codes, kind="stable")
        start = 0
        for shape, end in zip(self.distinct, np.bincount(self._codes).cumsum().tolist(), strict=True):
            for block in range(start, end, _BLOCK):
                yield shape, order[block : min(block + _BLOCK, end)]
            start = end


def trimmed(cells: np.ndarray) -> np.ndarray:
    """Strings without surrounding space; a missing cell becomes the empty string."""
    return np.array([cell.strip() if isinstance(cell, str) else "" for cell in cells.tolist()], dtype=object)
