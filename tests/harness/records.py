"""Reading the records of runs through the queue's scripts, and loading stored samples."""

import json

import msgpack

from harness.operations import script


def _adopt(queue):
    while script(queue, "run_adopt"):
        pass


def runs_of(queue, part="", page=100):
    _adopt(queue)
    runs, cursor = [], ""
    while cursor is not None:
        answer = script(queue, "run_list", cursor, page, part)
        runs, cursor = runs + answer["runs"], answer["next"]
    return runs


def jobs_of(queue, run, page=100, ancestors=False):
    _adopt(queue)
    jobs, answer = [], {"last": "", "more": True}
    while answer["more"]:
        answer = script(queue, "run_jobs", run, answer["last"], page, 1, int(ancestors))
        jobs += answer["jobs"]
    return jobs


def steps(queue, name, *arguments):
    """Calls `run_extend` or `run_remove` until it is done. Gives the count of jobs."""
    jobs, cursor = 0, ""
    while cursor is not None:
        answer = script(queue, name, *arguments, cursor)
        jobs, cursor = jobs + answer["jobs"], answer["next"]
    return jobs


def change_only_record(queue, run, **rare):
    """Sets fields of `rare` in the record of a run that has just one."""
    key = queue.key(f"record:{run}")
    ((entry, fields),) = queue.redis.xrange(key)
    queue.redis.delete(key)
    queue.redis.xadd(key, fields | {b"rare": msgpack.packb(msgpack.unpackb(fields[b"rare"]) | rare)}, entry)


def as_bytes(value):
    """A sample's strings stand for bytes, one to a character."""
    if isinstance(value, dict):
        return {as_bytes(key): as_bytes(member) for key, member in value.items()}
    if isinstance(value, list):
        return [as_bytes(member) for member in value]
    return value.encode("latin-1") if isinstance(value, str) else value


def restore(queue, sample):
    redis = queue.redis
    writers = {
        "string": redis.set,
        "hash": lambda key, fields: redis.hset(key, mapping=fields),
        "list": lambda key, members: redis.rpush(key, *members),
        "set": lambda key, members: redis.sadd(key, *members),
        "zset": redis.zadd,
        "stream": lambda key, entries: [redis.xadd(key, fields, entry) for entry, fields in entries.items()],
    }
    for name, stored in json.loads(sample.read_text()).items():
        ((kind, value),) = stored.items()
        writers[kind](queue.key(name), as_bytes(value))
    # Whatever this host's clock says, the sample's worker is long gone and its kept frame is still held.
    for name, score in [("leases", 1), ("workers", 1), ("frame-expiry", 2**50)]:
        for member in redis.zrange(queue.key(name), 0, -1):
            redis.zadd(queue.key(name), {member: score})
