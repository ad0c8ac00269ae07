"""The vector type, and the pieces from which its operations are made.

An operation runs while its caller compiles, in two steps. First it is given the Numba types of its
arguments (named `kind` where that would be unclear), and returns a signature, written
`result_type(*argument_types)`, and a function `emit`. Then `emit` is given the arguments as LLVM
values, and writes instructions through `builder`.
"""

from collections.abc import Callable, Sequence
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

LANES = 8
"""The default length of a vector: eight float64 fill an AVX-512 register."""

Lanes = Any
"""In annotations: a vector, or a scalar where the code serves both."""

INT32 = ir.IntType(32)


class Vector(types.Type):  # type: ignore[misc]
    """The Numba type of `lanes` values of `dtype` held in registers."""

    def __init__(self, dtype: Any, lanes: int = LANES) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def primitive(define: Callable[..., Any]) -> Callable[..., Any]:
    """Make `define(typing_context, *argument_types)` an operation that kernels can call."""
    return cast(Callable[..., Any], intrinsic(prefer_literal=True)(define))


def call_llvm(builder: Any, name: str, result: Any, arguments: Sequence[Any]) -> Any:
    """Emit a call to the LLVM intrinsic `name`."""
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def shuffle(builder: Any, first: Any, second: Any, lanes: Sequence[int]) -> Any:
    """Emit a vector of the given lanes of `first` followed by `second`."""
    order = ir.Constant(ir.VectorType(INT32, len(lanes)), list(lanes))
    return builder.shuffle_vector(first, second, order)


def repeat(builder: Any, value: Any, lanes: int) -> Any:
    """Emit a vector with `value` in every lane."""
    single = builder.insert_element(ir.VectorType(value.type, 1)(ir.Undefined), value, INT32(0))
    return shuffle(builder, single, single, [0] * lanes)


def filled(kind: Any, value: float) -> Any:
    """A constant of an LLVM type, in every lane."""
    return kind([value] * kind.count if isinstance(kind, ir.VectorType) else value)


def shaped_like(value: Any, element: Any) -> Any:
    """The LLVM type with as many lanes as `value`, which may be a scalar, but of `element`."""
    is_vector = isinstance(value.type, ir.VectorType)
    return ir.VectorType(element, value.type.count) if is_vector else element


def element_of(kind: Any) -> Any:
    """The type of a vector's lanes, or a scalar's own type."""
    return kind.dtype if isinstance(kind, Vector) else types.unliteral(kind)


def like(kind: Any, dtype: Any) -> Any:
    """The type with as many lanes as `kind`, which may be a scalar, but of `dtype`."""
    return Vector(dtype, kind.lanes) if isinstance(kind, Vector) else dtype


def common(*kinds: Any) -> Any:
    """The type in which operands are combined: their vector type, or else the widest scalar."""
    vectors = [kind for kind in kinds if isinstance(kind, Vector)]
    if len(set(vectors)) > 1:
        raise TypeError(f"cannot combine {kinds}")
    if vectors:
        return vectors[0]
    scalars = set(map(element_of, kinds))
    return max({kind for kind in scalars if isinstance(kind, types.Float)} or scalars)


def suffix(kind: Any) -> str:
    """A type as the names of LLVM's intrinsics spell it, such as "v8f64"."""
    element = element_of(kind)
    name = f"{'f' if isinstance(element, types.Float) else 'i'}{element.bitwidth}"
    return f"v{kind.lanes}{name}" if isinstance(kind, Vector) else name


def coerce(context: Any, builder: Any, values: Any, kinds: Any, to: Any) -> list[Any]:
    """Emit `values` as the type `to`. A scalar is cast, and repeated if `to` is a vector."""

    def one(value: Any, kind: Any) -> Any:
        if isinstance(kind, Vector):
            return value
        value = context.cast(builder, value, kind, element_of(to))
        return repeat(builder, value, to.lanes) if isinstance(to, Vector) else value

    return [one(value, kind) for value, kind in zip(values, kinds, strict=True)]


def compare(builder: Any, symbol: str, kind: Any, a: Any, b: Any) -> Any:
    """Emit a comparison such as "<". As in Python, only "!=" holds for NaN."""
    if isinstance(element_of(kind), types.Float):
        return (builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered)(symbol, a, b)
    return (builder.icmp_signed if element_of(kind).signed else builder.icmp_unsigned)(symbol, a, b)


def constant(lanes: Any) -> tuple[int, Any]:
    """The value and type of a constant argument, which is a plain int where it was left out."""
    kind = types.Omitted(lanes) if isinstance(lanes, int) else lanes
    return kind.value if isinstance(kind, types.Omitted) else kind.literal_value, kind
