"""Python's operators on vectors."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from numba import types
from numba.extending import lower_builtin, type_callable

from nearfit.core.simd.lanewise import emit_intrinsic
from nearfit.core.simd.vector import Vector, coerce, common, compare, like


def _define_operator(
    functions: Sequence[Any], emit: Callable[..., Any], arity: int = 2, gives_mask: bool = False
) -> None:
    """Give vectors an operator; `emit(builder, vector type, *operands)` writes its code."""

    def signature_for(*kinds: Any) -> Any:
        if not any(isinstance(kind, Vector) for kind in kinds):
            return None
        kind = common(*kinds)
        operands = [each if isinstance(each, Vector) else kind.dtype for each in kinds]
        return (like(kind, types.boolean) if gives_mask else kind)(*operands)

    # Numba counts a typer's parameters.
    typer = (lambda a, b: signature_for(a, b)) if arity == 2 else (lambda a: signature_for(a))

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = common(*signature.args)
        return emit(builder, kind, *coerce(context, builder, values, signature.args, kind))

    pairs = [(Vector, Vector), (Vector, types.Number), (types.Number, Vector)]
    for function in functions:
        type_callable(function)(lambda context: typer)
        for operands in pairs if arity == 2 else [(Vector,)]:
            lower_builtin(function, *operands)(lower)


def _define_arithmetic(name: str, for_floats: str, for_integers: str) -> None:
    def emit(builder: Any, kind: Vector, a: Any, b: Any) -> Any:
        is_float = isinstance(kind.dtype, types.Float)
        return getattr(builder, for_floats if is_float else for_integers)(a, b)

    _define_operator([getattr(operator, name), getattr(operator, f"i{name.rstrip('_')}")], emit)


def _define_comparison(name: str, symbol: str) -> None:
    def emit(builder: Any, kind: Vector, a: Any, b: Any) -> Any:
        return compare(builder, symbol, kind, a, b)

    _define_operator([getattr(operator, name)], emit, gives_mask=True)


for _name in ("add", "sub", "mul"):
    _define_arithmetic(_name, f"f{_name}", _name)
for _name in ("and_", "or_", "xor"):
    _define_arithmetic(_name, _name, _name)
_define_arithmetic("truediv", "fdiv", "fdiv")
_define_arithmetic("lshift", "shl", "shl")
_define_arithmetic("rshift", "lshr", "lshr")  # shifts in zeros, even for signed lanes
_COMPARISONS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}
for _name, _symbol in _COMPARISONS.items():
    _define_comparison(_name, _symbol)
_define_operator([operator.neg], lambda builder, kind, a: builder.fneg(a), arity=1)
_define_operator([operator.invert], lambda builder, kind, a: builder.not_(a), arity=1)
_define_operator([abs], lambda builder, kind, a: emit_intrinsic(builder, "fabs", a), arity=1)


@type_callable(operator.getitem)  # type: ignore[untyped-decorator]
def _type_lane(context: Any) -> Any:
    def typer(vector: Any, lane: Any) -> Any:
        return vector.dtype(vector, types.intp) if isinstance(vector, Vector) else None

    return typer


@lower_builtin(operator.getitem, Vector, types.Integer)  # type: ignore[untyped-decorator]
def _emit_lane(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.extract_element(*values)
