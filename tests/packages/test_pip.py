"""The wheel, a git URL and the client alone, each in a virtual environment over the conda toolchain."""

import json
import shutil
import sys
import tomllib
import zipfile
from pathlib import Path

import msgpack
import pytest
import redis

from harness import ROOT, RedisServer, wait_for
from packages import trial
from packages.trial import attempt, run

OFFLINE = ("--no-build-isolation", "--no-deps")
TOOLCHAIN = Path(sys.executable).parent
PACKAGES = f"lib/python3.{sys.version_info.minor}/site-packages"


def make_venv(folder, shares_packages=True):
    run(sys.executable, "-m", "venv", "--without-pip", folder, *["--system-site-packages"] * shares_packages)
    return folder


def pip(venv, *words, env):
    return attempt(venv / "bin/python", "-m", "pip", *words, env=env)


def commit(source):
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-C", source]
    for words in (["init", "-q"], ["add", "."], ["commit", "-q", "-m", "Copy"]):
        run(*git, *words)
    return f"git+file://{source}"


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built by an interpreter that no longer exists."""
    scratch = tmp_path_factory.mktemp("wheel")
    builder, env = make_venv(scratch / "builder"), trial.build_environment(scratch)
    with trial.checkout(scratch) as source:
        trial.output(pip(builder, "wheel", *OFFLINE, "--wheel-dir", scratch, source, env=env))
    shutil.rmtree(builder)
    (built,) = scratch.glob("paddock_sandbox-*-cp3*-linux_*.whl")
    return built


@pytest.fixture(scope="module")
def from_wheel(wheel, tmp_path_factory):
    venv = make_venv(tmp_path_factory.mktemp("installed") / "an environment")
    trial.output(pip(venv, "install", "--no-deps", wheel, env={}))
    trial.check_packages_folder(venv / "lib/paddock/python")
    return venv


@pytest.fixture(scope="module")
def from_git(tmp_path_factory):
    scratch = tmp_path_factory.mktemp("git")
    venv = make_venv(scratch / "venv")
    with trial.checkout(scratch) as source:
        trial.output(pip(venv, "install", *OFFLINE, commit(source), env=trial.build_environment(scratch)))
    trial.check_packages_folder(venv / "lib/paddock/python")
    return venv


@pytest.fixture(params=["from_wheel", "from_git"])
def venv(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def with_redis(tmp_path):
    """A PATH that has redis-server and nothing else: no Python, and no other paddock."""
    (tmp_path / "redis-server").symlink_to(TOOLCHAIN / "redis-server")
    return {"PATH": tmp_path}


def test_the_program_runs_the_main_job(venv, with_redis):
    trial.check_main_reply(run(venv / "bin/paddock", *trial.main_job(venv), env=with_redis))


def test_local_runs_the_main_job(venv, with_redis):
    reply = trial.check_main_reply(run(venv / "bin/python", *trial.local_job(venv), env=with_redis))
    assert Path(reply["client"]).is_relative_to(venv)
    trial.check_client_folder(Path(reply["client"]).parent)


def test_the_dashboard_starts(from_wheel):
    trial.check_http_library(from_wheel / "bin/paddock")


def test_mcp_serves_its_tools(from_wheel, with_redis):
    code = """
import asyncio, sys, mcp
async def main():
    server = mcp.StdioServerParameters(command=sys.argv[1], args=["mcp"])
    async with mcp.stdio_client(server) as streams, mcp.ClientSession(*streams) as session:
        await session.initialize()
        print(*(tool.name for tool in (await session.list_tools()).tools))
