"""Notes on slips that raise no error. notes.c calls these only where it has seen a sign of one."""

import ast
from collections.abc import Iterable

from paddock.codec.advice import comes_from
from paddock.codec.plain import is_chart
from paddock.codec.text import shorten

_MOST_LISTED = 10
_REACH_ANY_NAME = {"globals", "locals", "vars", "eval", "exec"}


def dropped_value(last: object) -> str | None:
    """A call that draws returns something too, which nobody meant as the value."""
    if is_chart(last) or comes_from(last, "plotly."):
        return None
    return (
        "The value is the variable `result`, and the last expression was dropped. To return that expression, "
        "assign it to `result`, or give the variable another name."
    )


def unused_params(tree: ast.Module, params: Iterable[object]) -> str | None:
    named = _named_params(tree)
    unused = [] if named is None else [shorten(repr(key), 60) for key in params if key not in named]
    if not unused:
        return None
    more = f" and {len(unused) - _MOST_LISTED:,} more" if len(unused) > _MOST_LISTED else ""
    return (
        f"The code never reads {', '.join(unused[:_MOST_LISTED])}{more} from `params`, so changing "
        f"{'it' if len(unused) == 1 else 'them'} changes nothing. Write params[{unused[0]}] to use a param."
    )


def _named_params(tree: ast.Module) -> set[object] | None:
    """The keys that the code looks up. None where it may read any, as `**params` and `params[key]` do."""
    nodes = list(ast.walk(tree))
    parents = {child: node for node in nodes for child in ast.iter_child_nodes(node)}
    functions = {node.name: node for node in nodes if isinstance(node, ast.FunctionDef)}
    reads: dict[str, list[ast.Name]] = {}
    for node in nodes:
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
            reads.setdefault(node.id, []).append(node)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str) and "@params" in node.value:
            return None  # as in df.query()
    if _REACH_ANY_NAME & reads.keys() or any(_is_main(node) for node in nodes):
        return None

    named: set[object] = set()
    aliases = ["params"]
    for alias in aliases:
        for read in reads.pop(alias, []):
            parent = parents[read]
            if key := _key(parent, parents.get(parent)):
                named.add(key.value)
            elif other := _other_name(read, parent, functions):
                aliases.append(other)
            else:
                return None
    return named


def _is_main(node: ast.AST) -> bool:
    return (isinstance(node, ast.alias) and node.name == "__main__") or (
        isinstance(node, ast.ImportFrom) and node.module == "__main__"
    )


def _key(parent: ast.AST, grandparent: ast.AST | None) -> ast.Constant | None:
    match parent, grandparent:
        case ast.Subscript(slice=ast.Constant() as key), _:
            return key
        case ast.Compare(left=ast.Constant() as key, ops=[ast.In() | ast.NotIn()]), _:
            return key
        case ast.Attribute(attr="get" | "pop" | "setdefault"), ast.Call(args=[ast.Constant() as key, *_]):
            return key
    return None


def _other_name(read: ast.Name, parent: ast.AST, functions: dict[str, ast.FunctionDef]) -> str | None:
    """The variable that `read` is assigned to, or the parameter that it is passed as."""
    match parent:
        case ast.Assign(targets=[ast.Name(id=name)]):
            return name
        case ast.Call(func=ast.Name(id=name), args=args) if name in functions and read in args:
            names = [each.arg for each in (*functions[name].args.posonlyargs, *functions[name].args.args)]
            return next((name for name, arg in zip(names, args, strict=False) if arg is read), None)
    return None
