"""Joins several files, or all those in a folder, into one table."""

import re
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from . import source, timeindex
from .options import Options
from .report import IngestError, Report, counted, quoted

_TABLE = r"\.([ct]sv|txt|gz|zip|(nd)?jsonl?|xls[xm]?|h5|hdf5?|parquet|pq|feather|arrow)"
# Only known endings are dropped from a name, since a symbol such as BRK.B has a dot of its own.
_ENDINGS = re.compile(rf"(?i)({_TABLE})+$")
# Such as TermSpread.csv, whose name begins as that of a vendor's terms of use does.
_SURELY_A_TABLE = re.compile(rf"(?i)(\w[^/]*/)*terms[^/]*{_TABLE}$(?<!\.txt)")
ReadOne = Callable[[Path, Options, Report], pd.DataFrame]


def read(given: list[str], read_one: ReadOne, options: Options, report: Report) -> pd.DataFrame:
    if "-" in given or any(hasattr(file, "read") for file in given):
        raise IngestError("a stream has no name and cannot be joined with files; give paths")
    paths = list(dict.fromkeys(file for path in map(Path, given) for file in _files_in(path)))
    frames: list[pd.DataFrame] = []
    for path in paths:
        report.progress("reading files", len(frames), len(paths))
        try:
            frames.append(read_one(path, options, own := Report()))
            _check_alike(frames[-1], frames[0], quoted(paths[0].name), own)
            if options.symbol_from_name:
                if "symbol" in frames[-1]:
                    raise IngestError("it has a column 'symbol' already; leave out --symbol-from-name")
                frames[-1].insert(0, "symbol", _ENDINGS.sub("", path.name))
        except IngestError as error:
            raise IngestError(f"{quoted(path, 200)}: {error}") from None
        for note in own.notes:
            report.note(note, path.name)
    if not frames:
        raise IngestError("there are no files to read")
    report.note(f"joined {counted(len(frames), 'file')}")
    whole = pd.concat(frames, ignore_index=frames[0].index.dtype.kind == "i")
    if (times := timeindex.times_of(whole)) is None:
        return whole
    files = np.repeat(np.arange(len(frames)), list(map(len, frames)))
    repeats = timeindex.repeated(whole, times, report) & ~timeindex.repeats_within(times, files)
    if repeats.sum() > len(whole) / 10:
        advice = "if each file is one symbol, give --symbol-from-name"
        raise IngestError(
            f"{quoted(paths[files[repeats.argmax()]], 200)} repeats the times of another file, and no column "
            f"tells their rows apart; {'their names give one symbol' if options.symbol_from_name else advice}"
        )
    return timeindex.in_order(whole, times, report)


def _files_in(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    names = [str(file.relative_to(path)) for file in sorted(path.rglob("*")) if file.is_file()]
    kept = set(source.data_files(names))
    return [path / name for name in names if name in kept or _SURELY_A_TABLE.fullmatch(name)]


def _check_alike(frame: pd.DataFrame, first: pd.DataFrame, name: str, report: Report) -> None:
    mine, theirs = frame.index.dtype, first.index.dtype
    if len({(dtype.kind, str(getattr(dtype, "tz", ""))) for dtype in (mine, theirs)}) > 1:
        raise IngestError(f"its index is {mine}, but that of {name} is {theirs}; check --tz or --time-column")
    for column in frame.columns.intersection(first.columns):
        if len({t[column].dtype.kind in "OU" for t in (frame, first) if t[column].notna().any()}) > 1:
            raise IngestError(f"{quoted(column)} is text in only one of it and {name}; give --text for it")
    if set(frame.columns) - {"symbol"} != set(first.columns) - {"symbol"}:
        report.note(f"not the same columns as {name}, so some values are missing")
