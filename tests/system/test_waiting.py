"""One set of accidents, each of which the command line and the Python client must meet in the same way."""

import contextlib
import json
import secrets
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import msgpack
import pandas as pd
import pytest

import paddock
from harness import PADDOCK, Proxy, Queue, RedisServer, Worker, release, wait_for
from harness.machine import PATIENCE_S, environment
from harness.operations import GATED, cancel, gates

RANDOM = "np.random.rand()"
GONE = "gone"  # stands for the reply where Redis has neither the job nor its result

pytestmark = pytest.mark.filterwarnings("ignore::paddock.NoWorkerWarning")


class CommandLine:
    def __init__(self, queue, url=None):
        self.queue, self.url = queue, url or queue.url

    def _call(self, *words, **fields):
        words += tuple(f"--frame={variable}={ref}" for variable, ref in fields.pop("frames", {}).items())
        for name, value in fields.items():
            values = [f"{k}={json.dumps(v)}" for k, v in value.items()] if name == "meta" else [value]
            words += tuple(f"--{name}={each}" for each in values)
        command = [PADDOCK, *words, "--json", f"--wait={PATIENCE_S}", f"--queue={self.queue.name}"]
        env = environment({"PADDOCK_REDIS": self.url})
        return subprocess.run(command, env=env, capture_output=True, text=True, timeout=PATIENCE_S)

    def run(self, code, **fields):
        done = self._call("run", "-c", code, **fields)
        if done.returncode == 3 and "Redis has no job" in done.stderr:
            return GONE
        reply = json.loads(done.stdout or pytest.fail(done.stderr))
        assert done.returncode == (reply["status"] != "ok")
        return reply

    def sweep(self, code, grid, **fields):
        return [
            (row["id"], row["value"]) for row in rows(self._call("sweep", "-c", code, *flags(grid), **fields))
        ]


class Python:
    def __init__(self, queue, url=None):
        self.queue, self.url = queue, url or queue.url

    def run(self, code, **fields):
        with paddock.connect(self.url, queue=self.queue.name) as client:
            try:
                return client.run(code, timeout=PATIENCE_S, **fields).fields
            except paddock.NotFound:
                return GONE

    def sweep(self, code, grid, **fields):
        with paddock.connect(self.url, queue=self.queue.name) as client:
            return [(each.id, each.value) for each in client.sweep(code, grid, timeout=PATIENCE_S, **fields)]


def flags(grid):
    return [f"--grid={name}={','.join(map(json.dumps, values))}" for name, values in grid.items()]


def rows(done):
    assert done.returncode == 0, done.stdout + done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


@pytest.fixture(params=[CommandLine, Python])
def sender(request):
    return request.param


@pytest.fixture
def run():
    return f"run-{secrets.token_hex(4)}"


@pytest.fixture
def in_background():
    with ThreadPoolExecutor() as pool:
        yield pool.submit


@contextlib.contextmanager
def popping(queue, run):
    """Another reader, which sits in BLPOP and takes every reply of the run's iteration 0 into a list."""
    key, popped = queue.key(f"reply:{run}:0"), []

    def pop():
        while (packed := queue.redis.blpop(key, PATIENCE_S)[1]) != b"stop":
            popped.append(msgpack.unpackb(packed))

    reader = threading.Thread(target=pop)
    reader.start()
    try:
        yield popped
    finally:
        queue.redis.rpush(key, b"stop")
        reader.join()


def pretend_a_worker_is_alive(queue):
    """The command line sends nothing to a queue with no worker."""
    queue.redis.zadd(queue.key("workers"), {"the test": 2**50})


def wait_until_watched(queue, run):
    wait_for(lambda: queue.redis.keys(queue.key(f"watchers:{run}:*")), "the sender to wait")


def test_a_reply_that_another_reader_popped_is_found(sender, served, run):
    with popping(served, run):
        assert sender(served).run("'mine'", run=run)["value"] == "mine"


def test_another_jobs_reply_stays_on_the_list(sender, served, run):
    served.submit("'theirs'", run=run, iteration=0)
    wait_for(lambda: served.redis.llen(served.key(f"reply:{run}:0")), "the other reply")
    assert sender(served).run("'mine'", run=run)["value"] == "mine"
    left = served.redis.lrange(served.key(f"reply:{run}:0"), 0, -1)
    assert [msgpack.unpackb(each)["value"] for each in left] == ["theirs"]


