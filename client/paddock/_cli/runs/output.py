"""Lines for a person, and for a program."""

import json
import sys
import time
from typing import Any

from ...codec import values
from ...codec.text import printable


def one_line(text: object) -> str:
    return printable(str(text)).replace("\n", "\\n").replace("\t", "\\t")


def say(text: object) -> None:
    print(f"paddock: {one_line(text)}", file=sys.stderr)


def print_json(value: Any) -> None:
    print(json.dumps(values.to_jsonable(value), allow_nan=False, separators=(",", ":")))


def print_table(rows: list[list[Any]]) -> None:
    texts = [[one_line(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*texts, strict=True)]
    for row in texts:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


def size(count: float) -> str:
    """As phrase_bytes in cli/render/output.c, so that every command gives a frame the same size."""
    units = ["B", "KB", "MB", "GB", "TB"]
    while count >= 1024 and units[1:]:
        count, units = count / 1024, units[1:]
    return f"{count:.{1 if units[0] != 'B' and count < 99.95 else 0}f} {units[0]}"


def moment(ms: int | None) -> str:
    return "-" if ms is None else time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(ms / 1000))
