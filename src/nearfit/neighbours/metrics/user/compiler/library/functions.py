"""The functions of NumPy and `math` that are made of other operations."""

import math
from typing import Any

from nearfit.neighbours.metrics.user.compiler.library import arrays, numbers, vectors
from nearfit.neighbours.metrics.user.compiler.library.arrays import is_array
from nearfit.neighbours.metrics.user.compiler.library.containers import BoundMethod
from nearfit.neighbours.metrics.user.compiler.library.vectors import elementwise
from nearfit.neighbours.metrics.user.compiler.primitives import doubt_unless, require


def ufunc(function: Any, inputs: int, *operands: Any) -> Any:
    require(len(operands) == inputs, "it gives a NumPy function an array to write to")
    return elementwise(function, *operands)


def reduction(function: Any, bools_count: bool, values: Any, /, axis: Any = None) -> Any:
    return function(vectors.along(values, axis, bools_count))


def where(condition: Any, a: Any, b: Any) -> Any:
    require(is_array(condition), "it uses np.where on a number")
    return elementwise(numbers.choose, elementwise(bool, condition), a, b)


def clip(values: Any, /, a_min: Any, a_max: Any) -> Any:
    require(a_min is not None or a_max is not None, "it clips to no limit")
    if a_min is not None:
        values = elementwise(numbers.larger, values, a_min)
    if a_max is not None:
        values = elementwise(numbers.smaller, values, a_max)
    return values


def clip_method(values: Any, /, min: Any = None, max: Any = None) -> Any:
    return clip(values, min, max)


def round_each(values: Any, /, decimals: Any = 0) -> Any:
    if decimals == 0:
        return elementwise(BoundMethod(numbers.step, "llvm.rint.f64"), values)
    return elementwise(numbers.to_places, values, decimals)


def _is_close(a: Any, b: Any, rtol: Any, atol: Any) -> Any:
    doubt_unless(is_finite(a) & is_finite(b) & (rtol >= 0) & (atol >= 0))
    return abs(a - float(b)) <= atol + rtol * abs(float(b))


def are_close(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8) -> Any:
    return elementwise(_is_close, a, b, rtol, atol)


def all_close(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8) -> Any:
    return vectors.all_true(are_close(a, b, rtol, atol))


def math_is_close(a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Any:
    is_near = _is_close(a, b, rel_tol, 0.0) | _is_close(b, a, rel_tol, 0.0)
    return is_near | _is_close(a, b, 0.0, abs_tol)


def square(value: Any) -> Any:
    return value * value


def diff(values: Any) -> Any:
    vector = vectors.along(values, None)
    return vector[1:] - vector[:-1]


def logical(function: Any, a: Any, b: Any) -> Any:
    return function(bool(a), bool(b))


def float_power(a: Any, b: Any) -> Any:
    return numbers.power(float(a), float(b))


def fabs(value: Any) -> Any:
    return abs(float(numbers.not_boolean(value)))


def hypot(*values: Any) -> Any:
    return vectors.scaled_norm(values)


def dist(a: Any, b: Any) -> Any:
    return vectors.scaled_norm(arrays.array(a, float) - arrays.array(b, float))


def is_infinite(value: Any) -> Any:
    return abs(float(value)) == math.inf


def is_finite(value: Any) -> Any:
    return abs(float(value)) < math.inf
