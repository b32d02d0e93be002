"""The release and today's code on one queue: either's senders, with either's workers or with both."""

import contextlib
import json
import re

import pandas as pd
import pytest

import paddock
from harness import Queue, RedisServer, Worker, records, release, steps, wait_for
from harness.machine import PATIENCE_S
from harness.operations import FOREVER, GATED, expire_lease, gates, holder, keys, open_gates, wait_until

pytestmark = pytest.mark.filterwarnings("ignore::paddock.NoWorkerWarning")

WORKERS = {"new": Worker, "released": release.worker}
FLEETS = {"new": ["new"], "released": ["released"], "mixed": ["new", "released"]}
PAIRINGS = [("released", "new"), ("released", "mixed"), ("new", "released"), ("new", "mixed")]
pairings = pytest.mark.parametrize(
    ("sender", "fleet"), PAIRINGS, ids=[f"{sender} sender, {fleet} workers" for sender, fleet in PAIRINGS]
)


@pytest.fixture(scope="module")
def fleets(server):
    """Name → a queue, whose `workers` have one slot each."""
    queues = {name: Queue(server) for name in FLEETS}
    with contextlib.ExitStack() as stack:
        for name, queue in queues.items():
            queue.workers = [stack.enter_context(WORKERS[kind](queue, slots=1)) for kind in FLEETS[name]]
        yield queues


CLIENT_PROGRAM = f"""
import numpy as np
import pandas as pd

def in_time(call, *arguments, **options):
    return call(*arguments, timeout={PATIENCE_S}, **options)

with connect() as client:
    minutes = pd.date_range("2020", periods=200_000, freq="min")
    prices = pd.DataFrame(dict(Close=np.arange(200_000.0)), minutes)
    frame_id = client.put_frame("prices", prices)
    assert client.frame_info("prices").id == frame_id
    assert "prices" in [info.name for info in client.list_frames()]

    window = dict(ref="prices", until="2020-01-01")
    reply = in_time(client.run, "print('hi')\\nlen(p) + params['n']", frames=dict(p=window), params=dict(n=1))
    assert (reply.status, reply.value, reply.stdout) == ("ok", 1441, "hi\\n"), reply.fields

    large = in_time(client.run, "p * 2", frames=dict(p=prices), keep="doubled")
    assert large.value.equals(prices * 2)
    assert client.get_frame("doubled", run=client.run_name).equals(prices * 2)
    assert in_time(client.run, "d['Close'].iloc[3]", frames=dict(d="doubled")).value == 6

    assert in_time(client.sweep, "params['n'] ** 2", dict(n=[1, 2, 3, 4])).values == [1, 4, 9, 16]
    drawn = [in_time(client.run, "np.random.random()", id="once").value for _ in range(2)]
    assert drawn[0] == drawn[1] and client.result("once").value == drawn[0]
    assert in_time(client.run, "'another job'", id="once").status == "invalid"

    for code in ("1", "1 / 0", "import socket"):
        client.submit(code, iteration=1)
    statuses = [reply.status for reply in in_time(client.replies, client.run_name, 1)]
    assert sorted(statuses) == ["error", "ok", "rejected"]

    endless = client.submit({FOREVER!r})
    client.cancel(endless)
    assert in_time(client.wait, endless).status == "cancelled"

    slow = in_time(client.run, "import time\\ntime.sleep(0.3)\\n7", limits=dict(wall_s=0.05))
    assert slow.status == "limit"
    (letter,) = client.dead_letters(run=client.run_name, status="limit")
    assert client.dead_letter(letter).reply.id == slow.id
    assert in_time(client.wait, client.replay(letter, limits=dict(wall_s=30))).value == 7
    client.purge(client.dead_letters(run=client.run_name))
    assert client.dead_letters(run=client.run_name) == []

    client.remove_frame("prices")
    result = client.workers()
"""


