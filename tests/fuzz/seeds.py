"""Writes sound inputs for each fuzz target to start from: `seeds.py FOLDER` fills FOLDER/TARGET/."""

import struct
import sys
from pathlib import Path

import msgpack

# Of `enum cell_message` in worker/messages.h.
WARMED, EVENT, LINE, VALUE, ARTIFACT, RESULT = 7, 10, 11, 12, 13, 14
FRAMES_OPEN, SNAPSHOT, NOTE, VERSIONS, PICK = 16, 18, 22, 23, 24
EVERY_TYPE = [
    None,
    True,
    -1,
    300,
    -(2**40),
    2**64 - 1,
    0.5,
    "é€𝄞",
    b"\0",
    {"k": [[]]},
    msgpack.ExtType(4, b"12"),
]


def jobs():
    least = {"run": "r", "iteration": 0, "code": "1"}
    window = {
        "ref": "spy",
        "since": "2020-01-31",
        "until": "2021-02-28T09:30:00.5+01:00",
        "columns": ["a", 1],
    }
    extras = [
        {},
        {"v": 1, "id": "a.b-c_1", "code": "```python\nresult = 1\n```\n"},
        {"frames": {"a": "spy", "b": "sha256:" + "0" * 64, "c": window | {"lag_s": 1.5}}},
        {"params": {"x": EVERY_TYPE}, "meta": {"y": EVERY_TYPE}},
        {"limits": {"memory_mb": 64, "cpu_s": 0.5, "wall_s": 2, "output_mb": 1}, "policy": "strict"},
        {
            "priority": "high",
            "seed": 7,
            "keep": "k",
            "check": ["lookahead"],
            "dead_letter": "all",
            "ttl_s": 9,
        },
        {"frames": {"a": {"ref": "spy", "until": msgpack.Timestamp(1_700_000_000, 5)}}},
        {"iteration": 2.0**40, "params": {"day": msgpack.Timestamp(0)}, "seed": msgpack.ExtType(0, b"\0")},
        {"id": "second", "checkpoint": True, "after": "first", "live": True},
        {
            "frames": {"a": "spy"},
            "files": {
                "lib/m.py": "x = 1",
                "./raw": b"\0",
                "a.csv": {"frame": "a"},
                "large": {"ref": "sha256:" + "0" * 64},
            },
        },
        {"priorty": "low", "dead_letter": "none"},
    ]
    return [msgpack.packb(least | extra) for extra in extras]


def message(kind, payload):
    return struct.pack("=II", kind, len(payload)) + payload


def reports():
    event = {"layer": "kernel", "rule": "file", "subject": "/x", "line": 3, "message": "m"}
    error = {"type": "KeyError", "message": "m", "line": 1, "traceback": "t", "hint": None}
    told = message(WARMED, b"") + message(EVENT, msgpack.packb(event)) + message(LINE, struct.pack("=i", 3))
    output = message(VALUE, msgpack.packb(EVERY_TYPE)) + message(
        ARTIFACT, msgpack.packb("a/b") + msgpack.packb(b"x")
    )
    extras = {
        FRAMES_OPEN: struct.pack("=q", 4096),
        SNAPSHOT: b"files",
        NOTE: "é".encode(),
        VERSIONS: msgpack.packb({"numpy": "2.0", "own": None}),
        PICK: msgpack.packb({"score": 1.5}),
    }
    endings = ["error", "rejected", "denied", "memory", "output", "threads", "refused"]
    return [
        output
        + message(RESULT, msgpack.packb({"ending": "ok", "error": None, "preview": "é", "suspect_line": 2})),
        *(told + message(RESULT, msgpack.packb({"ending": ending, "error": error})) for ending in endings),
        *(2 * message(kind, payload) for kind, payload in extras.items()),
        *(2 * message(kind, b"") for kind in extras),
        struct.pack("=II", PICK, 2**26) + b"a header that promises far more than comes",
    ]


def frame(buffers, data):
    header = msgpack.packb({"buffers": buffers, "summary": {"rows": 1, "more": EVERY_TYPE}})
    start = b"PDKF" + struct.pack("<II", 1, len(header)) + header
    return start + bytes(-len(start) % 64) + data


def frames():
    return [frame([], b""), frame([[0, 8]], bytes(8)), frame([[0, 64], [64, 3], [64, 0]], bytes(67))]


if __name__ == "__main__":
    for target, inputs in {"job": jobs(), "report": reports(), "frame": frames()}.items():
        folder = Path(sys.argv[1], target)
        folder.mkdir(parents=True)
        for number, content in enumerate(inputs):
            (folder / f"seed-{number}").write_bytes(content)
