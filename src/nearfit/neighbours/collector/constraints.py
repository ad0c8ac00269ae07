"""Reading the options that restrict a search."""

from typing import Any

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints, read_only
from nearfit.core.errors import InputError, Message, Name, Row, in_row
from nearfit.core.inputs.convert import as_array, as_floats, as_typed
from nearfit.core.inputs.frames import as_frame, as_series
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
    """The one kind of array that kernels take constraints in."""
    return read_only(np.ascontiguousarray(array, dtype))


def read_limits(limits: Any, name: str, queries: int, may_be_negative: bool) -> Floats:
    values = as_floats(limits, name)
    if values.shape not in ((), (queries,)):
        raise InputError(
            Name(name),
            f" must be one number or one for each of the {queries} queries, "
            f"not of shape {values.shape}",
        )
    is_per_query, values = values.ndim, plain(values, np.float64)
    least = -np.inf if may_be_negative else 0.0
    if values.size and not (values[0] if values.size == 1 else values.min()) >= least:
        row = int(np.argmin(values >= least))
        where = Message(" for query ", Row(row)) if is_per_query else ""
        raise InputError(
            Name(name),
            f" is {values[row]:g}",
            where,
            "; it must be a number that a distance can be",
        )
    return values


def read_mask(mask: Any, ids: int) -> Array:
    allowed = as_typed(mask, "mask")
    if allowed.dtype != bool or allowed.shape != (ids,):
        raise InputError(
            Name("mask"),
            f" must hold True or False for each of the {ids} rows, "
            f"not {allowed.dtype} of shape {allowed.shape}",
        )
    return plain(allowed, bool)


def read_groups(groups: Any, query_groups: Any, ids: int, queries: int) -> tuple[Ints, Ints]:
    """Both sets of labels as integers that are equal where the labels are."""
    given = {"groups": as_labels(groups), "query_groups": as_labels(query_groups)}
    if all(map(_are_own_codes, given.values())):
        coded = list(given.values())
    else:
        from nearfit.core.inputs.factorize import MISSING
        from nearfit.core.inputs.shared_codes import shared_codes

        coded = shared_codes(**given)
        for name, codes in zip(given, coded, strict=True):
            for row in np.flatnonzero(codes == MISSING)[:1]:
                raise InputError(Name(name), " has a missing label", in_row([row]), "; give it one")
    for name, codes, count in zip(given, coded, (ids, queries), strict=True):
        if len(codes) != count:
            raise InputError(Name(name), f" must hold {count} labels, one a row, not {len(codes)}")
    return plain(coded[0], np.int64), plain(coded[1], np.int64)


def as_labels(labels: Any) -> Any:
    """Labels, of which a single query may have just one. Plain integers become an array."""
    if type(labels) is np.ndarray and labels.ndim:
        return labels
    if isinstance(labels, int | np.integer):
        return np.array([labels])
    if isinstance(labels, str | bytes) or not hasattr(labels, "__len__"):
        labels = [labels]
    if isinstance(labels, list | tuple):
        if not labels:
            return _NO_INTS
        if not all(isinstance(label, int | np.integer) for label in labels):
            return labels
    elif (series := as_series(labels)) is not None and not series.dtype.is_integer():
        return labels  # text is factorised far faster in its own library
    elif as_frame(labels) is not None:
        return labels
    return np.atleast_1d(as_array(labels, "groups"))


def _are_own_codes(labels: Any) -> bool:
    """Whether these are integers already, so that no call need look at them all."""
    is_column = type(labels) is np.ndarray and labels.ndim == 1
    return is_column and (labels.dtype.kind == "i" or np.can_cast(labels.dtype, np.int64))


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
    """The constraints with a selection of what they say of each row."""
    return _selected(constraints, _BY_ROW, chosen)


def of_rows(constraints: Constraints, ids: Ints) -> Constraints:
    """Constraints that speak of ids, put in terms of the rows that have these rising ids."""
    own = constraints.own_rows
    chosen: Ints | slice = ids
    if ids[-1] - ids[0] == len(ids) - 1:
        chosen = slice(ids[0], ids[-1] + 1)
    if own.size:
        places = np.searchsorted(ids, own, "right") - 1
        own = plain(
            places if constraints.later_only else np.where(ids[places] == own, places, -1), np.int64
        )
    return with_rows(constraints, chosen)._replace(own_rows=own)
