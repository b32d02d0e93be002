"""Each command, flag, route, metric, module, Python name and argument of the release is still there."""

import importlib
import re
from pathlib import Path

import pytest
from formats import python_surface

import paddock
from harness import Queue, Worker, cli, free_port, release
from harness.web import Dashboard, Metrics, fetch


def offered(help_text):
    """Each flag with whether it takes a value, each setting, and each form of the command."""
    flags = re.findall(r"^  (--[\w-]+)( [^\s*]\S*)?( \*)?", help_text, re.M)
    return {
        *(f"{flag} VALUE" if value else flag for flag, value, _ in flags),
        *(f"{flag} as a setting" for flag, _, setting in flags if setting),
        *re.findall(r"^(?:Usage:| {6}) (paddock(?: [a-z]+)+)\b", help_text, re.M),
    }


def test_commands_and_flags():
    commands = re.findall(r"^  ([a-z]+)  ", release.cli(None, "--help").stdout, re.M)
    assert len(commands) == 16
    for command in commands:
        before = offered(release.cli(None, command, "--help").stdout)
        assert {"--redis VALUE", "--redis as a setting", "--json"} < before
        assert before - offered(cli(command, "--help").stdout) == set(), command


def samples(url):
    return {(sample.name, label) for sample in Metrics(url).samples for label in sample.labels}


def test_a_workers_routes_and_metrics(server):
    found = []
    for start in (release.worker, Worker):
        queue, address = Queue(server), f"127.0.0.1:{free_port()}"
        with start(queue, "--http", address, slots=1):
            assert queue.run("1")["status"] == "ok"
            assert [fetch(f"http://{address}/{path}").status for path in ("healthz", "readyz")] == [200, 200]
            found.append(samples(f"http://{address}/"))
    before, now = found
    assert before and before - now == set()


def test_the_dashboards_routes(queue):
    routes = re.findall(
        r'\{"(GET|POST)", "/(.*?)"', (release.source() / "cli/dashboard/server.c").read_text()
    )
    assert len(routes) == 5
    with Dashboard(queue) as dashboard:
        assert dashboard.fetch("api/unheard-of").status == 404
        for method, path in [*routes, ("GET", ""), ("GET", "healthz")]:
            # Without their parameters, some answer that the request is bad.
            assert dashboard.fetch(path, method, {"X-Paddock": "1"}).status in (200, 400), path


def test_modules_import_under_their_released_names():
    package = release.source() / "client/paddock"
    paths = [*package.glob("*.py"), *package.glob("glue/*.py"), package / "glue/ingest", package / "mcp"]
    names = {".".join(path.relative_to(package.parent).with_suffix("").parts) for path in paths}
    assert len(names) > 35
    for name in names - {"paddock.glue.calls"}:  # That one ran only inside a worker.
        if "__" not in name:
            importlib.import_module(name)


def breaks(before, now):
    """The ways in which a call that suited the parameters `before` could go wrong with those of `now`."""
    by_name = {parameter["name"]: parameter for parameter in now}
    for place, old in enumerate(before):
        new = by_name.pop(old["name"], None)
        if old["kind"].startswith("VAR_"):
            if old["kind"] not in [parameter["kind"] for parameter in now]:
                yield f"no longer takes any {old['name']}"
        elif not new:
            yield f"lost {old['name']}"
        elif old["kind"] != "KEYWORD_ONLY" and (new["kind"], now.index(new)) != (old["kind"], place):
            yield f"moved {old['name']}"
        elif old["default"] not in (None, new["default"]):
            yield f"changed the default of {old['name']}"
    for new in by_name.values():
        if new["default"] is None and not new["kind"].startswith("VAR_"):
            yield f"needs {new['name']}"


@pytest.mark.parametrize(
    ("today", "found"),
    [
        (lambda a, b=1, c=2, *, d=3: 0, []),
        (lambda a: 0, ["lost b"]),
        (lambda a, *, b=1: 0, ["moved b"]),
        (lambda a, b=2: 0, ["changed the default of b"]),
        (lambda a, b=1, *, c: 0, ["needs c"]),
    ],
)
def test_the_comparison_notices_a_break(today, found):
    assert list(breaks(*map(python_surface.parameters, [lambda a, b=1: 0, today]))) == found


def test_python_names_and_arguments():
    before = release.python(None, Path(python_surface.__file__).read_text() + "\nresult = surface()")
    now = python_surface.surface(exported_only=False)
    assert {"paddock.Client.run", "paddock.JobOptions.keep", "paddock.glue.ingest.Options.tz"} < set(before)
    # The release documented only a Job's id, run and iteration. These were the client's own notes on it.
    internal = {f"paddock.Job.{name}" for name in ("answered", "digests", "epoch", "message", "name")}
    assert sorted(set(before) - set(now) - internal) == []
    assert [(name, why) for name in before if before[name] for why in breaks(before[name], now[name])] == []


def test_attributes_that_only_a_live_client_and_reply_have(served):
    code = """
        with paddock.connect() as client:
            result = [[name for name in dir(it) if name[0] != "_"] for it in (client, client.run("1"))]
    """
    client_names, reply_names = release.python(served, code)
    assert "run_name" in client_names and "fields" in reply_names
    with paddock.connect(served.url, queue=served.name) as client:
        for it, names in [(client, client_names), (client.run("1"), reply_names)]:
            assert [name for name in names if not hasattr(it, name)] == []
