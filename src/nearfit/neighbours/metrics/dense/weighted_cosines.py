"""Cosine and correlation with a weight for each column."""

from typing import Any

import numpy as np

from nearfit.core.arrays import Array, Floats
from nearfit.core.jit.decorators import inline, kernel
from nearfit.core.simd import for_kernel, sqrt, widen
from nearfit.neighbours.metrics.formulas import (
    FOLDS,
    adding,
    centred_product,
    cosine,
    one_less_cosine,
    sum_of_products,
    sum_of_values,
    weight_beside_total,
)


@inline
def _weighted_mean(row: Array, dim: int, constants: tuple[Floats, float]) -> Any:
    """The constants are the weights, and their sum if rows are centred or else 0."""
    weights, divisor = constants
    return sum_of_values(row, row, dim, weights, 0.0) / divisor if divisor else 0.0


@inline
def _mean_and_square(row: Array, constants: tuple[Floats, float]) -> tuple[float, float]:
    centre = _weighted_mean(row, row.size, constants)
    return centre, sum_of_products(row, row, row.size, constants[0], (centre, centre))


@inline
def weighted_cosine(u: Array, v: Array, dim: int, constants: tuple[Floats, float]) -> Any:
    (a, u_square), (b, v_square) = _mean_and_square(u, constants), _mean_and_square(v, constants)
    return one_less_cosine(sum_of_products(u, v, dim, constants[0], (a, b)), u_square, v_square)


FOLDS[weighted_cosine] = FOLDS[cosine(True)]._replace(
    step=adding(centred_product, (0.0, 0.0)), weight=weight_beside_total, sizes=_mean_and_square
)


@kernel
def _centre_and_scale(rows: Array, constants: tuple[Floats, float], out: Floats) -> None:
    for i in range(len(rows)):
        centre = _weighted_mean(rows[i], rows.shape[1], constants)
        for axis in range(rows.shape[1]):
            out[i, axis] = (widen(rows[i, axis]) - centre) * sqrt(constants[0][axis])


def weighted_directions(constants: tuple[Floats, float], rows: Array) -> Floats:
    """Rows whose plain cosines are those of `weighted_cosine`."""
    placed = np.empty(rows.shape)
    _centre_and_scale(for_kernel(np.ascontiguousarray(rows)), constants, placed)
    return placed
