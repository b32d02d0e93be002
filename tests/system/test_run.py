"""`paddock run`, `submit` and `local`."""

import contextlib
import json
import os
import pty
import re
import select
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import msgpack
import pytest
import redis

from harness import PADDOCK, children, cli, is_alive, wait_for
from harness.machine import PATIENCE_S, environment

PRICES = "Date,Open,Close\n2024-01-02,1,10\n2024-01-03,2,20\n2024-01-04,3,40\n"
FOR_EVER = "while True: pass"


@pytest.fixture
def prices(tmp_path):
    (tmp_path / "prices.csv").write_text(PRICES)
    return tmp_path / "prices.csv"


@pytest.fixture
def temp():
    """A TMPDIR that is short enough for a socket, and awkward in a URL."""
    folder = Path(tempfile.mkdtemp(prefix="a b%?"))
    yield folder
    shutil.rmtree(folder)


def descendants(pid):
    return [each for child in children(pid) for each in (child, *descendants(child))]


@contextlib.contextmanager
def started(*words, env, **options):
    # A test runner that was started in the background has SIGINT ignored, and would pass that on.
    def hear_signals():
        for number in (signal.SIGINT, signal.SIGHUP):
            signal.signal(number, signal.SIG_DFL)

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    command = [PADDOCK, *map(str, words)]
    with subprocess.Popen(
        command, env=environment(env), text=True, start_new_session=True, preexec_fn=hear_signals, **pipes
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def first_line(process):
    assert select.select([process.stdout], [], [], PATIENCE_S)[0], "it printed nothing"
    return process.stdout.readline().strip()


def test_a_private_run_reads_a_file_and_leaves_nothing(temp, prices):
    code = "print('rows', len(p))\nresult = {'sum': p['Close'].sum() * params['k'], 'names': list(p)}"
    flags = ["--frame", f"p={prices}", "--param", "k=0.5", "--until", "2024-01-03", "--columns", "Close"]
    # A private worker may be asked for more than the default, and ignores another worker's settings.
    env = {"TMPDIR": str(temp), "PADDOCK_LEASE": "wrong"}
    done = cli("run", "-", *flags, "--limit", "wall_s=900", input=code, env=env)
    assert (done.returncode, done.stdout) == (0, "rows 2\nsum: 15.0\nnames: ['Close']\n"), done.stderr
    assert done.stderr.splitlines()[-1].startswith("ok in ")
    assert not list(temp.iterdir())


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_a_signal_leaves_no_process_and_no_file(temp, tmp_path, ending):
    (tmp_path / "job.py").write_text(FOR_EVER)
    # Under SIGKILL, a reader that waits on stdin must go too.
    flags = ["--frame", "p=-"] if ending == signal.SIGKILL else []
    with started("run", tmp_path / "job.py", *flags, env={"TMPDIR": str(temp)}) as process:
        enough = 5 if ending in (signal.SIGINT, signal.SIGKILL) else 3  # services, Redis, worker, zygote, …
        wait_for(lambda: len(descendants(process.pid)) >= enough, "the private processes")
        family = descendants(process.pid)
        (folder,) = temp.iterdir()
        assert folder.stat().st_mode & 0o777 == 0o700
        (os.killpg if ending == signal.SIGINT else os.kill)(process.pid, ending)
        assert process.wait(PATIENCE_S) == -ending
        if ending == signal.SIGKILL:
            wait_for(lambda: not any(map(is_alive, family)), "the private processes to end")
        assert not any(map(is_alive, family)) and not list(temp.iterdir())
        # The signal may find the job running already, and its usage is then shown.
        usage = r"(cancelled in [^\n]*\n)?" if ending != signal.SIGKILL else ""
        assert re.fullmatch(usage, process.stderr.read())


def test_a_closed_pipe_leaves_nothing(temp):
    with started("run", "-", env={"TMPDIR": str(temp)}) as process:
        process.stdout.close()
        process.stdin.write("print('x' * 100_000)")
        process.stdin.close()
        assert process.wait(PATIENCE_S) == 0
    assert not list(temp.iterdir())


def test_a_private_worker_that_fails_is_heard(temp):
    done = cli("run", "-", "--policies", temp / "absent.json", input="1", env={"TMPDIR": str(temp)})
    assert done.returncode == 3
    assert "absent.json" in done.stderr and done.stderr.endswith("the private worker exited with status 2\n")
    assert not list(temp.iterdir())


def test_a_missing_redis_server_is_named(temp):
    done = cli("run", "-", input="1", env={"PATH": str(temp), "PADDOCK_PYTHON": str(temp / "python")})
    assert done.returncode == 3 and "found no redis-server" in done.stderr


@pytest.mark.parametrize(
    "flags, code, message",
    [
        (["--frame", "p=absent.csv"], b"1", "cannot read the frame absent.csv"),
        (["--frame", "prices.csv"], b"1", "--frame prices=prices.csv"),
        (["--frame", "p=-"], b"1", "only one file can come from stdin"),
        (["--frame", "class=prices.csv"], b"1", "is a Python keyword"),
        (["--frame", "p=prices.csv", "--until", "2024-02-30"], b"1", "ISO 8601"),
        (["--frame", "p=prices.csv", "--lag", "1y"], b"1", "--lag must be"),
        (["--until", "2024"], b"1", "no --frame"),
        (["--limit", "wall=1"], b"1", "did you mean `wall_s`?"),
        (["--param", "days"], b"1", "KEY=VALUE"),
        (["--out", "prices.csv/x"], b"1", "cannot make the folder"),
        (["prices.csv"], b"1", "one file of code"),
        ([], b"'\xe9'", "not UTF-8"),
        pytest.param([], b"#" * (2**20 + 1), "larger than 1 MiB", id="large"),
    ],
)
def test_bad_input_is_refused_before_anything_starts(prices, flags, code, message):
    done = cli("run", "-", *flags, input=code, text=False, cwd=prices.parent)
    assert done.returncode == 2 and message in done.stderr.decode()


def test_an_unreadable_data_file_is_status_2(temp, tmp_path):
    (tmp_path / "empty.csv").touch()
    done = cli("run", "-", "--frame", f"p={tmp_path}/empty.csv", input="1", env={"TMPDIR": str(temp)})
    assert done.returncode == 2 and "empty.csv" in done.stderr
    assert not list(temp.iterdir())


@pytest.mark.parametrize("ending", ["stdin", "SIGTERM"])
def test_local_serves_until_it_is_stopped(temp, ending):
    stdin = subprocess.PIPE if ending == "stdin" else subprocess.DEVNULL
    with started("local", "--slots", 1, env={"TMPDIR": str(temp)}, stdin=stdin) as process:
        url = first_line(process)
        assert cli("run", "-", "--redis", url, input="6 * 7").stdout == "42\n"
        cli("submit", "-", "--redis", url, "--run", "busy", input=FOR_EVER)
        with redis.from_url(url) as client:
            wait_for(lambda: client.exists("paddock:{default}:running:busy"), "the job to start")
        family = descendants(process.pid)
        process.stdin.close() if ending == "stdin" else process.terminate()
        assert process.wait(PATIENCE_S) == 0
        assert not any(map(is_alive, family)) and not list(temp.iterdir())


def test_a_table_prints_as_a_table_and_its_file_leaves_no_name(served, prices):
    names = served.cli("frame", "ls", "--json").stdout
    done = served.cli("run", "-", "--frame", f"p={prices}", "--since", "2024-01-04", input="p")
    assert done.stdout.split() == ["Open", "Close", "Date", "2024-01-04", "3", "40"], done.stderr
    assert served.cli("frame", "ls", "--json").stdout == names


def test_plain_values_print_for_a_person(served):
    code = "{'a': [1, 2.0, None, True, 'x'], 'b': {'c': float('nan'), 'd': [{'e': 0.1}]}, 'f': {}}"
    shown = "a: [1, 2.0, None, True, 'x']\nb:\n  c: nan\n  d:\n    -\n      e: 0.1\nf: {}\n"
    assert served.cli("run", "-", input=code).stdout == shown
    assert served.cli("run", "-", input="list(range(205))").stdout.endswith(
        "199, … 5 more (--json gives all)]\n"
    )


def test_json_is_the_whole_reply_and_needs_no_python(served):
    code = "print('p' * 300_000)\n{'big': 'v' * 300_000, 'nan': float('nan'), 'bytes': b'ab', 'x': 0.1 + 0.2}"
    done = served.cli("run", "-", "--json", "--meta", "k=1", input=code, env={"PADDOCK_PYTHON": "/absent"})
    reply = json.loads(done.stdout)
    assert reply["value"] == {"big": "v" * 300_000, "nan": None, "bytes": "YWI=", "x": 0.1 + 0.2}
    assert (reply["stdout"], reply["meta"], "more" in reply) == ("p" * 300_000 + "\n", {"k": 1}, False)
    table = json.loads(served.cli("run", "-", "--json", input="pd.Series([1, 2])").stdout)
    assert table["value"]["data"] == [1, 2]


def test_faults_show_the_line_and_are_status_1(served):
    done = served.cli("run", "-", input="print('before')\n1 / 0")
    assert done.returncode == 1 and done.stderr.startswith("error")
    assert (
        done.stdout.startswith("before\n") and "1 / 0" in done.stdout and "ZeroDivisionError" in done.stdout
    )

    done = served.cli("run", "-", input="```python\nx = 1\nimport os\n```")
    assert done.returncode == 1 and done.stderr.startswith("rejected")
    assert "<stdin>:2\n    2 | import os\n      = scan/" in done.stdout

    done = served.cli("run", "-", "--frame", "p=nowhere", input="1")
    assert done.returncode == 1 and "nowhere" in done.stdout


def test_a_jobs_text_cannot_steer_the_terminal(served):
    for code in ("print('\\x1b[2J')\n{'\\x1b': '\\x9b'}", "raise ValueError('\\x1b[2J')"):
        done = served.cli("run", "-", input=code)
        assert "\\x1b[2J" in done.stdout and not {"\x1b", "\x9b"} & set(done.stdout + done.stderr)


def test_a_carriage_return_shows_unless_it_ends_a_line(served):
    assert served.cli("run", "-", input=r"print('a\r\nb\rc')", text=True).stdout == "a\nb\\x0dc\n"


def test_the_look_ahead_verdict_is_shown(served, tmp_path):
    rows = [f"2024-{month:02}-{day:02},{month * day}" for month in (1, 2, 3) for day in range(1, 29)]
    (tmp_path / "p.csv").write_text("\n".join(["Date,Close", *rows]))
    flags = ["--frame", f"p={tmp_path}/p.csv", "--check", "lookahead"]
    done = served.cli("run", "-", *flags, input="p.shift(-1)")
    assert done.returncode == 0 and "look-ahead: leak, first at 2024-" in done.stdout


def test_artifacts_are_saved_and_replace_nothing(served, tmp_path):
    code = "pd.Series([7]).to_csv('out.csv')"
    assert "artifact out.csv" in served.cli("run", "-", input=code).stderr
    for _ in range(2):
        assert served.cli("run", "-", "--out", tmp_path / "a" / "b", input=code).returncode == 0
    assert {path.name: path.read_text() for path in (tmp_path / "a" / "b").iterdir()} == {
        "out.csv": ",0\n0,7\n",
        "out-2.csv": ",0\n0,7\n",
    }


def test_an_artifacts_name_cannot_leave_the_folder(queue, tmp_path):
    """No honest worker sends such names, so the test answers the job itself."""
    out = tmp_path / "out"
    out.mkdir()
    (out / "link").symlink_to(tmp_path / "target")
    names = ["../escaped", str(tmp_path / "absolute"), "..", ".hidden", "", "a\x1b\0b", "link", "é" * 300]
    queue.redis.zadd(queue.key("workers"), {"the test": 2**50})
    with started(
        "run", "-", "--out", out, "--queue", queue.name, env={"PADDOCK_REDIS": queue.url}
    ) as process:
        process.stdin.close()
        job = msgpack.unpackb(wait_for(lambda: queue.redis.lindex(queue.key("in"), 0), "the job"))
        reply = {"id": job["id"], "status": "ok", "artifacts": dict.fromkeys(names, b"x")}
        queue.redis.set(queue.key(f"result:{job['run']}:{job['id']}"), msgpack.packb(reply))
        assert process.wait(PATIENCE_S) == 0
    saved = [path.name for path in out.iterdir() if not path.is_symlink()]
    assert list(tmp_path.iterdir()) == [out] and len(saved) == len(names)
    assert all(name.isprintable() and name[0] != "." for name in saved)


def test_run_takes_only_its_own_reply_from_a_shared_key(served):
    other = {"run": "together", "iteration": 2}
    flags = ["--run", "together", "--iteration", 2]
    job_id = served.cli("submit", "-", *flags, input="'theirs'").stdout.strip()
    wait_for(lambda: served.redis.llen(served.reply_key(other)), "the other reply")
    assert served.cli("run", "-", *flags, input="'mine'").stdout == "mine\n"
    reply = served.reply(other)
    assert (reply["id"], reply["value"], served.redis.llen(served.reply_key(other))) == (job_id, "theirs", 0)


def test_an_id_that_was_used_gives_the_old_result_only_for_the_same_job(served):
    flags = ["-", "--run", "again", "--id", "one"]
    served.cli("submit", *flags, input="np.random.rand()")
    stored = msgpack.unpackb(wait_for(lambda: served.redis.get(served.key("result:again:one")), "the result"))
    different = served.cli("run", *flags, input="2")
    assert different.returncode == 1 and different.stderr.startswith("invalid")
    same = served.cli("run", *flags, input="np.random.rand()")
    assert same.stdout == f"{stored['value']}\n" and "has run before" in same.stderr


def test_with_no_worker_run_says_so_and_sends_nothing(queue):
    done = queue.cli("run", "-", "--wait", 0.2, input="1")
    assert done.returncode == 3 and f"no worker serves queue {queue.name}" in done.stderr
    assert not queue.redis.exists(queue.key("in"))


def test_a_worker_that_goes_away_ends_the_wait(queue):
    queue.redis.zadd(queue.key("workers"), {"the test": 2**50})
    words = ["run", "-", "--run", "left", "--wait", 0, "--queue", queue.name]
    with started(*words, env={"PADDOCK_REDIS": queue.url}) as process:
        process.stdin.close()
        wait_for(lambda: queue.redis.llen(queue.key("in")), "the job")
        queue.redis.zadd(queue.key("workers"), {"the test": 1})
        assert process.wait(PATIENCE_S) == 3
        assert "paddock cancel --run left" in process.stderr.read()


def test_ctrl_c_cancels_the_job_on_a_shared_queue(served):
    words = ["run", "-", "--run", "stopped", "--id", "j", "--queue", served.name]
    with started(*words, env={"PADDOCK_REDIS": served.url}) as process:
        process.stdin.write(FOR_EVER)
        process.stdin.close()
        wait_for(lambda: served.redis.exists(served.key("running:stopped")), "the job to start")
        process.send_signal(signal.SIGINT)
        assert process.wait(PATIENCE_S) == -signal.SIGINT
    assert served.reply({"run": "stopped", "iteration": 0})["status"] == "cancelled"


def test_a_mistyped_file_is_not_sent_as_a_frame_name(served, prices):
    words = ["run", "-", "--frame", "p=typo.csv", "--json"]
    done = served.cli(*words, input="len(p)")
    assert done.returncode == 2 and "typo.csv: no file and no stored frame" in done.stderr
    assert served.cli("run", "-c", "1", "--frame", "p=typo.xlsx").returncode == 2
    served.cli("frame", "put", "typo.csv", prices)
    reply = json.loads(served.cli(*words, input="len(p)").stdout)
    assert reply["value"] == 3 and all(figure == round(figure, 3) for figure in reply["usage"].values())


@pytest.mark.parametrize("private", [True, False])
def test_ctrl_c_in_a_sweep_prints_the_rows_so_far(served, temp, private):
    ours, theirs = pty.openpty()  # the progress bar tells when the first row is in
    settings = {"TMPDIR": str(temp)} if private else {"PADDOCK_REDIS": served.url}
    words = ["sweep", "-", "--grid", "a=1,2", "--csv", "--slots", 2, "--queue", served.name]
    with open(ours, "rb", buffering=0) as terminal, started(*words, env=settings, stderr=theirs) as process:
        os.close(theirs)
        # The bar skips a change that comes too soon after a draw, and sending the last job may draw it.
        process.stdin.write("import time\ntime.sleep(250 if params['a'] == 1 else 0.2)\nresult = 7")
        process.stdin.close()
        shown = b""
        while b"1/2 jobs" not in shown:
            assert select.select([terminal], [], [], PATIENCE_S)[0], shown
            shown += terminal.read(4096)
        process.send_signal(signal.SIGINT)
        assert process.wait(PATIENCE_S) == -signal.SIGINT
        assert process.stdout.read().splitlines() == ["a,status,value", "2,ok,7"]
    assert not list(temp.iterdir())
