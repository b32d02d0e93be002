"""The client's modules import one another in one direction."""

import ast
import graphlib
import importlib

import pytest

from harness import ROOT, release

PACKAGE = ROOT / "client/paddock"
# What each lower layer may import, besides its own modules.
LOWER_LAYERS = {
    "codec": set(),
    "errors": set(),
    "_runtime": set(),
    "ingest": {"codec"},
    "_redis": {"codec", "errors", "_runtime"},
}


def module_name(path):
    return ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")


def imported_names(path):
    """Gives each name that the file imports, also inside a function or under TYPE_CHECKING."""
    package = path.relative_to(PACKAGE.parent).parent.parts
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            start = package[: len(package) - node.level + 1] if node.level else ()
            source = ".".join([*start, *filter(None, [node.module])])
            yield from (f"{source}.{alias.name}" for alias in node.names)


@pytest.fixture(scope="module")
def imports():
    """Maps each module of the client to those of the client that it imports."""
    paths = {module_name(path): path for path in PACKAGE.rglob("*.py")}
    graph = {
        module: {name if name in paths else name.rpartition(".")[0] for name in imported_names(path)}
        & paths.keys()
        for module, path in paths.items()
    }
    assert {"paddock.jobs", "paddock._redis.link"} <= graph["paddock.aio"]
    return graph


def test_the_import_graph_has_no_cycle(imports):
    graphlib.TopologicalSorter(imports).prepare()  # raises a CycleError that lists the modules


@pytest.mark.parametrize("layer", LOWER_LAYERS)
def test_a_lower_layer_imports_nothing_above_it(imports, layer):
    def layer_of(module):
        return f"{module}.".split(".")[1]

    used = {layer_of(name) for module in imports if layer_of(module) == layer for name in imports[module]}
    assert used <= LOWER_LAYERS[layer] | {layer}


@pytest.mark.parametrize(
    "module",
    [
        "aio",
        "batch",
        "client",
        "dead",
        "display",
        "errors",
        "frames",
        "jobs",
        "mailbox",
        "more",
        "private",
        "reply",
        "waiting",
    ],
)
def test_a_released_module_keeps_its_classes_and_functions(module):
    tree = ast.parse((release.source() / f"client/paddock/{module}.py").read_text())
    released = {node.name for node in tree.body if hasattr(node, "name") and not node.name.startswith("_")}
    assert released and released <= set(dir(importlib.import_module(f"paddock.{module}")))
