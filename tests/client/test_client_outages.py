"""The Python client while its connection, or Redis, comes and goes."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

import paddock
from harness import Proxy, Queue, RedisServer, Worker, wait_for
from harness.machine import PATIENCE_S as T
from harness.operations import GATED, gates

RANDOM = "np.random.rand()"


@pytest.mark.parametrize("marker", [b"LPUSH", b"BLMPOP", b"reply:"])
def test_a_lost_answer_loses_no_reply_and_runs_nothing_twice(served, server, marker):
    def is_listening():
        return any(each["cmd"] == "blmpop" and "b" in each["flags"] for each in server.client.client_list())

    with (
        Proxy(server) as proxy,
        paddock.connect(proxy.url, queue=served.name) as client,
        ThreadPoolExecutor() as pool,
    ):
        proxy.lose_answer_to(marker)
        running = pool.submit(client.run, GATED + RANDOM, timeout=T)
        (gate,) = gates(served.worker)
        # A client that finds the reply at its first look sends no BLMPOP.
        wait_for(lambda: proxy.lost_answers or is_listening(), "the client to listen for the job's end")
        gate.unlink()
        reply = running.result(T)
        assert client.run("1", timeout=T).ok  # any repeat has been read by now
        assert proxy.lost_answers == 1
        assert (reply.attempt, reply.value) == (1, client.result(reply.id).value)
        assert list(client.replies()) == []


def test_an_iterator_keeps_a_reply_whose_removal_went_unanswered(served, server):
    with Proxy(server) as proxy, paddock.connect(proxy.url, queue=served.name) as client:
        served.submit("5", run=client.run_name, iteration=0)
        proxy.lose_answer_to(b"$4\r\nLREM")
        assert [reply.value for reply in client.replies(count=1, timeout=T)] == [5]
        assert proxy.lost_answers == 1


def test_a_silent_connection_is_replaced(served, server, monkeypatch):
    async def main(proxy):
        async with paddock.connect_async(proxy.url, queue=served.name) as tasks:
            with paddock.connect(proxy.url, queue=served.name) as threads:
                # Only now, since a client's first connection gets no second try. The next ones are impatient.
                monkeypatch.setattr("paddock.runtime.SILENCE_S", 1.5)
                monkeypatch.setattr("paddock.runtime.Threads.socket_timeout", 1.5)
                proxy.cut()
                assert await tasks.workers() == threads.workers() == 1
                proxy.silence()
                proxy.restore()
                both = tasks.run("1", timeout=T), asyncio.to_thread(threads.run, "2", timeout=T)
                return [reply.value for reply in await asyncio.gather(*both)]

    with Proxy(server) as proxy:
        assert asyncio.run(main(proxy)) == [1, 2]


def test_jobs_that_redis_forgot_are_sent_again():
    with RedisServer() as server, ThreadPoolExecutor() as pool:
        queue = Queue(server)
        with paddock.connect(queue.url, queue=queue.name) as client, pytest.MonkeyPatch.context() as patch:
            patch.setattr("paddock.waiting._WARN_AFTER_S", T)
            waiting = pool.submit(client.run, "1", timeout=T)
            job = client.submit("2", iteration=1)
            client.submit("3", iteration=2)
            wait_for(lambda: queue.redis.llen(queue.key("in")) == 3)
            server.kill()
            server.start()
            with Worker(queue):
                assert waiting.result(T).value == 1
                assert client.wait(job, timeout=T).value == 2
                assert [reply.value for reply in client.replies(iteration=2, timeout=T)] == [3]


def test_an_outage_that_outlasts_the_patience_raises_with_the_jobs():
    with RedisServer() as server:
        with paddock.connect(server.url, patience=0.2) as client:
            server.kill()
            with pytest.raises(paddock.Unavailable, match=str(server.socket)) as caught:
                client.submit("1")
            server.start()
            with pytest.raises(paddock.NoWorker):
                client.wait_all(caught.value.jobs, timeout=0)
            assert server.client.llen("paddock:{default}:in") == 1
        with paddock.connect(server.url, patience=None) as client:
            server.kill()
            with pytest.raises(paddock.Unavailable):
                client.run("1", timeout=0.1)
        with pytest.raises(paddock.Unavailable):  # at once, whatever the patience
            paddock.connect(server.url, patience=None)
