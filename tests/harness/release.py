"""The released paddock, taken from git, for tests of what must keep working beside today's.

It is unpacked and built under the build folder on first use. Without its commit, such tests are skipped.
"""

import contextlib
import fcntl
import functools
import json
import os
import subprocess
import sys
import textwrap

import pytest

from harness.machine import BUILD, PATIENCE_S, ROOT, environment, program
from harness.worker import Worker

COMMIT = "0fc26bcaf92d4762c0732160ccf082d068e7100d"
_FOLDER = BUILD / f"release-{COMMIT[:7]}"


def _run(*command, **options):
    done = subprocess.run(command, capture_output=True, **options)
    assert done.returncode == 0, f"{command} failed:\n{os.fsdecode(done.stdout + done.stderr)}"
    return done.stdout


def _once(step, work):
    """Does `work` unless an earlier test run did. Other pytest processes wait for the one that does it."""
    _FOLDER.mkdir(parents=True, exist_ok=True)
    with open(_FOLDER / f"{step}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (stamp := _FOLDER / f"{step}.done").exists():
            work()
            stamp.touch()


@functools.cache
def source():
    """The folder that holds the release's files."""
    folder = _FOLDER / "source"

    def unpack():
        git = (program("git"), "-C", ROOT)
        if subprocess.run([*git, "cat-file", "-e", COMMIT], capture_output=True).returncode:
            pytest.skip(f"this checkout does not have the release's commit, {COMMIT[:7]}")
        folder.mkdir(exist_ok=True)
        _run("tar", "-x", "-C", folder, input=_run(*git, "archive", COMMIT))

    _once("unpack", unpack)
    return folder


@functools.cache
def binary(optimised=False):
    """The release's `paddock` program, built for this Python. Tests leave it unoptimised, to build sooner."""
    step = "build-optimised" if optimised else "build"
    files, folder = source(), _FOLDER / step

    def build():
        settings = {
            "CMAKE_BUILD_TYPE": "RelWithDebInfo" if optimised else "None",
            "CMAKE_MAKE_PROGRAM": program("ninja"),
            "CMAKE_PREFIX_PATH": sys.prefix,
            "PKG_CONFIG_EXECUTABLE": program("pkg-config"),
            "Python_EXECUTABLE": sys.executable,
        }
        options = [f"-D{name}={value}" for name, value in settings.items()]
        _run(program("cmake"), "-S", files, "-B", folder, "-G", "Ninja", *options)
        _run(program("ninja"), "-C", folder, "paddock", "paddock-zygote")

    _once(step, build)
    return folder / "bin" / "paddock"


def worker(queue, *flags, **options):
    """A released worker, for a `with` block. It takes what `Worker` takes."""
    return Worker(queue, *flags, binary=binary(), **options)


def _aimed_at(queue):
    return environment({"PADDOCK_REDIS": queue.url, "PADDOCK_QUEUE": queue.name} if queue else None)


def cli(queue, *words, text=True, **options):
    """Runs the released command line on `queue`, which may be None, and captures its output."""
    command = [binary(), *map(str, words)]
    return subprocess.run(
        command, env=_aimed_at(queue), capture_output=True, text=text, timeout=PATIENCE_S, **options
    )


_PYTHON_PROGRAM = """
import json, sys
import paddock
assert paddock.__file__.startswith(sys.argv[1]), paddock.__file__
result = None
exec(compile(sys.argv[2], "<test's code>", "exec"))
print(json.dumps(result))
"""


@contextlib.contextmanager
def python_started(queue, code):
    """Starts what `python` runs. Gives a function that waits for its end and returns its `result`."""
    package = source() / "client"
    with subprocess.Popen(
        [sys.executable, "-c", _PYTHON_PROGRAM, package, textwrap.dedent(code)],
        env=_aimed_at(queue) | {"PYTHONPATH": str(package)},
        cwd=package,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:

        def result():
            output, errors = process.communicate(timeout=2 * PATIENCE_S)
            assert process.returncode == 0, errors
            return json.loads(output.splitlines()[-1])

        try:
            yield result
        finally:
            process.kill()


def python(queue, code):
    """Runs `code` in a new Python in which `paddock` is the released client, already imported.

    There `paddock.connect()` reaches `queue`. Returns the code's variable `result`, carried as JSON.
    """
    with python_started(queue, code) as result:
        return result()
