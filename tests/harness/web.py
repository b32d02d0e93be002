"""paddock's HTTP servers as a client sees them, and a real `paddock dashboard` that belongs to one test."""

import contextlib
import http.client
import json
import re
import select
import shutil
import socket
import subprocess
from typing import NamedTuple
from urllib.parse import urlsplit

import pytest

from harness.deployments import Certificates
from harness.machine import PADDOCK, PATIENCE_S, ROOT, environment, free_port, program, wait_for


class Answer(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    def json(self):
        assert self.status == 200, self.body
        return json.loads(self.body)


def fetch(url, method="GET", headers=None, body=None):
    """Unlike urllib, this uses no proxy and takes any status."""
    parts = urlsplit(url)
    connection = http.client.HTTPConnection(parts.netloc, timeout=PATIENCE_S)
    try:
        connection.request(method, f"{parts.path}?{parts.query}", body, headers or {})
        answer = connection.getresponse()
        return Answer(answer.status, answer.headers, answer.read())
    finally:
        connection.close()


class Metrics:
    """One scrape, as Prometheus's own Python parser reads it."""

    def __init__(self, url, headers=None):
        parser = pytest.importorskip("prometheus_client.parser")
        answer = fetch(url + "metrics", headers=headers)
        assert answer.status == 200
        assert answer.headers["Content-Type"].startswith("text/plain; version=0.0.4")
        self.families = list(parser.text_string_to_metric_families(answer.body.decode()))
        self.samples = [sample for family in self.families for sample in family.samples]

    def all(self, name, **labels):
        return [s for s in self.samples if s.name == f"paddock_{name}" and labels.items() <= s.labels.items()]

    def __call__(self, name, **labels):
        (sample,) = self.all(name, **labels)
        return sample.value


class Dashboard:
    """Listens on a free port of loopback. Leaving its `with` block checks that it stops cleanly."""

    def __init__(self, queue, *flags, env=None):
        self.process = subprocess.Popen(
            [PADDOCK, "dashboard", "--json", "--queue", queue.name, "--http", "127.0.0.1:0", *flags],
            env=environment({"PADDOCK_REDIS": queue.url} | (env or {})),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
        )
        try:
            assert select.select([self.process.stdout], [], [], PATIENCE_S)[0], "the dashboard did not start"
            self.url = json.loads(self.process.stdout.readline())["url"]
        except BaseException:
            self.process.kill()
            raise

    def fetch(self, path, *request, **options):
        return fetch(self.url + path, *request, **options)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        with self.process:
            self.process.terminate()
            try:
                assert self.process.wait(PATIENCE_S) == 0
            finally:
                self.process.kill()


@contextlib.contextmanager
def behind_nginx(dashboard, folder):
    """Puts nginx in front of the dashboard as docs/dashboard.md says to, and gives the page's address."""
    port = free_port()
    certificate, key = Certificates(folder).sign("proxy", "DNS:paddock.test")
    (location,) = re.findall(r"```nginx\n(.*?)```", (ROOT / "docs/dashboard.md").read_text(), re.S)
    temporary = "".join(
        f"{kind}_temp_path {folder};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    (folder / "nginx.conf").write_text(f"""
        daemon off; master_process off; pid {folder}/pid; events {{}}
        http {{
            access_log off; {temporary}
            server {{
                listen 127.0.0.1:{port} ssl; ssl_certificate {certificate}; ssl_certificate_key {key};
                {location.replace("http://127.0.0.1:8470/", dashboard.url)}
            }}
        }}""")

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    command = [
        shutil.which("/usr/sbin/nginx") or program("nginx"),
        "-e",
        folder / "log",
        "-c",
        folder / "nginx.conf",
    ]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL) as nginx:
        try:
            wait_for(listens, "nginx to listen")
            yield f"https://paddock.test:{port}/paddock/"
        finally:
            nginx.kill()
