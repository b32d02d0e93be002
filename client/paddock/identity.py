"""What makes two jobs the same, whichever client sent them. cli/job/identity.c has the same rules."""

import hashlib
from collections import Counter
from collections.abc import Mapping
from typing import Any

from .codec import values
from .codec.digest import digests

_HASH_DIGITS = 16
_LONGEST_PREFIX = 128 - 1 - _HASH_DIGITS
_DEFAULTS: dict[str, Any] = {"params": {}, "frames": {}, "check": [], "ttl_s": 86400}


class PointIds:
    """Gives the jobs of one sweep ids that follow from their params, wherever they stand in the grid."""

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self._counts: Counter[str] = Counter()  # so that points with equal params get different ids

    def next(self, params: Mapping[str, Any]) -> str:
        first = self._hash(params, 0)
        repeat = self._counts[first]
        self._counts[first] += 1
        return f"{self._prefix[:_LONGEST_PREFIX]}-{self._hash(params, repeat) if repeat else first}"

    def _hash(self, params: Mapping[str, Any], repeat: int) -> str:
        point = b"".join(values.pack({"prefix": self._prefix, "params": params, "repeat": repeat}))
        return digests(point).removeprefix("sha256:")[:_HASH_DIGITS]


def id_after_cancel(point_id: str) -> str:
    """The id under which a point is sent again after it was cancelled, since its own has a reply."""
    return point_id[:-_HASH_DIGITS] + hashlib.sha256(point_id.encode()).hexdigest()[:_HASH_DIGITS]


def _long_frame(frame: Any) -> Any:
    if isinstance(frame, str):
        return {"ref": frame}
    if isinstance(frame, Mapping) and type(frame.get("lag_s")) is int and abs(frame["lag_s"]) < 2**53:
        return {**frame, "lag_s": float(frame["lag_s"])}
    return frame


def _whole_as_int(number: Any) -> Any:
    return int(number) if isinstance(number, float) and number.is_integer() and number < 2**53 else number


def long_form(fields: Mapping[str, Any]) -> dict[str, Any]:
    """The same job as the command line writes it. A worker takes any other spelling for a different job."""
    form = _DEFAULTS | dict(fields)
    form["frames"] = {variable: _long_frame(frame) for variable, frame in form["frames"].items()}
    if isinstance(form.get("limits"), Mapping):
        form["limits"] = {name: _whole_as_int(limit) for name, limit in form["limits"].items()}
    return form
