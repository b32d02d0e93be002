"""Jobs as msgpackr, the msgpack library that BullMQ uses, packs them from JavaScript's own values."""

import datetime as dt
import json
import subprocess
import uuid

import pandas as pd
import pytest

from harness.machine import PATIENCE_S, program
from paddock.codec import values


@pytest.fixture(scope="module")
def send(served, tmp_path_factory):
    """Sends a job whose other fields are JavaScript source, and gives the reply."""
    node, folder = program("node"), tmp_path_factory.mktemp("msgpackr")
    flags = ["--no-audit", "--no-fund", "--ignore-scripts", "--prefer-offline", "--omit=optional"]
    subprocess.run(
        [program("npm"), "install", "--prefix", folder, *flags, "msgpackr@2"],
        check=True,
        timeout=3 * PATIENCE_S,
    )

    def send(code, fields, iteration=0):
        job = {"run": uuid.uuid4().hex, "iteration": iteration, "code": code}
        script = f"process.stdout.write(require('msgpackr').pack({{...{json.dumps(job)}, {fields}}}))"
        served.push(subprocess.check_output([node, "-e", script], cwd=folder, timeout=PATIENCE_S))
        return values.unpack(served.raw_reply(job))

    return send


def test_an_iteration_past_32_bits_is_answered(send):
    reply = send("params['n']", "params: {n: 2 ** 40}", iteration=1_700_000_000_123)
    assert (reply["status"], reply["iteration"], reply["value"]) == ("ok", 1_700_000_000_123, 2**40)


def test_undefined_is_absent_or_none(send, served):
    served.put_frame("one", pd.Series([1.5]))
    absent = ", ".join(f"{name}: undefined" for name in ("id", "v", "seed", "policy", "check", "ttl_s"))
    reply = send(
        "[params, len(x)]",
        f"{absent}, limits: {{wall_s: undefined}}, params: {{a: undefined, b: [undefined]}}, "
        "meta: {m: undefined}, frames: {x: {ref: 'one', until: undefined}, y: undefined}",
    )
    assert reply["value"] == [{"a": None, "b": [None]}, 1] and reply["meta"] == {"m": None}


def test_a_date_is_a_datetime_in_utc(send):
    # Each of these needs another of the three forms of a timestamp.
    times = ["2024-01-31T00:00:00+00:00", "2024-01-31T09:30:00.250000+00:00", "1926-07-01T00:00:00+00:00"]
    reply = send(
        "[time.isoformat() for time in params['times']]",
        f"params: {{times: {times}.map(text => new Date(text))}}, meta: {{sent: new Date(0)}}",
    )
    assert reply["value"] == times and reply["meta"] == {"sent": dt.datetime(1970, 1, 1, tzinfo=dt.UTC)}


@pytest.mark.parametrize("day", ["2024-01-31", "1926-07-01"])
def test_dates_bound_a_window(send, served, day):
    served.put_frame("ticks", pd.Series(range(5), pd.date_range(day, periods=5, freq="250ms")))
    bounds = f"since: new Date('{day}T00:00:00.250Z'), until: new Date('{day}T00:00:00.750Z')"
    assert send("x.tolist()", f"frames: {{x: {{ref: 'ticks', {bounds}}}}}")["value"] == [1, 2, 3]


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ("params: {when: new Date('soon')}", "date at byte"),
        ("meta: {when: new Date(8e15)}", "years 1 to 9999"),
        ("seed: 2 ** 32", "`seed` must be an integer from 0 to 4294967295"),
    ],
)
def test_what_cannot_be_used_is_answered_with_its_cause(send, fields, words):
    reply = send("1", fields)
    assert reply["status"] == "invalid" and words in reply["error"]["message"]
