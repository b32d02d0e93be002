"""How a worker holds checkpoints: its caps, eviction, rebuilding by replay, and its end."""

import contextlib
import os
import random
import resource
import shutil
import signal
from pathlib import Path

import pytest

from harness import Queue, Worker, is_alive, wait_for
from harness.kernel import hide_seccomp_listeners
from harness.machine import find
from harness.operations import GATED, cancel
from harness.scarcity import PidsCgroup
from harness.steps import gates, open_gates, peek, resumed, step, submit_step, try_step, watched_worker

MOST = 4
# Stands at its gate only when it runs for the second time, by when the test has made the file `again`.
GATED_IN_REPLAY = f"import pathlib\nif pathlib.Path(params['again']).exists():\n    exec({GATED!r})\n"


@pytest.fixture(scope="module")
def small(server, tmp_path_factory):
    """A worker that holds few checkpoints, and lets jobs do whatever the kernel does."""
    policy = tmp_path_factory.mktemp("policies") / "bare.json"
    policy.write_text(
        '{"v": 1, "name": "research", "extends": "research", "scan": false, "whitelist": false}'
    )
    flags = ["--policies", policy, "--checkpoints", MOST, "--checkpoint-mb", 250]
    with watched_worker(server, *flags, slots=3) as queue:
        yield queue


def evict_all(queue):
    for _ in range(MOST):
        step(queue, "0")


def test_the_least_recently_used_is_evicted_and_then_rebuilt(small):
    used, unused = step(small, "x = 1"), step(small, "x = 2")
    before = [small.metric(f"checkpoint_{name}_total") for name in ("hits", "rebuilds")]
    for _ in range(MOST - 1):
        step(small, "0")
        assert resumed(step(small, "x", used, checkpoint=False)) == "memory"
    replies = [step(small, "x", unused, checkpoint=False) for _ in range(2)]
    assert [(reply["value"], resumed(reply)) for reply in replies] == [(2, "replay"), (2, "memory")]
    assert not replies[0].get("notes")
    after = [small.metric(f"checkpoint_{name}_total") for name in ("hits", "rebuilds")]
    assert (after[0] - before[0], after[1] - before[1], small.metric("checkpoints")) == (MOST, 1, MOST)


def test_the_memory_cap_counts_what_branches_share_once(small):
    hundred_mb = "data = np.ones(100 * 2**17)"
    root = step(small, hundred_mb)
    branches = [step(small, f"n = {n}", root) for n in range(MOST - 1)]
    assert {resumed(step(small, "n", each, checkpoint=False)) for each in branches} == {"memory"}
    # A weighing that met a running step counted too little, and the next one corrects it.
    wait_for(lambda: 100 * 2**20 < small.metric("checkpoint_bytes") < 200 * 2**20, "the array to count once")

    changed = [step(small, "data += 1", root) for _ in range(3)]
    wait_for(lambda: small.metric("checkpoints") <= 2, "the worker to get under its cap")
    assert resumed(step(small, "0", changed[-1], checkpoint=False)) == "memory"
    assert resumed(step(small, "0", changed[0], checkpoint=False)) == "replay"


def test_one_that_passes_the_cap_alone_evicts_no_other(small):
    other, large = step(small, "x = 1"), step(small, "data = np.ones(260 * 2**17)")
    assert "--checkpoint-mb" in large["notes"][0]
    reply = step(small, "len(data)", large, checkpoint=False)
    assert (reply["value"], resumed(reply)) == (260 * 2**17, "replay")
    assert resumed(step(small, "x", other)) == "memory"


def test_a_checkpoint_is_rebuilt_once_however_many_jobs_ask(small, tmp_path):
    root = step(small, GATED_IN_REPLAY + "x = 7", params={"again": str(tmp_path / "again")})
    evict_all(small)
    (tmp_path / "again").touch()
    before = small.metric("checkpoint_rebuilds_total")
    jobs = [submit_step(small, "x", root, checkpoint=False) for _ in range(6)]
    wait_for(lambda: small.metric("slots_busy") == 3, "every slot to want the checkpoint")
    open_gates(small.worker)
    replies = [small.reply(job) for job in jobs]
    assert [reply["value"] for reply in replies] == [7] * 6
    assert sorted(map(resumed, replies)) == ["memory"] * 5 + ["replay"]
    assert small.metric("checkpoint_rebuilds_total") == before + 1


def test_a_waiting_job_takes_over_the_rebuild_of_a_cancelled_one(small, tmp_path):
    root = step(small, GATED_IN_REPLAY + "x = 7", params={"again": str(tmp_path / "again")})
    evict_all(small)
    (tmp_path / "again").touch()
    first = submit_step(small, "x", root)
    gates(small.worker)
    second = submit_step(small, "x", root)
    wait_for(lambda: small.metric("slots_busy") == 2, "the second job to wait")
    (tmp_path / "again").unlink()
    cancel(small, first["run"], first["id"])
    assert (small.reply(first)["status"], small.reply(second)["value"]) == ("cancelled", 7)


