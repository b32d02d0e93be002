"""A job's `files`: what its folder holds, what is refused, and how large files travel."""

import hashlib
import importlib.util
import random

import numpy as np
import pandas as pd
import pytest

import paddock
from harness import Worker, release, wait_for
from harness.operations import FOREVER, cancel, holder, wait_until

PATH = "from pathlib import Path\n"
HAS_ARROW = bool(importlib.util.find_spec("pyarrow"))
PRICES = pd.DataFrame(
    {"Close": 100 + np.sin(np.arange(60.0)).cumsum(), "Note": "-down"},
    index=pd.date_range("2024-01-01", periods=60, name="Date"),
)


def id_of(content):
    return "sha256:" + hashlib.sha256(content).hexdigest()


def noise(size, seed=0):
    return random.Random(seed).randbytes(size)


@pytest.fixture(scope="module")
def client(served):
    with paddock.connect(served.url, queue=served.name) as connected:
        yield connected


@pytest.fixture(scope="module")
def prices(served):
    return served.put_frame("files-prices", PRICES)


def test_text_and_bytes_are_there_and_are_no_artifacts(served):
    files = {"a.txt": "é\r\n", "./deep/er/b.bin": b"\0\xff", "empty": "", "absent": None}
    code = PATH + "{str(p): p.read_bytes() for p in Path().rglob('*') if p.is_file()}"
    reply = served.run(code, files=files)
    expected = {"a.txt": "é\r\n".encode(), "deep/er/b.bin": b"\0\xff", "empty": b""}
    assert (reply["value"], reply["artifacts"], reply["events"]) == (expected, {}, [])
    assert reply["provenance"]["files"] == {path: id_of(content) for path, content in expected.items()}


@pytest.mark.parametrize("size", [1, 100_000])
def test_only_what_the_job_changes_comes_back(served, size):
    files = dict.fromkeys(["same", "rewritten", "moved", "removed"], b"a" * size)
    code = PATH + (
        "with Path('rewritten').open('r+b') as file: file.write(b'b')\n"
        "Path('moved').rename('there'); Path('removed').unlink(); Path('new').write_text('n')"
    )
    assert served.run(code, files=files)["artifacts"] == {
        "rewritten": b"b" + b"a" * (size - 1),
        "there": b"a" * size,
        "new": b"n",
    }


@pytest.mark.parametrize(
    ("path", "read"),
    [
        ("p.csv", "pd.read_csv(path, index_col='Date', parse_dates=True)"),
        ("data/p.TSV.gz", "pd.read_csv(path, sep='\\t', index_col='Date', parse_dates=True)"),
        ("p.parquet", "pd.read_parquet(path)"),
        ("p.feather", "pd.read_feather(path)"),
    ],
)
def test_frame_is_written_as_cut(served, prices, path, read):
    reply = served.run(
        f"path = {path!r}\nread = {read}\n"
        "[len(read), str(read.index[-1].date()), read.Note.iloc[0], bool(np.allclose(read.Close, p.Close))]",
        frames={"p": {"ref": prices, "until": "2024-01-10"}},
        files={path: {"frame": "p"}},
    )
    if "csv" not in read and not HAS_ARROW:
        assert reply["status"] == "invalid"
        assert f'"{path}"' in reply["error"]["message"] and "pyarrow" in reply["error"]["message"]
        return
    assert (reply["error"], reply["value"], reply["artifacts"]) == (
        None,
        [10, "2024-01-10", "-down", True],
        {},
    )
    assert reply["provenance"]["files"] == {path: {"frame": "p"}}


def test_check_cuts_a_frames_file_and_keeps_the_other_files(client, prices):
    code = "import rule\nrule.of(pd.read_csv('p.csv', index_col='Date', parse_dates=True).Close)"
    rule = "def of(close):\n    return close.shift(-1) + len(np.fromfile('big'))"
    files = {"p.csv": {"frame": "p"}, "rule.py": rule, "big": bytes(80_000)}
    reply = client.run(code, frames={"p": prices}, files=files, check=["lookahead"])
    assert reply.lookahead.verdict == "leak", reply


