"""The peers' workers. They start with pandas imported, the prices loaded and the code warm."""

import functools
import gc
import os
import pickle
import sys
from typing import Any

import celery
import numpy as np
import pandas as pd
import redis
import rq

from bench import workloads

PRICES = workloads.prices()
URL = os.environ.get("BENCH_REDIS", "")
FLOOR_JOBS, FLOOR_REPLIES = "floor:jobs", "floor:replies"

app = celery.Celery("bench", broker=URL, backend=URL)
app.conf.update(
    task_serializer="pickle",
    result_serializer="pickle",
    accept_content=["pickle"],
    worker_prefetch_multiplier=16,
    worker_enable_remote_control=False,
)


def fetch(key: str) -> Any:
    stored: Any = redis.Redis.from_url(URL).get(key)
    return pickle.loads(stored)


fetch_once = functools.cache(fetch)


def execute(
    code: str, params: dict[str, Any] | None = None, pickled_key: str | None = None, preloaded: bool = False
) -> Any:
    """The frame at `pickled_key` becomes `data`. With `preloaded`, a process fetches it only once."""
    names = {"pd": pd, "np": np, "prices": PRICES, "params": params}
    if pickled_key:
        names["data"] = fetch_once(pickled_key) if preloaded else fetch(pickled_key)
    exec(code, names)
    return names.get("result")


task = app.task(execute, name="execute")


def serve_floor() -> None:
    """The least that a worker on a Redis list can do. It has no leases, isolation or error handling."""
    server: Any = redis.Redis.from_url(URL, socket_timeout=None)
    while True:
        arguments = pickle.loads(server.brpop(FLOOR_JOBS)[1])
        server.rpush(FLOOR_REPLIES, pickle.dumps(execute(**arguments)))


def serve(system: str, slots: str) -> None:
    for code in [workloads.SMA, *(next(workloads.of_kind(kind)).code for kind in workloads.KINDS)] * 10:
        execute(code)
    gc.freeze()
    if system == "celery":
        quiet = ["--loglevel=ERROR", "--without-gossip", "--without-mingle", "--without-heartbeat"]
        app.worker_main(["--quiet", "worker", "--pool=prefork", f"--concurrency={slots}", *quiet])
    elif system == "rq":
        rq.Worker(["default"], connection=redis.Redis.from_url(URL)).work(logging_level="ERROR")
    else:
        serve_floor()


if __name__ == "__main__":
    # RQ looks the function up by its module's name, and must find this warm copy.
    sys.modules["bench.peers"] = sys.modules[__name__]
    serve(*sys.argv[1:])
