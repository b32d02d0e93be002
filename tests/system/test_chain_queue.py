"""How the queue orders and answers jobs with `after`. What such jobs inherit is tested elsewhere."""

import msgpack
import pytest

from harness import Queue, Worker, wait_for
from harness.operations import (
    FOREVER,
    GATED,
    ask,
    cancel,
    keys,
    open_gates,
    script,
    wait_until,
    wait_until_empty,
)
from harness.records import change_only_record


@pytest.fixture(scope="module")
def worked(server):
    queue = Queue(server)
    with Worker(queue, slots=2) as queue.worker:
        yield queue


def step(run, name, after=None, code="1", **fields):
    fields = {"checkpoint": True} | fields | ({"after": after} if after else {})
    return {"run": run, "iteration": 0, "id": name, "code": code} | fields


def send(queue, *jobs):
    """In one command, so that all are in the line before a worker reads the first."""
    queue.redis.lpush(queue.key("in"), *map(msgpack.packb, jobs))


def result(queue, run, name):
    key = queue.key(f"result:{run}:{name}")
    return msgpack.unpackb(wait_for(lambda: queue.redis.get(key), f"job {name} to end"))


def refusal(queue, run, name):
    reply = result(queue, run, name)
    assert reply["status"] == "invalid", reply
    return reply["error"]["message"]


def assert_nothing_is_blocked(queue):
    wait_until_empty(queue)
    lists = ("blocked:", "followers:", "awaited", "parked", "job:")
    wait_for(lambda: not any(key.startswith(lists) for key in keys(queue)), "the lists to be empty")


def test_a_tree_may_be_sent_at_once_in_any_order(worked):
    others = [step("filler", f"j{n}", "nobody", dead_letter="none") for n in range(200)]
    send(
        worked,
        step("tree", "c", "b"),
        step("tree", "b", "a"),
        *others,
        step("tree", "d", "a"),
        step("tree", "a"),
    )
    assert [result(worked, "tree", name)["status"] for name in "abcd"] == ["ok"] * 4
    order = [msgpack.unpackb(reply)["id"] for reply in worked.redis.lrange(worked.key("reply:tree:0"), 0, -1)]
    assert order[0] == "a" and order.index("b") < order.index("c")
    assert_nothing_is_blocked(worked)


def test_a_blocked_job_holds_no_slot(worked):
    send(worked, step("slots", "a", code=GATED), *(step("slots", f"b{n}", "a") for n in range(3)))
    wait_until(worked, running=1, waiting=3, unread=0)
    assert script(worked, "status", 5)["runs"] == [{"run": "slots", "waiting": 3, "running": 1}]
    assert worked.value("6 * 7") == 42
    open_gates(worked.worker)
    assert result(worked, "slots", "b2")["status"] == "ok"


def test_a_checkpoint_that_cannot_be_continued_is_named(worked):
    send(
        worked,
        step("bad", "plain", checkpoint=False),
        step("bad", "broken", code="1 / 0"),
        step("bad", "brief", ttl_s=1),
    )
    wait_until_empty(worked)
    wait_for(lambda: "result:bad:brief" not in keys(worked), "the reply to expire")
    for name, cause in [
        ("plain", "without `checkpoint`"),
        ("broken", "ended as `error`"),
        ("brief", "has expired"),
        ("nobody", "never sent"),
    ]:
        send(worked, step("bad", f"after-{name}", name))
        message = refusal(worked, "bad", f"after-{name}")
        assert f'"{name}"' in message and cause in message


def test_jobs_that_wait_for_each_other_are_refused(worked):
    send(
        worked,
        step("ring", "self", "self"),
        step("ring", "a", "c"),
        step("ring", "b", "a"),
        step("ring", "c", "b"),
    )
    assert "this job itself" in refusal(worked, "ring", "self")
    assert "is itself waiting for this job" in refusal(worked, "ring", "c")
    assert '"a", which ended as `invalid`' in refusal(worked, "ring", "b")
    assert_nothing_is_blocked(worked)


