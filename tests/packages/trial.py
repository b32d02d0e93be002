"""What every package is put through, and the copy of the checkout that it is built from."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from harness import ROOT
from harness.machine import PATIENCE_S

BUILD_S = 900
BUILD_FOLDER = "build/conda"  # as in scripts/test, so that the compiler cache sees the same relative paths
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
PRICES = "data/generated_prices.csv"

LOCAL = f"""
import json, pathlib, sys, pandas, paddock
examples = pathlib.Path(sys.argv[1])
prices = pandas.read_csv(examples / {PRICES!r}, index_col="Date", parse_dates=True)
with paddock.local(slots=1) as client:
    reply = client.run((examples / "sma_cross.py").read_text(), frames={{"prices": prices}})
print(json.dumps({{"status": reply.status, "value": reply.value, "client": paddock.__file__}}))
"""


def _alone(words, env):
    """Popen's arguments. Only `env` is passed on, so that nothing leads a command back to the checkout."""
    env = {"PATH": SYSTEM_PATH, "LANG": "C.UTF-8"} | {name: str(value) for name, value in (env or {}).items()}
    return {"args": [str(word) for word in words], "env": env, "cwd": "/", "text": True}


def attempt(*words, env=None, input=""):
    return subprocess.run(**_alone(words, env), input=input, capture_output=True, timeout=BUILD_S)


@contextlib.contextmanager
def running(*words, env=None, **options):
    with subprocess.Popen(**_alone(words, env), **options) as process:
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(PATIENCE_S)
            finally:
                process.kill()


def output(done):
    assert done.returncode == 0, f"{done.args}\n{done.stdout[-4000:]}\n{done.stderr[-4000:]}"
    return done.stdout


def run(*words, **options):
    return output(attempt(*words, **options))


def source_files():
    """What a commit of the work tree would hold."""
    listing = ["git", "-C", ROOT, "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    names = subprocess.check_output(listing, text=True).split("\0")
    return [name for name in names if name and os.path.lexists(ROOT / name)]


def copy_source(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(ROOT / name, folder / name, follow_symlinks=False)


@contextlib.contextmanager
def checkout(parent):
    """A copy of the checkout. It is gone afterwards, with whatever was built in it."""
    folder = parent / "checkout"
    copy_source(folder, source_files())
    yield folder
    shutil.rmtree(folder)


def build_environment(scratch):
    """The conda toolchain, with compiled objects shared between builds that lie under `scratch`."""
    return {
        "PATH": f"{Path(sys.executable).parent}:{SYSTEM_PATH}",
        "TMPDIR": scratch,
        "CC": "gcc",
        "CMAKE_C_COMPILER_LAUNCHER": "ccache",
        "CCACHE_DIR": os.environ.get("CCACHE_DIR", scratch / "ccache"),
        "CCACHE_BASEDIR": scratch,
        "CCACHE_NOHASHDIR": "1",
        "SKBUILD_BUILD_DIR": BUILD_FOLDER,
        "PIP_NO_INDEX": "1",
        "PIP_NO_CACHE_DIR": "1",
        "PIP_ROOT_USER_ACTION": "ignore",
    }


def check_main_reply(printed):
    """`printed` is a reply as JSON. Its value must be what the main job gives with no sandbox."""
    names = {"prices": pd.read_csv(ROOT / "examples" / PRICES), "params": {}}
    exec((ROOT / "examples/sma_cross.py").read_text(), names)
    reply = json.loads(printed)
    assert (reply["status"], reply["value"]) == ("ok", pytest.approx(names["result"]))
    return reply


def main_job(prefix):
    """The words after `paddock` that run the main job from the examples that a package installed."""
    examples = f"{prefix}/share/doc/paddock/examples"
    return ["run", f"{examples}/sma_cross.py", "--frame", f"prices={examples}/{PRICES}", "--json"]


def local_job(prefix):
    """The same for `python`, through paddock.local()."""
    return ["-c", LOCAL, f"{prefix}/share/doc/paddock/examples"]


def check_packages_folder(folder):
    """The Python packages are whole and compiled. Asked before any run, which might compile them."""
    modules = list(folder.rglob("*.py"))
    assert {module.relative_to(folder).parts[0] for module in modules} == {"paddock", "paddock_cell"}
    assert [m for m in modules if not list(m.parent.glob(f"__pycache__/{m.stem}.*.pyc"))] == []
    check_client_folder(folder / "paddock")


def check_client_folder(folder):
    assert (folder / "py.typed").is_file()
    assert not (folder / "lua").is_symlink()
    scripts = ROOT / "queue/lua"
    assert {p.relative_to(folder / "lua"): p.read_bytes() for p in folder.rglob("*.lua")} == {
        p.relative_to(scripts): p.read_bytes() for p in scripts.rglob("*.lua")
    }


def check_http_library(program):
    """It is loaded only when a server starts, so a job that runs does not show that it is found."""
    words = ["dashboard", "--json", "--http", "127.0.0.1:0", "--redis", f"unix://{program}.absent"]
    with running(program, *words, stdout=subprocess.PIPE) as dashboard:
        assert json.loads(dashboard.stdout.readline())["url"].startswith("http://127.0.0.1:")
        assert f"{sys.prefix}/lib/libmicrohttpd" in Path(f"/proc/{dashboard.pid}/maps").read_text()


def library_paths(program):
    """The folders in a program's RPATH or RUNPATH."""
    lines = [line for line in run("readelf", "-d", program).splitlines() if "PATH)" in line]
    return [folder for line in lines for folder in line.partition("[")[2].rstrip("]").split(":")]
