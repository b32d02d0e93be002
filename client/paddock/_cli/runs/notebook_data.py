"""The frames, files and params of a notebook's jobs, as Python expressions and the data that those read."""

import base64
import contextlib
import datetime
import gzip
import hashlib
import io
import math
from typing import Any

import pandas as pd

from ...codec import layout

_MOST_EMBEDDED_BYTES = 16 << 20  # Editors slow down on much larger notebooks.
_MOST_SHOWN_BYTES = 200


def _as_parquet(table: Any) -> tuple[bytes, str | None] | None:
    """With its index's frequency. None unless pandas alone would read back exactly this table."""
    if isinstance(table, pd.DataFrame):
        # pandas and pyarrow refuse a table with errors of many kinds.
        with contextlib.suppress(Exception):
            content, freq = table.to_parquet(), getattr(table.index, "freqstr", None)
            back = pd.read_parquet(io.BytesIO(content))
            if freq:
                back.index.freq = freq
            pd.testing.assert_frame_equal(
                back, table, check_exact=True, check_index_type=True, check_column_type=True
            )
            return content, freq
    return None


class Data:
    def __init__(self) -> None:
        self.embedded: dict[str, str] = {}
        self.beside: dict[str, bytes] = {}
        self.needs_paddock = False
        self._room = _MOST_EMBEDDED_BYTES

    def _add(self, content: bytes, suffix: str = "") -> str:
        name = hashlib.sha256(content).hexdigest()[:16] + suffix
        if name not in self.embedded and name not in self.beside:
            if len(content) > self._room:
                self.beside[name] = content
            else:
                self._room -= len(content)
                self.embedded[name] = base64.b64encode(gzip.compress(content, 1, mtime=0)).decode()
        return name

    def _table(self, table: Any) -> str:
        is_series = isinstance(table, pd.Series) and isinstance(table.name, str | None)
        if parquet := _as_parquet(table.to_frame("value") if is_series else table):
            freq = f", freq={parquet[1]!r}" if parquet[1] else ""
            opened = f"paddock_notebook.table({self._add(parquet[0], '.parquet')!r}{freq})"
            return f"{opened}['value'].rename({table.name!r})" if is_series else opened
        self.needs_paddock = True
        return f"paddock_notebook.table({self._add(b''.join(layout.encode(table)), '.pdkf')!r})"

    def expression(self, value: Any) -> str:
        if isinstance(value, dict):
            pairs = (f"{self.expression(key)}: {self.expression(item)}" for key, item in value.items())
            return "{" + ", ".join(pairs) + "}"
        if type(value) is list:
            return "[" + ", ".join(map(self.expression, value)) + "]"
        if type(value) is tuple:
            return "(" + "".join(f"{self.expression(item)}, " for item in value) + ")"
        if isinstance(value, float) and not math.isfinite(value):
            return f"float('{value}')"
        if isinstance(value, int) and value.bit_length() > 64:  # repr would meet Python's limit on digits
            return hex(value)
        if isinstance(value, datetime.datetime):
            return f"pd.Timestamp({value.isoformat()!r}).to_pydatetime()"
        if isinstance(value, bytes) and len(value) > _MOST_SHOWN_BYTES:
            return f"paddock_notebook.data({self._add(value)!r})"
        return self._table(value) if hasattr(value, "shape") else repr(value)
