"""Arithmetic with a bound on how far its result may be from Python's.

+, −, ×, / and √ of the same floats round in the same way everywhere. Sums, powers and functions
such as exp do not: their order and their algorithm belong to NumPy, BLAS or the C library. Each of
those gives an `Approx`, whose error is carried through all that follows. A comparison that the
error could decide either way gives up.
"""

import math
import operator
from typing import Any, NamedTuple

from nearfit.core.inputs.frames import EXACT_INTEGERS
from nearfit.neighbours.metrics.user.compiler.primitives import (
    c_divmod,
    c_function,
    doubt_unless,
    is_known,
    refuse,
    require,
    select,
    truncate,
)

ROUNDING = 2.3e-16
"""Just over 2 × 2⁻⁵³: one operation rounds once in Python, and once here."""

_FUNCTION_ERROR = 1e-14  # 45 units in the last place or more; NumPy's own tests allow 2
_UNDERFLOW = 1e-290  # covers all absolute errors of tiny results, and stays a normal float


class Approx(NamedTuple):
    """A number that lies within `error` of the one that Python has. With 0 it is that number.

    The error's own arithmetic rounds too, so whatever relies on it first doubles it.
    """

    value: Any
    error: Any
    may_be_int: Any  # whether Python may hold an integer, which grows or wraps where a float rounds


def approx(x: Any) -> Any:
    if isinstance(x, Approx):
        return x
    if isinstance(x, (float, int)):
        return Approx(float(x), 0.0, isinstance(x, int))
    return refuse("it uses {} as a number", x)


def not_boolean(x: Any) -> Any:
    """`x`, unless it is a boolean, which NumPy's functions would take as float16."""
    require(not isinstance(x, bool), "it uses a boolean as a number")
    return x


def is_plain(x: Any) -> bool:
    """Whether `x` is an int or a float, with no error."""
    return isinstance(not_boolean(x), (float, int))


def _plus(error: Any, other: Any) -> Any:
    """A sum of errors. One that is known to be 0 while compiling costs nothing."""
    if is_known(error) and error == 0:
        return other
    return error if is_known(other) and other == 0 else error + other


def _times(error: Any, factor: Any) -> Any:
    return error if is_known(error) and error == 0 else error * factor


def inexact(value: Any, error: Any, relative: Any, may_be_int: Any) -> Approx:
    """A result that is off by `error` through its operands, and by `relative` through rounding."""
    return Approx(value, _plus(error, relative * abs(value) + _UNDERFLOW), may_be_int)


def _rounded(value: Any, error: Any, is_exact: Any, may_be_int: Any) -> Approx:
    """The result of an operation that Python rounds alike if it has the same operands."""
    doubt_unless((not may_be_int) | (abs(value) < EXACT_INTEGERS))
    error = inexact(value, error, ROUNDING, False).error
    return Approx(value, select(is_exact, 0.0, error), may_be_int)


def add(a: Approx, b: Approx) -> Approx:
    error = _plus(a.error, b.error)
    # An infinity, as in a table of dynamic programming, swallows any finite error.
    is_infinite = (abs(a.value) == math.inf) | (abs(b.value) == math.inf)
    is_exact = (error == 0) | (is_infinite & (error < math.inf))
    value, may_be_int = a.value + b.value, a.may_be_int & b.may_be_int & (not is_infinite)
    doubt_unless((not may_be_int) | (abs(value) < EXACT_INTEGERS))
    return Approx(value, select(is_exact, 0.0, error + ROUNDING * abs(value)), may_be_int)


def negate(a: Approx) -> Approx:
    return Approx(-a.value, a.error, a.may_be_int)


def absolute(a: Approx) -> Approx:
    return Approx(abs(a.value), a.error, a.may_be_int)


def subtract(a: Approx, b: Approx) -> Approx:
    return add(a, negate(b))


def multiply(a: Approx, b: Approx) -> Approx:
    error = _plus(_times(b.error, abs(a.value)), _times(a.error, _plus(b.error, abs(b.value))))
    return _rounded(
        a.value * b.value, error, _plus(a.error, b.error) == 0, a.may_be_int & b.may_be_int
    )


def divide(a: Approx, b: Approx) -> Approx:
    doubt_unless(abs(b.value) > 2 * b.error)
    value = a.value / b.value
    error = (a.error + abs(value) * b.error) / (abs(b.value) - b.error)
    return _rounded(value, error, a.error + b.error == 0, False)


