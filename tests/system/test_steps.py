"""What a step inherits from its checkpoint. Each test runs on forks of frozen cells, and again by replay."""

import json

import pandas as pd
import pytest

from harness import Queue, Worker, wait_for
from harness.operations import GATED, cancel
from harness.steps import gates, open_gates, peek, resumed, step, submit_step, try_step


@pytest.fixture(scope="module", params=["memory", "replay"])
def chains(server, request, tmp_path_factory):
    policy = tmp_path_factory.mktemp("policies") / "bare.json"
    bare = {"v": 1, "name": "bare", "extends": "research", "scan": False, "whitelist": False}
    policy.write_text(json.dumps(bare))
    queue = Queue(server)
    queue.mode = request.param
    flags = ["--checkpoints", 0] if request.param == "replay" else []
    with Worker(queue, "--policies", policy, *flags) as queue.worker:
        yield queue


def test_a_step_has_the_variables_functions_classes_and_imports_of_those_before(chains):
    first = step(
        chains,
        "import math\nclass Model:\n    def score(self):\n        return weight * math.pi\n"
        "model, weight, numbers = Model(), 2, (n for n in range(9))\nnext(numbers)",
    )
    second = step(chains, "weight = 3\nnext(numbers)", first)
    third = step(chains, "[round(model.score()), next(numbers), isinstance(model, Model)]", second)
    assert [first["value"], second["value"], third["value"]] == [0, 1, [9, 2, True]]
    assert (third["provenance"]["after"], resumed(third)) == (second["id"], chains.mode)
    assert not {"after", "resumed"} & set(first["provenance"])
    assert not third.get("notes")


def test_frames_are_inherited_and_a_step_may_bind_more(chains):
    days = pd.date_range("2024-01-01", periods=4)
    chains.put_frame("a", pd.DataFrame({"close": [1.0, 2.0, 3.0, 4.0]}, index=days))
    window = {"ref": "a", "until": "2024-01-02"}
    first = step(chains, "early.iloc[0, 0] = 10.0", frames={"early": window})
    second = step(chains, "total = early.close.sum() + whole.close.sum()", first, frames={"whole": "a"})
    assert peek(chains, "[float(total), len(early), len(whole)]", second) == [22.0, 2, 4]
    assert peek(chains, "len(early)", second, frames={"early": "a"}) == 4


def test_params_the_seed_and_printed_text_are_each_steps_own(chains):
    draw = "print(params)\n[np.random.random(), np.random.default_rng().random()]"
    first = step(chains, "kept = np.random.random()\n" + draw, params={"n": 1}, seed=5)
    second = step(chains, draw, first, seed=7)
    assert (first["stdout"], second["stdout"]) == ("{'n': 1}\n", "{}\n")
    assert second["value"] == chains.value(draw, seed=7)
    assert peek(chains, "kept", second) == chains.value("np.random.random()", seed=5)


def test_result_and_the_last_expression_belong_to_one_job(chains):
    assigned, expression = step(chains, "result = 1"), step(chains, "2")
    assert [peek(chains, "x = 0", each) for each in (assigned, expression)] == [None, None]
    assert [peek(chains, code, assigned) for code in ("3", "result = 1")] == [3, 1]
    assert "`result` belongs to one job" in try_step(chains, "result + 1", assigned)["error"]["hint"]


def test_a_traceback_shows_each_steps_own_lines(chains):
    first = step(chains, "x = 1\n\ndef ratio(a, b):\n    return a / b", id=f"lib-{chains.mode}")
    second = step(chains, "def twice(a):\n    return 2 * ratio(a, 0)", first)
    error = try_step(chains, "y = 1\ny = 2\ny = 3\ny = 4\ntwice(y)", second)["error"]
    assert error["line"] == 5
    assert error["traceback"].splitlines()[1:] == [
        '  File "<job>", line 5, in <module>',
        "    twice(y)",
        f'  File "<job {second["id"]}>", line 2, in twice',
        "    return 2 * ratio(a, 0)",
        f'  File "<job {first["id"]}>", line 4, in ratio',
        "    return a / b",
        "ZeroDivisionError: division by zero",
    ]


def test_a_name_errors_hint_lists_the_variables_that_exist(chains):
    hint = try_step(chains, "featurs.mean()", step(chains, "features = 1\nmodel = 2"))["error"]["hint"]
    assert hint.startswith("Did you mean 'features'? The variables that exist are 'model', 'features', ")


