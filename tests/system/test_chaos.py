"""Jobs flow while workers are killed and frozen, connections are cut, Redis is killed or replaced, and the
queue's Cluster slot moves.

PADDOCK_CHAOS=full runs 10,000 jobs over 4 workers. PADDOCK_CHAOS_SEED chooses other faults. A test that fails
leaves the whole log of each worker and each Redis under chaos-logs/ in the build folder.
"""

import collections
import json
import os
import random
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import msgpack
import pandas as pd
import pytest

import paddock
from harness import BUILD, Queue, RedisServer, Worker, is_alive, wait_for
from harness.deployments import Cluster, Sentinels, wait_in_step
from harness.machine import PATIENCE_S, freeze, thaw
from harness.operations import keys, script
from harness.proxy import Proxy
from harness.redis_server import DURABLE

FULL = os.environ.get("PADDOCK_CHAOS") == "full"
SEED = int(os.environ.get("PADDOCK_CHAOS_SEED", "1"))
WORKERS = 4 if FULL else 2
LEASE_S = 1
RUNS = 7
LASTING = {
    "frame-names",
    "layout",
    "counters",
    "events",
    "recent",
    "recent-code",
    "frame-expiry",
    "dead",
    "dead-ids",
    "recorded",
    "record-due",
}
LASTING_KINDS = {"reply", "result", "digest", "chunk", "frame", "kept", "dead"}
LASTING_KINDS |= {"record", "record-index", "record-frames"}
CHECKPOINTS = 2

pytestmark = pytest.mark.filterwarnings("ignore::paddock.NoWorkerWarning")


def make_job(number, chance):
    """The job, and the status and value that it should end with."""
    kinds = [
        (70, {"code": "params['n']"}, "ok", number),
        (10, {"code": "import time\ntime.sleep(0.1)\nparams['n']"}, "ok", number),
        (8, {"code": "int(s.sum()) + params['n']", "frames": {"s": "data"}}, "ok", number + 3),
        (2, {"code": "print('x' * 300_000)\nparams['n']"}, "ok", number),
        (4, {"code": "1 / 0"}, "error", None),
        (4, {"code": "import os"}, "rejected", None),
        (2, {"code": 5}, "invalid", None),
    ]
    ((_, fields, *ending),) = chance.choices(kinds, [kind[0] for kind in kinds])
    job = {
        "run": f"r{number % RUNS}",
        "iteration": 0,
        "params": {"n": number},
        "meta": {"n": number},
    } | fields
    # A job with no id has nothing but the queue's own care to keep it from running twice.
    return job | ({"id": f"j{number}"} if number % 2 else {}), tuple(ending)


def make_steps(turn):
    """One round's part of a tree that grows through all rounds. Each job's `meta` has its right value.

    The trunk's steps each add their number to a list. A branch empties it, which no other step may see.
    """
    steps = []
    for number in range(3 * turn, 3 * turn + 3):
        common = {"run": "tree", "iteration": 0, "meta": {"value": list(range(number + 1))}}
        code = f"import time\ntime.sleep(0.02)\nseen.append({number})\nseen"
        start = {"after": f"trunk{number - 1}"} if number else {"code": "seen = []\n" + code}
        steps.append(common | {"id": f"trunk{number}", "checkpoint": True, "code": code} | start)
        code = "before = list(seen)\nseen.clear()\nbefore"
        steps.append(common | {"id": f"branch{number}", "after": f"trunk{number}", "code": code})
    return steps


def check_steps(queue, steps):
    replies = [msgpack.unpackb(packed) for packed in queue.redis.lrange(queue.key("reply:tree:0"), 0, -1)]
    assert sorted(reply["id"] for reply in replies) == sorted(job["id"] for job in steps)
    by_id = {reply["id"]: reply for reply in replies}
    for job in steps:
        reply = by_id[job["id"]]
        if "after" in job and by_id[job["after"]]["status"] != "ok":
            assert reply["status"] == "invalid" and job["after"] in reply["error"]["message"]
        elif (reply["status"], reply["attempt"]) != ("failed", 3):
            assert (reply["status"], reply["value"]) == ("ok", job["meta"]["value"]), reply["error"]
    resumed = collections.Counter((reply["provenance"] or {}).get("resumed") for reply in replies)
    print(f"{len(steps)} steps, by how they resumed: {dict(resumed)}")


