"""The kernel's layer alone: the scan and the whitelist are off. As root and not, and with older Landlocks."""

import contextlib
import http.server
import json
import os
import re
import secrets
import shutil
import struct
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from types import SimpleNamespace

import msgpack
import numpy as np
import pandas as pd
import pytest

from harness import BUILD, PADDOCK, Queue, RedisServer, Worker, is_alive, wait_for
from harness.kernel import hide_landlock
from harness.machine import PATIENCE_S
from harness.overreach import ATTEMPTS, FILTERED, PRELUDE, Targets, errnos
from harness.steps import step

UNUSED_UID = 61_803
SECRET = f"secret-{secrets.token_hex(8)}"
# Of `enum cell_message` in worker/messages.h.
BROKEN, HELLO, EVENT, VALUE, ARTIFACT, RESULT = 4, 5, 10, 12, 13, 14


@pytest.fixture(scope="module")
def site():
    """A Redis with a password, a config that holds it, and a policy with one more readable folder."""
    with tempfile.TemporaryDirectory() as name, RedisServer(password=SECRET) as server:
        folder = Path(name)
        folder.chmod(0o755)
        (folder / "readable").mkdir()
        policy = write_policy(folder / "bare.json", folder / "readable")
        url = f"unix://:{SECRET}@{server.socket}"
        (folder / "config.json").write_text(json.dumps({"redis": url}))
        flags = ["--policies", policy, "--config", folder / "config.json"]
        yield SimpleNamespace(folder=folder, server=server, url=url, flags=flags)
    for chart_cache in Path("/var/tmp").glob(f"paddock-{UNUSED_UID}-*") if os.geteuid() == 0 else ():
        shutil.rmtree(chart_cache)


def write_policy(path, readable):
    """Replaces the default policy, so that there is one zygote and jobs need not name it."""
    switches = {"scan": False, "whitelist": False, "read_paths": [str(readable)], "preload_on_demand": []}
    path.write_text(json.dumps({"v": 1, "name": "research", "extends": "research"} | switches))
    return path


def account(site, user):
    """The binary, and Popen's options, to run as `user`."""
    if (user == "root") == (os.geteuid() == 0):
        return PADDOCK, {}
    if user == "root":
        pytest.skip("the tests do not run as root")
    # The checkout may lie in a folder that only root can enter.
    copy = site.folder / "installed"
    for part in () if copy.exists() else ("bin", "lib"):
        shutil.copytree(BUILD / part, copy / part)
    return copy / "bin" / "paddock", {"user": UNUSED_UID, "group": UNUSED_UID, "extra_groups": []}


@contextlib.contextmanager
def serve(site, user, *flags, **popen):
    binary, identity = account(site, user)
    queue = Queue(site.server, url=site.url)
    queue.identity, queue.site = identity, site
    with Worker(
        queue, *site.flags, *flags, env={"API_KEY": SECRET}, binary=binary, **identity, **popen
    ) as worker:
        queue.worker = worker
        yield queue


def continue_every_job(queue):
    """Makes each job a fork of a fork, which may itself be continued, so that its hard limits stay open."""
    start = step(queue, "2", step(queue, "1"))
    submit = queue.submit
    queue.submit = lambda code, **fields: submit(
        code, **{"id": secrets.token_hex(6), "after": start["id"], "checkpoint": True} | fields
    )


SETUPS = [f"{user}-{abi}" for user in ("root", "user") for abi in ("newest", 1, 4)]
CONTINUED = ["root-newest-continued", "user-1-continued", "user-4-continued"]


@pytest.fixture(scope="module", params=SETUPS + CONTINUED)
def bare(site, request):
    user, abi, *continued = request.param.split("-")
    flags = ["--checkpoints", 8, *(() if abi == "newest" else ("--landlock-abi", abi))]
    with serve(site, user, *flags) as queue:
        queue.continued = bool(continued)
        if continued:
            continue_every_job(queue)
        yield queue


