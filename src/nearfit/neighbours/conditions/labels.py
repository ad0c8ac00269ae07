"""Reading the labels of `by` and `groups` as codes that are equal where the labels are."""

from typing import Any, Self

import numpy as np

from nearfit.core.arrays import Array, Ints
from nearfit.core.errors import InputError, Name, in_row
from nearfit.core.inputs.convert import as_array, is_missing
from nearfit.core.inputs.factorize import encode, keys_of
from nearfit.core.inputs.frames import as_frame, as_series, frame_names, is_polars_series
from nearfit.core.inputs.labelled import select_columns
from nearfit.core.inputs.shared_codes import by_value, number_together, refuse_unlike, shared_codes
from nearfit.core.inputs.times.read import has_time_zone
from nearfit.core.text import counted
from nearfit.neighbours.collector.constraints import plain
from nearfit.neighbours.conditions.shapes import is_scalar

_OBJECTS = np.dtype(object)


class PointLabels:
    """The codes of the points' labels under `by`, which later queries can be matched to.

    Codes count from 1. A missing label has 0, and so may a query's label that no point has.
    """

    def __init__(self, codes: Ints, count: int, width: int | None) -> None:
        self.codes, self.count, self._width = codes, count, width
        self._known: tuple[Array, dict[Any, int], bool | None] | None = None

    @classmethod
    def read(
        cls, by: Any, query_by: Any, points: int, queries: int, threads: int
    ) -> tuple[Self, Ints]:
        """The points' labels, and the codes of the first queries."""
        by = _as_labels(by, "by")
        columns = {"by": by, "query_by": _lined_up(query_by, by, "by")}
        (codes, theirs), count = number_together(columns, threads)
        labels = cls(_of_length(codes, "by", points), count, _width(by))
        return labels, _for_each(theirs, query_by, by, "query_by", queries)

    def of_queries(self, by: Any, query_by: Any, queries: int) -> Ints:
        """The codes of more queries. `by` must hold what it first did."""
        by = by if hasattr(by, "__len__") else [by]
        if self._known is None:
            own, keys, places, zone = _distinct(_as_labels(by, "by"), "by")
            codes = np.zeros(len(keys) + 1, np.int64)
            codes[places] = self.codes
            self._known = own, dict(zip(keys, codes.tolist(), strict=False)), zone
        own, known, own_zone = self._known
        if type(query_by) in (str, int, np.str_, np.int64) and self._width == 1:
            if not (code := known.get(query_by, 0)):
                refuse_unlike(by=own, query_by=[query_by])
            return np.full(queries, code)
        theirs = _lined_up(query_by, by, "by")
        labels, keys, places, zone = _distinct(theirs, "query_by")
        refuse_unlike(by=own, query_by=labels)
        if {zone, own_zone} == {True, False}:
            shared_codes(by=by, query_by=theirs)  # which refuses them
        codes = np.array([*(known.get(key, 0) for key in keys), 0])
        return _for_each(codes.take(places), query_by, by, "query_by", queries)


def read_groups(groups: Any, query_groups: Any, points: int, queries: int) -> tuple[Ints, Ints]:
    """The codes of the points' groups and of the queries'. None may be missing."""
    groups = _as_labels(groups, "groups")
    columns = {"groups": groups, "query_groups": _lined_up(query_groups, groups, "groups")}
    own, theirs = columns.values()
    if not (_are_codes(own) and _are_codes(theirs)):
        (own, theirs), _ = number_together(columns, 1)
        for name, codes in zip(columns, (own, theirs), strict=True):
            if not codes.all():
                place = in_row([int(codes.argmin())])
                raise InputError(Name(name), " has a missing label", place, "; give it one")
    own = _of_length(own, "groups", points)
    theirs = _for_each(theirs, query_groups, groups, "query_groups", queries)
    return plain(own, np.int64), plain(theirs, np.int64)