def test_the_scan_and_the_guards_hold_in_a_later_step(chains):
    first = step(chains, "open = 101.5\ntry:\n    getattr(len, '__se' + 'lf__')\nexcept AttributeError: pass")
    assert peek(chains, "open + 1", first) == 102.5
    assert try_step(chains, "import os", first)["status"] == "rejected"
    denied = try_step(chains, "\n\ngetattr(len, '__se' + 'lf__')", first)
    assert (denied["status"], denied["events"]) == ("denied", first["events"])
    assert try_step(chains, "del open\nopen('x', 'w')", first)["status"] == "denied"


STATE = """
import pathlib, sqlite3
rows = [0]
note = pathlib.Path('note.txt').resolve()
note.write_text('0')
pathlib.Path('input.txt').write_text('abcdef')
reader = pathlib.Path('input.txt').open('rb', buffering=0)
reader.read(1)
log = pathlib.Path('log.txt').open('w')
log.write('0')
db = sqlite3.connect('data.db')
db.execute('create table t (x)')
db.execute('insert into t values (0)')
db.commit()
"""
CHANGE = """
n = params['n']
rows.append(n)
note.write_text(note.read_text() + str(n))
pathlib.Path(f'new-{n}').touch()
letter = reader.read(1)
log.write(str(n))
log.flush()
db.execute('insert into t values (?)', (n,))
db.commit()
"""
LOOK = """
other = sqlite3.connect('data.db')
[rows, note.read_text(), pathlib.Path('note.txt').read_text(), pathlib.Path('log.txt').read_text(),
 reader.read(1), *([x for x, in each.execute('select x from t')] for each in (db, other)),
 [path.name for path in pathlib.Path().glob('new-*')], note.parent == pathlib.Path.cwd()]
"""


def state_after(*changes):
    numbers, text = [0, *changes], "0" + "".join(map(str, changes))
    letter = b"abcdef"[len(numbers) : len(numbers) + 1]
    return [numbers, text, text, text, letter, numbers, numbers, [f"new-{n}" for n in changes], True]


def test_branches_that_run_at_once_see_none_of_each_others_changes(chains):
    root = step(chains, STATE)
    jobs = [submit_step(chains, CHANGE + GATED + LOOK, root, params={"n": n}) for n in (1, 2)]
    open_gates(chains.worker, 2)
    replies = [chains.reply(job) for job in jobs]
    assert [reply["value"] for reply in replies] == [state_after(1), state_after(2)], replies
    assert {resumed(reply) for reply in replies} == {chains.mode}
    assert peek(chains, LOOK, root) == state_after()


def test_open_files_and_a_database_in_mid_transaction_last_through_a_chain(chains):
    last = step(chains, STATE)
    for n in (1, 2):
        last = step(chains, CHANGE.replace("pathlib.Path(f'new-{n}').touch()", ""), last, params={"n": n})
    assert peek(chains, LOOK, last)[:7] == state_after(1, 2)[:7]
    pending = step(chains, "db.execute('insert into t values (3)')\nNone", last)
    count = "\ndb.execute('select count(*) from t').fetchone()[0]"
    assert [peek(chains, f"db.{end}()" + count, pending) for end in ("commit", "rollback")] == [4, 3]
    assert resumed(pending) == chains.mode


@pytest.mark.parametrize(
    ("ending", "limits", "status"),
    [
        ("1 / 0", {}, "error"),
        ("while True: pass", {"cpu_s": 0.2}, "limit"),
        ("np.ones(10**9)", {"memory_mb": 200}, "limit"),
        ("np.lib.stride_tricks.as_strided(np.ones(1), (2,), (2**46,)).sum()", {}, "crashed"),
    ],
)
def test_a_step_that_fails_leaves_its_checkpoint_as_it_was(chains, ending, limits, status):
    root = step(chains, STATE)
    reply = try_step(chains, CHANGE + ending, root, params={"n": 1}, limits=limits, dead_letter="none")
    assert (reply["status"], reply["error"]["line"]) == (status, CHANGE.count("\n") + 1)
    assert peek(chains, LOOK, root) == state_after()


def test_a_cancelled_step_leaves_its_checkpoint_as_it_was(chains):
    root = step(chains, STATE)
    job = submit_step(chains, CHANGE + GATED, root, params={"n": 1})
    (gate,) = gates(chains.worker)
    cancel(chains, job["run"], job["id"])
    assert chains.reply(job)["status"] == "cancelled"
    assert peek(chains, LOOK, root) == state_after()
    wait_for(lambda: not gate.exists(), "the cancelled step's folder to go")


