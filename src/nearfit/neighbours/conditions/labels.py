"""Reading `by` and `query_by` as codes that are equal where the labels are.

Codes count from 1. Whatever has no label has 0, and so may a query whose label no point has.
"""

from typing import Any, Self

import numpy as np

from nearfit.core.arrays import Ints
from nearfit.core.errors import InputError, Name
from nearfit.core.inputs.convert import is_missing
from nearfit.core.inputs.factorize import encode, keys_of
from nearfit.core.inputs.frames import frame_names
from nearfit.core.inputs.labelled import select_columns
from nearfit.core.inputs.shared_codes import by_value, number_together, shared_codes
from nearfit.core.inputs.times.read import has_time_zone
from nearfit.neighbours.collector.constraints import as_labels
from nearfit.neighbours.conditions.shapes import is_scalar

_OBJECTS = np.dtype(object)


class PointLabels:
    """The codes of the points' labels, which later queries can be matched to."""

    def __init__(self, codes: Ints, count: int, width: int | None) -> None:
        self.codes, self.count, self._width = codes, count, width
        self._known: tuple[dict[Any, int], bool | None] | None = None

    @classmethod
    def read(
        cls, by: Any, query_by: Any, points: int, queries: int, threads: int
    ) -> tuple[Self, Ints]:
        """The points' labels, and the codes of the first queries."""
        by = as_labels(by)
        columns = {"by": by, "query_by": _like(query_by, by)}
        (codes, theirs), count = number_together(columns, threads)
        labels = cls(_counted(codes, "by", points), count, _width(by))
        return labels, _for_each(theirs, query_by, by, queries)

    def of_queries(self, by: Any, query_by: Any, queries: int) -> Ints:
        """The codes of more queries. `by` must hold what it first did."""
        by = by if hasattr(by, "__len__") else [by]
        if self._known is None:
            keys, places, zone = _distinct(as_labels(by), "by")
            codes = np.zeros(len(keys) + 1, np.int64)
            codes[places] = self.codes
            self._known = dict(zip(keys, codes.tolist(), strict=False)), zone
        known, own_zone = self._known
        if type(query_by) in (str, int, np.str_, np.int64) and self._width == 1:
            return np.full(queries, known.get(query_by, 0))
        keys, places, zone = _distinct(_like(query_by, by), "query_by")
        if {zone, own_zone} == {True, False}:
            shared_codes(by=by, query_by=_like(query_by, by))  # which refuses them
        codes = np.array([*(known.get(key, 0) for key in keys), 0])
        return _for_each(codes.take(places), query_by, by, queries)


def _distinct(column: Any, argument: str) -> tuple[list[Any], Ints, bool | None]:
    """Keys for the distinct labels, each row's place among them, and whether they have a zone."""
    labels, places = encode(column, argument=argument)
    keys = keys_of(labels)
    if labels.dtype.kind not in "mMO":
        return keys, places, None
    is_dated = labels.dtype.kind == "M" and len(labels)
    return list(map(by_value, keys)), places, has_time_zone(column, argument) if is_dated else None


def _width(labels: Any) -> int | None:
    """The number of columns, or of items in the first label if that is a tuple."""
    shape: tuple[int, ...] = getattr(labels, "shape", None) or (len(labels),)
    if len(shape) > 1 or not shape[0]:
        return shape[1] if shape[1:] else None
    may_be_tuples = isinstance(labels, list | tuple) or getattr(labels, "dtype", None) is _OBJECTS
    first = next(iter(labels)) if may_be_tuples else 0
    return len(first) if isinstance(first, tuple) else None if is_missing(first) else 1


def is_one_label(query_by: Any, by: Any) -> bool:
    """Whether `query_by` is a single label, which all the queries have."""
    if isinstance(query_by, tuple):  # a row of several columns, or else several labels
        return len(query_by) == _width(by) != 1 and not isinstance(query_by[0], tuple)
    return is_scalar(query_by)


def _like(query_by: Any, by: Any) -> Any:
    """The queries' labels as a sequence, with their columns in the order of the points'."""
    if isinstance(query_by, tuple) and is_one_label(query_by, by):
        return [tuple(query_by)]
    if (names := frame_names(query_by)) and set(names) == set(frame_names(by) or ()):
        return select_columns(query_by, frame_names(by), "query_by")
    labels = as_labels(query_by)
    own, theirs = _width(by), _width(labels)
    has_columns = any(getattr(each, "shape", ())[1:] for each in (by, labels))
    if has_columns and own and theirs and own != theirs:
        raise InputError(
            Name("by"),
            f" has {own} column{'s' * (own != 1)} of labels, but ",
            Name("query_by"),
            f" has {theirs}; give both the same",
        )
    return labels


def _for_each(codes: Ints, query_by: Any, by: Any, queries: int) -> Ints:
    if is_one_label(query_by, by):
        return np.repeat(codes, queries)
    return _counted(codes, "query_by", queries)


def _counted(codes: Ints, argument: str, count: int) -> Ints:
    if len(codes) != count:
        raise InputError(Name(argument), f" must hold {count} labels, one a row, not {len(codes)}")
    return codes
