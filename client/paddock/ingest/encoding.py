"""From text in any encoding, with any line ends, to UTF-8 with line feeds."""

import codecs

from .report import IngestError, Report, quoted

# The encodings besides UTF-8 that need no flag. docs/files.md lists them.
ENCODINGS = "utf_16 utf_16_le utf_16_be utf_32 gb18030 cp950 cp932 euc_jp cp949 cp1250 cp1251 cp1252 cp1254"


def to_utf8(data: bytes, given: str | None, report: Report) -> bytes:
    if name := given or _other_than_utf8(data):
        try:
            data = data.decode(name).encode(errors="replace")
        except UnicodeDecodeError as error:
            line = data.count(b"\n", 0, error.start) + 1
            raise IngestError(f"line {line} is not valid {name}; name the encoding with --encoding") from None
        except (LookupError, ValueError):
            raise IngestError(f"--encoding: {quoted(name)} is not a text encoding") from None
        report.note(f"encoding: {name}" + ("" if given else " (--encoding overrides)"))
    if b"\0" in data:
        line = data.count(b"\n", 0, data.index(b"\0")) + 1
        raise IngestError(f"line {line} holds a NUL byte: the file is binary, damaged, or needs --encoding")
    if b"\r" in data:
        data = data.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    # Files that were joined carry a byte-order mark at each seam, and DOS programs end a file with Ctrl-Z.
    return (data if data.isascii() else data.replace(codecs.BOM_UTF8, b"")).removesuffix(b"\x1a")


def _other_than_utf8(data: bytes) -> str | None:
    """Asks charset-normalizer, but not about valid UTF-8, some of which it would take for Korean."""
    try:
        if b"\0" not in data[:4] and (data.isascii() or data.decode()):
            return None
    except UnicodeDecodeError as error:
        if not data[: data.rfind(b"\n", 0, error.start) + 1].isascii():
            return "utf-8"  # Whole lines were UTF-8, so the file is damaged, and decoding will say where.
    from charset_normalizer import from_bytes

    matches = from_bytes(_words_of(data), cp_isolation=ENCODINGS.split(), language_threshold=0)
    # It always ranks one reading first. That counts only if no other is half as like a language.
    best = [match for match in matches if 2 * match.coherence >= matches[0].coherence]
    if len(best) == 1:
        return best[0].encoding
    choices = " or ".join(name for match in best for name in match.could_be_from_charset)
    raise IngestError(f"the text is not UTF-8, and may be {choices or 'binary'}; name it with --encoding")


def _words_of(data: bytes) -> bytes:
    """charset-normalizer judges by words, which a table's numbers would drown, and needs a page of them."""
    if b"\0" in data:  # In UTF-16 and UTF-32, a byte that looks like a digit may be part of any character.
        return data
    lines = dict.fromkeys(data.translate(None, b"0123456789.-").splitlines(keepends=True))
    words = b"".join(line for line in lines if not line.isascii())
    return words * (2000 // len(words) + 1)
