"""Metrics for counts and shares: braycurtis and jensenshannon."""

import math
from functools import partial
from typing import Any

import numpy as np

from nearfit.core.arrays import Array, Floats
from nearfit.core.errors import InputError, Name
from nearfit.core.jit.decorators import inline
from nearfit.core.simd import (
    LANES,
    Lanes,
    load,
    multiply_add,
    select,
    splat,
    sqrt,
    total,
    unsigned,
    widen,
)
from nearfit.neighbours.metrics.base import BaseMetric, Measure, NormBound, RatioBound
from nearfit.neighbours.metrics.checks import Role, refuse_rows
from nearfit.neighbours.metrics.formulas import (
    FEW_COLUMNS,
    FOLDS,
    Fold,
    add,
    add_square,
    adding,
    sum_of_values,
    summed,
    weight_of_axis,
    weighted_gap,
)
from nearfit.neighbours.metrics.weights import Weighted, near_one
from nearfit.neighbours.points.base import PointSet

_LEAST_TOTAL = 1e-300  # of a row, so that its inverse is finite


@inline
def _weighted_size(u: Lanes, v: Lanes, weight: Lanes, shared: Any) -> Lanes:
    return weight * abs(u + v)


_sum_of_gaps, _sum_of_sizes = summed(weighted_gap), summed(_weighted_size)


@inline
def _ratio(gaps: Lanes, sizes: Lanes, unused: float) -> Lanes:
    return select(gaps > 0.0, gaps / sizes, 0.0)


@inline
def _narrow_braycurtis(u: Array, v: Array, dim: int, weights: Floats) -> Any:
    """The form that has a `Fold`, which can keep a second sum only for few columns."""
    gaps, sizes = _sum_of_gaps(u, v, dim, weights, 0.0), _sum_of_sizes(u, v, dim, weights, 0.0)
    return _ratio(gaps, sizes, 0.0)


@inline
def _wide_braycurtis(u: Array, v: Array, dim: int, weights: Floats) -> Any:
    """Both sums in one pass, since loading takes the time."""
    gaps, sizes, done = splat(0.0), splat(0.0), dim - dim % LANES
    for axis in range(0, done, LANES):
        a, b, weight = load(u, axis), widen(load(v, axis)), load(weights, axis)
        gaps += weighted_gap(a, b, weight, 0.0)
        sizes += _weighted_size(a, b, weight, 0.0)
    top, bottom = total(gaps), total(sizes)
    for axis in range(done, dim):
        top += weighted_gap(u[axis], widen(v[axis]), weights[axis], 0.0)
        bottom += _weighted_size(u[axis], widen(v[axis]), weights[axis], 0.0)
    return _ratio(top, bottom, 0.0)


FOLDS[_narrow_braycurtis] = Fold(
    adding(weighted_gap), add, _ratio, weight=weight_of_axis, second_step=adding(_weighted_size)
)


@inline
def _add_gap_and_size(
    top: Lanes, bottom: Lanes, u: float, v: Lanes, weight: float, cap: float
) -> tuple[Lanes, Lanes]:
    return multiply_add(abs(u - v), weight, top), multiply_add(abs(u + v), weight, bottom)


class BrayCurtis(Weighted):
    """Σ |uᵢ − vᵢ| / Σ |uᵢ + vᵢ|, where 0 / 0 is 0. Its name is "braycurtis".

    Parameters
    ----------
    w : array_like or mapping, optional
        The weight of each column in both sums, in order or by name.

    Examples
    --------
    >>> nf.distances([[1, 1], [3, 3]], [1, 1], nf.metrics.BrayCurtis())
    array([0. , 0.5])
    """

    name = "braycurtis"

    def configure(self, points: PointSet) -> None:
        weights = self.weights(points.dim)
        self.distance = _wide_braycurtis if points.dim > FEW_COLUMNS else _narrow_braycurtis
        self.constants = weights = weights if self.w is None else near_one(weights)
        self.cost *= 2
        ones, caps = np.ones(points.dim), np.full(points.dim, np.inf)
        embedding = None if self.w is None else partial(np.multiply, weights)
        self.ratio_bound = RatioBound(_add_gap_and_size, 1, ones, caps, embedding, is_relative=True)


