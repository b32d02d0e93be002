"""What a call's result had no room for: pages of its value and its text files, and its charts to scale."""

import io
from collections.abc import Callable
from typing import Any

from ..codec.text import printable, shorten
from ..reply import Reply

MOST_CHART_BYTES, MOST_CHART_SIDE = 2 << 20, 2000
_MOST_DECODED_PIXELS = 80_000_000  # A small PNG can claim any size.
_MOST_ROWS = 1000  # on a page
_FOOTER_ROOM = 200


def chart_to_show(png: bytes) -> bytes | None:
    """A model's API refuses the whole conversation for one image that is broken or too large."""
    from PIL import Image

    try:
        image: Image.Image = Image.open(io.BytesIO(png), formats=["PNG"])
        if image.width * image.height > _MOST_DECODED_PIXELS:
            return None
        image.load()
        side = min(max(image.size), MOST_CHART_SIDE)
        while max(image.size) > side or len(png) > MOST_CHART_BYTES:
            image = image.convert("RGBA")
            image.thumbnail((side, side))
            image.save(scaled := io.BytesIO(), "PNG")
            png = scaled.getvalue()
            if len(png) > MOST_CHART_BYTES:
                side = side * 2 // 3
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return None
    return png


def text_files(reply: Reply) -> dict[str, str]:
    texts = {}
    for name, data in reply.artifacts.items():
        try:
            texts[name] = data.decode("utf-8-sig")
        except UnicodeDecodeError:
            continue
    return {name: text for name, text in texts.items() if "\0" not in text}


def is_table(value: Any) -> bool:
    return hasattr(value, "iloc") or getattr(value, "ndim", 0) in (1, 2)


def tables_in(value: Any) -> dict[str, Any]:
    """The tables at the top of a dict or a list, by key or position."""
    items = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    return {str(key): item for key, item in items if is_table(item)}


def _page(render: Callable[[int, int], str], offset: int, most: int, total: int, unit: str, room: int) -> str:
    """As many as fit of the `most` units from `offset` on, and where to go on."""
    if offset and offset >= total:
        raise ValueError(f"offset {offset} is past the end: there are {total:,} {unit}")
    count, room = min(most, total - offset), room - _FOOTER_ROOM
    while len(text := printable(render(offset, offset + count))) > room and count > 1:
        count = max(1, min(count - 1, count * room // len(text)))
    end = offset + count
    more = f" More follow: pass offset={end}." if end < total else ""
    return (
        f"{shorten(text, room).removesuffix(chr(10))}\n[{count:,} of {total:,} {unit}, from {offset}.{more}]"
    )


def _listed(names: Any) -> str:
    return shorten(", ".join(map(printable, names)), 1000) or "none"


def read_file(reply: Reply, name: str, offset: int, room: int) -> str:
    texts = text_files(reply)
    if name not in texts:
        problem = "is not UTF-8 text" if name in reply.artifacts else "is not a file of that call"
        raise ValueError(f"{name!r:.150} {problem}; its text files are: {_listed(texts)}")
    text = texts[name]
    return _page(lambda start, end: text[start:end], offset, room, len(text), "characters", room)


def read_rows(reply: Reply, key: str | None, columns: list[str] | None, offset: int, room: int) -> str:
    import pandas as pd

    inner = tables_in(reply.value)
    table = reply.value if key is None else inner.get(key)
    if not is_table(table):
        what = "that call's value is" if key is None else f"{key!r:.150} is"
        raise ValueError(f"{what} not a table; the keys that hold one are: {_listed(inner)}")
    frame = pd.DataFrame(table)
    if columns:
        names = frame.columns.to_flat_index().map(str)
        if unknown := [name for name in columns if name not in names]:
            raise ValueError(f"there is no column {unknown[0]!r:.150}; the columns are: {_listed(names)}")
        frame = frame.loc[:, names.isin(columns)]

    def render(start: int, end: int) -> str:
        return frame.iloc[start:end].to_csv(lineterminator="\n")

    most = max(1, min(_MOST_ROWS, room // (frame.shape[1] + 1)))
    return _page(render, offset, most, len(frame), "rows", room)
