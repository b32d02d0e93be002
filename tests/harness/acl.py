"""The ACL users that docs/redis.md gives, and the commands that the queue's scripts need."""

import re

from harness.machine import ROOT

_LUA = ROOT / "queue/lua"
_WORKER_SCRIPTS = {
    "admit",
    "chunk_put",
    "claim",
    "finish",
    "heartbeat",
    "holding",
    "parents",
    "live",
    "preview",
    "requeue",
    "resync",
    "room",
    "spill",
}
_SHARED_SCRIPTS = {"chunk_expire", "frame_put", "frame_stat", "record_chain"}
_COMMAND = re.compile(
    r"(?:call\(|each_chunk\(|call\([^,()']* and (?:'[A-Z]+' or )?)'([A-Z]+)'(?: or '([A-Z]+)')?"
)


def documented_users():
    """Name → rules."""
    text = (ROOT / "docs/redis.md").read_text().replace("\\\n", " ")
    found = re.findall(r"^redis-cli .*?ACL SETUSER (\S+) (.*)", text, re.M)
    return {name: [rule.strip("'") for rule in rules.split()] for name, rules in found}


def _included(path):
    names = " ".join(re.findall(r"^ *--include (.*)", path.read_text(), re.M)).split()
    files = {_LUA / f"lib/{name}.lua" for name in names}
    return files.union(*map(_included, files))


def _commands(script):
    """Of its own code, and of the library functions that it calls or puts in a table."""
    source = script.read_text()
    library = "".join(path.read_text() for path in _included(script))
    function = re.compile(r"^local function (\w+)(.*?)^end$", re.M | re.S)
    unreached = dict(function.findall(library))
    code = re.sub("--.*", "", source + function.sub("", library))
    while names := [name for name in unreached if re.search(rf"\b{name}\(|= {name}[,}}]", code)]:
        code += "".join(map(unreached.pop, names))
    found = {command.lower() for pair in _COMMAND.findall(code) for command in pair if command}
    return {"object|idletime" if command == "object" else command for command in found}


def script_commands(user):
    def runs(name):
        return name in _SHARED_SCRIPTS or (name in _WORKER_SCRIPTS) == (user == "worker")

    return set().union(*(_commands(script) for script in _LUA.glob("*.lua") if runs(script.stem)))


def direct_commands():
    """Words in capitals that the code which talks to Redis has as strings."""
    sources = [*(ROOT / "queue").rglob("*.c"), *(ROOT / "client/paddock").rglob("*.py")]
    return {word.lower() for path in sources for word in re.findall(r'"([A-Z]+)"', path.read_text())}
