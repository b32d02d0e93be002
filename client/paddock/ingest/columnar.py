"""Reads Parquet and Arrow (Feather) files. Their columns have types; only the time index is inferred."""

from typing import Any

import numpy as np
import pandas as pd

from . import timecolumn, timeindex, times, zones
from .options import Options
from .report import IngestError, Report, quoted
from .shapes import trimmed

PARQUET, ARROW_FILE, OLD_FEATHER, ARROW_STREAM = b"PAR1", b"ARROW1", b"FEA1", b"\xff\xff\xff\xff"


def recognises(data: bytes) -> bool:
    return data.startswith((PARQUET, ARROW_FILE, OLD_FEATHER, ARROW_STREAM)) and b"\0" in data[:4096]


def read(data: bytes, options: Options, report: Report) -> pd.DataFrame:
    frame = _load(data, report)
    if not len(frame):
        raise IngestError("the file has no rows of data")
    if isinstance(frame.index, pd.PeriodIndex):
        frame.index = frame.index.to_timestamp()
        report.note("each period dated its first day")
    level = timeindex.time_level(frame.index)
    if level is None or options.time_column not in (None, frame.index.names[level]):
        return _index_by_column(frame, options, report)
    index = _in_zone(frame.index.get_level_values(level), options.tz)
    if options.tz and isinstance(frame.index, pd.MultiIndex):
        levels = [frame.index.get_level_values(i) for i in range(frame.index.nlevels)]
        frame.index = pd.MultiIndex.from_arrays([*levels[:level], index, *levels[level + 1 :]])
    report.note("time from the file's own index")
    return timeindex.attach(frame, index, options, lambda row: f"{_place(row)}: an empty cell", report)


def _place(row: int) -> str:
    return f"row {row + 1}"


def _load(data: bytes, report: Report) -> pd.DataFrame:
    kind = "Parquet" if data.startswith(PARQUET) else "Arrow"
    try:
        import pyarrow as pa
    except ImportError:
        raise IngestError(
            f"reading {kind} needs pyarrow, which is not installed; install it, or give CSV"
        ) from None
    try:
        table = _table(data, pa.BufferReader(data), report)
        for i, field in enumerate(table.schema):
            if pa.types.is_decimal(field.type):
                # By way of text, which rounds correctly where the direct cast does not.
                table = table.set_column(i, field.name, table[i].cast(pa.string()).cast(pa.float64()))
                report.note("decimals read as floats", field.name)
        return table.to_pandas(date_as_object=False)
    except (pa.ArrowException, OSError, ValueError, KeyError, TypeError) as error:
        raise IngestError(f"the {kind} file is damaged or cut short: {quoted(error, 120)}") from None


def _table(data: bytes, stream: Any, report: Report) -> Any:
    import pyarrow as pa

    if data.startswith(ARROW_STREAM):
        return pa.ipc.open_stream(stream).read_all()
    if data.startswith(ARROW_FILE):
        return pa.ipc.open_file(stream).read_all()
    if data.startswith(OLD_FEATHER):
        from pyarrow import feather

        return feather.read_table(stream)
    from pyarrow import parquet

    file = parquet.ParquetFile(stream)
    groups = []
    for i in range(file.num_row_groups):
        report.progress("parsing", i, file.num_row_groups)
        groups.append(file.read_row_group(i, use_pandas_metadata=True))
    return pa.concat_tables(groups) if groups else file.read()


def _in_zone(index: pd.DatetimeIndex, tz: str | None) -> pd.DatetimeIndex:
    if not tz:
        return index
    return index.tz_convert(tz) if index.tz else zones.localize(index, tz)


def _as_text(column: pd.Series) -> np.ndarray:
    text = column.astype(str).to_numpy(dtype=object)
    return trimmed(np.where(column.isna(), "", text))


def _index_by_column(original: pd.DataFrame, options: Options, report: Report) -> pd.DataFrame:
    numbered = original.index.names == [None] and original.index.dtype.kind == "i"
    frame = original.reset_index(drop=numbered, allow_duplicates=True)
    names = [str(name[0] if isinstance(name, tuple) else name) for name in frame.columns]
    samples = [list(_as_text(column)) for _, column in frame.head(60).items()]
    chosen = timecolumn.choose(names, samples, options)
    if not chosen:
        report.note(timeindex.NO_TIME)
        return original
    first = frame.iloc[:, chosen[0]]
    if len(chosen) == 1 and first.dtype.kind == "M":
        index, remarks, cells = _in_zone(pd.DatetimeIndex(first), options.tz), list[str](), None
    else:
        cells = timecolumn.join([_as_text(frame.iloc[:, i]) for i in chosen], [names[i] for i in chosen])
        index, remarks, _ = times.parse(cells, options, _place)
    report.note(", ".join([f"time from {' and '.join(quoted(names[i]) for i in chosen)}", *remarks]))
    rest = frame.iloc[:, [i for i in range(len(names)) if i not in chosen]]

    def cite(row: int) -> str:
        return f"{_place(row)}: {'an empty cell' if cells is None else quoted(cells[row])}"

    return timeindex.attach(rest, index.rename(names[chosen[0]]), options, cite, report)