def test_a_rebuild_starts_from_the_nearest_checkpoint_that_is_held(small):
    root = step(small, "import time\nmoment = time.time_ns()\nmoment")
    last = step(small, "x += 1", step(small, "x = 1", root))
    for _ in range(MOST - 1):
        peek(small, "0", root)
        step(small, "0")
    reply = step(small, "[x, moment]", last)
    assert (reply["value"], resumed(reply)) == ([2, root["value"]], "replay")
    assert not reply.get("notes")


def test_a_replayed_value_that_differs_is_noted(small):
    clock = step(small, "import time\ntime.time_ns()", step(small, "1"))
    last = step(small, "2", clock)
    evict_all(small)
    for _ in range(2):
        (note,) = step(small, "3", last)["notes"]
        assert f'the step "{clock["id"]}" gave a different value' in note


def test_a_step_that_fails_in_a_replay_is_named(small, tmp_path):
    root = step(small, f"import os\nassert not os.path.exists('{tmp_path}/again'), 'not again'")
    evict_all(small)
    (tmp_path / "again").touch()
    reply = try_step(small, "print('ran')", root)
    assert (reply["status"], reply["stdout"]) == ("invalid", "")
    assert f'its step "{root["id"]}" now ends error: AssertionError: not again' in reply["error"]["message"]


def test_a_frozen_cell_that_is_killed_is_rebuilt(small):
    root = step(small, "import os\nx = 7\nos.getpid()")
    assert root["value"] in small.worker.children()
    os.kill(root["value"], signal.SIGKILL)
    wait_for(lambda: root["value"] not in small.worker.children(), "the worker to reap it")
    reply = step(small, "x", root)
    assert (reply["value"], resumed(reply)) == (7, "replay")


def test_a_checkpoint_whose_files_were_removed_is_rebuilt(small):
    root = step(small, "open('removed-by-a-cleaner', 'w').write('x' * 17 * 2**20)")
    (saved,) = find(small.worker.scratch, "**/removed-by-a-cleaner")
    shutil.rmtree(saved.parent)
    reply = step(small, "len(open('removed-by-a-cleaner').read())", root, checkpoint=False)
    assert (reply["value"], resumed(reply)) == (17 * 2**20, "replay")


def test_a_lean_chain_can_import_scipy_and_scikit_learn_later(small):
    pytest.importorskip("sklearn")
    first = step(small, "x = np.arange(20.0).reshape(-1, 1)")
    imports = "from scipy import stats\nfrom sklearn.cluster import KMeans\nimport statsmodels.api\n"
    second = step(small, imports + "model = KMeans(2, n_init=1).fit(x)", first)
    reply = step(small, "[len(set(model.fit_predict(x))), float(stats.norm.cdf(0))]", second)
    assert (reply["value"], reply["events"], resumed(reply)) == ([2, 0.5], [], "memory")


def test_a_step_that_leaves_an_openmp_pool_is_continued_by_replay(small):
    """A fork has none of the pool's threads, and would wait for them for ever."""
    in_parallel = (
        "import ctypes, os\nctypes.CDLL('libgomp.so.1').GOMP_parallel(ctypes.CDLL(None).getpid, None, 3, 0)\n"
        "os.stat('/proc/self/task').st_nlink - 2"
    )
    pooled = step(small, in_parallel)
    again = step(small, in_parallel, pooled)
    assert (pooled["value"], again["value"], resumed(again)) == (3, 3, "replay")


def test_a_chart_is_sent_again_only_if_it_changes(small):
    pytest.importorskip("matplotlib")
    first = step(
        small,
        "exec('import matplo' + 'tlib.pyplot as plt')\n_, ax = plt.subplots(figsize=(1, 1))",
        step(small, "0"),
    )
    assert list(first["artifacts"]) == ["figure-1.png"]
    second = step(small, "x = 1", first)
    assert (list(second["artifacts"]), resumed(second)) == ([], "memory")
    assert list(step(small, "lines = ax.plot([1, 2])", second)["artifacts"]) == ["figure-1.png"]


def test_a_chain_of_over_a_thousand_steps_keeps_few_processes_and_outlives_its_worker(server):
    with watched_worker(server) as queue:
        last = first = step(queue, "n = 0")
        peek(queue, "n", first)
        for _ in range(1050):
            last = step(queue, "n += 1\nn", last)
        assert (last["value"], resumed(last)) == (1050, "memory")
        assert resumed(step(queue, "n", first, checkpoint=False)) == "memory"  # It has several branches.
        assert queue.metric("checkpoints") <= 25
        assert queue.metric("checkpoint_rebuilds_total") == 0
        processes = queue.worker.children()
        queue.worker.kill()
        wait_for(lambda: not any(map(is_alive, processes)), "the frozen cells to die")
    with Worker(queue, "--lease", 1):
        reply = step(queue, "n", last)
        assert (reply["value"], resumed(reply), reply.get("notes") or []) == (1050, "replay", [])


