"""While a Cluster moves the queue's slot, no script writes, and each job still gets one reply."""

import pytest
import redis

from harness import ROOT, Queue, Worker
from harness.deployments import Cluster
from harness.operations import replies, script_source, wait_until_empty


@pytest.fixture(scope="module")
def cluster():
    with Cluster("moving") as started:
        yield started


def refusal(node, queue, name, asking):
    """The error with which a script ends on a node. A bare connection keeps the error's code."""
    connection = redis.UnixDomainSocketConnection(path=str(node.socket), socket_timeout=60)
    try:
        if asking:
            connection.send_command("ASKING")
            connection.read_response()
        connection.send_command("EVAL", script_source(name), 1, queue.key("in"))
        with pytest.raises(redis.ResponseError) as raised:
            connection.read_response()
        return str(raised.value)
    finally:
        connection.disconnect()


def test_jobs_that_are_unread_when_the_move_starts_get_one_reply_each(cluster):
    source, target = cluster.holder, cluster.others[0]
    queue = Queue(source, "moving")
    with Worker(queue, "--lease", 2):
        queue.run("0")  # The keys that scripts start with now exist, as on a queue in use.
    jobs = [queue.submit(f"{number}") for number in range(20)]
    changes = source.client.info("persistence")["rdb_changes_since_last_save"]

    cluster._tell(target, "SETSLOT", cluster.slot, "IMPORTING", source.id)
    cluster._tell(source, "SETSLOT", cluster.slot, "MIGRATING", target.id)
    with Worker(queue, "--lease", 2, wait=False) as worker:
        for path in (ROOT / "queue/lua").glob("*.lua"):
            assert "slot is moving" in refusal(source, queue, path.stem, asking=False), path.stem
            assert "slot is moving" in refusal(target, queue, path.stem, asking=True), path.stem
        worker.wait_for_log("trying again")
        assert source.client.info("persistence")["rdb_changes_since_last_save"] == changes

        with cluster.moving_slot(source, target):
            pass
        queue.redis = target.client
        wait_until_empty(queue)
    assert [[reply["value"] for reply in replies(queue, job)] for job in jobs] == [[n] for n in range(20)]
