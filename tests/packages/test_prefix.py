"""`cmake --install`, into a prefix that then moves."""

import sys
from pathlib import Path

import pytest

from packages import trial
from packages.trial import run


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    scratch = tmp_path_factory.mktemp("cmake")
    env = trial.build_environment(scratch)
    with trial.checkout(scratch) as source:
        run("cmake", "-S", source, "-B", source / trial.BUILD_FOLDER, "-G", "Ninja", env=env)
        run("cmake", "--build", source / trial.BUILD_FOLDER, env=env)
        run("cmake", "--install", source / trial.BUILD_FOLDER, "--prefix", scratch / "first", env=env)
    trial.check_packages_folder(scratch / "first/lib/paddock/python")
    return (scratch / "first").rename(scratch / "moved here")


def test_the_program_runs_the_main_job(prefix):
    trial.check_main_reply(run(prefix / "bin/paddock", *trial.main_job(prefix)))


def test_local_runs_the_main_job(prefix):
    env = {"PYTHONPATH": prefix / "lib/paddock/python"}
    reply = trial.check_main_reply(run(sys.executable, *trial.local_job(prefix), env=env))
    assert Path(reply["client"]).is_relative_to(prefix)


def test_the_dashboard_starts(prefix):
    trial.check_http_library(prefix / "bin/paddock")


@pytest.mark.parametrize("program", ["bin/paddock", "lib/paddock/paddock-zygote"])
def test_libraries_come_from_the_toolchain_alone(prefix, program):
    assert trial.library_paths(prefix / program) == [f"{sys.prefix}/lib"]
    assert f"=> {sys.prefix}/lib/libcrypto" in run("ldd", prefix / program)


@pytest.mark.parametrize(
    ("kind", "path"),
    [
        ("man", "man/man1/paddock.1"),
        ("bash", "bash-completion/completions/paddock"),
        ("zsh", "zsh/site-functions/_paddock"),
        ("fish", "fish/vendor_completions.d/paddock.fish"),
    ],
)
def test_the_manual_and_completions_are_the_programs_own(prefix, kind, path):
    assert (prefix / "share" / path).read_text() == run(prefix / "bin/paddock", "completion", kind)
