"""Making `Constraints`, and narrowing them to some of the queries or some of the rows."""

from typing import Any

import numpy as np

from nearfit.core.arrays import Array, Ints, read_only
from nearfit.neighbours.collector.result_set import Constraints

_NO_INTS = read_only(np.empty(0, np.int64))
UNCONSTRAINED = Constraints(
    limits=read_only(np.array([np.inf])),
    own_rows=_NO_INTS,
    later_only=False,
    allowed=read_only(np.empty(0, bool)),
    groups=_NO_INTS,
    query_groups=_NO_INTS,
    spans=read_only(np.empty((0, 2), np.int64)),
    times=_NO_INTS,
    parts=_NO_INTS,
    direction=0,
)
_BY_QUERY = "own_rows", "query_groups", "times", "parts"  # and the limits, unless there is just one
_BY_ROW = "allowed", "groups", "spans"


def plain(array: Array, dtype: Any) -> Array:
    """`array` made contiguous and read-only, so that kernels need only one variant."""
    return read_only(np.ascontiguousarray(array, dtype))


def differ_by_query(constraints: Constraints) -> bool:
    """Whether two queries at one place may have different answers."""
    return constraints.limits.size > 1 or any(getattr(constraints, name).size for name in _BY_QUERY)


def by_query(constraints: Constraints) -> list[Array]:
    """The arrays that have a value for each query."""
    arrays = [getattr(constraints, name) for name in _BY_QUERY]
    return [each for each in (*arrays, constraints.limits) if each.size > 1]


def _selected(constraints: Constraints, names: tuple[str, ...], chosen: Any) -> Constraints:
    changes: dict[str, Any] = {
        name: plain(array[chosen], array.dtype)
        for name in names
        if (array := getattr(constraints, name)).size
    }
    return constraints._replace(**changes) if changes else constraints


def of_queries(constraints: Constraints, chosen: Any) -> Constraints:
    """The constraints on a selection of the queries."""
    return _selected(constraints, _BY_QUERY + ("limits",) * (constraints.limits.size != 1), chosen)


def with_rows(constraints: Constraints, chosen: Any) -> Constraints:
    """The constraints on a selection of the rows. `own_rows` is left as it is."""
    return _selected(constraints, _BY_ROW, chosen)


def of_rows(constraints: Constraints, ids: Ints) -> Constraints:
    """Convert constraints from ids to the rows of a segment, which has these rising `ids`."""
    own = constraints.own_rows
    chosen: Ints | slice = ids
    if ids[-1] - ids[0] == len(ids) - 1:
        chosen = slice(ids[0], ids[-1] + 1)
    if own.size:
        places = np.searchsorted(ids, own, "right") - 1
        own = own_rows_among(ids, places, constraints)
    return with_rows(constraints, chosen)._replace(own_rows=own)


def own_rows_among(ids: Ints, places: Ints, constraints: Constraints) -> Ints:
    """`own_rows` as positions in `ids`, given the last position whose id is not above each.

    A query whose own id is absent has no row to leave out, unless it leaves out all earlier ones.
    """
    if not constraints.later_only:
        places = np.where(ids[places] == constraints.own_rows, places, -1)
    return plain(places, np.int64)
