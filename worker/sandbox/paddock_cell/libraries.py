"""Which libraries a process has loaded, for a reply's provenance, and which a zygote could load ahead."""

import hashlib
import importlib.machinery
import itertools
import linecache
import os
import re
import sys
from collections.abc import Iterable, Iterator

import msgpack

from . import modules, steps

# These are paddock's own or the site's, except mpl_toolkits, which is a part of matplotlib.
_UNREPORTED = {"paddock", "paddock_cell", "msgpack", "sitecustomize", "mpl_toolkits"}

_folders: list[str] = []  # the policy's python_path, each with a final slash
_digests: dict[tuple[object, ...], bytes] = {}  # of their files, by path and by what stat says
_listed: set[str] = set()  # the packages that the policies name
_at_start: dict[str, str | None] = {}
_preloaded_from_folders = False


def describe_zygote(python_path: list[str], listed: list[str]) -> bytes:
    """The packed versions of those of the `listed` libraries that are loaded.

    What they load in turn would double the size. Only a house library's needs are unknown, so with a
    `python_path` every library counts.
    """
    global _preloaded_from_folders
    _folders.extend(os.path.join(folder, "") for folder in python_path)
    _listed.update(name.partition(".")[0] for name in listed)
    loaded = _libraries_among(filter(_counts, list(sys.modules)))
    _preloaded_from_folders = any(map(_is_from_folders, loaded.values()))
    _at_start.update({"python": sys.version.split()[0]}, **{name: _version(name) for name in loaded})
    if _folders:
        _at_start["python_path"] = _hash_folders()
    return bytes(msgpack.packb(_at_start))


def describe_cell(inherited: int) -> bytes:
    """The same, with what a cell has added to its first `inherited` modules, and what its code names."""
    added = _libraries_among(filter(_counts, itertools.islice(list(sys.modules), inherited, None)))
    loaded = added | _libraries_among(_imported_by_name())
    versions = {name: _version(name) for name in sorted(loaded) if name not in _at_start}
    if any(map(_is_from_folders, added.values())):
        before, now = _at_start["python_path"], _hash_folders()
        # What the zygote has imported stays as it was, so the job may have run a mixture.
        versions["python_path"] = f"{before}+{now}" if _preloaded_from_folders and now != before else now
    return bytes(msgpack.packb(_at_start | versions))


def _counts(module: str) -> bool:
    return bool(_folders) or module.partition(".")[0] in _listed


def _imported_by_name() -> set[str]:
    """The loaded modules that are named on a line of the job's that imports."""
    own = [name for name in list(linecache.cache) if steps.is_step(name) or name in modules.sources]
    lines = [line for name in own for line in linecache.getlines(name) if "import" in line]
    return {word for word in re.findall(r"\w+", "".join(lines)) if word in sys.modules}


def loadable(names: Iterable[str]) -> list[str]:
    """Those that are installed and not loaded yet. Code in python_path may be edited, so it is left out."""
    found = []
    for name in dict.fromkeys(names):
        package = name.partition(".")[0]
        if name not in sys.modules and package not in sys.stdlib_module_names:
            spec = importlib.machinery.PathFinder.find_spec(package)
            if spec and spec.origin and not _is_from_folders(spec.origin):
                found.append(name)
    return found


def _libraries_among(names: Iterable[str]) -> dict[str, str]:
    """Where each top-level package lies. A job's own modules have relative paths, and are left out."""
    places = {}
    for name in sorted({name.partition(".")[0] for name in names} - sys.stdlib_module_names - _UNREPORTED):
        members = getattr(sys.modules.get(name), "__dict__", {})
        place = members.get("__file__") or next(iter(members.get("__path__") or ()), None)
        if not isinstance(place, str) or not os.path.isabs(place):
            continue
        is_public = not name.startswith("_") and members.get("__name__") == name and "__file__" in members
        if _is_from_folders(place) or (is_public and members["__file__"]):
            places[name] = place
    return places


def _is_from_folders(path: str) -> bool:
    return path.startswith(tuple(_folders))


def _version(name: str) -> str | None:
    module = sys.modules[name]
    version = vars(module).get("__version__")
    if not isinstance(version, str):
        from importlib import metadata  # slow, and seldom needed

        names = (name, f"python-{name}")
        version = next((each.version for name in names for each in metadata.distributions(name=name)), None)
    return version and str(version)[:64]


def _files(folder: str) -> Iterator[str]:
    if os.path.isfile(folder.rstrip("/")):  # a zip
        yield folder.rstrip("/")
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(name for name in folders if name != "__pycache__" and not name.startswith("."))
        yield from (os.path.join(parent, name) for name in sorted(files) if not name.startswith("."))


def _hash_folders() -> str:
    """A cell reads again only the files that have changed since its zygote started."""
    whole = hashlib.sha256()
    for folder in _folders:
        for path in filter(os.path.isfile, _files(folder)):
            whole.update(os.fsencode(path.removeprefix(folder)) + b"\0" + _digest(path))
    return f"sha256:{whole.hexdigest()}"


def _digest(path: str) -> bytes:
    try:
        status = os.stat(path)
        key = path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
        if key not in _digests:
            with open(path, "rb") as file:
                _digests[key] = hashlib.file_digest(file, "sha256").digest()
    except OSError:  # A job cannot read it either.
        return b""
    return _digests[key]
