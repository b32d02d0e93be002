"""Loads a table that pandas saved as HDF5, without unpickling any of it.

PyTables unpickles a file's attributes as it opens them, which would run whatever code the file names. So for
the length of a read, its two uses of `pickle` are replaced. `mock.patch` fails if PyTables has moved them.
"""

import datetime
import pickletools
import threading
from types import SimpleNamespace
from typing import Any

import pandas as pd

from ..codec.times import PANDAS
from . import source
from .options import Options
from .report import IngestError, Report, reading

SIGNATURE = b"\x89HDF"
_ONE_AT_A_TIME = threading.Lock()
_CONTAINERS: dict[str, Any] = {"LIST": list, "TUPLE": tuple, "DICT": dict}
# What stands in for the calls with which pandas' attributes describe a time zone.
_ZONES: dict[str, Any] = {
    "datetime timedelta": datetime.timedelta,
    "datetime timezone": datetime.timezone,
    "pytz _UTC": lambda: "UTC",
    "pytz _p": lambda name, *_: name,
    "pytz FixedOffset": lambda minutes: datetime.timezone(datetime.timedelta(minutes=minutes)),
    "__builtin__ getattr": lambda owner, _: owner,
    "zoneinfo ZoneInfo": lambda name, _: name,
}


def load(data: bytes, options: Options, report: Report) -> pd.DataFrame:
    from unittest import mock

    if PANDAS < (2, 2) and b"datetime64[" in data:  # It would fail, or give the times as bare integers.
        raise IngestError(f"the file's times were saved by pandas 2.2 or later; this is {pd.__version__}")
    image = {"driver": "H5FD_CORE", "driver_core_image": data, "driver_core_backing_store": 0}
    with (
        _ONE_AT_A_TIME,
        reading("HDF5"),
        mock.patch("tables.attributeset.pickle", SimpleNamespace(loads=_plain_data)),
        mock.patch("tables.atom.pickle", SimpleNamespace(loads=_refuse_objects)),
        pd.HDFStore("in memory", "r", **image) as store,
    ):
        keys = [key.removeprefix("/") for key in store if "/meta/" not in key]
        return pd.DataFrame(store[source.choose(keys, keys, "HDF5 file", options, report)])


def _refuse_objects(_: bytes) -> None:
    raise IngestError("the table has a pickled column, which is never loaded; save it with format='table'")


def _plain_data(attribute: bytes) -> Any:
    """Parses the lists, dicts, text and numbers in a pickled attribute. Nothing that it names is run."""
    stacks: list[list[Any]] = [[]]
    memo = {}
    for opcode, argument, _ in pickletools.genops(bytes(attribute)):
        stack = stacks[-1]
        match opcode.name:
            case "INT" | "LONG" | "FLOAT" | "STRING" | "UNICODE" | "NONE" | "GLOBAL":
                stack.append(argument)
            case "MARK":
                stacks.append([])
            case "LIST" | "TUPLE" | "DICT":
                stacks[-2].append(_CONTAINERS[opcode.name](stacks.pop()))
            case "APPEND":
                stack[-2].append(stack.pop())
            case "SETITEM":
                stack[-3].update([(stack.pop(-2), stack.pop())])
            case "PUT":
                memo[argument] = stack[-1]
            case "GET":
                stack.append(memo[argument])
            case "REDUCE":  # An index's frequency becomes None, since its times do not need it.
                name, arguments = stack.pop(-2), stack.pop()
                stack.append(None if ".offsets " in name else _ZONES[name](*arguments))
            case other if other != "STOP":
                raise ValueError(f"{other} is not plain data")
    return stacks[0].pop()