def compare(relation: Any, a: Approx, b: Approx) -> Any:
    doubt_unless(_are_apart(a, b) | (a.error + b.error == 0))
    return relation(a.value, b.value)


def _are_apart(a: Approx, b: Approx) -> Any:
    return abs(a.value - b.value) > 2 * (a.error + b.error)


def choose(condition: Any, a: Any, b: Any) -> Any:
    """`a if condition else b`, with no branch."""
    if is_plain(a) and is_plain(b) and isinstance(a, float) == isinstance(b, float):
        return select(condition, a, b)
    x, y = approx(a), approx(b)
    value, error = select(condition, x.value, y.value), select(condition, x.error, y.error)
    return Approx(value, error, select(condition, x.may_be_int, y.may_be_int))


def _extreme(beats: Any, a: Any, b: Any) -> Any:
    """Unlike a comparison this is continuous, so a near tie only adds to the error."""
    x, y = approx(a), approx(b)
    doubt_unless((x.value == x.value) & (y.value == y.value) & (x.error + y.error >= 0))
    best = choose(beats(y.value, x.value), b, a)
    if not isinstance(best, Approx):
        return best
    is_clear, either = _are_apart(x, y), select(x.error > y.error, x.error, y.error)
    may_be_int = select(is_clear, best.may_be_int, x.may_be_int | y.may_be_int)
    return Approx(best.value, select(is_clear, best.error, either), may_be_int)


def larger(a: Any, b: Any) -> Any:
    return _extreme(operator.gt, a, b)


def smaller(a: Any, b: Any) -> Any:
    return _extreme(operator.lt, a, b)


def sign(x: Any) -> Any:
    if isinstance(x, int) and is_plain(x):
        return select(x > 0, 1, select(x < 0, -1, 0))
    a = approx(x)
    doubt_unless(a.value == a.value)
    return Approx(select(a > 0.0, 1.0, select(a < 0.0, -1.0, 0.0)), 0.0, a.may_be_int)


def _ends(a: Approx) -> tuple[Any, Any]:
    """Floats on either side of all that Python may have."""
    margin = select(a.error == 0, 0.0, 2 * a.error + ROUNDING * abs(a.value))
    return a.value - margin, a.value + margin


def step(name: str, x: Any) -> Any:
    """A function such as floor, which is exact wherever the error does not straddle a step."""
    if isinstance(x, float):
        return c_function(name, x)
    if isinstance(x, int) and is_plain(x):  # NumPy keeps integers, or not, by its version
        return approx(x)
    low, high = _ends(approx(x))
    doubt_unless(c_function(name, low) == c_function(name, high))
    return Approx(c_function(name, low), 0.0, x.may_be_int)


def step_to_int(name: str, x: Any) -> Any:
    if isinstance(x, int):
        return x + 0
    return truncate(approx(step(name, x)).value)


def to_places(x: Any, places: Any) -> Approx:
    """`round`. Away from a tie, Python's and NumPy's both give the float nearest to the decimal."""
    is_usual = type(places) is int and is_known(places) and 0 <= places <= 22
    require(is_usual, "it rounds to a number of places that varies, or is not from 0 to 22")
    scale = float(10**places)  # which is exact
    whole = step("llvm.rint.f64", scaled(scale, x)).value
    return Approx(whole / scale, 0.0, approx(x).may_be_int)


def is_nan(x: Any) -> Any:
    a = approx(x)
    doubt_unless(a.error < math.inf)
    return a.value != a.value


def sqrt(x: Any) -> Any:
    if is_plain(x):
        doubt_unless(x >= 0)
        return c_function("llvm.sqrt.f64", x)
    a = approx(x)
    doubt_unless(a.value >= 2 * a.error)
    root = c_function("llvm.sqrt.f64", a.value)
    # |√p − √v| = |p − v| / (√p + √v)
    return _rounded(root, a.error / select(root > 0, root, 1.0), a.error == 0, False)


def _function_value(value: Any, error: Any, may_be_int: Any) -> Approx:
    doubt_unless(_plus(error, abs(value)) < select(may_be_int, EXACT_INTEGERS, 1e300))
    return inexact(value, error, _FUNCTION_ERROR, may_be_int)


