"""`paddock dashboard` as an HTTP client sees it: its data, and whom it refuses."""

import secrets
from pathlib import Path
from urllib.parse import urlencode, urlsplit

import msgpack
import pytest

from harness import Queue, RedisServer, release
from harness.operations import FOREVER, cancel, dead_letters, wait_until
from harness.web import Dashboard, Metrics

OVERVIEW = "api/overview?letters=50"
OURS = {"X-Paddock": "1"}
TOKEN = secrets.token_hex(16)
PNG = b"\x89PNG\r\n\x1a\n"


@pytest.fixture(scope="module")
def dashboard(served):
    with Dashboard(served) as started:
        yield started


def query_of(dashboard, reply):
    (record,) = (job for job in dashboard.fetch(OVERVIEW).json()["recent"] if job["id"] == reply["id"])
    return urlencode({name: record[name] for name in ("run", "id", "mark")})


def view_of(dashboard, reply):
    return dashboard.fetch(f"api/job?{query_of(dashboard, reply)}").json()


def bury(queue, code="1 / 0", **fields):
    """The entry of a new dead letter, and its job."""
    job = queue.submit(code, id=secrets.token_hex(4), dead_letter="all", **fields)
    queue.reply(job)
    (letter,) = (letter for letter in dead_letters(queue) if letter["id"] == job["id"])
    return letter["entry"], job


def test_the_overview_gives_each_job_once(served, dashboard):
    served.run("1")
    mark = dashboard.fetch(OVERVIEW).json()["recent"][-1]["mark"]
    replies = [served.run(code) for code in ("2", "import os")]
    overview = dashboard.fetch(f"{OVERVIEW}&after={mark}").json()
    assert [(job["id"], job["status"], job["layers"]) for job in overview["recent"]] == [
        (replies[0]["id"], "ok", []),
        (replies[1]["id"], "rejected", ["scan"]),
    ]
    assert overview["status"]["slots"] == 2


def test_a_job_with_a_frame_for_a_value_and_odd_meta(served, dashboard):
    code = "print('é' * 200_000)\npd.DataFrame({'a': [1]})"
    reply = served.run(f"```python\n{code}\n```", meta={"bytes": b"\xff"})
    view = view_of(dashboard, reply)
    assert (view["code"].strip(), view["code_is_cut"]) == (code, False)
    assert view["reply"]["preview"] == reply["preview"]
    assert view["stdout"] == "é" * 16_384 + f"\n… and {400_001 - 32_768} bytes more"


def test_what_is_no_longer_kept_is_said_to_be(served, dashboard):
    code = "print('x' * 300_000)\n" + "# padding\n" * 30_000
    reply = served.run(code)
    served.redis.delete(*reply["more"])
    view = view_of(dashboard, reply)
    assert view["code"] == code and "deleted" in view["missing"]
    served.redis.delete(served.key(f"result:test:{reply['id']}"))
    view = view_of(dashboard, reply)
    assert (view["reply"], view["code"]) == (None, "")


def test_inputs_that_json_cannot_hold_are_described(served, dashboard):
    params = {
        "nan": float("nan"),
        "huge": 2**63,
        "keys": {1: "a", None: "b"},
        "time": msgpack.Timestamp(86400, 5),
        "bytes": b"\xff",
        "long": list(range(10_000)),
    }
    shown = view_of(dashboard, served.run("1", params=params))["inputs"]["params"]
    other = view_of(dashboard, served.run("1", params={"long": [*range(9_999), 10_000]}))["inputs"]["params"]
    assert shown.pop("long") != other["long"] and "29616 bytes" in other["long"]
    assert "1 bytes" in shown.pop("bytes")
    assert shown == {
        "nan": "nan",
        "huge": str(2**63),
        "keys": {"1": "a", "null": "b"},
        "time": "1970-01-02T00:00:00.000000005Z",
    }


def test_a_runs_rows_have_the_numbers_of_each_value(served, dashboard):
    values = {
        "3": {"value": 3},
        "{'a': 1.5, 'b': {'c': 2}, 'flag': True, 'nan': np.nan, 'list': [1]}": {"a": 1.5, "b.c": 2},
        "{5: 0.5, 10: 0.25}": {"5": 0.5, "10": 0.25},
        "pd.Series([1.0], pd.to_datetime(['2020']))": {},
        "1 / 0": {},
    }
    cursor = "0-0"
    for code, numbers in values.items():
        served.run(code, run="numbered")
        page = dashboard.fetch(f"api/run?run=numbered&after={cursor}").json()
        assert [row["numbers"] for row in page["jobs"]] == [numbers]
        cursor = page["cursor"]
    assert page["jobs"][0]["error"] == "ZeroDivisionError: division by zero"
    (listed,) = dashboard.fetch("api/runs?most=5&name=umbere").json()["runs"]
    assert (listed["run"], listed["jobs"]) == ("numbered", 5)


