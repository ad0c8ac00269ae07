"""The arithmetic that families of metrics share.

A formula is `distance(u, v, dim, constants)` for a query `u` and a point `v`, in float64 and with a
fixed order of operations. Up to FEW_COLUMNS coordinates are summed one after another; longer rows
are contiguous, and summed by vectors.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from nearfit.core.arrays import Array, Floats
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
    widen,
)

FEW_COLUMNS = 16
"""Up to this width a tree works in the points' own coordinates, and a row may be strided."""

Formula = Callable[[Array, Array, int, Any], float]
# The power, the sides of the periodic box, and the largest ratio of the bound's norm to this.
NormConstants = tuple[float, Floats, float]

SAFE_SUMS = 1e-280, 1e300  # a sum of powers in this range lost nothing to underflow or overflow


class Fold(NamedTuple):
    """The parts of a formula that folds a term for each axis, by which many pairs go at once."""

    step: Callable[..., Lanes]  # of the result so far, two coordinates, and any weight
    merge: Callable[[Lanes, Lanes], Lanes]  # of two partial results
    finish: Callable[[Lanes, Lanes, Lanes], Lanes]  # of the result, and two squared lengths
    needs_lengths: bool = False
    is_centred: bool = False  # whether each row is first taken from its mean
    rescue: Formula | None = None  # gives the distance where `finish` gives NaN
    weight: Callable[[Any, int], float] | None = None  # of an axis, from the constants
    sizes: Callable[[Array, Any], tuple[float, float]] | None = None  # a weighted mean and square
    second_step: Callable[..., Lanes] | None = None
    """For few columns: that of another sum, which `finish` gets in place of the first length."""


FOLDS: dict[Formula, Fold] = {}
"""The parts of those formulas that have them."""


@inline
def _add(a: Lanes, b: Lanes) -> Lanes:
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


DEGREES = {add_square: 2, add_cube: 3, add_fourth_power: 4}
"""The power of the norm that a step sums up, where that is not 1."""


@inline
def add_absolute(so_far: Lanes, gap: Lanes) -> Lanes:
    return so_far + abs(gap)


@inline
def keep_largest(so_far: Lanes, gap: Lanes) -> Lanes:
    return maximum(so_far, abs(gap))


@inline
def wrapped(gap: Lanes, side: Lanes) -> Lanes:
    """The shorter way between two coordinates in a periodic box."""
    return minimum(abs(gap), side - abs(gap))


@cache
def _gap(periodic: bool) -> Callable[..., float]:
    @inline
    def gap(u: Array, v: Array, axis: int, box: Floats) -> Any:
        difference = u[axis] - widen(v[axis])
        return wrapped(difference, box[axis]) if periodic else difference

    return gap


@cache
def accumulated(step: Callable[[Lanes, Lanes], Lanes], periodic: bool) -> Formula:
    """Fold `step` over the gaps along all axes: sqeuclidean, manhattan or chebyshev."""
    gap, is_sum = _gap(periodic), step is not keep_largest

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
        FOLDS[distance] = Fold(step_between, _add if is_sum else keep_largest, _unchanged)
    return distance


@inline
def is_safe(powers: Lanes) -> Lanes:
    return (powers > SAFE_SUMS[0]) & (powers < SAFE_SUMS[1])


@inline
def _root_if_safe(squares: Lanes, u_square: Lanes, v_square: Lanes) -> Lanes:
    return select(is_safe(squares), sqrt(squares), math.nan)


@cache
def euclidean(periodic: bool) -> Formula:
    gap, squared = _gap(periodic), accumulated(add_square, periodic)

    @inline
    def distance(u: Array, v: Array, dim: int, constants: NormConstants) -> Any:
        squares = squared(u, v, dim, constants)
        if is_safe(squares):
            return sqrt(squares)
        scale = 2.0**600 if squares < 1.0 else 2.0**-600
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
    gap, largest_gap = _gap(periodic), accumulated(keep_largest, periodic)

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


@inline
def _add_product(so_far: Lanes, u: Lanes, v: Lanes) -> Lanes:
    return so_far + u * v


