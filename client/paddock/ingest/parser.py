"""Runs pandas' CSV parser over a table's rows, and finds the columns that it cannot be trusted with."""

import io
import re
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from .body import Body
from .report import IngestError, Report, quoted

CELLS_AT_ONCE = 2_000_000


class Parser:
    def __init__(self, body: Body, sep: str, width: int, missing: Sequence[str], report: Report) -> None:
        self.body = body
        self._sep, self._width, self._missing, self._report = sep, width, missing, report

    def read(self, as_text: Iterable[int], only: Iterable[int] | None = None) -> dict[int, np.ndarray]:
        """Columns by position: numbers where pandas saw nothing else, or else objects."""
        wanted = sorted(range(self._width) if only is None else only)
        blocks: dict[int, list[np.ndarray]] = {i: [] for i in wanted}
        rows = 0
        try:
            for chunk in self._chunks(wanted, as_text) if wanted else ():
                for i, column in chunk.items():
                    blocks[i].append(column.to_numpy())
                rows += len(chunk)
                self._report.progress("parsing", rows, len(self.body.lines))
        except pd.errors.ParserError as error:
            if self.body.data.count(b'"') % 2:
                raise IngestError(f"line {self.body.lines[-1]}: a quote is never closed") from None
            raise IngestError(f"the rows cannot be parsed: {quoted(error, 120)}") from None
        if wanted and rows != len(self.body.lines):
            raise IngestError("the file's quotes can be read in more than one way; check them, and --sep")
        return {i: _joined(parts) for i, parts in blocks.items()}

    def _chunks(self, wanted: list[int], as_text: Iterable[int]) -> Iterable[pd.DataFrame]:
        return pd.read_csv(
            io.BytesIO(self.body.data),
            sep=self._sep,
            header=None,
            index_col=False,
            usecols=wanted,
            dtype=dict.fromkeys(as_text, object),
            keep_default_na=False,  # NA is a ticker
            na_values=["", *self._missing],
            skipinitialspace=True,
            skip_blank_lines=False,
            float_precision="round_trip",
            low_memory=False,
            chunksize=max(CELLS_AT_ONCE // self._width, 2000),
        )

    def doubtful(self, columns: dict[int, np.ndarray]) -> set[int]:
        """Columns that may have lost something as numbers: leading zeros, or digits past a float's."""
        sep = re.escape(self._sep.encode())
        # Opens with a literal, which makes the search many times faster.
        padded = re.search(rb'0(?<![^%s\n" ]0)\d+(?![^%s\n" ])' % (sep, sep), self.body.data)
        found = set()
        for i, values in columns.items():
            if values.dtype == object:
                doubt = pd.api.types.infer_dtype(values, skipna=True) not in ("string", "empty")
            elif values.dtype.kind == "f":
                large = (np.abs(values) > 2**53).any()
                doubt = bool(padded or large) and np.array_equal(values, np.floor(values), equal_nan=True)
            else:
                doubt = bool(padded) and values.dtype.kind != "b"
            if doubt:
                found.add(i)
        return found


def _joined(parts: list[np.ndarray]) -> np.ndarray:
    kinds = {part.dtype.kind for part in parts}
    if len(kinds) > 1 and kinds != {"i", "f"}:  # NumPy would make numbers of booleans
        parts = [part.astype(object) for part in parts]
    return parts[0] if len(parts) == 1 else np.concatenate(parts)