asyncio.run(main())
"""
    assert "run-code" in run(sys.executable, "-c", code, from_wheel / "bin/paddock", env=with_redis).split()


def test_jobs_use_the_environments_own_libraries(venv, with_redis, tmp_path):
    (venv / PACKAGES / "only_here.py").write_text("import sys\nprefix = sys.prefix\n")
    policy = tmp_path / "wider.json"
    policy.write_text(json.dumps({"v": 1, "name": "wider", "extends": "research", "imports": ["only_here"]}))
    # By way of a link, as pipx calls it.
    (tmp_path / "paddock").symlink_to(venv / "bin/paddock")
    job = ["run", "-", "--json", "--policies", policy, "--policy", "wider"]
    printed = run(tmp_path / "paddock", *job, input="import only_here\nonly_here.prefix", env=with_redis)
    assert json.loads(printed)["value"] == str(venv)


def test_a_prefix_with_no_python_uses_the_one_on_path(wheel, tmp_path):
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--prefix", tmp_path, wheel)
    scan = [tmp_path / "bin/paddock", "scan", ROOT / "examples/sma_cross.py"]
    run(*scan, env={"PATH": TOOLCHAIN})
    lost = attempt(*scan, env={"PATH": tmp_path})
    assert lost.returncode != 0 and f"{tmp_path}/bin/python3.{sys.version_info.minor}" in lost.stderr


def test_the_wheel_holds_its_licence_and_no_path_to_its_builder(wheel):
    with zipfile.ZipFile(wheel) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    assert [name for name in files if name.endswith(".dist-info/licenses/LICENSE")]
    assert [name for name, data in files.items() if bytes(wheel.parent / "builder") in data] == []


def test_uninstalling_leaves_no_file(wheel, tmp_path):
    venv = make_venv(tmp_path / "venv")
    before = {path for path in venv.rglob("*") if path.is_file()}
    trial.output(pip(venv, "install", "--no-deps", wheel, env={}))
    trial.output(pip(venv, "uninstall", "--yes", "paddock-sandbox", env={}))
    assert {path for path in venv.rglob("*") if path.is_file()} == before


def test_every_package_states_the_programs_version(from_wheel):
    whole, client = (
        tomllib.loads((ROOT / d / "pyproject.toml").read_text())["project"] for d in (".", "client")
    )
    assert run(from_wheel / "bin/paddock", "--version").split()[1] == whole["version"] == client["version"]
    assert set(client["dependencies"]) < set(whole["dependencies"])
    assert client["optional-dependencies"].items() <= whole["optional-dependencies"].items()


def test_a_build_without_the_libraries_says_what_to_install(tmp_path):
    venv = make_venv(tmp_path / "venv")
    env = trial.build_environment(tmp_path) | {
        "PKG_CONFIG": "/usr/bin/pkgconf",  # conda's adds its own folders whatever it is told
        "PKG_CONFIG_LIBDIR": tmp_path,
        "CMAKE_ARGS": "-DPKG_CONFIG_USE_CMAKE_PREFIX_PATH=OFF",
    }
    with trial.checkout(tmp_path) as source:
        done = pip(venv, "install", *OFFLINE, source, env=env)
    said = done.stdout + done.stderr
    assert done.returncode != 0
    assert "apt-get install libmsgpack-dev libhiredis-dev libssl-dev libseccomp-dev" in said
    assert "conda install -c conda-forge msgpack-c libhiredis openssl libseccomp" in said
    assert "pip install ./client" in said


@pytest.fixture(scope="module")
def client_alone(tmp_path_factory):
    """An environment of the client, redis-py and msgpack. Only git was on PATH while the client was built."""
    scratch = tmp_path_factory.mktemp("client")
    (scratch / "git").symlink_to(shutil.which("git"))
    with trial.checkout(scratch) as source:
        url = f"paddock-sandbox @ {commit(source)}#subdirectory=client"
        run(sys.executable, "-m", "pip", "wheel", *OFFLINE, "-w", scratch, url, env={"PATH": scratch})
    (built,) = scratch.glob("paddock_sandbox-*-py3-none-any.whl")
    venv = make_venv(scratch / "venv", shares_packages=False)
    install = ["-m", "pip", "--python", venv / "bin/python", "install", "--no-deps", built]
    run(sys.executable, *install, env={"PATH": scratch})
    for library in (msgpack, redis):
        (venv / PACKAGES / library.__name__).symlink_to(Path(library.__file__).parent)
        (metadata,) = Path(library.__file__).parent.parent.glob(f"{library.__name__}-*.dist-info")
        (venv / PACKAGES / metadata.name).symlink_to(metadata)
    return venv


def test_the_client_alone_is_whole_and_reaches_a_worker(client_alone, from_wheel):
    trial.check_client_folder(client_alone / PACKAGES / "paddock")
    assert list((client_alone / PACKAGES).glob("paddock_sandbox-*/licenses/LICENSE"))
    with RedisServer() as server, trial.running(from_wheel / "bin/paddock", "worker", "--redis", server.url):
        prices = ROOT / "examples" / trial.PRICES
        run(from_wheel / "bin/paddock", "frame", "put", "spy", prices, "--redis", server.url)
        status = [from_wheel / "bin/paddock", "status", "--json", "--redis", server.url]
        wait_for(lambda: json.loads(run(*status))["workers"], "the worker")
        code = f"""
import json, sys, paddock
reply = paddock.connect({server.url!r}).run(sys.stdin.read(), frames={{"prices": "spy"}}, timeout=60)
print(json.dumps({{"status": reply.status, "value": reply.value}}))
"""
        job = (ROOT / "examples/sma_cross.py").read_text()
        trial.check_main_reply(run(client_alone / "bin/python", "-c", code, input=job))


def test_local_with_the_client_alone_says_what_it_lacks(client_alone):
    done = attempt(
        client_alone / "bin/python", "-c", "import paddock; paddock.local()", env={"PATH": "/absent"}
    )
    assert "only the Python client is installed here" in done.stderr
