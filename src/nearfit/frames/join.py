"""Joining two data frames on nearness: pandas, Polars or Arrow in, and the same kind out."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike

from nearfit.core.arrays import Ints
from nearfit.core.errors import InputError, Name, Translation, in_row
from nearfit.core.inputs.checks import one_of
from nearfit.core.inputs.frames import as_frame
from nearfit.frames.conditions import column_labels, for_side, named_conditions
from nearfit.frames.coordinates import GapPolicy, are_mixed, read_coordinates, read_text
from nearfit.frames.matching import (
    PER_POINT,
    PER_QUERY,
    JoinSide,
    check_channels,
    check_names,
    gathered,
    match,
)
from nearfit.frames.output import joined_frame
from nearfit.neighbours.metrics.base import BaseMetric, gap_advice
from nearfit.neighbours.metrics.lookup import MetricLike, resolve
from nearfit.neighbours.points.times import holds_times

if TYPE_CHECKING:
    from narwhals.typing import IntoDataFrame


Frame = TypeVar("Frame", bound="IntoDataFrame")
ColumnLabels = str | int | Sequence[str | int]

_METRIC_OPTIONS = "p", "VI", "box"


def join(
    left: Frame,
    right: "IntoDataFrame | None" = None,
    on: ColumnLabels | None = None,
    *,
    right_on: ColumnLabels | None = None,
    by: ColumnLabels | None = None,
    right_by: ColumnLabels | None = None,
    valid: tuple[Any, Any] | None = None,
    at: Any = None,
    direction: Literal["nearest", "backward", "forward"] = "nearest",
    unique: bool = False,
    k: int | None = None,
    within: ArrayLike | None = None,
    max_distance: ArrayLike | None = None,
    metric: MetricLike | None = None,
    how: Literal["inner", "left"] = "inner",
    nan_policy: Literal["raise", "omit"] = "raise",
    **options: Any,
) -> Frame:
    """Pair each row of `left` with its nearest rows of `right`, or else with its own others.

    Parameters
    ----------
    left : pandas, Polars or Arrow frame
        The rows to find partners for.
    right : frame, optional
        The rows to search. By default, each row of `left` is paired with its nearest others.
    on : str or list of str
        The columns that hold the coordinates. One column of text, or of lists such as
        embeddings, is a whole point. Under "dtw", several columns of lists are its channels.
    right_on : str or list of str, optional
        Their names in `right`, where they differ.
    by : str or list of str, optional
        Pair only rows that are equal in these columns. A row with a gap in one finds nothing.
    right_by : str or list of str, optional
        Their names in `right`, where they differ.
    valid : (str, str), optional
        The columns of `right` that say from when and until when a row may be found, inclusive.
        A missing end is open, as is None in place of a name.
    at : str, optional
        The column of `left` that must lie between those two, or one time for all rows.
    direction : {"nearest", "backward", "forward"}, default "nearest"
        With one coordinate, "backward" finds only rows with right ≤ left, and "forward" only
        those with right ≥ left.
    unique : bool, default False
        Use each row of `right` once. The allowed pair that is least by (distance, left row, right
        row) is made first, and so on. A row of `left` retires after `k` partners.
    k : int, optional
        The number of neighbours: 1 by default, or all of them for `within` without `unique`.
    within : float or array_like, optional
        Pair all rows this close, or the nearest `k` of them. It is a number, or an array with
        one for each row of `left`.
    max_distance : float or array_like, optional
        Drop those of the nearest `k` that are further than this.
    metric : str, metric or callable, optional
        As for `Index`. The default is "euclidean", but columns named as latitude and longitude
        need a metric to be named.
    how : {"inner", "left"}, default "inner"
        "left" also keeps the rows of `left` that found no partner, beside nulls.
    nan_policy : {"raise", "omit"}, default "raise"
        "omit" leaves rows with a missing coordinate unpaired. Otherwise they raise, unless the
        metric takes gaps, as "gower", "nan_euclidean" and your own function do.
    **options
        `groups` is the opposite of `by`: it pairs only rows that differ in the columns that it
        names. `query_groups` has their names in `left`, where they differ, and `mask` names a
        column of `right` that is True for the rows that may be found. All three also take a value
        for each row; a pandas Series must then have the index of its frame. `p`, `VI`, `box`,
        `ties`, `method` and `threads` are as for `nearest`.

    Returns
    -------
    frame
        Of the same kind as `left`, sorted by `query_row` and `rank`. Its columns are `query_row`,
        `rank`, `row` and `distance`; then those of `left`, with `query_` before a name that
        clashes; then those of `right`. Rows are counted by position from 0, and ranks from 1.

    Examples
    --------
    >>> import polars as pl
    >>> homes = pl.DataFrame({"who": ["Ann", "Bo"], "x": [0.0, 9.0]})
    >>> shops = pl.DataFrame({"shop": ["east", "west"], "x": [10.0, 2.0]})
    >>> nf.join(homes, shops, on="x").select("who", "shop", "distance").rows()
    [('Ann', 'west', 2.0), ('Bo', 'east', 1.0)]
    """
    keeps_unpaired = one_of(how, "how", ("inner", "left")) == "left"
    omit = one_of(nan_policy, "nan_policy", ("raise", "omit")) == "omit"
    if within is not None and max_distance is not None:
        raise InputError("give ", Name("within"), " or ", Name("max_distance"), ", not both")
    limit = "max_distance" if within is None else "within"
    searched = "left" if right is None else "right"
    query_frame = _frame(left, "left")
    point_frame = query_frame if right is None else _frame(right, "right")
    labels = column_labels(query_frame, on, "on", "left")
    right_labels = column_labels(
        point_frame, labels if right_on is None else right_on, "on", searched
    )
    options |= {"by": by, "right_by": right_by, "valid": valid, "at": at}
    options = named_conditions(query_frame, None if right is None else point_frame, options)
    if direction != "nearest":
        options["direction"] = direction
    options["radius"] = max_distance if within is None else within
    names = {"points": searched, "queries": "left", "radius": limit, "max_distance": limit}
    names |= {"query_by": "by", "by": "by" if right_by is None else "right_by"}
    with Translation(names):
        columns = tuple(map(str, right_labels))
        resolved = resolve(metric, {name: options.get(name) for name in _METRIC_OPTIONS})
        check_names(columns, list(map(str, labels)), None if metric is None else resolved)
        if resolved.point_set.takes_text and len(labels) > 1:
            end = f" names {len(labels)} columns, but {resolved.name} takes one; concatenate them"
            raise InputError(Name("on"), end)
        is_mixed = resolved.takes_mixed and (
            are_mixed(query_frame, labels) or are_mixed(point_frame, right_labels)
        )
        # A column of times stays in a frame, which knows its time zone.
        is_mixed |= len(labels) == 1 and any(
            holds_times(frame.get_column(own[0]).to_native())
            for frame, own in ((query_frame, labels), (point_frame, right_labels))
        )
        side_of = partial(
            _side,
            like=query_frame,
            metric=resolved,
            omit=omit,
            as_table=columns if is_mixed else (),
        )
        points = queries = side_of(query_frame, labels, "left")
        if right is not None or right_labels != labels:
            points = side_of(point_frame, right_labels, searched)
        if resolved.takes_series:
            check_channels(points.coordinates, queries.coordinates)
        if resolved.column_options:  # the search may see only arrays, so names are matched here
            metric = resolved.for_columns(columns if points.has_plain_columns else None)
            options |= dict.fromkeys(_METRIC_OPTIONS)
        for name in options.keys() & {*PER_POINT, *PER_QUERY}:
            owner = (
                (point_frame, "points", points)
                if name in PER_POINT
                else (query_frame, "queries", queries)
            )
            if name == "valid" and isinstance(options[name], tuple):
                options[name] = tuple(for_side(end, name, *owner) for end in options[name])
            else:
                options[name] = for_side(options[name], name, *owner)
        k = 1 if k is None and (within is None or unique) else k
        options["unique"] = unique
        asking = None if points is queries else queries
        found = gathered(
            match(points, asking, k, keeps_empty=keeps_unpaired, metric=metric, **options)
        )
    return cast(Frame, joined_frame(found, queries, points, query_frame, keeps_unpaired))


def _frame(native: Any, argument: str) -> Any:
    if (frame := as_frame(native)) is None:
        raise InputError(
            Name(argument),
            f" must be a pandas, Polars or Arrow frame, not {type(native).__name__}; "
            "collect a lazy frame first, or search arrays with nearfit.nearest",
        )
    return frame


def _side(
    frame: Any,
    labels: list[Any],
    argument: str,
    like: Any,
    metric: BaseMetric,
    omit: bool,
    as_table: Sequence[str],
) -> JoinSide:
    """A frame's rows to search, with its columns carried in the same kind of frame as `like`."""
    import narwhals as nw

    gaps: GapPolicy = "omit" if omit else "keep" if metric.takes_gaps else "raise"
    if metric.point_set.takes_text:
        coordinates = read_text(frame.get_column(labels[0]))
    else:
        coordinates = read_coordinates(frame, labels, argument, gaps, as_table, metric.takes_series)
    rows: Ints | range = range(len(frame))
    if gaps != "keep" and (is_incomplete := coordinates.is_incomplete).any():
        if gaps == "raise":
            raise InputError(
                Name(argument),
                " has a missing value",
                in_row(np.argwhere(np.column_stack(coordinates.gaps))[0], labels),
                "; fill it, or pass nan_policy='omit' to leave such rows unpaired",
                gap_advice(metric),
            )
        rows = np.flatnonzero(~is_incomplete)
        frame = frame[rows]
    if frame.implementation != like.implementation:
        # Arrow would make a column of pandas' index.
        table = _with_signed_codes(nw.maybe_reset_index(frame).to_arrow())
        frame = nw.from_arrow(table, backend=like.implementation)
    return JoinSide(coordinates.of_rows(rows), labels, rows, frame.columns, frame)


def _with_signed_codes(table: Any) -> Any:
    """An Arrow table whose categories older releases of pyarrow can give to pandas."""
    import pyarrow as pa

    for place, field in enumerate(table.schema):
        if pa.types.is_dictionary(kind := field.type):
            signed = field.with_type(pa.dictionary(pa.int32(), kind.value_type, kind.ordered))
            table = table.set_column(place, signed, table.column(place).cast(signed.type))
    return table
