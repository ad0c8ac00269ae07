"""Ways into and out of machine code that bypass Numba's dispatch."""

import inspect
from collections.abc import Callable
from typing import Any

import numba


def entry_point(dispatcher: Any, arguments: tuple[Any, ...]) -> Callable[..., Any]:
    """The machine code for arguments of these types, which does not look at their types again."""
    code = dispatcher.compile(tuple(map(numba.typeof, arguments)))
    return code if callable(code) else dispatcher  # type: ignore[no-any-return]


def emit_reraise(context: Any, builder: Any) -> None:
    """Emit code that ends a kernel with the exception that Python has already raised."""
    context.call_conv.return_exc(builder)


def call_unchanged(dispatcher: Any, is_given: list[bool]) -> Any:
    """An operation that calls `dispatcher` on a tuple of arguments: its float, or NaN if it raises.

    It runs the very code that a call from Python does. An ordinary call would be inlined, and under
    `fastmath` then round differently. Parameters that are not given keep their defaults.
    """
    from numba.core import cgutils

    def typed(typing: Any, arguments: Any) -> Any:
        given, parameters = iter(arguments), inspect.signature(dispatcher.py_func).parameters
        kinds = tuple(
            numba.types.unliteral(next(given)) if is_passed else numba.types.Omitted(each.default)
            for is_passed, each in zip(is_given, parameters.values(), strict=True)
        )
        chosen = typing.resolve_function_type(numba.typeof(dispatcher), kinds, {})
        if chosen is None or not typing.can_convert(chosen.return_type, numba.float64):
            return None
        result = dispatcher.overloads[chosen.args]
        address = result.library.get_pointer_to_function(result.fndesc.llvm_func_name)

        def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
            parts = zip(cgutils.unpack_tuple(builder, values[0]), arguments, strict=True)
            passed = [
                context.cast(builder, *next(parts), kind) if is_passed else None
                for is_passed, kind in zip(is_given, chosen.args, strict=True)
            ]
            types = chosen.return_type, chosen.args
            pointer = context.call_conv.get_function_type(*types).as_pointer()
            callee = builder.inttoptr(cgutils.intp_t(address), pointer)
            status, value = context.call_conv.call_function(builder, callee, *types, passed)
            value = context.cast(builder, value, chosen.return_type, numba.float64)
            return builder.select(status.is_error, value.type(float("nan")), value)

        return numba.float64(arguments), emit

    return numba.extending.intrinsic(typed)
