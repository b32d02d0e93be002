"""Each real server, in each state that will pass, makes a sender try again instead of giving up.

Only codes are told apart, so this notices a server that raises an error with no code from inside a script.
"""

import pytest

import paddock
from harness import Queue, RedisServer, free_port, wait_for

SERVERS = ["redis-server", "valkey-server"]


def check_temporary(server, code, start):
    """`start` brings the state about, once the client has connected. Cancelling is a script that writes."""
    queue = Queue(server)
    with paddock.connect(queue.url, queue=queue.name, patience=0) as client:
        client.submit("1")
        start(queue)
        with pytest.raises(paddock.Unavailable, match=code):
            client.cancel(run=client.run_name)


@pytest.mark.parametrize("program", SERVERS)
@pytest.mark.parametrize(
    ("code", "commands"),
    [
        ("NOREPLICAS", ["CONFIG SET min-replicas-to-write 1"]),
        ("READONLY|it is a replica", ["REPLICAOF 127.0.0.1 {port}"]),
        ("MASTERDOWN", ["CONFIG SET replica-serve-stale-data no", "REPLICAOF 127.0.0.1 {port}"]),
    ],
)
def test_one_server(program, code, commands):
    def start(queue):
        for command in commands:
            server.client.execute_command(*command.format(port=free_port()).split())

    with RedisServer(server=program) as server:
        check_temporary(server, code, start)


@pytest.mark.parametrize("program", SERVERS)
def test_a_cluster_that_is_down(program):
    settings = ("--cluster-enabled", "yes", "--cluster-port", free_port())
    with RedisServer(*settings, port=free_port(), server=program) as server:

        def cluster(*words):
            return server.client.execute_command("CLUSTER", *words)

        def lose_a_slot(queue):
            cluster("DELSLOTS", (cluster("KEYSLOT", queue.name) + 1) % 16384)
            wait_for(lambda: b"cluster_state:fail" in cluster("INFO"), "the Cluster to go down")

        for allows_reads in ("no", "yes"):
            server.client.config_set("cluster-allow-reads-when-down", allows_reads)
            server.client.flushall()
            cluster("FLUSHSLOTS")
            cluster("ADDSLOTSRANGE", 0, 16383)
            wait_for(lambda: b"cluster_state:ok" in cluster("INFO"), "the Cluster to come up")
            check_temporary(server, "CLUSTERDOWN", lose_a_slot)
