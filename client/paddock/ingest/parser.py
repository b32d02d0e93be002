"""Runs a library's CSV parser over a table's rows, and finds the columns that it cannot be trusted with."""

import contextlib
import functools
import io
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from .report import IngestError, Report

CELLS_AT_ONCE = 2_000_000


@dataclass
class Parser:
    data: bytes  # only rows of data, each with at least `width` fields
    lines: Sequence[int]  # where each row stands in the file
    sep: str
    width: int
    missing: Sequence[str]
    report: Report

    def read(self, as_text: Iterable[int], only: Iterable[int] | None = None) -> dict[int, np.ndarray]:
        """Columns by position: numbers where pandas saw nothing else, or else objects."""
        chunks = []
        try:
            for chunk in pd.read_csv(
                io.BytesIO(self.data),
                sep=self.sep,
                header=None,
                index_col=False,
                usecols=sorted(only or range(self.width)),
                dtype=dict.fromkeys(as_text, object),
                keep_default_na=False,  # NA is a ticker
                na_values=self.missing,
                skipinitialspace=True,
                skip_blank_lines=False,
                float_precision="round_trip",
                low_memory=False,
                chunksize=max(CELLS_AT_ONCE // self.width, 2000),
            ):
                chunks.append(chunk)
                self.report.progress("parsing", chunk.index.stop, len(self.lines))
        except pd.errors.ParserError:  # The rows' widths have been checked, so only a quote can be at fault.
            raise IngestError(f"line {self.lines[-1]}: a quote is never closed") from None
        if sum(map(len, chunks)) != len(self.lines):
            raise IngestError("the file's quotes can be read in more than one way; check them, and --sep")
        return {i: column.to_numpy() for i, column in pd.concat(chunks).items()}

    def read_clean(self, time: int, as_text: Iterable[int]) -> dict[int, np.ndarray] | None:
        """The same through pyarrow, which is much faster. None unless `time` is ISO 8601 in every row."""
        with contextlib.suppress(ImportError, ValueError):
            from pyarrow import csv

            types = {f"f{i}": "string" for i in as_text} | {f"f{time}": "timestamp[ns]"}
            table = csv.read_csv(
                io.BytesIO(self.data),
                csv.ReadOptions(autogenerate_column_names=True, use_threads=False),
                csv.ParseOptions(delimiter=self.sep, ignore_empty_lines=False),
                csv.ConvertOptions(column_types=types, null_values=[""], strings_can_be_null=True),
            )
            plain = all(f.name in types or str(f.type) in ("int64", "double", "string") for f in table.schema)
            if plain and table.shape == (len(self.lines), self.width) and not table[time].null_count:
                return dict(enumerate(column.to_numpy() for column in table.columns))
        return None

    @functools.cached_property
    def _has_leading_zero(self) -> bool:
        """Whether some field is such as 007 or 0x1F. The search takes as long as parsing does."""
        sep = re.escape(self.sep.encode())
        # The pattern opens with a literal zero, which makes the search many times faster.
        return bool(re.search(rb'0(?<![^%s\n" ]0)(?:\d+(?![^%s\n" ])|[xX])' % (sep, sep), self.data))

    def doubtful(self, columns: dict[int, np.ndarray]) -> set[int]:
        """Columns that may have lost something as numbers: leading zeros, or digits past a float's."""
        whole = {i for i, v in columns.items() if v.dtype.kind in "iuf" and not (np.floor(v) < v).any()}
        if not (whole and self._has_leading_zero):
            whole = {i for i in whole if columns[i].dtype.kind == "f" and (np.abs(columns[i]) > 2**53).any()}
        kinds = {i: pd.api.types.infer_dtype(v, skipna=True) for i, v in columns.items() if v.dtype == object}
        return whole | {i for i, kind in kinds.items() if kind not in ("string", "empty")}
