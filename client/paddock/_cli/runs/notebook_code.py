"""Turns a job's code into a cell that shows the job's value."""

import ast
import importlib
import re
import symtable
import warnings

# As job_unfence in schemas/job.c.
_FENCED = re.compile(r"\s*(`{3,}|~{3,})[^\n]*\n(.*?)[ \t]*\1[`~]*\s*", re.DOTALL)


def _parse(code: str) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(code)
    except (SyntaxError, ValueError):
        return None


def as_it_ran(sent: str) -> str:
    """Without the fence or the prose around it."""
    code = (fenced[2] if (fenced := _FENCED.fullmatch(sent)) else sent).removeprefix("\ufeff")
    if _parse(code) is None:
        code = importlib.import_module("paddock_cell.prose").extract(code) or code
    return re.sub(r"\r\n?", "\n", code).strip("\n")


def _may_set_result(scope: symtable.SymbolTable, is_module: bool) -> bool:
    if "result" in scope.get_identifiers():
        symbol = scope.lookup("result")
        if (is_module or symbol.is_declared_global()) and (symbol.is_assigned() or symbol.is_imported()):
            return True
    return any(_may_set_result(inner, False) for inner in scope.get_children())


def showing_value(code: str) -> str:
    """A job's value is its `result`, if it sets one, and a cell shows its last expression."""
    tree = _parse(code)
    with warnings.catch_warnings(action="ignore"):
        if not tree or not _may_set_result(symtable.symtable(code, "<job>", "exec"), True):
            return code
    targets = (target for node in tree.body if isinstance(node, ast.Assign) for target in node.targets)
    last = tree.body[-1]
    if isinstance(last, ast.Expr) and ast.unparse(last) == "result":
        return code
    if any(isinstance(target, ast.Name) and target.id == "result" for target in targets):
        return f"{code}\nresult"
    if not isinstance(last, ast.Expr):
        return f"{code}\nglobals().get('result')"
    lines = code.encode().split(b"\n")
    before = b"\n".join([*lines[: last.lineno - 1], lines[last.lineno - 1][: last.col_offset]]).decode()
    return f"{before}_last = ({ast.get_source_segment(code, last)})\nglobals().get('result', _last)"
