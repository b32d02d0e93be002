"""Live output, and what a cancelled job keeps."""

import asyncio
import json
import select
import signal
import subprocess

import pytest

import paddock
from harness import PADDOCK, Worker, release
from harness.machine import PATIENCE_S, environment, wait_for
from harness.operations import GATED, expire_lease, gates, replies, script, wait_until

SLEEP = "import time\ntime.sleep(250)"
TALK_THEN_SLEEP = f"import warnings\nprint('one')\nwarnings.warn('two')\n{SLEEP}"


@pytest.fixture
def client(served):
    with paddock.connect(served.url, queue=served.name) as connected:
        yield connected


def joined(pieces, stream):
    return "".join(piece for piece in pieces if piece.stream == stream)


def entries(queue, job):
    return [fields for _, fields in queue.redis.xrange(queue.key(f"live:{job.name}"))]


def test_text_arrives_while_the_job_runs_and_a_cancel_keeps_it(client):
    pieces = []

    def on_output(piece):
        pieces.append(piece)
        if "two" in piece:
            assert client.cancel("talker").cancelled == 1

    reply = client.run(TALK_THEN_SLEEP, id="talker", on_output=on_output, timeout=PATIENCE_S)
    assert (reply.status, reply.error.type, reply.stdout) == ("cancelled", "Cancelled", "one\n")
    assert (joined(pieces, "stdout"), joined(pieces, "stderr")) == (reply.stdout, reply.stderr)
    assert reply.usage.run_ms > 0 and reply.usage.cpu_ms > 0
    assert {(piece.attempt, piece.restarted) for piece in pieces} == {(1, False)}


def test_a_coroutine_can_take_the_text(served):
    async def main():
        async with paddock.connect_async(served.url, queue=served.name) as client:

            async def stop(piece):
                await client.cancel(run=client.run_name)

            return await client.run(f"print('a', end='')\n{SLEEP}", on_output=stop, timeout=PATIENCE_S)

    reply = asyncio.run(main())
    assert (reply.status, reply.stdout) == ("cancelled", "a")


def test_characters_that_are_split_or_broken_read_as_in_the_reply(queue, tmp_path):
    bare = {"v": 1, "name": "bare", "extends": "research", "scan": False, "whitelist": False}
    (tmp_path / "bare.json").write_text(json.dumps(bare))
    code = (
        "import sys, time\n"
        "for part in [b'a\\xe2\\x82', b'\\xac\\xff', b'b' + '€'.encode() * 30000, b'\\xe2']:\n"
        "    sys.stdout.buffer.write(part)\n"
        "    time.sleep(0.07)"
    )
    pieces = []
    with (
        Worker(queue, "--policies", tmp_path, slots=1),
        paddock.connect(queue.url, queue=queue.name) as client,
    ):
        reply = client.run(code, policy="bare", on_output=pieces.append)
    assert "".join(pieces) == reply.stdout == "a€\ufffdb" + "€" * 30000 + "\ufffd"


def test_a_job_that_ends_just_after_its_cancel_is_still_cancelled(served, client):
    job = client.submit(f"print('so far')\n{GATED}\npd.Series([1])", keep="late")
    (gate,) = gates(served.worker)
    served.redis.hset(served.key(f"job:{job.name}"), "stopping", 0)  # a cancel whose wake-up is yet to arrive
    gate.unlink()
    reply = client.wait(job, timeout=PATIENCE_S)
    assert (reply.status, reply.stdout, reply.value, reply.kept) == ("cancelled", "so far\n", None, None)


def test_a_step_shows_its_own_text_alone_and_a_cancel_leaves_its_session(client):
    session, pieces = client.session(), []
    session.run("import threading, time\nprint('first')\nthreading.Timer(250, int).start()")

    def on_output(piece):
        pieces.append(piece)
        client.cancel(run=session.run_name)

    reply = session.run(f"print('second', end='')\n{SLEEP}", on_output=on_output, timeout=PATIENCE_S)
    assert (reply.status, reply.stdout, pieces) == ("cancelled", "second", ["second"])
    assert reply.provenance["resumed"] == "replay"  # a cell that has a thread cannot be forked
    assert session.run("time.__name__").value == "time"


def test_a_flood_is_capped_in_redis_and_a_late_reader_still_gets_all_of_it(served, client):
    job = client.submit(f"for i in range(30000): print(f'{{i:99}}')\n{SLEEP}", live=True)
    wait_for(lambda: any(int(entry[b"offset"]) > 0 for entry in entries(served, job)[:1]), "the cap")
    assert sum(len(entry[b"stdout"]) for entry in entries(served, job)) <= 1 << 20
    pieces = []
    with pytest.raises(paddock.Timeout):
        client.wait(job, on_output=pieces.append, timeout=0)
    client.cancel(job)
    reply = client.wait(job, on_output=pieces.append)
    assert "".join(pieces) == reply.stdout and len(reply.stdout) > 1 << 20
    assert 0 < served.redis.ttl(served.key(f"live:{job.name}")) <= 30


