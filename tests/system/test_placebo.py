"""The placebo check through a real worker. tests/checks tries it on many more backtests."""

import contextlib
import json
import os
import resource
import signal
import textwrap
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from checks import driver
from checks.backtests import generate

import paddock
from harness import Worker, is_alive, release, shared, wait_for
from harness.machine import find
from harness.operations import FOREVER, GATED, cancel, gates, holder, wait_until
from paddock import ingest

EVERY = bool(os.environ.get("PADDOCK_PLACEBO_ALL"))
BARS = generate(0, days=600)["p"]
RETURNS = "ret = p['Close'].pct_change()\n"
SAME_BAR = RETURNS + "result = np.sign(ret) * ret"
HONEST = RETURNS + "result = np.sign(ret).shift() * ret"


@pytest.fixture(scope="module")
def client(served):
    with paddock.connect(served.url, queue=served.name) as connected:
        yield connected


def check(client, code, frame=BARS, **fields):
    return client.run(code, **{"frames": {"p": frame}, "check": ["placebo"], "seed": 0} | fields)


def test_the_shared_cases(client):
    bars = ingest.read(shared("market/daily_ohlcv.csv"))[0]
    cases = [json.loads(line) for line in shared("cases/backtests.jsonl").read_text().splitlines()]
    for case in cases if EVERY else [cases[0], cases[-1]]:
        for score in [None, "sharpe"] if EVERY and case["from_sharpe_alone"] else [None]:
            reply = check(client, case["code"], bars, score=score)
            assert (reply.status, reply.placebo.verdict) == ("ok", case["verdict"]), (
                case["id"],
                reply.placebo,
            )


def test_the_verdict_is_the_one_that_a_plain_loop_gives(client):
    reply = check(client, "print('once')\n" + HONEST, seed=7)
    assert reply.placebo == pytest.approx(driver.check("placebo", HONEST, {"p": BARS}, seed=7))
    assert (reply.placebo.verdict, reply.stdout, reply.events, reply.lookahead) == (
        "clean",
        "once\n",
        [],
        None,
    )


def test_a_leak_is_an_event_and_shows_on_the_command_line(served, tmp_path):
    BARS.to_csv(tmp_path / "p.csv")
    code = RETURNS + "mine = np.sign(ret) * ret"
    flags = ["-c", code, "--frame", f"p={tmp_path}/p.csv", "--check", "placebo", "--score", "mine"]
    done = served.cli("run", *flags)
    assert done.returncode == 0 and "placebo: leak (" in done.stdout and "its own bar's close" in done.stdout
    row = json.loads(served.cli("sweep", *flags, "--grid", "ret=1", "--json").stdout)
    assert [(event["layer"], event["rule"]) for event in row["events"]] == [("lookahead", "placebo")]
    assert row["placebo"]["verdict"] == "leak" and "lookahead" not in row


def test_a_sweeps_table_has_a_column_for_each_check(served, client):
    done = served.cli("sweep", "-c", "params['n']", "--grid", "n=1", "--check", "placebo", "--csv")
    assert done.stdout == "n,status,value,placebo\n1,ok,1,unchecked\n"
    table = client.sweep("params['n']", {"n": [1]}, check=["placebo", "lookahead"]).table()
    assert table[["lookahead", "placebo"]].values.tolist() == [["unchecked", "unchecked"]]


@pytest.mark.parametrize(
    ("code", "fields", "reason"),
    [
        ("1 / 0", {}, "the job did not end ok"),
        (HONEST, {"score": "absent"}, "no such key or variable"),
        ("0.5", {"frames": {}}, "the job has no frame"),
    ],
)
def test_unchecked_says_why(client, code, fields, reason):
    placebo = check(client, code, **fields).placebo
    assert placebo.verdict == "unchecked" and reason in placebo.reason
    assert placebo.keys() == {"verdict", "score", "noise", "p_value", "runs", "reason"}


def test_a_value_that_nearly_fills_the_output_limit_is_checked(client):
    code = "pd.concat({n: p['Close'].shift(-1) for n in range(200)}, axis=1)"
    reply = check(client, code, check=["lookahead"], limits={"output_mb": 1})
    assert (reply.status, reply.lookahead.verdict) == ("ok", "leak") and reply.value.values.nbytes > 900_000


def test_variants_that_do_not_fit_in_one_file(client):
    wide = pd.DataFrame(np.zeros((len(BARS), 1000)), BARS.index).add_prefix("c").assign(Close=BARS["Close"])
    reply = check(client, "p['Close'].shift(-1)", wide, check=["lookahead"])
    assert (reply.lookahead.verdict, reply.lookahead.cuts) == ("leak", 12)