@inline
def _dot(u: Array, u_mean: float, v: Array, v_mean: float, dim: int) -> Any:
    result, done = 0.0, 0
    if dim > FEW_COLUMNS:
        lanes, done = splat(0.0), dim - dim % LANES
        for axis in range(0, done, LANES):
            lanes = _add_product(
                lanes, widen(load(u, axis)) - u_mean, widen(load(v, axis)) - v_mean
            )
        result = total(lanes)
    for axis in range(done, dim):
        result = _add_product(result, widen(u[axis]) - u_mean, widen(v[axis]) - v_mean)
    return result


@inline
def mean(v: Array, dim: int) -> Any:
    result, done = 0.0, 0
    if dim > FEW_COLUMNS:
        lanes, done = splat(0.0), dim - dim % LANES
        for axis in range(0, done, LANES):
            lanes += widen(load(v, axis))
        result = total(lanes)
    for axis in range(done, dim):
        result += widen(v[axis])
    return result / dim


@inline
def squared_length(v: Array, centre: float, dim: int) -> Any:
    return _dot(v, centre, v, centre, dim)


@inline
def _negated(product: Lanes, u_square: Lanes, v_square: Lanes) -> Lanes:
    return 0.0 - product


@inline
def inner_product(u: Array, v: Array, dim: int, constants: Any) -> Any:
    return _negated(_dot(u, 0.0, v, 0.0, dim), 0.0, 0.0)


FOLDS[inner_product] = Fold(_add_product, _add, _negated)


@inline
def _one_less_cosine(product: Lanes, u_square: Lanes, v_square: Lanes) -> Lanes:
    return minimum(maximum(1.0 - product / sqrt(u_square * v_square), 0.0), 2.0)


@cache
def cosine(centred: bool) -> Formula:
    """The cosine distance or, of rows centred on their means, the correlation distance."""

    @inline
    def distance(u: Array, v: Array, dim: int, constants: Any) -> Any:
        u_mean, v_mean = (mean(u, dim), mean(v, dim)) if centred else (0.0, 0.0)
        u_square, v_square = squared_length(u, u_mean, dim), squared_length(v, v_mean, dim)
        return _one_less_cosine(_dot(u, u_mean, v, v_mean, dim), u_square, v_square)

    FOLDS[distance] = Fold(_add_product, _add, _one_less_cosine, True, centred)
    return distance


@inline
def mahalanobis(u: Array, v: Array, dim: int, inverse_covariance: Floats) -> Any:
    whole = dim - dim % LANES if dim > FEW_COLUMNS else 0
    scale = 1.0
    while True:
        squares = 0.0
        for i in range(dim):
            weights, lanes = inverse_covariance[i], splat(0.0)
            for j in range(0, whole, LANES):
                lanes += load(weights, j) * ((load(u, j) - widen(load(v, j))) * scale)
            weighted = total(lanes)
            for j in range(whole, dim):
                weighted += weights[j] * ((u[j] - widen(v[j])) * scale)
            squares += weighted * ((u[i] - widen(v[i])) * scale)
        if squares > SAFE_SUMS[0] or scale > 1.0:
            return sqrt(squares) / scale if squares > 0.0 else 0.0
        scale = 2.0**480


@inline
def on_sphere(u: Array, v: Array, dim: int, constants: tuple[float, float]) -> Any:
    """The great-circle distance, accurate for close and for opposite points alike."""
    full_turn, radius = constants
    to_radians = 2.0 * math.pi / full_turn
    latitude, east = widen(v[0]), abs(u[1] - widen(v[1]))
    while east > full_turn / 2:
        east = abs(east - full_turn)
    # As sines of the angle from the pole, these are exactly zero there.
    narrowing = math.sin((full_turn / 4 - abs(u[0])) * to_radians) * math.sin(
        (full_turn / 4 - abs(latitude)) * to_radians
    )
    near = math.sin(abs(u[0] - latitude) * to_radians / 2) ** 2
    near += narrowing * math.sin(east * to_radians / 2) ** 2
    if near <= 0.5:
        return 2.0 * radius * math.asin(sqrt(maximum(near, 0.0)))
    far = math.sin(abs(u[0] + latitude) * to_radians / 2) ** 2
    far += narrowing * math.sin((full_turn / 2 - east) * to_radians / 2) ** 2
    return 2.0 * radius * math.acos(sqrt(maximum(far, 0.0)))


@inline
def hamming(u: Array, v: Array, dim: int, constants: Any) -> Any:
    differing = 0
    for axis in range(dim):
        differing += u[axis] != widen(v[axis])
    return differing / dim
