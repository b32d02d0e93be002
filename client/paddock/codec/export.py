"""Writes a frame to CSV, TSV, Parquet or Feather, as the file's name asks."""

import contextlib
import importlib.util
import os
import sys
from collections.abc import Callable, Iterator
from typing import IO, Any

import pandas as pd

SEPARATORS = {".csv": ",", ".tsv": "\t"}
COLUMNAR = (".parquet", ".pq", ".feather", ".arrow")
_FORMULA = ("=", "+", "-", "@", "\t", "\r")


def writer_for(path: str) -> Callable[[Any], None]:
    """Gives a function that writes a DataFrame, Series or array there. "-" is CSV on standard output."""
    if path == "-":
        return lambda value: _write_text(_as_frame(value), sys.stdout, ",", zipped=False)
    ending, zipped = _format_of(path)

    def write(value: Any) -> None:
        frame = _as_frame(value)
        with replacing(path) as stream:
            if ending in SEPARATORS:
                _write_text(frame, stream, SEPARATORS[ending], zipped)
            else:
                _write_columnar(frame, stream, ending)

    return write


def write_for_program(value: Any, stream: IO[bytes], path: str) -> None:
    """Writes in the format that `path` names. Text is left as it is, since no spreadsheet will open it."""
    ending, zipped = _format_of(path)
    if ending in SEPARATORS:
        _write_csv(_as_frame(value), stream, SEPARATORS[ending], zipped)
    else:
        _write_columnar(_as_frame(value), stream, ending)


def _format_of(path: str) -> tuple[str, bool]:
    """The ending, and whether .gz follows it."""
    zipped = path.lower().endswith(".gz")
    ending = os.path.splitext(path.lower().removesuffix(".gz"))[1]
    if ending not in SEPARATORS and (ending not in COLUMNAR or zipped):
        raise ValueError(f"{path}: end the name in .csv, .tsv, .csv.gz, .tsv.gz, .parquet or .feather")
    if ending in COLUMNAR and importlib.util.find_spec("pyarrow") is None:
        raise ValueError(f"{path}: writing {ending} needs pyarrow, which is not installed; .csv does not")
    return ending, zipped


def _as_frame(value: Any) -> pd.DataFrame:
    if isinstance(value, pd.Series):
        return value.to_frame("value" if value.name is None else value.name)
    return pd.DataFrame(value)


@contextlib.contextmanager
def replacing(path: str) -> Iterator[IO[bytes]]:
    """A failed write leaves whatever was at `path` as it was."""
    target = os.path.realpath(path)
    partial = os.path.join(os.path.dirname(target), f".paddock-{os.urandom(6).hex()}.part")
    try:
        with open(partial, "xb") as stream:
            with contextlib.suppress(FileNotFoundError):
                os.fchmod(stream.fileno(), os.stat(target).st_mode & 0o777)
            yield stream
        os.replace(partial, target)
    except OSError as error:
        raise ValueError(f"cannot write {path}: {error.strerror or error}") from None
    finally:
        with contextlib.suppress(OSError):
            os.unlink(partial)


def _guard(cell: Any) -> Any:
    """A spreadsheet would run text such as =cmd|…; behind an apostrophe it is only shown."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA) else cell


def _guard_labels(index: pd.Index) -> pd.Index:
    if isinstance(index, pd.MultiIndex):
        return pd.MultiIndex.from_arrays(
            [_guard_labels(index.get_level_values(i)) for i in range(index.nlevels)]
        )
    if index.dtype.kind in "OU":
        index = pd.Index(
            [_guard(label) for label in index], dtype=object, name=index.name, tupleize_cols=False
        )
    return index.rename(_guard(index.name))


def _write_text(frame: pd.DataFrame, stream: IO[Any], sep: str, zipped: bool) -> None:
    safe = frame.copy(deep=False)
    for i, dtype in enumerate(frame.dtypes):
        if dtype.kind in "OU":
            safe.isetitem(i, frame.iloc[:, i].astype(object).map(_guard).to_numpy())
    safe.index, safe.columns = _guard_labels(frame.index), _guard_labels(frame.columns)
    _write_csv(safe, stream, sep, zipped)


def _write_csv(frame: pd.DataFrame, stream: IO[Any], sep: str, zipped: bool) -> None:
    numbered = frame.index.name is None and frame.index.equals(pd.RangeIndex(len(frame)))
    compression = {"method": "gzip", "filename": "", "compresslevel": 6} if zipped else None
    frame.to_csv(stream, sep=sep, index=not numbered, compression=compression)


def _write_columnar(frame: pd.DataFrame, stream: IO[bytes], ending: str) -> None:
    import pyarrow as pa
    from pyarrow import parquet

    try:
        table = pa.Table.from_pandas(frame, nthreads=1)
    except (pa.ArrowException, ValueError, TypeError) as error:
        raise ValueError(f"this frame cannot be written as {ending} ({error}); .csv takes any") from None
    opener = parquet.ParquetWriter if ending in (".parquet", ".pq") else pa.ipc.new_file
    with opener(stream, table.schema) as writer:
        writer.write_table(table)
