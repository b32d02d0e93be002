"""The worker as a process: its zygotes, its signals, its log and its settings."""

import contextlib
import json
import os
import shutil
import signal
import time
from pathlib import Path

import pandas as pd
import pytest

from harness import Worker, is_alive, wait_for
from harness.machine import find, freeze, leads_session
from harness.operations import FOREVER, GATED, cancel, gates, open_gates, wait_until


def zygotes(worker):
    """They lead their own sessions, which their cells inherit."""
    return [pid for pid in worker.children() if leads_session(pid)]


def test_a_dead_zygote_is_restarted_and_its_running_cell_finishes(queue):
    with Worker(queue) as worker:
        running = queue.submit(GATED + "'survived'")
        gates(worker)
        (first,) = zygotes(worker)
        os.kill(first, signal.SIGKILL)
        jobs = [queue.submit(f"{n} * 2") for n in range(6)]
        assert [queue.reply(job)["value"] for job in jobs] == [0, 2, 4, 6, 8, 10]
        open_gates(worker)
        assert queue.reply(running)["value"] == "survived"
        assert zygotes(worker) not in ([], [first])

        for pid in worker.children():
            with contextlib.suppress(ProcessLookupError):  # the last job's cell may just have gone
                os.kill(pid, signal.SIGKILL)
        wait_for(lambda: worker.log().count("zygote.retry") >= 2, "the worker to notice")
        reply = queue.run("1")
        assert (reply["status"], reply["attempt"]) == ("ok", 1)


def test_a_spare_that_dies_with_the_job_unread_is_replaced(queue):
    with Worker(queue, "--no-tuning", slots=1) as worker:  # The end of the tuning would replace the spare.
        (spare,) = worker.wait_for_cells(1)
        freeze(spare)
        job = queue.submit("6 * 7")
        wait_until(queue, running=1)
        os.kill(spare, signal.SIGKILL)
        reply = queue.reply(job)
        assert (reply["status"], reply["attempt"], reply["events"]) == ("ok", 1, [])


def test_folders_that_a_tmp_cleaner_removes_are_made_again(queue):
    queue.put_frame("ones", pd.DataFrame({"x": [1, 1, 1]}))
    with Worker(queue) as worker:
        worker.wait_for_cells(2)
        shutil.rmtree(worker.cache)
        shutil.rmtree(worker.scratch)
        for _ in range(3):
            reply = queue.run("data.to_csv('out.csv')\nlen(data)", frames={"data": "ones"})
            assert (reply["status"], reply["attempt"], reply["value"]) == ("ok", 1, 3)


def test_a_job_can_be_cancelled_at_any_stage(queue):
    """The cancels are spread over the time that it takes to fetch, cut, run, check the value and rerun."""
    minutes = pd.date_range("2024-01-01", periods=100_000, freq="min")

    def submit(n):
        queue.put_frame(f"f{n}", pd.DataFrame({"x": float(n)}, index=minutes))
        window = {"ref": f"f{n}", "since": "2024-01-02"}
        return queue.submit("data.cumsum()", id=f"j{n}", frames={"data": window}, check=["lookahead"])

    with Worker(queue):
        first = submit(0)
        started = time.monotonic()
        assert queue.reply(first)["status"] == "ok"
        whole_s = time.monotonic() - started
        statuses = set()
        for n in range(1, 11):
            job = submit(n)
            time.sleep(whole_s / 2**n)
            cancel(queue, job["run"], job["id"])
            statuses.add(queue.reply(job)["status"])
        assert statuses - {"ok"} == {"cancelled"}
        assert queue.reply(submit(11))["status"] == "ok"


def test_heavy_libraries_are_loaded_once_in_a_zygote_of_their_own(queue):
    with Worker(queue) as worker:
        assert "scipy" not in queue.run("1")["provenance"]["versions"]
        assert len(zygotes(worker)) == 1
        for _ in range(3):
            assert "scipy" in queue.run("from scipy import stats")["provenance"]["versions"]
        assert len(zygotes(worker)) == 2
        assert "scipy" not in queue.run("1")["provenance"]["versions"]


