"""`paddock doctor` must tell a host that enforces from one that does not."""

import json
import os
import platform
import subprocess
import sys

import pandas as pd
import pytest

from harness import BUILD, RedisServer, cli
from harness.kernel import hide_landlock, landlock_abi


def doctor(tmp_path, *words, **options):
    done = cli("doctor", "--scratch-dir", tmp_path, *words, **options)
    assert not list(tmp_path.iterdir())
    return done


def test_every_layer_is_enforced_with_no_redis(tmp_path):
    done = doctor(tmp_path, "--json")
    report = json.loads(done.stdout)
    assert [check for check in report["checks"] if check["verdict"] != "enforced"] == []
    assert (done.returncode, report["ok"], report["redis"]) == (0, True, None)
    assert {check["layer"] for check in report["checks"]} == {
        "scan",
        "builtins",
        "limits",
        "landlock",
        "seccomp",
    }
    assert {c["check"] for c in report["checks"] if c["layer"] == "limits"} == {
        "memory",
        "cpu",
        "wall",
        "output",
    }
    assert (report["versions"]["python"], report["versions"]["pandas"]) == (
        platform.python_version(),
        pd.__version__,
    )
    assert report["host"]["landlock_abi"] == report["host"]["landlock_abi_used"] == landlock_abi()
    assert os.access(report["host"]["redis_server"], os.X_OK)
    assert {"measure": "warm_up", "active": True, "reason": None} in report["tuning"]
    shared_memory = os.statvfs("/dev/shm")
    assert report["host"]["cache_dir_bytes"] == shared_memory.f_blocks * shared_memory.f_frsize


def test_it_names_the_libpython_the_speed_measures_and_a_missing_redis_server(tmp_path, tmp_path_factory):
    venv = tmp_path_factory.mktemp("venv")  # an interpreter with no redis-server beside it
    subprocess.run(
        [sys.executable, "-m", "venv", "--without-pip", "--system-site-packages", venv], check=True
    )
    done = doctor(
        tmp_path, "--no-huge-pages", env={"PATH": "/absent", "PADDOCK_PYTHON": f"{venv}/bin/python"}
    )
    rows = dict(line.split(maxsplit=1) for line in done.stdout.splitlines() if line)
    libraries = subprocess.check_output(["ldd", BUILD / "lib/paddock/paddock-zygote"], text=True)
    assert done.returncode == 0
    assert rows["libpython"].startswith("shared" if "libpython" in libraries else "static")
    assert rows["redis-server"].startswith("not found")
    assert (rows["warm_up"], rows["huge_pages"]) == ("on", "off: --no-huge-pages was given")


def test_a_kernel_without_landlock_is_found_out(tmp_path, server):
    done = doctor(tmp_path, "--redis", server.url, preexec_fn=hide_landlock)
    lines = done.stdout.splitlines()
    assert done.returncode == 1
    assert [line.split()[0] for line in lines if line.endswith("open (the job did it)")] == [
        "landlock",
        "landlock",
    ]
    assert lines[-1].startswith("2 of ")
    assert "a worker starts only with --no-landlock" in done.stdout
    assert f"version {server.client.info()['redis_version']}, noeviction, appendonly off" in done.stdout


def test_a_redis_that_evicts_is_a_problem_and_its_password_is_not_shown(tmp_path):
    with RedisServer("--maxmemory-policy", "allkeys-lru", password="hunter2") as server:
        done = doctor(tmp_path, "--json", "--landlock-abi", 1, "--redis", f"unix://:hunter2@{server.socket}")
    report = json.loads(done.stdout)
    assert (done.returncode, report["ok"], report["host"]["landlock_abi_used"]) == (1, False, 1)
    assert {check["verdict"] for check in report["checks"]} == {"enforced"}
    assert report["redis"]["maxmemory_policy"] == "allkeys-lru"
    assert "noeviction" in report["redis"]["problem"]
    assert "hunter2" not in done.stdout + done.stderr


def test_a_failed_control_proves_nothing_and_an_unreachable_redis_is_named(tmp_path):
    done = doctor(
        tmp_path, "--json", "--redis", f"unix://{tmp_path}/absent", env={"PADDOCK_PYTHON": "/bin/false"}
    )
    report = json.loads(done.stdout)
    assert (done.returncode, report["ok"]) == (3, False)
    assert {check["verdict"] for check in report["checks"]} == {"unknown"}
    assert f"{tmp_path}/absent" in report["redis"]["problem"]


@pytest.mark.parametrize(
    ("words", "status", "said"),
    [
        (["now"], 2, "takes no argument"),
        (["--landlock-abi", "0"], 2, "landlock-abi"),
        (["--cache-dir", "/usr/share"], 3, "/usr/share must be hidden from jobs"),
    ],
)
def test_it_says_why_it_cannot_try(tmp_path, words, status, said):
    done = doctor(tmp_path, *words)
    assert (done.returncode, done.stdout) == (status, "")
    assert said in done.stderr
