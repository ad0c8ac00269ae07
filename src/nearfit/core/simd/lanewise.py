"""Functions that treat each lane, or a scalar, by itself."""

import platform
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from nearfit.core.jit.numba_private.machine import cpu_features
from nearfit.core.simd.halves import HALF, HALF_BITS, emit_float32
from nearfit.core.simd.vector import (
    Vector,
    call_llvm,
    coerce,
    common,
    compare,
    element_of,
    filled,
    like,
    primitive,
    shaped_like,
    suffix,
)


def _lanewise(operation: str | Callable[..., Any], kinds: Sequence[Any]) -> Any:
    """An operation that is the LLVM intrinsic of that name, or `operation(builder, *operands)`."""
    kind = common(*kinds)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        values = coerce(context, builder, values, signature.args, kind)
        if callable(operation):
            return operation(builder, *values)
        return call_llvm(builder, f"llvm.{operation}.{suffix(kind)}", values[0].type, values)

    return kind(*kinds), emit


@cache
def _lacks(*features: str) -> bool:
    """Whether this is an x86 processor with none of `features`. Other kinds always have them."""
    return platform.machine().lower() in ("x86_64", "amd64") and cpu_features().isdisjoint(features)


def emit_intrinsic(builder: Any, name: str, *operands: Any) -> Any:
    """Emit a call to an LLVM intrinsic on floats, or on vectors of them."""
    kind = operands[0].type
    lanes = f"v{kind.count}" if isinstance(kind, ir.VectorType) else ""
    element = kind.element if lanes else kind
    return call_llvm(builder, f"llvm.{name}.{lanes}{element.intrinsic_name}", kind, operands)


def _without_bits(builder: Any, value: Any, count: int) -> Any:
    """Emit a float64 with its last bits cleared. Unlike Veltkamp's split, this cannot overflow."""
    words = shaped_like(value, ir.IntType(64))
    cleared = builder.and_(builder.bitcast(value, words), filled(words, -1 << count))
    return builder.bitcast(cleared, value.type)


def emit_product_error(builder: Any, a: Any, b: Any, product: Any) -> Any:
    """Emit what a·b loses in being rounded to `product`: by FMA, or else by Dekker's method."""
    error = builder.fneg(product)
    if not _lacks("fma", "fma4"):
        return emit_intrinsic(builder, "fma", a, b, error)
    # a is cut into 26, 26 and 1 bits and b into 26 and 27, so that each product is exact. So is
    # each sum, but with no bit to spare: it must start from the rounded product and nothing else.
    a_high, a_even = _without_bits(builder, a, 27), _without_bits(builder, a, 1)
    b_high = _without_bits(builder, b, 27)
    b_low = builder.fsub(b, b_high)
    for u, v in (
        (a_high, b_high),
        (a_high, b_low),
        (builder.fsub(a, a_high), b_high),
        (builder.fsub(a_even, a_high), b_low),
        (builder.fsub(a, a_even), b_low),
    ):
        error = builder.fadd(error, builder.fmul(u, v))
    return error


def emit_fma(builder: Any, a: Any, b: Any, c: Any) -> Any:
    """Emit `fma`, but never as a call to the C library, whose stand-in for it is very slow."""
    if not _lacks("fma", "fma4"):
        return emit_intrinsic(builder, "fma", a, b, c)
    product = builder.fmul(a, b)
    return builder.fadd(builder.fadd(product, c), emit_product_error(builder, a, b, product))


@primitive
def fma(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c in float64, without rounding the product: for a c that cancels it.

    If the rounded product plus c is exact, as it is then, every processor gives the same bits.
    """
    return _lanewise(emit_fma, (a, b, c))


@primitive
def multiply_add(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c, rounded once on a processor with FMA and twice on one without."""
    return _lanewise("fmuladd", (a, b, c))


@primitive
def sqrt(typing: Any, a: Any) -> Any:
    """The square root, correctly rounded."""
    return _lanewise("sqrt", (a,))


@primitive
def rint(typing: Any, a: Any) -> Any:
    """The nearest whole number, as a float."""

    def by_adding(builder: Any, value: Any) -> Any:  # LLVM would call the C library for each lane
        whole = filled(value.type, 2.0**52 if element_of(a).bitwidth == 64 else 2.0**23)
        size = emit_intrinsic(builder, "fabs", value)
        rounded = builder.fsub(builder.fadd(size, whole), whole)
        signed = emit_intrinsic(builder, "copysign", rounded, value)
        return builder.select(builder.fcmp_ordered("<", size, whole), signed, value)

    return _lanewise(by_adding if _lacks("sse4.1") else "rint", (a,))


@primitive
def popcount(typing: Any, a: Any) -> Any:
    """The number of set bits."""
    return _lanewise("ctpop", (a,))


def _pick(symbol: str, a: Any, b: Any) -> Any:
    def pick(builder: Any, x: Any, y: Any) -> Any:
        return builder.select(compare(builder, symbol, common(a, b), x, y), x, y)

    return _lanewise(pick, (a, b))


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
    kind = common(a, b)
    if isinstance(mask, Vector):
        kind = Vector(element_of(kind), mask.lanes)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(values[0], *coerce(context, builder, values[1:], (a, b), kind))

    return kind(types.unliteral(mask), a, b), emit


def _converted(kind: Any, dtype: Any) -> Any:
    """The result type and the `emit` of a numeric conversion to `dtype`."""
    source, result = element_of(kind), like(kind, dtype)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if kind == HALF:  # a record is passed by its address
            bits = builder.load(builder.bitcast(values[0], HALF_BITS.as_pointer()), align=1)
            return context.cast(builder, emit_float32(builder, bits), types.float32, dtype)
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


@primitive
def reinterpret(typing: Any, a: Any, dtype: Any) -> Any:
    """The bits of `a` as another type. A vector's lanes split or join to fit."""
    result = dtype.instance_type
    if isinstance(a, Vector):
        result = Vector(result, a.lanes * a.dtype.bitwidth // result.bitwidth)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(values[0], context.get_value_type(result))

    return result(a, dtype), emit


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
    """The number of zeros above the highest set bit of a 64-bit integer."""
    return _count_zeros("ctlz", word)
