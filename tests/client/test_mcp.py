"""`paddock mcp`, through the official SDK's client."""

import asyncio
import base64
import contextlib
import importlib.util
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import paddock
from harness import PADDOCK, ROOT, Queue, RedisServer, Worker, children, cli, is_alive, wait_for
from harness.machine import PATIENCE_S, environment
from harness.operations import GATED, gates
from paddock.mcp.frames import OfferedFrames
from paddock.mcp.plan import Plan

HAS_SDK = importlib.util.find_spec("mcp") is not None
needs_sdk = pytest.mark.skipif(not HAS_SDK, reason="the MCP SDK is not installed")
PRICES = ROOT / "examples/data/generated_prices.csv"
DAYS = pd.date_range("2020-12-27", periods=12, name="Date")  # five in 2020, and seven after
FUTURE = ("2021", "777", "LATE", "12 rows", "sha256")
FOREVER = "while True: pass"


class Session:
    """The SDK's client session, for tests that block."""

    def __init__(self, portal, client):
        self.portal, self.client = portal, client

    def tools(self):
        return {tool.name: tool for tool in self.portal.call(self.client.list_tools).tools}

    def start(self, tool, **arguments):
        return self.portal.start_task_soon(self.client.call_tool, tool, arguments)

    def call(self, tool, **arguments):
        return self.start(tool, **arguments).result(PATIENCE_S)

    def text(self, tool, failed=False, **arguments):
        result = self.call(tool, **arguments)
        assert result.isError == failed, result.content[0].text
        return result.content[0].text

    def run(self, code, **arguments):
        return self.text("run-code", code=code, **arguments)


@contextlib.contextmanager
def session(*flags, env=None):
    pytest.importorskip("mcp", reason="the MCP SDK is not installed")
    from datetime import timedelta

    import mcp
    from anyio.from_thread import start_blocking_portal

    strays = []

    async def note(message):
        if isinstance(message, Exception):
            strays.append(message)

    @contextlib.asynccontextmanager
    async def connect():
        words = ["mcp", *map(str, flags)]
        server = mcp.StdioServerParameters(command=str(PADDOCK), args=words, env=environment(env))
        async with (
            mcp.stdio_client(server, sys.__stderr__) as streams,
            mcp.ClientSession(*streams, timedelta(seconds=PATIENCE_S), message_handler=note) as client,
        ):
            assert (await client.initialize()).serverInfo.name == "paddock"
            yield client

    with start_blocking_portal() as portal, portal.wrap_async_context_manager(connect()) as client:
        yield Session(portal, client)
    assert not strays, "stdout held something that is not the protocol"


