"""Neither `runs show` nor `rerun` makes a job look better than it was."""

import json

import paddock
from harness.study import PRICES


def test_show_marks_a_leak_and_gives_its_reason(served):
    with paddock.connect(served.url, queue=served.name) as client:
        reply = client.run("p.shift(-1)", run="peeked", id="a", frames={"p": PRICES}, check=["lookahead"])
    assert "ok, leak" in served.cli("runs", "show", "peeked").stdout
    assert f"leak: {reply.lookahead.reason}" in served.cli("runs", "show", "peeked", "a").stdout


def test_rerun_says_when_only_the_printed_text_differs(served):
    with paddock.connect(served.url, queue=served.name) as client:
        client.run("import time\nprint(time.time_ns())", run="printed")
        client.run("print(1)", run="printed")
    done = served.cli("rerun", "--run", "printed", "--json")
    clock, steady = map(json.loads, done.stdout.splitlines())
    assert (done.returncode, clock["verdict"], steady["reason"]) == (0, "same", None)
    assert clock["reason"].startswith("but it printed something else: stdout was ")
