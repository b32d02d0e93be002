"""From text in any encoding, with any line ends, to UTF-8 with line feeds."""

import codecs
import contextlib
import io
import itertools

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
    with contextlib.suppress(UnicodeDecodeError):
        if b"\0" not in data[:4] and (data.isascii() or data.decode()):
            return None
    from charset_normalizer import from_bytes

    # It judges by words, which a table of numbers would drown, and it needs a few hundred letters of them.
    words = b"".join(itertools.islice((line for line in io.BytesIO(data) if not line.isascii()), 50))
    sample = data if b"\0" in data else words * (2000 // len(words) + 1)
    matches = from_bytes(sample, cp_isolation=ENCODINGS.split(), language_threshold=0)
    top = matches.best()
    best = [m for m in matches if top and m.chaos < top.chaos + 0.01 and 2 * m.coherence >= top.coherence]
    if len(best) == 1:
        return best[0].encoding
    choices = " or ".join(name for match in best for name in match.could_be_from_charset)
    raise IngestError(f"the text is not UTF-8, and may be {choices or 'binary'}; name it with --encoding")
