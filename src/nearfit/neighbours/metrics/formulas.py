"""The arithmetic that families of metrics share.

A formula is `distance(u, v, dim, constants)` for a query `u` and a point `v`, in float64 and with a
fixed order of operations. Up to FEW_COLUMNS coordinates are summed one after another; longer rows
are contiguous, and summed by vectors.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from nearfit.core.arrays import Array, Floats, read_only
from nearfit.core.jit.decorators import inline
from nearfit.core.simd import (
    LANES,
    Lanes,
    highest,
    load,
    maximum,
    minimum,
    select,
    splat,
    sqrt,
    total,
    unsigned,
    widen,
)

FEW_COLUMNS = 16
"""Up to this width a tree works in the points' own coordinates, and a row may be strided."""

Formula = Callable[[Array, Array, int, Any], float]

NormConstants = tuple[float, Floats, float]
"""The power p, the sides of the periodic box, and the largest ratio of the bound's norm to this."""

NO_BOX = read_only(np.empty(0))

SAFE_SUMS = 1e-280, 1e300
"""A sum of powers in this range lost nothing to underflow or overflow."""

RESCALE = 2.0**600
"""Outside that range, gaps are multiplied or divided by this, which is exact, and summed again."""

TINY = 1e-140
"""The square of a smaller number comes too near underflow to keep its digits in a sum."""


class Fold(NamedTuple):
    """A formula taken apart, so that `methods.pairwise` can measure many pairs at once."""

    step: Callable[..., Lanes]
    """`step(so_far, u, v)` takes in one axis. If there is a `weight`, it gets that too."""
    merge: Callable[[Lanes, Lanes], Lanes]
    """Combines two partial results."""
    finish: Callable[[Lanes, Lanes, Lanes], Lanes]
    """`finish(folded, u_square, v_square)`: the distance. The squares are those of the lengths."""
    needs_lengths: bool = False
    is_centred: bool = False
    """Whether each row's mean is subtracted first."""
    rescue: Formula | None = None
    """Gives the distance where `finish` gives NaN."""
    weight: Callable[[Any, int], float] | None = None
    """`weight(constants, axis)`."""
    sizes: Callable[[Array, Any], tuple[float, float]] | None = None
    """`sizes(row, constants)`: the mean and the squared length, where those are weighted."""
    second_step: Callable[..., Lanes] | None = None
    """The step of a second sum, which `finish` gets as `u_square`. Only for few columns."""


FOLDS: dict[Formula, Fold] = {}
"""The parts of those formulas that have them."""


@inline
def add(a: Lanes, b: Lanes) -> Lanes:
    return a + b


@inline
def _unchanged(folded: Lanes, u_square: Lanes, v_square: Lanes) -> Lanes:
    return folded


@inline
def add_square(so_far: Lanes, gap: Lanes) -> Lanes:
    return so_far + gap * gap


@inline
def add_cube(so_far: Lanes, gap: Lanes) -> Lanes:
    return so_far + gap * gap * abs(gap)


@inline
def add_fourth_power(so_far: Lanes, gap: Lanes) -> Lanes:
    return add_square(so_far, gap * gap)


@inline
def add_absolute(so_far: Lanes, gap: Lanes) -> Lanes:
    return so_far + abs(gap)


@inline
def keep_largest(so_far: Lanes, gap: Lanes) -> Lanes:
    return maximum(so_far, abs(gap))


STEPS = {1.0: add_absolute, 2.0: add_square, math.inf: keep_largest}
"""By p, the steps of the three common norms."""

DEGREES = {add_square: 2, add_cube: 3, add_fourth_power: 4}
"""By step, the power to which it raises a gap, where that is not 1."""


@inline
def wrapped(gap: Lanes, side: Lanes) -> Lanes:
    """The shorter way between two coordinates in a periodic box."""
    return minimum(abs(gap), side - abs(gap))


