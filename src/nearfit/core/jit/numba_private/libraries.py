"""What holds a function's LLVM code, which Numba calls a library."""

from functools import cache
from types import SimpleNamespace
from typing import Any

from nearfit.core.jit import optimiser
from nearfit.core.jit.numba_private.changes import CHANGED


@cache
def kernel_library_class() -> Any:
    from numba.core.codegen import JITCodeLibrary
    from numba.core.environment import lookup_environment

    class KernelLibrary(JITCodeLibrary):  # type: ignore[misc]
        """LLVM code that is optimised in our own way."""

        def _optimize_functions(self, module: Any) -> None:
            try:
                module.data_layout = self._codegen._data_layout
                optimiser.tidy(module, self._codegen._pass_builder())
            except CHANGED:
                super()._optimize_functions(module)

        def _optimize_final_module(self) -> None:
            try:
                optimiser.optimise(self._final_module, self._codegen._pass_builder())
            except CHANGED:
                super()._optimize_final_module()

        def _finalize_final_module(self) -> None:
            super()._finalize_final_module()
            # Only now do the helpers' Python constants, which `print` needs, have an address.
            for variable in self._final_module.global_variables:
                if (constants := lookup_environment(variable.name)) is not None:
                    self.codegen.set_env(variable.name, constants)

    return KernelLibrary


@cache
def helper_library_class() -> Any:
    base = kernel_library_class()
    # Overriding what Numba no longer calls would do harm, so this raises if one is gone.
    _ = base.__base__._finalize_final_module, base._finalize_dynamic_globals

    class HelperLibrary(base):  # type: ignore[misc, valid-type]
        """LLVM code that is only linked into its callers, and never becomes machine code itself."""

        def _optimize_final_module(self) -> None:
            super()._optimize_final_module()
            optimiser.hide_foreign_functions(self._final_module)

        def _finalize_final_module(self) -> None:
            self._finalize_dynamic_globals()
            self._finalized = True

        def get_pointer_to_function(self, name: str) -> int:
            self._ensure_finalized()
            return 0

        @property
        def codegen(self) -> Any:
            return SimpleNamespace(set_env=lambda *_: None)  # there is no address to store it at

    return HelperLibrary