def test_a_different_job_under_a_used_id_is_invalid_whoever_pops_its_refusal(sender, served, run):
    assert sender(served).run("'AAA'", run=run, id="x")["value"] == "AAA"
    from_the_list = sender(served).run("'BBB'", run=run, id="x", meta={"k": [1]})
    assert from_the_list["status"] == "invalid" and not served.redis.exists(served.key(f"reply:{run}:0"))

    with popping(served, run) as popped:
        wait_for(lambda: any(each["cmd"] == "blpop" for each in served.redis.client_list()), "a BLPOP")
        made_again = sender(served).run("'BBB'", run=run, id="x", meta={"k": [1]})
    assert made_again | {"usage": None} == from_the_list | {"usage": None}
    assert len(popped) <= 1  # the job was not sent over and over


def test_a_different_job_under_a_running_jobs_id_is_invalid(sender, served, run):
    first = served.submit(GATED + "'AAA'", run=run, iteration=0, id="x")
    (gate,) = gates(served.worker)
    try:
        assert sender(served).run("'BBB'", run=run, id="x")["status"] == "invalid"
    finally:
        gate.unlink()
    assert served.reply(first)["value"] == "AAA"


@pytest.mark.parametrize("second", [CommandLine, Python])
def test_the_same_job_under_its_id_runs_once(sender, second, served, run):
    first = sender(served).run(RANDOM, run=run, id="x")
    assert second(served).run(RANDOM, run=run, id="x")["value"] == first["value"] is not None
    assert not served.redis.exists(served.key(f"reply:{run}:0"))


@pytest.mark.parametrize("marker", [b"LPUSH", b"BLMPOP"])
def test_a_lost_answer_loses_no_reply_and_runs_nothing_twice(
    sender, served, server, run, in_background, marker
):
    with Proxy(server) as proxy:
        proxy.lose_answer_to(marker)
        waiting = in_background(sender(served, proxy.url).run, GATED + RANDOM, run=run)
        (gate,) = gates(served.worker)
        wait_for(lambda: proxy.lost_answers, "the answer to be lost")
        gate.unlink()
        reply = waiting.result(PATIENCE_S)
    served.run("1")  # any second copy of the job has been read by now
    assert (reply["status"], reply["attempt"]) == ("ok", 1)
    assert not served.redis.exists(served.key(f"reply:{run}:0"), served.key(f"job:{run}:{reply['id']}"))


def test_a_reply_that_is_lost_on_its_way_is_read_again(sender, served, server, run):
    with Proxy(server) as proxy:
        proxy.lose_answer_with(b"ababab")
        assert sender(served, proxy.url).run("'ab' * 3", run=run)["value"] == "ababab"
        assert proxy.lost_answers == 1


def test_a_job_that_a_restarted_redis_forgot_is_sent_again(sender, run, in_background):
    with RedisServer() as server:
        queue = Queue(server)
        pretend_a_worker_is_alive(queue)
        waiting = in_background(sender(queue).run, "6 * 7", run=run)
        wait_until_watched(queue, run)
        server.kill()
        server.start()
        with Worker(queue, slots=1):
            assert waiting.result(PATIENCE_S)["value"] == 42


def test_the_time_spent_waiting_for_a_first_worker_counts_as_queue_time(queue):
    with paddock.connect(queue.url, queue=queue.name) as client:
        job = client.submit("1")
        assert client.result(job) is None
        time.sleep(0.3)
        with Worker(queue, slots=1):
            assert client.wait(job, timeout=PATIENCE_S).usage.queue_ms >= 300


def test_a_flushed_job_ends_the_wait(sender, run, in_background):
    with RedisServer() as server:
        queue = Queue(server)
        pretend_a_worker_is_alive(queue)
        waiting = in_background(sender(queue).run, "1", run=run)
        wait_until_watched(queue, run)
        server.client.flushall()
        assert waiting.result(PATIENCE_S) == GONE


def test_waiting_for_an_expired_reply_raises_not_found(served, run):
    with paddock.connect(served.url, queue=served.name, run=run) as client:
        lives, expires = client.submit("1"), client.submit("2", ttl_s=1)
        served.run("1")
        wait_for(lambda: served.redis.exists(served.key(f"result:{lives.name}")), "the lasting reply")
        keys = [served.key(f"{kind}:{expires.name}") for kind in ("job", "result")]
        wait_for(lambda: not served.redis.exists(*keys), "the other reply to expire")
        for job in (expires, expires.id, "never-sent"):
            with pytest.raises(paddock.NotFound, match="expired"):
                client.wait(job, timeout=PATIENCE_S)
        with pytest.raises(paddock.NotFound) as caught:
            client.wait_all([expires, lives], timeout=PATIENCE_S)
        assert (caught.value.jobs, [reply.value for reply in caught.value.replies]) == ([expires], [1])


