"""How the queue orders and answers jobs with `after`. What such jobs inherit is tested elsewhere."""

import msgpack

from harness import wait_for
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


def test_a_tree_may_be_sent_at_once_in_any_order(two_slots):
    others = [step("filler", f"j{n}", "nobody", dead_letter="none") for n in range(200)]
    send(
        two_slots,
        step("tree", "c", "b"),
        step("tree", "b", "a"),
        *others,
        step("tree", "d", "a"),
        step("tree", "a"),
    )
    assert [result(two_slots, "tree", name)["status"] for name in "abcd"] == ["ok"] * 4
    order = [
        msgpack.unpackb(reply)["id"] for reply in two_slots.redis.lrange(two_slots.key("reply:tree:0"), 0, -1)
    ]
    assert order[0] == "a" and order.index("b") < order.index("c")
    assert_nothing_is_blocked(two_slots)


def test_a_blocked_job_holds_no_slot(two_slots):
    send(two_slots, step("slots", "a", code=GATED), *(step("slots", f"b{n}", "a") for n in range(3)))
    wait_until(two_slots, running=1, waiting=3, unread=0)
    assert script(two_slots, "status", 5)["runs"] == [{"run": "slots", "waiting": 3, "running": 1}]
    assert two_slots.value("6 * 7") == 42
    open_gates(two_slots.worker)
    assert result(two_slots, "slots", "b2")["status"] == "ok"


def test_a_checkpoint_that_cannot_be_continued_is_named(two_slots):
    send(
        two_slots,
        step("bad", "plain", checkpoint=False),
        step("bad", "broken", code="1 / 0"),
        step("bad", "brief", ttl_s=1),
    )
    wait_until_empty(two_slots)
    wait_for(lambda: "result:bad:brief" not in keys(two_slots), "the reply to expire")
    for name, cause in [
        ("plain", "without `checkpoint`"),
        ("broken", "ended as `error`"),
        ("brief", "has expired"),
        ("nobody", "never sent"),
    ]:
        send(two_slots, step("bad", f"after-{name}", name))
        message = refusal(two_slots, "bad", f"after-{name}")
        assert f'"{name}"' in message and cause in message


def test_jobs_that_wait_for_each_other_are_refused(two_slots):
    send(
        two_slots,
        step("ring", "self", "self"),
        step("ring", "a", "c"),
        step("ring", "b", "a"),
        step("ring", "c", "b"),
    )
    assert "this job itself" in refusal(two_slots, "ring", "self")
    assert "is itself waiting for this job" in refusal(two_slots, "ring", "c")
    assert '"a", which ended as `invalid`' in refusal(two_slots, "ring", "b")
    assert_nothing_is_blocked(two_slots)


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


def test_a_failure_answers_a_thousand_steps_once_each(two_slots):
    long_chain(two_slots, "deep", GATED + "1 / 0", 1100)
    open_gates(two_slots.worker)
    assert_nothing_is_blocked(two_slots)
    assert statuses(two_slots, "deep") == ["error"] + ["invalid"] * 1099
    assert '"s1098"' in refusal(two_slots, "deep", "s1099")


def test_cancelling_a_run_cancels_its_blocked_jobs(two_slots):
    long_chain(two_slots, "whole", FOREVER, 300)
    assert cancel(two_slots, "whole")["cancelled"] == 300
    assert_nothing_is_blocked(two_slots)
    assert statuses(two_slots, "whole") == ["cancelled"] * 300


def test_cancelling_one_step_answers_only_those_after_it(two_slots):
    long_chain(two_slots, "middle", GATED, 4)
    cancel(two_slots, "middle", "s2")
    assert '"s2", which ended as `cancelled`' in refusal(two_slots, "middle", "s3")
    open_gates(two_slots.worker)
    assert result(two_slots, "middle", "s1")["status"] == "ok"


def test_a_step_may_use_the_frame_that_a_pending_step_keeps(two_slots):
    send(
        two_slots,
        step("kept", "a", code="pd.Series([20, 1])", keep="made"),
        step("kept", "b", "a", "int(s.sum())", frames={"s": "made"}),
        step("kept", "c", "a", frames={"s": "absent"}),
    )
    assert result(two_slots, "kept", "b")["value"] == 21
    assert 'no frame "absent"' in refusal(two_slots, "kept", "c")


def test_a_chain_has_one_policy(two_slots):
    send(
        two_slots,
        step("rule", "a", policy="strict"),
        step("rule", "b", "a"),
        step("rule", "c", "a", policy="research"),
    )
    assert result(two_slots, "rule", "b")["provenance"]["policy"] == "strict"
    assert 'under the policy "strict"' in refusal(two_slots, "rule", "c")


def test_a_chain_is_replayed_from_the_dead_letters(two_slots):
    send(
        two_slots,
        step("again", "a", code="len(np.empty(2**25))", limits={"memory_mb": 64}),
        step("again", "b", "a"),
        step("again", "c", "b"),
    )
    assert '"b"' in refusal(two_slots, "again", "c")
    early = two_slots.cli("dlq", "replay", "b", "--run", "again")
    assert early.returncode != 0 and '"a", which ended as `limit`' in early.stderr
    ask(two_slots, "dlq", "replay", "--all", "--run", "again", "--limit", "memory_mb=512")
    wait_until_empty(two_slots)
    assert statuses(two_slots, "again") == ["limit", "invalid", "invalid", "ok", "ok", "ok"]


def test_the_limits_on_depth_and_count_are_named(two_slots):
    send(two_slots, step("most", "a"))
    result(two_slots, "most", "a")
    change_only_record(two_slots, "most", depth=4998)
    send(two_slots, step("most", "last", "a"), step("most", "beyond", "last"))
    assert result(two_slots, "most", "last")["status"] == "ok"
    assert '"last", which is step 5000' in refusal(two_slots, "most", "beyond")

    assert two_slots.redis.hincrby(two_slots.key("record-index:most"), ":checkpoints", 99_998) == 100_000
    send(two_slots, step("most", "another"), step("most", "leaf", "a", checkpoint=False))
    assert "100000 checkpoints" in refusal(two_slots, "most", "another")
    assert result(two_slots, "most", "leaf")["status"] == "ok"
