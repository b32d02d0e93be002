"""Tells a table's rows from the lines around and among them, and accounts for each line left out."""

import array
import csv
import io
import itertools
import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from . import records, vocabulary
from .header import Head
from .numerals import is_missing
from .options import Options
from .records import Record
from .report import IngestError, Report, counted, quoted
from .shapes import Shapes, trimmed


@dataclass
class Body:
    data: bytes  # only rows of data, each with at least the table's width
    lines: np.ndarray  # where each row stands in the file


def offset_of(data: bytes, line: int) -> int:
    return sum(map(len, itertools.islice(io.BytesIO(data), line - 1)))


def if_plain(data: bytes, first_line: int, sep: str, width: int) -> Body | None:
    """The common case, told at a glance: no quotes, and the same number of fields on every line."""
    if sep == " " or width < 2 or b'"' in data:
        return None
    counts = np.fromiter(map(bytes.count, io.BytesIO(data), itertools.repeat(sep.encode())), np.int32)
    return Body(data, np.arange(len(counts)) + first_line) if (counts == width - 1).all() else None


def fitting(cells: np.ndarray, is_time: Callable[[str], bool]) -> np.ndarray:
    shapes = Shapes(cells)
    return shapes.rows_where([is_time(shape.strip()) for shape in shapes.distinct])


