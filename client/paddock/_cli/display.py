"""A value as text for a person at a terminal: tables as tables, at any depth."""

import shutil
import textwrap
from typing import Any

from ..codec.text import printable

MAX_ITEMS = 200
MAX_ROWS, MAX_COLUMNS = 60, 20
_LINE = 100


def render(value: Any) -> str:
    return printable(value if isinstance(value, str) else _render(value))


def _render(value: Any) -> str:
    if isinstance(value, dict) and value:
        keys = (key if isinstance(key, str) and key.isprintable() else repr(key) for key in value)
        return _entries([f"{key}:" for key in keys], list(value.values()))
    if isinstance(value, list) and value:
        if any(isinstance(item, dict | list) or hasattr(item, "shape") for item in value[:MAX_ITEMS]):
            return _entries(["-"] * min(len(value), MAX_ITEMS), value)
        return "[" + ", ".join([*map(_render, value[:MAX_ITEMS]), *_rest(value)]) + "]"
    if hasattr(value, "iloc"):
        return _table(value)
    if isinstance(value, bytes) and len(value) > _LINE:
        return f"<{len(value):,} bytes>"
    if isinstance(value, int) and value.bit_length() > 2000:  # repr would meet Python's limit on digits
        return f"<int of {value.bit_length():,} bits>"
    return repr(value)


def _rest(items: list[Any]) -> list[str]:
    return [f"… {len(items) - MAX_ITEMS:,} more (--json gives all)"] if len(items) > MAX_ITEMS else []


def _entries(labels: list[str], items: list[Any]) -> str:
    lines = []
    for label, item in zip(labels, items[:MAX_ITEMS], strict=False):
        text = _render(item)
        below = "\n" in text or (isinstance(item, dict) and item and label != "-")
        lines.append(f"{label}\n{textwrap.indent(text, '  ')}" if below else f"{label} {text}")
    return "\n".join(lines + _rest(items))


def _table(table: Any) -> str:
    import pandas as pd

    width = shutil.get_terminal_size((_LINE, 0)).columns
    settings = {"max_rows": MAX_ROWS, "min_rows": 20, "max_columns": MAX_COLUMNS, "width": width}
    with pd.option_context(*(x for name, size in settings.items() for x in (f"display.{name}", size))):
        return repr(table)