def _are_codes(labels: Any) -> bool:
    """Whether these are integers already, which spares a small search from reading them all."""
    is_column = type(labels) is np.ndarray and labels.ndim == 1
    return is_column and (labels.dtype.kind == "i" or np.can_cast(labels.dtype, np.int64))


def _as_labels(labels: Any, argument: str) -> Any:
    """One label or many, as a sequence. Plain integers become an array."""
    if type(labels) is np.ndarray and labels.ndim:
        return labels
    if isinstance(labels, int | np.integer):
        return np.array([labels])
    if isinstance(labels, str | bytes) or not hasattr(labels, "__len__"):
        return [labels]
    if isinstance(labels, list | tuple):
        if not labels:
            return np.empty(0, np.int64)
        is_kept = not all(isinstance(label, int | np.integer) for label in labels)
    elif (series := labels if is_polars_series(labels) else as_series(labels)) is not None:
        is_kept = not series.dtype.is_integer()  # text is factorised far faster in its own library
    else:
        is_kept = as_frame(labels) is not None
    return labels if is_kept else np.atleast_1d(as_array(labels, argument))


def _distinct(column: Any, argument: str) -> tuple[Array, list[Any], Ints, bool | None]:
    """The distinct labels, their keys, each row's place among them, and if they have a zone."""
    labels, places = encode(column, argument=argument)
    keys = keys_of(labels)
    if labels.dtype.kind not in "mMO":
        return labels, keys, places, None
    is_dated = labels.dtype.kind == "M" and len(labels)
    zone = has_time_zone(column, argument) if is_dated else None
    return labels, list(map(by_value, keys)), places, zone


def _width(labels: Any) -> int | None:
    """The number of columns, or of items in the first label if that is a tuple."""
    shape: tuple[int, ...] = getattr(labels, "shape", None) or (len(labels),)
    if len(shape) > 1 or not shape[0]:
        return shape[1] if shape[1:] else None
    may_be_tuples = isinstance(labels, list | tuple) or getattr(labels, "dtype", None) is _OBJECTS
    first = next(iter(labels)) if may_be_tuples else 0
    return len(first) if isinstance(first, tuple) else None if is_missing(first) else 1


def is_one_label(theirs: Any, own: Any) -> bool:
    """Whether the queries' labels, `theirs`, are one for all. `own` are those of the points."""
    if isinstance(theirs, tuple):  # a row of several columns, or else several labels
        return len(theirs) == _width(own) != 1 and not isinstance(theirs[0], tuple)
    return is_scalar(theirs)


def _lined_up(theirs: Any, own: Any, argument: str) -> Any:
    """The queries' labels as a sequence, with their columns in the order of the points'."""
    if type(theirs) is type(own) is np.ndarray and theirs.ndim == own.ndim == 1:
        return theirs
    if isinstance(theirs, tuple) and is_one_label(theirs, own):
        return [tuple(theirs)]
    partner = f"query_{argument}"
    if (names := frame_names(theirs)) and set(names) == set(frame_names(own) or ()):
        return select_columns(theirs, frame_names(own), partner)
    labels = _as_labels(theirs, partner)
    if any(getattr(each, "shape", ())[1:] for each in (own, labels)):
        width, their_width = _width(own), _width(labels)
        if width and their_width and width != their_width:
            raise InputError(
                Name(argument),
                f" has {counted(width, 'column')} of labels, but ",
                Name(partner),
                f" has {their_width}; give both the same",
            )
    return labels


def _for_each(codes: Ints, theirs: Any, own: Any, argument: str, queries: int) -> Ints:
    """The codes of the labels `theirs`, as one for each query."""
    if len(codes) == 1 and is_one_label(theirs, own):
        return np.repeat(codes, queries)
    return _of_length(codes, argument, queries)


def _of_length(codes: Ints, argument: str, count: int) -> Ints:
    if len(codes) != count:
        raise InputError(Name(argument), f" must hold {count} labels, one a row, not {len(codes)}")
    return codes
