"""Jobs through the Python client, on a real worker."""

import asyncio
import datetime
import multiprocessing
import time
from concurrent.futures import ThreadPoolExecutor

import msgpack
import numpy as np
import pandas as pd
import pytest

import paddock
from harness import Worker, wait_for
from harness.machine import PATIENCE_S as T
from harness.operations import GATED, gates

SPIN = "while True: pass"


def test_a_reply_has_the_value_output_and_facts(client, served):
    code = "print('hi')\npd.DataFrame({'n': [params['n']], 'day': [params['day']]})"
    params = {"n": np.int64(3), "day": datetime.date(2024, 1, 2)}
    reply = client.run(code, params=params, iteration=np.int64(7), meta={"k": 1}, seed=5, timeout=T)
    assert (reply.status, reply.ok, reply.stdout, reply.error, reply.events) == ("ok", True, "hi\n", None, [])
    assert isinstance(reply.value, pd.DataFrame)
    assert reply.value.to_dict("list") == {"n": [3], "day": ["2024-01-02"]}
    assert (reply.run, reply.iteration, reply.meta) == (client.run_name, 7, {"k": 1})
    assert reply.provenance["seed"] == 5 and reply.usage.run_ms > 0
    assert not served.redis.exists(served.key(f"reply:{reply.run}:7"))


def test_a_failed_job_is_a_reply_with_feedback(client):
    reply = client.run("x = 1\nimport socket", timeout=T)
    assert (reply.status, reply.value) == ("rejected", None)
    assert reply.events[0].line == reply.events[0]["line"] == 2
    assert "line 2" in reply.feedback() and "socket" in reply.feedback()
    assert 'traceback:\n  File "<job>", line 1' in client.run("1 / 0", timeout=T).feedback()
    with pytest.raises(ValueError, match=r"not a DataFrame$"):
        client.put_frame(pd.DataFrame(), "swapped")


def test_a_large_reply_is_whole_each_time_it_is_fetched(client, served):
    reply = client.run("print('x' * 300_000)\nnp.arange(400_000)", timeout=T)
    more = msgpack.unpackb(served.redis.get(served.key(f"result:{reply.run}:{reply.id}")))["more"]
    for each in (reply, client.result(reply.id), client.wait(reply.id, timeout=T)):
        assert np.array_equal(each.value, np.arange(400_000)) and len(each.stdout) == 300_001
    served.redis.delete(more[0])
    with pytest.raises(ValueError, match="expired"):
        client.result(reply.id).value  # noqa: B018


def test_a_wait_is_woken_and_does_not_poll(client, served, monkeypatch):
    monkeypatch.setattr("paddock.waiting._next_full_look", lambda jobs: time.monotonic() + T)
    started = time.monotonic()
    with ThreadPoolExecutor() as pool:
        running = pool.submit(client.run, GATED, timeout=T)
        (gate,) = gates(served.worker)
        wait_for(lambda: served.redis.keys(served.key(f"watchers:{client.run_name}:*")), "the first look")
        gate.unlink()
        assert running.result(T).ok
    assert time.monotonic() - started < T / 2


@pytest.mark.parametrize(
    "options, problem",
    [
        ({"run": "a b"}, "run must be"),
        ({"id": ""}, "id must be"),
        ({"iteration": -1}, "iteration must be"),
        ({"iteration": 1.5}, "iteration must be"),
        ({"parms": {}}, "nearest is 'params'"),
        ({"params": {"f": print}}, r"job\['params'\]\['f'\]"),
        ({"params": {"x": bytes(9 << 20)}}, "8 MiB"),
        ({"frames": ["spy"]}, "must map variable names"),
    ],
)
def test_a_job_that_could_get_no_reply_is_not_sent(unserved, queue, options, problem):
    with pytest.raises((TypeError, ValueError), match=problem):
        unserved.submit("1", **options)
    assert not queue.redis.exists(queue.key("in"))


@pytest.mark.parametrize("id", [None, "chosen"])
def test_other_mistakes_are_answered_invalid(client, id):
    assert "urgent" in client.run("1", id=id, priority="urgent", timeout=T).error.message
    assert client.run("1", frames={"x": "absent"}, timeout=T).status == "invalid"


def test_an_id_runs_once_and_a_different_job_cannot_pass_for_it(client, served):
    params = {"long name": [1.5, -300, 2**63, None, b"x", {"b": 1, "aa": "é"}], "z": {1: 2}}
    first = client.run("np.random.rand()", id="one", params=params, timeout=T)
    again = client.run("np.random.rand()", id="one", params=dict(reversed(params.items())), timeout=T)
    other = client.run("2", id="one", timeout=T)
    assert first.ok and first.value == again.value == client.result("one").value
    assert other.status == "invalid" and "different job" in other.error.message
    assert not served.redis.exists(served.key(f"reply:{client.run_name}:0"))