@cache
def gap_along(periodic: bool) -> Callable[..., float]:
    """The function that gives the difference along one axis, which may be negative."""

    @inline
    def gap(u: Array, v: Array, axis: int, box: Floats) -> Any:
        difference = u[axis] - widen(v[axis])
        return wrapped(difference, box[axis]) if periodic else difference

    return gap


@cache
def accumulated(step: Callable[[Lanes, Lanes], Lanes], periodic: bool) -> Formula:
    """Fold `step` over the gaps along all axes: sqeuclidean, manhattan or chebyshev."""
    gap, is_sum = gap_along(periodic), step is not keep_largest

    @inline
    def distance(u: Array, v: Array, dim: int, constants: NormConstants) -> Any:
        box, result, done = constants[1], 0.0, 0
        if dim > FEW_COLUMNS:
            lanes, done = splat(0.0), dim - dim % LANES
            for axis in range(0, done, LANES):
                gaps = load(u, axis) - widen(load(v, axis))
                lanes = step(lanes, wrapped(gaps, load(box, axis)) if periodic else gaps)
            result = total(lanes) if is_sum else highest(lanes)
        for axis in range(done, dim):
            result = step(result, gap(u, v, axis, box))
        return result

    @inline
    def step_between(so_far: Lanes, u: Lanes, v: Lanes) -> Lanes:
        return step(so_far, u - v)

    if not periodic:
        FOLDS[distance] = Fold(step_between, add if is_sum else keep_largest, _unchanged)
    return distance


@inline
def is_safe(powers: Lanes) -> Lanes:
    return (powers > SAFE_SUMS[0]) & (powers < SAFE_SUMS[1])


@inline
def _root_if_safe(squares: Lanes, u_square: Lanes, v_square: Lanes) -> Lanes:
    return select(is_safe(squares), sqrt(squares), math.nan)


@cache
def euclidean(periodic: bool) -> Formula:
    gap, squared = gap_along(periodic), accumulated(add_square, periodic)

    @inline
    def distance(u: Array, v: Array, dim: int, constants: NormConstants) -> Any:
        squares = squared(u, v, dim, constants)
        if is_safe(squares):
            return sqrt(squares)
        scale = RESCALE if squares < 1.0 else 1 / RESCALE
        squares = 0.0
        for axis in range(dim):
            squares = add_square(squares, gap(u, v, axis, constants[1]) * scale)
        return sqrt(squares) / scale

    if not periodic:
        FOLDS[distance] = FOLDS[squared]._replace(finish=_root_if_safe, rescue=distance)
    return distance


@inline
def to_power(base: float, power: float) -> Any:
    if power == 3.0:
        return base * base * base
    return (base * base) * (base * base) if power == 4.0 else base**power


@cache
def minkowski(periodic: bool) -> Formula:
    """Where the sum of powers is out of range, it is taken again in units of the largest gap."""
    gap, largest_gap = gap_along(periodic), accumulated(keep_largest, periodic)

    @inline
    def distance(u: Array, v: Array, dim: int, constants: NormConstants) -> Any:
        power, box = constants[0], constants[1]
        unit = 1.0
        for _ in range(2):
            powers = 0.0
            for axis in range(dim):
                powers += to_power(abs(gap(u, v, axis, box)) / unit, power)
            if is_safe(powers):
                return powers ** (1.0 / power) * unit
            unit = largest_gap(u, v, dim, constants)
            if unit == 0.0:
                break
        return 0.0

    return distance