@inline
def _discrimination(u: Lanes, v: Lanes, weight: Lanes, scales: tuple[float, float]) -> Lanes:
    """A term of the triangular discrimination, Σ (p − q)² / (p + q)."""
    p, q = u * scales[0], v * scales[1]
    return (p - q) * (p - q) / (p + q + 1e-300)


_triangular = summed(_discrimination)


@inline
def _inverse_totals(u: Array, v: Array, dim: int) -> tuple[float, float]:
    return 1 / sum_of_values(u, u, dim, None, 0.0), 1 / sum_of_values(v, v, dim, None, 0.0)


@inline
def _jensenshannon(u: Array, v: Array, dim: int, constants: Any) -> Any:
    scales, twice = _inverse_totals(u, v, dim), 0.0
    for axis in range(dim):
        p, q = u[axis] * scales[0], widen(v[axis]) * scales[1]
        if p == 0 or q == 0:
            twice += (p + q) * math.log(2.0)
        elif abs(p - q) < 0.5 * (p + q):  # the plain terms would cancel
            x = abs(p - q) / (p + q)
            twice += (p + q) * (x * math.atanh(x) + 0.5 * math.log1p(-x * x))
        else:
            twice += p * math.log(2 * p / (p + q)) + q * math.log(2 * q / (p + q))
    return sqrt(twice / 2)


@inline
def _measure(
    queries: Array, query: int, points: Array, row: int, limit: float, constants: Any
) -> Any:
    """The divergence is at least a quarter of the triangular discrimination, which is cheaper."""
    u, v, dim = queries[unsigned(query)], points[unsigned(row)], points.shape[1]
    if limit < np.inf:
        triangular = _triangular(u, v, dim, None, _inverse_totals(u, v, dim))
        if triangular > 4.000001 * limit * limit + 1e-290:
            return np.inf
    return _jensenshannon(u, v, dim, constants)


@inline
def _add_triangular(
    top: Lanes, bottom: Lanes, u: float, v: Lanes, weight: float, cap: float
) -> tuple[Lanes, Lanes]:
    term = (u - v) * (u - v) / (u + v + np.float32(1e-30))
    return top + term, multiply_add(u + v, weight, bottom)


@inline
def _between_roots(distance: float, dim: int, constants: Any) -> float:
    """The most that the roots of two rows' shares can lie apart, at this distance."""
    return distance * 1.6987  # just over √(2 / ln 2)


def _shares(rows: Array) -> Floats:
    return np.asarray(rows / rows.sum(axis=1, keepdims=True, dtype=np.float64))


def _root_shares(rows: Array) -> Floats:
    return np.sqrt(_shares(rows))


class JensenShannon(BaseMetric):
    """The root of the Jensen–Shannon divergence, in nats, of rows that are scaled to sum to 1.

    Its name is "jensenshannon".

    Examples
    --------
    >>> nf.distances([[2, 2], [1, 0]], [0.5, 0.5], nf.metrics.JensenShannon()).round(4)
    array([0.    , 0.4645])
    """

    name = "jensenshannon"

    def configure(self, points: PointSet) -> None:
        dim = points.dim
        self.distance, self.cost, rounding = _jensenshannon, 5 + 5 * self.cost, 1e-15 * (dim + 8)
        self.bound = NormBound(
            add_square, _between_roots, is_loose=True, embedding=_root_shares, rounding=rounding
        )
        # Both rows sum to 1, so with these weights the bottom is 4.
        weights, caps = np.full(dim, 2.0), np.full(dim, np.inf)
        self.ratio_bound = RatioBound(_add_triangular, 2, weights, caps, _shares, is_relative=True)

    @property
    def measure(self) -> Measure:
        return _measure

    def check(self, points: PointSet, role: Role) -> PointSet:
        points = super().check(points, role)
        rows = points.array
        if rows.min(initial=0) < 0:
            row, column = np.argwhere(rows < 0)[0].tolist()
            place = role.place(row, column, points.dim)
            end = "; jensenshannon takes counts or shares"
            raise InputError(Name(role.argument), f" has {rows[row, column]:g}", place, end)
        empty = np.flatnonzero(rows.sum(axis=1, dtype=np.float64) < _LEAST_TOTAL)
        refuse_rows(empty, role, "sums to zero, or nearly, so it has no shares; drop it")
        return points
