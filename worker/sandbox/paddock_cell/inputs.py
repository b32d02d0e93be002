"""Opens the files that a cell was handed: its frames, or the inputs of a call."""

import functools
import io
from typing import Any

from paddock.codec import layout

from . import calls

decode_frame = functools.partial(layout.decode, trusted=True)


def run_call(name: str, args: dict[str, Any], inputs: list[memoryview], out_fd: int) -> object:
    with open(out_fd, "wb", buffering=0) if out_fd >= 0 else io.BytesIO() as out:
        return calls.CALLS[name](args, inputs, out)