@pairings
def test_a_python_program(fleets, sender, fleet):
    queue = fleets[fleet]
    if sender == "released":
        workers = release.python(queue, "connect = paddock.connect\n" + CLIENT_PROGRAM)
    else:
        variables = {"connect": lambda: paddock.connect(queue.url, queue=queue.name)}
        exec(CLIENT_PROGRAM, variables)
        workers = variables["result"]
    assert workers == len(queue.workers)


@pairings
def test_the_command_line(fleets, sender, fleet, tmp_path):
    queue, run = fleets[fleet], f"{sender}-cli"

    def ask(words, code=None, exits=0):
        words = [*words.split(), "--json"]
        if sender == "released":
            done = release.cli(queue, *words, input=code, cwd=tmp_path)
        else:
            done = queue.cli(*words, input=code, cwd=tmp_path)
        assert done.returncode == exits, done.stdout + done.stderr
        return [json.loads(line) for line in done.stdout.splitlines()]

    def job(flags, code, exits=0):
        return ask(f"run - --run {run} --wait {PATIENCE_S} {flags}", code, exits)[0]

    (tmp_path / "bars.csv").write_text("Date,Close\n2024-01-02,1.5\n2024-01-03,2.5\n")
    ask("frame put bars bars.csv")
    assert job("--frame p=bars --keep doubled", "p * 2")["kept"]
    assert job("--frame d=doubled --until 2024-01-02", "d['Close'].sum()")["value"] == 3
    assert [(frame["name"], frame["rows"]) for frame in ask("frame ls")] == [("bars", 2)]
    ask("frame rm bars")
    assert job("", "'x' * 2_000_000")["value"] == "x" * 2_000_000
    rows = ask(f"sweep - --grid n=1..3 --wait {PATIENCE_S}", "params['n'] * 2")
    assert sorted(row["value"] for row in rows) == [2, 4, 6]

    ask(f"submit - --run {run} --iteration 1 --id endless", FOREVER)
    ask(f"cancel --run {run} endless")
    assert queue.reply({"run": run, "iteration": 1})["status"] == "cancelled"

    slow = job("--iteration 2 --id slow --limit wall_s=0.05", "import time\ntime.sleep(0.3)\n7", exits=1)
    assert slow["status"] == "limit"
    assert [letter["id"] for letter in ask(f"dlq list --run {run}")] == ["slow"]
    assert ask(f"dlq show slow --run {run}")[0]["job"]["limits"] == {"wall_s": 0.05}
    assert (run, "slow") in [(event["run"], event["id"]) for event in ask("events")]
    ask(f"dlq replay slow --run {run} --limit wall_s=30")
    assert queue.reply({"run": run, "iteration": 2})["value"] == 7

    (status,) = ask("status")
    assert (len(status["workers"]), status["slots"]) == (len(queue.workers), len(queue.workers))
    assert (status["waiting"], status["running"]) == (0, 0) and status["ended"]["cancelled"] >= 1


def on_each_worker(queue, jobs):
    """Gives the jobs' replies. Each worker holds one job at a gate, so no worker runs two."""
    sent = [queue.submit(GATED + job.pop("code"), **job) for job in jobs]
    for worker in queue.workers:
        gates(worker)
    for worker in queue.workers:
        open_gates(worker)
    return [queue.reply(job) for job in sent]


def test_each_kind_of_worker_reads_the_frame_that_the_other_kept(fleets):
    queue = fleets["mixed"]
    makers = [{"code": f"pd.Series([{n}] * 100_000)", "keep": f"s{n}"} for n in (1, 2)]
    assert all(reply["kept"] for reply in on_each_worker(queue, makers))
    readers = [{"code": "int((a + b).sum())", "frames": {"a": "s1", "b": "s2"}} for _ in range(2)]
    assert [reply["value"] for reply in on_each_worker(queue, readers)] == [300_000, 300_000]