@pytest.mark.parametrize(
    ("files", "path", "cause"),
    [
        ({"/data/a.csv": ""}, "/data/a.csv", "absolute"),
        ({"../a": ""}, "../a", "has .."),
        ({"a/../b": ""}, "a/../b", "has .."),
        ({"": ""}, "", "empty"),
        ({"a//b": ""}, "a//b", "empty"),
        ({"a/": ""}, "a/", "empty"),
        ({"a\\b": ""}, "a\\b", "backslash"),
        ({"a\0b": ""}, "a\\x00b", "control"),
        ({"a" * 256: ""}, "a" * 255, "255 bytes"),
        ({"a/" * 16 + "b": ""}, "a/" * 16 + "b", "16 parts"),
        ({"a": "", "./a": ""}, "a", "twice"),
        ({"a": "", "a/b": ""}, "a/b", "both a file and a folder"),
        ({"a/b/c": "", "a/b": ""}, "a/b", "both a file and a folder"),
        ({str(n): "" for n in range(201)}, "200", "at most 200"),
        ({"a": 1}, "a", "must be text"),
        ({"a": {"ref": "prices"}}, "a", "must be text"),
        ({"a.xlsx": {"frame": "p"}}, "a.xlsx", "must end in .csv"),
        ({"a.csv": {"frame": "q"}}, "a.csv", "frame 'q', which the job lacks"),
        ({"pandas.py": ""}, "pandas.py", "hide the library pandas"),
        ({"wave/own.py": ""}, "wave/own.py", "hide the library wave"),
        ({"dateutil/__init__.py": ""}, "dateutil/__init__.py", "hide the library dateutil"),
        ({"own.py": "", "own/a.py": ""}, "own/a.py", "both a module and a package"),
        ({"own.py": b"# coding: latin-1\nx = '\xe9'"}, "own.py", "not UTF-8"),
        ({"own.py": "#" * (2**20 + 1)}, "own.py", "1 MiB"),
        ({"own.py": {"ref": id_of(b"")}}, "own.py", "must be in the message"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_refusal_names_the_path(served, files, path, cause):
    reply = served.run("print('ran')", files=files)
    assert (reply["status"], reply["error"]["type"], reply["stdout"]) == ("invalid", "InvalidJob", "")
    assert f'"{path}"' in reply["error"]["message"] and cause in reply["error"]["message"]


def test_stored_file_that_is_not_there(served):
    reply = served.run("1", files={"a": {"ref": id_of(b"never stored")}})
    assert reply["status"] == "invalid"
    assert "stored file" in reply["error"]["message"] and id_of(b"never stored") in reply["error"]["message"]


def test_missing_file_is_explained(served):
    hint = served.run("pd.read_csv('price.csv')", files={"prices.csv": "a"})["error"]["hint"]
    assert "Did you mean 'prices.csv'" in hint


def test_more_than_the_folder_holds(queue, tmp_path):
    policy = tmp_path / "small.json"
    policy.write_text('{"v": 1, "name": "small", "extends": "research", "scratch_mb": 1, "scratch_files": 4}')
    wide = pd.DataFrame({"x": np.arange(100_000) / 7})
    with (
        Worker(queue, "--policies", str(policy), slots=1),
        paddock.connect(queue.url, queue=queue.name) as client,
    ):
        for files, path, cause in [
            ({"a": noise(700_000), "b": noise(700_000, 1)}, "b", "at most 1 MB"),
            ({"wide.csv": {"frame": "wide"}}, "wide.csv", "at most 1 MB"),
            ({"a/b/c": "", "d/e": ""}, "d/e", "at most 4 files and folders"),
        ]:
            reply = client.run("1", policy="small", frames={"wide": wide}, files=files)
            assert reply.status == "invalid", reply
            assert f'"{path}"' in reply.error.message and cause in reply.error.message
        assert client.run("1", policy="small", files={"a/b/c": bytes(1 << 20), "d": ""}).status == "ok"


def test_large_file_is_stored_once_fetched_once_and_held(queue):
    content = noise(9 << 20)
    key = queue.key(f"frame:{id_of(content)}")
    code = PATH + "import hashlib\n'sha256:' + hashlib.sha256(Path('b').read_bytes()).hexdigest()"
    with paddock.connect(queue.url, queue=queue.name) as client, Worker(queue, slots=1) as worker:
        files = {"a": content, "small": "s", "b": content}
        for reply in client.map(code, [{}, {}], files=files, run="first"):
            assert (reply.value, reply.artifacts) == (id_of(content), {})
            assert reply.provenance["files"]["a"] == id_of(content)
        assert len(queue.redis.keys(queue.key("chunk:*"))) == 10
        assert worker.log().count("frame.fetched") == 1
        client.remove_run("first")  # Its records would keep the file too.

        def expire_holds():
            queue.redis.zadd(queue.key("frame-expiry"), {id_of(content): 0})
            client.put_frame("other", PRICES)
            client.remove_frame("other")  # which collects what has expired

        blocker = client.submit("import time\ntime.sleep(60)")
        pending = client.submit(code + "\n1 / 0", files=files, dead_letter="all")
        wait_for(lambda: queue.redis.hget(key, "refs") == b"2")
        expire_holds()
        client.cancel(blocker)
        assert client.wait(pending).error.type == "ZeroDivisionError"
        expire_holds()
        assert queue.redis.exists(key)
        assert client.wait(client.replay(pending)).error.type == "ZeroDivisionError"


def test_released_worker_leaves_a_waiting_job_with_files(queue):
    with Worker(queue, slots=1) as new:
        holder(queue, queue.submit(FOREVER, run="gate", id="gate"))
        waiting = queue.submit("import own\nown.x", files={"own.py": "x = 7"})
        wait_until(queue, waiting=1)
        with release.worker(queue, slots=1) as old:
            assert old.is_called(queue.run("1")["provenance"]["worker"])
            cancel(queue, "gate")
            reply = queue.reply(waiting)
            assert reply["value"] == 7 and new.is_called(reply["provenance"]["worker"])


def test_client_reads_paths_and_explains_mistakes(client, tmp_path):
    (tmp_path / "local.py").write_text("x = 7")
    assert client.run("import own\nown.x", files={"own.py": tmp_path / "local.py"}).value == 7
    with pytest.raises(TypeError, match="put it in frames"):
        client.run("1", files={"a.csv": PRICES})
    with pytest.raises(TypeError, match="relative paths"):
        client.run("1", files=["a.csv"])
    with pytest.raises(FileNotFoundError):
        client.run("1", files={"a": tmp_path / "none"})


def test_command_line(served, prices, tmp_path):
    (tmp_path / "own/__pycache__").mkdir(parents=True)
    (tmp_path / "own/__pycache__/stale.pyc").write_bytes(b"\xff")
    (tmp_path / "own/part.py").write_text("x = 7")
    (tmp_path / "large.bin").write_bytes(noise(9 << 20, 2))
    (tmp_path / "job.py").write_text(
        PATH + "from own.part import x\n"
        "print(x, len(pd.read_csv('p.csv')), Path('in/big').stat().st_size, *sorted(Path().rglob('*.p*')))\n"
        "result = x"
    )
    flags = ["--frame", f"p={prices}", "--until", "2024-01-05", "--file", "p.csv=p"]
    flags += ["--file", str(tmp_path / "own"), "--file", f"in/big={tmp_path / 'large.bin'}"]
    job = str(tmp_path / "job.py")
    assert f"7 5 {9 << 20} own/part.py\n" in served.cli("run", job, *flags).stdout
    assert served.cli("sweep", job, "--grid", "n=1,2", "--csv", *flags).stdout.count(",ok") == 2
    served.cli("submit", job, "--run", "files-cli", *flags)
    assert served.reply({"run": "files-cli", "iteration": 0})["value"] == 7


@pytest.mark.parametrize(
    ("flags", "told"),
    [
        (["--file", "no-such-file"], "cannot read the file no-such-file"),
        (["--file", "a="], "PATH=SOURCE"),
        (["--file", f"../a={__file__}"], '"../a"'),
        (["--file", f"a={__file__}", "--file", f"a={__file__}"], "twice"),
    ],
)
def test_command_line_refusals(served, flags, told):
    done = served.cli("run", "-c", "1", *flags)
    assert done.returncode == 2 and told in done.stderr


@pytest.mark.parametrize(
    ("ending", "limits", "rule"),
    [
        ("while True: pass", {"cpu_s": 1}, "cpu"),
        ("np.ones(10**9)", {"memory_mb": 100}, "memory"),
        ("while True: print('x' * 10_000)", {}, "output"),
        ("result = bytes(2 << 20)", {}, "output"),
        ("pass", {}, "output"),
    ],
)
def test_job_at_a_limit_keeps_the_files_that_fit(served, ending, limits, rule):
    code = PATH + (
        "Path('a').write_text('first'); Path('large').write_bytes(bytes(2 << 20)); Path('z').mkdir()\n"
        "Path('z/last').write_text('last'); Path('changed').write_text('new')\n"
    )
    reply = served.run(
        code + ending, files={"given": "g", "changed": "old"}, limits={"output_mb": 1} | limits
    )
    assert (reply["status"], reply["events"][-1]["rule"]) == ("limit", rule)
    assert reply["artifacts"] == {"a": b"first", "z/last": b"last", "changed": b"new"}


def test_job_with_no_files_of_its_own_keeps_them_too(served):
    reply = served.run(PATH + "Path('a').write_text('1')\nnp.ones(10**9)", limits={"memory_mb": 100})
    assert (reply["status"], reply["artifacts"]) == ("limit", {"a": b"1"})
