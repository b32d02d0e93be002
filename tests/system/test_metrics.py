"""`paddock worker --http`: metrics and health checks."""

import os
import re
import socket
from pathlib import Path

import pandas as pd
import pytest

from harness import ROOT, Queue, RedisServer, Worker, wait_for
from harness.operations import FOREVER, cancel, wait_until
from harness.web import Dashboard, Metrics, fetch

ANY_PORT = ("--http", "127.0.0.1:0")
ROUNDING_S = 1e-6  # of a reply's usage


def url_of(worker):
    worker.wait_for_log("http.listening")
    return re.search(r"http://\S+/(?=metrics)", worker.log())[0]


def readiness(url):
    answer = fetch(url + "readyz")
    return answer.status, answer.body.decode().strip()


@pytest.fixture(scope="module")
def watched(server):
    queue = Queue(server)
    with Worker(queue, *ANY_PORT, "--lease", 3, slots=1) as queue.worker:
        queue.http = url_of(queue.worker)
        yield queue


def growth(before, after, name, **labels):
    return after(name, **labels) - sum(sample.value for sample in before.all(name, **labels))


def test_jobs_are_counted_by_status_and_events_by_layer_and_rule(watched):
    before = Metrics(watched.http)
    replies = [watched.run(code) for code in ("1", "2", "1 / 0", "import os\nimport sys")]
    replies.append(watched.run(FOREVER, limits={"wall_s": 0.3}))
    after = Metrics(watched.http)

    counts = {"ok": 2, "error": 1, "rejected": 1, "limit": 1, "crashed": 0}
    assert {status: growth(before, after, "jobs_total", status=status) for status in counts} == counts
    assert growth(before, after, "events_total", layer="scan", rule=replies[3]["events"][0]["rule"]) == 2
    assert growth(before, after, "events_total", layer="resource", rule="wall") == 1
    for name, field in ("job_queue_seconds", "queue_ms"), ("job_run_seconds", "run_ms"):
        seconds = [reply["usage"][field] / 1000 for reply in replies]
        assert growth(before, after, f"{name}_count") == 5
        assert growth(before, after, f"{name}_sum") == pytest.approx(sum(seconds), abs=5 * ROUNDING_S)
        bounds = [bucket.labels["le"] for bucket in after.all(f"{name}_bucket")]
        assert bounds[-1] == "+Inf"
        for le in bounds:
            least, most = (
                sum(s + slack <= float(le) for s in seconds) for slack in (ROUNDING_S, -ROUNDING_S)
            )
            assert least <= growth(before, after, f"{name}_bucket", le=le) <= most


def test_depth_slots_and_dead_letters(watched):
    letters = watched.redis.zcard(watched.key("dead"))
    for _ in range(4):
        watched.submit(FOREVER, run="backlog")
    watched.push(b"not msgpack")

    def settled():
        metrics = Metrics(watched.http)
        names = ("queue_depth", "queue_running", "queue_dead_letters", "slots_busy", "slots")
        return [*map(metrics, names)] == [3, 1, letters + 1, 1, 1] and metrics(
            "queue_oldest_wait_seconds"
        ) > 0

    wait_for(settled, "the metrics to show the backlog")
    cancel(watched, "backlog")
    wait_for(lambda: Metrics(watched.http)("slots_busy") == 0, "the slot to be free")


def test_the_cache(watched):
    watched.put_frame("prices", pd.DataFrame({"close": [1.0] * 10_000}))
    for _ in range(2):
        assert watched.value("len(prices)", frames={"prices": "prices"}) == 10_000
    metrics = Metrics(watched.http)
    assert (metrics("cache_entries"), metrics("cache_fills_total")) == (1, 1)
    assert metrics("cache_hits_total") >= 1
    assert 80_000 <= metrics("cache_bytes") < metrics("cache_cap_bytes")


def test_the_manual_lists_every_metric_and_no_other(watched):
    watched.redis.config_set("maxmemory", "1000gb")
    try:
        wait_for(lambda: b"redis_max_bytes" in fetch(watched.http + "metrics").body, "the next heartbeat")
        with Dashboard(watched) as dashboard:
            scrapes = Metrics(watched.http), Metrics(dashboard.url)
    finally:
        watched.redis.config_set("maxmemory", 0)
    served = set()
    for scrape in scrapes:
        series = [(sample.name, *sample.labels.items()) for sample in scrape.samples]
        assert len(series) == len(set(series))
        assert {sample.labels["queue"] for sample in scrape.samples} == {watched.name}
        served |= {(f.name + ("_total" if f.type == "counter" else ""), f.type) for f in scrape.families}
    manual = (ROOT / "docs/operations.md").read_text()
    assert served == set(re.findall(r"^\| `(paddock_\w+)` \| (\w+) \|", manual, re.M))


