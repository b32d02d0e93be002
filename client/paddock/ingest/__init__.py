"""Reads a vendor's file as it comes, and says what was inferred on the way."""

import os
from typing import IO, Any

import pandas as pd

from . import columnar, delimited, encoding, source
from .options import Options
from .report import IngestError, Report

__all__ = ["IngestError", "Options", "read"]


def read(
    file: str | os.PathLike[str] | IO[bytes], *, progress: IO[str] | None = None, **options: Any
) -> tuple[pd.DataFrame, list[str]]:
    """Returns the table in `file` (a path, "-" for standard input, or a binary stream) and notes on it.

    `options` are the fields of `Options`. A load that takes long reports to `progress`.
    Raises `IngestError` for a file that is broken or can be read in more than one way.
    """
    chosen = Options(**options)
    report = Report(progress)
    try:
        data = source.load(file, chosen, report)
        if columnar.recognises(data):
            frame = columnar.read(data, chosen, report)
        else:
            data = encoding.to_utf8(data, chosen.encoding, report)
            frame = delimited.read(data, chosen, report)
    except MemoryError:
        raise IngestError("the table does not fit in this machine's memory") from None
    finally:
        report.end_progress()
    return frame, report.notes
