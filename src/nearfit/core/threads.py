"""Running kernels on several threads.

Work is cut into chunks that a pool of Python threads hands to kernels that release the GIL.
Unlike Numba's `parallel=True` this survives concurrent callers and `fork`, and between chunks it
can report progress and stop on Ctrl-C.
"""

import math
import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar

from nearfit.core.inputs.checks import whole_number
from nearfit.core.thread_limit import default_threads

Result = TypeVar("Result")

progress: ContextVar[Callable[[float], None] | None] = ContextVar("progress", default=None)
"""If set, it is called with the share of the current pass that is done."""


def thread_count(threads: int | None) -> int:
    """The number asked for, or the default for None."""
    if threads is None:
        return default_threads()
    return whole_number(threads, "threads", least=1)


def within_cpu_quota(threads: float) -> float:
    """`threads`, or fewer if the container may not keep so many cores busy."""
    return threads if threads < 2 else min(threads, _cpu_quota())


@cache
def _cpu_quota() -> float:
    import proclimits  # only here, since small jobs should not wait for the import

    cores = proclimits.get_cpu_limit()
    return math.inf if cores is None else math.ceil(cores)


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max_workers=256, thread_name_prefix="nearfit")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def run_chunks(
    work: Callable[[int, int], Result], size: int, chunk: int, threads: int
) -> list[Result]:
    """The results, in order, of `work(start, stop)` on `range(size)`, `chunk` items at a time.

    If several chunks fail, the error is that of the first, whatever the number of threads.
    """
    if size <= chunk:
        return [work(0, size)]
    starts = range(0, size, chunk)
    waiting, lock = iter(starts), threading.Lock()
    results: dict[int, Any] = {}
    errors: dict[int, BaseException] = {}

    def next_start() -> int | None:
        with lock:  # without the GIL, two threads could be given the same item
            return next(waiting, None)

    def drain(report: Callable[[float], None] | None = None) -> None:
        while not errors and (start := next_start()) is not None:
            try:
                results[start] = work(start, min(start + chunk, size))
            except Exception as error:
                errors[start] = error
            if report:
                report(len(results) / len(starts))

    # The first reading of the quota takes 20 ms, so a job of one chunk for each thread skips it.
    if len(starts) > threads or _cpu_quota.cache_info().currsize:
        threads = int(within_cpu_quota(threads))
    helpers = []
    try:
        with suppress(RuntimeError):  # no thread can start at exit: this one then does it all
            for _ in range(min(threads, len(starts)) - 1):
                helpers.append(_pool().submit(drain))
        drain(progress.get())
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    except BaseException as interruption:
        errors[-1] = interruption  # which stops the helpers
        raise
    if errors:
        raise errors[min(errors)]
    return [results[start] for start in starts]
