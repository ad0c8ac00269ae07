"""Turning compiled functions into bytes and back, in place of Numba's own cache."""

import copy
import pickle
from contextlib import suppress
from functools import cache
from typing import Any, Protocol

import llvmlite.binding as llvm

from nearfit.core.jit.numba_private.changes import CHANGED
from nearfit.core.jit.numba_private.libraries import helper_library_class


class ByteStore(Protocol):
    """Somewhere to keep a function's compilations. A key says what one was compiled for."""

    def read(self, key: object) -> bytes | None: ...

    def write(self, key: object, payload: bytes) -> None: ...


def keep_compilations(dispatcher: Any, store: ByteStore, *, python_calls_it: bool) -> None:
    """Make a function look in `store` before it compiles, and put there what it does compile."""
    with suppress(*CHANGED):
        form = (_dump_kernel, _load_kernel) if python_calls_it else (_dump_helper, _load_helper)
        dispatcher._cache = _cache_class()(store, *form)


@cache
def _cache_class() -> Any:
    from numba.core.caching import NullCache

    class StoreCache(NullCache):  # type: ignore[misc]
        def __init__(self, store: ByteStore, dump: Any, load: Any) -> None:
            self._store, self._dump, self._load = store, dump, load

        def load_overload(self, signature: Any, context: Any) -> Any:
            with suppress(*CHANGED):
                if payload := self._store.read(str(signature)):
                    return self._load(payload, signature, context)
            return None

        def save_overload(self, signature: Any, result: Any) -> None:
            with suppress(*CHANGED, pickle.PicklingError):
                if not result.library.has_dynamic_globals:  # addresses in this process
                    self._store.write(str(signature), self._dump(result))

    return StoreCache


def _dump_kernel(result: Any) -> bytes:
    from numba.core import serialize

    functions = result.library._final_module.functions
    allocates = any(each.name.startswith("NRT_") for each in functions)
    return bytes(serialize.dumps((allocates, result._reduce())))


def _load_kernel(payload: bytes, signature: Any, context: Any) -> Any:
    from numba.core import compiler, runtime

    # Numba's own cache would load all its typing rules and compile its allocator here, which
    # doubles the time to start.
    allocates, parts = pickle.loads(payload)
    if allocates:
        runtime.rtsys.initialize(context)
    return compiler.CompileResult._rebuild(context, *parts)


def _dump_helper(result: Any) -> bytes:
    if not isinstance(result.library, helper_library_class()):
        raise TypeError("Numba's own library names functions in ways that hold for one process")
    description = copy.copy(result.fndesc)
    description.typemap = description.calltypes = None
    bitcode = result.library._get_module_for_linking().as_bitcode()
    return pickle.dumps((result.signature, description, bitcode))


def _load_helper(payload: bytes, wanted: Any, context: Any) -> Any:
    from numba.core import compiler, environment

    signature, description, bitcode = pickle.loads(payload)
    if signature.args != tuple(wanted):  # types of the same name
        return None
    library = helper_library_class()(context.codegen(), description.qualname)
    library._final_module = library._shared_module = llvm.parse_bitcode(bitcode)
    library._finalize_final_module()
    constants = environment.Environment.from_fndesc(description)
    return compiler.compile_result(
        typing_context=context.typing_context,
        target_context=context,
        entry_point=context.get_executable(library, description, constants),
        signature=signature,
        fndesc=description,
        library=library,
        objectmode=False,
        lifted=(),
    )
