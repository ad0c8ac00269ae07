"""Python's operators, on operands that are not all scalars."""

import operator
from typing import Any

from nearfit.neighbours.metrics.user.compiler.library import arrays, indexing, numbers
from nearfit.neighbours.metrics.user.compiler.library.arrays import is_array
from nearfit.neighbours.metrics.user.compiler.library.containers import (
    Buffer,
    GrowingList,
    Slice,
    extend,
    list_of,
    new_list,
)
from nearfit.neighbours.metrics.user.compiler.library.numbers import Approx, approx
from nearfit.neighbours.metrics.user.compiler.library.vectors import elementwise
from nearfit.neighbours.metrics.user.compiler.primitives import doubt_unless, require


def apply(function: Any, of_numbers: Any, *operands: Any) -> Any:
    """`function` of each element if an operand is an array, and otherwise `of_numbers`."""
    a, b = operands[0], operands[-1]
    if not (is_array(a) or is_array(b)):
        return of_numbers(*operands)
    if isinstance(b, (int, float)) and len(a.shape) == 2:  # as in np.ones((n, m)) * np.inf
        return arrays.reshaped(elementwise(function, arrays.flat(a), b), a.shape)
    if isinstance(a, (int, float)) and len(b.shape) == 2:
        return arrays.reshaped(elementwise(function, a, arrays.flat(b)), b.shape)
    return elementwise(function, *operands)


def of_approx(function: Any, a: Any, b: Any) -> Any:
    return function(approx(a), approx(b))


def add(a: Any, b: Any) -> Any:
    if not (isinstance(a, GrowingList) and isinstance(b, GrowingList)):
        return numbers.add(approx(a), approx(b))
    both = list_of(a)
    extend(both, b)
    return both


def multiply(a: Any, b: Any) -> Any:
    if not isinstance(a, GrowingList):
        return numbers.multiply(approx(a), approx(b))
    repeated = new_list()
    for _ in range(b):
        extend(repeated, a)
    return repeated


def in_place(function: Any, target: Any, operand: Any) -> Any:
    require(not isinstance(target, GrowingList), "it changes a list by an operator")
    if not isinstance(target, Buffer):
        return function(target, operand)
    indexing.assign(target, Slice(None, None), function(target, operand))
    return target


def part_of_divmod(part: int, a: Any, b: Any) -> Any:
    return numbers.divide_with_remainder(a, b)[part]


def invert(value: Any) -> Any:
    if is_array(value) and value.kind is bool:
        return elementwise(operator.not_, value)
    require(type(value) is int, "it inverts something other than an integer or a mask")
    return -value - 1


def shift(function: Any, value: Any, places: Any) -> Any:
    require((type(value) is int) & (type(places) is int), "it shifts something other than integers")
    return function(value, 2**places)


def logical_not(value: Any) -> Any:
    return not bool(value)


def contains(items: Any, value: Any) -> Any:
    require(type(items) is not dict, "it looks in a dict for a key that varies")
    if isinstance(value, (float, Approx)):  # a list finds NaN if it is the same object
        doubt_unless(not numbers.is_nan(value))
    for candidate in items:  # noqa: SIM110
        if candidate == value:
            return True
    return False
