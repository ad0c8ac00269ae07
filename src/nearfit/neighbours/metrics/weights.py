"""Weights of columns, as SciPy's `w`.

A formula weighs each term after subtracting, since scaling the points first would round them. Only
the bounds work on scaled points.
"""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from nearfit.core.arrays import Floats, read_only
from nearfit.core.errors import InputError, Name
from nearfit.neighbours.metrics.base import BaseMetric

ColumnWeights = ArrayLike | Mapping[str, float] | None


class Weighted(BaseMetric):
    """A metric with the option `w`."""

    column_options: ClassVar[tuple[str, ...]] = ("w",)

    def __init__(self, w: ColumnWeights = None) -> None:
        self.w: Any = w

    def weights(self, dim: int) -> Floats:
        """`w` once it is matched to the columns and checked, or else ones."""
        if self.w is None:
            return read_only(np.ones(dim))
        weights = per_column(self.w, "w", dim)
        if not ((weights >= 0) & (weights <= 1e300)).all() or not weights.any():
            end = f" must hold finite weights of zero or more, not all zero; it is {weights}"
            raise InputError(Name("w"), end)
        return weights


def per_column(values: Floats, option: str, dim: int) -> Floats:
    """A copy of an option's values, if there is one for each column."""
    if np.atleast_1d(values).shape != (dim,):
        end = f" must have a number for each of the {dim} columns; its shape is {values.shape}"
        raise InputError(Name(option), end)
    return read_only(np.array(values, ndmin=1))


def near_one(weights: Floats) -> Floats:
    """Weights scaled by a power of two to at most 1, for where only their ratios matter."""
    return read_only(np.ldexp(weights, -np.frexp(weights.max())[1]))