def test_threads_on_one_iteration_each_get_their_own_reply(client):
    with ThreadPoolExecutor(12) as pool:
        assert list(pool.map(lambda n: client.run(str(n), timeout=T).value, range(36))) == list(range(36))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_forked_processes_on_one_iteration_each_get_their_own_reply(client):
    def child(number):
        assert [client.run(str(number), timeout=T).value for _ in range(3)] == [number] * 3

    assert client.run("0", timeout=T).ok
    processes = [multiprocessing.get_context("fork").Process(target=child, args=(n,)) for n in range(3)]
    for process in processes:
        process.start()
    child(9)
    for process in processes:
        process.join(T)
        assert process.exitcode == 0


def test_many_tasks_share_a_few_connections(served):
    async def main():
        before = served.redis.info("clients")["connected_clients"]
        async with paddock.connect_async(served.url, queue=served.name) as client:
            replies = await asyncio.gather(*(client.run(str(n), timeout=T) for n in range(60)))
            assert served.redis.info("clients")["connected_clients"] - before <= 20
        return [reply.value for reply in replies]

    served.run("1")  # the worker has opened its own connections
    assert asyncio.run(main()) == list(range(60))


def test_asyncio_has_the_same_calls_and_survives_a_new_loop(served):
    def public(kind):
        return {name for name in dir(kind) if not name.startswith("_") and callable(getattr(kind, name))}

    async def main(iteration):
        await client
        await client.put_frame("client-async", pd.Series([1, 2]))
        for n in (1, 2):
            await client.submit(f"x.sum() * {n}", frames={"x": "client-async"}, iteration=iteration)
        assert sorted([reply.value async for reply in client.replies(None, iteration, timeout=T)]) == [3, 6]
        assert (await client.sweep("params['a']", {"a": [1, 2]}, timeout=T)).values == [1, 2]
        await client.close()

    assert public(paddock.Client) == public(paddock.AsyncClient)
    client = paddock.connect_async(served.url, queue=served.name)
    asyncio.run(main(0))
    asyncio.run(main(1))


def test_map_keeps_order_and_tells_progress(client):
    steps = []
    each = ({"a": n} for n in range(5))
    replies = client.map(
        "params['a'] + params['b']",
        each,
        params={"b": 10},
        progress=lambda *step: steps.append(step),
        timeout=T,
    )
    assert replies.values == [10, 11, 12, 13, 14]
    assert steps == sorted(steps) and (steps[0], steps[-1]) == ((0, 5), (5, 5))
    assert [reply.status for reply in client.map(["1", "1/0"], timeout=T)] == ["ok", "error"]
    assert client.map([]) == []


def test_a_map_with_an_id_does_not_run_twice(client):
    first, again = (client.map("np.random.rand()", [{}, {}], id="batch", timeout=T) for _ in range(2))
    assert first.values == again.values and first.values[0] != first.values[1]


def test_a_sweep_makes_a_table_and_shows_failed_points(client, capsys):
    code = "{'ratio': params['a'] / params['b'], 'a': 0}"
    table = client.sweep(code, {"a": np.array([2, 4]), "b": [0, 2]}, progress=True, timeout=T).table()
    assert list(table) == ["a", "b", "status", "ratio", "value.a", "error"]
    assert table["status"].tolist() == ["error", "ok", "error", "ok"]
    assert table.sort_values("ratio", ascending=False).iloc[0][["a", "b", "ratio"]].tolist() == [4, 2, 2]
    assert table["error"][0].startswith("ZeroDivisionError")
    assert "4/4 jobs" in capsys.readouterr().err
    with pytest.raises(TypeError, match="list of values"):
        client.sweep(code, {"a": "12"})


def test_replies_takes_an_iterations_replies_whoever_sent_the_jobs(client, served):
    for n in range(3):
        client.submit("params['n']", params={"n": n}, iteration=1)
        served.submit(str(n), run=client.run_name, iteration=2)
    assert sorted((r.params["n"], r.value) for r in client.replies(iteration=1, timeout=T)) == [
        (0, 0),
        (1, 1),
        (2, 2),
    ]
    assert sorted(r.value for r in client.replies(client.run_name, 2, count=3, timeout=T)) == [0, 1, 2]
    assert list(client.replies(iteration=2)) == []
    with pytest.raises(paddock.Timeout):
        next(client.replies(iteration=2, count=1, timeout=0.05))


def test_replies_finds_one_that_another_reader_popped_and_drops_repeats(client, served):
    job = client.submit("1")
    packed = served.raw_reply({"run": job.run, "iteration": 0})
    assert [reply.id for reply in client.replies(timeout=T)] == [job.id]
    served.redis.rpush(served.key(f"reply:{job.run}:0"), packed, packed)
    assert [reply.id for reply in client.replies()] == [job.id]


def test_an_abandoned_iterator_drops_nothing(client, served):
    for n in range(3):
        client.submit(str(n))
    for _ in range(3):
        served.raw_reply({"run": client.run_name, "iteration": 0})
    first = next(client.replies(timeout=T))
    assert sorted(reply.value for reply in [first, *client.replies(timeout=T)]) == [0, 1, 2]


