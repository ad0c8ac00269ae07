"""The operations that are written straight as LLVM instructions. The library builds on them.

Integers stay within 2**53. There Python's, NumPy's and the machine's agree, and each is a float.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from nearfit.core.inputs.frames import EXACT_INTEGERS
from nearfit.neighbours.metrics.user.compiler.emitter import FLOAT, INT, Emitter
from nearfit.neighbours.metrics.user.compiler.values import (
    LLVM_TYPES,
    Scalar,
    Unsupported,
    as_scalar,
    describe,
    is_scalar,
)
from nearfit.neighbours.metrics.user.machine_code import SCRATCH_BYTES


class Primitive:
    """A function that the library can call, for which the compiler runs `emit` instead."""

    def __init__(self, emit: Callable[..., Any]) -> None:
        self.emit = emit

    def __call__(self, *arguments: Any) -> Any:
        raise TypeError("only compiled code can call this")


def _register(emitter: Emitter, value: Any, kind: type) -> Any:
    """`value` as `kind`, which is at least as wide as its own."""
    scalar, builder = as_scalar(value), emitter.builder
    if scalar.kind is kind:
        return scalar.register
    if scalar.kind is float or kind is bool:
        raise Unsupported(f"it has {describe(scalar)} where {describe(kind())} is needed")
    whole = builder.zext(scalar.register, INT) if scalar.kind is bool else scalar.register
    return whole if kind is int else builder.sitofp(whole, FLOAT)


def _common(emitter: Emitter, *values: Any) -> tuple[Any, ...]:
    """The widest kind among `values`, and then each of them as that."""
    kind = max((as_scalar(value).kind for value in values), key=list(LLVM_TYPES).index)
    return kind, *(_register(emitter, value, kind) for value in values)


def _in_range(emitter: Emitter, whole: Any) -> Scalar:
    shifted = emitter.builder.add(whole, INT(EXACT_INTEGERS))
    emitter.doubt_unless(emitter.builder.icmp_unsigned("<=", shifted, INT(2 * EXACT_INTEGERS)))
    return Scalar(int, whole)


def _arithmetic(name: str, emitter: Emitter, a: Any, b: Any) -> Scalar:
    builder, (kind, x, y) = emitter.builder, _common(emitter, a, b)
    if kind is bool:  # True + True is 2 in Python, but True in NumPy
        raise Unsupported("it does arithmetic on booleans alone")
    if kind is float:
        return Scalar(float, getattr(builder, f"f{name}")(x, y))
    if name != "mul":
        return _in_range(emitter, getattr(builder, name)(x, y))
    product = builder.smul_with_overflow(x, y)
    emitter.doubt_unless(builder.not_(builder.extract_value(product, 1)))
    return _in_range(emitter, builder.extract_value(product, 0))


def _divide(emitter: Emitter, a: Any, b: Any) -> Scalar:
    x, y = _register(emitter, a, float), _register(emitter, b, float)
    emitter.doubt_unless(emitter.builder.fcmp_ordered("!=", y, FLOAT(0)))
    return Scalar(float, emitter.builder.fdiv(x, y))


def _bitwise(name: str, emitter: Emitter, a: Any, b: Any) -> Scalar:
    kind, x, y = _common(emitter, a, b)
    if kind is float:
        raise Unsupported("it uses the bits of a float")
    result = getattr(emitter.builder, name)(x, y)
    return Scalar(bool, result) if kind is bool else _in_range(emitter, result)


def _compare(symbol: str, emitter: Emitter, a: Any, b: Any) -> Scalar:
    builder, (kind, x, y) = emitter.builder, _common(emitter, a, b)
    of_floats = builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered
    compare = {bool: builder.icmp_unsigned, int: builder.icmp_signed, float: of_floats}[kind]
    return Scalar(bool, compare(symbol, x, y))


def _truth(emitter: Emitter, a: Any) -> Scalar:
    return as_scalar(a) if as_scalar(a).kind is bool else _compare("!=", emitter, a, 0)


def _negate(emitter: Emitter, a: Any) -> Scalar:
    if as_scalar(a).kind is float:
        return Scalar(float, emitter.builder.fneg(as_scalar(a).register))
    return _arithmetic("sub", emitter, False, a)  # so that a boolean is refused


def _absolute(emitter: Emitter, a: Any) -> Any:
    if as_scalar(a).kind is float:
        return c_function.emit(emitter, "llvm.fabs.f64", a)
    return select.emit(emitter, _compare("<", emitter, a, 0), _negate(emitter, a), a)


_COMPARISONS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}

ON_SCALARS: dict[Any, Callable[..., Any]] = {
    **{getattr(operator, name): partial(_arithmetic, name) for name in ("add", "sub", "mul")},
    **{getattr(operator, name): partial(_bitwise, name) for name in ("and_", "or_", "xor")},
    **{getattr(operator, name): partial(_compare, sign) for name, sign in _COMPARISONS.items()},
    operator.truediv: _divide,
    operator.neg: _negate,
    operator.not_: lambda emitter, a: _compare("==", emitter, a, False),
    abs: _absolute,
    bool: _truth,
    float: lambda emitter, a: Scalar(float, _register(emitter, a, float)),
}
"""Python's operations that have the same result in machine code, where all operands are scalars."""


