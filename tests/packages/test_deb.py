"""The .deb, installed by apt in a throwaway system."""

import contextlib
import ctypes
import errno
import json
import re
import shlex
import shutil

import pytest

from harness import ROOT, wait_for
from packages import trial
from packages.trial import run

UNIT = "/lib/systemd/system/paddock-worker.service"
PROGRAMS = ("usr/bin/paddock", "usr/lib/paddock/paddock-zygote")
PRIVATE_TMP = ("--perms", "1777", "--tmpfs", "/tmp")


def test_the_program_and_local_run_the_main_job_for_any_user(image):
    trial.check_packages_folder(image.system.files / "usr/lib/paddock/python")
    user = image.settings["USER"]
    trial.check_main_reply(image.system.run("paddock", *trial.main_job("/usr"), user=user))
    reply = trial.check_main_reply(image.system.run("/usr/bin/python3", *trial.local_job("/usr"), user=user))
    assert reply["client"].startswith("/usr/lib/python3/dist-packages/")


def test_the_dockerfiles_release_has_pandas_2_or_later(image):
    release = image.system.run("sh", "-c", ". /etc/os-release && echo $VERSION_CODENAME").strip()
    if f"debian:{release}" not in image.settings["ARG"]:
        pytest.skip("another release stands in for it; `scripts/test-hosts docker-image` uses the real one")
    report = json.loads(image.system.run("paddock", "doctor", "--json", user=image.settings["USER"]))
    assert int(report["versions"]["pandas"].split(".")[0]) >= 2


def test_depends_names_the_owner_of_every_library(image):
    depends = set(re.findall(r"(?:^|, )([^\s,]+)", run("dpkg-deb", "--field", image.deb, "Depends")))
    assert {
        "libmicrohttpd12",
        "python3",
        "python3-charset-normalizer",
        "python3-msgpack",
        "python3-pandas",
        "python3-redis",
    } <= depends
    programs = [image.system.files / program for program in PROGRAMS]
    assert not any(map(trial.library_paths, programs))
    needed = set(re.findall(r"NEEDED.*\[(.*)\]", run("readelf", "-d", *programs)))
    owners = image.system.run("dpkg-query", "--search", *(f"*-linux-gnu/{library}" for library in needed))
    provided = {line.rpartition("/")[2] for line in owners.splitlines() if line.split(":")[0] in depends}
    assert needed and provided == needed


def test_the_manual_and_completions_are_where_debian_looks(image):
    listed = run("dpkg-deb", "--contents", image.deb)
    for path in (
        "man/man1/paddock.1.gz",
        "bash-completion/completions/paddock",
        "zsh/vendor-completions/_paddock",
        "fish/vendor_completions.d/paddock.fish",
        "doc/paddock/copyright",
    ):
        assert f"./usr/share/{path}\n" in listed


def test_only_root_and_the_worker_can_read_the_config(image):
    assert image.system.run("stat", "-c", "%U %G %a", "/etc/paddock/config.json") == "root paddock 640\n"


def test_systemd_accepts_the_unit_and_rates_it_as_confined(image, tmp_path):
    unit = tmp_path / "paddock-worker.service"
    unit.write_text((image.system.files / UNIT[1:]).read_text().replace("/usr/bin/paddock", "/bin/true"))
    verified = trial.attempt("systemd-analyze", "verify", "--man=no", "--recursive-errors=no", unit)
    assert verified.returncode == 0 and unit.name not in verified.stderr, verified.stderr
    run("systemd-analyze", "security", "--offline=yes", "--threshold=25", unit)


def system_calls(names):
    for name in names:
        if name.startswith("@"):
            lines = [line.strip() for line in run("systemd-analyze", "syscall-filter", name).splitlines()[1:]]
            yield from system_calls(line for line in lines if line and not line.startswith("#"))
        else:
            yield name


def write_filter(allowed, path):
    """What SystemCallFilter= with SystemCallErrorNumber=EPERM loads."""
    allow, refuse = ctypes.c_uint32(0x7FFF0000), ctypes.c_uint32(0x00050000 | errno.EPERM)
    seccomp = ctypes.CDLL("libseccomp.so.2")
    seccomp.seccomp_init.restype = ctypes.c_void_p
    context = ctypes.c_void_p(seccomp.seccomp_init(refuse))
    for name in set(system_calls(allowed)):
        if (number := seccomp.seccomp_syscall_resolve_name(name.encode())) >= 0:
            assert seccomp.seccomp_rule_add(context, allow, number, 0) == 0
    with path.open("wb") as file:
        assert seccomp.seccomp_export_bpf(context, file.fileno()) == 0
    seccomp.seccomp_release(context)


@contextlib.contextmanager
def service(system, unit, allowed, scratch):
    """The unit's command as its user, with its filter, on a read-only system. systemd itself is not run."""
    write_filter(allowed, scratch / "filter")
    with (scratch / "filter").open("rb") as program:
        options = [*PRIVATE_TMP, "--seccomp", program.fileno()]
        command = system.command(
            *shlex.split(unit["ExecStart"]), user=unit["User"], read_only=True, options=options
        )
        with trial.running(*command, pass_fds=[program.fileno()]) as process:
            yield process


def test_the_units_command_serves_jobs_under_the_units_filter(image, tmp_path):
    system = image.system
    unit = dict(re.findall(r"(?m)^(\w+)=(.*)", (system.files / UNIT[1:]).read_text()))
    assert not {"MemoryDenyWriteExecute", "ProcSubset", "ProtectProc"} & set(unit)
    with trial.running(*system.command("redis-server", "--save", "", "--loglevel", "warning")):
        wait_for(lambda: system.attempt("paddock", "status").returncode in (0, 1), "Redis")
        with service(system, unit, unit["SystemCallFilter"].split(), tmp_path):
            job = [*trial.main_job("/usr"), "--redis", "redis://localhost", "--wait", "120"]
            reply = trial.check_main_reply(system.run("paddock", *job))
        assert "landlock" in json.dumps(reply["provenance"]["isolation"]).lower()
        # The control: the usual group alone is not enough, so the filter was in force.
        with service(system, unit, ["@system-service"], tmp_path) as starved:
            assert starved.wait(60) == 3


def test_an_edited_config_outlives_a_reinstall_and_a_purge_leaves_nothing(image):
    system = image.system
    shutil.copy(image.deb, system.files / "paddock.deb")
    install = ["dpkg", "--no-triggers", "--install", "/paddock.deb"]
    config = system.files / "etc/paddock/config.json"
    config.write_text('{"slots": 3}')
    system.run(*install)
    assert config.read_text() == '{"slots": 3}'

    system.run("dpkg", "--no-triggers", "--purge", "paddock")
    for path in ("etc/paddock", "usr/lib/paddock", "usr/bin/paddock", "usr/share/doc/paddock"):
        assert not (system.files / path).exists()

    system.run(*install)
    assert config.read_text() == (ROOT / "packaging/deb/config.json").read_text()
