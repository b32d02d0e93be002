"""The client reads a URL as the worker does."""

import re

import pytest

from harness import ROOT, cli
from paddock._redis import endpoint

# The C parser's own cases: {"url", "what it gives"}.
SOURCE = (ROOT / "tests/unit/test_endpoint.c").read_text()
CASES = re.findall(r'\{"([^"]*)",\s+"([^"]*)"\}', SOURCE)
GOOD = [case for case in CASES if re.fullmatch(r"[a-z+]+://.*[^/]", case[1])]
BAD = [case for case in CASES if case not in GOOD]


def test_good_urls_name_the_same_place():
    assert len(GOOD) >= 8
    for url, description in GOOD:
        parsed = endpoint.parse(url)
        assert parsed.description == description
        assert "hunter2" not in repr(parsed)


def test_bad_urls_get_the_same_errors():
    assert len(BAD) >= 30
    for url, problem in BAD:
        with pytest.raises(ValueError, match=re.escape(problem)) as caught:
            endpoint.parse(url)
        assert "hunter2" not in str(caught.value)


def test_the_command_line_calls_a_bad_url_wrong_usage():
    done = cli("status", "--redis", "redis://:hunter2@127.0.0.1?pasword=1")
    assert done.returncode == 2 and "nearest known one is password" in done.stderr
