"""Workers, the command line and the Python client on each kind of real deployment."""

import asyncio
import contextlib
import itertools
import json
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pandas as pd
import pytest
import redis

import paddock
from harness import Proxy, Queue, RedisServer, Worker, acl, cli, free_port, wait_for
from harness.deployments import Certificates, Cluster, Sentinels, is_primary, wait_in_step
from harness.machine import PATIENCE_S as T
from harness.machine import freeze, thaw

SECRET = "s3cret"
PASSWORD = f"{SECRET}/?#@&%: é"
QUOTED = quote(PASSWORD, safe="")
QUICK = ("--lease", 3)

pytestmark = pytest.mark.filterwarnings("ignore::paddock.NoWorkerWarning")


def connect(queue):
    return paddock.connect(queue.url, queue=queue.name)


def succeeds(done):
    assert done.returncode == 0, done.stderr
    return done.stdout


def check_all_clients(queue):
    """Megabytes go each way, through the blocking client, asyncio and the command line."""
    frame = pd.Series(np.arange(300_000.0))

    async def through_asyncio():
        async with paddock.connect_async(queue.url, queue=queue.name) as client:
            params = {"padding": bytes(7 << 20)}  # more than a socket takes in one write
            return await client.run("x * 2", frames={"x": "ramp"}, params=params, timeout=T)

    with connect(queue) as client:
        client.put_frame("ramp", frame)
        assert client.run("x.sum()", frames={"x": "ramp"}, timeout=T).value == frame.sum()
    assert asyncio.run(through_asyncio()).value.equals(frame * 2)
    assert json.loads(succeeds(queue.cli("run", "-", "--json", input="6 * 7")))["value"] == 42


def check_refused(url, *reasons):
    """Each client fails at once, with one of these reasons and no secret."""

    async def through_asyncio():
        await paddock.connect_async(url)

    done = cli("status", "--redis", url)
    assert done.returncode == 3
    messages = [done.stderr]
    for attempt in (lambda: paddock.connect(url), lambda: asyncio.run(through_asyncio())):
        with pytest.raises(paddock.Unavailable) as caught:
            attempt()
        messages.append(str(caught.value))
    for message in messages:
        assert any(reason in message for reason in reasons) and SECRET not in message, message


def test_a_password_and_a_database_over_a_unix_socket(tmp_path):
    (tmp_path / "password").write_text(PASSWORD + "\n")
    with RedisServer(password=PASSWORD) as server:
        queue = Queue(server, url=f"{server.url}?db=3&password_file={tmp_path}/password")
        with Worker(queue):
            check_all_clients(queue)
        assert list(server.client.info("keyspace")) == ["db3"]
        check_refused(server.url, "needs a password")
        check_refused(f"{server.url}?password={SECRET}", "refused the user name or the password")
        check_refused(f"{server.url}?password={QUOTED}&db=99", "out of range")


def test_a_worker_waits_for_redis_and_shows_its_password_nowhere():
    port = free_port()
    with RedisServer(port=port, password=PASSWORD, start=False) as server:
        queue = Queue(server, url=f"redis://:{QUOTED}@127.0.0.1:{port}")
        with Worker(queue, "--redis", queue.url, "--log-level", "debug", wait=False) as worker:
            worker.wait_for_log("Connection refused")
            server.start()
            replies = [queue.run("1"), queue.run("1", frames={"x": "absent"})]
            assert [reply["status"] for reply in replies] == ["ok", "invalid"]
            shown = [worker.log(), Path(f"/proc/{worker.pid}/cmdline").read_text(), repr(replies)]
            shown.append(succeeds(queue.cli("status", "--json")))
            for pid, part in itertools.product(worker.children(), ("cmdline", "environ")):
                with contextlib.suppress(OSError):  # a cell may have ended
                    shown.append(Path(f"/proc/{pid}/{part}").read_text(errors="replace"))
            with connect(queue) as client:
                shown += [repr(client), client.url]
        assert f"127.0.0.1:{port}" in shown[0] and f"127.0.0.1:{port}" in shown[1]
        assert not [text for text in shown if SECRET in text]


def test_a_server_that_echoes_an_unknown_login_command_does_not_leak_the_password():
    with RedisServer("--rename-command", "HELLO", "", "--rename-command", "AUTH", "") as server:
        check_refused(f"{server.url}?password={SECRET}", "unknown command")


def test_a_replica_is_refused():
    port = free_port()
    with RedisServer(port=port), RedisServer("--replicaof", "127.0.0.1", port) as replica:
        check_refused(replica.url, "it is a replica", "LOADING")


def test_ipv6():
    port = free_port()
    with RedisServer("--bind", "-::1", port=port) as server:
        try:
            redis.Redis("::1", port).ping()
        except redis.ConnectionError:
            pytest.skip("this host has no IPv6 loopback")
        queue = Queue(server, url=f"redis://[::1]:{port}")
        with connect(queue) as client:
            client.submit("1")
        assert json.loads(succeeds(queue.cli("status", "--json")))["unread"] == 1


