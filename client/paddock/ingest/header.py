"""Finds where a table starts among titles and header rows, and names its columns."""

import itertools
import re
from dataclasses import dataclass

from . import stamps, vocabulary
from .columns import unguarded
from .numerals import is_missing
from .options import Options
from .records import Record, is_number, is_value, usual_width
from .report import IngestError, Report, counted, quoted
from .timecolumn import mostly

SAMPLE_ROWS = 60


@dataclass
class Head:
    names: list[str]  # empty where the file gives none
    levels: list[Record]  # the header rows, where it takes several to tell the columns apart
    above: list[Record]  # all that comes before the data
    rows: list[Record]  # the first rows of data

    def samples(self) -> list[list[str]]:
        width = len(self.names)
        rows = [row.cells[:width] + [""] * (width - len(row.cells)) for row in self.rows]
        return [list(column) for column in zip(*rows, strict=True)]


class Pattern:
    """What the rows of data look like: which columns hold numbers, and which one a time."""

    def __init__(self, records: list[Record]) -> None:
        self.width = usual_width(records)
        rows = [record.cells[:24] for record in records if len(record.cells) == self.width]
        rows = [cells for cells in rows[:SAMPLE_ROWS] if any(map(is_value, cells))]
        # Only the later half is used, since lines above the table may have its width and hold values too.
        columns = list(zip(*rows[len(rows) // 2 :], strict=True))
        filled = [(i, cells) for i, cells in enumerate(columns) if 2 * cells.count("") <= len(cells)]
        written = (i for i, cells in filled if mostly(stamps.is_written_time, cells))
        counts = (i for i, cells in filled if i < 2 and mostly(stamps.is_counted_time, cells))
        self.time = next(written, None)
        self._is_time = stamps.is_written_time
        if self.time is None:
            self.time, self._is_time = next(counts, None), stamps.is_plain_number
        self.numbers = [i for i, cells in enumerate(columns) if i != self.time and mostly(is_number, cells)]

    def is_data(self, cells: list[str], after_header: bool) -> bool:
        cells = cells[:24] + [""] * 24
        if self.time is not None and self._is_time(cells[self.time]):
            return True
        numbers = sum(is_number(cells[i]) for i in self.numbers)
        words = sum(not is_missing(cells[i]) for i in self.numbers) - numbers
        if self.time is None:
            if after_header:
                return words < max(len(self.numbers), 2)  # or it is a row of units
            labelled = 0 in self.numbers and not is_number(cells[0])
            return numbers > 0 and numbers >= words and not labelled and not _are_years(cells, self.numbers)
        stamp = cells[self.time]
        # A first row with a broken date is still a row, and must not pass for a header.
        broken = is_missing(stamp) or any(map(str.isdigit, stamp))
        return after_header and broken and numbers > words


def _are_years(cells: list[str], positions: list[int]) -> bool:
    """A header such as Country,1960,1961,1962."""
    years = [int(cells[i]) for i in positions if re.fullmatch(r"(?:19|20)\d\d", cells[i])]
    return len(years) == len(positions) > 1 and {b - a for a, b in itertools.pairwise(years)} in ({1}, {-1})


def find(records: list[Record], options: Options, report: Report) -> Head:
    pattern = Pattern(records)
    start = _first_data(records, pattern, options)
    above = [record for record in records[:start] if record.extent]
    more = (r for r in records[start + 1 :] if r.extent and pattern.is_data(r.cells, True))
    rows = [records[start], *itertools.islice(more, SAMPLE_ROWS)]
    even = (row.extent for row in above[-3:] + rows if len(row.cells) == pattern.width or row is rows[0])
    width = min(max(even), pattern.width)  # a separator at the end of each line makes no column
    block = [] if options.header == 0 else above[:1] if options.header else _header_block(above, width)
    block = [_aligned(record, pattern, width) for record in block]
    used, names, levels = _names(block, pattern.time, width)
    skipped = [record for record in above if record.line not in used]
    if skipped:
        text = quoted(" ".join(filter(None, skipped[0].cells)))
        report.note(
            f"skipped {counted(len(skipped), 'line')} above the data, from line {skipped[0].line}: {text}"
        )
    if options.names:
        if not width <= len(options.names) <= max(pattern.width, len(names)):
            raise IngestError(f"--names gives {counted(len(options.names), 'name')} for {width} columns")
        names, levels = [name.strip() for name in options.names], []
    elif not block:
        report.note("no header row, so columns are numbered (--names names them, --header LINE finds one)")
    return Head(names, levels, above, rows)


def _first_data(records: list[Record], pattern: Pattern, options: Options) -> int:
    after_header = options.header == 0
    for i, record in enumerate(records):
        if not record.extent:
            continue
        if options.header and not after_header:
            after_header = True
            continue
        is_title = not after_header and _is_dated_title(record, records[i + 1 : i + 6], pattern)
        if pattern.is_data(record.cells, after_header) and not is_title:
            return i
        after_header = after_header or _covers(record, pattern.width)
    if any("\n" in cell for cell in records[-1].cells):
        raise IngestError(f"line {records[-1].line}: a quote is never closed; --header LINE starts below it")
    raise IngestError("the file has no rows of data")


def _covers(record: Record, width: int) -> bool:
    return len(record.cells) >= width - 1 and sum(map(bool, record.cells)) >= max(width - 1, min(width, 2))


def _is_dated_title(record: Record, rest: list[Record], pattern: Pattern) -> bool:
    """Whether the record is only a date or a number, and the header is still to come."""
    if record.extent > 2 or record.extent >= pattern.width or not any(map(is_value, record.cells)):
        return False
    return any(_covers(r, pattern.width) and not any(map(is_value, r.cells)) for r in rest)


def _header_block(above: list[Record], width: int) -> list[Record]:
    """The lines right above the data that are wide enough to name it, or part of it."""
    block: list[Record] = []
    for record in reversed(above):
        if len(record.cells) < max(min(width, 2), (width + 1) // 2) and (block or width > 2):
            if block:
                break
            continue  # a comment between the header and the data
        if block and record.line < block[0].line - 1 and _covers(block[0], width):
            break
        block.insert(0, record)
    if len(block) > 1:
        block = [r for r in block if r.extent > 1 or r is block[-1]]
    return block if any(_may_name(record, width) for record in block) else []


def _may_name(record: Record, width: int) -> bool:
    filled = sum(map(bool, record.cells))
    if len(record.cells) >= width:
        return 2 * filled >= width
    return 2 * filled > width or any(name in vocabulary.TIME for name in record.cells)


def _aligned(record: Record, pattern: Pattern, width: int) -> Record:
    """Puts back the first cell of a header, which R leaves out. Other short headers are refused later."""
    named_at = next((i for i, name in enumerate(record.cells) if name in vocabulary.TIME), -1)
    is_short = len(record.cells) == width - 1 and pattern.time == named_at + 1
    return Record(record.line, ["", *record.cells]) if is_short else record


def _names(block: list[Record], time: int | None, width: int) -> tuple[set[int], list[str], list[Record]]:
    """The lines used, the names, and the levels if one line is not enough."""
    if not block:
        return set(), [""] * width, []
    values = [i for i in range(width) if i != (time or 0)] or [0]
    full = [record for record in block if len(record.cells) >= width]
    if not full:
        raise IngestError(
            f"line {block[-1].line} has {counted(len(block[-1].cells), 'name')}, but the rows have {width} "
            "fields; check --sep and that numbers with commas are quoted, or give --header 0 and --names"
        )

    def merit(record: Record) -> tuple[int, int, int]:
        known = sum(name in vocabulary.MEASURE or name in vocabulary.TIME for name in record.cells[:24])
        return len({record.cells[i] for i in values} - {""}), known, record.line

    best = max(full, key=merit)
    levels = [] if merit(best)[0] == len(values) else _levels(full, values)
    names = (best.cells + [""] * width)[: max(width, best.extent)]
    used = {record.line for record in levels or [best]}
    if time is not None and (own := _naming_the_index(full, best, time)):
        names[time] = own.cells[time]
        used.add(own.line)
    return used, [unguarded(name) for name in names], levels


def _naming_the_index(block: list[Record], best: Record, time: int) -> Record | None:
    """pandas writes the index's name on a line of its own, below the column names."""
    for record in reversed(block):
        alone = record.line > best.line and record.extent == time + 1
        if alone or record.cells[time] in vocabulary.TIME:
            return best if best.cells[time] in vocabulary.TIME else record
    return None


def _levels(block: list[Record], values: list[int]) -> list[Record]:
    """Header rows such as fields above tickers. An empty cell, as merging leaves, takes the name before."""
    levels = []
    for record in block:
        cells = list(record.cells)
        for before, i in zip(values, values[1:], strict=False):
            cells[i] = cells[i] or cells[before]
        if len({cells[i] for i in values}) > 1:
            levels.append(Record(record.line, cells))
    distinct = {tuple(level.cells[i] for level in levels) for i in values}
    return levels if len(levels) > 1 and len(distinct) == len(values) else []