@contextlib.contextmanager
def process(*flags, env=None):
    """A server past its handshake, for the tests of how it ends."""
    command = [PADDOCK, "mcp", *map(str, flags)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=environment(env), text=True, **pipes) as server:
        try:
            hello = {"capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
            send(server, "initialize", hello | {"protocolVersion": "2025-06-18"}, id=0)
            assert "result" in json.loads(server.stdout.readline())
            send(server, "notifications/initialized", {})
            yield server
        finally:
            server.kill()


def send(server, method, params, **fields):
    print(json.dumps({"jsonrpc": "2.0", "method": method, "params": params} | fields), file=server.stdin)
    server.stdin.flush()


def descendants(pid):
    return [found for child in children(pid) for found in (child, *descendants(child))]


@pytest.fixture(scope="module")
def private():
    flags = ("--frame", f"prices={PRICES}", "--until", "2020", "--limit", "wall_s=77", "--slots", 2)
    with session(*flags) as started:
        yield started


@pytest.fixture(scope="module")
def market(server):
    """A served queue whose frames go on into 2021, when LATE is listed and every price is 777."""
    pytest.importorskip("mcp", reason="the MCP SDK is not installed")
    queue = Queue(server)
    close = pd.Series(np.where(DAYS.year == 2020, 1.5, 777.0), DAYS)
    wide = pd.DataFrame({"EARLY": close, "LATE": close["2021":]})
    long = wide.melt(ignore_index=False, var_name="Symbol", value_name="Close").dropna()
    frames = {
        "spy": close.to_frame("Close"),
        "series": close,
        "wide": wide,
        "fields": pd.concat({"Open": wide, "Close": wide}, axis=1),
        "long": long.astype({"Symbol": "category"}),
        "panel": long.set_index("Symbol", append=True),
        "LATE": close["2021":],
        "timeless": pd.DataFrame({"Symbol": ["LATE"]}),
    }
    queue.ids = {name: queue.put_frame(name, frame) for name, frame in frames.items()}
    queue.flags = ("--redis", queue.url, "--queue", queue.name)
    with Worker(queue) as queue.worker:
        yield queue


@pytest.fixture(scope="module")
def fenced(market):
    with session(*market.flags, "--until", "2020") as started:
        yield started


def test_the_description_has_the_policy_and_the_operators_choices(private):
    tools = private.tools()
    assert list(tools) == ["run-code", "list-frames", "describe-frame", "read-result"]
    description = tools["run-code"].description
    assert cli("policy", "show", "--prompt").stdout.replace("300 s in all", "77 s in all") in description
    assert "always bound: prices" in description and "until 2020" in description


def test_code_runs_on_a_file_with_no_redis_given(private):
    known = pd.read_csv(PRICES, index_col="Date", parse_dates=True).loc[:"2020"]
    text = private.run("print('hello'); len(prices) * params['n']", params={"n": 2}, seed=None)
    assert text == f"status: ok\nvalue: {2 * len(known)}\nstdout: hello"
    assert private.text("list-frames").startswith(f"prices: DataFrame, {len(known)} rows, 5 columns")
    described = private.text("describe-frame", name="prices")
    assert f"'Close': float64, from {known.Close.min():g} to {known.Close.max():g}" in described
    assert "2020-12-31" in described and "2021-" not in described
    assert private.run("np.random.rand()", seed=1) == private.run("np.random.rand()", seed=1)


def test_a_failure_says_what_to_fix_in_bounded_text(private):
    assert "line 2" in private.run("x = 1\nimport socket", failed=True)
    text = private.run("print('x' * 10**6)\nprices['close']", failed=True)
    assert "KeyError" in text and "Close" in text and len(text) <= 8000
    assert len(private.run("1", failed=True, params="x" * 10**6)) < 500
    assert "code" in private.text("run-code", failed=True)
    assert "1 MiB" in private.run("#" * (2 << 20), failed=True)
    assert "run-code" in private.text("run", failed=True)


def test_charts_come_as_images(private):
    pytest.importorskip("matplotlib")
    code = "import matplotlib.pyplot as plt\nfor _ in range(5): plt.figure(figsize=(2, 1)).gca().plot([1, 2])"
    text, *images = private.call("run-code", code=code).content
    assert "charts not shown: 1" in text.text
    assert [(i.mimeType, base64.b64decode(i.data)[:4]) for i in images] == [("image/png", b"\x89PNG")] * 4


def test_a_kept_frame_serves_later_runs_unless_it_looks_ahead(private):
    assert "kept" in private.run("prices[['Close']].describe()", keep="stats")
    assert "value: 8" in private.run("len(s)", frames={"s": "stats"})
    assert "stats: DataFrame, 8 rows, 1 columns (kept)" in private.text("list-frames")
    assert "another name" in private.run("prices", keep="prices", failed=True)
    text = private.run("prices.Close.shift(-1)", keep="tomorrow", check_lookahead=True)
    assert "leak" in text and "not kept" in text
    assert "no frame" in private.run("t", frames={"t": "tomorrow"}, failed=True)


def test_the_placebo_check_is_offered(private):
    code = "change = prices.Close.pct_change()\nmine = np.sign(change) * change\nmine"
    text = private.run(code, check_placebo=True, score="mine", keep="cheat")
    assert "placebo check: leak: the Sharpe ratio of mine" in text and "not kept" in text


def test_printed_text_comes_as_progress(fenced, market):
    messages = []

    async def note(progress, total, message):
        messages.append(message)

    code = f"print('begun\\x1b', end='')\n{GATED}"
    slow = fenced.portal.start_task_soon(fenced.client.call_tool, "run-code", {"code": code}, None, note)
    (gate,) = gates(market.worker)
    wait_for(lambda: "begun\\x1b" in messages, "the printed text")
    gate.unlink()
    assert not slow.result(PATIENCE_S).isError and messages.count("begun\\x1b") == 1


def test_a_session_keeps_its_variables_until_it_is_restarted(market, fenced):
    assert "restart" not in fenced.tools()["run-code"].inputSchema["properties"]
    with session(*market.flags, "--frame", "spy=spy", "--until", "2020", "--session") as kept:
        assert "build on one another" in kept.tools()["run-code"].description
        kept.run("spy = spy * 2\ncount = 1")
        kept.run("count = 2\n1 / 0", failed=True)
        assert "value: (1, 15.0)" in kept.run("count, float(spy['Close'].sum())")
        assert "value: 7.5" in kept.run("float(spy['Close'].sum())", restart=True)
        assert "NameError" in kept.run("count", failed=True)


def test_a_long_call_reports_progress_and_holds_up_no_other(fenced, market):
    reports = []

    async def note(progress, total, message):
        reports.append(progress)

    slow = fenced.portal.start_task_soon(fenced.client.call_tool, "run-code", {"code": GATED}, None, note)
    (gate,) = gates(market.worker)
    assert "spy" in fenced.text("list-frames")
    wait_for(lambda: reports, "a report of progress")
    assert not slow.done()
    gate.unlink()
    assert not slow.result(PATIENCE_S).isError


@pytest.mark.parametrize("name", ["spy", "series", "wide", "fields", "long", "panel"])
def test_nothing_after_until_shows(fenced, name):
    listed = next(line for line in fenced.text("list-frames").splitlines() if line.startswith(f"{name}:"))
    assert "5 rows" in listed and "to 2020-12-31" in listed
    seen = fenced.run("print(x.to_csv(), x.axes, repr(x.dtypes))", frames={"x": name})
    for text in (fenced.text("describe-frame", name=name), seen):
        assert "2020-12-31" in text and ("EARLY" in text or name in ("spy", "series"))
        assert not [word for word in FUTURE if word in text], text


def test_with_no_until_the_same_calls_show_it_all(market):
    with session(*market.flags) as unfenced:
        assert "LATE: Series, 7 rows" in unfenced.text("list-frames")
        described = unfenced.text("describe-frame", name="wide")
        assert all(word in described for word in FUTURE[:4])
        assert "LATE" in unfenced.text("describe-frame", name="timeless")
        assert "777" in unfenced.run("x.max()", frames={"x": "series"})


@pytest.mark.parametrize("name", ["LATE", "timeless"])
def test_a_frame_with_nothing_known_by_until_seems_absent(fenced, name):
    assert name not in fenced.text("list-frames")
    absent = fenced.text("describe-frame", name="nothing", failed=True).replace("nothing", name)
    assert fenced.text("describe-frame", name=name, failed=True) == absent
    assert fenced.run("x", frames={"x": name}, failed=True) == absent


def test_no_argument_widens_what_the_operator_fixed(fenced, market):
    for extra in ({"until": "2030"}, {"policy": "research"}, {"limits": {"wall_s": 9}}, {"run": "other"}):
        assert "has no argument" in fenced.run("1", failed=True, **extra)
    assert "frames.x" in fenced.run("x", frames={"x": {"ref": "spy", "until": "2030"}}, failed=True)
    assert market.run("x", frames={"x": "spy"}, run="other", keep="theirs")["kept"]
    for ref in (market.ids["spy"], "theirs"):
        assert "no frame" in fenced.run("x", frames={"x": ref}, failed=True)
        assert "no frame" in fenced.text("describe-frame", name=ref, failed=True)


def test_an_expired_kept_frame_does_not_give_way_to_the_queues(fenced, market):
    market.put_frame("shadowed", pd.Series(777.0, DAYS))
    fenced.run("pd.Series([41.5])", keep="shadowed")
    assert "41.5" in fenced.run("x.max()", frames={"x": "shadowed"})
    (key,) = market.redis.keys(market.key("kept:mcp-*:shadowed"))
    market.redis.delete(key)
    assert "41.5" in fenced.run("x.max()", frames={"x": "shadowed"})


def test_the_operators_frames_policy_limits_and_check_apply(market):
    flags = ("--frame", "p=spy", "--frame", "names=timeless", "--since", "p=2020-12-29", "--until", "p=2020")
    rules = ("--lag", "p=1d", "--policy", "strict", "--limit", "output_mb=0.1", "--check", "lookahead")
    with session(*market.flags, *flags, *rules) as fixed:
        assert "Write no import statements" in fixed.tools()["run-code"].description
        assert [line.split(",")[:2] for line in fixed.text("list-frames").splitlines()] == [
            ["names: DataFrame", " 1 rows"],
            ["p: DataFrame", " 2 rows"],
        ]
        assert "no frame" in fixed.run("x", frames={"x": "spy"}, failed=True)
        assert "rejected" in fixed.run("import math", failed=True)
        assert "status: limit" in fixed.run("print('x' * 200_000)", failed=True)
        assert "check: leak" in fixed.run("p.Close.shift(-1)", check_lookahead=False)


def test_a_files_hold_on_a_shared_redis_is_renewed(queue):
    id = queue.put_frame("file", pd.Series([1.0]))
    expiry = queue.key("frame-expiry")
    queue.redis.zadd(expiry, {id: 0})
    plan = Plan("", queue.url, queue.name, "", {}, {"x": {"ref": id}}, hold_s=1)

    async def renew_files():
        async with paddock.connect_async(queue.url, queue=queue.name) as client:
            renewing = asyncio.create_task(OfferedFrames(client, plan).renew_files())
            await asyncio.to_thread(wait_for, lambda: queue.redis.zscore(expiry, id), "the renewal")
            renewing.cancel()

    asyncio.run(renew_files())


def test_many_frames_come_in_pages(queue):
    names = [f"f{number:02}" for number in range(35)]
    with session("--redis", queue.url, "--queue", queue.name) as paged:
        assert paged.text("list-frames") == "There are no frames."
        for name in names:
            queue.put_frame(name, pd.Series([1.0]))
        *first, more = paged.text("list-frames").splitlines()
        rest = paged.text("list-frames", after=more.split('"')[1]).splitlines()
        assert [line.partition(":")[0] for line in first + rest] == names


@needs_sdk
@pytest.mark.parametrize("ending", ["close", signal.SIGTERM, signal.SIGKILL, "worker dies"])
def test_nothing_is_left_of_a_private_server(tmp_path_factory, ending):
    folder = tmp_path_factory.mktemp("t")
    with process("--slots", 1, env={"TMPDIR": str(folder)}) as server:
        send(server, "tools/call", {"name": "run-code", "arguments": {"code": FOREVER}}, id=1)
        started = descendants(server.pid)
        assert len(started) >= 4 and list(folder.iterdir())
        if ending == "close":
            server.stdin.close()
        elif ending == "worker dies":
            (services,) = children(server.pid)
            (worker,) = filter(children, children(services))  # Redis has none
            os.kill(worker, signal.SIGKILL)
        else:
            server.send_signal(ending)
        assert server.wait(PATIENCE_S) == {signal.SIGKILL: -9, "worker dies": 3}.get(ending, 0)
        wait_for(lambda: not any(map(is_alive, started)) and not list(folder.iterdir()), "the clean-up")
        assert "Traceback" not in server.stderr.read()


def test_a_call_that_is_given_up_frees_its_slot(market):
    def cancelled():
        results = map(market.redis.get, market.redis.keys(market.key("result:mcp-*")))
        return sum(b"cancelled" in result for result in results)

    with process(*market.flags) as server:
        for id in (1, 2):
            send(server, "tools/call", {"name": "run-code", "arguments": {"code": FOREVER}}, id=id)
        wait_for(lambda: len(market.redis.keys(market.key("job:mcp-*"))) >= 2, "both jobs to be admitted")
        send(server, "notifications/cancelled", {"requestId": 1})
        wait_for(lambda: cancelled() == 1, "the cancelled call's job to end")
        server.stdin.close()
        assert server.wait(PATIENCE_S) == 0
        wait_for(lambda: cancelled() == 2, "the other job to end")


@needs_sdk
def test_a_password_is_not_among_the_servers_arguments():
    with (
        RedisServer(password="hunter2") as redis,
        process("--redis", f"unix://:hunter2@{redis.socket}") as server,
    ):
        assert b"paddock.mcp" in Path(f"/proc/{server.pid}/cmdline").read_bytes()
        for name in ("cmdline", "environ"):
            assert b"hunter2" not in Path(f"/proc/{server.pid}/{name}").read_bytes()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--policy", "stricter"], "strict"),
        (["--limit", "wall=1"], "wall_s"),
        (["--check", "lookahed"], "lookahead"),
        (["--until", "yesterday"], "ISO 8601"),
        (["--lag", "1d"], "no --frame"),
        (["--frame", "x=-"], "stdin"),
        (["--frame", "x=absent.csv"], "absent.csv"),
        (["--frame", f"pd={PRICES}"], "pd"),
        (["--frame", f"x={PRICES}", "--until", "y=2019", "--until", "2021"], "y=2019 names no --frame"),
        (["prices.csv"], "--frame"),
    ],
)
def test_a_wrong_flag_is_refused_before_anything_starts(flags, cause):
    done = cli("mcp", *flags, input="")
    assert (done.returncode, done.stdout) == (2, "") and cause in done.stderr