@pytest.mark.parametrize(("first", "second"), [("released", "new"), ("new", "released")])
def test_a_worker_takes_over_the_jobs_of_a_dead_one_of_the_other_kind(queue, first, second):
    queue.put_frame("s", pd.Series([1, 2]))
    with WORKERS[first](queue, slots=1) as dying:
        running = queue.submit(GATED + "int(s.sum())", id="running", frames={"s": "s"})
        gates(dying)
        waiting = queue.submit("int(s.max())", id="waiting", frames={"s": "s"})
        wait_for(lambda: queue.redis.exists(queue.key("job:test:waiting")), "the second job's admission")
        dying.kill()
    expire_lease(queue, running)
    with WORKERS[second](queue, slots=1) as heir:
        open_gates(heir)
        replies = [queue.reply(job) for job in (running, waiting)]
    assert [(reply["value"], reply["attempt"]) for reply in replies] == [(3, 2), (2, 1)]


def test_a_released_worker_is_never_given_a_step_and_runs_other_jobs_meanwhile(queue):
    with Worker(queue, slots=1) as new:
        root = steps.step(queue, "x = 20")
        gate = steps.submit_step(queue, GATED + "x += 1", root)
        holder(queue, gate)
        blocked, ready = steps.submit_step(queue, "x", gate), steps.submit_step(queue, "x", root)
        wait_until(queue, unread=0, waiting=2)
        with release.worker(queue, slots=1) as old:
            plain = queue.run("7")
            assert old.is_called(plain["provenance"]["worker"])
            steps.open_gates(new)
            assert [queue.reply(job)["value"] for job in (blocked, ready)] == [21, 20]
    found = {job["id"]: job["recorded"] for job in records.jobs_of(queue, "test")}
    assert found == {plain["id"]: False} | {job["id"]: True for job in (root, gate, blocked, ready)}


def test_a_cancel_by_the_released_command_line_answers_the_steps_after_it(fleets):
    queue = fleets["new"]
    chain = [steps.submit_step(queue, FOREVER, run="undone")]
    for _ in range(5):
        chain.append(steps.submit_step(queue, "1", chain[-1]))
    wait_until(queue, unread=0, running=1, waiting=5)
    for cancelled, answered in [(3, (4, 5)), (0, (1, 2))]:
        assert release.cli(queue, "cancel", "--run", "undone", chain[cancelled]["id"]).returncode == 0
        assert queue.reply(chain[cancelled])["status"] == "cancelled"
        for place in answered:
            assert (
                f'"{chain[place - 1]["id"]}", which ended as' in queue.reply(chain[place])["error"]["message"]
            )
    wait_for(
        lambda: not any(key.startswith(("blocked", "followers", "awaited")) for key in keys(queue)),
        "the lists to go",
    )


def test_the_released_command_line_replays_a_step(fleets):
    queue = fleets["new"]
    root = steps.step(queue, "x = 5", run="redone")
    job = steps.submit_step(queue, "import time\ntime.sleep(0.3)\nx", root, limits={"wall_s": 0.05})
    assert queue.reply(job)["status"] == "limit"
    assert release.cli(queue, "dlq", "replay", job["id"], "--limit", "wall_s=30").returncode == 0
    assert steps.peek(queue, "x + 1", queue.reply(job)) == 6


def test_a_worker_under_the_releases_acl_goes_on_running_jobs():
    text = (release.source() / "docs/redis.md").read_text().replace("\\\n", " ")
    rules = [rule.strip("'") for rule in re.search(r"ACL SETUSER worker (.*)", text)[1].split()]
    with RedisServer() as server:
        server.client.execute_command("ACL", "SETUSER", "worker", *rules)
        queue = Queue(server, "default", f"unix://worker:PASSWORD@{server.socket}")
        with Worker(queue, slots=1) as worker:
            assert [queue.value("1", ttl_s=ttl_s) for ttl_s in (1, 100)] == [1, 1]
            worker.wait_for_log("the records of jobs cannot be tended")
            assert queue.value("2") == 2