def test_an_expired_reply_is_said_to_be_gone(client, served):
    job = client.submit("1", ttl_s=60)
    client.wait(job, timeout=T)
    served.redis.delete(served.key(f"result:{job.name}"))
    assert client.result(job) is None
    with pytest.raises(paddock.NotFound, match="expired"):
        client.wait(job, timeout=T)


def test_a_timeout_loses_nothing_and_cancel_ends_the_job(client):
    with pytest.raises(paddock.Timeout, match="no reply within 0.2 s") as caught:
        client.run(SPIN, timeout=0.2)
    assert not isinstance(caught.value, paddock.NoWorker)
    (job,) = caught.value.jobs
    assert client.result(job) is None
    report = client.cancel(job)
    assert report.cancelled or report.unread
    assert client.wait(job, timeout=T).status == "cancelled"


def test_a_cancelled_task_loses_nothing(served):
    async def parked(client, count):
        def reached():
            return (mailbox := client._receiver._mailbox) and len(mailbox._parked) == count

        await asyncio.to_thread(wait_for, reached, f"{count} tasks to wait on the mailbox")

    async def main():
        async with paddock.connect_async(served.url, queue=served.name) as client:
            job = await client.submit(SPIN)
            listener = asyncio.create_task(client.wait(job))
            await parked(client, 1)
            follower = asyncio.create_task(client.wait(job.id, timeout=T))
            await parked(client, 2)
            listener.cancel()
            await client.cancel(run=client.run_name)
            return (await follower).status, (await client.wait(job, timeout=T)).status

    assert asyncio.run(main()) == ("cancelled", "cancelled")


def test_a_whole_run_is_cancelled(client):
    jobs = [client.submit(SPIN) for _ in range(300)]
    client.cancel(run=client.run_name)
    assert {reply.status for reply in client.wait_all(jobs, timeout=T)} == {"cancelled"}


@pytest.mark.filterwarnings("ignore::paddock.NoWorkerWarning")
def test_waiting_with_no_worker_says_so_and_the_jobs_run_later(queue, monkeypatch):
    monkeypatch.setattr("paddock.waiting._WARN_AFTER_S", 0)
    with paddock.connect(queue.url, queue=queue.name, patience=0.5) as client:
        assert client.workers() == 0
        with pytest.raises(paddock.NoWorker, match=queue.name) as caught:
            client.map(["1", "2"])
        with pytest.raises(paddock.NoWorker):
            client.wait(caught.value.jobs[0], timeout=0)
    with paddock.connect(queue.url, queue=queue.name, patience=None) as client, ThreadPoolExecutor() as pool:
        with pytest.warns(paddock.NoWorkerWarning, match=queue.name) as warned:
            waiting = pool.submit(client.wait_all, caught.value.jobs, timeout=T)
            wait_for(lambda: any(each.category is paddock.NoWorkerWarning for each in warned), "the warning")
        with Worker(queue):
            assert waiting.result(T).values == [1, 2]
            assert client.workers() == 1


def test_dead_letters_are_listed_shown_replayed_and_purged(client):
    run = client.run_name
    big = client.run("len(bytearray(100 << 20))", limits={"memory_mb": 50}, timeout=T)
    for _ in range(2):
        client.run("1/0", dead_letter="all", timeout=T)
    first_page = client.dead_letters(run=run, limit=2)
    assert [letter.status for letter in first_page] == ["error", "error"]
    assert [letter.id for letter in client.dead_letters(run=run, after=first_page[-1])] == [big.id]
    assert client.dead_letters(run=run, older_than=3600) == []

    letter = client.dead_letter(big.id)
    assert (letter.reply.status, len(letter.history)) == ("limit", 1)
    assert msgpack.unpackb(letter.message)["limits"] == {"memory_mb": 50}
    with pytest.raises(ValueError, match="no limit 'memory'"):
        client.replay(letter, limits={"memory": 1})
    with pytest.raises(paddock.Error, match="allows at most"):
        client.replay(letter, limits={"memory_mb": 10**6})
    replayed = client.wait(client.replay(big, limits={"memory_mb": 500}), timeout=T)
    assert (replayed.value, replayed.attempt, replayed.replay) == (100 << 20, 2, 1)
    with pytest.raises(paddock.NotFound):
        client.replay(big)

    assert client.purge(client.dead_letters(run=run, status="error")) == 2
    assert client.dead_letters(run=run) == []


def test_a_large_table_comes_whole_beside_large_printed_text(client):
    code = "print('p' * 400_000)\npd.DataFrame({'x': np.arange(500_000.0), 'name': 'n'})"
    reply = client.run(code, timeout=T)
    assert reply.stdout == "p" * 400_000 + "\n"
    assert (reply.value["x"].sum(), set(reply.value["name"])) == (499_999 * 250_000, {"n"})
    assert reply.value["x"].to_numpy().flags.aligned
    reply.value.loc[0, "x"] = -1.0
    assert client.result(reply.id).value.loc[0, "x"] == 0
