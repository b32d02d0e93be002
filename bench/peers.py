"""Celery's and RQ's workers. They start with pandas imported, the prices loaded and the code warm."""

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

app = celery.Celery("bench", broker=URL, backend=URL)
app.conf.update(
    task_serializer="pickle",
    result_serializer="pickle",
    accept_content=["pickle"],
    worker_prefetch_multiplier=16,
    worker_enable_remote_control=False,
)


def execute(code: str, params: dict[str, Any] | None = None, pickled_key: str | None = None) -> Any:
    names = {"pd": pd, "np": np, "prices": PRICES, "params": params}
    if pickled_key:
        stored: Any = redis.Redis.from_url(URL).get(pickled_key)
        names["data"] = pickle.loads(stored)
    exec(code, names)
    return names.get("result")


task = app.task(execute, name="execute")


def serve(system: str, slots: str) -> None:
    for code in [workloads.SMA, *workloads.OTHER_KINDS.values()] * 10:
        execute(code)
    gc.freeze()
    if system == "celery":
        quiet = ["--loglevel=ERROR", "--without-gossip", "--without-mingle", "--without-heartbeat"]
        app.worker_main(["--quiet", "worker", "--pool=prefork", f"--concurrency={slots}", *quiet])
    else:
        rq.Worker(["default"], connection=redis.Redis.from_url(URL)).work(logging_level="ERROR")


if __name__ == "__main__":
    # RQ looks the function up by its module's name, and must find this warm copy.
    sys.modules["bench.peers"] = sys.modules[__name__]
    serve(*sys.argv[1:])