@pytest.mark.parametrize("second", [CommandLine, Python])
def test_a_sweep_resumes_with_a_changed_grid(sender, second, served, run):
    odd = {"é": [None, 2**40]}
    first = sender(served).sweep(RANDOM, {"a": [1, 0.5, 1], "b": [odd]}, run=run, id="s" * 128)
    again = second(served).sweep(RANDOM, {"b": [odd], "a": ["new", 1, 1, 0.5]}, run=run, id="s" * 128)
    assert again[1:] == [first[0], first[2], first[1]]
    assert len({id for id, _ in again}) == len({value for _, value in again} - {None}) == 4


def test_a_resumed_sweep_runs_the_points_that_were_cancelled(sender, served, run):
    """As after Ctrl-C, twice over. The point 2 runs for ever while the frame holds a 1."""
    code = f"while params['a'] == 2 and gate.iloc[0]: pass\n{RANDOM}"
    words = ["sweep", "-c", code, "--grid=a=1,2", f"--frame=gate={run}"]
    served.put_frame(run, pd.Series([1]))
    ended = []
    with ThreadPoolExecutor() as pool:
        for count in 2, 3:
            sweep = pool.submit(CommandLine(served)._call, *words, run=run, id="s")
            wait_for(
                lambda count=count: (
                    [stored(served, run, kind) for kind in ("result", "job")] == [count - 1, 1]
                ),
                "the point 2 to be the only one left",
            )
            cancel(served, run)
            ended += [json.loads(line) for line in sweep.result().stdout.splitlines()]
    assert [row["status"] for row in ended] == ["ok", "cancelled"] * 2

    served.put_frame(run, pd.Series([0]))
    fields = {"frames": {"gate": run}, "run": run, "id": "s"}
    resumed = sender(served).sweep(code, {"a": [1, 2]}, **fields)
    assert resumed[0] == (ended[0]["id"], ended[0]["value"]) and isinstance(resumed[1][1], float)
    for second in CommandLine, Python:
        assert second(served).sweep(code, {"a": [1, 2]}, **fields) == resumed


def stored(queue, run, kind):
    return len(queue.redis.keys(queue.key(f"{kind}:{run}:*")))


def test_submit_knows_the_job_that_python_sent_under_its_id(served, run):
    first = Python(served).run(RANDOM, run=run, id="x")
    done = served.cli("submit", "-c", RANDOM, f"--run={run}", "--iteration=0", "--id=x")
    assert (done.returncode, done.stdout) == (0, "x\n") and "was sent before" in done.stderr
    assert CommandLine(served).run(RANDOM, run=run, id="x")["value"] == first["value"]
    assert not served.redis.exists(served.key(f"reply:{run}:0"))

    served.cli("submit", "-c", "'another'", f"--run={run}", "--iteration=0", "--id=x")
    assert served.reply({"run": run, "iteration": 0})["status"] == "invalid"


def test_a_sweep_with_frames_and_limits_is_the_same_from_both_sides(served, run):
    served.put_frame(run, pd.Series([1.0, 2.0], pd.date_range("2024-01-01", periods=2)))
    words = [f"--frame=p={run}", f"--frame=q={run}", "--lag=q=1m", "--until=q=2025", "--limit=wall_s=20"]
    done = CommandLine(served)._call(
        "sweep", "-c", RANDOM, "--grid=a=1", "--param=b=2", *words, run=run, id="s"
    )
    frames = {"p": run, "q": {"ref": run, "lag_s": 60, "until": "2025"}}
    fields = {"frames": frames, "limits": {"wall_s": 20.0}, "ttl_s": 86400, "run": run, "id": "s"}
    assert Python(served).sweep(RANDOM, {"a": [1], "b": [2]}, **fields) == [
        (row["id"], row["value"]) for row in rows(done)
    ]


def released_command_line(queue, grid, run):
    done = release.cli(queue, "sweep", "-", *flags(grid), f"--run={run}", "--id=s", "--json", input=RANDOM)
    return [(row["id"], row["value"]) for row in rows(done)]


def released_python(queue, grid, run):
    sweep = f"paddock.connect().sweep({RANDOM!r}, {grid}, run={run!r}, id='s')"
    return list(map(tuple, release.python(queue, f"result = [(r.id, r.value) for r in {sweep}]")))


@pytest.mark.parametrize("released", [released_command_line, released_python])
def test_a_sweep_that_the_release_began_resumes(sender, released, served, run):
    begun = released(served, {"a": [1, 1, 2]}, run)
    resumed = sender(served).sweep(RANDOM, {"a": [1, 1, 2, 3]}, run=run, id="s")
    assert resumed[:3] == begun and isinstance(resumed[3][1], float)
    assert not served.redis.exists(served.key(f"reply:{run}:0"))
