"""Vectors as values in compiled code.

A vector takes `+ - * / abs`, comparisons, `& | ^ ~` and `vector[lane]`, and a scalar beside it is
repeated across its lanes. `fma`, `sqrt`, `minimum`, `maximum`, `select` and `widen` take scalars
too, so that one helper serves both. LLVM splits a vector to fit the processor's registers, so
results are the same on every machine.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

LANES = 8

Lanes = Any
"""In annotations: a vector, or a scalar where the code serves both."""

_INT32 = ir.IntType(32)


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
    """Make an operation from a function of Numba types that returns (signature, code generator)."""
    return cast(Callable[..., Any], intrinsic(prefer_literal=True)(define))


def call_llvm(builder: Any, name: str, result: Any, arguments: Sequence[Any]) -> Any:
    """Emit a call to the LLVM intrinsic `name`."""
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def shuffle(builder: Any, first: Any, second: Any, lanes: Sequence[int]) -> Any:
    """Emit a vector of the given lanes of `first` followed by `second`."""
    order = ir.Constant(ir.VectorType(_INT32, len(lanes)), list(lanes))
    return builder.shuffle_vector(first, second, order)


def repeat(builder: Any, value: Any, lanes: int) -> Any:
    """Emit a vector with `value` in every lane."""
    single = builder.insert_element(ir.VectorType(value.type, 1)(ir.Undefined), value, _INT32(0))
    return shuffle(builder, single, single, [0] * lanes)


def _element(kind: Any) -> Any:
    return kind.dtype if isinstance(kind, Vector) else types.unliteral(kind)


def _like(kind: Any, dtype: Any) -> Any:
    return Vector(dtype, kind.lanes) if isinstance(kind, Vector) else dtype


def _common(*kinds: Any) -> Any:
    vectors = [kind for kind in kinds if isinstance(kind, Vector)]
    if len(set(vectors)) > 1:
        raise TypeError(f"cannot combine {kinds}")
    return vectors[0] if vectors else max(map(_element, kinds))


def _suffix(kind: Any) -> str:
    element = _element(kind)
    name = f"{'f' if isinstance(element, types.Float) else 'i'}{element.bitwidth}"
    return f"v{kind.lanes}{name}" if isinstance(kind, Vector) else name


def _coerce(context: Any, builder: Any, values: Any, kinds: Any, to: Any) -> list[Any]:
    def coerce(value: Any, kind: Any) -> Any:
        if isinstance(kind, Vector):
            return value
        value = context.cast(builder, value, kind, _element(to))
        return repeat(builder, value, to.lanes) if isinstance(to, Vector) else value

    return [coerce(value, kind) for value, kind in zip(values, kinds, strict=True)]


def _compare(builder: Any, symbol: str, kind: Any, a: Any, b: Any) -> Any:
    if isinstance(_element(kind), types.Float):
        return (builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered)(symbol, a, b)
    return (builder.icmp_signed if _element(kind).signed else builder.icmp_unsigned)(symbol, a, b)


def _define_operator(
    functions: Sequence[Any], emit: Callable[..., Any], arity: int = 2, gives_mask: bool = False
) -> None:
    """Give vectors an operator; `emit(builder, vector type, *operands)` writes its code."""

    class Typing(AbstractTemplate):  # type: ignore[misc]
        def generic(self, kinds: Any, keywords: Any) -> Any:
            if not any(isinstance(kind, Vector) for kind in kinds):
                return None
            kind = _common(*kinds)
            operands = [each if isinstance(each, Vector) else kind.dtype for each in kinds]
            return (_like(kind, types.boolean) if gives_mask else kind)(*operands)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = _common(*signature.args)
        return emit(builder, kind, *_coerce(context, builder, values, signature.args, kind))

    pairs = [(Vector, Vector), (Vector, types.Number), (types.Number, Vector)]
    for function in functions:
        infer_global(function)(Typing)
        for operands in pairs if arity == 2 else [(Vector,)]:
            lower_builtin(function, *operands)(lower)


def _define_arithmetic(name: str, for_floats: str, for_integers: str) -> None:
    def emit(builder: Any, kind: Vector, a: Any, b: Any) -> Any:
        is_float = isinstance(kind.dtype, types.Float)
        return getattr(builder, for_floats if is_float else for_integers)(a, b)

    _define_operator([getattr(operator, name), getattr(operator, f"i{name.rstrip('_')}")], emit)


def _define_comparison(name: str, symbol: str) -> None:
    def emit(builder: Any, kind: Vector, a: Any, b: Any) -> Any:
        return _compare(builder, symbol, kind, a, b)

    _define_operator([getattr(operator, name)], emit, gives_mask=True)


for _name in ("add", "sub", "mul"):
    _define_arithmetic(_name, f"f{_name}", _name)
for _name in ("and_", "or_", "xor"):
    _define_arithmetic(_name, _name, _name)
_define_arithmetic("truediv", "fdiv", "fdiv")
_define_arithmetic("lshift", "shl", "shl")
_define_arithmetic("rshift", "lshr", "lshr")  # shifts in zeros, even for signed lanes
for _name, _symbol in {
    "lt": "<",
    "le": "<=",
    "gt": ">",
    "ge": ">=",
    "eq": "==",
    "ne": "!=",
}.items():
    _define_comparison(_name, _symbol)
_define_operator([operator.neg], lambda builder, kind, a: builder.fneg(a), arity=1)
_define_operator([operator.invert], lambda builder, kind, a: builder.not_(a), arity=1)
_define_operator(
    [abs],
    lambda builder, kind, a: call_llvm(builder, f"llvm.fabs.{_suffix(kind)}", a.type, [a]),
    arity=1,
)


@infer_global(operator.getitem)
class _LaneTyping(AbstractTemplate):  # type: ignore[misc]
    def generic(self, kinds: Any, keywords: Any) -> Any:
        return kinds[0].dtype(kinds[0], types.intp) if isinstance(kinds[0], Vector) else None


lower_builtin(operator.getitem, Vector, types.Integer)(
    lambda context, builder, signature, values: builder.extract_element(*values)
)


def _lanewise(name: str, kinds: Sequence[Any]) -> Any:
    kind = _common(*kinds)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        values = _coerce(context, builder, values, signature.args, kind)
        return call_llvm(builder, f"llvm.{name}.{_suffix(kind)}", values[0].type, values)

    return kind(*kinds), emit


@primitive
def fma(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c, rounded once."""
    return _lanewise("fma", (a, b, c))


