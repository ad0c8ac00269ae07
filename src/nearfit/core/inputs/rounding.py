"""Refusing large integers, and times, that float64 would round by enough to change a model."""

import math
from decimal import Decimal
from numbers import Integral

import numpy as np

from nearfit.core.arrays import Array, Floats
from nearfit.core.errors import InputError, Name
from nearfit.core.inputs.frames import EXACT_INTEGERS, has_large_integers

_LEAST_STEPS = 1e6  # distinct float64 values that a variable's range must span


def rounding_errors(exact: Array) -> Floats:
    """`value - float(value)` for each integer in an array of numbers or objects; 0 for others."""
    if exact.dtype.kind == "O":
        return np.fromiter(map(_rounding_error, exact.flat), float).reshape(exact.shape)
    if not has_large_integers(exact):
        return np.zeros(exact.shape)
    # Each half is an exact float, and so is each step of this.
    return np.asarray(((exact >> 32) * 2.0**32 - exact.astype(np.float64)) + (exact & 0xFFFFFFFF))


def _rounding_error(value: object) -> int:
    if not isinstance(value, Integral | Decimal):  # databases give their integers as Decimal
        return 0
    rounded = float(value)
    return int(value) - int(rounded) if EXACT_INTEGERS <= abs(rounded) < math.inf else 0


def first_rounded(exact: Array) -> int | None:
    """The first row of integers, or of numbers as objects, that float64 would change."""
    if exact.dtype.kind != "O" and not has_large_integers(exact):
        return None
    is_rounded = rounding_errors(exact) != 0
    return int(np.argwhere(is_rounded)[0, 0]) if is_rounded.any() else None


def is_coarse(low: Floats | float, high: Floats | float) -> Array:
    """Whether rounding to float64 can move a value by over a millionth of the range."""
    steps = np.spacing(np.maximum(np.abs(low), np.abs(high)))
    return np.asarray(np.subtract(high, low) < _LEAST_STEPS * steps)


def coarse_integers(argument: str, value: object, place: str = "") -> InputError:
    """The error for a variable whose integers are too close together for float64.

    A group's integers have no `place`. They would be too close as dates too, so none are advised.
    """
    dates = ", or pass nanoseconds as datetime64[ns]" * bool(argument == "x" and place)
    return InputError(
        Name(argument),
        f" has {value}",
        place,
        ", which float64 cannot tell from its neighbours; subtract an origin, which for groups "
        "may have to be each one's own",
        Name("datetime64", dates),
    )
