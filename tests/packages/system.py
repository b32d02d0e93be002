"""A throwaway Debian system, and the Dockerfile followed in one. Neither takes a container engine."""

import contextlib
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

from harness import ROOT
from packages import trial

# The mounts and the network belong to this shell's namespaces, and go when it has read its input.
SET_UP = """
set -e
mount -t tmpfs -o mode=755 none "$1"
cd "$1"
mkdir changes work root
mount -t overlay -o "lowerdir=$2,upperdir=changes,workdir=work" none root
printf '#!/bin/sh\\nexit 101\\n' >root/usr/sbin/policy-rc.d # as in Debian's images: apt starts no service
chmod +x root/usr/sbin/policy-rc.d
rm -f root/etc/resolv.conf root/etc/hosts
cat /etc/resolv.conf >root/etc/resolv.conf
cat /etc/hosts >root/etc/hosts
ip link set lo up
echo ready
read -r nothing
"""


class System:
    """An overlay on this host's files or PADDOCK_BASE_ROOT, with a network that has only loopback."""

    def __init__(self, folder):
        folder.mkdir()
        base = os.environ.get("PADDOCK_BASE_ROOT", "/")
        self._running = contextlib.ExitStack()
        words = ["unshare", "--mount", "--net", "sh", "-c", SET_UP, "sh", folder, base]
        shell = self._running.enter_context(
            trial.running(*words, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        )
        assert shell.stdout.readline() == "ready\n", "cannot mount an overlay in a namespace"
        self._shell, self._root = shell.pid, folder / "root"
        self.files = Path(f"/proc/{shell.pid}/root{self._root}")

    def close(self):
        self._running.close()

    def command(self, *words, user=None, online=False, read_only=False, options=()):
        """What runs `words` inside. `options` are bubblewrap's. Whatever they start ends with them."""
        enter = ["nsenter", "--target", self._shell, "--mount", *([] if online else ["--net"])]
        enter += ["bwrap", "--unshare-pid", "--die-with-parent"]
        enter += ["--ro-bind" if read_only else "--bind", self._root, "/", "--proc", "/proc", "--dev", "/dev"]
        enter += ["--perms", "1777", "--tmpfs", "/dev/shm", *options]
        if user:
            name = user.partition(":")[0]
            enter += ["setpriv", "--reuid", name, "--regid", name, "--clear-groups"]
            enter += ["--no-new-privs", "--bounding-set", "-all"]
        return [*enter, *words]

    def run(self, *words, env=None, input="", **how):
        return trial.run(*self.command(*words, **how), env=env, input=input)

    def attempt(self, *words, env=None, **how):
        return trial.attempt(*self.command(*words, **how), env=env)


def build_context():
    """The files that .dockerignore lets through. It ignores everything, and then lists exceptions."""
    lines = (ROOT / ".dockerignore").read_text().splitlines()
    assert "*" in lines
    kept = [line[1:] for line in lines if line.startswith("!")]
    return [name for name in trial.source_files() if name.split("/")[0] in kept]


class Image:
    """The Dockerfile's last stage, as `system`, and its .deb, as `deb`. Earlier stages are gone."""

    def __init__(self, scratch):
        self.settings = {}
        with contextlib.ExitStack() as stages:
            self._follow(scratch, stages)
            (built,) = (self._stages["build"].files / "src/dist").glob("paddock_*.deb")
            self.deb = Path(shutil.copy(built, scratch))
            stages.pop_all()
        self._stages["build"].close()

    def _follow(self, scratch, stages):
        self._stages = {}
        text = (ROOT / "Dockerfile").read_text().replace("\\\n", " ")
        for verb, rest in re.findall(r"(?m)^([A-Z]+) (.*)", text):
            if verb == "FROM":
                name = rest.partition(" AS ")[2] or "image"
                self.system = self._stages[name] = System(scratch / name)
                stages.callback(self.system.close)
            elif verb == "COPY":
                self._copy(*rest.split())
            elif verb == "RUN":
                self.system.run("sh", "-c", rest, online=True)
            elif verb in ("ENTRYPOINT", "CMD"):
                self.settings[verb] = json.loads(rest)
            else:
                assert verb in ("ARG", "USER"), f"this test does not know {verb}"
                self.settings[verb] = rest

    def _copy(self, *words):
        target = self.system.files / words[-1].lstrip("/")
        if words[0] == ".":
            trial.copy_source(target, build_context())
        else:
            shutil.copytree(
                self._stages[words[0].removeprefix("--from=")].files / words[1].lstrip("/"), target
            )
