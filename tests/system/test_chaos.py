"""Jobs flow while workers are killed and frozen, connections are cut and Redis is killed.

PADDOCK_CHAOS=full runs 10,000 jobs over 4 workers. PADDOCK_CHAOS_SEED chooses other faults.
"""

import collections
import os
import random
import signal
import time
from contextlib import ExitStack

import msgpack

from harness import Queue, RedisServer, Worker, is_alive, wait_for
from harness.operations import keys, script
from harness.proxy import Proxy
from harness.redis_server import DURABLE

FULL = os.environ.get("PADDOCK_CHAOS") == "full"
JOBS, WORKERS, ROUNDS = (10_000, 4, 48) if FULL else (400, 2, 8)
LEASE_S = 1
RUNS = 7
LASTING = {"layout", "counters", "events", "recent", "recent-code", "frame-expiry", "dead", "dead-ids"}
LASTING_KINDS = {"reply", "result", "digest", "chunk", "frame", "kept", "dead"}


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


class Chaos:
    def __init__(self, stack, chance):
        self.stack, self.chance = stack, chance
        self.server = stack.enter_context(RedisServer(*DURABLE))
        self.proxy = stack.enter_context(Proxy(self.server))
        self.queue = Queue(self.server, url=self.proxy.url)
        self.processes = set()
        self.workers = [self.start_worker() for _ in range(WORKERS)]

    def start_worker(self):
        return self.stack.enter_context(Worker(self.queue, "--lease", LEASE_S, wait=False))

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
        faults = kinds * (ROUNDS // len(kinds))
        self.chance.shuffle(faults)
        return faults


def figure(queue, *names):
    found = script(queue, "status", 0)
    return sum(found[name] for name in names)


def read_replies(queue):
    found = collections.defaultdict(list)
    for run in range(RUNS):
        for packed in queue.redis.lrange(queue.key(f"reply:r{run}:0"), 0, -1):
            reply = msgpack.unpackb(packed)
            if "more" in reply:
                assert len(msgpack.unpackb(b"".join(queue.redis.mget(reply["more"])))["stdout"]) == 300_001
            found[reply["meta"]["n"]].append(reply)
    return found


def test_every_job_gets_exactly_one_reply_and_nothing_is_left():
    chance = random.Random(int(os.environ.get("PADDOCK_CHAOS_SEED", "1")))
    jobs, endings = zip(*(make_job(number, chance) for number in range(JOBS)), strict=True)
    with ExitStack() as stack:
        chaos = Chaos(stack, chance)
        queue = chaos.queue
        for run in range(RUNS):
            assert queue.run("pd.Series([1, 2])", run=f"r{run}", iteration=1, keep="data")["kept"]
        chaos.workers[0].wait_for_log("worker.ready")
        chaos.workers[0].wait_for_cells(2)
        descriptors = chaos.workers[0].descriptors()

        for turn, fault in enumerate(chaos.faults()):
            queue.redis.lpush(queue.key("in"), *map(msgpack.packb, jobs[turn::ROUNDS]))
            wait_for(
                lambda: figure(queue, "running") or not figure(queue, "unread", "waiting"), "jobs to start"
            )
            time.sleep(chance.uniform(0, 0.1))
            fault()
            wait_for(lambda: figure(queue, "unread", "waiting") < JOBS / ROUNDS, "the queue to go on", 300)
        wait_for(lambda: not figure(queue, "unread", "waiting", "running"), "the queue to drain", 300)

        replies = read_replies(queue)
        assert {number: replies[number] for number in range(JOBS) if len(replies[number]) != 1} == {}
        for number, ending in enumerate(endings):
            (reply,) = replies[number]
            assert (reply["status"], reply["value"]) == ending or (reply["status"], reply["attempt"]) == (
                "failed",
                3,
            )
        attempts = collections.Counter(reply["attempt"] for (reply,) in replies.values())
        failed = sum(reply["status"] == "failed" for (reply,) in replies.values())
        print(f"{JOBS} jobs, {ROUNDS} faults: replies by attempt {dict(attempts)}, {failed} failed")
        assert failed <= JOBS / 100

        for worker in chaos.workers:
            worker.wait_for_log("worker.ready")
            # Room for the cached frame, and for spares that had not been forked at the first count.
            wait_for(
                lambda worker=worker: worker.descriptors() <= descriptors + 8, "descriptors to be closed"
            )
        wait_for(lambda: len(script(queue, "status", 0)["workers"]) == WORKERS, "the dead to be forgotten")
        wait_for(lambda: queue.redis.zcard(queue.key("workers")) == WORKERS, "the dead to be reaped")
        for worker in chaos.workers:
            chaos.processes.update(worker.children())
            assert worker.stop() == 0
        wait_for(lambda: not any(map(is_alive, chaos.processes)), "all cells and zygotes to end")
        assert {key for key in keys(queue) - LASTING if key.split(":")[0] not in LASTING_KINDS} == set()
        (frame,) = [key for key in keys(queue) if key.startswith("frame:")]
        letters = [key for key in keys(queue) if key.startswith("dead:")]
        holding = sum(bool(queue.redis.hget(queue.key(key), "frames")) for key in letters)
        assert int(queue.redis.hget(queue.key(frame), "refs")) == holding
