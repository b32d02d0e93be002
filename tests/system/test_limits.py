"""Each limit ends the job with its rule, keeps what was printed, and leaves the slot fit for the next job."""

import pytest

from harness import Queue, Worker, wait_for
from harness.machine import find

WALL_S = 2.5  # time enough for a cell to print, even on a machine that stalls
STUBBORN = "print('before')\nwhile True:\n    try:\n        {}\n    except BaseException:\n        pass"


@pytest.fixture(scope="module")
def one_slot(server):
    queue = Queue(server)
    with Worker(queue, "--limit", "memory_mb=512", slots=1) as queue.worker:
        yield queue


@pytest.mark.parametrize("policy", ["research", "strict"])
@pytest.mark.parametrize(
    ("rule", "limits", "greed"),
    [
        ("cpu", {"cpu_s": 0.2}, "sum(range(10**6))"),
        ("cpu", {"cpu_s": 0.2}, "sum(range(10**12))"),
        ("wall", {"wall_s": WALL_S}, "sum(range(10**6))"),
        ("memory", {"memory_mb": 64}, "np.ones(10**8)"),
        ("output", {"output_mb": 1}, "print('x' * 1000)"),
    ],
    ids=["cpu", "cpu in one call", "wall", "memory", "output"],
)
def test_a_limit_cannot_be_caught(one_slot, policy, rule, limits, greed):
    code = STUBBORN.format(greed).replace(
        "BaseException", "Exception" if policy == "strict" else "BaseException"
    )
    reply = one_slot.run(code, limits=limits, policy=policy)
    assert reply["status"] == "limit"
    assert [(event["layer"], event["rule"]) for event in reply["events"]] == [("resource", rule)]
    assert [reply["events"][0]["subject"]] == [f"{name}={value}" for name, value in limits.items()]
    assert reply["stdout"].startswith("before\n")
    assert one_slot.value("6 * 7") == 42


def test_sleeping_counts_against_the_wall_limit_only(one_slot):
    reply = one_slot.run(
        "import time\n" + STUBBORN.format("time.sleep(100)"), limits={"wall_s": WALL_S, "cpu_s": 0.5}
    )
    assert (reply["status"], reply["events"][0]["rule"], reply["stdout"]) == ("limit", "wall", "before\n")
    assert reply["usage"]["run_ms"] >= WALL_S * 1000
    assert reply["usage"]["cpu_ms"] < 500


def test_printed_text_and_the_value_count_together(one_slot):
    limits = {"output_mb": 1}
    assert one_slot.run("'v' * 700_000", limits=limits)["status"] == "ok"
    reply = one_slot.run("print('p' * 700_000)\n'v' * 700_000", limits=limits)
    assert (reply["status"], reply["events"][0]["rule"], reply["value"]) == ("limit", "output", None)
    assert reply["stdout"] == "p" * 700_000 + "\n"


def test_the_memory_limit_is_all_the_jobs_own(one_slot):
    reply = one_slot.run("np.ones(100 * 2**17).sum()", limits={"memory_mb": 110})
    assert reply["status"] == "ok"
    assert 100 <= reply["usage"]["peak_memory_mb"] < 140


def test_asking_for_more_than_the_worker_gives_is_invalid(one_slot):
    reply = one_slot.run("1", limits={"memory_mb": 513})
    assert reply["status"] == "invalid"
    assert all(word in reply["error"]["message"] for word in ("memory_mb", "513", "512"))
    assert one_slot.run("1")["provenance"]["limits"]["memory_mb"] == 512


def test_folders_too_deep_to_count_end_the_job_and_are_removed(one_slot):
    code = "import pathlib, time\npathlib.Path(*['d'] * 300).mkdir(parents=True)\ntime.sleep(100)"
    reply = one_slot.run(code)
    assert (reply["status"], reply["events"][0]["rule"], reply["events"][0]["subject"]) == (
        "limit",
        "output",
        "scratch",
    )
    wait_for(lambda: not find(one_slot.worker.scratch, "*/*/*/*"), "the folder to go")
