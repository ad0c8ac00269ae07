"""Rows of the hat matrix, from the recipes that a fast path leaves."""

from collections.abc import Callable
from functools import cache
from math import comb
from typing import Any

import numpy as np

from nearfit.core.arrays import Floats, Ints
from nearfit.core.jit.decorators import kernel
from nearfit.core.simd import LANES, Lanes, bits, load, select, splat, store
from nearfit.core.simd.tracing import TracedArray, VectorTuple, dot, unrolled
from nearfit.smoothing.local.kernels import Kernel
from nearfit.smoothing.local.layout import HIGH, LOW, RECIPE, ROUNDING_MARGIN, WEIGHT, LocalModel, X
from nearfit.smoothing.local.normal_equations import terms_at


def expand_recipes(
    rows: Floats,
    size: int,
    scales: Floats,
    model: LocalModel,
    targets: Floats,
    edges: Floats,
    results: Floats,
    starts: Ints | None = None,
) -> Floats:
    """For each target, the coefficients of `size` rows: the first, or those from its start on.

    The rows must be padded beyond those. The windows' `edges` are needed with one predictor.
    """
    hat = np.empty(len(targets) * size + LANES)
    fill = _hat_kernel(len(scales), model.degree, model.kernel)
    starts = np.zeros(len(targets), np.int64) if starts is None else starts
    fill(rows, starts, size, scales, targets, edges, results, hat)
    return hat[:-LANES].reshape(len(targets), size)


@unrolled
def _read_recipe(
    predictors: int,
    degree: int,
    scales: TracedArray,
    targets: TracedArray,
    results: TracedArray,
    target: Any,
) -> tuple[VectorTuple, ...]:
    """The target, what its offsets are multiplied by, its own offset, and the polynomial."""
    axes, size = range(predictors), 1 + predictors + comb(predictors + degree, degree)
    per_radius, *rest = (results.at(RECIPE + i, target) for i in range(size))
    z = tuple(targets.at(target, axis) for axis in axes)
    factors = tuple(scales.at(axis) * per_radius for axis in axes)
    return z, factors, tuple(rest[:predictors]), tuple(rest[predictors:])


@unrolled
def _offsets(recipe: tuple[VectorTuple, ...], rows: TracedArray, row: Any) -> VectorTuple:
    """u for a vector of rows, and its squared length."""
    z, factors, *_ = recipe
    u = tuple((rows.load(X + axis, row) - z[axis]) * factors[axis] for axis in range(len(z)))
    return u, dot(u, u)


@unrolled
def _coefficients(
    recipe: tuple[VectorTuple, ...], weighting: Kernel, u: VectorTuple, square: Lanes, weight: Lanes
) -> Lanes:
    *_, offset, polynomial = recipe
    terms = terms_at(tuple(a + b for a, b in zip(u, offset, strict=True)), len(polynomial))
    k = weighting.base(square.sqrt() if len(u) > 1 else abs(u[0]), square) ** weighting.power
    return (weight > 0).select(k * weight * dot(polynomial, terms.values()), 0)


@cache
def _hat_kernel(predictors: int, degree: int, weighting: Kernel) -> Callable[..., None]:
    limit = 1 + ROUNDING_MARGIN * weighting.is_flat

    @kernel
    def fill_hat(
        rows: Floats,
        starts: Ints,
        size: int,
        scales: Floats,
        targets: Floats,
        edges: Floats,
        results: Floats,
        hat: Floats,
    ) -> None:
        """Write one row of L after another. Each last vector spills into the next row's room."""
        for target in range(len(targets)):
            recipe = _read_recipe(predictors, degree, scales, targets, results, target)
            for column in range(0, size, LANES):
                row = starts[target] + column
                (u, square), entries = _offsets(recipe, rows, row), splat(0.0)
                inside, x = square < limit, load(rows, (X, row))
                if predictors == 1:
                    inside = (x >= edges[LOW, target]) & (x <= edges[HIGH, target])
                if bits(inside):
                    weight = select(inside, load(rows, (WEIGHT, row)), 0.0)
                    entries = _coefficients(recipe, weighting, u, square, weight)
                store(hat, target * size + column, entries)

    return fill_hat
