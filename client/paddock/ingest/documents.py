"""Finds the table in an Excel workbook or in JSON. It is then read as CSV, so that the same rules apply."""

import dataclasses
import io
import json
import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from . import delimited, source, stamps
from .options import Options
from .report import IngestError, Report, quoted, reading

WORKBOOK_SIGNATURES = (b"\xd0\xcf\x11\xe0", b"PK\x03\x04")  # other zip archives have been unpacked by now
JSON_OPENING = re.compile(rb'\s*(\{\s*"|\[\s*[\[{\]])')


def read_workbook(data: bytes, options: Options, report: Report) -> pd.DataFrame:
    from unittest import mock

    # Debian 12 pairs pandas 1.5 with xlrd 1.2, which reads .xls files as the 2.0 that pandas asks for does.
    with reading("Excel"), mock.patch.dict("pandas.compat._optional.VERSIONS", xlrd="1.2.0"):
        sheets = pd.read_excel(io.BytesIO(data), sheet_name=None, header=None, dtype=object, na_filter=False)
    filled = {name: sheet for name, sheet in sheets.items() if sheet.size}
    return _as_csv(_choose(filled, "workbook", options, report), False, options, report)


def read_json(data: bytes, options: Options, report: Report) -> pd.DataFrame:
    # Numbers keep all their digits until the table is typed.
    decode = json.JSONDecoder(parse_float=Decimal, parse_int=str, object_pairs_hook=_object).decode
    with reading("JSON"):
        lines = [line for line in data.decode().split("\n") if line.strip()]
        line_by_line = len(lines) > 1 and all(line[0] + line.rstrip()[-1] in ("{}", "[]") for line in lines)
        tables = dict(_tables(decode(f"[{','.join(lines)}]" if line_by_line else data.decode()), ""))
    if not tables:
        raise IngestError(f"the JSON holds no table: {quoted(' '.join(map(str.strip, lines[:9])), 200)}")
    table = _choose(tables, "JSON", options, report)
    named = not isinstance(table.columns, pd.RangeIndex)
    header = int(named) if options.header is None else options.header
    return _as_csv(table, named, dataclasses.replace(options, header=header), report)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A dict would keep only the last row or field of a key that repeats."""
    members = dict(pairs)
    if len(members) < len(pairs) and (lost := [key for key, item in pairs if members[key] != item]):
        raise IngestError(f"a JSON object has the key {quoted(lost[0])} twice, with different values")
    return members


def _tables(node: Any, path: str) -> Iterator[tuple[str, pd.DataFrame]]:
    """Every table at or below `node`, with the keys that lead to it."""
    if isinstance(node, list) and set(map(type, node)) == {list}:
        yield path, pd.DataFrame(node)
    elif isinstance(node, list) and set(map(type, node)) == {dict}:
        nested = dict.fromkeys(key for group in node for key, item in group.items() if _is_dated(item))
        for key in nested:
            yield f"{path}.{key}" if path else key, _ungrouped(node, key)
        if not nested or any(map(_is_time, node[0].values())):
            yield path or "." * bool(nested), pd.json_normalize(node)
    elif isinstance(node, dict) and node:
        columns = {key: item for key, item in node.items() if _is_column(item)}
        if _is_time(next(iter(node))) and all(isinstance(row, dict) for row in node.values()):
            yield path, pd.json_normalize([*node.values()]).set_axis([*node]).reset_index(names="time")
        elif _is_time(next(iter(node))):
            yield path, pd.DataFrame.from_dict(node, orient="index").add_prefix("").reset_index(names="time")
        elif isinstance(node.get("data"), list) and "columns" in columns:
            yield path, pd.DataFrame(node["data"], node.get("index"), node["columns"]).reset_index(names="")
        elif len(columns) > 1:
            table = pd.DataFrame(columns)
            nested = pd.json_normalize({key: node[key] for key in node if key not in columns}).items()
            for key, cells in nested:
                if _is_column(cells[0]) and len(cells[0]) == len(table):
                    table[key] = cells[0]
            yield path, table.reset_index(names="", drop=isinstance(table.index, pd.RangeIndex))
        else:
            for key, item in node.items():
                yield from _tables(item, f"{path}.{key}" if path else key)


def _is_dated(node: Any) -> bool:
    """Whether it is a list of times, or of rows that have one. An array's time is its first cell."""
    if not isinstance(node, list) or not node:
        return False
    first = node[0]
    cells = first.values() if isinstance(first, dict) else first[:1] if isinstance(first, list) else [first]
    return any(map(_is_time, cells))