@pytest.mark.parametrize("flags", [[], ["--no-huge-pages"]], ids=["default", "no huge pages"])
def test_cells_of_a_settled_zygote_share_nothing(queue, flags):
    code = """
seen = [hasattr(pd, "mark"), pd.get_option("display.max_rows"), len(np.typecodes)]
pd.mark, pd.options.display.max_rows, np.typecodes["mark"] = 1, 7, ""
seen + [float(pd.Series([str(n) for n in range(20_000)]).astype(float).sum())]
"""
    with Worker(queue, *flags) as worker:
        replies = [queue.reply(job) for job in [queue.submit(code) for _ in range(30)]]
        assert [reply["value"] for reply in replies] == [
            [False, 60, replies[0]["value"][2], 199_990_000]
        ] * 30
        assert "zygote" not in worker.log()

        status = Path(f"/proc/{zygotes(worker)[0]}/maps")
        if (
            os.geteuid() == 0
            and "[never]" not in Path("/sys/kernel/mm/transparent_hugepage/enabled").read_text()
        ):
            assert (" rwxp " in status.read_text()) == (not flags)


def test_sigterm_lets_running_jobs_finish_and_leaves_the_rest_queued(queue):
    with Worker(queue, slots=1) as worker:
        running, waiting = queue.submit(GATED), queue.submit("2")
        gates(worker)
        worker.process.terminate()
        worker.wait_for_log("worker.draining")
        open_gates(worker)
        worker.wait_for_log("worker.stopped")
    assert queue.reply(running)["status"] == "ok"
    assert not queue.redis.exists(queue.reply_key(waiting))


def test_after_the_grace_period_a_job_goes_back_with_its_attempt_unspent(queue):
    job = queue.submit(GATED)
    with Worker(queue, "--grace", "0.2") as worker:
        gates(worker)
    assert not queue.redis.exists(queue.reply_key(job))
    with Worker(queue, "--limit", "wall_s=0.2"):
        reply = queue.reply(job)
    assert (reply["status"], reply["attempt"]) == ("limit", 1)


def test_the_next_worker_clears_what_a_killed_one_left(queue, tmp_path):
    folders = ["--scratch-dir", tmp_path / "scratch", "--cache-dir", tmp_path / "cache"]
    with Worker(queue, *folders) as worker:
        queue.submit("pd.DataFrame().to_csv('left.csv')\n" + FOREVER)
        wait_for(lambda: find(tmp_path, "**/left.csv"), "the job's file")
        processes = worker.children()
        worker.kill()
        wait_for(lambda: not any(map(is_alive, processes)), "its processes to die with it")
    with Worker(queue, *folders, "--grace", "0"):
        assert not find(tmp_path, "**/left.csv")
    assert not list(tmp_path.glob("*/*"))


def test_json_log_with_a_warning_of_too_little_memory(queue):
    with Worker(queue, "--log-format", "json", "--limit", "memory_mb=1e8") as worker:
        queue.run("1", id="logged")
        worker.wait_for_log("job.finished")
        events = {line["event"]: line for line in map(json.loads, worker.log().splitlines())}
    assert events["worker.overcommitted"]["level"] == "warning"
    assert (events["job.finished"]["id"], events["job.finished"]["status"]) == ("logged", "ok")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--slots", "0"], "--slots"),
        (["--lease", "soon"], "--lease"),
        (["--limit", "wall=3"], "wall_s"),
        (["--log-level", "loud"], "--log-level"),
        (["--scratch-dir", "/dev/null/x"], "/dev/null/x"),
        (["extra"], "extra"),
    ],
)
def test_a_wrong_setting_is_named(queue, words, cause):
    done = queue.cli("worker", *words)
    assert done.returncode == 2
    assert cause in done.stderr


def test_a_worker_that_cannot_run_python_says_so_and_takes_no_job(queue, tmp_path):
    job = queue.submit("1")
    done = queue.cli(
        "worker", "--scratch-dir", tmp_path, "--cache-dir", tmp_path, env={"PADDOCK_PYTHON": "/dev/null"}
    )
    assert done.returncode == 3
    assert "/dev/null" in done.stderr
    assert not queue.redis.exists(queue.reply_key(job))
