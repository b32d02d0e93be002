"""Fits libraries to a cell as they are imported, whether by the zygote or later by a job."""

import ctypes
import functools
import gc
import importlib.machinery
import sys
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import numpy as np

from . import fonts, notebook, seeds, startup, threaded

postponed: list[Callable[[], object]] = []  # job.c calls these in a cell
_preloading = True


def _with_real_builtins(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(*args: Any, **options: Any) -> Any:
        return function(*args, **options)

    return call


def _let_numpy_open_files() -> None:
    """These two look for `open` among their caller's builtins, and a job's have none."""
    np.fromfile = _with_real_builtins(np.fromfile)
    [methods] = gc.get_referents(vars(np.ndarray))  # the dict behind the read-only view
    methods["tofile"] = _with_real_builtins(methods["tofile"])
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(np.ndarray))


def _keep_scipy_in_one_process(util: ModuleType) -> None:
    """`workers=-1` then does what `n_jobs=-1` does."""
    start = util.MapWrapper.__init__

    @functools.wraps(start)
    def start_alone(self: object, pool: Any = 1) -> None:
        start(self, 1 if isinstance(pool, int) and (pool == -1 or pool > 1) else pool)

    util.MapWrapper.__init__ = start_alone


def _keep_numba_from_caching(caching: ModuleType) -> None:
    """`cache=True` needs the function's file, and a folder that outlasts the job. It then does nothing."""

    def no_cache(function: object) -> Any:
        return caching.NullCache()

    vars(caching).update(FunctionCache=no_cache, make_library_cache=lambda prefix: no_cache)


def _keep_tqdm_in_one_thread(std: ModuleType) -> None:
    """Its monitor never ends, and a cell with a second thread cannot be a checkpoint."""
    std.tqdm.monitor_interval = 0


def _postpone_polars_thread(stand_in: ModuleType) -> None:
    """Polars starts a thread in this one step of its import, and a zygote with a thread cannot fork."""
    native = vars(sys.modules[stand_in.__name__])  # The module has put the compiled one in its place.
    start = native.get("__register_startup_deps")
    if start and _preloading:
        native["__register_startup_deps"] = lambda *args: postponed.append(functools.partial(start, *args))


def _seed_duckdb(duckdb: ModuleType) -> None:
    """Its default connection seeds itself at the import, so all cells of a zygote would draw alike."""

    def seed() -> None:
        duckdb.execute(f"SELECT setseed({seeds.as_fraction()!r})").fetchall()

    if _preloading:
        postponed.append(seed)
    else:
        seed()


def _keep_arrow_from_watching_signals(pyarrow: ModuleType) -> None:
    """To hear Ctrl-C it would keep a thread and a pipe, and the cell could then not be a checkpoint."""
    pyarrow.enable_signal_handlers(False)


_ADAPTERS: dict[str, Callable[[ModuleType], None]] = {
    "concurrent.futures.process": threaded.adapt_executor,
    "duckdb": _seed_duckdb,
    "matplotlib.font_manager": fonts.adapt_font_manager,
    "multiprocessing": threaded.adapt_multiprocessing,
    "multiprocessing.pool": threaded.adapt_pool,
    "numba.core.caching": _keep_numba_from_caching,
    "plotly.io._renderers": notebook.adapt_plotly,
    "polars._plr": _postpone_polars_thread,
    "pyarrow": _keep_arrow_from_watching_signals,
    "tqdm.std": _keep_tqdm_in_one_thread,
    "matplotlib.pyplot": notebook.adapt_pyplot,
    "scipy._lib._util": _keep_scipy_in_one_process,
}
# What these modules would import unasked. Polars starts threads, so that the cell could not be a checkpoint.
_KEPT_FROM = {"statsmodels.tools.data": {"polars"}}


class _Loader(importlib.machinery.SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        with startup.hidden(_KEPT_FROM.get(self.name, set()) - sys.modules.keys()):
            super().exec_module(module)
        if self.name in _ADAPTERS:
            _ADAPTERS[self.name](module)


class _Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        spec = (
            importlib.machinery.PathFinder.find_spec(name, path)
            if name in _ADAPTERS or name in _KEPT_FROM
            else None
        )
        if spec and spec.origin and type(spec.loader) is importlib.machinery.SourceFileLoader:
            spec.loader = _Loader(name, spec.origin)
        return spec


def end_preloading() -> None:
    global _preloading
    _preloading = False


def install() -> None:
    _let_numpy_open_files()
    for name in _ADAPTERS.keys() & sys.modules.keys():
        _ADAPTERS[name](sys.modules[name])
    sys.meta_path.insert(0, _Finder())
