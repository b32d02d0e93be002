"""Text that is safe to send."""


def valid_utf8(text: str) -> str:
    """Give a plain `str` in which lone surrogates, which UTF-8 cannot hold, are spelt as escapes."""
    if type(text) is str and text.isascii():
        return text
    return str.encode(text, "utf-8", "backslashreplace").decode()


def shorten(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"