@primitive
def multiply_add(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c, rounded once or twice, whichever is faster: for bounds, never for results."""
    return _lanewise("fmuladd", (a, b, c))


@primitive
def sqrt(typing: Any, a: Any) -> Any:
    return _lanewise("sqrt", (a,))


@primitive
def rint(typing: Any, a: Any) -> Any:
    """The nearest whole number, as a float."""
    return _lanewise("rint", (a,))


@primitive
def popcount(typing: Any, a: Any) -> Any:
    return _lanewise("ctpop", (a,))


def _pick(symbol: str, a: Any, b: Any) -> Any:
    kind = _common(a, b)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        x, y = _coerce(context, builder, values, signature.args, kind)
        return builder.select(_compare(builder, symbol, kind, x, y), x, y)

    return kind(a, b), emit


@primitive
def minimum(typing: Any, a: Any, b: Any) -> Any:
    """`a if a < b else b`."""
    return _pick("<", a, b)


@primitive
def maximum(typing: Any, a: Any, b: Any) -> Any:
    """`a if a > b else b`."""
    return _pick(">", a, b)


@primitive
def select(typing: Any, mask: Any, a: Any, b: Any) -> Any:
    """`a if mask else b`, without a branch."""
    kind = _common(a, b)
    if isinstance(mask, Vector):
        kind = Vector(_element(kind), mask.lanes)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(values[0], *_coerce(context, builder, values[1:], (a, b), kind))

    return kind(types.unliteral(mask), a, b), emit


def _converted(kind: Any, dtype: Any) -> Any:
    source, result = _element(kind), _like(kind, dtype)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if not isinstance(kind, Vector):
            return context.cast(builder, values[0], kind, dtype)
        grows = dtype.bitwidth > source.bitwidth
        if isinstance(source, types.Float):
            resize = builder.fpext if grows else builder.fptrunc
            change = resize if isinstance(dtype, types.Float) else builder.fptosi
        elif isinstance(dtype, types.Float):
            change = builder.sitofp if source.signed else builder.uitofp
        else:
            change = (builder.sext if source.signed else builder.zext) if grows else builder.trunc
        return change(values[0], context.get_value_type(result))

    return result, emit


@primitive
def convert(typing: Any, a: Any, dtype: Any) -> Any:
    """`a` as another type, such as `np.float32`."""
    result, emit = _converted(a, dtype.instance_type)
    return result(a, dtype), emit


@primitive
def widen(typing: Any, a: Any) -> Any:
    """`a` as float64."""
    result, emit = _converted(a, types.float64)
    return result(a), emit


def _constant(lanes: Any) -> tuple[int, Any]:
    """The value and type of a constant argument, which is a plain int where it was left out."""
    kind = types.Omitted(lanes) if isinstance(lanes, int) else lanes
    return kind.value if isinstance(kind, types.Omitted) else kind.literal_value, kind


@primitive
def splat(typing: Any, value: Any, lanes: Any = LANES) -> Any:
    """A vector with `value` in every lane; `lanes` must be a constant."""
    count, lanes = _constant(lanes)
    vector = Vector(types.unliteral(value), count)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return repeat(builder, values[0], vector.lanes)

    return vector(vector.dtype, lanes), emit


@primitive
def lane_numbers(typing: Any, lanes: Any = LANES) -> Any:
    """The int64 vector 0, 1, 2, …"""
    count, lanes = _constant(lanes)
    vector = Vector(types.int64, count)
    return vector(lanes), lambda context, *_: context.get_value_type(vector)(list(range(count)))


@primitive
def reinterpret(typing: Any, a: Any, dtype: Any) -> Any:
    """The bits of `a` as another type. A vector's lanes split or join to fit."""
    result = dtype.instance_type
    if isinstance(a, Vector):
        result = Vector(result, a.lanes * a.dtype.bitwidth // result.bitwidth)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(values[0], context.get_value_type(result))

    return result(a, dtype), emit


def _index_type(index: Any) -> Any:
    return (
        types.UniTuple(types.intp, len(index)) if isinstance(index, types.BaseTuple) else types.intp
    )


def _address(context: Any, builder: Any, signature: Any, values: Any, lanes: int) -> Any:
    """A pointer to `lanes` elements that lie side by side in memory, from `array[index]` on."""
    kind, index = signature.args[:2]
    array = context.make_array(kind)(context, builder, values[0])
    is_tuple = isinstance(index, types.BaseTuple)
    indices = list(cgutils.unpack_tuple(builder, values[1])) if is_tuple else [values[1]]
    if context.enable_boundscheck:
        along = 0 if kind.layout == "F" else -1
        last = list(indices)
        last[along] = builder.add(last[along], last[along].type(lanes - 1))
        for end in (indices, last):
            cgutils.get_item_pointer(context, builder, kind, array, end, boundscheck=True)
    pointer = cgutils.get_item_pointer(context, builder, kind, array, indices)
    vector = ir.VectorType(context.get_data_type(kind.dtype), lanes)
    return builder.bitcast(pointer, vector.as_pointer())


@primitive
def load(typing: Any, array: Any, index: Any, lanes: Any = LANES) -> Any:
    """The vector that starts at `array[index]` and runs along the array's contiguous axis."""
    count, lanes = _constant(lanes)
    vector = Vector(array.dtype, count)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values, vector.lanes), align=1)

    return vector(array, _index_type(index), lanes), emit


