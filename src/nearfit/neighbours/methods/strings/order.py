"""What both searches of strings gain by keeping them in order of row."""

from typing import Any

from nearfit.core.jit.decorators import inline
from nearfit.core.simd import unsigned
from nearfit.neighbours.collector.result_set import Collector


@inline
def last_unwanted(collector: Collector, query: int) -> Any:
    """The row up to which a query for pairs may skip all, or else -1."""
    constraints = collector.constraints
    # A row that stands for its later copies is wanted for their sake.
    skips = constraints.later_only and not collector.next_duplicate.size
    return constraints.own_rows[unsigned(query)] if skips else -1
