"""Redis as it is run for a team: behind TLS, watched by Sentinels, or as a Cluster.

All of it is on loopback.
"""

import contextlib
import subprocess
import time

import redis

from harness.acl import documented_users
from harness.machine import free_port, program, wait_for
from harness.redis_server import RedisServer

_QUICK_REPLICATION = ("--repl-diskless-sync-delay", 0)
# How long a server may be silent. The first holds only while a Cluster forms or a test waits for a
# failover, since a busy machine would otherwise cause one of its own.
_HASTY_MS, _PATIENT_MS = 1500, 60_000
_MANUAL_FAILOVER_MS = 5000  # Redis gives one up after this long.


class Certificates:
    """A new authority in `folder`, and what it signs."""

    def __init__(self, folder):
        folder.mkdir(exist_ok=True)
        self.folder = folder
        self.authority, _ = self._make("authority", "-addext", "keyUsage=critical,keyCertSign")

    def _make(self, name, *options):
        certificate, key = self.folder / f"{name}.crt", self.folder / f"{name}.key"
        command = [
            *(program("openssl"), "req", "-x509", "-nodes", "-days", "2", "-subj", f"/CN={name}"),
            *("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-out", certificate, "-keyout", key),
        ]
        subprocess.run([*command, *options], check=True, capture_output=True, timeout=60)
        return certificate, key

    def sign(self, name, alternative_names):
        """Gives the paths of a certificate and its key."""
        return self._make(
            name,
            *("-CA", self.authority, "-CAkey", self.folder / "authority.key"),
            *("-addext", "basicConstraints=CA:FALSE", "-addext", f"subjectAltName={alternative_names}"),
        )

    def settings(self, port, alternative_names):
        """For a Redis that serves TLS on `port`, and wants client certificates unless told otherwise."""
        certificate, key = self.sign(f"server{port}", alternative_names)
        files = ("--tls-cert-file", certificate, "--tls-key-file", key, "--tls-ca-cert-file", self.authority)
        return ("--tls-port", port, *files)

    def query(self):
        """The URL parameters of a client that this authority knows."""
        certificate, key = self.sign("client", "DNS:client.test")
        return f"ssl_ca_certs={self.authority}&ssl_certfile={certificate}&ssl_keyfile={key}"


def is_primary(server):
    def role():
        # Sentinel kills a server's clients as it promotes it.
        with contextlib.suppress(redis.ConnectionError):
            return server.client.info("replication")["role"]

    return wait_for(role, "the server's role") == "master"


def wait_in_step(primary, replica):
    """Until `replica` has all that `primary` has now."""
    offset = primary.client.info("replication")["master_repl_offset"]

    def in_step():
        info = replica.client.info("replication")
        return info.get("master_link_status") == "up" and info["slave_repl_offset"] >= offset

    wait_for(in_step, "the replica to catch up")


class Sentinels(contextlib.ExitStack):
    """A primary, its replica, and two Sentinels with their own password. Given certificates, all use TLS."""

    SERVICE = "main"

    def __init__(self, password, sentinel_password, certificates=None):
        super().__init__()
        self._certificates = certificates
        try:
            self._start(password, sentinel_password)
        except BaseException:
            self.close()
            raise
        hosts = ",".join(f"127.0.0.1:{sentinel.port}" for sentinel in self.sentinels)
        scheme, query = ("rediss", f"&{certificates.query()}") if certificates else ("redis", "")
        login = f"sentinel_username=finder&sentinel_password={sentinel_password}"
        self.url = f"{scheme}+sentinel://:{password}@{hosts}/{self.SERVICE}?{login}{query}"

    def _server(self, *settings, password):
        port = free_port()
        if self._certificates:
            settings += (*self._certificates.settings(port, "IP:127.0.0.1"), "--tls-replication", "yes")
        server = RedisServer(
            *settings, port=0 if self._certificates else port, password=password, start=False
        )
        server.port = port
        return self.enter_context(server)

    def _start(self, password, sentinel_password):
        settings = ("--masterauth", password, *_QUICK_REPLICATION)
        self.primary = self._server(*settings, password=password)
        self.replica = self._server(
            *settings, "--replicaof", "127.0.0.1", self.primary.port, password=password
        )
        self.primary.start()
        self.replica.start()
        wait_in_step(self.primary, self.replica)
        self.sentinels = [self._server(password=sentinel_password) for _ in range(2)]
        for sentinel in self.sentinels:
            config = sentinel.folder / "sentinel.conf"
            config.write_text(
                f"sentinel monitor {self.SERVICE} 127.0.0.1 {self.primary.port} 1\n"
                f"sentinel auth-pass {self.SERVICE} {password}\n"
                f"sentinel down-after-milliseconds {self.SERVICE} {_PATIENT_MS}\n"
                f"sentinel failover-timeout {self.SERVICE} {_PATIENT_MS}\n"
            )
            sentinel.command[1:1] = [config, "--sentinel"]
            sentinel.start()
            # By default, a Sentinel that was kept waiting for 2 s does nothing for the next 30.
            sentinel.client.execute_command("SENTINEL", "DEBUG", "tilt-trigger", _PATIENT_MS)
            rules = (*documented_users()["finder"], "resetpass", f">{sentinel_password}")
            sentinel.client.execute_command("ACL", "SETUSER", "finder", *rules)
        for sentinel in self.sentinels:
            wait_for(lambda s=sentinel: self._knows_replica(s), "Sentinel to find the replica")

    def _knows_replica(self, sentinel):
        replicas = sentinel.client.sentinel_slaves(self.SERVICE)
        return replicas and replicas[0]["master-link-status"] == "ok"

    def kill_primary(self):
        self.primary.kill()
        haste = ("down-after-milliseconds", _HASTY_MS, "failover-timeout", 2 * _HASTY_MS)
        for sentinel in self.sentinels:
            sentinel.client.execute_command("SENTINEL", "SET", self.SERVICE, *haste)

    def fail_over(self, sentinel):
        """As an operator would: the old primary stays up, and is demoted only some seconds later."""
        sentinel.client.execute_command("SENTINEL", "FAILOVER", self.SERVICE)
        wait_for(lambda: is_primary(self.replica), "the replica's promotion")


