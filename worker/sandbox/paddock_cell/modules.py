"""Serves the modules that a job brings.

They are imported from the code that was scanned and compiled before the job began, and never from its folder.
So it makes no difference what the job writes there, or what else it brought, such as bytecode.
"""

import importlib.machinery
import io
import linecache
import os
import sys
from collections.abc import Sequence
from types import CodeType, ModuleType
from typing import Any

import numpy as np
import pandas as pd

from .files import InvalidJob

sources: dict[str, str] = {}  # by path, as are the next
_compiled: dict[str, tuple[CodeType, dict[str, Any]]] = {}
_paths: dict[str, str] = {}  # by module name; a package with no __init__.py has its folder, with a final /
_library_folders: list[str] = []


def declare(brought: dict[str, str], read_paths: list[bytes]) -> frozenset[str]:
    """Gives the names of all the job's modules and packages, with those of earlier steps."""
    if not _library_folders:
        _library_folders.extend(os.path.join(os.fsdecode(path), "") for path in read_paths)
        sys.meta_path.insert(0, _Finder())
        sys.path_hooks.insert(0, _hide_other_folders)
    for path, source in brought.items():
        _add_names(path, source)
        sources[path] = source
        lines = io.StringIO(source.removeprefix("\ufeff"), newline=None).readlines()
        # With no time of change, linecache never checks the entry against the file.
        linecache.cache[path] = (len(source), None, lines, path)
    return frozenset(_paths)


def provide(path: str, code: CodeType, builtins: dict[str, Any]) -> None:
    _compiled[path] = code, builtins


def _is_package(path: str) -> bool:
    return path.endswith(("/", "/__init__.py"))


def _add_names(path: str, source: str) -> None:
    parts = path.removesuffix(".py").removesuffix("/__init__").split("/")
    if not all(part.isidentifier() for part in parts) or parts[0].startswith("__"):
        return  # no import statement can name it
    if parts[0] not in _paths and _is_library(parts[0]):
        raise InvalidJob(path, f"would hide the library {parts[0]}; give it another name")
    name = ".".join(parts)
    for depth in range(1, len(parts)):
        _add_name(".".join(parts[:depth]), "/".join(parts[:depth]) + "/", path)
    _add_name(name, path, path)
    if name in sys.modules and sources.get(path, "") != source:
        raise InvalidJob(
            path,
            f"is another version of the module {name}, which an earlier step has imported and may still "
            "use; give it another name, or continue from before that step",
        )


def _add_name(name: str, place: str, path: str) -> None:
    known = _paths.setdefault(name, place)
    if _is_package(known) != _is_package(place):
        raise InvalidJob(path, f'clashes with "{known}": {name} cannot be both a module and a package')
    if known.endswith("/"):
        _paths[name] = place


def _is_library(name: str) -> bool:
    return (
        name in sys.stdlib_module_names
        or name in sys.modules
        or importlib.machinery.PathFinder.find_spec(name) is not None
    )


class _Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name.partition(".")[0] not in _paths:
            return None
        if name not in _paths:  # None would let other finders search the package's __path__
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        place = _paths[name]
        return importlib.machinery.ModuleSpec(name, self, origin=place, is_package=_is_package(place))  # type: ignore[arg-type]

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        path = _paths[module.__name__]
        if not path.endswith("/"):
            code, builtins = _compiled[path]
            vars(module).update(__builtins__=builtins, __file__=path, pd=pd, np=np)
            exec(code, vars(module))


class _NoModules:
    def find_spec(self, name: str, target: ModuleType | None = None) -> None:
        return None


def _hide_other_folders(folder: str) -> Any:
    """Nothing is imported from the job's folder, even once it is on sys.path or a library's __path__."""
    if os.path.join(os.path.realpath(folder), "").startswith(tuple(_library_folders)):
        raise ImportError("the usual hooks serve a library's folder")
    return _NoModules()
