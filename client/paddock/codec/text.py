"""Text that is safe to send."""

import re

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def valid_utf8(text: str) -> str:
    """Give a plain `str` in which lone surrogates, which UTF-8 cannot hold, are spelt as escapes."""
    if type(text) is str and text.isascii():
        return text
    return str.encode(text, "utf-8", "backslashreplace").decode()


def printable(text: str) -> str:
    """Spells out what a terminal would obey. Newlines and tabs stay."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], valid_utf8(text))


def shorten(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"
