"""A user's function as machine code, in the one form that kernels call."""

import ctypes
import inspect
import threading
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numba
import numpy as np
from numba.extending import is_jitted

from nearfit.core.arrays import Floats
from nearfit.core.jit.numba_private.calls import call_unchanged

SCRATCH_BYTES = 1 << 26

_C_FUNCTION = ctypes.CFUNCTYPE(ctypes.c_double, *[ctypes.c_void_p] * 3)
_ROW = numba.types.Array(numba.float64, 1, "C")
_of_this_thread = threading.local()


class MachineCode(NamedTuple):
    """A C function from the addresses of a query, a point and scratch space to a value.

    It leaves a bound on the value's error at the start of the scratch space. To give up it returns
    NaN, and leaves there the position of its reason.
    """

    address: int
    owner: object  # the code lives as long as this does
    reasons: tuple[str, ...] = ()
    is_exact: bool = True  # whether every error on a sample was 0
    is_thread_safe: bool = True

    def run(self, query: Floats, point: Floats) -> tuple[float, float]:
        arrays = query, point, scratch_space()
        value = _C_FUNCTION(self.address)(*(array.ctypes.data for array in arrays))
        return value, float(arrays[-1][0])


def scratch_space() -> Floats:
    """This thread's memory for arrays and lists. Only the pages that are touched are real."""
    if not hasattr(_of_this_thread, "scratch"):
        _of_this_thread.scratch = np.empty(SCRATCH_BYTES // 8)
    scratch: Floats = _of_this_thread.scratch
    return scratch


def as_partial(function: Any) -> Any:
    return function if type(function) is partial else partial(function)


def is_compiled_by_user(function: Any) -> bool:
    return bool(is_jitted(function.func if type(function) is partial else function))


def taking_read_only(function: Callable[[Any, Any], float]) -> Callable[[Any, Any], float]:
    """`function`, given copies if Numba compiled it: a signature asks for writable arrays."""
    if not is_compiled_by_user(function):
        return function
    return lambda *pair: function(*(p.copy() if type(p) is np.ndarray else p for p in pair))


def wrap(function: Any, dim: int) -> MachineCode | None:
    """A function that the user compiled, if Numba can call it on two rows."""
    for row in _ROW.copy(readonly=True), _ROW:
        try:
            compiled = _as_c_function(function, dim, row)
        except Exception:  # Numba raises all kinds; a call from Python reports real failures
            continue
        return MachineCode(compiled.address, compiled, is_thread_safe=not _has_work_queue())
    return None


def _as_c_function(function: Any, dim: int, row: Any) -> Any:
    """If the type `row` is writable the function gets copies, since it may change them."""
    given = as_partial(function)
    signature = inspect.signature(given.func.py_func)
    bound = signature.bind(*given.args, None, None, **given.keywords).arguments
    before, after = given.args, tuple(bound.values())[len(given.args) + 2 :]
    call = call_unchanged(given.func, [name in bound for name in signature.parameters])
    needs_copies = row.mutable

    def measure(query: Any, point: Any, scratch: Any) -> Any:
        scratch[0] = 0.0
        rows = numba.carray(query, dim), numba.carray(point, dim)
        u, v = (rows[0].copy(), rows[1].copy()) if needs_copies else rows
        return call(before + (u, v) + after)  # noqa: RUF005

    pointer = numba.types.CPointer(numba.float64)
    as_c = numba.cfunc(numba.float64(pointer, pointer, pointer), locals={"u": row, "v": row})
    return as_c(measure)


def _has_work_queue() -> bool:
    """Whether code with parallel=True would end the process, if two threads ran it at once."""
    try:
        return bool(numba.threading_layer() == "workqueue")
    except ValueError:  # there is no such code
        return False