@pytest.mark.parametrize(("ref", "cause"), [("absent", "no frame"), ("LATE", "no rows")])
def test_a_frame_that_cannot_be_offered_stops_the_start(market, ref, cause):
    done = cli("mcp", *market.flags, "--frame", f"x={ref}", "--until", "2020", input="")
    assert (done.returncode, done.stdout) == (2, "") and cause in done.stderr


@pytest.mark.skipif(HAS_SDK, reason="the MCP SDK is installed")
def test_without_the_sdk_it_says_what_to_install(tmp_path):
    done = cli("mcp", input="", env={"TMPDIR": str(tmp_path)})
    assert (done.returncode, done.stdout) == (3, "") and "needs the official MCP SDK" in done.stderr
    assert "Traceback" not in done.stderr and not list(tmp_path.iterdir())


@pytest.mark.parametrize("version", ["2.0.0", "2.0.0a1", "1.9.4"])
def test_another_version_of_the_sdk_is_named_with_the_one_to_install(queue, tmp_path, version):
    """The SDK here is a stand-in: only its metadata, which a wrapper puts first on Python's path."""
    (tmp_path / f"mcp-{version}.dist-info").mkdir()
    (tmp_path / f"mcp-{version}.dist-info/METADATA").write_text(f"Name: mcp\nVersion: {version}\n")
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\nshift\nPYTHONPATH="{tmp_path}" exec "{sys.executable}" "$@"\n')  # drops -I
    python.chmod(0o755)
    done = queue.cli("mcp", input="", env={"PADDOCK_PYTHON": str(python)})
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (3, "", 1)
    assert f"has version {version}. Install 'mcp>=1.28,<2'" in done.stderr
