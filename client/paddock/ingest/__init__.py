"""Reads vendors' files as they come, and says what was inferred on the way (docs/files.md)."""

import os
from collections.abc import Sequence
from typing import IO, Any

import pandas as pd

from . import columnar, delimited, documents, encoding, folders, hdf5, source
from .options import Options
from .report import IngestError, Report

__all__ = ["IngestError", "Options", "read"]


def read(
    file: source.File | Sequence[source.File], *, progress: IO[str] | None = None, **options: Any
) -> tuple[pd.DataFrame, list[str]]:
    """Returns the table in `file`, and notes on it. Raises `IngestError` if it is broken or ambiguous.

    `file` is a path, "-" for standard input or a binary stream. A folder or a list of paths gives one table.
    `options` are the fields of `Options`. A load that takes long reports to `progress`.
    """
    chosen, report = Options(**options), Report(progress)
    files: list[Any] = list(file) if isinstance(file, list | tuple) else [file]
    try:
        is_folder = any(isinstance(path, str | os.PathLike) and os.path.isdir(path) for path in files)
        if len(files) != 1 or is_folder or chosen.symbol_from_name:
            return folders.read(files, _read_one, chosen, report), report.notes
        return _read_one(files[0], chosen, report), report.notes
    except MemoryError:
        raise IngestError("the table does not fit in this machine's memory") from None
    finally:
        report.end_progress()


def _read_one(file: source.File, options: Options, report: Report) -> pd.DataFrame:
    data = source.load(file, options, report)
    if data.startswith(columnar.SIGNATURES) and b"\0" in data[:4096]:
        return columnar.by_time(columnar.load(data, report), options, report)
    if data.startswith(hdf5.SIGNATURE):
        return columnar.by_time(hdf5.load(data, options, report), options, report)
    if data.startswith(documents.WORKBOOK_SIGNATURES):
        return documents.read_workbook(data, options, report)
    data = encoding.to_utf8(data, options.encoding, report)
    read_text = documents.read_json if documents.JSON_OPENING.match(data) else delimited.read
    return read_text(data, options, report)
