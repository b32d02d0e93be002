"""A job's `files` on their way out. docs/job-files.md describes them."""

import contextlib
import os
import pathlib
from collections.abc import Mapping
from typing import Any

import msgpack

from . import frames
from ._redis.link import Link
from .codec.digest import id_of

# These two are as in schemas/job_files.h, which says why.
_INLINE_BYTES = 32 << 10
_MOST_FILES = 200
_MOST_STORED_BYTES = 4 << 30

FileContent = str | bytes | bytearray | memoryview | os.PathLike[str] | Mapping[str, str] | None


def _read(source: os.PathLike[str]) -> str | bytes:
    """Text where it can be, as the command line sends it, so that both make the same job."""
    path = pathlib.Path(source).expanduser()
    if path.stat().st_size > _MOST_STORED_BYTES:
        raise ValueError(f"the file {path} is larger than 4 GiB")
    content = path.read_bytes()
    try:
        return content.decode() if len(content) <= _INLINE_BYTES or path.suffix == ".py" else content
    except UnicodeDecodeError:
        return content


def summary(content: bytes) -> bytes:
    """A file that holds a frame's very bytes has that frame's id, so it must be described as one."""
    if content.startswith(b"PDKF"):
        from .codec import layout

        with contextlib.suppress(layout.LayoutError):
            return msgpack.packb(layout.summary(content))
    return msgpack.packb({"kind": "file"})


async def _for_message(link: Link, path: str, content: Any) -> Any:
    if isinstance(content, os.PathLike):
        content = await link.runtime.compute(_read, content)
    elif isinstance(content, bytearray | memoryview):
        content = bytes(content)
    if hasattr(content, "shape"):
        raise TypeError(
            f'files[{path!r}] is a {type(content).__name__}; put it in frames, and give {{"frame": VARIABLE}}'
        )
    if not isinstance(content, str | bytes) or path.endswith(".py"):
        return content
    try:
        data = content.encode() if isinstance(content, str) else content
    except UnicodeEncodeError as error:
        raise ValueError(f"files[{path!r}] is not text that UTF-8 can hold: {error}") from None
    if len(data) <= _INLINE_BYTES:
        return content
    id = await link.runtime.compute(id_of, data)
    return {"ref": await frames.store(link, "", [data], id, summary(data), lambda done, total: None)}


async def by_reference(link: Link, files: Any) -> dict[Any, Any]:
    """A job's `files`, with each local path read, and each large file stored and replaced by its id."""
    if not isinstance(files, Mapping):
        raise TypeError(f"files must map relative paths to contents, and is a {type(files).__name__}")
    if len(files) > _MOST_FILES:
        extra = list(files)[_MOST_FILES]
        raise ValueError(f"files[{extra!r}] is one too many: a job has at most {_MOST_FILES} files")
    return {os.fspath(path): await _for_message(link, os.fspath(path), files[path]) for path in files}
