"""Cosine and correlation with a weight for each column."""

from typing import Any

import numpy as np

from nearfit.core.arrays import Array, Floats
from nearfit.core.jit.decorators import inline, kernel
from nearfit.core.simd import Lanes, for_kernel, sqrt, widen
from nearfit.neighbours.metrics.formulas import FOLDS, cosine
from nearfit.neighbours.metrics.tables.weights import adding, summed


@inline
def _weighted_value(u: Lanes, v: Lanes, weight: Lanes, shared: Any) -> Lanes:
    return weight * u


@inline
def _weighted_product(u: Lanes, v: Lanes, weight: Lanes, means: tuple[float, float]) -> Lanes:
    return weight * (u - means[0]) * (v - means[1])


_sum_of_values, _sum_of_products = summed(_weighted_value), summed(_weighted_product)


@inline
def weighted_mean(row: Array, dim: int, constants: tuple[Floats, float]) -> Any:
    """The constants are the weights, and their sum if rows are centred or else 0."""
    weights, divisor = constants
    return _sum_of_values(row, row, dim, weights, 0.0) / divisor if divisor else 0.0


@inline
def _mean_and_square(row: Array, constants: tuple[Floats, float]) -> tuple[float, float]:
    centre = weighted_mean(row, row.size, constants)
    return centre, _sum_of_products(row, row, row.size, constants[0], (centre, centre))


@inline
def _weight_in_cosine(constants: tuple[Floats, float], axis: int) -> Any:
    return constants[0][axis]


_one_less_cosine = FOLDS[cosine(True)].finish


@inline
def weighted_cosine(u: Array, v: Array, dim: int, constants: tuple[Floats, float]) -> Any:
    (a, u_square), (b, v_square) = _mean_and_square(u, constants), _mean_and_square(v, constants)
    return _one_less_cosine(_sum_of_products(u, v, dim, constants[0], (a, b)), u_square, v_square)


FOLDS[weighted_cosine] = FOLDS[cosine(True)]._replace(
    step=adding(_weighted_product, (0.0, 0.0)), weight=_weight_in_cosine, sizes=_mean_and_square
)


@kernel
def _place(rows: Array, constants: tuple[Floats, float], out: Floats) -> None:
    for i in range(len(rows)):
        centre = weighted_mean(rows[i], rows.shape[1], constants)
        for axis in range(rows.shape[1]):
            out[i, axis] = (widen(rows[i, axis]) - centre) * sqrt(constants[0][axis])


def weighted_directions(constants: tuple[Floats, float], rows: Array) -> Floats:
    """Rows whose plain cosines are those of `weighted_cosine`."""
    placed = np.empty(rows.shape)
    _place(for_kernel(np.ascontiguousarray(rows)), constants, placed)
    return placed
