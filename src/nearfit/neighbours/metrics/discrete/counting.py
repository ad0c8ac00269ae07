"""The arithmetic of metrics on bits.

Each is a function of four counts of columns: those set in both rows, in the query alone, in the
point alone, and in neither. The bit filter relies on two properties that all have: a distance never
rises as the point gains a bit of the query's, and never falls as it gains any other.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints, read_only
from nearfit.core.jit.decorators import inline
from nearfit.core.simd import Lanes, popcount, select, widen
from nearfit.neighbours.metrics.formulas import (
    FOLDS,
    Fold,
    Formula,
    add,
    adding,
    summed,
    weight_beside_total,
)

OfCounts = Callable[[Lanes, Lanes, Lanes, Lanes], Lanes]


@inline
def _share(part: Lanes, rest: Lanes) -> Lanes:
    return select(part > 0.0, part / (part + rest), 0.0)


@inline
def hamming(both: Lanes, query_only: Lanes, point_only: Lanes, neither: Lanes) -> Lanes:
    return _share(query_only + point_only, both + neither)


@inline
def jaccard(both: Lanes, query_only: Lanes, point_only: Lanes, neither: Lanes) -> Lanes:
    return _share(query_only + point_only, both)


@inline
def dice(both: Lanes, query_only: Lanes, point_only: Lanes, neither: Lanes) -> Lanes:
    return _share(query_only + point_only, 2.0 * both)


@inline
def sokal_sneath(both: Lanes, query_only: Lanes, point_only: Lanes, neither: Lanes) -> Lanes:
    return _share(2.0 * (query_only + point_only), both)


@inline
def rogers_tanimoto(both: Lanes, query_only: Lanes, point_only: Lanes, neither: Lanes) -> Lanes:
    return _share(2.0 * (query_only + point_only), both + neither)


@inline
def russell_rao(both: Lanes, query_only: Lanes, point_only: Lanes, neither: Lanes) -> Lanes:
    return _share(query_only + point_only + neither, both)


@inline
def yule(both: Lanes, query_only: Lanes, point_only: Lanes, neither: Lanes) -> Lanes:
    return 2.0 * _share(query_only * point_only, both * neither)


def query_rows(words: Ints, other_values: Ints | None = None) -> Ints:
    """What `on_words` takes as queries: their words, then those of their `other_values`.

    Those mark columns that are neither 0 nor 1, which under hamming differ from any point's.
    """
    others = np.zeros_like(words) if other_values is None else other_values
    return read_only(np.hstack([words, others]))


@cache
def on_words(of_counts: OfCounts) -> Formula:
    """The formula for packed rows, whose constant is their number of bits."""

    @inline
    def distance(u: Array, v: Array, words: int, dim: float) -> Any:
        both = query_only = either = 0
        for word in range(words):
            shared = u[word] & v[word] & ~u[words + word]
            both += popcount(shared)
            query_only += popcount(u[word] ^ shared)
            either += popcount(u[word] | v[word])
        point_only = either - both - query_only
        return of_counts(widen(both), widen(query_only), widen(point_only), dim - either)

    return distance


def _weight_where(in_query: bool, in_point: bool) -> Callable[..., float]:
    """The sum of the weights of the columns that are set, or not, in each row as given."""

    @inline
    def term(u: Lanes, v: Lanes, weight: Lanes, shared: Any) -> Lanes:
        query_agrees = u != 0.0 if in_query else u == 0.0
        point_agrees = v != 0.0 if in_point else v == 0.0
        return select(query_agrees & point_agrees, weight, 0.0)

    return summed(term)


_both, _query_only = _weight_where(True, True), _weight_where(True, False)
_point_only, _neither = _weight_where(False, True), _weight_where(False, False)


@cache
def on_weights(of_counts: OfCounts) -> Formula:
    """The formula for rows of numbers, in which each column counts as much as its weight."""

    @inline
    def distance(u: Array, v: Array, dim: int, weights: Floats) -> Any:
        return of_counts(
            _both(u, v, dim, weights, 0.0),
            _query_only(u, v, dim, weights, 0.0),
            _point_only(u, v, dim, weights, 0.0),
            _neither(u, v, dim, weights, 0.0),
        )

    return distance


# Under hamming, rows may hold any numbers, which are compared for equality.


@inline
def _differing(u: Lanes, v: Lanes, weight: Lanes, shared: Any) -> Lanes:
    return select(u != v, weight, 0.0)


_sum_differing = summed(_differing)


@inline
def hamming_of_values(u: Array, v: Array, dim: int, constants: tuple[Floats, float]) -> Any:
    """The constants are the weights and their sum."""
    return _sum_differing(u, v, dim, constants[0], 0.0) / constants[1]


@inline
def _share_of_weight(differing: Lanes, total_weight: Lanes, unused: Lanes) -> Lanes:
    return differing / total_weight


@inline
def _total_weight(row: Array, constants: tuple[Floats, float]) -> tuple[float, float]:
    """It takes the place of a row's squared length, which is how it reaches `finish`."""
    return 0.0, constants[1]


FOLDS[hamming_of_values] = Fold(
    adding(_differing), add, _share_of_weight, True, weight=weight_beside_total, sizes=_total_weight
)
