"""Lua finds a missing function only when it is called, which for a rare case might first be in production."""

import re

import pytest

from harness import ROOT

LUA = ROOT / "queue" / "lua"
DEFINED = r"local (?:function (\w+)|([\w, ]+) =)"
USED = re.compile(r"(?<![\w.:])([a-z_]+(?=\()|[A-Z_]+\b)")


def names(definition):
    return (definition[1] or definition[2]).split(", ")


SHARED = {
    name
    for path in LUA.glob("lib/*.lua")
    for definition in re.finditer(f"^{DEFINED}", path.read_text(), re.M)
    for name in names(definition)
}


def walk(path, outer, missing):
    """Notes the shared names that a file uses out of their scope. Gives those that it defines at its top."""
    scope = []
    for line in filter(str.strip, path.read_text().splitlines()):
        depth = len(line) - len(line.lstrip())
        scope = [(name, its_depth) for name, its_depth in scope if its_depth <= depth]
        if definition := re.match(DEFINED, line.lstrip()):
            scope += [(name, depth) for name in names(definition)]
        for part in line.split()[1:] if line.lstrip().startswith("--include ") else ():
            scope += [
                (name, depth) for name in walk(LUA / f"lib/{part}.lua", outer | {*dict(scope)}, missing)
            ]
        code = re.sub(r"'(?:\\.|[^'])*'|--.*", "", line)
        missing |= {(path.name, name) for name in {*USED.findall(code)} & SHARED - outer - {*dict(scope)}}
    return [name for name, depth in scope if depth == 0]


@pytest.mark.parametrize("script", sorted(LUA.glob("*.lua")), ids=lambda path: path.stem)
def test_a_script_includes_all_that_it_uses(script):
    walk(script, set(), missing := set())
    assert missing == set()


def test_an_include_counts_only_inside_its_function(tmp_path):
    script = tmp_path / "script.lua"
    script.write_text(
        "local function inner()\n  --include packing\n  return list({})\nend\nreturn encode(1)\n"
    )
    walk(script, set(), missing := set())
    assert missing == {("script.lua", "encode")}
