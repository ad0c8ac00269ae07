"""How much each neighbour counts."""

import numpy as np

from nearfit.core.arrays import Floats, Ints
from nearfit.core.errors import InputError, Name, Row


def inverses(distances: Floats) -> Floats:
    if (least := distances.min(initial=0)) < 0:
        raise InputError(
            Name("weights", "weights='distance'"),
            f" cannot weigh a distance of {least:g}; pass a function",
        )
    with np.errstate(divide="ignore", over="ignore"):
        return 1 / distances


def without_infinities(weights: Floats, counts: Ints | None = None) -> Floats:
    """Let those neighbours of a query whose weights are infinite, if any, share all of its weight.

    A query's weights are a row, or else a run of as many as its count.
    """
    if weights.max(initial=0) < np.inf:
        return weights
    is_infinite = weights == np.inf
    if counts is None:
        return np.where(is_infinite.any(axis=1, keepdims=True), is_infinite, weights)
    queries = np.repeat(np.arange(len(counts)), counts)
    return np.where(np.isin(queries, queries[is_infinite]), is_infinite, weights)


def refuse_bad_totals(totals: Floats) -> None:
    """Refuse a function's weights, by their total for each query, if they give no mean."""
    for query in np.flatnonzero(~np.isfinite(totals) | (totals == 0))[:1]:
        raise InputError(
            "the ",
            Name("weights"),
            " of the neighbours of query ",
            Row(int(query)),
            f" add up to {totals[query]:g}; "
            "make the weights function give numbers that are not all zero",
        )
