"""Joining two data frames on nearness: pandas, Polars or Arrow in, and the same kind out."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar, cast, get_args

import numpy as np

from nearfit.core.arrays import Ints
from nearfit.core.errors import InputError, Name, Translation, in_row
from nearfit.core.files import PathLike
from nearfit.core.inputs.checks import near_match, one_of
from nearfit.core.inputs.frames import as_frame
from nearfit.frames.checks import check_channels, check_names
from nearfit.frames.conditions import (
    column_labels,
    conditions_beside_index,
    for_side,
    listed,
    named_conditions,
)
from nearfit.frames.coordinates import (
    GapPolicy,
    are_mixed,
    are_times,
    read_coordinates,
    read_text,
    read_time_column,
)
from nearfit.frames.indexed import Indexed, refuse_beside_index
from nearfit.frames.matching import (
    BUILDING_OPTIONS,
    JoinSide,
    gathered,
    match,
)
from nearfit.frames.output import joined_frame
from nearfit.neighbours.conditions.keywords import OF_POINTS, OF_QUERIES, Direction, Limit
from nearfit.neighbours.index import Index
from nearfit.neighbours.metrics.base import BaseMetric
from nearfit.neighbours.metrics.checks import gap_advice
from nearfit.neighbours.metrics.lookup import MetricLike, resolve

if TYPE_CHECKING:
    from narwhals.typing import IntoDataFrame


Frame = TypeVar("Frame", bound="IntoDataFrame")
ColumnLabels = str | int | Sequence[str | int]

_METRIC_OPTIONS = "p", "VI", "box"
_OPTIONS = "groups", "query_groups", "mask", *_METRIC_OPTIONS, "ties", "method", "threads"


def join(
    left: Frame,
    right: "IntoDataFrame | Index | PathLike | None" = None,
    on: ColumnLabels | None = None,
    *,
    right_on: ColumnLabels | None = None,
    by: ColumnLabels | None = None,
    right_by: ColumnLabels | None = None,
    valid: tuple[Any, Any] | None = None,
    at: Any = None,
    direction: Direction = "nearest",
    unique: bool = False,
    k: int | None = None,
    within: Limit | None = None,
    max_distance: Limit | None = None,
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
    right : frame, Index or the path of a saved one, optional
        The rows to search. By default, each row of `left` is paired with its nearest others.
        An index brings its metric and its columns' names. It adds no columns, `row` holds its
        ids, and `right_by`, `valid`, `groups` and `mask` hold a value for each id.
    on : str or list of str
        The columns that hold the coordinates. One column of text, or of lists such as
        embeddings, is a whole point. On one column of dates or durations, limits and distances
        are durations. Under "dtw", several columns of lists are its channels.
    right_on : str or list of str, optional
        Their names in `right`, where they differ. Without `right` they are other columns of
        `left`, and a row may then be paired with itself.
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
    within : float, duration or array_like, optional
        Pair all rows this close, or the nearest `k` of them. It is a number, or an array with
        one for each row of `left`.
    max_distance : float, duration or array_like, optional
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
    _refuse_unknown(options)
    keeps_unpaired = one_of(how, "how", ("inner", "left")) == "left"
    omit = one_of(nan_policy, "nan_policy", ("raise", "omit")) == "omit"
    if within is not None and max_distance is not None:
        raise InputError("give ", Name("within"), " or ", Name("max_distance"), ", not both")
    limit = "max_distance" if within is None else "within"
    query_frame = _frame(left, "left")
    if on is None:
        _refuse_columns_as_right(right, query_frame.columns)
    options |= {"by": by, "right_by": right_by, "valid": valid, "at": at, "unique": unique}
    options |= {"metric": metric, "radius": max_distance if within is None else within}
    if one_of(direction, "direction", get_args(Direction)) != "nearest":
        options["direction"] = direction
    names = {"points": "left" if right is None else "right", "queries": "left", "radius": limit}
    names |= {"max_distance": limit, "query_by": "by"}
    with Translation(names):
        has_index = isinstance(right, Index | str | os.PathLike)
        read = _sides_with_index if has_index else _sides
        points, queries, options = read(query_frame, right, on, right_on, omit, options)
    label_names: dict[str, str | Name] = {"by": "by" if right_by is None else "right_by"}
    if right is not None and by is not None and right_by is None:  # one argument for both sides
        label_names = {"by": Name("by", "by in right"), "query_by": Name("by", "by in left")}
    with Translation(names | label_names):
        k = 1 if k is None and (within is None or unique) else k
        asking, radius = None if points is queries else queries, options.pop("radius", None)
        found = gathered(match(points, asking, k, radius, keeps_unpaired, **options))
    equal = {}
    if by is not None and points.names:
        equal = dict(zip(listed(by if right_by is None else right_by), listed(by), strict=True))
    return cast(Frame, joined_frame(found, queries, points, query_frame, keeps_unpaired, equal))


def _refuse_unknown(options: dict[str, Any]) -> None:
    if options.get("query_by") is not None:
        raise InputError("a join takes ", Name("by"), " for left, and ", Name("right_by"))
    for name in options:
        if name not in _OPTIONS:
            hint = "; use within" if name == "radius" else near_match(name, _OPTIONS)
            raise TypeError(f"join got an unexpected keyword argument {name!r}{hint}")


def _refuse_columns_as_right(right: Any, columns: list[Any]) -> None:
    """Refuse `join(frame, "x")`, where the name would pass for the path of a saved index."""
    names = listed(right) if isinstance(right, str | list | tuple) else []
    are_columns = names and all(isinstance(name, str) and name in columns for name in names)
    if are_columns and not (isinstance(right, str) and Path(right).exists()):
        end = f" is {right!r}; to pair a frame's rows with each other, pass on={right!r}"
        raise InputError(Name("right"), end)


def _sides(
    left: Any, right: Any, on: Any, right_on: Any, omit: bool, options: dict[str, Any]
) -> tuple[JoinSide, JoinSide, dict[str, Any]]:
    """The points, the queries, and the options of the search."""
    searched = "left" if right is None else "right"
    point_frame = left if right is None else _frame(right, "right")
    labels = column_labels(left, on, "on", "left")
    right_labels = column_labels(
        point_frame, labels if right_on is None else right_on, "on", searched
    )
    are_own_points = right is None and right_labels == labels
    options = named_conditions(left, None if are_own_points else point_frame, options)
    columns, metric = tuple(map(str, right_labels)), options.get("metric")
    resolved = resolve(metric, {name: options.get(name) for name in _METRIC_OPTIONS})
    check_names(columns, list(map(str, labels)), None if metric is None else resolved)
    both = (left, labels), (point_frame, right_labels)
    as_times = not resolved.takes_mixed and all(are_times(*side) for side in both)
    is_table = not as_times and any(_is_table(*side, resolved) for side in both)
    as_table = columns if is_table else ()
    side_of = partial(
        _side, like=left, metric=resolved, omit=omit, as_table=as_table, as_times=as_times
    )
    points = queries = side_of(left, labels, "left")
    if not are_own_points:
        points = side_of(point_frame, right_labels, searched)
    if resolved.takes_series:
        check_channels(points.coordinates, queries.coordinates)
    if resolved.column_options:  # the search may see only arrays, so names are matched here
        options["metric"] = resolved.for_columns(columns if points.has_plain_columns else None)
        options |= dict.fromkeys(_METRIC_OPTIONS)
    for name in options.keys() & OF_POINTS:
        options[name] = for_side(options[name], name, point_frame, "points", points)
    if isinstance(ends := options.get("valid"), tuple):
        options["valid"] = [for_side(end, "valid", point_frame, "points", points) for end in ends]
    return points, queries, _for_queries(options, left, queries)


def _sides_with_index(
    left: Any, right: Any, on: Any, right_on: Any, omit: bool, options: dict[str, Any]
) -> tuple[JoinSide, JoinSide, dict[str, Any]]:
    """The same where `right` is an index, or the path of one."""
    is_built = isinstance(right, Index)
    settled = {name: options.pop(name, None) for name in BUILDING_OPTIONS}
    function = settled.pop("metric") if callable(settled["metric"]) and not is_built else None
    refuse_beside_index({"right_on": right_on, **settled})
    indexed = Indexed.of(right) if is_built else Indexed.load(right, function)
    own = indexed.schema.names
    labels = column_labels(left, own if on is None else on, "on", "left")
    labels = [labels[place] for place in indexed.order_of(list(map(str, labels)))]
    columns = own if own and len(own) == len(labels) else tuple(map(str, labels))
    as_table = columns if _is_table(left, labels, indexed.metric) else ()
    queries = _side(left, labels, "left", left, indexed.metric, omit, as_table)
    options = conditions_beside_index(left, options)
    return indexed.side, queries, _for_queries(options, left, queries)


def _for_queries(options: dict[str, Any], left: Any, queries: JoinSide) -> dict[str, Any]:
    names = options.keys() & OF_QUERIES
    return options | {n: for_side(options[n], n, left, "queries", queries) for n in names}


def _is_table(frame: Any, labels: list[Any], metric: BaseMetric) -> bool:
    """Whether the columns are to stay a frame. One of times does, since that knows its zone."""
    return are_times(frame, labels) or (metric.takes_mixed and are_mixed(frame, labels))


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
    as_times: bool = False,
) -> JoinSide:
    """A frame's rows to search, with its columns carried in the same kind of frame as `like`."""
    import narwhals as nw

    gaps: GapPolicy = "omit" if omit else "keep" if metric.takes_gaps else "raise"
    if metric.point_set.takes_text:
        if len(labels) > 1:
            end = f" names {len(labels)} columns, but {metric.name} takes one; concatenate them"
            raise InputError(Name("on"), end)
        coordinates = read_text(frame.get_column(labels[0]))
    elif as_times:
        coordinates = read_time_column(frame.get_column(labels[0]))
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
