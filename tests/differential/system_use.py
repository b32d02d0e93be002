"""The rule that sets an example aside before it runs anywhere. It knows nothing of paddock's policies."""

import ast
import re

MODULES = re.compile(
    r"os|sys|shutil|subprocess|multiprocessing|ctypes|ctypeslib|cffi|mmap|importlib|builtins"
    r"|socket|ssl|http|urllib|requests|webbrowser|pooch"
)
BUILTINS = {"open", "eval", "exec", "compile", "__import__", "globals", "input", "help", "breakpoint"}
# Library calls that download, start a program, or use the desktop.
CALLS = re.compile(
    r"fetch_\w+|download\w*|get_rdataset|webuse|\w*data_home|clear_cache|DataSource|Repository|\w+_gbq"
    r"|\w+_clipboard|x13_\w+|show_versions|show_runtime|test|ginput|waitforbuttonpress"
    r"|ascent|face|electrocardiogram"
)
PLACES = re.compile(r"\w+://|^(~|\.\.|/[\w.-]+)/|^/(tmp|home|etc|usr|var|dev|proc)$")


def _reason(node):
    match node:
        case ast.alias(name=path) | ast.ImportFrom(module=str(path)):
            words = path.split(".")
            return path if any(MODULES.fullmatch(word) or CALLS.fullmatch(word) for word in words) else None
        case ast.Name(id=name) if name in BUILTINS:
            return name
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)) if CALLS.fullmatch(name):
            return name
        case ast.Attribute(attr="ctypes" | "ctypeslib" as name):
            return name
        case ast.Constant(value=str(text)) if PLACES.search(text):
            return text
    return None


def system_use(code):
    """The first thing in `code` that reaches for the system, or None."""
    return next(filter(None, map(_reason, ast.walk(ast.parse(code)))), None)
