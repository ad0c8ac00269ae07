"""Whether a user's function is to get rows of float64, or the points as they were given."""

import copy
import math
import numbers
from itertools import pairwise
from typing import Any

import numpy as np

from nearfit.core.arrays import read_only
from nearfit.core.errors import InputError
from nearfit.core.inputs.convert import as_array, as_floats, is_null
from nearfit.core.inputs.frames import EXACT_INTEGERS, has_large_integers
from nearfit.neighbours.points.rows import sample_rows


def takes_rows(function: Any, points: Any) -> bool:
    """True for a table of numbers, unless on a sample float rows fail or give other values."""
    try:
        array = as_array(points, "points")
    except InputError:  # not a table at all
        return False
    if array.dtype == object and array.ndim == 2 and not isinstance(points, np.ndarray):
        if not all(_is_float_or_gap(value) for value in array.flat):
            return False
        array = as_floats(array, "points")
    if array.ndim not in (1, 2) or array.dtype.kind not in "biuf" or has_large_integers(array):
        return False
    is_python = isinstance(points, list | tuple)
    rows = [0, *sample_rows(len(array), 5).tolist()] if array.size else []
    if is_python and array.ndim == 2 and array.dtype.kind == "f":  # a gap may be None
        rows += np.flatnonzero(np.isnan(array).any(axis=1))[:2].tolist()
    for a, b in pairwise(rows):
        as_rows = _value(function, *read_only(array[[a, b]].reshape(2, -1).astype(float)))
        if is_python or math.isnan(as_rows):
            as_given = _value(
                function, *(points[i] if is_python else read_only(array)[i] for i in (a, b))
            )
            if not math.isnan(as_given) and not math.isclose(as_rows, as_given, rel_tol=1e-5):
                return False
    return True


def _value(function: Any, a: Any, b: Any) -> float:
    try:
        with np.errstate(all="ignore"):
            return float(np.asarray(function(copy.copy(a), copy.copy(b))).item())
    except Exception:  # if it takes neither form, the search will report the rows at fault
        return math.nan


def _is_float_or_gap(value: Any) -> bool:
    if isinstance(value, numbers.Integral):
        return abs(int(value)) < EXACT_INTEGERS
    return isinstance(value, numbers.Real) or is_null(value)
