"""What a search of strings can rule out by their rows."""

from typing import Any

import numpy as np

from nearfit.core.jit.decorators import inline
from nearfit.core.simd import Lanes, bits, convert, unsigned
from nearfit.neighbours.collector.result_set import Collector, worst
from nearfit.neighbours.collector.sort import precedes


@inline
def last_unwanted(collector: Collector, query: int) -> Any:
    """The row up to which a query for pairs may skip all, or else -1."""
    constraints = collector.constraints
    # A row that stands for its later copies is wanted for their sake.
    skips = constraints.later_only and not collector.next_duplicate.size
    return constraints.own_rows[unsigned(query)] if skips else -1


@inline
def could_be_kept(collector: Collector, bounds: Lanes, rows: Lanes) -> Any:
    """A bit for each lane that the query in slot 0 might keep. Rows rule out most ties."""
    last_row = collector.rows[unsigned(collector.last)]
    return bits(precedes(bounds, convert(rows, np.int64), worst(collector, 0), last_row))
