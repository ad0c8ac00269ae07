"""The pairs that have been made so far."""

from typing import NamedTuple

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints
from nearfit.core.jit.decorators import inline
from nearfit.neighbours.collector.results import EMPTY


class Ledger(NamedTuple):
    """A query's partners come nearest first, so each goes in its next empty slot."""

    distances: Floats  # of shape (queries, k)
    rows: Ints
    filled: Ints  # by query: how many partners it has
    is_free: Array  # by id


def empty_ledger(queries: int, k: int, is_free: Array) -> Ledger:
    slots = np.full((queries, k), np.inf), np.full((queries, k), EMPTY)
    return Ledger(*slots, np.zeros(queries, np.int64), is_free)


@inline
def enter(ledger: Ledger, query: int, distance: float, row: int) -> bool:
    """Make a pair, and say whether the query now has all its partners."""
    slot = ledger.filled[query]
    ledger.distances[query, slot], ledger.rows[query, slot] = distance, row
    ledger.filled[query], ledger.is_free[row] = slot + 1, False
    return bool(slot + 1 == ledger.rows.shape[1])
