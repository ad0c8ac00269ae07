"""Arithmetic on pairs (high, low) of float64 whose sum carries about 106 bits.

For compiled code. Every function takes scalars or vectors alike.
"""

from nearfit.core.simd import Lanes
from nearfit.core.simd.lanewise import emit_fma, emit_product_error
from nearfit.core.simd.tracing import for_lanes

Pair = tuple[Lanes, Lanes]


@for_lanes
def two_sum(a: Lanes, b: Lanes) -> Pair:
    """a + b, exactly."""
    high = a + b
    from_b = high - a
    return high, (a - (high - from_b)) + (b - from_b)


@for_lanes
def quick_two_sum(a: Lanes, b: Lanes) -> Pair:
    """a + b, exactly, given that |a| ≥ |b|."""
    high = a + b
    return high, b - (high - a)


@for_lanes
def two_product(a: Lanes, b: Lanes) -> Pair:
    """a·b, exactly."""
    high = a * b
    return high, high.emit(emit_product_error, a, b, high)


@for_lanes
def add(a: Pair, b: Pair) -> Pair:
    high, low = two_sum(a[0], b[0])
    carry, rest = two_sum(a[1], b[1])
    high, low = quick_two_sum(high, low + carry)
    return quick_two_sum(high, low + rest)


@for_lanes
def subtract(a: Pair, b: Pair) -> Pair:
    return add(a, (-b[0], -b[1]))


@for_lanes
def multiply(a: Pair, b: Pair) -> Pair:
    high, low = two_product(a[0], b[0])
    return quick_two_sum(high, low.plus(a[1], b[0]).plus(a[0], b[1]))


@for_lanes
def scale(a: Pair, factor: Lanes) -> Pair:
    """A pair times a plain float."""
    high, low = two_product(a[0], factor)
    return quick_two_sum(high, low.plus(a[1], factor))


@for_lanes
def divide(a: Pair, b: Pair) -> Pair:
    first = a[0] / b[0]
    return quick_two_sum(first, subtract(a, scale(b, first))[0] / b[0])


@for_lanes
def square_root(a: Pair) -> Pair:
    """The root of a positive pair."""
    first = a[0].sqrt()
    rest = first.emit(emit_fma, -first, first, a[0]) + a[1]
    return quick_two_sum(first, rest / (2.0 * first))


@for_lanes
def add_product(total: Pair, a: Pair, b: Pair) -> Pair:
    """total + a·b, with an error relative to the larger of the two rather than to their sum."""
    product, rest = two_product(a[0], b[0])
    rest = rest.plus(a[1], b[0]).plus(a[0], b[1])
    high, low = two_sum(total[0], product)
    return quick_two_sum(high, low + (total[1] + rest))


@for_lanes
def quotient(a: Lanes, b: Lanes) -> Pair:
    """The ratio of two plain floats."""
    high = a / b
    return high, high.emit(emit_fma, -high, b, a) / b