@pytest.mark.parametrize("user", ["worker", "client"])
def test_the_documented_acl_has_what_the_scripts_need_and_nothing_unused(user):
    allowed = {rule[1:] for rule in acl.documented_users()[user] if rule.startswith("+")}
    assert acl.script_commands(user) - allowed == set()
    assert allowed - acl.script_commands(user) - acl.direct_commands() == set()


def test_the_documented_acl_is_enough():
    with RedisServer(password=SECRET) as server:
        for user in ("worker", "client", "orchestrator"):
            server.client.execute_command("ACL", "SETUSER", user, *acl.documented_users()[user])
        worker, queue = (
            Queue(server, "default", f"unix://{user}:PASSWORD@{server.socket}")
            for user in ("worker", "client")
        )
        orchestrator = Queue(server, "default")
        orchestrator.redis = redis.Redis(
            unix_socket_path=str(server.socket), username="orchestrator", password="PASSWORD"
        )
        with Worker(worker), connect(queue) as client:
            check_all_clients(queue)
            assert len(orchestrator.run("'x' * 400_000")["value"]) == 400_000
            assert client.run("pd.Series([1])", keep="kept", id="a", timeout=T).kept
            assert client.run("2", id="a", timeout=T).status == "invalid"
            client.submit("import socket", dead_letter="all")
            (rejected,) = client.replies(timeout=T)
            assert client.wait(client.replay(client.dead_letter(rejected)), timeout=T).replay == 1
            spinning = client.submit("while True: pass")
            succeeds(queue.cli("cancel", "--run", client.run_name))
            assert client.wait(spinning, timeout=T).status == "cancelled"
            for words in (
                "status",
                "events",
                "dlq list",
                f"dlq show {rejected.id}",
                "frame ls",
                "frame rm ramp",
            ):
                succeeds(queue.cli(*words.split()))
            assert client.purge(client.dead_letters()) == 2
        # The first is the worker's optional check of Redis's settings. The second is redis-py naming itself.
        assert {entry["object"] for entry in server.client.acl_log(100)} <= {"info", "client|setinfo"}
        check_refused(f"unix://orchestrator:PASSWORD@{server.socket}", "NOPERM")


def test_tls_checks_both_ends(tmp_path):
    ours, strangers = Certificates(tmp_path / "ours"), Certificates(tmp_path / "strangers")
    port = free_port()
    with RedisServer(*ours.settings(port, "DNS:localhost")) as server:
        queue = Queue(server, url=f"rediss://localhost:{port}?{ours.query()}")
        with Worker(queue):
            check_all_clients(queue)
            server.client.client_kill_filter(_type="normal")
            assert queue.run("1")["status"] == "ok"
        check_refused(f"rediss://127.0.0.1:{port}?{ours.query()}", "IP address mismatch")
        check_refused(f"rediss://localhost:{port}?{strangers.query()}", "certificate")
        check_refused(f"rediss://localhost:{port}", "certificate")
        check_refused(f"rediss://localhost:{port}?ssl_ca_certs={ours.authority}", "want a client certificate")
        check_refused(f"redis://localhost:{port}", "use rediss://")
    with RedisServer(*ours.settings(port, "DNS:other.test")):
        check_refused(f"rediss://localhost:{port}?{ours.query()}", "ostname mismatch")


def test_a_worker_consumes_again_after_a_silent_partition(server):
    queue = Queue(server)
    with Proxy(server) as proxy, Worker(Queue(server, queue.name, proxy.url), *QUICK) as worker:
        assert queue.run("1")["status"] == "ok"
        proxy.silence()
        jobs = [queue.submit(str(n)) for n in range(3)]
        worker.wait_for_log("fell silent")
        proxy.restore()
        assert [queue.reply(job)["value"] for job in jobs] == [0, 1, 2]


def test_sentinel_replaces_a_dead_primary_and_lost_jobs_are_sent_again():
    with Sentinels(SECRET, SECRET + "2") as sentinels, ThreadPoolExecutor() as pool:
        queue = Queue(sentinels.primary, url=sentinels.url)
        check_refused(queue.url.replace("/main", "/other"), "no service called 'other'")
        check_refused(f"redis://:{SECRET}2@127.0.0.1:{sentinels.sentinels[0].port}", "it is a Sentinel")
        with Worker(queue, *QUICK) as worker, connect(queue) as client:
            assert client.run("0", timeout=T).ok
            # These jobs reach only the old primary.
            freeze(worker.pid)
            sentinels.replica.client.config_set("masterauth", "wrong")
            sentinels.primary.client.client_kill_filter(_type="slave")
            jobs = [client.submit(str(n)) for n in range(5)]
            waiting = pool.submit(client.wait_all, jobs, timeout=T)
            sentinels.kill_primary()
            thaw(worker.pid)
            assert waiting.result(T).values == list(range(5))
            assert is_primary(sentinels.replica)
            sentinels.sentinels[0].kill()
            check_all_clients(queue)
            assert SECRET not in worker.log()


