"""Gives a type to each column that pandas' own parser left as text."""

import re
from collections.abc import Callable, Container

import numpy as np
import pandas as pd

from . import vocabulary
from .numerals import is_missing, numeral
from .report import Cite, IngestError, Report, listed, quoted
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
    """A column's cells, and what their shapes allow them to be. A `verbatim` column always stays text."""

    def __init__(self, name: object, cells: np.ndarray, place: Cite, verbatim: bool) -> None:
        self._name, self._cells, self._place, self._verbatim = name, trimmed(cells), place, verbatim
        self._shapes = Shapes(self._cells, leading_zeros=True)
        self._present = {shape for shape in self._shapes.distinct if not is_missing(shape)}
        self._numerals = {
            s: found for s in self._shapes.distinct if s in self._present and (found := numeral(s))
        }
        self._found = self._numerals.values()
        self._or_text = f"or keep the column as text with --text {quoted(name)}"
        self._is_code = name not in vocabulary.MEASURE and any(map(_CODE.fullmatch, self._present))
        self.is_numeric = not verbatim and not self._is_code and self._holds_numbers()
        # The decimal marks that some cell needs: `1,5` needs a comma, and `1,500` needs neither.
        self.proven_marks = [n.marks for n in self._found if len(n.marks) == 1 and self.is_numeric]

    def _holds_numbers(self) -> bool:
        """Refuses a column of numbers with a few words in it, since as text it would break every sum."""
        words = self._shapes.rows_with(self._present - set(self._numerals))
        # Beside other words, `3M` is a company or a tenor.
        certain = {shape for shape, n in self._numerals.items() if n.punctuated or not n.power}
        numbers = self._shapes.rows_with(certain)
        if words.any() and numbers.sum() >= (1 if self._name in vocabulary.MEASURE else words.sum()):
            advice = f"read it as missing with --na {quoted(self._cells[words.argmax()])}, {self._or_text}"
            raise self._refusal(self._present - set(self._numerals), f"is not a number; {advice}")
        return not words.any()

    def _refusal(self, shapes: Container[str], problem: str) -> IngestError:
        row = int(self._shapes.rows_with(shapes).argmax())
        cell = f"column {quoted(self._name)}: {quoted(self._cells[row])}"
        return IngestError(f"{self._place(row)}, {cell} {problem}")

    def text(self, report: Report) -> np.ndarray:
        cells = self._cells.copy()
        guarded = self._shapes.rows_with(set(filter(_GUARDED.fullmatch, self._present)))
        if guarded.any():
            cells[guarded] = [unguarded(cell) for cell in cells[guarded]]
            report.note("text, without the spreadsheet's guard (' or =\"\")", self._name)
        elif self._is_code:
            report.note("codes, kept as text with every digit", self._name)
        cells[pd.Series(cells, dtype=object).isin([""] if self._verbatim else MISSING_AMONG_WORDS)] = np.nan
        return cells

    def numbers(self, given: str | None, in_file: set[str], report: Report) -> object:
        """`given` is the user's decimal mark, and `in_file` holds those that any column proves."""
        mark = self._decimal_mark(given, in_file)
        digits = "".join(shape[n.start : n.end] for shape, n in self._numerals.items())
        self._describe(mark, digits, report)
        scaled = any(n.power or n.percent for n in self._found)
        if self._found and not scaled and not re.search(f"[{mark}eEiI]", digits):
            try:
                values = self._convert(mark, np.zeros(len(self._cells), np.int64), int)
                missing = ~self._shapes.rows_with(self._numerals)
                if missing.any() and np.abs(values).max() > 2**53:  # A float would round these.
                    return pd.arrays.IntegerArray(values, missing)
                return np.where(missing, np.nan, values) if missing.any() else values
            except OverflowError:
                report.note("too large for 64-bit integers, read as floats", self._name)
        return self._convert(mark, np.full(len(self._cells), np.nan), float)

    def _decimal_mark(self, given: str | None, in_file: set[str]) -> str:
        if mark := given or next(iter(self.proven_marks or (in_file if len(in_file) == 1 else [])), None):
            if misfits := {shape for shape, n in self._numerals.items() if mark not in n.marks}:
                advice = f"check --decimal, {self._or_text}"
                raise self._refusal(misfits, f"is not a number when the decimal mark is '{mark}'; {advice}")
            return mark
        unclear = {shape for shape, n in self._numerals.items() if n.punctuated and set(shape) & set(".,")}
        is_count = self._name in vocabulary.COUNT and not any(n.power for n in self._found)
        if unclear and not (is_count and all("," in shape for shape in unclear)):
            advice = "give the decimal mark with --decimal . or --decimal ,"
            raise self._refusal(unclear, f"may hold a decimal mark or a thousands mark; {advice}")
        return "."

    def _convert(self, mark: str, values: np.ndarray, parse: Callable[[str], object]) -> np.ndarray:
        for shape, rows in self._shapes.groups():
            if found := self._numerals.get(shape):
                values[rows] = list(map(parse, found.plain(self._cells[rows].tolist(), mark)))
        return values

    def _describe(self, mark: str, digits: str, report: Report) -> None:
        currencies = sorted({n.currency for n in self._found} - {""})
        if len(currencies) > 1:
            problem = f"mixes the currencies {listed(currencies)}; split it, {self._or_text}"
            raise IngestError(f"column {quoted(self._name)} {problem}")
        missing = sorted(set(self._shapes.distinct) - self._present - {""})
        notes = {
            "decimal commas": mark == "," and "," in digits,
            "thousands marks removed": re.search(rf"\d[^\d{mark}eE]\d", digits),
            f"currency {listed(currencies)} removed": currencies,
            "suffixes such as K and M multiplied out": any(n.power for n in self._found),
            "percentages, kept in percent (2.5% is 2.5)": any(n.percent for n in self._found),
            "'unch' read as 0": any(n.end == 0 for n in self._found),
            f"{listed(missing)} read as missing": missing,
            "brackets read as negative": any("(" in shape for shape in self._numerals),
        }
        for text in filter(notes.get, notes):
            report.note(text, self._name)