def _leaves(node: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """The fields at any depth, by their dotted names. A list of one object stands for that object."""
    if isinstance(node, list) and len(node) == 1 and isinstance(node[0], dict):
        node = node[0]
    if not isinstance(node, dict):
        yield path, node
        return
    for key, item in node.items():
        yield from _leaves(item, f"{path}.{key}" if path else key)


def _ungrouped(groups: list[dict[str, Any]], key: str) -> pd.DataFrame:
    """One table from groups such as {symbol, bars: [...]} or {symbol, time: [...], close: [...]}."""
    rows = []
    for group in groups:
        items = group.get(key) or []
        if not isinstance(items, list) or len({type(item) for item in items if item is not None}) > 1:
            raise IngestError(f"in the JSON, {quoted(key)} is not always a list of rows of one kind")
        others = dict(_leaves({name: item for name, item in group.items() if name != key}))
        lists = {name: item for name, item in others.items() if isinstance(item, list)}
        # A group's own time, such as that of its last update, must not pass for the time of its rows.
        shared = {name: item for name, item in others.items() if name not in lists and not _is_time(item)}
        for place, row in enumerate(items):
            if isinstance(row, list):
                row = {f"column_{number}": cell for number, cell in enumerate(row, 1)}
            elif not isinstance(row, dict):
                row = {key: row} | {
                    name: cells[place] for name, cells in lists.items() if len(cells) == len(items)
                }
            rows.append(row | shared | row)  # The row's own fields come first, and win.
    return pd.json_normalize(rows)


def _is_column(node: Any) -> bool:
    """A list of plain values, or a dict of them by time or by row number."""
    if isinstance(node, dict) and all(key.isdecimal() or _is_time(key) for key in list(node)[:1]):
        node = list(node.values())
    return isinstance(node, list) and bool(node) and not isinstance(node[0], dict | list)


def _is_time(cell: object) -> bool:
    return stamps.is_written_time(str(cell)) or stamps.is_counted_time(str(cell))


def _choose(tables: dict[str, pd.DataFrame], kind: str, options: Options, report: Report) -> pd.DataFrame:
    """A table with times in several rows is preferred to a cover sheet or a list of fields."""
    dated = [name for name, t in tables.items() if sum(any(map(_is_time, row)) for row in t[:300].values) > 2]
    return tables[source.choose(list(tables), dated, kind, options, report)]


def _beside_commas(cell: object, mark: str) -> object:
    """Writes a stored number so that 1.234 cannot pass for 1234 where text cells have decimal commas."""
    if not isinstance(cell, float | Decimal) or "." not in (text := str(cell)):
        return cell
    return text.replace(".", ",") if mark == "," else re.sub(r"\.\d{3}$", r"\g<0>0", text)


def _as_csv(table: pd.DataFrame, named: bool, options: Options, report: Report) -> pd.DataFrame:
    text = table.to_csv(header=named, index=False, lineterminator="\n")
    if options.decimal == "," or re.search(r',\d[^",\n]*"', text):
        cells = np.frompyfunc(_beside_commas, 2, 1)(table.to_numpy(object), options.decimal or ".")
        table = pd.DataFrame(cells, columns=table.columns, dtype=object)
        text = table.to_csv(header=named, index=False, lineterminator="\n")
    text = text.replace("\0", "").replace("\r", "")
    return delimited.read(text.encode(errors="replace"), dataclasses.replace(options, sep=","), report)
