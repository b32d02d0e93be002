"""The JSON Schemas in schemas/, held against what a real worker accepts and sends."""

import json

import msgpack
import pandas as pd
import pytest

from harness import ROOT

jsonschema = pytest.importorskip("jsonschema")


def load(name):
    return json.loads((ROOT / "schemas" / f"{name}.schema.json").read_text())


def validator(name):
    schema = load(name)
    jsonschema.Draft202012Validator.check_schema(schema)
    if name == "reply":  # jsonschema's versions disagree on how to supply a schema that another refers to
        event, events = load("event"), schema["properties"]["events"]
        assert events["items"] == {"$ref": event["$id"]}
        events["items"] = event
    return jsonschema.Draft202012Validator(schema)


JOB, REPLY = validator("job"), validator("reply")
OPTIONAL = set(JOB.schema["properties"]) - set(JOB.schema["required"])
WINDOW = {"ref": "bars", "since": "2024", "until": "2024-01-20T16:00:00Z", "columns": ["x"], "lag_s": 0.5}
EVERYTHING = {
    "live": True,
    "v": 1,
    "id": "all",
    "frames": {"a": "bars", "b": WINDOW},
    "files": {"./a/.b": "text", "c": b"bytes", "d.csv": {"frame": "b"}},
    "params": {"n": 1},
    "policy": "strict",
    "limits": {"wall_s": 99.5},
    "priority": "low",
    "tables": "plain",
    "seed": 2**32 - 1,
    "keep": "kept",
    "checkpoint": True,
    "after": "first",
    "check": ["lookahead", "placebo"],
    "score": "sharpe",
    "dead_letter": "none",
    "ttl_s": 600,
    "meta": {"a": [1]},
}


@pytest.fixture(scope="module")
def bars(served):
    table = pd.DataFrame({"x": range(30)}, pd.date_range("2024-01-01", periods=30, name="Date"))
    assert served.cli("frame", "put", "bars", "-", input=table.to_csv()).returncode == 0
    assert served.run("1", id="first", checkpoint=True, policy="strict")["status"] == "ok"


def answer(queue, code, **fields):
    job = queue.submit(code, **fields)
    reply = msgpack.unpackb(queue.raw_reply(job))
    REPLY.validate(reply)
    assert set(reply) <= set(REPLY.schema["properties"])
    assert reply["status"] in REPLY.schema["properties"]["status"]["examples"]
    return job, reply


@pytest.mark.parametrize(
    "code, fields, status",
    [
        ("b.shift(-1)", EVERYTHING, "ok"),
        ("", dict.fromkeys(OPTIONAL), "ok"),
        ("print('x' * 300_000)", {}, "ok"),
        ("1 / 0", {}, "error"),
        ("import os", {}, "rejected"),
        ("getattr(pd.concat, '__glob' + 'als__')", {}, "denied"),
        ("while True: pass", {"limits": {"wall_s": 0.1}}, "limit"),
        ("1", {"frames": {"p": "absent"}}, "invalid"),
    ],
)
def test_sound_jobs_and_their_replies_fit(served, bars, code, fields, status):
    job, reply = answer(served, code, **fields)
    JOB.validate(job)
    assert reply["status"] == status, reply["error"]


def test_the_example_above_uses_every_field():
    assert set(EVERYTHING) == OPTIONAL


@pytest.mark.parametrize(
    "fields",
    [
        {"v": 2},
        {"id": "a b"},
        {"parms": {}},
        {"params": []},
        {"checkpoint": 1},
        {"after": "a b"},
        {"files": {"/a": ""}},
        {"files": {"a/../b": ""}},
        {"files": {"a/": ""}},
        {"files": {"a": 1}},
        {"files": {"a": {"ref": "bars"}}},
        {"limits": {"wall": 1}},
        {"limits": {"cpu_s": 0}},
        {"priority": "urgent"},
        {"seed": 2**32},
        {"check": ["all"]},
        {"ttl_s": 0},
        {"frames": {"pd": "bars"}},
        {"frames": {"a-b": "bars"}},
        {"frames": {"p": {"until": "2024"}}},
        {"frames": {"p": WINDOW | {"until": "yesterday"}}},
        {"frames": {"p": WINDOW | {"columns": []}}},
    ],
    ids=str,
)
def test_the_schema_and_the_worker_refuse_the_same_jobs(served, bars, fields):
    job, reply = answer(served, "1", **fields)
    assert not JOB.is_valid(job)
    assert reply["status"] == "invalid" and next(iter(fields)) in reply["error"]["message"]


def test_integer_keys_reach_the_code_but_not_the_reply(served):
    assert served.value("params['weights'][20]", params={"weights": {20: 0.5}}) == 0.5
    _, reply = answer(served, "1", meta={"weights": {20: 0.5}})
    assert (reply["status"], reply["meta"]) == ("invalid", None) and "`meta`" in reply["error"]["message"]


def test_the_reply_schema_refuses_a_reply_that_lacks_a_field(served):
    _, reply = answer(served, "1")
    assert not any(REPLY.is_valid({key: reply[key] for key in reply if key != lost}) for lost in reply)
