"""The choices that settle what a file leaves open. Each field is a flag of `paddock frame put`."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from .report import IngestError, quoted

SEPARATOR_NAMES = {"comma": ",", "tab": "\t", "semicolon": ";", "pipe": "|", "space": " "}


@dataclass
class Options:
    sep: str | None = None
    encoding: str | None = None
    decimal: str | None = None
    header: int | None = None  # the line of the column names, from 1; 0 where there is none
    names: Sequence[str] = ()
    time_column: str | None = None  # a name, several joined by commas, or "none"
    time_format: str | None = None  # strptime codes, an epoch unit, or "excel"
    dayfirst: bool = False
    monthfirst: bool = False
    tz: str | None = None
    na: Sequence[str] = ()
    text: Sequence[str] = ()
    member: str | None = None
    skip_bad_rows: bool = False
    pad_short_rows: bool = False
    symbol_from_name: bool = False

    def __post_init__(self) -> None:
        if isinstance(self.names, str):
            self.names = self.names.split(",")
        self.na = [self.na] if isinstance(self.na, str) else [str(mark) for mark in self.na]
        self.text = [self.text] if isinstance(self.text, str) else self.text
        if self.sep is not None:
            self.sep = _separator(self.sep)
        if self.decimal not in (None, ".", ","):
            raise IngestError(f"--decimal takes '.' or ',', not {quoted(self.decimal)}")
        if self.header is not None and self.header < 0:
            raise IngestError("--header takes a line number from 1, or 0 for a file with no header")
        if self.dayfirst and self.monthfirst:
            raise IngestError("give --dayfirst or --monthfirst, not both")
        if self.tz is not None and not is_zone(self.tz):
            raise IngestError(f"--tz: {quoted(self.tz)} is not a time zone, such as America/New_York")


def _separator(given: str) -> str:
    sep = SEPARATOR_NAMES.get(given, given.replace("\\t", "\t"))
    if len(sep) != 1 or not sep.isascii() or sep in '"\r\n\0':
        names = ", ".join(SEPARATOR_NAMES)
        raise IngestError(f"--sep takes one ASCII character or one of {names}, not {quoted(given)}")
    return sep


def is_zone(name: str) -> bool:
    try:
        return pd.Timestamp(0, tz=name).tz is not None
    except (KeyError, ValueError, TypeError, IndexError, OSError):
        return False
