"""Everyday calls that start Arrow's threads leave a checkpoint that can be forked."""

import pytest

from harness import Queue, Worker
from harness.steps import resumed, step

pytest.importorskip("pyarrow")

TABLE = "import pyarrow as pa\ntable = pd.DataFrame({'x': np.arange(5000), 'side': ['buy', 'sell'] * 2500})\n"


@pytest.fixture(scope="module")
def served(server):
    queue = Queue(server)
    with Worker(queue):
        yield queue


@pytest.mark.parametrize(
    "read",
    [
        "table.to_parquet('t')\nback = pd.read_parquet('t')",
        "table.to_feather('t')\nback = pd.read_feather('t')",
        "table.to_csv('t')\nback = pd.read_csv('t', engine='pyarrow')",
        "back = pa.Table.from_pandas(table).to_pandas()",
    ],
)
def test_each_step_can_use_arrow_and_is_held(served, read):
    code = read + "\n[int((back.side == 'buy').sum()), pa.cpu_count(), pa.io_thread_count()]"
    first = step(served, TABLE + "pa.set_io_thread_count(3)\n" + code)
    second = step(served, code, first)
    third = step(served, code, second)
    for reply in (first, second, third):
        assert (reply["value"], reply.get("notes") or [], reply["events"]) == ([2500, 1, 3], [], [])
    assert [resumed(second), resumed(third)] == ["memory", "memory"]


def test_a_reader_that_is_half_way_goes_on_in_each_branch(served):
    code = (
        "import pyarrow.parquet as pq\ntable.to_parquet('t', row_group_size=1000)\n"
        "batches = pq.ParquetFile('t').iter_batches(1000)\nlen(next(batches))"
    )
    first = step(served, TABLE + code)
    assert [step(served, "sum(map(len, batches))", first)["value"] for _ in range(2)] == [4000, 4000]


def test_a_thread_of_the_jobs_own_is_still_an_obstacle(served):
    code = (
        "import concurrent.futures as f\ntable.to_parquet('t')\npool = f.ThreadPoolExecutor(1)\n"
        "count = lambda: len(pool.submit(pd.read_parquet, 't').result())\ncount()"
    )
    reply = step(served, "count()", step(served, TABLE + code))
    assert (reply["value"], resumed(reply)) == (5000, "replay")
