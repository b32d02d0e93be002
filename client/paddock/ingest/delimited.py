"""Reads CSV and its kin: finds the table, parses it, types the columns and indexes it by time."""

import contextlib
import io
import itertools
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from . import body, header, records, stamps, timecolumn, timeindex, times, vocabulary
from .columns import TextColumn
from .dates import DAY_FIRST, MONTH_FIRST
from .numerals import is_missing, numeral
from .options import SEPARATOR_NAMES, Options
from .parser import Parser
from .report import IngestError, Report, listed, quoted
from .shapes import trimmed

SENTINELS = (-99.99, -999.0, -999.99, -9999.0, -99999.0)


def read(data: bytes, options: Options, report: Report) -> pd.DataFrame:
    if not data or data.isspace():
        raise IngestError("the file is empty")
    skip = max((options.header or 0) - 1, 0)
    lines = records.head_lines(data, skip)
    if not lines:
        raise IngestError(f"--header: the file ends before line {options.header}")
    sep = options.sep or records.find_separator(lines)
    if sep != ",":
        report.note(f"separator: {({v: k for k, v in SEPARATOR_NAMES.items()}).get(sep, quoted(sep))}")
    head = header.find(records.trimmed_records(lines, sep, skip + 1), options, report)
    return Table(data, sep, head, options, report).frame()


