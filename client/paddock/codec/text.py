"""Text that is safe to send and to show."""

import re

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def valid_utf8(text: str) -> str:
    """Give a plain `str` in which lone surrogates, which UTF-8 cannot hold, are spelt as escapes."""
    if type(text) is str and text.isascii():
        return text
    return str.encode(text, "utf-8", "backslashreplace").decode()


def _escape(match: re.Match[str]) -> str:
    point = ord(match[0])
    return f"\\x{point:02x}" if point < 0x100 else f"\\u{point:04x}"


def printable(text: str) -> str:
    """Writes control characters as escapes, so that a terminal does not obey them. Newlines and tabs stay."""
    return _CONTROL.sub(_escape, valid_utf8(text))


def shorten(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
