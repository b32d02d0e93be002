"""Gives a type to each column that pandas' own parser left as text."""

import re
from collections.abc import Callable

import numpy as np
import pandas as pd

from . import vocabulary
from .numerals import Numeral, is_missing, numeral
from .report import IngestError, Report, listed, quoted
from .shapes import Shapes, trimmed

# Among words, `NA`, `NAN` or `-` may be a ticker, a country or a side. These never are.
MISSING_AMONG_WORDS = ["", "N/A", "n/a", "#N/A", "null", "NULL", "NaN", "nan", "<NA>"]
_CODE = re.compile(r"0\d+|\d{20,}")
_GUARDED = re.compile(r"'(\d[\w.]*|[-=+@].*)|=\"(.*)\"", re.DOTALL)


def unguarded(cell: str) -> str:
    """Without the marks that keep a spreadsheet from taking text for a number or a formula."""
    match = _GUARDED.fullmatch(cell)
    return (match[1] or match[2]) if match else cell


class TextColumn:
    """A column's cells, and what their shapes allow them to be."""

    def __init__(self, name: object, cells: np.ndarray, place: Callable[[int], str]) -> None:
        self.name, self._place = name, place
        self._cells = trimmed(cells)
        self._shapes = Shapes(self._cells, leading_zeros=True)
        self._numerals = {shape: numeral(shape) for shape in self._shapes.distinct if not is_missing(shape)}
        self._found = [found for found in self._numerals.values() if found]
        self._is_code = not vocabulary.is_measure(name) and any(map(_CODE.fullmatch, self._numerals))

    def is_numeric(self) -> bool:
        """Refuses a column of numbers with a few words in it: as text it would break every sum."""
        if self._is_code:
            return False
        words = self._rows(lambda found: found is None)
        if not words.any():
            return True
        # Beside other words, `3M` is a company or a tenor.
        numbers = self._rows(lambda found: found is not None and (found.punctuated or not found.power)).sum()
        if numbers < (1 if vocabulary.is_measure(self.name) else words.sum()):
            return False
        cell = quoted(self._cells[words.argmax()])
        raise IngestError(
            f"{self._cite(words)} is not a number; read it as missing with --na {cell}, "
            f"or keep the column as text with --text {quoted(self.name)}"
        )

    def proven_marks(self) -> set[str]:
        """The decimal marks that some cell needs: `1,5` needs a comma, `1,500` needs neither."""
        return {found.marks for found in self._found if len(found.marks) == 1}

    def numbers(self, given: str | None, in_file: set[str], report: Report) -> object:
        """`given` is the user's decimal mark, and `in_file` those that other columns prove."""
        mark = self._decimal_mark(given, in_file)
        whole = not any(found.power or found.percent for found in self._found) and not any(
            re.search(f"[{mark}eEiI]", shape[found.start : found.end])
            for shape, found in self._numerals.items()
            if found
        )
        self._describe(mark, report)
        if whole and self._found:
            try:
                return self._integers(mark)
            except OverflowError:
                report.note("too large for 64-bit integers, read as floats", self.name)
        return self._convert(mark, np.full(len(self._cells), np.nan), float)

    def text(self, report: Report, *, verbatim: bool = False) -> np.ndarray:
        cells = self._cells.copy()
        guarded = self._shapes.rows_where([bool(_GUARDED.fullmatch(s)) for s in self._shapes.distinct])
        if guarded.any():
            cells[guarded] = [unguarded(cell) for cell in cells[guarded]]
            report.note("text, without the spreadsheet's guard (' or =\"\")", self.name)
        elif self._is_code:
            report.note("codes, kept as text with every digit", self.name)
        cells[pd.Series(cells, dtype=object).isin([""] if verbatim else MISSING_AMONG_WORDS)] = np.nan
        return cells

    def _rows(self, test: Callable[[Numeral | None], bool]) -> np.ndarray:
        """The cells, missing ones aside, whose numeral passes `test`."""
        flags = [shape in self._numerals and test(self._numerals[shape]) for shape in self._shapes.distinct]
        return self._shapes.rows_where(flags)

    def _cite(self, rows: np.ndarray) -> str:
        row = int(rows.argmax())
        return f"{self._place(row)}, column {quoted(self.name)}: {quoted(self._cells[row])}"

    def _decimal_mark(self, given: str | None, in_file: set[str]) -> str:
        marks = {given} if given else self.proven_marks() or in_file
        if len(marks) == 1:
            mark = next(iter(marks))
        elif self.proven_marks():
            mark = next(found.marks for found in self._found if len(found.marks) == 1)
        else:
            return self._unproven_mark()
        misfits = self._rows(lambda found: found is not None and mark not in found.marks)
        if misfits.any():
            raise IngestError(
                f"{self._cite(misfits)} is not a number when the decimal mark is '{mark}'; check --decimal, "
                f"or keep the column as text with --text {quoted(self.name)}"
            )
        return mark

    def _unproven_mark(self) -> str:
        unclear = self._rows(lambda found: found is not None and found.punctuated)
        if not unclear.any():
            return "."
        if vocabulary.is_count(self.name) and not any(found.power for found in self._found):
            commas = ["," in shape for shape, found in self._numerals.items() if found and found.punctuated]
            if all(commas):
                return "."
        raise IngestError(
            f"{self._cite(unclear)} may hold a decimal mark or a thousands mark; "
            "give the decimal mark with --decimal . or --decimal ,"
        )

    def _convert(self, mark: str, values: np.ndarray, parse: Callable[[str], object]) -> np.ndarray:
        for shape, rows in self._shapes.groups():
            if found := self._numerals.get(shape):
                values[rows] = list(map(parse, found.plain(self._cells[rows].tolist(), mark)))
        return values

    def _integers(self, mark: str) -> object:
        values = self._convert(mark, np.zeros(len(self._cells), np.int64), int)
        missing = ~self._rows(bool)
        if not missing.any():
            return values
        if np.abs(values).max() > 2**53:  # a float would round these
            return pd.arrays.IntegerArray(values, missing)
        return np.where(missing, np.nan, values)

    def _describe(self, mark: str, report: Report) -> None:
        currencies = sorted({found.currency for found in self._found} - {""})
        if len(currencies) > 1:
            raise IngestError(
                f"column {quoted(self.name)} mixes the currencies {listed(currencies)}; "
                f"keep it as text with --text {quoted(self.name)}"
            )
        missing = [shape for shape in self._shapes.distinct if shape and shape not in self._numerals]
        digits = "".join(shape[found.start : found.end] for shape, found in self._numerals.items() if found)
        notes = {
            "decimal commas": mark == "," and "," in digits,
            "thousands marks removed": re.search(rf"\d[^\d{mark}eE]\d", digits),
            f"currency {listed(currencies)} removed": currencies,
            "suffixes such as K and M multiplied out": any(found.power for found in self._found),
            "percentages, kept in percent (2.5% is 2.5)": any(found.percent for found in self._found),
            "'unch' read as 0": any(found.end == 0 for found in self._found),
            "brackets read as negative": any("(" in shape for shape in self._numerals),
            f"{listed(sorted(missing))} read as missing": missing,
        }
        for text, applies in notes.items():
            if applies:
                report.note(text, self.name)