def long_chain(queue, run, code, length):
    send(
        queue,
        step(run, "s0", code=code),
        *(step(run, f"s{n}", f"s{n - 1}", dead_letter="none") for n in range(1, length)),
    )
    wait_until(queue, unread=0, waiting=length - 1, running=1)


def statuses(queue, run):
    return [
        msgpack.unpackb(reply)["status"] for reply in queue.redis.lrange(queue.key(f"reply:{run}:0"), 0, -1)
    ]


def test_a_failure_answers_a_thousand_steps_once_each(worked):
    long_chain(worked, "deep", GATED + "1 / 0", 1100)
    open_gates(worked.worker)
    assert_nothing_is_blocked(worked)
    assert statuses(worked, "deep") == ["error"] + ["invalid"] * 1099
    assert '"s1098"' in refusal(worked, "deep", "s1099")


def test_cancelling_a_run_cancels_its_blocked_jobs(worked):
    long_chain(worked, "whole", FOREVER, 300)
    assert cancel(worked, "whole")["cancelled"] == 300
    assert_nothing_is_blocked(worked)
    assert statuses(worked, "whole") == ["cancelled"] * 300


def test_cancelling_one_step_answers_only_those_after_it(worked):
    long_chain(worked, "middle", GATED, 4)
    cancel(worked, "middle", "s2")
    assert '"s2", which ended as `cancelled`' in refusal(worked, "middle", "s3")
    open_gates(worked.worker)
    assert result(worked, "middle", "s1")["status"] == "ok"


def test_a_step_may_use_the_frame_that_a_pending_step_keeps(worked):
    send(
        worked,
        step("kept", "a", code="pd.Series([20, 1])", keep="made"),
        step("kept", "b", "a", "int(s.sum())", frames={"s": "made"}),
        step("kept", "c", "a", frames={"s": "absent"}),
    )
    assert result(worked, "kept", "b")["value"] == 21
    assert 'no frame "absent"' in refusal(worked, "kept", "c")


def test_a_chain_has_one_policy(worked):
    send(
        worked,
        step("rule", "a", policy="strict"),
        step("rule", "b", "a"),
        step("rule", "c", "a", policy="research"),
    )
    assert result(worked, "rule", "b")["provenance"]["policy"] == "strict"
    assert 'under the policy "strict"' in refusal(worked, "rule", "c")


def test_a_chain_is_replayed_from_the_dead_letters(worked):
    code = "import time\ntime.sleep(0.3)"
    send(
        worked,
        step("again", "a", code=code, limits={"wall_s": 0.05}),
        step("again", "b", "a"),
        step("again", "c", "b"),
    )
    assert '"b"' in refusal(worked, "again", "c")
    early = worked.cli("dlq", "replay", "b", "--run", "again")
    assert early.returncode != 0 and '"a", which ended as `limit`' in early.stderr
    ask(worked, "dlq", "replay", "--all", "--run", "again", "--limit", "wall_s=20")
    wait_until_empty(worked)
    assert statuses(worked, "again") == ["limit", "invalid", "invalid", "ok", "ok", "ok"]


def test_the_limits_on_depth_and_count_are_named(worked):
    send(worked, step("most", "a"))
    result(worked, "most", "a")
    change_only_record(worked, "most", depth=4998)
    send(worked, step("most", "last", "a"), step("most", "beyond", "last"))
    assert result(worked, "most", "last")["status"] == "ok"
    assert '"last", which is step 5000' in refusal(worked, "most", "beyond")

    assert worked.redis.hincrby(worked.key("record-index:most"), ":checkpoints", 99_998) == 100_000
    send(worked, step("most", "another"), step("most", "leaf", "a", checkpoint=False))
    assert "100000 checkpoints" in refusal(worked, "most", "another")
    assert result(worked, "most", "leaf")["status"] == "ok"
