"""Writes the files that a job brings into its folder, before its code runs."""

import contextlib
import io
import os
from collections.abc import Mapping
from typing import Any

from paddock.codec import export

from .calls import Refused

# The bytes themselves, the descriptor of a stored file, or the variable of a frame.
Content = bytes | int | str

_BYTES_PER_MB = 1 << 20

brought: dict[str, None] = {}  # the paths so far, in order


class InvalidJob(Refused):
    """A fault in `files` that shows only on the worker. The words follow those of schemas/job_files.c."""

    def __init__(self, path: str, fault: str) -> None:
        super().__init__(f'the file "{path}" in `files` {fault}')


class _Room:
    """What the folder can still take. The supervisor would end a job that passes it, as if its code had."""

    def __init__(self, folder: str, most_mb: float, most_entries: int) -> None:
        self._most_mb, self._most_entries = most_mb, most_entries
        self._bytes = self._entries = 0
        for parent, folders, names in os.walk(folder):  # an earlier step of a chain may have left some
            self._entries += len(folders) + len(names)
            self._bytes += sum(os.lstat(os.path.join(parent, name)).st_size for name in names)

    def take(self, path: str, size: int = 0, entries: int = 0) -> None:
        self._bytes += size
        self._entries += entries
        if self._bytes > self._most_mb * _BYTES_PER_MB:
            raise InvalidJob(
                path, f"is too large: the job's folder holds at most {self._most_mb:g} MB in all"
            )
        if self._entries > self._most_entries:
            raise InvalidJob(
                path,
                f"is one too many: the job's folder holds at most {self._most_entries} files and folders",
            )


class _CountedFile(io.FileIO):
    def __init__(self, target: str, path: str, room: _Room) -> None:
        super().__init__(target, "xb")
        self._path, self._room = path, room

    def write(self, data: Any) -> int:
        self._room.take(self._path, memoryview(data).nbytes)
        return super().write(data)


def write(
    contents: dict[str, Content], frames: Mapping[str, Any], scratch: bytes, most_mb: float, most_entries: int
) -> None:
    folder = os.fsdecode(scratch)
    brought.update(dict.fromkeys(contents))
    for path in contents:
        with contextlib.suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError):
            os.unlink(os.path.join(folder, path))
    room = _Room(folder, most_mb, most_entries)
    for path, content in contents.items():
        try:
            _make_parents(folder, path, room)
            room.take(path, entries=1)
            file = _CountedFile(os.path.join(folder, path), path, room)
        except FileExistsError:
            raise InvalidJob(path, "clashes with a file or a folder that an earlier step left") from None
        with io.BufferedWriter(file) as stream:
            if isinstance(content, bytes):
                stream.write(content)
            elif isinstance(content, int):
                _copy_stored(content, file.fileno(), path, room)
            else:
                _write_frame(content, frames, stream, path)


def _make_parents(folder: str, path: str, room: _Room) -> None:
    for part in path.split("/")[:-1]:
        folder = os.path.join(folder, part)
        if not os.path.isdir(folder):
            room.take(path, entries=1)
            os.mkdir(folder)


def _copy_stored(source: int, target: int, path: str, room: _Room) -> None:
    """The descriptor's own offset stays where it is, since a check's reruns share it."""
    size, done = os.fstat(source).st_size, 0
    room.take(path, size)
    while done < size and (sent := os.sendfile(target, source, done, size - done)):
        done += sent
    os.close(source)


def _write_frame(variable: str, frames: Mapping[str, Any], stream: io.BufferedWriter, path: str) -> None:
    if variable not in frames:
        known = f"its frames are: {', '.join(frames)}" if frames else "it has no frames"
        raise InvalidJob(path, f"is to hold the frame {variable!r}, which the job lacks; {known}")
    try:
        export.write_for_program(frames[variable], stream, path)
    except InvalidJob:
        raise
    except ValueError as error:
        raise InvalidJob(path, f"cannot be written: {error}") from None