def test_an_inherited_file_is_an_artifact_only_if_it_changes(chains):
    write = "Path('d').mkdir()\nfor name in ('a', 'b', 'd/c'): Path(name).write_text('1')"
    first = step(chains, "from pathlib import Path\n" + write)
    assert sorted(first["artifacts"]) == ["a", "b", "d/c"]
    assert not step(chains, "Path('a').read_text()", first)["artifacts"]
    second = step(chains, "Path('a').write_text('2')\nPath('d').rename('e')\nPath('b').unlink()", first)
    assert second["artifacts"] == {"a": b"2", "e/c": b"1"}
    assert peek(chains, "sorted(map(str, Path().rglob('*')))", second) == ["a", "e", "e/c"]


def test_the_working_folder_and_duplicated_descriptors_are_inherited(chains):
    code = (
        "import os\nos.mkdir('sub'), os.chdir('sub')\na = os.open('f', os.O_RDWR | os.O_CREAT)\nb = os.dup(a)"
    )
    first = step(chains, code, policy="bare")
    reply = step(chains, "os.write(a, b'1'), os.write(b, b'2')\nos.listdir()", first, policy="bare")
    assert (reply["value"], reply["artifacts"], resumed(reply)) == (["f"], {"sub/f": b"12"}, chains.mode)


def test_a_memory_limit_covers_all_that_the_chain_holds(chains):
    grow = "held.append(np.zeros(60 * 2**17))"
    first = step(chains, "held = []\n" + grow, limits={"memory_mb": 100})
    over = try_step(chains, grow, first, limits={"memory_mb": 100})
    assert (over["status"], over["events"][0]["subject"]) == ("limit", "memory_mb=100")
    second = step(chains, grow, first, limits={"memory_mb": 200})
    held = try_step(chains, "1", second, limits={"memory_mb": 100})
    assert (held["status"], held["events"][0]["subject"]) == ("limit", "memory_mb=100")
    assert "the earlier steps hold 1" in held["error"]["message"]


def test_pages_that_earlier_steps_wrote_in_a_frame_count_too(chains):
    chains.put_frame("wide", pd.DataFrame(0.0, index=range(2**22), columns=["a", "b"]))
    limits = {"memory_mb": 50}
    first = step(chains, "wide.iloc[::256, 0] = 1.0", frames={"wide": "wide"}, limits=limits)
    assert try_step(chains, "1", first, limits=limits)["status"] == "ok"
    assert try_step(chains, "wide.iloc[::256, 1] = 1.0", first, limits=limits)["status"] == "limit"


@pytest.mark.parametrize(
    ("setup", "use", "cause"),
    [
        (
            "import concurrent.futures as f\npool = f.ThreadPoolExecutor(1)\npool.submit(abs, 1).result()",
            "pool.submit(abs, -7).result()",
            "left a thread running",
        ),
        (
            "m = np.memmap('m', 'u1', 'w+', shape=4)\nm[0] = 6",
            "m[0] += 1\nint(np.fromfile('m', 'u1')[0])",
            "mapped into memory",
        ),
        (
            "import tempfile\nf = tempfile.TemporaryFile(buffering=0)\nf.write(b'123456')",
            "f.write(b'7')\nf.seek(0, 2)",
            "temporary or deleted file",
        ),
        ("import os\nr, w = os.pipe()\nos.write(w, b'\\7')", "os.read(r, 1)[0]", "a pipe"),
    ],
)
def test_a_step_that_cannot_be_forked_is_continued_by_replay(chains, setup, use, cause):
    first = step(chains, setup, policy="bare")
    assert chains.mode == "replay" or cause in first["notes"][0]
    replies = [step(chains, use, first, policy="bare") for _ in range(2)]
    assert [(reply["value"], resumed(reply)) for reply in replies] == [(7, "replay")] * 2


def test_threads_that_have_ended_and_mappings_that_are_closed_are_no_obstacle(chains):
    code = (
        "import concurrent.futures as f\nwith f.ThreadPoolExecutor(2) as pool:\n"
        "    x = sum(pool.map(abs, [-3, 4]))\n"
        "m = np.memmap('m', 'u1', 'w+', shape=4)\ndel m"
    )
    reply = step(chains, "x", step(chains, code))
    assert (reply["value"], resumed(reply)) == (7, chains.mode)


def test_a_steps_files_and_modules_are_there_for_the_next(chains):
    first = step(chains, "import helpers", files={"helpers.py": "def f():\n    return 7", "a.csv": "x\n1"})
    reply = step(chains, "helpers.f() + int(pd.read_csv('a.csv').x[0])", first)
    assert (reply["value"], reply["artifacts"], resumed(reply)) == (8, {}, chains.mode)