class Scene(ExitStack):
    """The servers and workers of one test. If the test fails, their logs are kept."""

    def __init__(self, name):
        super().__init__()
        self.logs = BUILD / "chaos-logs" / f"{name}-seed-{SEED}"
        shutil.rmtree(self.logs, ignore_errors=True)
        self.logs.mkdir(parents=True)
        self.push(self._settle_logs)

    def _settle_logs(self, kind, failure, traceback):
        if failure:
            failure.add_note(f"The logs are in {self.logs}")
        else:
            shutil.rmtree(self.logs)

    def keep_logs(self, *owners):
        """Each is a Redis or a worker. Its log is copied just before it is stopped and its folder goes."""
        for owner in owners:
            self.callback(shutil.copy, owner.folder / "log", self.logs / f"{owner.folder.name}.log")

    def start_worker(self, queue, lease_s):
        worker = self.enter_context(
            Worker(queue, "--lease", lease_s, "--checkpoints", CHECKPOINTS, wait=False)
        )
        self.keep_logs(worker)
        return worker

    def start_cluster(self):
        cluster = self.enter_context(Cluster("chaos"))
        self.keep_logs(*cluster.nodes)
        url = "redis://" + ",".join(f"127.0.0.1:{node.port}" for node in cluster.nodes)
        return cluster, Queue(cluster.holder, "chaos", url)


@contextmanager
def both_senders(queue, count):
    """The Python client and the command line each send a sweep during the block. All of it must end well."""
    code = "import time\ntime.sleep(0.02)\nint(s.sum()) + params['n']"

    def from_python():
        with paddock.connect(queue.url, queue=queue.name) as client:
            return client.sweep(code, {"n": range(count)}, frames={"s": "base"}, timeout=PATIENCE_S).values

    def from_command_line():
        flags = ("--frame", "s=base", "--grid", f"n=0..{count - 1}", "--wait", PATIENCE_S, "--json")
        done = queue.cli("sweep", "-", *flags, input=code)
        assert done.returncode == 0, done.stdout + done.stderr
        return sorted(json.loads(line)["value"] for line in done.stdout.splitlines())

    with ThreadPoolExecutor() as pool:
        sweeps = [pool.submit(from_python), pool.submit(from_command_line)]
        yield
        assert [sweep.result() for sweep in sweeps] == [list(range(100, 100 + count))] * 2


def put_base_frame(queue):
    queue.put_frame("base", pd.Series([40, 60]))


