"""Weights of columns, as SciPy's `w`, and the sums that take them.

A formula weighs each term, so that gaps are taken before anything is rounded. Only the bounds
work on scaled points.
"""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from nearfit.core.arrays import Array, Floats, read_only
from nearfit.core.errors import InputError, Name
from nearfit.core.inputs.frames import Names
from nearfit.core.jit.decorators import inline
from nearfit.core.simd import LANES, Lanes, load, select, splat, total, unsigned, widen
from nearfit.neighbours.metrics.base import BaseMetric
from nearfit.neighbours.metrics.formulas import FEW_COLUMNS

ColumnWeights = ArrayLike | Mapping[str, float] | None


class Weighted(BaseMetric):
    """A metric with the option `w`."""

    column_options: ClassVar[tuple[str, ...]] = ("w",)

    def __init__(self, w: ColumnWeights = None) -> None:
        self.w: Any = w

    def for_columns(self, names: Names) -> Self:
        if isinstance(self.w, Mapping) and not names:
            end = " has names, but the points' columns have none; list the weights in their order"
            raise InputError(Name("w"), end)
        return super().for_columns(names)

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
    if np.atleast_1d(values).shape != (dim,):
        end = f" must have a number for each of the {dim} columns; its shape is {values.shape}"
        raise InputError(Name(option), end)
    return read_only(np.array(values, ndmin=1))


def near_one(weights: Floats) -> Floats:
    """Weights of which only the ratios matter, scaled exactly so that the largest is at most 1."""
    return read_only(np.ldexp(weights, -np.frexp(weights.max())[1]))


@cache
def summed(term: Callable[..., Lanes]) -> Callable[..., float]:
    """Σ term(uᵢ, vᵢ, weightᵢ, shared), in the order that `formulas` keeps."""

    @inline
    def over_columns(u: Array, v: Array, dim: int, weights: Floats, shared: Any) -> Any:
        result, done = 0.0, 0
        if dim > FEW_COLUMNS:
            lanes, done = splat(0.0), dim - dim % LANES
            for axis in range(0, done, LANES):
                pair = widen(load(u, axis)), widen(load(v, axis))
                lanes += term(pair[0], pair[1], load(weights, axis), shared)
            result = total(lanes)
        for axis in range(done, dim):
            at = unsigned(axis)
            result += term(widen(u[at]), widen(v[at]), weights[at], shared)
        return result

    return over_columns


@cache
def adding(term: Callable[..., Lanes], shared: Any = 0.0) -> Callable[..., Lanes]:
    """The step of the `Fold` that gives the very sums that `summed` does."""

    @inline
    def step(so_far: Lanes, u: Lanes, v: Lanes, weight: float) -> Lanes:
        return so_far + term(u, v, weight, shared)

    return step


@inline
def weighted_gap(u: Lanes, v: Lanes, weight: Lanes, shared: Any) -> Lanes:
    return weight * abs(u - v)


@inline
def _differing(u: Lanes, v: Lanes, weight: Lanes, shared: Any) -> Lanes:
    return select(u != v, weight, 0.0)


_sum_differing = summed(_differing)


@inline
def weighted_hamming(u: Array, v: Array, dim: int, constants: tuple[Floats, float]) -> Any:
    """The constants are the weights and their sum."""
    return _sum_differing(u, v, dim, constants[0], 0.0) / constants[1]
