"""The decorators that turn Python functions into machine code, on first use.

To specialise a kernel, define it in a `functools.cache` factory and close over numbers, strings
or other compiled functions: each variant gets its own name and cache entry. Fast-math is never
on, since it would break compensated sums and NaN checks.
"""

from collections.abc import Callable
from functools import partial
from types import FunctionType
from typing import Any, TypeVar, cast

from numba.extending import is_jitted

from nearfit.core.jit.cache import HelperFiles, KernelFiles, digest, source_digest
from nearfit.core.jit.numba_private.caching import keep_compilations
from nearfit.core.jit.numba_private.calls import entry_point
from nearfit.core.jit.numba_private.compiler import njit

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile an entry point that releases the GIL and works in arrays that it is given.

    It can neither allocate nor return arrays. In exchange, slicing and passing them costs no
    reference counting.
    """
    return _compile(function, python_calls_it=True, nogil=True)


def python_calling_kernel(function: Function) -> Function:
    """Like `kernel`, but keeps the GIL, for code that calls back into the interpreter."""
    return _compile(function, python_calls_it=True)


def inline(function: Function) -> Function:
    """Compile a helper that is merged into its callers. Only compiled code can call it."""
    return _compile(function, python_calls_it=False)


def bound(compiled: Any, *arguments: Any) -> Callable[[], Any]:
    """A kernel tied to its arguments, so that calls do not work out their types each time."""
    return partial(entry_point(compiled, arguments), *arguments)


def _compile(function: Function, *, python_calls_it: bool, **options: bool) -> Function:
    # Numba links by name, so two variants under one name could run each other's code.
    variant = digest(_describe_function(function), options)
    function.__qualname__ = f"{function.__name__}_{variant}"
    options["forceinline"] = not python_calls_it  # if left unset, it is inherited from the caller
    compiled = njit(function, python_calls_it=python_calls_it, error_model="numpy", **options)
    if function.__module__.startswith("nearfit."):
        files = (KernelFiles if python_calls_it else HelperFiles)(function.__qualname__)
        keep_compilations(compiled, files, python_calls_it=python_calls_it)
    return cast(Function, compiled)


def _describe_function(function: Any) -> str:
    """Text that identifies a Python function's code, and is the same in every process."""
    values = [cell.cell_contents for cell in function.__closure__ or ()]
    place = function.__qualname__, function.__code__.co_firstlineno
    held = _describe((*values, *(function.__defaults__ or ())))
    return f"{place} {source_digest(function.__module__)} {held}"


def _describe(value: Any) -> str:
    """The same for a value that a function holds."""
    if is_jitted(value):
        return str(value.py_func.__qualname__)
    if hasattr(value, "__wrapped__"):  # a vector operation
        return _describe(value.__wrapped__)
    if isinstance(value, FunctionType):
        return _describe_function(value)
    if type(value) in (tuple, list):
        return f"({', '.join(map(_describe, value))})"
    return repr(value)
