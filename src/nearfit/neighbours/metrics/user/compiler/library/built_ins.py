"""Python's built-in functions."""

import operator
from typing import Any

from nearfit.neighbours.metrics.user.compiler.library import numbers
from nearfit.neighbours.metrics.user.compiler.library.arrays import is_array
from nearfit.neighbours.metrics.user.compiler.library.containers import (
    BoundMethod,
    Generated,
    Mapped,
    each,
    item,
    length,
    list_of,
)
from nearfit.neighbours.metrics.user.compiler.library.numbers import Approx, approx
from nearfit.neighbours.metrics.user.compiler.library.vectors import fold
from nearfit.neighbours.metrics.user.compiler.primitives import require


def truth(value: Any) -> Any:
    if isinstance(value, Approx):
        return numbers.compare(operator.ne, value, approx(0.0))
    require(not is_array(value), "it tests the truth of an array")
    return checked_length(value) > 0


def to_float(value: Any) -> Any:
    number = approx(value)
    return Approx(number.value, number.error, False)


def dict_get(mapping: Any, key: Any, default: Any = None, /) -> Any:
    return mapping[key] if key in mapping else default  # noqa: SIM401


def checked_length(items: Any) -> Any:
    require(not isinstance(items, Mapped), "it takes the length of an iterator")
    return length(items)


def as_indexable(iterable: Any) -> Any:
    """What a built-in such as `max` works on, in a form that can be indexed."""
    return list_of(iterable) if isinstance(iterable, (Generated, Mapped)) else iterable


def extreme(pick: Any, *arguments: Any) -> Any:
    """`max` or `min`, of one iterable or of several values."""
    if len(arguments) == 1:
        return fold(pick, as_indexable(arguments[0]))
    if len(arguments) == 2:
        return pick(arguments[0], arguments[1])
    return pick(extreme(pick, *arguments[:-1]), arguments[-1])


def on_iterable(function: Any, values: Any) -> Any:
    return function(as_indexable(values))


def _together(*values: Any) -> Any:
    return values


def _length_of(items: Any, _: None) -> Any:
    return length(items)


def zipped(*sources: Any, strict: bool = False) -> Mapped:
    tuples = Mapped(_together, sources)
    if strict:
        longest = extreme(numbers.larger, 0, *each(_length_of, sources, None))
        require(longest == length(tuples), "it zips sequences that differ in length")
    return tuples


def enumerated(items: Any, start: Any = 0) -> Mapped:
    return Mapped(_together, (range(start, start + 2**52), items))


def backwards(items: Any) -> Mapped:
    return Mapped(BoundMethod(item, items), (range(checked_length(items) - 1, -1, -1),))


def mapped(function: Any, *sources: Any) -> Mapped:
    return Mapped(function, sources)


def rounded(number: Any, ndigits: Any = None) -> Any:
    if ndigits is None:
        return numbers.step_to_int("llvm.rint.f64", numbers.not_boolean(number))
    return numbers.to_places(number, ndigits)
