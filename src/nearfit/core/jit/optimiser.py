"""What LLVM does to a function's code.

Numba runs most of LLVM's pipeline on each function, and then two more pipelines on its module.
Here a function is only tidied, and optimised once, when the helpers that it calls are in place.
"""

from typing import Any

import llvmlite.binding as llvm

_OWN = "_ZN7nearfit"  # how the mangled names of our functions start


def tidy(module: Any, builder: Any) -> None:
    """Move variables to registers and fold the obvious, which is most of what Numba writes."""
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    passes.run(module, builder)


def optimise(module: Any, builder: Any) -> None:
    """Inline the helpers and run LLVM's whole pipeline.

    Helpers are optimised too. Optimising them only as part of their kernel would save a tenth of
    the time to compile, but make some loops a fifth slower.
    """
    builder.getModulePassManager().run(module, builder)


def hide_foreign_functions(module: Any) -> None:
    """Keep Numba's own functions, such as its `min`, from being linked by name.

    Their names hold a counter, so in another process the same name may mean other code.
    """
    for function in module.functions:
        if function.linkage == llvm.Linkage.linkonce_odr and not function.name.startswith(_OWN):
            function.linkage = llvm.Linkage.internal
