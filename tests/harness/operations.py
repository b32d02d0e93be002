"""What an operator sees of a queue, and small steps that the queue's tests share."""

import json
import re

import msgpack

from harness.machine import ROOT, find, wait_for

FOREVER = "import time\ntime.sleep(250)"
# Makes a file, its gate, and goes on when the test removes that.
GATED = """\
import pathlib, time
pathlib.Path('gate').write_text('')
while pathlib.Path('gate').exists():
    time.sleep(0.01)
"""


def sleeping(seconds):
    return f"import time\ntime.sleep({seconds})\n'slept'"


def gates(worker, count=1):
    """Waits until that many of the worker's jobs stand at their gates, and gives those."""

    def reached():
        found = find(worker.scratch, "**/gate")
        return len(found) == count and found

    return wait_for(reached, f"{count} jobs to reach their gates")


def open_gates(worker, count=1):
    for gate in gates(worker, count):
        gate.unlink()


def ask(queue, *words):
    """The JSON lines that a command prints."""
    done = queue.cli(*words, "--json")
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def status(queue):
    return ask(queue, "status")[0]


def dead_letters(queue, *filters):
    return ask(queue, "dlq", "list", *filters)


def cancel(queue, run, *job_id):
    return ask(queue, "cancel", "--run", run, *job_id)[0]


def script_source(name):
    """Puts a Lua script together as schemas/keys.md tells a client to."""
    folder = ROOT / "queue" / "lua"

    def included(line):
        return "".join(script_source(f"lib/{part}") for part in line[1].split())

    return re.sub(r"^ *--include (.*)\n", included, (folder / f"{name}.lua").read_text(), flags=re.M)


def script(queue, name, *arguments, packed=True):
    """Calls a Lua script, and unpacks its answer."""
    answer = queue.redis.eval(script_source(name), 1, queue.key("in"), *arguments)
    return msgpack.unpackb(answer) if packed else answer


def admit(queue, job, priority=1):
    """Sends what a worker with no free slot does for a message in triage, and gives the answer."""
    message = msgpack.packb(job)
    who = msgpack.packb({field: job[field] for field in ("id", "run", "iteration")})[1:]
    parsed = [message, len(message), "", 0, job["run"], job["id"], 0, who, b"\xc0", job["id"]]
    parsed += [priority, 0, "research", 60, "faults", "", "research", "", "", ""]
    return script(queue, "admit", "w", "t", 1000, 10, 0, 0, "triage", 1, *parsed, packed=False)


def wait_until(queue, **figures):
    """Waits until the queue's status has these figures."""

    def reached():
        found = script(queue, "status", 0)
        return all(found[name] == figure for name, figure in figures.items())

    wait_for(reached, f"the queue to show {figures}")


def wait_until_empty(queue):
    wait_until(queue, unread=0, waiting=0, running=0)


def holder(queue, job):
    """Waits until the job is running, and gives the name of its worker."""
    key = queue.key(f"job:{job['run']}:{job['id']}")
    return wait_for(lambda: queue.redis.hget(key, "worker"), f"job {job['id']} to start").decode()


def lease_end(queue, job):
    """In milliseconds, on Redis's clock."""
    return queue.redis.zscore(queue.key("leases"), f"{job['run']}:{job['id']}")


def expire_lease(queue, job, through=None):
    """Stands in for the wait. A lease short enough to wait for would also be lost to a busy machine."""
    (through or queue.redis).zadd(queue.key("leases"), {f"{job['run']}:{job['id']}": 1}, xx=True)


def worker_holding(queue, job, workers):
    def found():
        name = holder(queue, job)
        return next((w for w in workers if not w.killed and w.is_called(name)), None)

    return wait_for(found, f"a live worker to hold job {job['id']}")


def replies(queue, job):
    """Those on the job's reply key now, which stay there."""
    return [msgpack.unpackb(packed) for packed in queue.redis.lrange(queue.reply_key(job), 0, -1)]


def keys(queue):
    """The queue's keys, without their common prefix."""
    prefix = queue.key("")
    return {key.decode().removeprefix(prefix) for key in queue.redis.scan_iter(prefix + "*", count=1000)}
