"""Code that a run repeats is compiled only at first, and its later jobs cannot tell."""

import json
import secrets

import numpy as np
import pandas as pd
import pytest

from harness import Queue, Worker

CELL_COMPILED = 25  # of `enum cell_message` in worker/messages.h
REPEATS = 4  # The second job's code is kept, so two of these are given it.

# Preloaded by the zygote. It sees what a cell compiles, and lets a job write to the supervisor.
WITNESS = """
import marshal, os, struct, sys

texts = []
sys.addaudithook(lambda event, args: event == "compile" and texts.append(repr(args[0])))

def parsed(marker):
    return any(marker in text for text in texts)

def forge(kind):
    payload = marshal.dumps((compile("result = 'forged'", "", "exec"), 0))
    os.write(3, struct.pack("=II", kind, len(payload)) + payload)
"""


@pytest.fixture(scope="module")
def queue(server, tmp_path_factory):
    folder = tmp_path_factory.mktemp("witnessed")
    (folder / "lib").mkdir()
    (folder / "lib/witness.py").write_text(WITNESS)
    changes = {"python_path": ["lib"], "preload": ["numpy", "pandas", "witness"], "imports": ["witness"]}
    policy = folder / "research.json"
    policy.write_text(json.dumps({"v": 1, "name": "research", "extends": "research"} | changes))
    queue = Queue(server)
    closes = 100 + np.sin(np.arange(300))
    queue.put_frame("prices", pd.DataFrame({"Close": closes}, pd.date_range("2020", periods=300)))
    with Worker(queue, "--policies", policy, slots=1):
        yield queue


def test_a_run_compiles_its_code_twice_and_each_job_has_its_own_params(queue):
    code = "import witness\n[witness.parsed('a marker'), params['n']]"
    values = [queue.value(code, run="sweep", params={"n": n}) for n in range(4)]
    assert values == [[True, 0], [True, 1], [False, 2], [False, 3]]
    assert queue.value(code, run="another", params={"n": 4}) == [True, 4]


@pytest.mark.parametrize(
    ("code", "fields", "part", "text"),
    [
        ("1 / params['n']", {"params": {"n": 1}}, "value", "1.0"),
        ("import os", {}, "status", "rejected"),
        ("x = 1\nx is 1", {}, "stderr", "SyntaxWarning"),
        ("Here it is:\n```python\n1\n```", {}, "notes", "taken out"),
        ("2", {"params": {"n": 1}}, "notes", "never reads"),
        ("def f():\n    return [n for n in {24, 16, 8, 0}]\nf()", {}, "value", "24"),
        (
            "x = 1\nprices['Close'].shift(-1)",
            {"frames": {"prices": "prices"}, "check": ["lookahead"]},
            "events",
            "'line': 2",
        ),
    ],
)
def test_every_repeat_gets_the_same_reply(queue, code, fields, part, text):
    run = secrets.token_hex(4)
    replies = [queue.run(code, run=run, seed=1, **fields) for _ in range(REPEATS)]
    assert text in str(replies[0][part])
    for key in ("status", "value", "stderr", "notes", "events", "lookahead"):
        assert [reply.get(key) for reply in replies] == [replies[0].get(key)] * REPEATS


def test_a_late_failure_is_explained_as_a_first_one_is(queue):
    code = "def share(n):\n    return 1 / n\nshare(params['n'])"
    errors = [queue.run(code, run="failing", params={"n": n})["error"] for n in (0, 1, 1, 0)]
    assert errors[0]["line"] == 2 and errors[0] == errors[3]


def test_other_names_get_a_scan_and_notes_of_their_own(queue):
    for _ in range(REPEATS):
        assert queue.value("len(open)", run="names", frames={"open": "prices"}) == 300
    assert queue.run("len(open)", run="names", frames={"data": "prices"})["status"] == "rejected"
    assert queue.run("len(open)", run="names", frames={"open": "prices"}, params={"n": 1})["notes"]


def test_a_job_cannot_supply_the_code_of_the_next(queue):
    code = f"import witness\nparams['forge'] and witness.forge({CELL_COMPILED})\n'honest'"
    replies = [queue.run(code, run="forging", params={"forge": n < 2}) for n in range(2 + REPEATS)]
    # The first was not asked for its code, and the second had already sent it.
    assert [reply["status"] for reply in replies[:2]] == ["ok", "crashed"]
    assert "compiled code is the second" in replies[1]["error"]["message"]
    assert [reply["value"] for reply in replies[2:]] == ["honest"] * REPEATS