def test_sentinel_over_tls_moves_everyone_off_a_primary_that_is_still_up(tmp_path):
    with Sentinels(SECRET, SECRET + "2", Certificates(tmp_path)) as sentinels:
        sentinels.sentinels.pop().kill()
        queue = Queue(sentinels.replica, url=sentinels.url)
        with Worker(queue, *QUICK) as worker, connect(queue) as client:
            assert client.run("0", timeout=T).ok
            # Sentinel now cannot demote the old primary, so only its word can make anyone leave.
            sentinels.primary.client.execute_command("ACL", "SETUSER", "default", "-slaveof", "-replicaof")
            sentinels.fail_over(sentinels.sentinels[0])
            worker.wait_for_log("Sentinel has named another primary")
            assert queue.run("1")["value"] == 1
            reply = client.run("2", timeout=T)
            assert queue.redis.exists(queue.key(f"result:{reply.run}:{reply.id}"))
            assert is_primary(sentinels.primary)


def test_a_cluster_loses_the_only_node_in_the_url_and_then_moves_the_slot():
    with Cluster("research") as cluster, ThreadPoolExecutor() as pool:
        queue = Queue(cluster.holder, "research")
        redirected = Queue(cluster.others[0], "research")
        with Worker(queue, *QUICK), connect(queue) as client:
            check_all_clients(redirected)
            wait_in_step(cluster.holder, cluster.replica)
            with cluster.losing_holder():
                assert client.map(["1", "len(x)"], frames={"x": "ramp"}, timeout=T).values == [1, 300_000]
            assert is_primary(cluster.replica)

            with cluster.moving_slot(cluster.replica, cluster.others[1]):
                waiting = pool.submit(client.map, "params['n']", [{"n": n} for n in range(10)], timeout=T)
                wait_for(lambda: "errorstat_ASK" in cluster.replica.client.info("errorstats"), "an ASK")
            assert waiting.result(T).values == list(range(10))
            check_all_clients(
                Queue(cluster.holder, "research", f"{queue.url},127.0.0.1:{cluster.replica.port}")
            )


def test_valkey():
    with RedisServer(server="valkey-server", port=free_port()) as server:
        assert "valkey_version" in server.client.info("server")
        queue = Queue(server)
        with Worker(queue):
            check_all_clients(queue)


def check_unfit(server, url, reason):
    """A worker exits instead of waiting, and the senders fail as for any Redis that they cannot use."""
    with Worker(Queue(server, url=url), wait=False) as worker:
        assert worker.process.wait(T) == 3
        assert reason in worker.log()
        worker.kill()
    check_refused(url, reason)


@pytest.mark.parametrize("command", ["EVAL", "HELLO"])
def test_a_server_that_lacks_a_command_is_refused_at_start_up(command):
    with RedisServer("--rename-command", command, "") as server:
        check_unfit(server, server.url, "unknown command")


def test_an_old_server_is_refused_at_start_up(server):
    version = server.client.info("server")["redis_version"].encode()
    with Proxy(server) as proxy:
        proxy.rewrite_answers(version, b"6" + version[1:])
        check_unfit(server, proxy.url, "needs Redis 7.0 or later")


def test_a_server_that_forbids_undeclared_keys_is_refused_at_start_up(server):
    with Proxy(server) as proxy:
        # The trial script's answer becomes the error that Dragonfly documents.
        proxy.rewrite_answers(b"$2\r\n\xa1\x01", b"-ERR script tried accessing undeclared key")
        check_unfit(server, proxy.url, "script tried accessing undeclared key")


def test_a_worker_waits_for_a_server_that_has_too_many_clients():
    with RedisServer("--maxclients", 1, port=free_port()) as server:
        queue = Queue(server)
        with Worker(queue, wait=False) as worker:
            worker.wait_for_log("redis.unreachable")
            server.client.config_set("maxclients", 100)
            assert queue.run("1")["value"] == 1


def test_everyone_waits_while_valkey_moves_the_slot():
    with Cluster("research", "valkey-server") as cluster, ThreadPoolExecutor() as pool:
        queue = Queue(cluster.holder, "research")
        with Worker(queue, *QUICK) as worker, connect(queue) as client:
            assert client.run("0", timeout=T).ok
            with cluster.moving_slot(cluster.holder, cluster.others[0]):
                started = time.monotonic()
                with pytest.raises(paddock.Unavailable, match="slot is being moved"):
                    paddock.connect(queue.url, queue=queue.name, patience=0.3)
                assert time.monotonic() - started >= 0.3
                running = pool.submit(client.run, "6 * 7", timeout=T)
                asking = pool.submit(queue.cli, "status")
                worker.wait_for_log("slot is being moved")
            assert running.result(T).value == 42
            succeeds(asking.result(T))