def test_the_manual_lists_every_setting(watched):
    manual = (ROOT / "docs/operations.md").read_text() + (ROOT / "docs/dashboard.md").read_text()
    rows = re.findall(r"^\| `--([a-z-]+)[^`]*` \| `(PADDOCK_\w+)` \| `([a-z-]+)` \|", manual, re.M)
    helps = watched.cli("worker", "--help").stdout + watched.cli("dashboard", "--help").stdout
    assert {flag for flag, _, _ in rows} == set(re.findall(r"^  --([a-z-]+)(?: \S+)? \*", helps, re.M))
    assert all(key == flag and variable[8:] == flag.upper().replace("-", "_") for flag, variable, key in rows)


def test_other_requests_disturb_no_job(watched):
    assert fetch(watched.http + "nothing").status == 404
    assert fetch(watched.http + "metrics", "POST", body=b"x" * 100_000).status == 405
    assert fetch(watched.http + "healthz", "HEAD")[::2] == (200, b"")
    address = ("127.0.0.1", int(watched.http.rstrip("/").rpartition(":")[2]))
    with socket.create_connection(address, 60) as stalled, socket.create_connection(address, 60) as garbled:
        stalled.sendall(b"GET /metrics HT")
        garbled.sendall(b"\xff\xfe nonsense\r\n\r\n")
        assert watched.value("6 * 7") == 42
        assert readiness(watched.http) == (200, "ready")


def test_no_child_holds_the_listener(watched):
    port = int(watched.http.rstrip("/").rpartition(":")[2])

    def listeners():
        """The kernel may skip or repeat a row while other sockets come and go."""
        rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()]
        return {f"socket:[{row[9]}]" for row in rows if row[1] == f"0100007F:{port:04X}" and row[3] == "0A"}

    (listener,) = wait_for(listeners, "the listener's row")

    def holds(pid):
        try:
            return any(os.path.realpath(fd).endswith(listener) for fd in Path(f"/proc/{pid}/fd").glob("*"))
        except OSError:  # it has just exited
            return False

    assert holds(watched.worker.pid)
    assert not any(map(holds, watched.worker.children()))


def test_readiness_follows_redis_and_draining():
    with RedisServer(start=False) as server:
        queue = Queue(server)
        with Worker(queue, slots=1, wait=False, env={"PADDOCK_HTTP": "127.0.0.1:0"}) as worker:
            url = url_of(worker)
            assert readiness(url) == (503, "not connected to Redis")
            assert fetch(url + "healthz").status == 200
            server.start()
            wait_for(lambda: readiness(url) == (200, "ready"), "readiness")
            server.kill()
            wait_for(lambda: readiness(url) == (503, "not connected to Redis"), "the outage to show")
            server.start()
            queue.submit(FOREVER)
            wait_until(queue, running=1)
            wait_for(lambda: re.search(rb"slots_busy\S+ 1", fetch(url + "metrics").body), "the job to start")
            worker.process.terminate()
            wait_for(lambda: readiness(url) == (503, "draining"), "draining to show")
            assert fetch(url + "healthz").status == 200


def test_no_stale_depth_is_given_without_redis():
    with RedisServer(start=False) as server, Worker(Queue(server), *ANY_PORT, wait=False) as worker:
        metrics = Metrics(url_of(worker))
        worker.kill()
    assert (metrics("redis_up"), metrics("ready"), metrics.all("queue_depth")) == (0, 0, [])


@pytest.mark.parametrize(
    "address", ["9100", ":9100", "127.0.0.1", "127.0.0.1:70000", "127.0.0.1:x", "::1:9100"]
)
def test_a_wrong_address_is_refused(queue, address):
    done = queue.cli("worker", "--http", address)
    assert done.returncode == 2 and "must be ADDR:PORT" in done.stderr


@pytest.mark.parametrize("command", ["worker", "dashboard"])
def test_a_port_in_use_is_named(queue, command):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        done = queue.cli(command, "--http", address)
    assert done.returncode == 2 and f"cannot listen on {address}: Address already in use" in done.stderr


def test_only_a_server_loads_the_http_library(watched):
    assert "libmicrohttpd" in Path(f"/proc/{watched.worker.pid}/maps").read_text()
    loaded = watched.cli("status", env={"LD_TRACE_LOADED_OBJECTS": "1"}).stdout
    assert "libhiredis" in loaded and "libmicrohttpd" not in loaded and "libgnutls" not in loaded