def test_reruns_use_idle_slots_and_give_them_back(queue):
    """The reruns on cut frames sleep, so the check never frees a slot by itself."""
    pause = "p.head(0).to_csv('asleep'); time.sleep(250)"
    code = f"import time\nif len(p) < {len(BARS)}: {pause}\np['Close']"
    with Worker(queue, slots=3) as worker, paddock.connect(queue.url, queue=queue.name) as client:

        def asleep():
            return sum("asleep" in files for _, _, files in os.walk(worker.scratch))

        checked = client.submit(code, frames={"p": BARS}, check=["lookahead"], run="checked")
        wait_for(lambda: asleep() == 3, "a rerun in each slot")
        assert client.map(["1", "2"] * 3, run="other").values == [1, 2] * 3
        wait_for(lambda: asleep() in (1, 2), "the slots that other jobs needed to be given back")
        client.cancel(checked)
        wait_for(lambda: asleep() == 0, "the last reruns to end")
        assert check(client, SAME_BAR).placebo.verdict == "leak"


def test_a_rerun_that_gave_its_slot_back_runs_again(client):
    alone = check(client, HONEST).placebo
    checked = client.submit(HONEST, frames={"p": BARS}, check=["placebo"], seed=0)
    while not (reply := client.result(checked)):
        client.run("1", run="other")
    assert reply.placebo == alone


@pytest.mark.parametrize("upset", ["killed", "short of room"])
def test_a_new_cell_goes_on_with_a_check_whose_own_cell_fails(queue, upset):
    """While a rerun on a cut waits at its gate, only the cell that chose the cuts holds the real frame."""
    code = f"if len(p) < {len(BARS)}:\n{textwrap.indent(GATED, '    ')}\nresult = p['Close'].shift(-1)"
    with Worker(queue, slots=1) as worker, paddock.connect(queue.url, queue=queue.name) as client:
        checked = client.submit(code, frames={"p": BARS}, check=["lookahead"])
        gates(worker)
        (judge,) = wait_for(lambda: len(cells := worker.cells_with_a_frame()) == 1 and cells, "that cell")
        if upset == "killed":
            os.kill(judge, signal.SIGKILL)
            wait_for(lambda: not is_alive(judge), "that cell to die")
        else:
            resource.prlimit(judge, resource.RLIMIT_AS, (1, 1))

        def reply_with_gates_open():
            for gate in find(worker.scratch, "**/gate"):
                gate.unlink(missing_ok=True)
            return client.result(checked)

        reply = wait_for(reply_with_gates_open, "the verdict")
        assert (reply.lookahead.verdict, reply.lookahead.cuts) == ("leak", 12)


def test_the_surrogates_that_are_held_at_once_fit_in_the_jobs_memory(queue):
    """Each takes 37 MB, and its rerun has a copy. So there is room for only one of three slots."""
    wide = pd.DataFrame(np.zeros((len(BARS), 8000)), BARS.index).add_prefix("c").assign(Close=BARS["Close"])
    code = f"if p['Close'].sum() != {float(BARS['Close'].sum())}:\n{textwrap.indent(GATED, '    ')}\n{HONEST}"
    with Worker(queue, slots=3) as worker, paddock.connect(queue.url, queue=queue.name) as client:
        checked = client.submit(code, frames={"p": wide}, check=["placebo"], limits={"memory_mb": 128})
        for _ in range(4):
            (gate,) = gates(worker)
            files = {}
            for link in Path(f"/proc/{worker.pid}/fd").iterdir():
                with contextlib.suppress(OSError):
                    if "memfd:" in os.readlink(link):
                        files[link.stat().st_ino] = link.stat().st_size
            assert 70 << 20 < sum(files.values()) < 128 << 20
            gate.unlink()
        client.cancel(checked)


def test_a_released_worker_leaves_the_job_to_a_new_one(queue):
    with Worker(queue, slots=1) as new:
        holder(queue, queue.submit(FOREVER, run="gate", id="gate"))
        waiting = queue.submit("1", check=["placebo"])
        wait_until(queue, waiting=1)
        with release.worker(queue, slots=1) as old:
            assert old.is_called(queue.run("1")["provenance"]["worker"])
            cancel(queue, "gate")
            reply = queue.reply(waiting)
    assert reply["placebo"]["verdict"] == "unchecked" and new.is_called(reply["provenance"]["worker"])
