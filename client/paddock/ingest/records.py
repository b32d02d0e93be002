"""Splits delimited text into records, and finds the separator."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from . import stamps
from .numerals import numeral
from .report import IngestError
from .shapes import shape_of

HEAD_LINES = 300
HEAD_BYTES = 1 << 20
SEPARATORS = "\t;|, "


class Record(NamedTuple):
    line: int  # from 1
    cells: list[str]

    @property
    def extent(self) -> int:
        """The width without empty cells at the end."""
        return next((i for i in range(len(self.cells), 0, -1) if self.cells[i - 1]), 0)


def split(lines: Iterable[bytes], sep: str, first_line: int = 1) -> Iterator[tuple[int, list[str]]]:
    """Each record with the line on which it starts. Agrees with pandas on where records end."""
    reader = csv.reader(map(bytes.decode, lines), delimiter=sep, skipinitialspace=True)
    line = first_line
    try:
        for cells in reader:
            yield line, cells
            line = first_line + reader.line_num
    except csv.Error:
        raise IngestError(f"line {line}: a quote is never closed, or a cell is too long") from None


def trimmed_records(lines: Iterable[bytes], sep: str, first_line: int = 1) -> list[Record]:
    return [Record(line, [cell.strip() for cell in cells]) for line, cells in split(lines, sep, first_line)]


def head_lines(data: bytes, skip: int) -> list[bytes]:
    """Enough lines, after the first `skip`, to get past any title and see what the rows are like."""
    stream = io.BytesIO(data)
    lines = list(itertools.islice(stream, skip, skip + 24))
    return (lines + stream.readlines(HEAD_BYTES))[:HEAD_LINES]


def is_number(cell: str) -> bool:
    return stamps.is_plain_number(cell) or numeral(shape_of(cell)) is not None


def is_value(cell: str) -> bool:
    return stamps.is_written_time(cell) or is_number(cell) or stamps.is_clock(cell)


def usual_width(records: list[Record]) -> int:
    """The most common width of the rows that hold a value, so that titles and footers do not count."""
    filled = [record.cells for record in records if any(record.cells)]
    if len({len(cells) for cells in filled}) > 1:
        valued = [cells for cells in filled if any(map(is_value, cells[:8]))]
        dated = [cells for cells in valued if stamps.is_written_time(cells[0])]
        filled = [cells for cells in dated or valued if len(cells) > 1] or valued or filled
        filled = filled[:40]  # a second table may be longer than the first
    return Counter(map(len, filled)).most_common(1)[0][0] if filled else 0


def find_separator(lines: list[bytes]) -> str:
    """The separator that leaves the most cells that are whole values, in rows of one width."""
    if declared := re.fullmatch(rb'"?sep=([ -~\t])"?\s*', lines[0]):
        return declared[1].decode()
    sample = lines[:3] + lines[3 :: len(lines) // 12 + 1]
    present = [sep for sep in SEPARATORS if any(sep.encode() in line for line in sample)]
    marks = [sep for sep in present if sep != " "]
    if len(marks) == 1 and all(marks[0].encode() in line for line in sample):
        return marks[0]
    scores = {sep: _score(sample, sep) for sep in present}
    best = max(scores, key=scores.__getitem__, default=",")
    if best == " " and (not scores[best][0] or all(is_value(line.decode().strip()) for line in sample[1:])):
        return max(marks, key=scores.__getitem__, default=",")  # one column, or prose
    return best


def _score(lines: list[bytes], sep: str) -> tuple[float, float]:
    rows = [row for line in lines for row in trimmed_records([line], sep) if row.extent]
    width = usual_width(rows)
    if width < 2:
        return 0, 0
    even = [row.cells for row in rows if len(row.cells) == width]
    cells = [cell for row in even for cell in row[:12]]
    # A cell that still holds another separator was probably not split where it should be.
    whole = sum(is_value(c) or (sep != " " and not re.search(r"[\t;|]|\d,\d", c)) for c in cells) / len(cells)
    share = len(even) / len(rows)
    return (whole * share if sep != " " or whole >= 0.4 else 0), share