class Cluster(contextlib.ExitStack):
    """Three primaries, of which `holder` has the slot of the named queue, and a `replica` of that one."""

    def __init__(self, queue, server="redis-server"):
        super().__init__()
        self._server = server
        try:
            self.nodes = [self._node() for _ in range(4)]
            self.holder, self.replica, *self.others = self.nodes
            self.slot = self._tell(self.holder, "KEYSLOT", queue)
            self._join()
        except BaseException:
            self.close()
            raise

    def _node(self):
        port, bus = free_port(), free_port()
        settings = ("--cluster-enabled", "yes", "--cluster-port", bus, "--cluster-node-timeout", _HASTY_MS)
        node = self.enter_context(RedisServer(*settings, *_QUICK_REPLICATION, port=port, server=self._server))
        node.port, node.bus, node.id = port, bus, self._tell(node, "MYID")
        return node

    @staticmethod
    def _tell(node, *words):
        # A bare connection, since releases of redis-py parse these answers differently.
        connection = redis.UnixDomainSocketConnection(path=str(node.socket), socket_timeout=60)
        try:
            connection.send_command("CLUSTER", *words)
            return connection.read_response()
        finally:
            connection.disconnect()

    def _join(self):
        ranges = [(self.slot, self.slot + 1), (0, self.slot - 1), (self.slot + 2, 16383)]
        for epoch, (node, slots) in enumerate(zip([self.holder, *self.others], ranges, strict=True), 1):
            self._tell(node, "ADDSLOTSRANGE", *slots)
            self._tell(node, "SET-CONFIG-EPOCH", epoch)
        for number, node in enumerate(self.nodes):
            for other in self.nodes[:number]:
                self._tell(node, "MEET", "127.0.0.1", other.port, other.bus)
        self._wait_until_up()
        self._set_timeout(_PATIENT_MS)
        self._tell(self.replica, "REPLICATE", self.holder.id)
        wait_in_step(self.holder, self.replica)
        self._wait_all(lambda node: b"slave " + self.holder.id in self._tell(node, "NODES"))

    def _set_timeout(self, ms):
        for node in self.nodes:
            node.client.config_set("cluster-node-timeout", ms)

    @contextlib.contextmanager
    def losing_holder(self):
        """The failover happens inside the block. After it, every node knows the replica as a primary."""
        self.holder.kill()
        self.nodes.remove(self.holder)
        self._set_timeout(_HASTY_MS)
        yield
        self._wait_all(lambda node: b"slave " + self.holder.id not in self._tell(node, "NODES"))
        self._wait_until_up()
        self._set_timeout(_PATIENT_MS)

    def fail_over(self):
        """As an operator would, which loses no write. `holder` and `replica` change places."""
        # A node that has voted to replace a primary does not do so again for twice this timeout.
        self._set_timeout(_MANUAL_FAILOVER_MS)
        ask_again_at = 0

        def promoted():
            nonlocal ask_again_at
            if time.monotonic() > ask_again_at:
                ask_again_at = time.monotonic() + _MANUAL_FAILOVER_MS / 1000
                with contextlib.suppress(redis.ResponseError):  # It has just become the primary.
                    self._tell(self.replica, "FAILOVER")
            return is_primary(self.replica)

        wait_for(promoted, "the replica's promotion")
        self._set_timeout(_PATIENT_MS)
        self.holder, self.replica = self.replica, self.holder
        self._wait_for_owner(self.holder)
        wait_in_step(self.holder, self.replica)

    def _wait_for_owner(self, owner):
        def agrees(node):
            ranges = self._tell(node, "SLOTS")
            return any(low <= self.slot <= high and by[2] == owner.id for low, high, by, *_ in ranges)

        self._wait_all(agrees)

    def _wait_until_up(self):
        self._wait_all(lambda node: b"cluster_state:ok" in self._tell(node, "INFO"))

    def _wait_all(self, condition):
        wait_for(lambda: all(map(condition, self.nodes)), "the Cluster to agree")

    @contextlib.contextmanager
    def moving_slot(self, source, target, moved_first=2):
        """Inside the block, `moved_first` of the queue's keys are on `target`, and the rest on `source`.

        Gives a function that moves a number of keys more.
        """

        def move(count):
            keys = self._tell(source, "GETKEYSINSLOT", self.slot, count)
            if keys:
                source.client.migrate("127.0.0.1", target.port, keys, 0, 30_000)
            return keys

        self._tell(target, "SETSLOT", self.slot, "IMPORTING", source.id)
        self._tell(source, "SETSLOT", self.slot, "MIGRATING", target.id)
        move(moved_first)
        yield move
        wait_for(lambda: not move(1000), "the keys to move")
        for node in (target, source):
            self._tell(node, "SETSLOT", self.slot, "NODE", target.id)
        self._wait_for_owner(target)
