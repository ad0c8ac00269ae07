"""The Minkowski family with a weight for each column."""

from functools import cache, partial
from typing import Any

import numpy as np

from nearfit.core.arrays import Array, Floats, read_only
from nearfit.core.errors import InputError, Name
from nearfit.core.jit.decorators import inline
from nearfit.core.simd import Lanes, maximum, select, sqrt
from nearfit.neighbours.metrics.base import BaseMetric, NormBound
from nearfit.neighbours.metrics.checks import Role, refuse_tiny
from nearfit.neighbours.metrics.formulas import (
    FOLDS,
    STEPS,
    TINY,
    Formula,
    accumulated,
    add_square,
    adding,
    euclidean,
    gap_along,
    is_safe,
    summed,
    to_power,
    weighted_gap,
)
from nearfit.neighbours.points.rows import row_blocks

# Those of `formulas.NormConstants`; then the weights, and their roots by which gaps are scaled.
_NormConstants = tuple[float, Floats, float, Floats, Floats]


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
    plain_sum, gap = summed(term), gap_along(periodic)
    is_plain_sum, is_largest = power in (1, 2) and not periodic, power == np.inf

    @inline
    def raised(base: float, exponent: float) -> Any:
        return base if power == 1 else base * base if power == 2 else to_power(base, exponent)

    @inline
    def root(powers: float, exponent: float) -> Any:
        return powers if power == 1 else sqrt(powers) if power == 2 else powers ** (1 / exponent)

    @inline
    def distance(u: Array, v: Array, dim: int, constants: _NormConstants) -> Any:
        exponent, box, _, weights, scales = constants
        if not is_largest:
            powers, is_accurate = 0.0, True
            if is_plain_sum:
                powers = plain_sum(u, v, dim, weights, 0.0)
            else:
                for axis in range(dim):
                    own = raised(abs(gap(u, v, axis, box)), exponent)
                    # A large weight would magnify what a power has lost to underflow.
                    is_accurate &= is_safe(own) | (weights[axis] < 1e20)
                    powers += weights[axis] * own if weights[axis] else 0.0
            if is_accurate and (not is_rooted or is_safe(powers)):
                return root(powers, exponent) if is_rooted else powers
        # For p = inf, or a sum that is out of range: work in units of the largest scaled gap.
        largest, powers = 0.0, 0.0
        for axis in range(dim):
            largest = maximum(largest, scales[axis] * abs(gap(u, v, axis, box)))
        if is_largest or largest == 0:
            return largest
        for axis in range(dim):
            powers += raised(scales[axis] * abs(gap(u, v, axis, box)) / largest, exponent)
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
    variant = power if power in STEPS else 0.0  # all other powers share one compiled formula
    metric.distance = weighted_norm(variant, box is not None, is_rooted)
    metric.largest /= stretch
    metric.triangle_margin *= stretch
    metric.cost = (
        1.3 * metric.cost if variant else 15 + len(weights) * (2 if power in (3, 4) else 15)
    )
    # With u = 2⁻⁵³, rounding 1/p moves a weight's root by up to 745 u. The sum errs by u a column.
    rounding = 1e-15 * (len(weights) + (8 if variant else 100)) * max(1 / power, 1)
    scaled = metric.bound._replace(embedding=partial(np.multiply, scales), rounding=rounding)
    metric.bound = scaled if box is None else NormBound()


def refuse_tiny_scaled(metric: BaseMetric, rows: Array, role: Role) -> None:
    """Refuse points whose embedded lengths, which set the bounds' margins, would underflow."""
    if not role.are_queries and np.abs(metric.bound.embed(rows[:1])).max(initial=0) < TINY:
        sizes = [np.abs(metric.bound.embed(block)).max() for _, block in row_blocks(rows)]
        refuse_tiny(np.array(sizes, ndmin=2), role, f"{metric.name}, once weighted,")