def test_a_job_that_is_not_live_publishes_nothing(served, client):
    job, pieces = client.submit("print('quiet')"), []
    client.wait(job, on_output=pieces.append)
    assert pieces == ["quiet\n"] and entries(served, job) == []
    assert "`live` must be true or false" in client.run("1", live=1).error.message


@pytest.mark.parametrize(("ending", "attempt"), [("kill", 2), ("stop", 1)])
def test_a_second_start_is_told_apart(queue, ending, attempt):
    flags, pieces = ("--grace", "0"), []
    with Worker(queue, *flags, slots=1) as first, paddock.connect(queue.url, queue=queue.name) as client:
        job = client.submit(f"print('a', end='')\n{SLEEP}", live=True)
        wait_for(lambda: entries(queue, job), "the first text")

        def on_output(piece):
            pieces.append((str(piece), piece.attempt, piece.restarted))
            if len(pieces) > 1:
                client.cancel(job)
            elif ending == "stop":
                first.stop()
            else:
                first.kill()
                expire_lease(queue, {"run": job.run, "id": job.id})

        with Worker(queue, *flags, slots=1):
            client.wait(job, on_output=on_output, timeout=PATIENCE_S)
    assert pieces == [("a", 1, False), ("a", attempt, True)]


@pytest.mark.parametrize("fate", [signal.SIGSTOP, signal.SIGKILL])
def test_a_cancel_answers_once_for_a_worker_that_does_not(queue, fate):
    with Worker(queue, slots=1) as worker, paddock.connect(queue.url, queue=queue.name) as client:
        job = queue.submit(SLEEP, id="j")
        wait_until(queue, running=1)
        worker.kill() if fate == signal.SIGKILL else worker.process.send_signal(fate)
        assert client.cancel("j", run=job["run"]).cancelled == 1
        assert script(queue, "lookup", job["run"], "j")["jobs"] == ["ended"]
        if fate == signal.SIGSTOP:
            worker.process.send_signal(signal.SIGCONT)
            assert queue.run("1")["status"] == "ok"
        assert [reply["status"] for reply in replies(queue, job)] == ["cancelled"]


def test_a_job_whose_canceller_and_worker_both_died_does_not_run_again(queue):
    with Worker(queue, slots=1) as worker:
        job = queue.submit(SLEEP, id="j")
        wait_until(queue, running=1)
        worker.kill()
        script(queue, "cancel", job["run"], "j", "", 1)
        expire_lease(queue, job)
        with Worker(queue, slots=1):
            reply = queue.reply(job)
    assert (reply["status"], reply["attempt"]) == ("cancelled", 1)


@pytest.mark.parametrize("private", [True, False])
def test_run_shows_text_as_it_comes_and_the_usage_after_ctrl_c(served, private):
    env = {} if private else {"PADDOCK_REDIS": served.url, "PADDOCK_QUEUE": served.name}
    with subprocess.Popen(
        [PADDOCK, "run", "-c", f"print('one\\x1b')\n{SLEEP}"],
        env=environment(env),
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # the test runner may ignore it
    ) as process:
        try:
            assert select.select([process.stdout], [], [], PATIENCE_S)[0]
            assert process.stdout.readline() == "one\\x1b\n"
        finally:
            process.send_signal(signal.SIGINT)
        assert process.wait(PATIENCE_S) == -signal.SIGINT
        assert process.stdout.read() == "Cancelled: the job was cancelled\n"
        assert process.stderr.read().startswith("cancelled in ")


def test_run_prints_the_same_however_the_text_was_split(served):
    code = (
        "import time\nfor part in ['a\\r', '\\nb\\r', 'c\\r']:\n    print(part, end='')\n    time.sleep(0.07)"
    )
    words = ["run", "-c", code, "--run", "split", "--id", "j"]
    as_it_came, from_the_reply = served.cli(*words), served.cli(*words)
    assert as_it_came.stdout == from_the_reply.stdout == "a\nb\\x0dc\\x0d\n"
    assert "has run before" in from_the_reply.stderr
    assert json.loads(served.cli(*words, "--json").stdout)["stdout"] == "a\r\nb\rc\r"


def test_with_a_released_worker_the_text_comes_with_the_reply(queue):
    words, pieces = ["run", "-c", "print('old')", "--run", "r", "--id", "j"], []
    with release.worker(queue, slots=1), paddock.connect(queue.url, queue=queue.name) as client:
        done = queue.cli(*words)
        assert (done.returncode, done.stdout) == (0, "old\n")
        assert client.run("print('old')", on_output=pieces.append).ok and pieces == ["old\n"]
    with Worker(queue, slots=1):
        again = queue.cli(*words)
    assert (again.returncode, again.stdout) == (0, "old\n") and "has run before" in again.stderr
