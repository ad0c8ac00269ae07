"""Numba's compiler, without the work that kernels do not need."""

import copy
import gc
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from types import CodeType
from typing import Any

import numba

from nearfit.core.jit.numba_private.changes import CHANGED
from nearfit.core.jit.numba_private.libraries import helper_library_class, kernel_library_class


def njit(function: Callable[..., Any], *, python_calls_it: bool, **options: Any) -> Any:
    """`numba.njit` for code that never allocates, without the wrappers that it does not need.

    It compiles under NUMBA_DISABLE_JIT too, since vector operations do not exist in Python.
    """
    savings = {"_nrt": False, "no_cfunc_wrapper": True, "no_cpython_wrapper": not python_calls_it}
    options |= {name: value for name, value in savings.items() if _has_option(name)}
    with suppress(*CHANGED):
        options["pipeline_class"] = _compiler_class(python_calls_it)
    if not _JIT_IS_DISABLED:
        return numba.njit(**options)(function)
    with _jit_enabled():
        dispatcher = numba.njit(**options)(function)
    # Numba compiles its own `len`, `range` and so on when a kernel first needs them.
    dispatcher.compile = _jit_enabled()(dispatcher.compile)
    return dispatcher


@cache
def _has_option(name: str) -> bool:
    with suppress(*CHANGED):
        from numba.core.cpu import CPUTargetOptions

        return hasattr(CPUTargetOptions, name)
    return False


# Numba's passes for arrays that are allocated and counted, and for its own reports.
_NEEDLESS_PASSES = {"ir_legalization", "nopython_rewrites", "annotate_types", "with_lifting"}
_PASSES_FOR_CLOSURES = {"inline_closure_likes", "make_function_op_code_to_jit_function"}


@cache
def _compiler_class(python_calls_it: bool) -> Any:
    """A compiler with fewer passes and our own optimiser. It is never used on users' code."""
    from numba.core.compiler import Compiler

    class LeanCompiler(Compiler):  # type: ignore[misc]
        def __init__(self, *arguments: Any, **options: Any) -> None:
            with _collector_paused():  # the first time, this imports most of Numba
                super().__init__(*arguments, **options)

        def compile_extra(self, function: Any) -> Any:
            with suppress(*CHANGED):
                self.state.typingctx = _remembering(self.state.typingctx)
            with suppress(*CHANGED):
                kind = kernel_library_class() if python_calls_it else helper_library_class()
                library = kind(self.state.targetctx.codegen(), function.__qualname__)
                library.enable_object_caching()
                self.state.library = library
            with _collector_paused():
                return super().compile_extra(function)

        def define_pipelines(self) -> Any:
            pipelines = super().define_pipelines()
            with suppress(*CHANGED):
                code, needless = self.state.func_id.code, set(_NEEDLESS_PASSES)
                if not any(isinstance(constant, CodeType) for constant in code.co_consts):
                    needless |= _PASSES_FOR_CLOSURES
                if not self.state.flags.nrt:
                    for each in pipelines:
                        each.passes = [p for p in each.passes if p[0].name() not in needless]
            return pipelines

    return LeanCompiler


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Compiling makes millions of objects, which the collector would visit again and again."""
    was_running = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_running:
            gc.enable()


@cache
def _remembering(typing: Any) -> Any:
    """A view of a typing context that works out each call, such as float + float, only once."""
    known: dict[object, tuple[Any, Any]] = {}

    def resolve(function: Any, arguments: Any, keywords: Any) -> Any:
        is_builtin = type(function) is numba.types.Function and hasattr(function, "_impl_keys")
        if keywords or not is_builtin:
            return typing.resolve_function_type(function, arguments, keywords)
        key = function, tuple(arguments)
        if key not in known:
            if (signature := typing.resolve_function_type(function, arguments, keywords)) is None:
                return None
            known[key] = signature, function._impl_keys[signature.args]
        # The choice of code is kept in the type, where other compilations overwrite it.
        signature, code = known[key]
        function._impl_keys[signature.args] = code
        return signature

    view = copy.copy(typing)
    view.resolve_function_type = resolve
    return view


_JIT_IS_DISABLED = numba.config.DISABLE_JIT
_enablers: list[None] = []  # an item for each `_jit_enabled` block that is open, on any thread
_enablers_lock = threading.Lock()


@contextmanager
def _jit_enabled() -> Iterator[None]:
    with _enablers_lock:
        _enablers.append(None)
        numba.config.reload_config()  # or compiling would, and so undo the next line
        numba.config.DISABLE_JIT = 0
    try:
        yield
    finally:
        with _enablers_lock:
            _enablers.pop()
            if not _enablers:
                numba.config.DISABLE_JIT = _JIT_IS_DISABLED
