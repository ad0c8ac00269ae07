"""Where compiled code starts."""

from typing import Any

from nearfit.neighbours.metrics.user.compiler.library.arrays import is_array
from nearfit.neighbours.metrics.user.compiler.library.containers import (
    Buffer,
    as_vector,
    item,
    length,
)
from nearfit.neighbours.metrics.user.compiler.library.numbers import Approx, approx
from nearfit.neighbours.metrics.user.compiler.primitives import require, select


def distance(function: Any, query: Buffer, point: Buffer) -> Any:
    """The user's function of two rows, as a float and its error."""
    result = function(query, point)
    if is_array(result):
        require(length(as_vector(result)) == 1, "it returns an array")
        result = item(result, 0)
    number = approx(result)
    is_zero_int = number.may_be_int & (number.value == 0)  # which has no sign
    return Approx(select(is_zero_int, 0.0, number.value), number.error, False)
