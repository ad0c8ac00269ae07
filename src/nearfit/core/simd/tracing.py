"""Formulas on vectors, written as ordinary Python and compiled to straight-line code.

An `unrolled` function runs once, while its caller compiles, on proxies that record the
arithmetic. Its loops, lists and dicts leave no trace, so a formula for any number of terms keeps
its values in registers, and compiles far faster than Numba's own loops would.
"""

import inspect
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partialmethod, reduce, wraps
from operator import mul
from typing import Any, TypeVar

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable, typeof_impl

from nearfit.core.simd import LANES, Lanes, Vector, primitive, repeat, shuffle
from nearfit.core.simd.lanewise import emit_intrinsic
from nearfit.core.simd.memory import emit_address
from nearfit.core.simd.vector import filled

_FLOATS = ir.VectorType(ir.DoubleType(), LANES)

VectorTuple = tuple[Lanes, ...]
Formula = TypeVar("Formula", bound=Callable[..., Any])


class Static:
    """An object that compiled code can pass on to an `unrolled` formula, which gets it as it is.

    The code is compiled anew for each `repr`, which must therefore tell such objects apart.
    """


class _StaticType(types.Dummy):  # type: ignore[misc]
    def __init__(self, value: Static) -> None:
        self.literal_value = value
        super().__init__(f"Static({value!r})")


register_model(_StaticType)(models.OpaqueModel)
typeof_impl.register(Static)(lambda value, context: _StaticType(value))


class Traced:
    """A vector of floats, or a mask, whose operators emit code."""

    def __init__(self, builder: Any, code: Any) -> None:
        self.builder, self.code = builder, code

    def emit(self, instruction: str | Callable[..., Any], *operands: Any) -> "Traced":
        """The result of an LLVM instruction, comparison or intrinsic, or of a function's code."""
        builder = self.builder
        floats = _FLOATS if isinstance(self.code.type, ir.VectorType) else _FLOATS.element
        codes = [
            each.code if isinstance(each, Traced) else filled(floats, float(each))
            for each in operands
        ]
        if callable(instruction):
            code = instruction(builder, *codes)
        elif instruction.startswith("llvm."):
            code = emit_intrinsic(builder, instruction.removeprefix("llvm."), *codes)
        elif instruction in ("<", "<=", ">", "=="):
            code = builder.fcmp_ordered(instruction, *codes)
        else:
            code = getattr(builder, instruction)(*codes)
        return Traced(builder, code)

    def _apply(self, instruction: str, *others: Any) -> "Traced":
        return self.emit(instruction, self, *others)

    def __rsub__(self, other: float) -> "Traced":
        return self.emit("fsub", other, self)

    def __rtruediv__(self, other: float) -> "Traced":
        return self.emit("fdiv", other, self)

    def __pow__(self, exponent: int) -> "Traced":
        return reduce(mul, [self] * exponent) if exponent else self.constant(1.0)

    __add__ = __radd__ = partialmethod(_apply, "fadd")
    __mul__ = __rmul__ = partialmethod(_apply, "fmul")
    __sub__ = partialmethod(_apply, "fsub")
    __truediv__ = partialmethod(_apply, "fdiv")
    __neg__ = partialmethod(_apply, "fneg")
    __abs__ = partialmethod(_apply, "llvm.fabs")
    __and__ = partialmethod(_apply, "and_")
    __lt__ = partialmethod(_apply, "<")
    __le__ = partialmethod(_apply, "<=")
    __gt__ = partialmethod(_apply, ">")
    equals = partialmethod(_apply, "==")
    sqrt = partialmethod(_apply, "llvm.sqrt")
    select = partialmethod(_apply, "select")

    def plus(self, a: Lanes, b: Lanes) -> "Traced":
        """self + a·b, as `multiply_add` rounds it."""
        return self.emit("llvm.fmuladd", a, b, self)

    def maximum(self, other: Lanes) -> Lanes:
        return (self > other).select(self, other)

    def minimum(self, other: Lanes) -> Lanes:
        return (self < other).select(self, other)

    def constant(self, value: float) -> "Traced":
        return Traced(self.builder, _FLOATS([value] * LANES))

    def lanes(self, chosen: Sequence[int], following: "Traced | None" = None) -> "Traced":
        """A vector of the `chosen` lanes of this one and of the one `following` it."""
        other = self if following is None else following
        return Traced(self.builder, shuffle(self.builder, self.code, other.code, chosen))


class TracedArray:
    """An array of floats. An index is a constant, or an integer that the formula was given."""

    def __init__(self, context: Any, builder: Any, kind: Any, code: Any) -> None:
        self._context, self._builder, self._kind, self._code = context, builder, kind, code

    def load(self, *index: Any) -> Traced:
        """The vector that starts at `index` and runs along the last axis."""
        return Traced(self._builder, self._read(index, _FLOATS))

    def at(self, *index: Any) -> Traced:
        """The entry at `index`, in every lane."""
        entry = self._read(index, _FLOATS.element)
        return Traced(self._builder, repeat(self._builder, entry, LANES))

    def _read(self, index: Sequence[Any], value_type: Any) -> Any:
        if self._code is None:
            return value_type(ir.Undefined)
        builder, lanes = self._builder, getattr(value_type, "count", 1)
        indices = [cgutils.intp_t(i) if isinstance(i, int) else i for i in index]
        pointer = emit_address(self._context, builder, self._kind, self._code, indices, lanes)
        return builder.load(builder.bitcast(pointer, value_type.as_pointer()), align=1)