@Primitive
def is_known(emitter: Emitter, value: Any) -> bool:
    return type(value) is not Scalar


@Primitive
def unknown(emitter: Emitter, value: Any) -> Any:
    """A number hidden from constant folding, which would use Python's arithmetic, not NumPy's."""
    return as_scalar(value) if is_scalar(value) else value


@Primitive
def arrays_keep_errors(emitter: Emitter) -> bool:
    return emitter.arrays_keep_errors


@Primitive
def select(emitter: Emitter, condition: Any, a: Any, b: Any) -> Scalar:
    kind, x, y = _common(emitter, a, b)
    return Scalar(kind, emitter.builder.select(_register(emitter, condition, bool), x, y))


@Primitive
def c_function(emitter: Emitter, name: str, *arguments: Any) -> Scalar:
    return Scalar(float, emitter.call(name, *(_register(emitter, a, float) for a in arguments)))


@Primitive
def add_in_any_order(emitter: Emitter, a: Any, b: Any) -> Scalar:
    x, y = _register(emitter, a, float), _register(emitter, b, float)
    return Scalar(float, emitter.builder.fadd(x, y, flags=("reassoc",)))


@Primitive
def truncate(emitter: Emitter, a: Any) -> Scalar:
    """A float as an int, rounded towards zero."""
    is_small = _compare("<=", emitter, _absolute(emitter, a), EXACT_INTEGERS)
    emitter.doubt_unless(is_small.register)
    return Scalar(int, emitter.builder.fptosi(select.emit(emitter, is_small, a, 0.0).register, INT))


@Primitive
def c_divmod(emitter: Emitter, a: Any, b: Any) -> tuple[Scalar, Scalar]:
    """The quotient of two ints rounded towards zero, and the remainder."""
    builder, x, y = emitter.builder, _register(emitter, a, int), _register(emitter, b, int)
    emitter.settle_doubts()  # the processor traps on -2**63 / -1
    emitter.require(builder.icmp_signed("!=", y, INT(0)), "it divides by zero")
    return Scalar(int, builder.sdiv(x, y)), Scalar(int, builder.srem(x, y))


@Primitive
def require(emitter: Emitter, condition: Any, reason: str) -> None:
    """Give up at once, unless `condition` holds."""
    if condition is False:
        raise Unsupported(reason)
    if condition is not True:
        emitter.require(_register(emitter, condition, bool), reason)


@Primitive
def doubt_unless(emitter: Emitter, condition: Any) -> None:
    """Give up before the end, unless `condition` holds."""
    emitter.doubt_unless(_register(emitter, condition, bool))


@Primitive
def refuse(emitter: Emitter, reason: str, value: Any = None) -> None:
    """Give up, for a reason in which {} stands for `value`."""
    raise Unsupported(reason.format(describe(value)))


@Primitive
def allocate(emitter: Emitter, size: Any) -> Scalar:
    """The address of `size` bytes, which last until the function returns."""
    builder, wanted = emitter.builder, _register(emitter, size, int)
    emitter.settle_doubts()  # the size may have overflowed
    used = builder.load(emitter.used_bytes)
    fits = builder.icmp_unsigned("<=", wanted, builder.sub(INT(SCRATCH_BYTES), used))
    emitter.require(fits, "its arrays and lists take too much memory")
    builder.store(builder.add(used, wanted), emitter.used_bytes)
    return Scalar(int, builder.add(emitter.scratch, used))


@Primitive
def offset(emitter: Emitter, address: Any, index: Any, stride: Any) -> Scalar:
    """address + index × stride, for an index that is known to be in range."""
    builder, (_, start, count, step) = emitter.builder, _common(emitter, address, index, stride)
    return Scalar(int, builder.add(start, builder.mul(count, step)))


def _element(emitter: Emitter, address: Any, index: Any) -> Any:
    start = emitter.pointer(_register(emitter, address, int))
    return emitter.builder.gep(start, [_register(emitter, index, int)], inbounds=True)


@Primitive
def load(emitter: Emitter, address: Any, index: Any) -> Scalar:
    """One of the floats that start at `address`."""
    return Scalar(float, emitter.builder.load(_element(emitter, address, index)))


@Primitive
def store(emitter: Emitter, address: Any, index: Any, value: Any) -> None:
    emitter.builder.store(_register(emitter, value, float), _element(emitter, address, index))


@Primitive
def new_counter(emitter: Emitter) -> Any:
    return emitter.variable(INT(0))


@Primitive
def count(emitter: Emitter, counter: Any) -> Scalar:
    """How often this was called before, since the counter was made."""
    before = emitter.builder.load(counter)
    emitter.builder.store(emitter.builder.add(before, INT(1)), counter)
    return Scalar(int, before)
