"""`paddock dlq purge` asks a person before it deletes everything, and never asks a script."""

import json
import os
import subprocess

import pytest

from harness import PADDOCK, wait_for
from harness.machine import PATIENCE_S, environment
from harness.operations import dead_letters


@pytest.fixture
def queue(one_slot):
    """With two dead letters."""
    one_slot.cli("dlq", "purge", stdin=subprocess.DEVNULL)
    for _ in range(2):
        one_slot.run("1", policy="absent")
    wait_for(lambda: len(dead_letters(one_slot)) == 2, "the dead letters")
    return one_slot


def purge_at_terminal(queue, typed, *words):
    """Gives how many were purged, and what the terminal showed."""
    keyboard, terminal = os.openpty()
    with open(keyboard, "r+b", buffering=0) as person, open(terminal, "r+b", buffering=0) as line:
        person.write(typed)
        command = [PADDOCK, "dlq", "purge", "--json", "--redis", queue.url, "--queue", queue.name, *words]
        output = subprocess.check_output(
            command, stdin=line, stderr=line, env=environment(), timeout=PATIENCE_S
        )
        line.write(b"<end>")
        shown = b""
        while b"<end>" not in shown:
            shown += person.read(4096)
    return json.loads(output)["purged"], shown.decode()


@pytest.mark.parametrize(
    ("typed", "purged"), [(b"y\n", 2), (b" YES \n", 2), (b"\n", 0), (b"no\n", 0), (b"yo\n", 0), (b"\x04", 0)]
)
def test_only_a_yes_deletes(queue, typed, purged):
    count, shown = purge_at_terminal(queue, typed)
    assert f"Delete every dead letter of queue {queue.name}, 2 in all? [y/N]" in shown
    assert (count, len(dead_letters(queue))) == (purged, 2 - purged)


@pytest.mark.parametrize("words", [["--yes"], ["--status", "invalid"]])
def test_a_flag_or_a_filter_needs_no_answer(queue, words):
    count, shown = purge_at_terminal(queue, b"no\n", *words)
    assert (count, "Delete" in shown) == (2, False)


def test_a_script_is_not_asked(queue):
    done = queue.cli("dlq", "purge", input="no\n")
    assert (done.returncode, done.stdout, done.stderr) == (0, "Purged 2 dead letters.\n", "")