def dot(left: Iterable[Lanes], right: Iterable[Lanes]) -> Lanes:
    """The sum of products, as far as the shorter side goes."""
    (a, b), *rest = zip(left, right, strict=False)
    return reduce(lambda total, pair: total.plus(*pair), rest, a * b)


def horner(coefficients: Sequence[float], x: Lanes) -> Lanes:
    """The polynomial with these constant coefficients, lowest first, at x."""
    degree = max((power for power, each in enumerate(coefficients) if each), default=0)
    total = x.constant(float(coefficients[degree]))
    for coefficient in reversed(coefficients[:degree]):
        total = x.constant(float(coefficient)).plus(total, x) if coefficient else total * x
    return total


def packed_totals(vectors: Sequence[Lanes]) -> VectorTuple:
    """The sum of each vector's lanes, side by side in as few vectors as hold them."""
    level = list(vectors)
    for _ in range(LANES.bit_length() - 1):
        pairs = zip(level[::2], [*level[1::2], level[-1]], strict=False)
        even, odd = range(0, 2 * LANES, 2), range(1, 2 * LANES, 2)
        level = [a.lanes(even, b) + a.lanes(odd, b) for a, b in pairs]
    return tuple(level)


def unpacked(packed: Sequence[Lanes]) -> list[Lanes]:
    """A vector for each lane of `packed`, filled with that lane."""
    return [vector.lanes([lane] * LANES) for vector in packed for lane in range(LANES)]


def _enter(builder: Any, kind: Any, code: Any, widens: bool = True, context: Any = None) -> Any:
    """An argument as the formula sees it; `code` is None while only types are worked out."""
    if isinstance(kind, types.Literal | _StaticType):
        return kind.literal_value
    if isinstance(kind, types.BaseTuple):
        codes = [None] * len(kind) if code is None else cgutils.unpack_tuple(builder, code)
        items = [
            _enter(builder, each, code, widens, context)
            for each, code in zip(kind, codes, strict=True)
        ]
        return kind.instance_class(*items) if hasattr(kind, "instance_class") else tuple(items)
    if isinstance(kind, types.Array):
        return TracedArray(context, builder, kind, code)
    if isinstance(kind, types.Integer):
        return code
    if code is None:
        return Traced(builder, (_FLOATS if widens else _FLOATS.element)(ir.Undefined))
    is_whole = isinstance(kind, Vector) or not widens
    return Traced(builder, code if is_whole else repeat(builder, code, LANES))


def _kind_of(result: Any) -> Any:
    if isinstance(result, Traced):
        if result.code.type == _FLOATS.element:
            return types.float64
        return Vector(types.float64 if result.code.type == _FLOATS else types.boolean)
    return types.BaseTuple.from_types([_kind_of(item) for item in result], type(result))


def _leave(context: Any, builder: Any, result: Any) -> Any:
    if isinstance(result, Traced):
        return result.code
    items = [_leave(context, builder, item) for item in result]
    return context.make_tuple(builder, _kind_of(result), items)


@cache
def _result_kind(formula: Callable[..., Any], kinds: tuple[Any, ...], widens: bool) -> Any:
    scratch = ir.Function(ir.Module(), ir.FunctionType(ir.VoidType(), []), "scratch")
    builder = ir.IRBuilder(scratch.append_basic_block())
    return _kind_of(formula(*(_enter(builder, kind, None, widens) for kind in kinds)))


def _has_vector(kind: Any) -> bool:
    if isinstance(kind, types.BaseTuple | tuple):
        return any(map(_has_vector, kind))
    return isinstance(kind, Vector)


def _as_floats(kind: Any) -> Any:
    """The type to which an argument is cast: float64 in place of any scalar."""
    if isinstance(kind, types.BaseTuple):
        return types.BaseTuple.from_types(list(map(_as_floats, kind)))
    return kind if isinstance(kind, Vector) else types.float64


def for_lanes(formula: Formula) -> Formula:
    """Like `unrolled`, for a formula that gives scalars if it is given no vector.

    It stays a Python function, which other formulas can call.
    """

    @wraps(formula)
    def typer(*given: Any) -> Any:
        kinds = tuple(map(_as_floats, given))
        return _result_kind(formula, kinds, _has_vector(kinds))(*kinds)

    def emit(context: Any, builder: Any, signature: Any, codes: Any) -> Any:
        pairs, widens = zip(signature.args, codes, strict=True), _has_vector(signature.args)
        arguments = (_enter(builder, kind, code, widens) for kind, code in pairs)
        return _leave(context, builder, formula(*arguments))

    type_callable(formula)(lambda context: typer)
    lower_builtin(formula, types.VarArg(types.Any))(emit)
    return formula


def unrolled(formula: Callable[..., Any]) -> Callable[..., Any]:
    """Make `formula` callable from compiled code.

    It receives vectors (a float fills one), arrays, integers to index those, and tuples. Constant
    integers and `Static` objects arrive as they are. It returns vectors and tuples of them.
    """

    def define(typing: Any, *kinds: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, codes: Any) -> Any:
            arguments = (
                _enter(builder, *item, context=context) for item in zip(kinds, codes, strict=True)
            )
            return _leave(context, builder, formula(*arguments))

        return _result_kind(formula, kinds, True)(*kinds), emit

    typing = inspect.Parameter("typing", inspect.Parameter.POSITIONAL_OR_KEYWORD)
    parameters = [typing, *inspect.signature(formula).parameters.values()]
    define.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    define.__name__ = formula.__name__
    return primitive(define)
