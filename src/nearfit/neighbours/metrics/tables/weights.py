"""Weights of columns, as SciPy's `w`, and the formulas that take them.

A formula weighs each term, so that gaps are taken before anything is rounded. Only the bounds
work on scaled points.
"""

from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from nearfit.core.arrays import Array, Floats, read_only
from nearfit.core.errors import InputError, Name
from nearfit.core.inputs.frames import Names
from nearfit.core.jit.decorators import inline, kernel
from nearfit.core.simd import (
    LANES,
    Lanes,
    for_kernel,
    load,
    maximum,
    select,
    splat,
    sqrt,
    total,
    unsigned,
    widen,
)
from nearfit.neighbours.metrics.base import TINY, BaseMetric, NormBound, Role, refuse_tiny
from nearfit.neighbours.metrics.formulas import (
    FEW_COLUMNS,
    FOLDS,
    Formula,
    accumulated,
    add_square,
    cosine,
    euclidean,
    is_safe,
    wrapped,
)
from nearfit.neighbours.points.rows import row_blocks

ColumnWeights = ArrayLike | Mapping[str, float] | None
# Those of `formulas.NormConstants`; then the weights, and their roots by which gaps are scaled.
_NormConstants = tuple[float, Floats, float, Floats, Floats]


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
def _weighted_square(u: Lanes, v: Lanes, weight: Lanes, shared: Any) -> Lanes:
    return weight * (u - v) * (u - v)


@inline
def _weight_in_norm(constants: _NormConstants, axis: int) -> Any:
    return constants[3][axis]


@inline
def _sum_if_safe(powers: Lanes, u_square: Lanes, v_square: Lanes) -> Lanes:
    return select(is_safe(powers), powers, np.nan)


@cache
def weighted_norm(power: float, periodic: bool, is_rooted: bool = True) -> Formula:
    """(Σ wᵢ |uᵢ − vᵢ|ᵖ)^(1/p). A `power` other than 1, 2 or inf is read from the constants."""
    term = weighted_gap if power == 1 else _weighted_square
    plain_sum = summed(term)
    is_plain_sum, is_largest = power in (1, 2) and not periodic, power == np.inf

    @inline
    def gap(u: Array, v: Array, axis: int, box: Floats) -> Any:
        difference = u[axis] - widen(v[axis])
        return wrapped(difference, box[axis]) if periodic else abs(difference)

    @inline
    def raised(base: float, exponent: float) -> Any:
        return base if power == 1 else base * base if power == 2 else base**exponent

    @inline
    def root(powers: float, exponent: float) -> Any:
        return powers if power == 1 else sqrt(powers) if power == 2 else powers ** (1 / exponent)

    @inline
    def distance(u: Array, v: Array, dim: int, constants: _NormConstants) -> Any:
        exponent, box, _, weights, scales = constants
        if not is_largest:
            powers, is_held = 0.0, True
            if is_plain_sum:
                powers = plain_sum(u, v, dim, weights, 0.0)
            else:
                for axis in range(dim):
                    own = raised(gap(u, v, axis, box), exponent)
                    # A large weight would magnify what a power has lost to underflow.
                    is_held &= is_safe(own) | (weights[axis] < 1e20)
                    powers += weights[axis] * own if weights[axis] else 0.0
            if is_held and (not is_rooted or is_safe(powers)):
                return root(powers, exponent) if is_rooted else powers
        largest, powers = 0.0, 0.0
        for axis in range(dim):
            largest = maximum(largest, scales[axis] * gap(u, v, axis, box))
        if is_largest or largest == 0:
            return largest
        for axis in range(dim):
            powers += raised(scales[axis] * gap(u, v, axis, box) / largest, exponent)
        return root(powers, exponent) * largest if is_rooted else powers * largest * largest

    if is_plain_sum:
        plain = FOLDS[euclidean(False) if is_rooted else accumulated(add_square, False)]
        finish = _sum_if_safe if power == 1 else plain.finish
        rescue = distance if is_rooted else None
        FOLDS[distance] = plain._replace(
            step=adding(term), finish=finish, rescue=rescue, weight=_weight_in_norm
        )
    return distance


def weigh_norm(metric: BaseMetric, weights: Floats, is_rooted: bool = True) -> None:
    """Give weights to a metric that has been configured as a plain norm."""
    power, box = metric.constants[0], metric.bound.box
    with np.errstate(over="ignore"):
        scales = np.where(weights > 0, weights ** (1 / power), 0.0)
    if not 1e-150 <= scales.max() <= 1e150:
        raise InputError(Name("w"), f" is too far from 1 for {metric.name}; scale it")
    stretch = max(float(scales.max()), 1.0)
    metric.constants = *metric.constants, weights, read_only(scales)
    variant = power if power in (1, 2, np.inf) else 0.0
    metric.distance = weighted_norm(variant, box is not None, is_rooted)
    metric.largest /= stretch
    metric.triangle_margin *= stretch
    metric.cost = 1.3 * metric.cost if variant else 15 + 15 * len(weights)
    # The root of a weight errs by up to 745 u through its exponent, and the sum by D u.
    rounding = 1e-15 * (len(weights) + (8 if variant else 100)) * max(1 / power, 1)
    scaled = metric.bound._replace(embedding=partial(np.multiply, scales), rounding=rounding)
    metric.bound = scaled if box is None else NormBound()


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


def refuse_tiny_scaled(metric: BaseMetric, rows: Array, role: Role) -> None:
    """Refuse points whose embedded lengths, which set the bounds' margins, would underflow."""
    if not role.are_queries and np.abs(metric.bound.embed(rows[:1])).max(initial=0) < TINY:
        sizes = [np.abs(metric.bound.embed(block)).max() for _, block in row_blocks(rows)]
        refuse_tiny(np.array(sizes, ndmin=2), role, f"{metric.name}, once weighted,")


@inline
def _differing(u: Lanes, v: Lanes, weight: Lanes, shared: Any) -> Lanes:
    return select(u != v, weight, 0.0)


_sum_differing = summed(_differing)


@inline
def weighted_hamming(u: Array, v: Array, dim: int, constants: tuple[Floats, float]) -> Any:
    """The constants are the weights and their sum."""
    return _sum_differing(u, v, dim, constants[0], 0.0) / constants[1]
