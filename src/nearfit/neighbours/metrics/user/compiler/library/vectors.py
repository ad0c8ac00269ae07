"""NumPy's operations on whole arrays."""

from typing import Any

from nearfit.core.inputs.frames import EXACT_INTEGERS
from nearfit.neighbours.metrics.user.compiler.library.containers import (
    READ_ONLY,
    Buffer,
    GrowingList,
    Items,
    as_vector,
    each,
    item,
    length,
    new_buffer,
    put,
    same,
    transposed,
    with_mode,
)
from nearfit.neighbours.metrics.user.compiler.library.numbers import (
    ROUNDING,
    Approx,
    approx,
    inexact,
    sqrt,
)
from nearfit.neighbours.metrics.user.compiler.primitives import (
    add_in_any_order,
    c_function,
    doubt_unless,
    require,
    select,
    unknown,
)


def at(operand: Any, index: Any) -> Any:
    """An element of a vector, or else the number that stands for all of them."""
    if isinstance(operand, Buffer):
        return item(operand, index)
    return operand


def _as_operand(value: Any, _: None) -> Any:
    if isinstance(value, (Buffer, GrowingList, Items)) or type(value) is tuple:
        return as_vector(value)
    return value


def _common_length(operands: tuple[Any, ...]) -> Any:
    """The length of the vectors among `operands`, or None if there is none."""
    if len(operands) == 0:
        return None
    others = _common_length(operands[1:])
    if not isinstance(operands[0], Buffer):
        return others
    if others is not None:
        require(length(operands[0]) == others, "its arrays differ in length")
    return length(operands[0])


def elementwise(function: Any, *values: Any) -> Any:
    """`function` of numbers, or of each element where some of them are sequences."""
    operands = each(_as_operand, values, None)
    size = _common_length(operands)
    if size is None:
        return function(unknown(operands[0]), *operands[1:])
    require(size > 0, "it works on an empty array")
    first = function(*each(at, operands, 0))
    if isinstance(first, Approx):
        out = new_buffer((size,), Approx, first.may_be_int)
    else:
        out = new_buffer((size,), type(first))
    has_ints = False
    for index in range(size):
        result = function(*each(at, operands, index))
        put(out, index, result)
        has_ints = has_ints | (isinstance(result, Approx) & approx(result).may_be_int)
    return Buffer(out.address, out.shape, out.strides, out.kind, out.mode, out.errors, has_ints)


def copy(values: Any) -> Any:
    return elementwise(same, as_vector(values))


def total(values: Any) -> Any:
    """The sum, with an error that covers any order of adding, and compensated sums too."""
    vector = as_vector(values, True)
    if vector.kind is bool or vector.kind is int:
        whole = 0
        for element in vector:
            whole += element
        return whole
    value = error = size = 0.0
    are_whole = True
    for element in vector:
        term = approx(element)
        value, error = add_in_any_order(value, term.value), add_in_any_order(error, term.error)
        size = add_in_any_order(size, abs(term.value))
        are_whole = are_whole & (c_function("llvm.floor.f64", term.value) == term.value)
    doubt_unless(size < select(vector.may_be_int, 2.0**62, 1e300))
    # In any order, n terms lose at most n × 2⁻⁵³ of the sum of their sizes, and whole ones none.
    rounding = length(vector) * ROUNDING
    result = inexact(value, error + rounding * (size + 2 * error), 0.0, vector.may_be_int)
    is_exact = are_whole & (error == 0) & (size < EXACT_INTEGERS)
    return Approx(value, select(is_exact, 0.0, result.error), vector.may_be_int)


def mean(values: Any) -> Any:
    return total(values) / length(values)


def fold(function: Any, values: Any) -> Any:
    vector = as_vector(values)
    require(length(vector) > 0, "it works on an empty array")
    result = item(vector, 0)
    for index in range(1, length(vector)):
        result = function(result, item(vector, index))
    return result


def count_true(values: Any) -> Any:
    found = 0
    for element in as_vector(values, True):
        found += bool(element)
    return found


def any_true(values: Any) -> Any:
    return count_true(values) > 0


def all_true(values: Any) -> Any:
    return count_true(values) == length(values)


def loose_product(a: Any, b: Any) -> Any:
    """A product that Python may round in another way, as BLAS does within a dot product."""
    product = a * b
    if isinstance(product, int):
        return product
    term = approx(product)
    error = inexact(term.value, term.error, ROUNDING, False).error
    is_zero = (term.value == 0) & (term.error == 0)  # so that equal vectors are exactly 0 apart
    return Approx(term.value, select(is_zero, 0.0, error), term.may_be_int)


def dot(a: Any, b: Any) -> Any:
    """The product of two vectors, or of a matrix and a vector."""
    if isinstance(a, Buffer) and len(a.shape) == 2:
        require(length(a) > 0, "it works on an empty array")
        out = new_buffer(
            (length(a),), Approx, (a.kind is not float) & (as_vector(b).kind is not float)
        )
        for row in range(length(a)):
            put(out, row, dot(item(a, row), b))
        return out
    if isinstance(b, Buffer) and len(b.shape) == 2:
        return dot(transposed(b), a)
    return total(elementwise(loose_product, as_vector(a), as_vector(b)))


def along(values: Any, axis: Any, bools_count: bool = False) -> Any:
    """The vector that a reduction along `axis` works on."""
    require(axis is None or axis == 0 or axis == -1, "it reduces along a second axis")
    return with_mode(as_vector(values, bools_count), READ_ONLY)


def norm(values: Any, /, ord: Any = None, axis: Any = None) -> Any:
    if isinstance(values, (float, Approx)) and ord is None and axis is None:
        return norm((values,))
    vector = along(values, axis)
    require((vector.kind is float) | (vector.kind is Approx), "it takes the norm of integers")
    if ord is None or ord == 2:
        return sqrt(dot(vector, vector))
    if ord == 1:
        return float(total(abs(vector)))
    if ord == float("inf"):
        return float(fold(max, abs(vector)))
    require(ord > 0, "it takes a norm of an order that is not positive")
    return total(abs(vector) ** float(ord)) ** (1 / ord)


def scaled_norm(values: Any) -> Any:
    """`math.hypot`, which is more accurate than `norm` and never underflows."""
    result = approx(norm(values))
    doubt_unless(result.value > 1e-140)
    return inexact(result.value, result.error, 4 * ROUNDING, False)
