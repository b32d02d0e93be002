"""`paddock frame append`, which is the client's own append, since it needs pandas between its calls."""

import sys

import msgpack

from .._redis import endpoint
from .._redis.link import Link
from .._runtime import Threads, finish
from ..append import append
from ..codec import layout
from ..errors import Error, NotFound

_PATIENCE_S = 10


def run() -> None:
    """stdin has a packed request, whose `rows` are a layout. stdout gets the outcome, or a `problem`."""
    request = msgpack.unpackb(sys.stdin.buffer.read())
    link = Link(Threads(), endpoint.parse(request["url"]), request["queue"], _PATIENCE_S)
    rows = layout.decode(request["rows"])
    options = {"replace": request["replace"], "whole": request["whole"], "replace_option": "--replace"}
    try:
        answer = finish(append(link, request["name"], rows, lambda done, total: None, **options))._asdict()
    except NotFound as error:
        raise ValueError(str(error)) from None
    except Error as error:
        answer = {"problem": str(error)}
    sys.stdout.buffer.write(msgpack.packb(answer))
