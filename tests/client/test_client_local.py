"""`paddock.local()`, the examples of docs/python.md, and what importing the package loads."""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import paddock
from harness import BUILD, PADDOCK, ROOT, wait_for
from harness.machine import PATIENCE_S, environment

EXAMPLES = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.S)


@pytest.fixture
def temporary():
    with tempfile.TemporaryDirectory() as folder:  # shorter than tmp_path, so that a socket fits in it
        yield Path(folder)


def python(code, **variables):
    """Runs it on the build's copy of the package, which has to find the build's binary by itself."""
    path = {"PYTHONPATH": str(BUILD / "lib/paddock/python"), "PATH": "/usr/bin:/bin"}
    env = environment(path | {name: str(value) for name, value in variables.items()})
    command = [sys.executable, "-W", "error::ResourceWarning", "-c", code]
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=PATIENCE_S)
    assert done.stderr == ""
    return done.stdout


@pytest.mark.parametrize(
    "number, printed", list(enumerate(["0.0166", "status: rejected", "[10, 20] [10, 20, 40]", "64, 81]"]))
)
def test_the_documented_examples_run_and_leave_nothing(number, printed, temporary):
    assert len(EXAMPLES) == 4
    assert printed in python(EXAMPLES[number], TMPDIR=temporary)
    assert not list(temporary.iterdir())


def test_a_private_worker_takes_limits_and_ends_with_a_killed_process(temporary):
    code = """if True:
        import os, paddock
        client = paddock.local(slots=1, limits={"wall_s": 20})
        status = client.run("1", limits={"wall_s": 21}).status
        print(status, len(os.listdir(os.environ["TMPDIR"])), flush=True)
        os.kill(os.getpid(), 9)
    """
    assert python(code, TMPDIR=temporary) == "invalid 1\n"
    wait_for(lambda: not list(temporary.iterdir()), "the private folder to go")


def test_a_failed_start_says_why(monkeypatch, tmp_path):
    monkeypatch.setenv("PADDOCK_BINARY", str(PADDOCK))
    with pytest.raises(paddock.Unavailable, match="--no-such-flag"):
        paddock.local(flags=["--no-such-flag"])
    monkeypatch.setenv("PADDOCK_BINARY", str(tmp_path / "absent"))
    with pytest.raises(paddock.Unavailable, match="absent: No such file"):
        paddock.local()
    monkeypatch.delenv("PADDOCK_BINARY")
    monkeypatch.setattr("paddock.private._candidates", list)
    with pytest.raises(paddock.Unavailable, match="only the Python client is installed"):
        paddock.local()


def test_the_codec_loads_no_redis_and_plain_jobs_need_no_pandas(served):
    code = f"""if True:
        import sys
        sys.modules["pandas"] = sys.modules["numpy"] = None
        import paddock.codec.values
        assert "redis" not in sys.modules
        with paddock.connect({served.url!r}, queue={served.name!r}) as client:
            print(client.sweep("{{'n': np.int64(params['n'])}}", {{"n": [1, 2]}}).values)
            reply = client.run("pd.Series([1])")
            print(reply.value.code, "Series" in reply.feedback(), "Series" in reply._repr_html_())
    """
    assert python(code) == "[{'n': 1}, {'n': 2}]\n1 True True\n"


def test_every_public_name_can_be_imported():
    assert all(getattr(paddock, name) for name in paddock._HOMES)
    source = Path(paddock.__file__).read_text()
    assert sorted(re.findall(r" as (\w+)$", source, re.M)) == sorted(paddock._HOMES)  # what type checkers see