class ClusterChaos:
    """Only what loses no write, so that each job must still get exactly one reply."""

    JOBS, ROUNDS = (10_000, 24) if FULL else (150, 3)

    def __init__(self, scene, chance):
        self.chance = chance
        self.cluster, self.queue = scene.start_cluster()
        self.processes = set()
        self.workers = [scene.start_worker(self.queue, 5 * LEASE_S) for _ in range(WORKERS)]
        put_base_frame(self.queue)

    def inflict(self, fault, jobs):
        """Each fault starts with some jobs running and some still unread."""
        start_jobs(self.queue, jobs[::2])
        with ExitStack() as self.frozen:
            for worker in self.workers:
                freeze(worker.pid)
                self.frozen.callback(thaw, worker.pid)
            push(self.queue, jobs[1::2])
            fault()

    def move_slot(self, source, target):
        """Scripts first find all their old keys and can make no new one. Later some old ones are gone too."""
        with ExitStack() as senders:
            with self.cluster.moving_slot(source, target, moved_first=0) as move_keys:
                self.frozen.close()
                senders.enter_context(both_senders(self.queue, 5))
                for _ in range(2):
                    time.sleep(self.chance.uniform(0.3, 4 if FULL else 0.5))
                    move_keys(self.chance.randint(1, 100))
            self.queue.redis = target.client

    def move_slot_away(self):
        self.visited = self.chance.choice(self.cluster.others)
        self.move_slot(self.cluster.holder, self.visited)

    def move_slot_back(self):
        self.move_slot(self.visited, self.cluster.holder)

    def fail_over(self):
        self.frozen.close()
        with both_senders(self.queue, 5):
            self.cluster.fail_over()
            self.queue.redis = self.cluster.holder.client

    def faults(self):
        return [self.move_slot_away, self.move_slot_back, self.fail_over] * (self.ROUNDS // 3)


class OneServerChaos:
    JOBS, ROUNDS = (10_000, 48) if FULL else (400, 8)

    def __init__(self, scene, chance):
        self.scene, self.chance = scene, chance
        self.server = scene.enter_context(RedisServer(*DURABLE))
        scene.keep_logs(self.server)
        self.proxy = scene.enter_context(Proxy(self.server))
        self.queue = Queue(self.server, url=self.proxy.url)
        self.processes = set()
        self.workers = [self.start_worker() for _ in range(WORKERS)]

    def start_worker(self):
        return self.scene.start_worker(self.queue, LEASE_S)

    def inflict(self, fault, jobs):
        start_jobs(self.queue, jobs)
        time.sleep(self.chance.uniform(0, 0.1))
        fault()

    def pick(self):
        worker = self.chance.choice(self.workers)
        worker.wait_for_log("worker.ready")
        return worker

    def kill_worker(self):
        worker = self.pick()
        self.processes.update(worker.children())
        worker.kill()
        self.workers[self.workers.index(worker)] = self.start_worker()

    def freeze_worker(self):
        worker = self.pick()
        worker.process.send_signal(signal.SIGSTOP)
        time.sleep(LEASE_S * self.chance.uniform(1.2, 2.5))
        worker.process.send_signal(signal.SIGCONT)

    def cut_connections(self):
        self.proxy.lose_answer_to(self.chance.choice([b"provenance", b"params"]))
        for _ in range(3):
            time.sleep(self.chance.uniform(0.1, 0.3))
            self.proxy.cut()

    def kill_redis(self):
        self.server.kill()
        time.sleep(self.chance.uniform(0, 1.5 * LEASE_S))
        self.server.start()

    def faults(self):
        kinds = [self.kill_worker, self.freeze_worker, self.cut_connections, self.kill_redis]
        faults = kinds * (self.ROUNDS // len(kinds))
        self.chance.shuffle(faults)
        return faults


def figure(queue, *names):
    found = script(queue, "status", 0)
    return sum(found[name] for name in names)


def push(queue, jobs):
    queue.redis.lpush(queue.key("in"), *map(msgpack.packb, jobs))


def start_jobs(queue, jobs):
    push(queue, jobs)
    wait_for(lambda: figure(queue, "running") or not figure(queue, "unread", "waiting"), "jobs to start")


def read_replies(queue):
    found = collections.defaultdict(list)
    for run in range(RUNS):
        for packed in queue.redis.lrange(queue.key(f"reply:r{run}:0"), 0, -1):
            reply = msgpack.unpackb(packed)
            if "more" in reply:
                assert len(msgpack.unpackb(b"".join(queue.redis.mget(reply["more"])))["stdout"]) == 300_001
            found[reply["meta"]["n"]].append(reply)
    return found


@pytest.mark.parametrize("kind", [OneServerChaos, ClusterChaos])
def test_every_job_gets_exactly_one_reply_and_nothing_is_left(kind):
    chance, count, rounds = random.Random(SEED), kind.JOBS, kind.ROUNDS
    jobs, endings = zip(*(make_job(number, chance) for number in range(count)), strict=True)
    with Scene(kind.__name__) as scene:
        chaos = kind(scene, chance)
        queue = chaos.queue
        for run in range(RUNS):
            frame_id = queue.run("pd.Series([1, 2])", run=f"r{run}", iteration=1, keep="data")["kept"]
        chaos.workers[0].wait_for_log("worker.ready")
        chaos.workers[0].wait_for_cells(2)
        descriptors = chaos.workers[0].descriptors()

        for turn, fault in enumerate(chaos.faults()):
            push(queue, make_steps(turn))
            chaos.inflict(fault, jobs[turn::rounds])
            wait_for(lambda: figure(queue, "unread", "waiting") < count / rounds, "the queue to go on", 300)
        wait_for(lambda: not figure(queue, "unread", "waiting", "running"), "the queue to drain", 300)

        replies = read_replies(queue)
        assert {number: replies[number] for number in range(count) if len(replies[number]) != 1} == {}
        for number, ending in enumerate(endings):
            (reply,) = replies[number]
            # A job that was first lost in a batch has had one more attempt.
            was_lost = reply["status"] == "failed" and reply["attempt"] in (3, 4)
            assert was_lost or (reply["status"], reply["value"]) == ending
        attempts = collections.Counter(reply["attempt"] for (reply,) in replies.values())
        failed = sum(reply["status"] == "failed" for (reply,) in replies.values())
        print(f"{count} jobs, {rounds} faults: replies by attempt {dict(attempts)}, {failed} failed")
        assert failed <= count / 100
        check_steps(queue, [job for turn in range(rounds) for job in make_steps(turn)])

        for worker in chaos.workers:
            worker.wait_for_log("worker.ready")
            # Room for the cached frame, the checkpoints, and spares that were forked after the first count.
            wait_for(
                lambda worker=worker: worker.descriptors() <= descriptors + 8 + 4 * CHECKPOINTS,
                "descriptors to be closed",
            )
        wait_for(lambda: len(script(queue, "status", 0)["workers"]) == WORKERS, "the dead to be forgotten")
        wait_for(lambda: queue.redis.zcard(queue.key("workers")) == WORKERS, "the dead to be reaped")
        wait_for(lambda: not {"lanes", "awaited"} & keys(queue), "a heartbeat to close the empty lanes")
        for worker in chaos.workers:
            chaos.processes.update(worker.children())
            assert worker.stop() == 0
        wait_for(lambda: not any(map(is_alive, chaos.processes)), "all cells and zygotes to end")
        assert {key for key in keys(queue) - LASTING if key.split(":")[0] not in LASTING_KINDS} == set()
        frame = f"frame:{frame_id}"
        letters = [key for key in keys(queue) if key.startswith("dead:")]
        holding = sum(bool(queue.redis.hget(queue.key(key), "frames")) for key in letters)
        # Each run's record has one reference too.
        assert int(queue.redis.hget(queue.key(frame), "refs")) == holding + RUNS


@pytest.mark.parametrize("deployment", ["cluster", "sentinel"])
def test_both_senders_get_all_their_replies_when_the_primary_dies_under_them(deployment):
    with Scene(deployment) as scene:
        if deployment == "cluster":
            cluster, queue = scene.start_cluster()
            primary, replica = cluster.holder, cluster.replica
        else:
            sentinels = scene.enter_context(Sentinels("first", "second"))
            primary, replica = sentinels.primary, sentinels.replica
            scene.keep_logs(primary, replica, *sentinels.sentinels)
            queue = Queue(primary, url=sentinels.url)
        scene.start_worker(queue, 5 * LEASE_S).wait_for_log("worker.ready")
        put_base_frame(queue)
        wait_in_step(primary, replica)
        with both_senders(queue, 2000 if FULL else 40):
            wait_for(lambda: queue.redis.xlen(queue.key("recent")) >= 10, "the first replies")
            if deployment == "cluster":
                with cluster.losing_holder():
                    pass
            else:
                sentinels.kill_primary()