class Table:
    def __init__(self, data: bytes, sep: str, head: header.Head, options: Options, report: Report) -> None:
        self._sep, self._head, self._options, self._report = sep, head, options, report
        self._names = [name or f"column_{i + 1}" for i, name in enumerate(head.names)]
        self._samples = head.samples()
        names = self._names if options.time_column else head.names
        self._time = timecolumn.choose(names, self._samples, options)
        self._verbatim = {timecolumn.position(name, self._names, "--text") for name in options.text}
        self._verbatim |= {i for i, name in enumerate(self._names) if self._holds_labels(i, name)}
        self._parser, self._columns = self._parse(data)

    def frame(self) -> pd.DataFrame:
        if not self._time:
            self._report.note(timeindex.NO_TIME)
            return self._values()
        names = [self._names[i] for i in self._time]
        cells = [trimmed(self._columns.pop(i)) for i in self._time]
        index, cite, order = timeindex.parse(cells, names, self._place, self._options, self._report)
        if order in (DAY_FIRST, MONTH_FIRST):  # Other columns of dates are read as the index was.
            self._options = replace(self._options, dayfirst=order == DAY_FIRST, monthfirst=order != DAY_FIRST)
        frame = self._values()
        frame.index = index.rename(self._head.names[self._time[0]] or "time")
        return timeindex.tidy(frame, cite, self._options, self._report)

    def _place(self, row: int) -> str:
        return f"line {self._parser.lines[row]}"

    def _holds_labels(self, i: int, name: str) -> bool:
        """Goes by the name, except that a `Stock` column of prices or a `Term` in years holds numbers."""
        if name in vocabulary.MAY_BE_SYMBOL:
            return name in vocabulary.SYMBOL or all(c.isalpha() and c.isupper() for c in self._samples[i])
        return name in vocabulary.LABEL and any(re.fullmatch(r"\d+[MmBbTt]", c) for c in self._samples[i])

    def _parse(self, data: bytes) -> tuple[Parser, dict[int, Any]]:
        """Most files hold nothing but rows. Only if that fails is every line surveyed, which is slow."""
        sep, width, first = self._sep, len(self._names), self._head.rows[0].line
        key, as_text = self._time[0] if self._time else None, {*self._time, *self._verbatim}
        missing = ["", *self._options.na, *self._declared_missing()]
        data = data[sum(map(len, itertools.islice(io.BytesIO(data), first - 1))) :]
        if key is not None and sep != " " and width > 1 and b'"' not in data:
            lines = range(first, first + data.count(b"\n") + (not data.endswith(b"\n")))
            parser = Parser(data, lines, sep, width, missing, self._report)
            is_usual = len(self._time) == len(missing) == 1 and not self._options.time_format
            if is_usual and (clean := parser.read_clean(key, as_text)) and not parser.doubtful(clean):
                return parser, clean
            if set(map(bytes.count, io.BytesIO(data), itertools.repeat(sep.encode()))) == {width - 1}:
                columns = parser.read(as_text)
                if not pd.isna(columns[key]).any() and body.fitting(columns[key], self._time_test()).all():
                    return parser, columns
        rows = body.Survey(self._head, sep, self._options, self._report).run(data, key, self._time_test())
        parser = Parser(*rows, sep, width, missing, self._report)
        return parser, parser.read(as_text)

    def _time_test(self) -> Callable[[str], bool]:
        """Whether a cell's shape belongs in the time column."""
        sample = self._samples[self._time[0]] if self._time else []
        if timecolumn.mostly(stamps.is_plain_number, sample):
            return stamps.is_plain_number
        if self._options.time_format:
            return lambda shape: shape.count("9") >= 2 and len(shape) <= max(map(len, sample)) + 8
        among_periods = any(re.fullmatch(r"\d{4}\D{1,2}\d\d?", cell) for cell in sample)  # such as 2024-Q1
        return lambda shape: stamps.is_written_time(shape) or shape == "9" * (4 if among_periods else 8)

    def _declared_missing(self) -> list[str]:
        """A title may say "Missing data are indicated by -99.99 or -999"."""
        titles = [" ".join(record.cells) for record in self._head.above]
        marks = [m for t in titles if "missing" in t.lower() for m in re.findall(r"-9{2,}(?:\.9+)?\b", t)]
        if marks:
            self._report.note(f"{listed(marks)} read as missing, as the title says")
        return marks

    def _values(self) -> pd.DataFrame:
        self._type_columns()
        for i, values in list(self._columns.items()):
            if not self._head.names[i] and not self._head.levels and self._is_filler(i, values):
                del self._columns[i]
            elif values.dtype in (int, float) and (least := np.fmin.reduce(values)) in SENTINELS:
                note = f"{least:g} kept as a number; if it means missing, give --na={least:g}"
                self._report.note(note, self._names[i])
        frame = pd.DataFrame(self._columns, index=pd.RangeIndex(len(self._parser.lines)))
        frame.columns = self._labels(list(self._columns))
        return frame

    def _type_columns(self) -> None:
        columns, options = self._columns, self._options
        objects = {i for i, values in columns.items() if values.dtype == object}
        texts = self._as_text(self._parser.doubtful(columns), objects)
        floats = {i for i, values in columns.items() if values.dtype.kind == "f"}
        commas = options.decimal == "," or any("," in text.proven_marks for text in texts.values())
        if commas or (self._sep == ";" and not self._proves_points(floats)):
            texts |= self._as_text(floats, set())  # pandas took 1.234 for a fraction, but it may be 1234.
        marks = {mark for text in texts.values() for mark in text.proven_marks}
        if texts and any((np.floor(columns[i]) < columns[i]).any() for i in floats - set(texts)):
            marks.add(".")
        for done, (i, text) in enumerate(texts.items()):
            self._report.progress("reading numbers", done, len(texts))
            if text.is_numeric:
                columns[i] = text.numbers(options.decimal, marks, self._report)
            else:
                columns[i] = self._words_or_dates(i, text.text(self._report))

    def _as_text(self, to_reread: set[int], others: set[int]) -> dict[int, TextColumn]:
        if to_reread:
            self._columns.update(self._parser.read(to_reread, only=to_reread))
        columns, wanted = self._columns, sorted(to_reread | others)
        return {i: TextColumn(self._names[i], columns[i], self._place, i in self._verbatim) for i in wanted}

    def _proves_points(self, positions: set[int]) -> bool:
        found = (numeral(cell) for i in positions for cell in self._samples[i])
        return self._options.decimal == "." or any(one and one.marks == "." for one in found)

    def _words_or_dates(self, i: int, cells: np.ndarray) -> Any:
        first = next((cell for cell in cells if isinstance(cell, str) and not is_missing(cell)), "")
        if i in self._verbatim or self._options.time_column == "none" or not stamps.is_written_time(first):
            return cells
        written = trimmed(cells)
        with contextlib.suppress(IngestError):
            parsed = times.parse(written, replace(self._options, time_format=None), self._place).times
            if all(map(is_missing, written[parsed.isna()])):
                self._report.note("read as dates", self._names[i])
                return parsed.array
        self._report.note("kept as text, since not every cell is clearly a date", self._names[i])
        return cells

    def _is_filler(self, i: int, values: Any) -> bool:
        """An unnamed column that is empty, or that only counts the rows as pandas and R write them."""
        if pd.isna(values).all():
            self._report.note(f"left out column {i + 1}, which is unnamed and empty")
            return True
        counts = i == 0 and values.dtype.kind == "i" and any(self._head.names) and values[0] in (0, 1)
        if counts and ((np.diff(values) == 1) | (values[1:] == values[0])).all():
            self._report.note("left out column 1, which is unnamed and only counts rows")
            return True
        return False

    def _labels(self, positions: list[int]) -> pd.Index:
        if levels := self._head.levels:
            self._report.note(f"{len(levels)} header rows became the levels of the column names")
            arrays = [[(level.cells + [""] * len(self._names))[i] for i in positions] for level in levels]
            titles = [level.cells[0] or None if self._time == [0] else None for level in levels]
            return pd.MultiIndex.from_arrays(arrays, names=titles)
        labels: dict[str, None] = {}
        for i in positions:
            label, copies = self._names[i], 0
            while label in labels or (copies and label in self._names):
                copies += 1
                label = f"{self._names[i]}.{copies}"
            if copies:
                self._report.note("renamed, since the name came twice", label)
            labels[label] = None
        return pd.Index(list(labels))
