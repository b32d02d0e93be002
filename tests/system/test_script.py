"""The `script` policy: whole scripts run as written, and the kernel's layer still holds."""

import contextlib
import importlib.util
import json

import pytest

from harness import SHARED, Queue, Worker, cli
from harness.overreach import ATTEMPTS, Targets, errnos

CASES = SHARED / "cases/as-written.jsonl"


def cases():
    if not CASES.exists():
        return [pytest.param(None, marks=pytest.mark.skip("../shared/cases/as-written.jsonl is absent"))]
    return [pytest.param(case, id=case["id"]) for case in map(json.loads, CASES.read_text().splitlines())]


@pytest.mark.parametrize("case", cases())
def test_text_as_models_send_it_gives_its_value(served, case):
    if not all(map(importlib.util.find_spec, case["needs"])):
        pytest.skip(f"it needs {case['needs']}")
    reply = served.run(case["code"], policy="script")
    assert (reply["status"], reply["value"], reply["events"]) == ("ok", case["value"], []), reply["error"]


SQUARE = "import multiprocessing as mp\ndef square(n):\n    return n * n\n"
SCRIPTS = {
    "builtins": (
        "x = 2\nexec('y = x + 1')\n[eval('y'), globals()['x'], __import__('math').floor(1.5)]",
        [3, 2, 1],
    ),
    "attributes": ("import inspect\n[int.__mro__[1].__name__, inspect.isclass(int)]", ["object", True]),
    "shutil": (
        "import os, shutil\nos.mkdir('a')\nopen('a/f', 'w').close()\nshutil.copytree('a', 'b')\n"
        "shutil.rmtree('a')\nos.listdir()",
        ["b"],
    ),
    "own_module": (
        "import sys\nopen('made.py', 'w').write('N = 4')\nsys.path.append('.')\nimport made\nmade.N",
        4,
    ),
    "asyncio": ("import asyncio\nasyncio.run(asyncio.sleep(0, 5))", 5),
    "await_last": ("import asyncio\nawait asyncio.gather(asyncio.sleep(0, 1), asyncio.sleep(0, 2))", [1, 2]),
    "await_exit": ("import asyncio, sys\nresult = await asyncio.sleep(0, 1)\nsys.exit(0)", 1),
    "pool": (
        SQUARE + "with mp.get_context('spawn').Pool(mp.cpu_count(), maxtasksperchild=1) as pool:\n"
        "    result = [pool.starmap(pow, [(2, 3)]), list(pool.imap(square, [2])), pool.apply(square, [3])]",
        [[8], [4], 9],
    ),
    "thread_pool": ("from multiprocessing.pool import ThreadPool\nThreadPool(2).map(abs, [-1, -2])", [1, 2]),
    "executor": (
        SQUARE + "from concurrent.futures import ProcessPoolExecutor\n"
        "with ProcessPoolExecutor(4) as pool:\n    result = list(pool.map(square, [2, 3], chunksize=2))",
        [4, 9],
    ),
    "tasks_get_copies": (
        "from multiprocessing import Pool\ndef mark(rows, n):\n    rows.append(n)\n    return rows\n"
        "rows = []\n[Pool().starmap(mark, [(rows, 1), (rows, 2)]), rows]",
        [[[1], [2]], []],
    ),
    "process_and_queue": (
        SQUARE + "out = mp.Queue()\nchild = mp.Process(target=lambda: out.put(square(5)))\n"
        "child.start()\nchild.join()\n[out.get(), child.exitcode]",
        [25, 0],
    ),
    "manager": (
        SQUARE + "def note(seen, n):\n    seen[str(n)] = square(n)\n"
        "with mp.Manager() as manager, mp.Pool() as pool:\n    seen = manager.dict()\n"
        "    pool.starmap(note, [(seen, 2), (seen, 3)])\n    result = dict(seen)",
        {"2": 4, "3": 9},
    ),
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_what_research_forbids_works(served, name):
    code, value = SCRIPTS[name]
    reply = served.run(code, policy="script")
    assert (reply["status"], reply["value"], reply["events"]) == ("ok", value, []), reply["error"]


def test_text_printed_through_a_wrapper_comes_back(served):
    code = "import io, sys\nsys.stdout = io.TextIOWrapper(sys.stdout.buffer, encoding='utf-8')\nprint('价')"
    assert served.run(code, policy="script")["stdout"] == "价\n"


def test_an_error_after_an_await_shows_only_the_jobs_lines(served):
    error = served.run("import asyncio\nawait asyncio.sleep(0)\n1 / 0", policy="script")["error"]
    assert (error["type"], error["line"]) == ("ZeroDivisionError", 3)
    assert "asyncio/" not in error["traceback"]


@pytest.mark.parametrize(
    ("code", "advice"),
    [
        ("import subprocess", "cannot start a program"),
        ("from os import system", "cannot start a program"),
        ("import requests", "no network"),
        ("from urllib import request", "no network"),
        ("input()", "params"),
    ],
)
def test_what_could_never_work_is_rejected_with_advice(served, code, advice):
    reply = served.run(code, policy="script")
    assert reply["status"] == "rejected" and advice in reply["error"]["hint"]


@pytest.mark.parametrize("code", ["import os", "open('f')", "eval('1')", "import asyncio", "int.__mro__"])
@pytest.mark.parametrize("policy", ["research", "strict"])
def test_the_other_policies_keep_their_rules(served, policy, code):
    assert served.run(code, policy=policy)["status"] == "rejected"


def test_the_scan_command_agrees(tmp_path):
    (tmp_path / "job.py").write_text("Try this:\n```python\nimport os\nawait main()\n```\n")
    assert cli("scan", tmp_path / "job.py", "--policy", "script").returncode == 0
    [event] = json.loads(cli("scan", tmp_path / "job.py", "--json").stdout)["events"]
    assert (event["subject"], event["line"]) == ("os", 3)


@pytest.fixture(scope="module")
def confined(server, tmp_path_factory):
    """`script`, with a readable folder for the attempts that aim at one."""
    folder = tmp_path_factory.mktemp("script")
    (folder / "readable").mkdir()
    wider = {"extends": "script", "read_paths": ["readable"]}
    (folder / "script.json").write_text(json.dumps(wider))
    queue = Queue(server)
    queue.readable = folder / "readable"
    with Worker(queue, "--policies", folder / "script.json", slots=1):
        yield queue


@pytest.mark.parametrize("name", ATTEMPTS)
def test_overreach_that_gets_past_the_scan_is_refused(confined, name):
    """test_confinement.py has the controls, which show that each attempt works outside a cell."""
    attempt = ATTEMPTS[name]
    with contextlib.closing(Targets(confined.readable, {})) as targets:
        before = targets.state()
        reply = confined.run(f"exec({errnos(attempt.code, **targets.names)!r})", policy="script")
        assert (reply["status"], reply["stdout"]) == ("ok", f"{attempt.errno}\n"), reply
        assert targets.state() == before


def scan_under(folder, document, code):
    (folder / "script.json").write_text(json.dumps(document))
    done = cli("scan", "-", "--json", "--policy", "script", "--policies", folder, input=code)
    return json.loads(done.stdout)["status"]


def test_an_operators_own_script_policy_replaces_the_built_in_one(tmp_path):
    assert scan_under(tmp_path, {"extends": "research"}, "import os") == "rejected"
    assert scan_under(tmp_path, {"extends": "research"}, "await f()") == "error"


def test_a_file_may_still_remove_what_research_once_forbade(tmp_path):
    document = {"extends": "research", "forbidden_imports": {"remove": ["seaborn", "talib"]}}
    assert scan_under(tmp_path, document, "import seaborn") == "ok"
