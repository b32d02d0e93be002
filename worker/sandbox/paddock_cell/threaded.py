"""Runs on threads what a script asks of other processes, since a cell is one process.

A pool gets one thread, whatever size was asked for. A job has one core, and tasks that take turns cannot
disturb each other's random numbers or global variables. Arguments and results are copied, as they would be on
their way to and from a process.
"""

import copy
import functools
import queue
import threading
import types
from collections.abc import Callable
from types import ModuleType
from typing import Any, Self


def _copied(item: Any) -> Any:
    try:
        return copy.deepcopy(item)
    except TypeError:  # It holds a lock or the like, which is meant to be shared.
        return item


def _run_apart(function: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
    function, args, options = _copied((function, args, options))
    return _copied(function(*args, **options))


class _Shared:
    def __deepcopy__(self, memo: object) -> Self:
        return self


class _Queue(_Shared, queue.Queue[Any]):
    def close(self) -> None:
        """There is no pipe to close, and no feeding thread to wait for."""

    join_thread = cancel_join_thread = close


class _Dict(_Shared, dict[Any, Any]):
    pass


class _List(_Shared, list[Any]):
    pass


class _Namespace(_Shared, types.SimpleNamespace):
    pass


class _Value(_Shared):
    def __init__(self, typecode: object, value: Any = 0, lock: object = True) -> None:
        self.value = value
        self._lock = threading.RLock()

    def get_lock(self) -> Any:
        return self._lock


class _Process(threading.Thread):
    exitcode: int | None = None

    def start(self) -> None:
        self.run = functools.partial(self._run_and_note_exit, self.run)  # type: ignore[method-assign]
        super().start()

    def _run_and_note_exit(self, run: Callable[[], None]) -> None:
        try:
            run()
        except BaseException as error:
            self.exitcode = int(not isinstance(error, SystemExit) or bool(error.code))
            raise
        self.exitcode = 0

    @property
    def pid(self) -> int | None:
        return self.native_id


_SHARED: dict[str, Any] = {
    "Queue": _Queue,
    "JoinableQueue": _Queue,
    "Value": _Value,
    **{
        name: getattr(threading, name)
        for name in ("Lock", "RLock", "Condition", "Event", "Semaphore", "BoundedSemaphore", "Barrier")
    },
}


class _Manager:
    def __init__(self) -> None:
        vars(self).update(_SHARED, dict=_Dict, list=_List, Namespace=_Namespace)

    def __enter__(self) -> Self:
        return self

    def shutdown(self, *details: object) -> None:
        """There is no server to stop."""

    __exit__ = shutdown


def adapt_multiprocessing(package: ModuleType) -> None:
    """Real locks and queues need shared memory, which a cell cannot make."""
    context = package.context
    for name, kind in (_SHARED | {"Manager": _Manager, "Process": _Process}).items():
        setattr(context.BaseContext, name, staticmethod(kind))
        setattr(package, name, kind)
    for kind in (context.DefaultContext, context.ForkContext, context.SpawnContext):
        kind.Process = _Process


def adapt_pool(module: ModuleType) -> None:
    """The class is changed in place, since the module's own code finds it by name."""
    pool, threads = module.Pool, module.ThreadPool
    for name in ("_wrap_exception", "Process", "_setup_queues", "_get_sentinels", "_help_stuff_finish"):
        setattr(pool, name, vars(threads)[name])
    start, make_tasks, apply_async = pool.__init__, pool._guarded_task_generation, pool.apply_async

    def apart(self: object, function: Any) -> Any:
        return function if isinstance(self, threads) else functools.partial(_run_apart, function)

    @functools.wraps(start)
    def start_one(
        self: object,
        processes: int | None = None,
        initializer: object = None,
        initargs: object = (),
        maxtasksperchild: int | None = None,  # Nothing would replace a thread that had retired.
        context: object = None,
    ) -> None:
        start(self, processes if isinstance(self, threads) else 1, initializer, initargs)

    pool.__init__ = start_one
    pool._guarded_task_generation = lambda self, job, func, tasks: make_tasks(
        self, job, apart(self, func), tasks
    )
    pool.apply_async = lambda self, func, *args, **options: apply_async(
        self, apart(self, func), *args, **options
    )


def adapt_executor(module: ModuleType) -> None:
    from concurrent.futures import Future, ThreadPoolExecutor

    class ProcessPoolExecutor(ThreadPoolExecutor):
        def __init__(
            self,
            max_workers: int | None = None,
            mp_context: object = None,
            initializer: Any = None,
            initargs: tuple[Any, ...] = (),
            *,
            max_tasks_per_child: int | None = None,
        ) -> None:
            super().__init__(1, initializer=initializer, initargs=initargs)

        def submit(self, function: Any, /, *args: Any, **options: Any) -> Future[Any]:
            return super().submit(_run_apart, function, *args, **options)

    vars(module)["ProcessPoolExecutor"] = ProcessPoolExecutor
