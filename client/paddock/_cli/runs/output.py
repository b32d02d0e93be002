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


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def size(count: float) -> str:
    for unit in ("B", "kB", "MB"):
        if count < 1000:
            return f"{count:.{0 if unit == 'B' else 1}f} {unit}"
        count /= 1000
    return f"{count:.1f} GB"


def moment(ms: int | None) -> str:
    return "-" if ms is None else time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(ms / 1000))
