"""What the operator has fixed. cli/commands/mcp.c checks it, and hands it over through a descriptor."""

from dataclasses import dataclass, field
from typing import Any

import msgpack

Window = dict[str, Any]  # as in a job's `frames`


@dataclass(frozen=True)
class Plan:
    version: str
    url: str = field(repr=False)
    queue: str
    prompt: str  # the policy's rules, with the operator's limits
    fixed: dict[str, Any]  # `policy`, `limits` and `check`, for every job
    frames: dict[str, Window]  # from --frame
    session: bool = False  # whether each call starts where the last good one ended
    queue_window: Window | None = None  # where there is no --frame: how all the queue's frames are cut
    hold_s: int | None = None  # how long a shared Redis holds the files unless that is renewed
    services: int | None = None  # a socket; closing it stops the private Redis and worker


def read(descriptor: int) -> Plan:
    with open(descriptor, "rb") as file:
        return Plan(**msgpack.unpackb(file.read()))
