"""From a path or a stream to the bytes of one table, unpacked."""

import io
import os
import sys
import zlib
from typing import IO, Any

from .options import Options
from .report import IngestError, Report, listed, quoted

MAX_BYTES = 8 << 30
MAX_LAYERS = 3
BLOCK = 16 << 20

OTHER_FORMATS = {
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"%PDF-": "a PDF document",
    b"\x89HDF": "an HDF5 file",
    b"SQLite format 3": "an SQLite database",
    b"\x80\x04\x95": "a pickle, which is never loaded",
    b"\x80\x05\x95": "a pickle, which is never loaded",
    b"\x28\xb5\x2f\xfd": "compressed with zstd",
    b"BZh91AY&SY": "compressed with bzip2",
    b"\xfd7zXZ": "compressed with xz",
    b"7z\xbc\xaf": "a 7z archive",
    b"Rar!\x1a": "a RAR archive",
}


def load(file: str | os.PathLike[str] | IO[bytes], options: Options, report: Report) -> bytes:
    data = _read(file, report)
    for _ in range(MAX_LAYERS + 1):
        unpacked = _unpack(data, options, report)
        if unpacked is None:
            _refuse_other_formats(data)
            return data
        data = unpacked
    raise IngestError(f"the file is packed more than {MAX_LAYERS} times over; unpack it first")


def _read(file: str | os.PathLike[str] | IO[bytes], report: Report) -> bytes:
    try:
        if not isinstance(file, str | os.PathLike):
            return _drain(file, "reading", report)
        if file == "-":
            return _drain(sys.stdin.buffer, "reading", report)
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
    """Goes by content, since standard input has no name and downloads are often misnamed."""
    if data.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return _unzip(data, options.member, report)
    if not data.startswith(b"\x1f\x8b"):
        return None
    import gzip

    try:
        return _drain(gzip.GzipFile(fileobj=io.BytesIO(data)), "unpacking", report)
    except (OSError, EOFError, zlib.error) as error:
        raise IngestError(f"the gzip file is damaged or cut short: {error}") from None


def _unzip(data: bytes, member: str | None, report: Report) -> bytes:
    import zipfile

    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            name = _choose_member(archive.namelist(), member)
            _check_size(archive.getinfo(name).file_size)
            report.note(f"read {quoted(name)} from the zip archive")
            with archive.open(name) as stream:
                return _drain(stream, "unpacking", report)
    except IngestError:
        raise
    except (zipfile.BadZipFile, OSError, EOFError, ValueError, RuntimeError, zlib.error) as error:
        raise IngestError(f"the zip archive cannot be read: {quoted(error, 120)}") from None


def _choose_member(names: list[str], member: str | None) -> str:
    if "xl/workbook.xml" in names or "content.xml" in names:
        raise IngestError("this is a spreadsheet workbook; save the sheet as CSV")
    files = [name for name in names if not name.endswith("/") and not os.path.basename(name).startswith(".")]
    if not files:
        raise IngestError("the zip archive is empty")
    if member is not None:
        if member not in files:
            raise IngestError(f"--member: the archive has no {quoted(member)}; it holds {listed(files)}")
        return member
    papers = ("readme", "licen", "terms", "copyright")
    tables = [name for name in files if not os.path.basename(name).lower().startswith(papers)] or files
    if len(tables) > 1:
        raise IngestError(f"the zip archive holds {listed(tables)}; choose one with --member NAME")
    return tables[0]


def _refuse_other_formats(data: bytes) -> None:
    kind = next((kind for magic, kind in OTHER_FORMATS.items() if data.startswith(magic)), None)
    opening = data[:200].removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    if opening.startswith((b"<!doctype", b"<html", b"<?xml")):
        kind = "a web page or XML, perhaps from a failed download"
    elif opening.replace(b" ", b"").replace(b"\n", b"").startswith((b'{"', b"[{", b"[[")):
        kind = "JSON"
    elif opening.startswith(b"version https://git-lfs"):
        kind = "a Git LFS pointer, not the data itself"
    elif data[257:263] in (b"ustar\0", b"ustar "):
        kind = "a tar archive"
    if kind:
        raise IngestError(f"the file is {kind}; give CSV or TSV (plain, gzip or zip), Parquet or Feather")