@primitive
def store(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write `vector` from `array[index]` on, along the array's contiguous axis."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = _address(context, builder, signature, values, vector.lanes)
        builder.store(values[2], pointer, align=1)

    return types.none(array, _index_type(index), vector), emit


@primitive
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start bringing `array[index]` into the processor's cache."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = builder.bitcast(
            _address(context, builder, signature, values, 1), cgutils.voidptr_t
        )
        read, keep_close, as_data = _INT32(0), _INT32(3), _INT32(1)
        call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), [pointer, read, keep_close, as_data])

    return types.none(array, _index_type(index)), emit


@primitive
def shift_in(typing: Any, before: Any, vector: Any) -> Any:
    """The last lane of `before`, then all but the last of `vector`."""
    lanes = range(vector.lanes - 1, 2 * vector.lanes - 1)
    return vector(vector, vector), lambda _, builder, __, pair: shuffle(
        builder, pair[0], pair[1], lanes
    )


def _fold(vector: Vector, combine: Callable[[Any, Any, Any], Any]) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        (value,) = values
        while (half := value.type.count // 2) > 0:
            low, high = (shuffle(builder, value, value, range(i, i + half)) for i in (0, half))
            value = combine(builder, low, high)
        return builder.extract_element(value, _INT32(0))

    return vector.dtype(vector), emit


@primitive
def total(typing: Any, vector: Any) -> Any:
    """The sum of the lanes, by adding the upper half to the lower until one is left."""
    add = "fadd" if isinstance(vector.dtype, types.Float) else "add"
    return _fold(vector, lambda builder, a, b: getattr(builder, add)(a, b))


@primitive
def lowest(typing: Any, vector: Any) -> Any:
    return _fold(vector, lambda to, a, b: to.select(_compare(to, "<", vector, a, b), a, b))


@primitive
def highest(typing: Any, vector: Any) -> Any:
    return _fold(vector, lambda to, a, b: to.select(_compare(to, ">", vector, a, b), a, b))


@primitive
def bits(typing: Any, mask: Any) -> Any:
    """An int64 whose bit i is set where lane i of `mask` holds."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.zext(builder.bitcast(values[0], ir.IntType(mask.lanes)), ir.IntType(64))

    return types.int64(mask), emit


def _count_zeros(name: str, word: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return call_llvm(builder, f"llvm.{name}.i64", values[0].type, [*values, cgutils.false_bit])

    return types.int64(word), emit


@primitive
def trailing_zeros(typing: Any, word: Any) -> Any:
    """The position of the lowest set bit of a 64-bit integer."""
    return _count_zeros("cttz", word)


@primitive
def leading_zeros(typing: Any, word: Any) -> Any:
    return _count_zeros("ctlz", word)


@primitive
def unsigned(typing: Any, index: Any) -> Any:
    """An index known not to be negative, which spares the test for counting from the end."""
    return types.uint64(types.int64), lambda context, builder, signature, values: values[0]


@primitive
def never_inline(typing: Any) -> Any:
    """Keep the function that says this out of its callers, which then compile sooner."""
    return types.none(), lambda context, builder, *_: builder.function.attributes.add("noinline")