@cache
def summed(term: Callable[..., Lanes]) -> Callable[..., float]:
    """The function that gives Σ term(uᵢ, vᵢ, weightᵢ, shared). Weights of None are ones."""

    @inline
    def over_columns(u: Array, v: Array, dim: int, weights: Floats | None, shared: Any) -> Any:
        result, done = 0.0, 0
        if dim > FEW_COLUMNS:
            lanes, done = splat(0.0), dim - dim % LANES
            for axis in range(0, done, LANES):
                some_weights = splat(1.0) if weights is None else load(weights, axis)
                lanes += term(widen(load(u, axis)), widen(load(v, axis)), some_weights, shared)
            result = total(lanes)
        for axis in range(done, dim):
            at = unsigned(axis)
            weight = 1.0 if weights is None else weights[at]
            result += term(widen(u[at]), widen(v[at]), weight, shared)
        return result

    return over_columns


@cache
def adding(term: Callable[..., Lanes], shared: Any = 0.0) -> Callable[..., Lanes]:
    """The step of a weighted `Fold` that gives the same sums as `summed(term)`, bit for bit."""

    @inline
    def step(so_far: Lanes, u: Lanes, v: Lanes, weight: float) -> Lanes:
        return so_far + term(u, v, weight, shared)

    return step


@inline
def weight_of_axis(weights: Floats, axis: int) -> Any:
    return weights[axis]


@inline
def weight_beside_total(constants: tuple[Floats, float], axis: int) -> Any:
    return constants[0][axis]


@cache
def sum_formula(term: Callable[..., Lanes]) -> Formula:
    """The distance Σ term(uᵢ, vᵢ, weightᵢ, 0), with its `Fold`. Its constants are the weights."""
    over_columns = summed(term)

    @inline
    def distance(u: Array, v: Array, dim: int, weights: Floats) -> Any:
        return over_columns(u, v, dim, weights, 0.0)

    FOLDS[distance] = Fold(adding(term), add, _unchanged, weight=weight_of_axis)
    return distance


@inline
def weighted_gap(u: Lanes, v: Lanes, weight: Lanes, shared: Any) -> Lanes:
    return weight * abs(u - v)


@inline
def _add_product(so_far: Lanes, u: Lanes, v: Lanes) -> Lanes:
    return so_far + u * v


@inline
def _value(u: Lanes, v: Lanes, weight: Lanes, shared: Any) -> Lanes:
    return weight * u


@inline
def centred_product(u: Lanes, v: Lanes, weight: Lanes, means: tuple[float, float]) -> Lanes:
    return weight * (u - means[0]) * (v - means[1])


sum_of_values, sum_of_products = summed(_value), summed(centred_product)


@inline
def mean(v: Array, dim: int) -> Any:
    return sum_of_values(v, v, dim, None, 0.0) / dim


@inline
def squared_length(v: Array, centre: float, dim: int) -> Any:
    return sum_of_products(v, v, dim, None, (centre, centre))


@inline
def _negated(product: Lanes, u_square: Lanes, v_square: Lanes) -> Lanes:
    return 0.0 - product


@inline
def inner_product(u: Array, v: Array, dim: int, constants: Any) -> Any:
    return _negated(sum_of_products(u, v, dim, None, (0.0, 0.0)), 0.0, 0.0)


FOLDS[inner_product] = Fold(_add_product, add, _negated)


@inline
def one_less_cosine(product: Lanes, u_square: Lanes, v_square: Lanes) -> Lanes:
    return minimum(maximum(1.0 - product / sqrt(u_square * v_square), 0.0), 2.0)


@cache
def cosine(centred: bool) -> Formula:
    """The cosine distance or, of rows centred on their means, the correlation distance."""

    @inline
    def distance(u: Array, v: Array, dim: int, constants: Any) -> Any:
        u_mean, v_mean = (mean(u, dim), mean(v, dim)) if centred else (0.0, 0.0)
        u_square, v_square = squared_length(u, u_mean, dim), squared_length(v, v_mean, dim)
        product = sum_of_products(u, v, dim, None, (u_mean, v_mean))
        return one_less_cosine(product, u_square, v_square)

    FOLDS[distance] = Fold(
        _add_product, add, one_less_cosine, needs_lengths=True, is_centred=centred
    )
    return distance
