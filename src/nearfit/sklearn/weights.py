"""How much each neighbour counts."""

from collections.abc import Callable
from typing import Any

import numpy as np

from nearfit.core.arrays import Floats, Ints
from nearfit.core.errors import InputError, Name, Row
from nearfit.core.inputs.convert import as_floats

WeightRule = str | Callable[[Any], Any] | None
"""An estimator's parameter `weights`."""


def weigh(rule: WeightRule, distances: Floats) -> Floats | None:
    """A weight for each distance, or None if they all count the same."""
    if callable(rule):
        return _read_weights(rule(distances), distances.shape)
    if rule != "distance":
        return None
    if (least := distances.min(initial=0)) < 0:
        raise InputError(
            Name("weights", "weights='distance'"),
            f" cannot weigh a distance of {least:g}; pass a function",
        )
    with np.errstate(divide="ignore", over="ignore"):
        return 1 / distances


def _read_weights(given: Any, shape: tuple[int, ...]) -> Floats | None:
    if given is None:  # which scikit-learn takes for equal weights
        return None
    weights = as_floats(given, "weights")
    try:
        return np.broadcast_to(weights, shape)
    except ValueError:
        fault = (
            f" gave the shape {weights.shape} for distances of {shape}; give one weight for each"
        )
        raise InputError("the function ", Name("weights"), fault) from None


def without_infinities(weights: Floats, counts: Ints | None = None) -> Floats:
    """If some neighbours of a query weigh infinitely much, give those 1 and its others 0.

    `weights` has a row for each query, or with `counts` it is flat, one query after another.
    """
    if weights.max(initial=0) < np.inf:
        return weights
    is_infinite = weights == np.inf
    if counts is None:
        return np.where(is_infinite.any(axis=1, keepdims=True), is_infinite, weights)
    queries = np.repeat(np.arange(len(counts)), counts)
    return np.where(np.isin(queries, queries[is_infinite]), is_infinite, weights)


def refuse_bad_totals(totals: Floats) -> None:
    """Refuse a query whose weights add up to 0 or to no finite number, and so give no mean."""
    for query in np.flatnonzero(~np.isfinite(totals) | (totals == 0))[:1]:
        raise InputError(
            "the ",
            Name("weights"),
            " of the neighbours of query ",
            Row(int(query)),
            f" add up to {totals[query]:g}; "
            "make the weights function give numbers that are not all zero",
        )
