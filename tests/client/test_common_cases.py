"""The Python client's side of tests/common_cases.json. tests/unit/test_common_cases.c is the C side."""

import asyncio
import json
import re

import pytest

import paddock
from harness import ROOT, cli
from paddock._redis import endpoint
from paddock._redis.connection import Connection, SlotMoving
from paddock._runtime import Asyncio, Threads
from paddock.codec.digest import digests
from paddock.codec.text import printable

CASES = json.loads((ROOT / "tests/common_cases.json").read_text())


def each(group, label):
    assert CASES[group]
    return pytest.mark.parametrize("case", CASES[group], ids=lambda case: case[label][:60])


@each("urls", "url")
def test_a_url_is_described_without_its_login(case):
    parsed = endpoint.parse(case["url"])
    assert (parsed.description, parsed.tls is not None) == (case["description"], case["tls"])
    assert "hunter2" not in repr(parsed)


@each("logins", "url")
def test_a_login_is_decoded(case):
    parsed = endpoint.parse(case["url"])
    for prefix, login in [("", parsed.login), ("sentinel_", parsed.sentinel_login)]:
        assert login == endpoint.Login(case.get(prefix + "username"), case.get(prefix + "password"))


@each("bad_urls", "url")
def test_a_bad_url_is_refused_with_the_cause_and_no_secret(case, monkeypatch):
    monkeypatch.setenv("HOME", CASES["home"])
    with pytest.raises(ValueError, match=re.escape(case["problem"])) as caught:
        endpoint.parse(case["url"])
    assert "hunter2" not in str(caught.value)


def test_the_command_line_calls_a_bad_url_wrong_usage():
    done = cli("status", "--redis", "redis://:hunter2@127.0.0.1?pasword=1")
    assert done.returncode == 2 and "nearest known one is password" in done.stderr


@each("digests", "about")
def test_a_job_has_its_digest(case):
    assert digests(bytes.fromhex(case["message"])).split()[0] == case["digest"]


@each("printable", "shown")
def test_control_characters_become_escapes(case):
    assert printable(case["text"]) == case["shown"]


@pytest.mark.parametrize("runtime", [Threads, Asyncio])
@each("redis_errors", "line")
def test_an_error_of_redis_is_sorted_into_its_kind(server, runtime, case):
    """A real Redis sends each line, so that redis-py's handling of it is tested too."""

    async def kind():
        place = endpoint.parse(server.url)
        connection = Connection(runtime(), place, place.hosts[0], place.login)
        try:
            await connection.call("EVAL", "return {err = ARGV[1]}", 0, case["line"])
        except SlotMoving:
            return "slot moving"
        except paddock.Unavailable:
            return "temporary"
        except paddock.RedisRefused as error:
            assert case["line"].startswith(error.code + " ") and case["line"] in str(error)
            return "full" if error.code == "OOM" else "refused"
        finally:
            await connection.close()

    assert asyncio.run(kind()) == case["kind"]
