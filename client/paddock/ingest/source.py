"""From a path or a stream to the bytes of one table, unpacked."""

import gzip
import io
import os
import re
import sys
import zipfile
from typing import IO, Any

from .options import Options
from .report import IngestError, Report, listed, quoted, reading

File = str | os.PathLike[str] | IO[bytes]
MAX_BYTES = 8 << 30
MAX_LAYERS = 3
BLOCK = 16 << 20

OTHER_FORMATS = {
    rb"%PDF-": "a PDF document",
    rb"SQLite format 3": "an SQLite database, which needs a query",
    rb"\x80[\x04\x05]\x95": "a pickle, which is never loaded",
    rb"\x28\xb5\x2f\xfd|BZh91AY&SY|\xfd7zXZ": "compressed with zstd, bzip2 or xz",
    rb"7z\xbc\xaf|Rar!\x1a|(?s:.{257})ustar[\0 ]": "a 7z, RAR or tar archive",
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html|\?xml)": "a web page or XML, perhaps from a failed download",
    rb"version https://git-lfs": "a Git LFS pointer, not the data itself",
}
# Hidden files, the lock files of Excel and Spark's markers, and what vendors put beside their data.
_NOT_DATA = re.compile(r"(?i)(^|/)(\.[^./]|~\$|_SUCCESS$|(readme|licen[cs]e|terms|copyright)[^/]*$)|/$")


def load(file: File, options: Options, report: Report) -> bytes:
    data = _read(file, report)
    for _ in range(MAX_LAYERS + 1):
        if (unpacked := _unpack(data, options, report)) is None:
            break
        data = unpacked
    else:
        raise IngestError(f"the file is packed more than {MAX_LAYERS} times over; unpack it first")
    for opening, kind in OTHER_FORMATS.items():
        if re.match(opening, data):
            raise IngestError(f"the file is {kind}; give CSV, Excel, JSON, HDF5, Parquet or Feather")
    return data


def data_files(names: list[str]) -> list[str]:
    return [name for name in names if not _NOT_DATA.search(name)]


def choose(names: list[str], likely: list[str], kind: str, options: Options, report: Report) -> str:
    """Picks one part of a file: the one that --member names, or else the only likely one."""
    found = [name for name in names if name == options.member] or likely or names
    if not found:
        raise IngestError(f"the {kind} holds no table")
    if len(found) > 1 or (len(names) > 1 and options.member not in (None, found[0])):
        raise IngestError(f"the {kind} holds {listed(likely or names, 20)}; choose one with --member NAME")
    if found[0]:
        report.note(f"read {quoted(found[0])} from the {kind}")
    return found[0]


def _read(file: File, report: Report) -> bytes:
    try:
        if file == "-" or not isinstance(file, str | os.PathLike):
            return _drain(sys.stdin.buffer if file == "-" else file, "reading", report)
        with open(file, "rb") as stream:
            _check_size(os.fstat(stream.fileno()).st_size)
            return _drain(stream, "reading", report)
    except OSError as error:
        raise IngestError(f"cannot read the file: {error.strerror or error}") from None


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise IngestError(f"the file holds more than the limit of {MAX_BYTES >> 20:,} MB; split it")


def _drain(stream: Any, stage: str, report: Report) -> bytes:
    whole = io.BytesIO()
    while block := stream.read(BLOCK):
        whole.write(block.encode() if isinstance(block, str) else block)
        _check_size(whole.tell())
        report.progress(stage, whole.tell())
    return whole.getvalue()


def _unpack(data: bytes, options: Options, report: Report) -> bytes | None:
    """None if it is not packed. Goes by content, since stdin has no name and downloads may be misnamed."""
    if data.startswith(b"\x1f\x8b"):
        with reading("gzip"):
            return _drain(gzip.GzipFile(fileobj=io.BytesIO(data)), "unpacking", report)
    if not data.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return None
    with reading("zip"), zipfile.ZipFile(io.BytesIO(data)) as archive:
        names = archive.namelist()
        if {"xl/workbook.xml", "xl/workbook.bin", "content.xml"} & set(names):
            _check_size(sum(member.file_size for member in archive.infolist()))
            return None
        name = choose(names, data_files(names), "zip archive", options, report)
        _check_size(archive.getinfo(name).file_size)
        return _drain(archive.open(name), "unpacking", report)
