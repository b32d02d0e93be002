"""What a zygote loads before it can fork."""

import ast
import builtins
import contextlib
import gc
import importlib
import os
import pwd
import sys
import tempfile
import zlib
from collections.abc import Iterator

from . import JOB_FILENAME

STORE = ast.Store()
_OWN_MODULES = ("seeds", "leftovers", "prose", "slips", "steps", "warmup")
# Libraries adopt these wherever they are installed, so they are hidden unless the policy preloads them.
_UNINVITED = {
    "polars",  # statsmodels imports it. It starts threads, and the zygote could then not fork
    "numexpr",  # PyTables brings it. pandas' query() and eval() would then refuse some expressions
}


def load(
    python_path: list[str],
    read_paths: list[str],
    required: list[str],
    optional: list[str],
    allowed: list[str],
) -> tuple[bytes, bytes, list[bytes]]:
    """Import the libraries.

    Return their versions and the `allowed` libraries that are left, both packed, and the real paths that
    cells may read.
    """
    sys.path += python_path
    # DuckDB is told of all the host's memory, so that the job's own limit is the one that counts.
    os.environ["SLURM_MEM_PER_NODE"] = str(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") >> 20)
    chart_cache = _chart_cache()
    if chart_cache:
        os.environ["MPLCONFIGDIR"] = chart_cache

    with hidden(_UNINVITED - {*sys.modules, *required, *optional}):
        _import_libraries(required, optional)

    import msgpack
    import numpy as np
    import pandas as pd

    from paddock import codec

    from . import libraries

    versions = libraries.describe_zygote(python_path, [*allowed, *required, *optional, "numpy", "pandas"])
    loadable = libraries.loadable(allowed)

    # OpenBLAS maps a large buffer on first use, which should not count against a job's memory.
    np.ones((128, 128)) @ np.ones((128, 128))

    vars(sys.modules["__main__"]).update(pd=pd, np=np, __file__=JOB_FILENAME)
    _set_job_defaults()
    packages = [os.path.dirname(os.path.dirname(codec.__file__)), os.path.dirname(__file__)]
    # Debian's prefix is all of /usr, of which the system's own list has the parts that are needed.
    prefixes = [prefix for prefix in (sys.prefix, sys.base_prefix) if prefix != "/usr"]
    paths = [*sys.path, *prefixes, *packages, *read_paths, *filter(None, [chart_cache])]
    real = {os.fsencode(os.path.realpath(path)) for path in paths if os.path.exists(path)}
    return versions, msgpack.packb(loadable), sorted(real)


def _import_libraries(required: list[str], optional: list[str]) -> None:
    importlib.import_module("pandas")
    from . import adapters, notebook

    adapters.install()
    vars(builtins)["display"] = notebook.display
    for name in _OWN_MODULES:  # now, while their bytecode can still be cached
        importlib.import_module(f"{__package__}.{name}")
    for name in required:
        importlib.import_module(name)
    for name in optional:
        _import_if_present(name)
    adapters.end_preloading()


@contextlib.contextmanager
def hidden(modules: set[str]) -> Iterator[None]:
    """Make these modules look as if they were not installed. A job can still import them later."""
    sys.modules.update(dict.fromkeys(modules))  # type: ignore[arg-type]
    try:
        yield
    finally:
        for name in modules:
            del sys.modules[name]


def _import_if_present(name: str) -> None:
    try:
        importlib.import_module(name)
    except Exception as error:  # a job that needs it meets the same error, and the others are not held up
        if not isinstance(error, ModuleNotFoundError):
            print(f"cannot preload {name}: {type(error).__name__}: {error}", file=sys.stderr)


def _set_job_defaults() -> None:
    sys.dont_write_bytecode = True
    sys.argv = [JOB_FILENAME]
    # A cell's working directory is its scratch folder, so no cell has to set anything.
    os.environ["TMPDIR"] = "./"  # tempfile would leave a bare dot relative
    tempfile.tempdir = None
    gc.freeze()


def _chart_cache() -> str | None:
    """A folder of this user's own where matplotlib keeps its list of fonts, which takes seconds to make."""
    user = os.geteuid()
    name = f"matplotlib-{zlib.crc32(os.fsencode(sys.prefix)):08x}"
    folders = [f"/var/tmp/paddock-{user}-{name}", f"/tmp/paddock-{user}-{name}"]
    with contextlib.suppress(KeyError):  # a container's user may have no entry
        folders.insert(0, f"{pwd.getpwuid(user).pw_dir}/.cache/paddock/{name}")
    for folder in folders:
        try:
            os.makedirs(folder, 0o700, exist_ok=True)
            if os.lstat(folder).st_uid == user and os.access(folder, os.W_OK):
                return folder
        except OSError:
            continue
    return None