def _monotone(name: str, x: Any, more: tuple[Any, ...], may_be_int: Any) -> Approx:
    if is_plain(x):
        return _function_value(c_function(name, x, *more), 0.0, may_be_int)
    low, high = _ends(approx(x))
    first, last = c_function(name, low, *more), c_function(name, high, *more)
    # Python's value lies between those at the ends, but for the errors of all three.
    error = abs(last - first) + _FUNCTION_ERROR * (abs(first) + abs(last))
    return _function_value(first, error, may_be_int)


def monotone(name: str, x: Any) -> Approx:
    """A function of the C library that only rises, or only falls."""
    return _monotone(name, x, (), False)


def log(x: Any, base: Any = None) -> Approx:
    result = monotone("log", x)
    return result if base is None else divide(result, monotone("log", base))


def tan(x: Any) -> Approx:
    low, high = _ends(approx(x))
    doubt_unless((high - low < 1) & (c_function("tan", low) <= c_function("tan", high)))  # no pole
    return monotone("tan", x)


def gentle(name: str, x: Any) -> Approx:
    """A function of the C library whose slope is at most 1."""
    a = approx(not_boolean(x))
    return _function_value(c_function(name, a.value), a.error, False)


def scaled(factor: float, x: Any) -> Approx:
    """x times a constant, which Python may apply in another way."""
    a = approx(not_boolean(x))
    return _function_value(a.value * factor, a.error * factor, False)


def arctan2(y: Any, x: Any) -> Approx:
    a, b = approx(not_boolean(y)), approx(not_boolean(x))
    error, radius = a.error + b.error, larger(abs(a.value), abs(b.value))
    # Away from the origin and the cut, the angle moves by at most the shift over the radius.
    doubt_unless((radius > 4 * error) & ((b.value > 2 * b.error) | (abs(a.value) > 2 * a.error)))
    return _function_value(c_function("atan2", a.value, b.value), 2 * error / radius, False)


def power(x: Any, y: Any) -> Any:
    base, exponent = approx(not_boolean(x)), approx(not_boolean(y))
    if isinstance(x, int) and isinstance(y, int):
        return _whole_power(x, y)
    may_be_int = base.may_be_int & exponent.may_be_int
    doubt_unless((exponent.error == 0) & ((not may_be_int) | (exponent.value >= 0)))
    if exponent.value == 2:
        error = _times(base.error, 2 * abs(base.value) + base.error)
        return _function_value(base.value * base.value, error, may_be_int)
    if exponent.value == 0.5:
        root = approx(sqrt(x))
        return _function_value(root.value, root.error, False)
    doubt_unless((base.error == 0) | (abs(base.value) > 2 * base.error))  # monotone on one side
    return _monotone("pow", x, (exponent.value,), may_be_int)


def _whole_power(base: Any, exponent: Any) -> Any:
    require(exponent >= 0, "it raises an integer to a negative power")  # NumPy would refuse
    result = select(exponent & 1 == 1, base, 1)
    while exponent > 1:
        base, exponent = base * base, exponent // 2
        result = result * select(exponent & 1 == 1, base, 1)
    return result


def divide_with_remainder(x: Any, y: Any) -> tuple[Any, Any]:
    """`divmod`, whose remainder has the sign of the divisor."""
    if is_plain(x) & is_plain(y) & isinstance(x, int) & isinstance(y, int):
        quotient, remainder = c_divmod(x, y)
        is_over = (remainder != 0) & ((remainder < 0) != (y < 0))
        return quotient - select(is_over, 1, 0), remainder + select(is_over, y, 0)
    a, b = approx(x), approx(y)
    remainder = c_function("fmod", a.value, b.value)  # which is exact
    quotient = c_function("llvm.rint.f64", (a.value - remainder) / b.value)
    # Between two multiples of the divisor, the remainder moves as the dividend does.
    to_multiple = smaller(abs(remainder), abs(b.value) - abs(remainder))
    is_sure = (a.error == 0) | (to_multiple > 2 * a.error + ROUNDING * abs(b.value))
    doubt_unless(is_sure & (b.error == 0) & (abs(quotient) < 2**50))
    is_over = (remainder != 0) & ((remainder < 0) != (b.value < 0))
    quotient = quotient - select(is_over, 1.0, 0.0)
    remainder = c_function("llvm.copysign.f64", remainder + select(is_over, b.value, 0.0), b.value)
    if isinstance(x, float) and is_plain(y):
        return quotient, remainder
    may_be_int = a.may_be_int & b.may_be_int
    return Approx(quotient, 0.0, may_be_int), _rounded(remainder, a.error, a.error == 0, may_be_int)