class Survey:
    """Goes through every record. Those with a time and the right width are rows; the rest get a look."""

    def __init__(self, head: Head, sep: str, options: Options, report: Report) -> None:
        self._head, self._sep, self._options, self._report = head, sep, options, report
        self._width = len(head.names)
        self._known = {tuple(record.cells[: record.extent]) for record in head.above}
        self._left_out: dict[str, list[Record]] = {}

    def run(self, data: bytes, key: int | None, is_time: Callable[[str], bool]) -> Body:
        """`key` is the column whose cells pass `is_time` in a row of data."""
        first = self._head.rows[0].line
        lines = io.BytesIO(data).readlines()
        starts, timed, even = self._census(lines, first, key, is_time)
        bounds = np.append(starts - first, len(lines))
        keep = timed.copy()
        last_row = int(np.flatnonzero(timed)[-1]) if timed.any() else -1
        for i in np.flatnonzero(~(timed & even)).tolist():
            span = slice(bounds[i], bounds[i + 1])
            record = records.trimmed_records(lines[span], self._sep, int(starts[i]))[0]
            if not timed[i] and i < last_row and self._opens_table(record, timed[i + 1], even[i + 1]):
                self._note_next_table(record, int(timed[i:].sum()))
                keep[i:] = False
                break
            keep[i] = self._is_row(record, bool(timed[i]), key, at_end=i > last_row >= 0)
            if keep[i]:
                lines[span] = [self._rewritten(record)] + [b""] * (span.stop - span.start - 1)
        self._note_left_out()
        if not keep.any():
            raise IngestError("the file has no rows of data")
        spanning = keep & (np.diff(bounds) > 1)
        if spanning.any():
            line = starts[spanning.argmax()]
            self._report.note(
                f"{counted(int(spanning.sum()), 'row')} with a quoted line break, first on line {line}"
            )
        return Body(
            b"".join(itertools.compress(lines, np.repeat(keep, np.diff(bounds)).tolist())), starts[keep]
        )

    def _census(
        self, lines: list[bytes], first: int, key: int | None, is_time: Callable[[str], bool]
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each record: its line, whether it has a time, and whether it has the table's width."""
        starts, even, keys = array.array("q"), array.array("b"), []
        width, column = self._width, key or 0
        for line, cells in records.split(lines, self._sep, first):
            starts.append(line)
            even.append(len(cells) == width or (len(cells) > width and not any(cells[width:])))
            keys.append(cells[column] if column < len(cells) else "")
            if not line & 0xFFFF:
                self._report.progress("checking rows", line - first, len(lines))
        stamps, fits = np.array(keys, dtype=object), np.array(even, dtype=bool)
        if key is not None:
            return np.array(starts), fitting(stamps, is_time), fits
        labels = trimmed(stamps)
        return np.array(starts), fits & (labels != "") & (labels != self._head.names[0]), fits

    def _opens_table(self, record: Record, before_row: bool, of_same_width: bool) -> bool:
        """A header that is new, or the old one under a new title, as in Fama and French's files."""
        names = [cell for cell in record.cells if not is_missing(cell)]
        if not names or names[0].startswith("#") or any(map(records.is_value, names)):
            return False
        if tuple(record.cells[: record.extent]) in self._known:
            title = self._just_before(record, "text")
            return title is not None and not re.search(r"(?i)\bpage\s*\d", " ".join(title.cells))
        if not before_row or len(names) < (max(self._width - 1, 2) if of_same_width else 2):
            return False
        if self._just_before(record, "text") or self._just_before(record, "blank"):
            return True
        if any(map(vocabulary.is_time, names)):
            return True
        if self._options.skip_bad_rows:
            return False
        raise IngestError(
            f"line {record.line} may be a remark or the header of another table; "
            f"read past it with --skip-bad-rows, or from it with --header {record.line}"
        )

    def _just_before(self, record: Record, kind: str) -> Record | None:
        found = self._left_out.get(kind)
        return found[-1] if found and record.line - found[-1].line <= 2 else None

    def _note_next_table(self, header: Record, rows: int) -> None:
        self._report.note(
            f"left out everything from line {header.line}, where another table starts "
            f"({counted(rows, 'row')} in all); --header {header.line} reads that one"
        )

    def _is_row(self, record: Record, timed: bool, key: int | None, at_end: bool) -> bool:
        values = sum(map(records.is_number, record.cells))
        stamp = record.cells[key] if key is not None and key < len(record.cells) else ""
        if not record.extent:
            kind = "blank"
        elif tuple(record.cells[: record.extent]) in self._known:
            kind = "repeated header"
        elif timed or (key is None and (len(record.cells) > 1 or values)):
            return self._has_width(record)
        elif record.cells[0].startswith("#") and not is_missing(record.cells[0]) or not values:
            kind = "footer" if at_end else "text"
        elif at_end and not (stamp[:1].isdigit() and len(record.cells) >= self._width):
            kind = "footer"
        else:
            return self._bad(record, f"has {quoted(stamp)} where its time should be")
        self._left_out.setdefault(kind, []).append(record)
        return False

    def _has_width(self, record: Record) -> bool:
        if record.extent <= self._width <= len(record.cells):
            return True
        problem = f"has {counted(len(record.cells), 'field')} where the table has {self._width}"
        if record.extent > self._width:
            return self._bad(record, problem, "check --sep and that numbers with commas are quoted, or ")
        if not self._options.pad_short_rows:
            return self._bad(record, problem, "fill the last fields as missing with --pad-short-rows, or ")
        self._report.note("short rows filled with missing values")
        return True

    def _bad(self, record: Record, problem: str, advice: str = "") -> bool:
        if not self._options.skip_bad_rows:
            raise IngestError(
                f"line {record.line} {problem}; {advice}leave such rows out with --skip-bad-rows"
            )
        self._left_out.setdefault("bad", []).append(record)
        return False

    def _rewritten(self, record: Record) -> bytes:
        text = io.StringIO()
        writer = csv.writer(text, delimiter=self._sep, lineterminator="\n", quoting=csv.QUOTE_ALL)
        writer.writerow((record.cells + [""] * self._width)[: self._width])
        return text.getvalue().encode()

    def _note_left_out(self) -> None:
        for kind, found in self._left_out.items():
            text = self._sep.join(found[0].cells[: found[0].extent])
            where = f"line {found[0].line}" if len(found) == 1 else f"the first on line {found[0].line}"
            self._report.note(
                f"skipped {counted(len(found), f'{kind} line')}, {where}"
                + (f": {quoted(text)}" if text else "")
            )
