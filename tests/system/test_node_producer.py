"""examples/node, with its packages from npm, against a real worker."""

import base64
import json
import shutil
import subprocess

import pytest

from harness import ROOT
from harness.machine import PATIENCE_S, environment, program


@pytest.fixture(scope="module")
def produce(served, tmp_path_factory):
    node, npm = program("node"), program("npm")
    folder = tmp_path_factory.mktemp("node") / "producer"
    shutil.copytree(ROOT / "examples/node", folder, ignore=shutil.ignore_patterns("node_modules"))
    install = [npm, "install", "--no-audit", "--no-fund", "--ignore-scripts", "--prefer-offline"]
    subprocess.run(install, cwd=folder, check=True, timeout=3 * PATIENCE_S)

    def run(code, url=served.url, **fields):
        command = [node, folder / "producer.mjs", code, json.dumps(fields)]
        env = environment({"PADDOCK_REDIS": url, "PADDOCK_QUEUE": served.name})
        return subprocess.run(command, env=env, capture_output=True, text=True, timeout=PATIENCE_S)

    return run


def test_a_job_gives_its_value(produce):
    done = produce("{'total': sum(params['xs']), 'name': '日経'}", params={"xs": [1, 2, 3.5]})
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["value"] == {"total": 6.5, "name": "日経"}


def test_a_large_reply_is_joined(produce, served):
    code = "import pathlib\npathlib.Path('a.bin').write_bytes(bytes(range(256)))\n'0123456789' * 300_000"
    reply = json.loads(produce(code).stdout)
    assert b"more" in served.redis.get(served.key(f"result:{reply['run']}:{reply['id']}"))
    assert reply["value"] == "0123456789" * 300_000
    assert base64.b64decode(reply["artifacts"]["a.bin"]) == bytes(range(256))


def test_a_rejection_comes_with_its_events(produce):
    done = produce("x = 1\nimport socket")
    reply = json.loads(done.stdout)
    assert (done.returncode, reply["status"], reply["events"][0]["line"]) == (1, "rejected", 2)


def test_an_absent_redis_is_reported(produce, tmp_path):
    done = produce("1", url=f"unix://{tmp_path}/none")
    assert (done.returncode, done.stdout) == (3, "") and "ENOENT" in done.stderr
