"""Records the samples of a new format version, with generated data. Released samples never change.

PYTHONPATH=tests:client python tests/formats/record.py queue|records VERSION
"""

import json
import sys
from pathlib import Path

import msgpack

from harness import Queue, RedisServer, Worker
from harness.operations import holder, keys, sleeping, wait_until

PRICES = "pd.DataFrame({'Close': [1.5, 2.5, 4.0]}, index=pd.date_range('2024-01-01', periods=3, tz='UTC'))"
TOTAL = "\nfloat(prices['Close'].sum()) * params['times']"


def as_text(value):
    """Bytes as Latin-1, so that JSON can hold them and a person can still read most."""
    if isinstance(value, dict):
        return {as_text(key): as_text(member) for key, member in sorted(value.items())}
    if isinstance(value, list | tuple):
        return [as_text(member) for member in value]
    return value.decode("latin-1") if isinstance(value, bytes) else value


def dump(queue):
    redis = queue.redis
    readers = {
        "string": redis.get,
        "hash": redis.hgetall,
        "list": lambda key: redis.lrange(key, 0, -1),
        "set": lambda key: sorted(redis.smembers(key)),
        "zset": lambda key: dict(redis.zrange(key, 0, -1, withscores=True)),
        "stream": lambda key: dict(redis.xrange(key)),
    }
    kinds = {name: redis.type(queue.key(name)).decode() for name in sorted(keys(queue))}
    return {name: {kind: as_text(readers[kind](queue.key(name)))} for name, kind in kinds.items()}


def record_queue(version):
    folder = Path(__file__).parent
    with RedisServer() as server, Worker(queue := Queue(server, "sample"), slots=1) as worker:
        reply = queue.raw_reply(
            queue.submit(f"print('made')\n{PRICES}", id="maker", keep="prices", meta={"n": 1})
        )
        common = {"frames": {"prices": "prices"}, "params": {"times": 2}, "seed": 7}
        queue.run(sleeping(0.3) + TOTAL, id="dead", limits={"wall_s": 0.1}, **common)
        holder(queue, queue.submit(sleeping(0.3) + TOTAL, id="running", **common))
        queue.submit(TOTAL, id="waiting", **common)
        wait_until(queue, waiting=1, running=1)
        worker.kill()
        (folder / f"queue.v{version}.json").write_text(json.dumps(dump(queue), indent=1) + "\n")
    (folder / f"reply.v{version}.msgpack").write_bytes(reply)
    (folder / f"frame.v{version}.pdkf").write_bytes(msgpack.unpackb(reply)["value"].data)


def record_records(version):
    """A chain on a kept frame. Its last checkpoint is running, and a job is blocked behind that."""
    forever = {"ttl_s": 2**31 - 1}
    with RedisServer() as server, Worker(queue := Queue(server, "sample"), slots=1) as worker:
        queue.run(PRICES, id="maker", keep="prices", **forever)
        code = "import helpers\ntotal = helpers.scale(float(prices['Close'].sum()), params['times'])"
        fields = {"frames": {"prices": "prices"}, "params": {"times": 2}, "seed": 7, "policy": "strict"}
        files = {"helpers.py": "def scale(x, times):\n    return x * times\n" + "# A comment.\n" * 20}
        queue.run(code, id="first", checkpoint=True, files=files, **fields, **forever)
        queue.run("total += 1", id="second", after="first", checkpoint=True, **forever)
        slow = "for _ in range(3_000_000):\n    pass\ntotal *= 2"
        holder(queue, queue.submit(slow, id="running", after="second", checkpoint=True, **forever))
        queue.submit("total", id="blocked", after="running", **forever)
        wait_until(queue, waiting=1, running=1)
        worker.kill()
        (Path(__file__).parent / f"records.v{version}.json").write_text(
            json.dumps(dump(queue), indent=1) + "\n"
        )


if __name__ == "__main__":
    {"queue": record_queue, "records": record_records}[sys.argv[1]](int(sys.argv[2]))