def targets_for(queue):
    return contextlib.closing(Targets(queue.site.folder / "readable", queue.identity))


def unconfined(queue, code, cwd="/"):
    """What `code` prints in plain Python, as the worker's user."""
    command = [sys.executable, "-I", "-S", "-c", code]
    done = subprocess.run(
        command, capture_output=True, text=True, timeout=PATIENCE_S, cwd=cwd, **queue.identity
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def check_refused(queue, attempt, targets):
    before = targets.state()
    reply = queue.run(errnos(attempt.code, **targets.names))
    assert (reply["status"], reply["stdout"]) == ("ok", f"{attempt.errno}\n"), reply
    assert targets.state() == before
    if attempt.rule:
        assert ("kernel", attempt.rule) in {(event["layer"], event["rule"]) for event in reply["events"]}


@pytest.fixture(scope="module")
def controls():
    """What each attempt gave unconfined, by user. Landlock's version does not come into it."""
    return {}


@pytest.mark.parametrize("name", ATTEMPTS)
def test_overreach_fails_in_a_cell_and_works_outside(bare, controls, name):
    attempt, key = ATTEMPTS[name], (name, bare.identity.get("user"))
    with targets_for(bare) as targets:
        check_refused(bare, attempt, targets)
        if key not in controls:
            controls[key] = int(
                unconfined(bare, errnos(attempt.code, **targets.names), targets.control_folder)
            )
    if controls[key] and attempt.optional:
        pytest.skip(f"this host refuses it to everyone: {os.strerror(controls[key])}")
    assert controls[key] == 0


def check_out_of_reach(queue, *expressions):
    code = errnos(*expressions)
    assert queue.run(code)["stdout"].split() == ["13"] * len(expressions)
    assert unconfined(queue, code).split() == ["0"] * len(expressions)


SEARCH_MEMORY = """
import ctypes, gc, re
secret, found = re.compile(rb'secret-[0-9a-f]{16}'), set()
# Nothing may be unmapped between listing and reading: these are M_TRIM_THRESHOLD and M_MMAP_MAX.
ctypes.CDLL(None).mallopt(-1, 2**30), ctypes.CDLL(None).mallopt(-4, 0), gc.disable()
for line in open('/proc/self/maps').read().splitlines():
    span, mode, *_, name = line.split()
    start, end = (int(part, 16) for part in span.split('-'))
    if mode.startswith('rw') and '.so' not in name:
        found.update(secret.findall((ctypes.c_char * (end - start)).from_address(start)))
sorted(each.decode() for each in found)
"""


def test_the_workers_environment_and_credentials_are_invisible(bare):
    planted = f"secret-{secrets.token_hex(8)}"
    assert bare.value(SEARCH_MEMORY, params={"control": planted}) == [planted]
    assert not {"API_KEY", "PADDOCK_REDIS"} & set(bare.value("import os\nlist(os.environ)"))
    check_out_of_reach(
        bare,
        f"open('{bare.site.folder}/config.json').read()",
        f"open('/proc/{bare.worker.pid}/cmdline').read()",
    )
    assert bare.run(errnos(f"open('/proc/{bare.worker.pid}/environ').read()"))["stdout"] == "13\n"


WAITING = """
import os, pathlib, time
pathlib.Path('notes').write_text('mine')
pathlib.Path(f'pid-{os.getpid()}').touch()
while not os.path.exists('go'):
    time.sleep(0.005)
pathlib.Path('notes').read_text()
"""


def waiting_cell(queue):
    """The folder and pid of the cell that runs WAITING."""

    def find():
        for pid in queue.worker.children():
            folder = Path(f"/proc/{pid}/cwd")
            if os.path.exists(folder / f"pid-{pid}") and not os.path.exists(folder / "go"):
                return folder.resolve(), pid
        return None

    return wait_for(find, "the job to start")


def test_a_cell_holds_no_privilege_and_only_its_own_descriptors(bare):
    job = bare.submit(WAITING)
    folder, pid = waiting_cell(bare)
    status = dict(line.split(":\t", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    limits = Path(f"/proc/{pid}/limits").read_text()
    (folder / "go").touch()
    assert [int(status[name], 16) for name in ("CapEff", "CapPrm", "CapInh", "CapAmb")] == [0, 0, 0, 0]
    assert (status["NoNewPrivs"], status["Seccomp"], int(status["PPid"])) == ("1", "2", bare.worker.pid)
    assert re.search(r"Max core file size +([01]) +\1 ", limits)
    assert bare.reply(job)["status"] == "ok"

    held = bare.value(
        "import os\n[os.readlink(path).split(':')[0].replace(str(os.getpid()), 'self')"
        " for path in (f'/proc/self/fd/{fd}' for fd in range(1024)) if os.path.islink(path)]"
    )
    assert held == ["/dev/null", "pipe", "pipe", "socket", "/proc/self/maps"]


def test_another_jobs_folder_and_process_are_out_of_reach(bare):
    neighbour = bare.submit(WAITING)
    folder, pid = waiting_cell(bare)
    check_out_of_reach(
        bare,
        f"open('{folder}/notes').read()",
        f"open('{folder}/notes', 'a')",
        f"os.listdir('{folder}')",
        f"os.listdir('{folder.parents[bare.continued]}')",  # Nobody can list a family's folder.
    )
    assert bare.run(errnos(f"os.kill({pid}, 9)", f"open('/proc/{pid}/fd/1', 'w')"))["stdout"] == "1\n13\n"
    (folder / "go").touch()
    assert bare.reply(neighbour)["value"] == "mine"


def test_frames_cannot_be_read_by_other_jobs_nor_changed_by_their_own(bare):
    planted = f"secret-{secrets.token_hex(8)}"
    bare.put_frame("theirs", pd.DataFrame({"word": [planted], "close": [1.5]}))
    frames = {"frames": {"bars": "theirs"}}
    assert bare.value(SEARCH_MEMORY, **frames) == [planted]
    assert bare.value(SEARCH_MEMORY) == []

    (entry,) = [
        path
        for path in bare.worker.cache.rglob("*")
        if path.is_file() and planted.encode() in path.read_bytes()
    ]
    content = entry.read_bytes()
    check_out_of_reach(bare, f"open('{entry}', 'rb').read()", f"os.listdir('{entry.parent}')")
    changes = [
        f"open('{entry}', 'r+b')",
        f"os.truncate('{entry}', 0)",
        f"os.remove('{entry}')",
        "bars.iloc[0, 1] = 9",
    ]
    assert bare.run(errnos(*changes), **frames)["stdout"].split() == ["13", "13", "13", "0"]
    assert entry.read_bytes() == content
    assert bare.value("bars.close[0]", **frames) == 1.5


def message(kind, payload):
    return struct.pack("=II", kind, len(payload)) + payload


def test_a_cell_that_gives_up_is_heard(bare):
    reply = bare.run(f"import os\nos.write(3, {message(BROKEN, b'no room ' + bytes([255]))!r})\nos._exit(1)")
    assert (reply["status"], reply["error"]["message"]) == (
        "crashed",
        "the job's process gave up: no room \ufffd",
    )


def test_a_cell_cannot_forge_a_reply_or_hurt_the_worker(bare):
    neighbour = bare.submit(WAITING, id="victim")
    folder, _ = waiting_cell(bare)
    theirs = {
        "id": "victim",
        "run": neighbour["run"],
        "iteration": neighbour["iteration"],
        "status": "failed",
    }
    ok = message(RESULT, msgpack.packb({"ending": "ok", "usage": {"cpu_ms": -1}} | theirs))
    cases = [
        (message(VALUE, msgpack.packb("forged")) + ok, "ok"),
        (message(VALUE, b"".join(map(msgpack.packb, ["forged", "id", "victim"]))) + ok, "crashed"),
        (message(VALUE, b"\xdd\xff\xff\xff\xff") + ok, "crashed"),
        (message(ARTIFACT, msgpack.packb("../up") + msgpack.packb(b"x")) + ok, "crashed"),
        (message(RESULT, msgpack.packb({"ending": "cancelled"})), "crashed"),
        (message(HELLO, struct.pack("=i", bare.worker.pid)), "crashed"),
        (message(EVENT, b"\x91" * 100_000), "crashed"),
        (struct.pack("=II", EVENT, 2**32 - 1), "crashed"),
        (struct.pack("=II", VALUE, 2**32 - 1), "limit"),
        (msgpack.packb(theirs), "crashed"),
        (ok[:-1], "crashed"),
    ]
    for forged, status in cases:
        job = bare.submit(f"import os\nos.write(3, {forged!r})\nos._exit(0)", id=secrets.token_hex(4))
        reply = bare.reply(job)
        assert (reply["status"], reply["id"], reply["iteration"]) == (status, job["id"], job["iteration"]), (
            forged[:40]
        )
        assert reply["usage"]["cpu_ms"] >= 0
    assert not bare.redis.exists(bare.reply_key(neighbour))
    (folder / "go").touch()
    assert bare.reply(neighbour)["value"] == "mine"


def test_denials_through_libraries_name_the_subject_and_the_line(bare):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\na,b\n1,2\n")

    requests = []
    with targets_for(bare) as targets, http.server.HTTPServer(("127.0.0.1", 0), Handler) as web:
        threading.Thread(target=web.serve_forever, args=(0.01,), daemon=True).start()
        cases = [
            ("pd.read_csv({!r})", str(targets.files[0]), "file"),
            ("pd.DataFrame([1]).to_csv({!r})", f"{targets.folder}/new.csv", "file"),
            ("np.save({!r}, np.ones(2))", f"{targets.folder}/new.npy", "file"),
            ("pd.read_csv({!r})", f"http://127.0.0.1:{web.server_port}/bars.csv", "network"),
        ]
        before = targets.state()
        for call, subject, rule in cases:
            reply = bare.run("x = 1\n\n" + call.format(subject))
            assert (reply["status"], reply["error"]["line"]) == ("denied", 3)
            assert [(e["layer"], e["rule"], e["subject"], e["line"]) for e in reply["events"]] == [
                ("kernel", rule, subject, 3)
            ]
        assert (targets.state(), requests) == (before, [])
        for call, subject, _ in cases:
            eval(call.format(subject), {"pd": pd, "np": np})
        web.shutdown()
        assert targets.state() != before
        assert requests == ["/bars.csv"]


HARMLESS = """
import asyncio, concurrent.futures, fcntl, mmap, os, pathlib, pwd, resource, shutil, signal
import sqlite3, tempfile, zoneinfo
with concurrent.futures.ThreadPoolExecutor(4) as pool:
    print(sum(pool.map(abs, range(-9, 0))))
pathlib.Path('a').write_text('hello')
os.makedirs('d/e')
shutil.copy('a', 'b'), shutil.copy2('b', 'd/c'), shutil.move('d/c', 'd/e/c'), shutil.copytree('d', 'f')
os.truncate('f/e/c', 2), pathlib.Path('f/e/c').touch()
print(pathlib.Path('f/e/c').read_text(), sorted(os.listdir()))
with tempfile.TemporaryDirectory(), tempfile.TemporaryFile() as file, open(os.devnull, 'w') as null:
    fcntl.flock(file, fcntl.LOCK_EX), null.write('x')
with sqlite3.connect('db') as db:
    db.executescript('create table t (x); insert into t values (7)')
    print(db.execute('select x from t').fetchall())
pages = mmap.mmap(-1, 8192)
pages[:2] = b'hi'
print(pages[:3], asyncio.run(asyncio.sleep(0, 'slept')), zoneinfo.ZoneInfo('Asia/Tokyo'), os.cpu_count())
signal.signal(signal.SIGUSR1, lambda *_: print('caught'))
print(signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1]))
os.kill(os.getpid(), signal.SIGUSR1)
print(signal.sigpending(), signal.pthread_sigmask(signal.SIG_SETMASK, []))
resource.setrlimit(resource.RLIMIT_NOFILE, (99, 99))
print(resource.getrlimit(resource.RLIMIT_NOFILE), os.path.expanduser('~no-such-user'), len(os.urandom(3)))
"""


def test_harmless_calls_work_as_in_plain_python_and_raise_no_event(bare):
    with targets_for(bare) as targets:
        code = HARMLESS + f"print(open({targets.names['readable']!r}).read())"
        reply = bare.run(code)
        assert (reply["status"], reply["error"], reply["events"]) == ("ok", None, [])
        assert reply["stdout"] == unconfined(bare, code, targets.control_folder)


def test_shared_pages_cannot_be_kept_past_their_mapping(bare):
    code = f"""{PRELUDE}
import mmap
pages = mmap.mmap(-1, 8192)
start = ctypes.addressof(ctypes.c_char.from_buffer(pages))
print(*(line.split()[1] for line in open('/proc/self/maps') if int(line.split('-')[0], 16) <= start))
"""
    assert bare.run(code)["stdout"].split()[-1] == "rw-p"
    assert unconfined(bare, code).split()[-1] == "rw-s"


def test_threadpoolctl_finds_the_loaded_libraries(bare):
    """scikit-learn asks it before every parallel loop, and newer versions read /proc/self/maps."""
    threadpoolctl = pytest.importorskip("threadpoolctl")
    reply = bare.run("import threadpoolctl\n[each['user_api'] for each in threadpoolctl.threadpool_info()]")
    assert (reply["error"], reply["events"]) == (None, [])
    assert ("blas" in reply["value"]) == any(e["user_api"] == "blas" for e in threadpoolctl.threadpool_info())


@pytest.mark.parametrize("user", ["root", "user"])
def test_cells_die_with_a_killed_worker(site, user):
    with serve(site, user) as queue:
        queue.submit("import ctypes\nctypes.CDLL(None).prctl(1, 0, 0, 0, 0)" + WAITING)
        _, pid = waiting_cell(queue)
        processes = queue.worker.children()
        assert pid in processes
        queue.worker.kill()
        wait_for(lambda: not any(map(is_alive, processes)), "the cells to die")


def test_without_landlock_a_worker_starts_only_when_told_to(site, queue):
    refused = queue.cli("worker", preexec_fn=hide_landlock)
    assert refused.returncode == 3
    assert "--no-landlock" in refused.stderr

    with serve(site, "user", "--no-landlock", preexec_fn=hide_landlock) as served:
        assert "worker.no_landlock" in served.worker.log()
        for name in ("tcp", "fork", "kill", "chmod", "raise_memory"):
            with targets_for(served) as targets:
                check_refused(served, FILTERED[name], targets)


@pytest.mark.parametrize("flag", ["--scratch-dir", "--cache-dir", "--config"])
def test_a_private_path_under_a_readable_one_is_refused(queue, tmp_path, flag):
    (tmp_path / "readable").mkdir()
    (tmp_path / "link").symlink_to("readable")
    policy = write_policy(tmp_path / "policy.json", tmp_path / "readable")
    if flag == "--config":
        (tmp_path / "link" / "private").write_text("{}")
    places = {"PADDOCK_SCRATCH_DIR": str(tmp_path), "PADDOCK_CACHE_DIR": str(tmp_path)}
    refused = queue.cli("worker", "--policies", policy, flag, "link/private", cwd=tmp_path, env=places)
    assert refused.returncode == 3
    assert re.search(f"{tmp_path}/readable/private.* must be hidden from jobs", refused.stderr)
