"""examples/orchestrator, run as a user runs it."""

import re
import runpy
import subprocess
import sys

import msgpack
import pandas as pd
import pytest

import paddock
from harness import PADDOCK, ROOT, Worker
from harness.machine import PATIENCE_S, environment

FOLDER = ROOT / "examples/orchestrator"
STAND_IN = runpy.run_path(FOLDER / "scripted_model.py")


def orchestrate(*flags):
    env = environment({"PYTHONPATH": str(ROOT / "client"), "PADDOCK_BINARY": str(PADDOCK)})
    command = [sys.executable, FOLDER / "orchestrator.py", *flags]
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=4 * PATIENCE_S)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_search_recovers_from_rejections_and_leaks_and_builds_on_its_best_steps(queue):
    with Worker(queue):
        output = orchestrate("--redis", queue.url, "--queue", queue.name, "--iterations", "3")
    steps = re.findall(r"^(\w+) +\d (\w+), depth (\d)", output, re.MULTILINE)
    assert {run: [step[1:] for step in steps if step[0] == run][:2] for run, *_ in steps} == {
        "trend": [("rejected", "1"), ("scored", "1")],
        "momentum": [("leak", "1"), ("scored", "1")],
        "reversion": [("rejected", "1"), ("scored", "1")],
    }
    assert ("scored", "2") in [step[1:] for step in steps]

    # The features were built once for the search and once for the judging, and all else continued them.
    replies = [msgpack.unpackb(queue.redis.get(key)) for key in queue.redis.keys(queue.key("result:*"))]
    assert len(replies) == 2 + 3 * 3 + 3
    assert sum(not reply["provenance"].get("after") for reply in replies) == 2
    assert sum("placebo" in reply for reply in replies) == len(replies) - 2

    # The code that it reports, run as one script, has the scores that it reports.
    prices = pd.read_csv(ROOT / "examples/data/generated_prices.csv", index_col="Date", parse_dates=True)
    features = re.search(r'FEATURES = """(.*?)"""', (FOLDER / "orchestrator.py").read_text(), re.S)[1]
    for report in output.split("\n\n")[-3:]:
        headline, _, code = report.strip().partition("\n")
        names = {"pd": pd, "prices": prices}
        exec(features + code, names)
        returns = names["result"].fillna(0).clip(-1, 1).shift(1) * prices.Close.pct_change()
        known, later = (r.mean() / r.std() * 252**0.5 for r in (returns[:"2022"], returns["2023":].iloc[1:]))
        assert headline.endswith(f"Sharpe {known:.2f} until 2022-12-31, and {later:.2f} after")


def test_with_no_url_it_starts_its_own_worker_and_scores_nothing_that_failed():
    output = orchestrate("--iterations", "1")
    assert "scripted stand-in" in output and output.count("no usable strategy") == 3


@pytest.mark.parametrize(("uncovered", "outcome"), [([], "scored"), (["result"], "unchecked")])
def test_positions_that_a_clean_verdict_does_not_cover_get_no_score(monkeypatch, uncovered, outcome):
    monkeypatch.syspath_prepend(FOLDER)
    close = pd.Series([1.0, 2.0, 3.0], pd.date_range("2024", periods=3))
    fields = {"id": "j", "run": "r", "iteration": 0, "status": "ok", "value": close > 0}
    checks = {"lookahead": {"verdict": "clean", "uncovered": uncovered}, "placebo": {"verdict": "clean"}}
    evaluate = runpy.run_path(FOLDER / "orchestrator.py")["evaluate"]
    assert evaluate(paddock.Reply(fields | checks), close)[0] == outcome


@pytest.mark.parametrize(
    ("turns", "expected"),
    [
        (["a\nb\nc", "status: rejected\nevents:\n- line 2: no"], "a\nc"),
        (["x.shift(-1)", "status: ok\nplacebo check: leak"], "x"),
        (["a", "Sharpe ratio: 0.1"], STAND_IN["REFINEMENTS"][0]),
        (["a", "Sharpe ratio: 0.1", STAND_IN["REFINEMENTS"][0], "undone"], STAND_IN["REFINEMENTS"][1]),
    ],
)
def test_the_stand_in_goes_by_the_feedback(turns, expected):
    assert STAND_IN["scripted_stand_in"]([{"content": text} for text in ["task", *turns]]) == expected
