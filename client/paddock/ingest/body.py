"""Tells a table's rows from the lines around and among them, and accounts for each line left out."""

import array
import csv
import io
import itertools
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from . import records, vocabulary
from .header import Head
from .numerals import is_missing
from .options import Options
from .records import Record
from .report import IngestError, Report, check_bad_rows, counted, quoted
from .shapes import Shapes, trimmed
from .stamps import DATE_LIKE


def fitting(cells: np.ndarray, is_time: Callable[[str], bool]) -> np.ndarray:
    shapes = Shapes(cells)
    return shapes.rows_with({shape for shape in shapes.distinct if is_time(shape.strip())})


class Survey:
    """Takes each record with a time and the right width for a row, and examines all the others."""

    def __init__(self, head: Head, sep: str, options: Options, report: Report) -> None:
        self._head, self._sep, self._options, self._report = head, sep, options, report
        self._width, self._skip = len(head.names), options.skip_bad_rows
        self._known = {tuple(record.cells[: record.extent]) for record in head.above}
        self._left_out: dict[str, list[Record]] = {}

    def run(self, data: bytes, key: int | None, is_time: Callable[[str], bool]) -> tuple[bytes, Any]:
        """Returns the rows and their line numbers. In a row, the cell in column `key` passes `is_time`."""
        first = self._head.rows[0].line
        lines = io.BytesIO(data).readlines()
        starts, keys, even = self._census(lines, first, key or 0)
        timed = even & (keys != "") & (keys != self._head.names[0]) if key is None else fitting(keys, is_time)
        bounds = np.append(starts - first, len(lines))
        keep, self._total = timed.copy(), len(timed)
        last_row = int(np.flatnonzero(timed)[-1]) if timed.any() else -1
        for i in np.flatnonzero(~(timed & even)).tolist():
            span = slice(bounds[i], bounds[i + 1])
            record = records.trimmed_records(lines[span], self._sep, int(starts[i]))[0]
            if not timed[i] and i < last_row and self._opens_table(record, timed[i + 1], even[i + 1]):
                self._report.note(
                    f"left out everything from line {record.line}, where another table starts "
                    f"({counted(timed[i:].sum(), 'row')} in all); --header {record.line} reads that one"
                )
                keep[i:] = False
                break
            keep[i] = self._is_row(record, bool(timed[i]), key, at_end=i > last_row >= 0)
            if keep[i]:
                lines[span] = [self._rewritten(record)] + [b""] * (span.stop - span.start - 1)
        for kind, (one, *more) in self._left_out.items():
            where = f"{'the first on ' if more else ''}line {one.line}"
            text = f": {quoted(self._sep.join(one.cells[: one.extent]))}" if one.extent else ""
            self._report.note(f"skipped {counted(len(more) + 1, f'{kind} line')}, {where}{text}")
        if not keep.any():
            raise IngestError("the file has no rows of data")
        if len(broken := starts[keep & (np.diff(bounds) > 1)]):
            self._report.note(f"{counted(len(broken), 'row')} with a line break, from line {broken[0]}")
        return b"".join(itertools.compress(lines, np.repeat(keep, np.diff(bounds)).tolist())), starts[keep]

    def _census(self, lines: list[bytes], first: int, key: int) -> tuple[np.ndarray, ...]:
        """For each record: its line, its cell in column `key`, and whether it has the table's width."""
        starts, even, keys, width = array.array("q"), array.array("b"), [], self._width
        for line, cells in records.split(lines, self._sep, first):
            starts.append(line)
            even.append(len(cells) >= width and not any(cells[width:]))
            keys.append(cells[key] if key < len(cells) else "")
            if not line & 0xFFFF:
                self._report.progress("checking rows", line - first, len(lines))
        return np.array(starts), trimmed(np.array(keys, dtype=object)), np.array(even, dtype=bool)

    def _opens_table(self, record: Record, before_row: bool, of_same_width: bool) -> bool:
        """Whether the record is a new header, or the old one under a new title."""
        names = [cell for cell in record.cells if not is_missing(cell)]
        if not names or names[0].startswith("#") or any(map(records.is_value, names)):
            return False
        if tuple(record.cells[: record.extent]) in self._known:
            title = self._just_before(record, "text")
            return title is not None and not re.search(r"(?i)\bpage\s*\d", " ".join(title.cells))
        if not before_row or len(names) < (max(self._width - 1, 2) if of_same_width else 2):
            return False
        set_apart = self._just_before(record, "text") or self._just_before(record, "blank")
        opens = bool(set_apart) or any(name in vocabulary.TIME for name in names)
        if not opens and not self._skip:
            raise IngestError(
                f"line {record.line} may be a remark or the header of another table; "
                f"read past it with --skip-bad-rows, or from it with --header {record.line}"
            )
        return opens

    def _just_before(self, record: Record, kind: str) -> Record | None:
        found = self._left_out.get(kind)
        return found[-1] if found and record.line - found[-1].line <= 2 else None

    def _is_row(self, record: Record, timed: bool, key: int | None, at_end: bool) -> bool:
        values = sum(map(records.is_number, record.cells))
        stamp = record.cells[key] if key is not None and key < len(record.cells) else ""
        dated = stamp[:1].isdigit() or DATE_LIKE.match(stamp)
        if not record.extent:
            kind = "blank"
        elif tuple(record.cells[: record.extent]) in self._known:
            kind = "repeated header"
        elif timed or (key is None and (len(record.cells) > 1 or values)):
            return self._has_width(record)
        elif record.cells[0].startswith("#") and not is_missing(record.cells[0]) or not values:
            kind = "footer" if at_end else "text"
        elif at_end and not (dated and len(record.cells) >= self._width):
            kind = "footer"
        else:
            return self._bad(record, f"has {quoted(stamp)} where its time should be", "check --time-format")
        self._left_out.setdefault(kind, []).append(record)
        return False

    def _has_width(self, record: Record) -> bool:
        if record.extent <= self._width <= len(record.cells):
            return True
        problem = f"has {counted(len(record.cells), 'field')} where the table has {self._width}"
        if record.extent > self._width:
            return self._bad(record, problem, "check --sep and that numbers with commas are quoted")
        if not self._options.pad_short_rows:
            return self._bad(record, problem, "fill the last fields as missing with --pad-short-rows")
        self._report.note("short rows filled with missing values")
        return True

    def _bad(self, record: Record, problem: str, advice: str) -> bool:
        bad = self._left_out.setdefault("bad", [])
        bad.append(record)
        check_bad_rows(len(bad), self._total, self._skip, f"line {record.line} {problem}", advice)
        return False

    def _rewritten(self, record: Record) -> bytes:
        text = io.StringIO()
        writer = csv.writer(text, delimiter=self._sep, lineterminator="\n", quoting=csv.QUOTE_ALL)
        writer.writerow((record.cells + [""] * self._width)[: self._width])
        return text.getvalue().encode()
