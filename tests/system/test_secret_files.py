"""A worker does not start where a job could read the files that log it in to Redis."""

import json
import socket

import pytest

from harness import Queue, RedisServer, Worker, cli


@pytest.fixture
def policy(tmp_path):
    """A policy whose jobs may read the folder `open`, and not the folder `closed`."""
    for name in ("open", "closed"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "secret").write_text("sesame\n")
    (tmp_path / "closed/link").symlink_to("../open/secret")
    path = tmp_path / "desk.json"
    path.write_text(json.dumps({"v": 1, "extends": "research", "read_paths": ["open"]}))
    return path


@pytest.fixture
def port():
    """One that this test holds, and where nothing answers."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


@pytest.mark.parametrize(
    "url",
    [
        "redis://{}?password_file=open/secret",
        "redis+sentinel://{}/main?sentinel_password_file=closed/link",
        "rediss://{}?ssl_certfile=closed/secret&ssl_keyfile=open/secret",
        "rediss://{}?ssl_certfile=open/secret",
    ],
)
def test_a_readable_secret_is_refused(tmp_path, policy, port, url):
    folders = ["--cache-dir", tmp_path / "cache", "--scratch-dir", tmp_path / "scratch"]
    url = url.format(f"127.0.0.1:{port}")
    done = cli("worker", "--redis", url, "--policies", policy, *folders, cwd=tmp_path)
    assert done.returncode != 0
    assert f"{tmp_path.resolve()}/open/secret must be hidden from jobs" in done.stderr
    assert "sesame" not in done.stderr


def test_a_hidden_secret_serves_and_stays_hidden(tmp_path, policy):
    with RedisServer(password="sesame") as server:
        queue = Queue(server, url=f"{server.url}?password_file={tmp_path}/closed/secret")
        with Worker(queue, "--policies", policy, slots=1):
            read = "import pathlib\npathlib.Path(params['path']).read_text()"
            assert queue.value(read, policy="desk", params={"path": f"{tmp_path}/open/secret"}) == "sesame\n"
            reply = queue.run(read, policy="desk", params={"path": f"{tmp_path}/closed/secret"})
            assert reply["status"] == "denied"
