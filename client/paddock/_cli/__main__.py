"""The tasks for which the command line needs pandas. cli/pandas.c runs them, one process each.

ingest FILE… [flags] vendors' files to a frame layout on stdout; what was inferred goes to stderr
append               a packed request on stdin, carried out in Redis
export FILE          a stored frame on stdin to a file
show-frame           a stored frame on stdin to text for a person
show                 one packed value on stdin to text for a person
json                 packed values on stdin to one line of JSON each
selection            a packed list of a sweep's values on stdin, the best first, to a line on its luck
"""

import argparse
import contextlib
import gc
import json
import os
import sys
from typing import Any

import msgpack

from ..codec import values
from ..codec.text import printable
from . import display

EXIT_USAGE, EXIT_INTERRUPTED, EXIT_BROKEN_PIPE = 2, 130, 141
_BLOCK = 1 << 20


def _say(text: str) -> None:
    print(printable(text).replace("\n", "\\n"), file=sys.stderr)


def _ingest(files: list[str], **options: Any) -> None:
    from .. import ingest
    from ..codec import layout

    label = f"{len(files)} files" if files[1:] else "stdin" if files == ["-"] else os.path.normpath(files[0])
    try:
        frame, notes = ingest.read(files, progress=sys.stderr, **options)
        pieces = layout.encode(frame)
    except ingest.IngestError as error:
        raise ValueError(f"{label}: {error}") from None
    except layout.LayoutError as error:
        raise ValueError(f"{label}: the table {error}") from None
    for note in notes:
        _say(f"{os.path.basename(label)}: {note}")
    sys.stdout.buffer.writelines(pieces)


def _append() -> None:
    from . import append

    append.run()


def _read_frame() -> Any:
    from ..codec import additions

    data = bytearray()
    while block := sys.stdin.buffer.read(_BLOCK):
        data += block
    return additions.open_frame(data)


def _export(file: str) -> None:
    from ..codec import export

    write = export.writer_for(file)  # refuses an unknown ending before a large frame has to arrive
    write(_read_frame())


def _show_frame() -> None:
    print(display.render(_read_frame()))


def _show() -> None:
    print(display.render(values.unpack(sys.stdin.buffer.read())))


def _json() -> None:
    unpacker = msgpack.Unpacker(max_buffer_size=0, **values.unpacker_options())
    received = used = 0
    while block := os.read(sys.stdin.fileno(), _BLOCK):
        unpacker.feed(block)
        received += len(block)
        for value in unpacker:
            print(json.dumps(values.to_jsonable(value), allow_nan=False, separators=(",", ":")))
            used = unpacker.tell()
        sys.stdout.flush()
    if used != received:
        raise ValueError("broken value: it is cut short")


def _selection() -> None:
    from ..evaluation import selection

    print(selection(values.unpack(sys.stdin.buffer.read()), 0))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m paddock._cli")
    commands = parser.add_subparsers(required=True)
    ingest = commands.add_parser("ingest")
    ingest.set_defaults(run=_ingest)
    ingest.add_argument("files", nargs="+")
    for flag in ("sep", "encoding", "decimal", "time-column", "time-format", "tz", "member"):
        ingest.add_argument(f"--{flag}")
    ingest.add_argument("--header", type=int)
    ingest.add_argument("--names", default=[])
    for flag in ("na", "text"):
        ingest.add_argument(f"--{flag}", action="append", default=[])
    for flag in ("dayfirst", "monthfirst", "skip-bad-rows", "pad-short-rows", "symbol-from-name"):
        ingest.add_argument(f"--{flag}", action="store_true")
    export = commands.add_parser("export")
    export.set_defaults(run=_export)
    export.add_argument("file")
    commands.add_parser("append").set_defaults(run=_append)
    commands.add_parser("show-frame").set_defaults(run=_show_frame)
    commands.add_parser("show").set_defaults(run=_show)
    commands.add_parser("json").set_defaults(run=_json)
    commands.add_parser("selection").set_defaults(run=_selection)
    return parser


def main() -> int:
    arguments = vars(_parser().parse_args())
    try:
        arguments.pop("run")(**arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        return EXIT_BROKEN_PIPE
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED
    except (ValueError, TypeError, OSError, ImportError, msgpack.UnpackException) as error:
        _say(f"paddock: {str(error) or 'broken value'}")
        return EXIT_USAGE
    return 0


if __name__ == "__main__":
    # Someone is waiting on this short process. Starting BLAS threads, collecting garbage while pandas
    # loads and taking the interpreter apart at the end would all be wasted time.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(200_000)
    status = main()
    with contextlib.suppress(OSError):
        sys.stdout.flush()
    os._exit(status)