def test_an_early_checkpoint_that_is_in_use_outlasts_those_of_a_search_that_has_moved_on(server):
    with watched_worker(server) as queue:
        last = first = step(queue, "n = 0")
        for _ in range(32):
            peek(queue, "n", last)
            assert resumed(step(queue, "n", first, checkpoint=False)) == "memory"
            last = step(queue, "n += sum(range(10**6)) > 0", last)
        assert queue.metric("checkpoint_evictions_total") > 0


def assert_holds_only(queue, most):
    assert f"leave room for {most} checkpoints" in queue.worker.log()
    roots = [step(queue, f"x = {n}") for n in range(most + 2)]
    assert queue.metric("checkpoints") == most
    replies = [step(queue, "x", root, checkpoint=False) for root in (roots[-1], roots[0])]
    assert [(reply["value"], resumed(reply)) for reply in replies] == [(most + 1, "memory"), (0, "replay")]


def test_the_limit_on_open_files_lowers_the_cap(server):
    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (160, 160))

    with watched_worker(server, slots=1, preexec_fn=limit) as queue:
        assert_holds_only(queue, 20)


def test_pids_max_lowers_the_cap(server):
    with PidsCgroup(48) as cgroup, watched_worker(server, slots=1, preexec_fn=cgroup.enter) as queue:
        assert_holds_only(queue, 6)
        assert cgroup.refusals() == 0


def test_a_host_with_no_seccomp_listener_serves_chains_by_replay(server):
    queue = Queue(server)
    with Worker(queue, preexec_fn=hide_seccomp_listeners) as worker:
        reply = step(queue, "x + 1", step(queue, "x += 1", step(queue, "x = 1")))
        assert (reply["value"], resumed(reply)) == (3, "replay")
        assert worker.log().count("checkpoints.no_listener") == 1


def test_a_busy_tree_with_cancels_and_evictions_gives_right_answers_and_leaks_nothing(server):
    chance = random.Random(1)
    append = "path.write_text(path.read_text() + params['mark'])\nmarks += params['mark']\n"
    append += "[marks, path.read_text()]"
    with watched_worker(server, "--checkpoints", 3, slots=3) as queue:
        start = "import pathlib\npath, marks = pathlib.Path('marks').resolve(), ''\npath.touch()"
        tree = [(step(queue, start), "")]
        for _ in range(15):
            parents = chance.choices(tree, k=6)
            marks = chance.choices("abcdef", k=6)
            jobs = [
                submit_step(queue, append, parent, params={"mark": mark})
                for (parent, _), mark in zip(parents, marks, strict=True)
            ]
            cancel(queue, jobs[0]["run"], chance.choice(jobs)["id"])
            for job, (_, before), mark in zip(jobs, parents, marks, strict=True):
                reply = queue.reply(job)
                if reply["status"] != "cancelled":
                    assert reply["value"] == [before + mark] * 2, reply
                    tree.append((reply, before + mark))
        assert queue.metric("checkpoint_rebuilds_total") > 0

        for _ in range(3):
            step(queue, "0", ttl_s=1)
        wait_for(lambda: queue.metric("checkpoints") == 0, "the last checkpoints to expire")
        # What is left is the zygote and its spares, each of which has a folder.
        wait_for(lambda: len(queue.worker.children()) == 1 + 3, "the chains' processes to end")
        wait_for(lambda: len(find(queue.worker.scratch, "paddock-scratch-*/*/*")) == 3, "their folders to go")
        assert not any("seccomp" in target for target in descriptors(queue.worker))


def descriptors(worker):
    for path in Path(f"/proc/{worker.pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            yield os.readlink(path)


def test_a_worker_that_drains_in_mid_chain_leaves_no_process_and_another_goes_on(server, tmp_path):
    queue = Queue(server)
    waits = (
        f"import pathlib, time\nwhile not pathlib.Path('{tmp_path}/go').exists():\n    time.sleep(0.01)\nx"
    )
    with watched_worker(server, "--grace", 0, queue=queue):
        job = submit_step(queue, waits, step(queue, "x += 1", step(queue, "x = 6")))
        wait_for(lambda: queue.metric("checkpoint_hits_total") == 2, "the last step to start")
    (tmp_path / "go").touch()
    with Worker(queue):
        reply = queue.reply(job)
    assert (reply["value"], reply["attempt"], resumed(reply)) == (7, 1, "replay")
