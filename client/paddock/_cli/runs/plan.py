"""What the user asked for. cli/runs/plan.c checks it, and hands it over through a descriptor."""

import json
from dataclasses import dataclass, field
from typing import Any

import msgpack


@dataclass(frozen=True)
class Plan:
    action: str  # of `runs`, or "rerun"
    words: list[str]  # those after it
    version: str
    program: str
    queue: str
    json: bool
    url: str | None = field(default=None, repr=False)  # None for a private worker
    worker_flags: list[str] = field(default_factory=list)
    policies: dict[str, dict[str, Any]] = field(default_factory=dict)  # this machine's: {hash, json, is_own}
    run: str | None = None
    status: str | None = None
    iteration: int | None = None
    after: str | None = None
    count: int | None = None
    ttl_s: int | None = None
    force: bool = False
    wait_s: float = 3

    def policy_documents(self) -> dict[str, dict[str, Any]]:
        return {name: json.loads(policy["json"]) for name, policy in self.policies.items()}


def read(descriptor: int) -> Plan:
    with open(descriptor, "rb") as file:
        return Plan(**msgpack.unpackb(file.read(), unicode_errors="surrogateescape"))