def test_jobs_that_the_release_ended(queue):
    with release.worker(queue), Dashboard(queue) as dashboard:
        queue.run("{'sharpe': 2}", id="same")
        queue.run("'another'", id="same")
        owner, refused = (
            dashboard.fetch(f"api/job?run=test&id=same&mark={job['mark']}").json()
            for job in dashboard.fetch(OVERVIEW).json()["recent"]
        )
        (row,) = dashboard.fetch("api/run?run=test").json()["jobs"]
        # The two may end in the same millisecond.
        first = dashboard.fetch(OVERVIEW).json()["recent"][0]
        assert queue.redis.hset(queue.key("dead:1"), "died_ms", first["ended_ms"]) == 0
        again = dashboard.fetch(f"api/job?run=test&id=same&mark={first['mark']}").json()
    assert (again["reply"]["status"], again["refused"]) == ("ok", False)
    assert (owner["code"], owner["reply"]["status"], owner["refused"]) == ("{'sharpe': 2}", "ok", False)
    assert (refused["code"], refused["reply"]["status"], refused["refused"]) == ("'another'", "invalid", True)
    assert (row["numbers"], row["recorded"]) == ({"sharpe": 2}, False)


def test_an_invalid_job_has_its_code_from_its_dead_letter(served, dashboard):
    reply = served.run("prices.mean()", frames={"prices": "absent"})
    assert view_of(dashboard, reply)["code"] == "prices.mean()"


@pytest.mark.parametrize("message", [b"", b"\xc1", b"\x81\xa4code\xa2\xff\xfe", b"\x91" * 100_000])
def test_a_broken_message_can_be_looked_at(served, dashboard, message):
    letters = served.redis.zcard(served.key("dead"))
    served.push(message)
    wait_until(served, dead_letters=letters + 1)
    letter = dashboard.fetch(OVERVIEW).json()["letters"][0]
    assert (letter["size"], letter["replayable"]) == (len(message), False)
    assert dashboard.fetch(f"api/job?entry={letter['entry']}").json()["reply"]["status"] == "invalid"


def test_only_images_are_served_whatever_their_names(served, dashboard):
    code = f"""
from pathlib import Path
Path('large & odd.html').write_bytes({PNG!r} + bytes(400_000))
Path('page.png').write_bytes(b'<script>alert(1)</script>')
Path('drawing.svg').write_bytes(b'<svg xmlns="http://www.w3.org/2000/svg"/>')
"""
    reply = served.run(code)
    assert len(reply["artifacts"]) == 3 and reply["more"]
    query = query_of(dashboard, reply)
    image = dashboard.fetch(f"api/image?{query}&{urlencode({'name': 'large & odd.html'})}")
    assert image.body == PNG + bytes(400_000)
    assert (image.headers["Content-Type"], image.headers["X-Content-Type-Options"]) == (
        "image/png",
        "nosniff",
    )
    for name in "page.png", "drawing.svg", "absent":
        assert dashboard.fetch(f"api/image?{query}&name={name}").status == 404


def test_replay_may_change_a_limit_and_happens_once(served, dashboard):
    entry, job = bury(served, "len(bytes(100 << 20))", limits={"memory_mb": 50})
    refused = dashboard.fetch(f"api/replay?entry={entry}&limit=memory_mb%3D9999", "POST", OURS)
    assert refused.status == 400 and b"at most 2048" in refused.body
    accepted = dashboard.fetch(f"api/replay?entry={entry}&limit=memory_mb%3D500", "POST", OURS)
    assert accepted.json()["replay"] == 1
    assert served.reply(job)["status"] == "ok"
    assert dashboard.fetch(f"api/replay?entry={entry}", "POST", OURS).status == 400


def test_other_sites_cannot_replay(served, dashboard):
    entry, job = bury(served)
    path, host = f"api/replay?entry={entry}", urlsplit(dashboard.url).netloc
    for status, method, headers in [
        (405, "GET", OURS),
        (403, "POST", {}),
        (403, "POST", OURS | {"Origin": "http://other.example"}),
        (403, "POST", OURS | {"Origin": "http://127.0.0.1:1"}),
        (403, "POST", OURS | {"Origin": "null"}),
        (403, "POST", OURS | {"Origin": "http://other.example", "Host": "other.example"}),
        (403, "OPTIONS", {"Origin": "http://other.example", "Access-Control-Request-Method": "POST"}),
    ]:
        answer = dashboard.fetch(path, method, headers)
        assert answer.status == status and "Access-Control-Allow-Origin" not in answer.headers, headers
    assert entry in [letter["entry"] for letter in dead_letters(served)]
    assert dashboard.fetch(path, "POST", OURS | {"Origin": f"http://{host}"}).status == 200
    assert served.reply(job)["replay"] == 1


