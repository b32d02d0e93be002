"""The installed libraries' docstring examples, each as a program. Run as a script, it prints them as JSON."""

import ast
import builtins
import doctest
import importlib
import importlib.util
import inspect
import json
import pkgutil
import re
import sys
import warnings

LIBRARIES = ["numpy", "pandas", "scipy", "statsmodels", "sklearn", "matplotlib"]
STANDARD = """
    abc argparse array ast base64 binascii bisect calendar cmath codecs collections colorsys configparser
    contextlib copy csv dataclasses datetime decimal difflib enum fnmatch fractions functools graphlib hashlib
    heapq hmac html io ipaddress itertools json logging math numbers operator pathlib pprint queue random re
    reprlib secrets shlex statistics string struct textwrap threading time types typing unicodedata uuid
    warnings weakref zoneinfo
""".split()  # noqa: SIM905
# Private modules, test suites, build tools, scripts, downloaders and window toolkits.
NOT_FOR_ANALYSIS = re.compile(
    r"_.*|tests?|testing|conftest|setup|distutils|f2py|ctypeslib|examples|sandbox|externals|backends|sphinxext"
    r"|clipboard|tool|print_version"
)
ECHO = """\
def _echo(value):
    global _
    if value is not None:
        _ = value
        print(repr(value))
"""


def public_modules(name):
    try:
        module = importlib.import_module(name)
    except Exception:  # it needs an optional library
        return
    yield module
    for child in pkgutil.iter_modules(getattr(module, "__path__", [])):
        if not NOT_FOR_ANALYSIS.fullmatch(child.name):
            yield from public_modules(f"{name}.{child.name}")


def documented(module):
    """The module, what it offers, and the members of its classes."""
    yield module.__name__, module
    package = module.__name__.partition(".")[0]
    for name, item in sorted(vars(module).items()):
        home = getattr(item, "__module__", None) or package
        if name.startswith("_") or inspect.ismodule(item) or not str(home).lstrip("_").startswith(package):
            continue
        yield f"{module.__name__}.{name}", item
        for member in dir(item) if inspect.isclass(item) else []:
            yield f"{module.__name__}.{name}.{member}", inspect.getattr_static(item, member, None)


def statements(example):
    """As the prompt runs them: a value is echoed, and so is an exception that the docstring expects."""
    body = ast.parse(example.source).body
    for node in body:
        if isinstance(node, ast.Expr):
            node.value = ast.Call(ast.Name("_echo", ast.Load()), [node.value], [])
    if example.exc_msg is None or not body:
        return body
    guarded = ast.parse("try: pass\nexcept Exception as _error: print(type(_error).__name__, _error)").body
    guarded[0].body = body
    return guarded


def implied_imports(tree, module):
    """What a docstring takes for granted: the usual abbreviations, and its own module's names."""
    names = [node for node in ast.walk(tree) if isinstance(node, ast.Name)]
    bound = {node.id for node in names if isinstance(node.ctx, ast.Store)}
    bound |= {node.asname or node.name for node in ast.walk(tree) if isinstance(node, ast.alias)}
    lines = ["import numpy as np, pandas as pd"]
    for name in sorted({node.id for node in names} - bound - {"np", "pd", "_", *vars(builtins)}):
        if name == "plt":
            lines.append("import matplotlib.pyplot as plt")
        elif name == "sm":
            lines.append("import statsmodels.api as sm")
        elif name in vars(module):
            lines.append(f"from {module.__name__} import {name}")
        elif name in LIBRARIES + STANDARD:
            lines.append(f"import {name}")
    return "\n".join(lines)


def program(docstring, module):
    """None where the examples are not Python."""
    try:
        examples = doctest.DocTestParser().get_examples(docstring)
        tree = ast.Module([node for example in examples for node in statements(example)], [])
    except (ValueError, SyntaxError):
        return None
    # An unseeded generator would only get its example set aside.
    code = ast.unparse(tree).replace("default_rng()", "default_rng(1)")
    # Examples call all kinds of things `result`, which a job would send back as its value.
    return f"{implied_imports(tree, module)}\n{ECHO}{code}\nresult = None\n" if code else None


def collect():
    """Each distinct program, under the first name that has it."""
    seen, names = set(), {}
    for package in LIBRARIES + STANDARD:
        for module in public_modules(package):
            for name, item in documented(module):
                docstring = getattr(item, "__doc__", None)
                if isinstance(docstring, str) and ">>>" in docstring and docstring not in seen:
                    seen.add(docstring)
                    names.setdefault(program(docstring, module), name)
    return {name: code for code, name in names.items() if code}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    report, sys.stdout = sys.stdout, sys.stderr
    json.dump(collect(), report)
