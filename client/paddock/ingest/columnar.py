"""Loads Parquet and Arrow (Feather) files, and finds the time of a table whose columns already have types."""

import numpy as np
import pandas as pd

from ..codec.fitting import levels_of
from . import timecolumn, timeindex, zones
from .options import Options
from .report import IngestError, Report, reading
from .shapes import trimmed

SIGNATURES = PARQUET, ARROW_FILE, OLD_FEATHER, ARROW_STREAM = b"PAR1", b"ARROW1", b"FEA1", b"\xff\xff\xff\xff"


def load(data: bytes, report: Report) -> pd.DataFrame:
    with reading("Parquet" if data.startswith(PARQUET) else "Arrow"):
        import pyarrow as pa
        from pyarrow import feather, parquet

        stream = pa.BufferReader(data)
        if data.startswith(PARQUET):
            table = parquet.ParquetFile(stream).read()
        elif data.startswith(OLD_FEATHER):
            table = feather.read_table(stream)
        else:
            open_arrow = pa.ipc.open_file if data.startswith(ARROW_FILE) else pa.ipc.open_stream
            table = open_arrow(stream).read_all()
        for i, field in enumerate(table.schema):
            if pa.types.is_decimal(field.type):
                # Going through text rounds correctly, which the direct cast does not.
                table = table.set_column(i, field.name, table[i].cast(pa.string()).cast(pa.float64()))
                report.note("decimals read as floats", field.name)
        return table.to_pandas(date_as_object=False)


def by_time(frame: pd.DataFrame, options: Options, report: Report) -> pd.DataFrame:
    if not len(frame):
        raise IngestError("the file has no rows of data")
    if isinstance(frame.index, pd.PeriodIndex):
        frame.index = frame.index.to_timestamp()
        report.note("each period dated its first day")
    times = timeindex.times_of(frame)
    if times is not None and options.time_column in (None, times.name):
        report.note("time from the file's own index")
        levels = levels_of(frame.index)
        timed = next(i for i, level in enumerate(levels) if isinstance(level, pd.DatetimeIndex))
        levels[timed] = zones.localize(times, options.tz)
        return timeindex.tidy(frame.set_index(levels), _place, options, report)
    numbered = frame.index.names == [None] and frame.index.dtype.kind == "i"
    flat = frame.reset_index(drop=numbered, allow_duplicates=True)
    names = [str(name[0] if isinstance(name, tuple) else name) for name in flat.columns]
    chosen = timecolumn.choose(names, [list(_as_text(column)) for _, column in flat[:60].items()], options)
    if not chosen:
        report.note(timeindex.NO_TIME)
        return frame
    typed = len(chosen) == 1 and flat.dtypes.iloc[chosen[0]].kind == "M"
    cells = [flat.iloc[:, i] if typed else _as_text(flat.iloc[:, i]) for i in chosen]
    index, cite, _ = timeindex.parse(cells, [names[i] for i in chosen], _place, options, report)
    rest = flat.iloc[:, [i for i in range(len(names)) if i not in chosen]].set_index(index)
    return timeindex.tidy(rest, cite, options, report)


def _place(row: int) -> str:
    return f"row {row + 1}"


def _as_text(column: pd.Series) -> np.ndarray:
    return trimmed(np.where(column.isna(), "", column.astype(str).to_numpy(dtype=object)))