@pytest.mark.parametrize(
    ("status", "hosts"),
    [
        (200, ["localhost", "LOCALHOST:9", "127.0.0.1:9", "[::1]:9"]),
        (
            403,
            ["other.example", "localhost.other.example", "127.0.0.1.other.example:9", "10.0.0.1", "[::1].x"],
        ),
    ],
)
def test_without_a_token_only_loopback_names_are_answered(dashboard, status, hosts):
    for host in hosts:
        assert dashboard.fetch(OVERVIEW, headers={"Host": host}).status == status, host


@pytest.mark.parametrize(
    ("status", "path"),
    [
        (400, "api/overview"),
        (400, "api/overview?letters=1001"),
        (400, "api/overview?letters=1&after=%2B"),
        (400, "api/job"),
        (400, "api/job?run=a:b&id=c"),
        (400, "api/job?entry=-1"),
        (400, "api/run?run=a:b"),
        (400, "api/run?run=a&after=%2B"),
        (400, "api/runs"),
        (400, "api/live?run=a"),
        (400, "api/letters?most=1&run=*"),
        (404, "api/job?entry=999999"),
        (404, "../../../queue/lua/status.lua"),
        (404, "api"),
    ],
)
def test_wrong_requests(dashboard, status, path):
    assert dashboard.fetch(path).status == status


@pytest.mark.parametrize("source", ["variable", "file"])
def test_a_token_guards_all_data(queue, tmp_path, source):
    (tmp_path / "token").write_text(TOKEN + "\n")
    setting = (
        {"PADDOCK_TOKEN": TOKEN} if source == "variable" else {"PADDOCK_TOKEN_FILE": f"{tmp_path}/token"}
    )
    with Dashboard(queue, env=setting) as dashboard:
        assert TOKEN not in Path(f"/proc/{dashboard.process.pid}/cmdline").read_text()
        routes = [f"api/{name}" for name in ("job", "image", "live", "run", "runs", "letters")]
        for path in OVERVIEW, *routes, "metrics", f"{OVERVIEW}&token={TOKEN}":
            assert dashboard.fetch(path).status == 401
        assert dashboard.fetch("api/replay?entry=1", "POST", OURS).status == 401
        for wrong in "", TOKEN[:-1], TOKEN + "0":
            assert dashboard.fetch(OVERVIEW, headers={"Authorization": f"Bearer {wrong}"}).status == 401
        headers = {"Authorization": f"Bearer {TOKEN}", "Host": "paddock.example"}
        assert dashboard.fetch(OVERVIEW, headers=headers).json()["status"]["queue"] == queue.name
        assert dashboard.fetch("healthz").status == dashboard.fetch("").status == 200


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--http", "0.0.0.0:0"], "needs a token"),
        (["--http", "[::]:0"], "needs a token"),
        (["--token", ""], "the token must be"),
        (["--token", "two words"], "the token must be"),
        (["--token-file", "/dev/null"], "the token must be"),
        (["--token-file", "absent"], "cannot read the token file absent"),
        (["--token", TOKEN, "--token-file", "absent"], "choose one"),
    ],
)
def test_it_refuses_to_start(queue, flags, words):
    done = queue.cli("dashboard", "--http", "127.0.0.1:0", *flags)
    assert done.returncode == 2 and words in done.stderr


def test_it_rides_out_an_outage():
    with RedisServer(start=False) as server, Dashboard(Queue(server)) as dashboard:
        assert dashboard.fetch(OVERVIEW).status == 503
        assert dashboard.fetch("healthz").status == 200
        server.start()
        assert dashboard.fetch(OVERVIEW).json()["recent"] == []


def test_metrics_give_the_depth_with_no_worker(queue):
    queue.submit("1")
    queue.submit("2")
    with Dashboard(queue) as dashboard:
        metrics = Metrics(dashboard.url)
    assert (metrics("queue_depth"), metrics("queue_workers")) == (2, 0)


def test_metrics_count_jobs_that_no_worker_finished(served, dashboard):
    before = Metrics(dashboard.url)
    job = served.submit(FOREVER, run="dropped")
    cancel(served, "dropped")
    served.reply(job)
    served.run("1", policy="absent")
    after = Metrics(dashboard.url)
    for status in "cancelled", "invalid":
        assert after("queue_jobs_total", status=status) == before("queue_jobs_total", status=status) + 1
