"""Joining two data frames on nearness: pandas, Polars or Arrow in, and the same kind out."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

import nearfit as nf
from nearfit.core.arrays import Array, Floats, Ints, as_floats, as_frame, is_null
from nearfit.core.checks import near_match, one_of, whole_number
from nearfit.neighbours.results import EMPTY, Hits

SPHERICAL = ("great_circle", "haversine")

MOST_HITS = 1_000_000
"""How many pairs a search by radius makes at a time."""

_OF_A_SEARCH = ("ties", "mask", "groups", "query_groups")
_AXES = {"latitude": r"lat(itude)?", "longitude": r"lon(g|gitude)?|lng"}


class Matches(NamedTuple):
    """Pairs of a query and a point, by query and then by rank. These start a joined table."""

    query_row: Ints
    rank: Ints
    row: Ints
    distance: Floats


def join(
    left: Any,
    right: Any = None,
    on: Any = None,
    *,
    right_on: Any = None,
    k: int | None = None,
    within: float | None = None,
    max_distance: float | None = None,
    metric: Any = "euclidean",
    how: str = "inner",
    nan_policy: str = "raise",
    **options: Any,
) -> Any:
    """Pair each row of `left` with its nearest rows of `right`, or else with its own others.

    The result is a frame of `left`'s kind, with the columns `query_row`, `rank`, `row` and
    `distance`, then those of `left`, with `query_` before a name that clashes, then those of
    `right`. Rows are counted by position from 0, and ranks from 1.

    Args:
        on: The column or columns that hold the coordinates.
        right_on: Their names in `right`, where they differ.
        k: The number of neighbours: 1 by default, or all of them if `within` is given.
        within: Pair all rows this close, or the nearest `k` of them.
        max_distance: Drop those of the nearest `k` that are further than this.
        metric: As for `Index`.
        how: "left" also keeps the rows of `left` that found no partner, beside nulls.
        nan_policy: "omit" leaves rows with a missing coordinate unpaired, instead of raising.
        options: Passed on to `nearest`, such as `p`, `VI`, `box`, `ties` and `threads`.
    """
    keeps_unpaired = one_of(how, "how", ("inner", "left")) == "left"
    omit = one_of(nan_policy, "nan_policy", ("raise", "omit")) == "omit"
    if within is not None and max_distance is not None:
        raise ValueError("give within or max_distance, not both")
    query_frame = _frame(left, "left")
    point_frame = query_frame if right is None else _frame(right, "right", like=query_frame)
    on = _labels(query_frame, on, "left")
    right_on = _labels(point_frame, on if right_on is None else right_on, "right")
    check_axes(list(map(str, right_on)), list(map(str, on)), metric)
    queries, query_rows = _coordinates(query_frame, on, metric, omit, "left")
    points, rows = queries, query_rows
    if not (is_self := right is None and right_on == on):
        points, rows = _coordinates(point_frame, right_on, metric, omit, "right")
    for name, own in ("mask", rows), ("groups", rows), ("query_groups", query_rows):
        whole = len(query_frame if name == "query_groups" else point_frame)
        if options.get(name) is not None and len(options[name]) == whole > len(own):
            options[name] = np.asarray(options[name])[own]
    if k is None and within is None:
        k = 1
    radius = max_distance if within is None else within
    with renumbering(rows, query_rows):
        runs = match(points, None if is_self else queries, k, radius, metric=metric, **options)
        found = gathered(runs)
    found = found._replace(query_row=query_rows[found.query_row], row=rows[found.row])
    return _joined(found, query_frame, point_frame, keeps_unpaired).to_native()


def match(
    points: Any, queries: Any, k: int | None, radius: float | None, **options: Any
) -> Iterator[Matches]:
    """Each query's nearest `k` points, or all if that is None, that lie within `radius`.

    Without queries, they are each point's others. They come in one or more runs of queries.
    """
    if k is None:
        searching = {name: options.pop(name) for name in _OF_A_SEARCH if name in options}
        searching.pop("ties", None)
        index = nf.Index(points, **options)
        is_small = len(points) * len(points if queries is None else queries) <= MOST_HITS
        # Batches take a pass to count the hits, which a user's function may be too slow for.
        if is_small or not isinstance(options.get("metric", ""), str):
            yield _of_hits(index.within(queries, radius, **searching))
        else:
            batches = index.within_batches(queries, radius, max_hits=MOST_HITS, **searching)
            yield from (_of_hits(hits, first) for first, hits in batches)
        return
    if radius is not None:  # a limit makes k a ceiling, which may exceed the points
        k = min(whole_number(k, "k", least=1), max(len(points) - (queries is None), 1))
    found = nf.nearest(points, queries, k, max_distance=radius, **options)
    if isinstance(found, Hits):
        yield _of_hits(found)
    else:
        filled = found.indices != EMPTY
        query_rows, slots = np.nonzero(filled)
        yield Matches(query_rows, slots + 1, found.indices[filled], found.distances[filled])


def _of_hits(hits: Hits, first_query: int = 0) -> Matches:
    query_rows = np.repeat(np.arange(len(hits)), hits.counts)
    ranks = np.arange(1, len(query_rows) + 1) - hits.offsets[query_rows]
    return Matches(query_rows + first_query, ranks, hits.indices, hits.distances)


def gathered(runs: Iterable[Matches]) -> Matches:
    """What `match` gives, in one piece."""
    first, *rest = runs
    return Matches(*map(np.concatenate, zip(first, *rest, strict=True))) if rest else first


@contextmanager
def renumbering(rows: Any, query_rows: Any) -> Iterator[None]:
    """Make a search's errors name the rows that its points had before some were dropped."""

    def renumbered(message: str) -> str:
        def original(found: re.Match[str]) -> str:
            own = query_rows if found[1] == "query" or " queries " in f" {message}" else rows
            return f"{found[1]} {own[int(found[2])]}" if int(found[2]) < len(own) else found[0]

        return re.sub(r"\b(row|query) (\d+)", original, message)

    try:
        yield
    except Exception as error:
        if hasattr(error, "__notes__"):  # a user's own error, to which the rows were added
            error.__notes__[-1] = renumbered(error.__notes__[-1])
        elif type(error) is ValueError:
            error.args = (renumbered(str(error)),)
        raise


def joined_names(query_names: Sequence[Any], point_names: Sequence[Any]) -> list[Any]:
    """Distinct names for the columns of `Matches`, then the queries', then the points'."""
    fixed, clashing = Matches._fields, {*Matches._fields, *point_names}
    queries = [f"query_{name}" if name in clashing else name for name in query_names]
    points = [f"point_{name}" if name in fixed else name for name in point_names]
    names = distinct([*fixed, *points, *queries])
    split = len(fixed) + len(points)
    return [*fixed, *names[split:], *names[len(fixed) : split]]


def distinct(names: Sequence[Any]) -> list[Any]:
    """`names`, with _2, _3 and so on after those that have come before."""
    taken: dict[Any, None] = {}
    for name in names:
        numbered = (f"{name}_{count}" for count in itertools.count(2))
        taken[next(each for each in itertools.chain([name], numbered) if each not in taken)] = None
    return list(taken)


def axis_named(name: str) -> str | None:
    """Which of latitude and longitude a column's name says that it holds, if either."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+", name)
    axes = [
        axis for axis, form in _AXES.items() if any(re.fullmatch(form, w.lower()) for w in words)
    ]
    return axes[0] if len(axes) == 1 else None


def check_axes(names: Sequence[str], query_names: Sequence[str], metric: Any) -> None:
    """Refuse columns that do not pair up, or whose names show latitude and longitude swapped."""
    if len(names) != len(query_names):
        raise ValueError(
            f"the points have the columns {list(names)}, but the queries {list(query_names)}; "
            "name as many for each"
        )
    for pair in (names, query_names) if metric in SPHERICAL and len(names) == 2 else ():
        if axis_named(pair[0]) == "longitude" or axis_named(pair[1]) == "latitude":
            raise ValueError(
                f"{pair[0]!r} and {pair[1]!r} look swapped: {metric} takes latitude, then "
                f"longitude; give them as {pair[1]},{pair[0]}"
            )
    for name, query_name in zip(names, query_names, strict=True):
        if {axis_named(name), axis_named(query_name)} == set(_AXES):
            raise ValueError(
                f"the points' {name!r} would be compared with the queries' {query_name!r}, which "
                "looks swapped; give latitude and longitude in the same order for both"
            )


def _frame(native: Any, side: str, like: Any = None) -> Any:
    frame = as_frame(native)
    if not hasattr(frame, "columns"):
        raise ValueError(
            f"{side} must be a pandas, Polars or Arrow frame, not {type(native).__name__}; "
            "collect a lazy frame first, or search arrays with nearfit.nearest"
        )
    if like is None or frame.implementation == like.implementation:
        return frame
    import narwhals as nw

    return nw.from_arrow(frame.to_arrow(), backend=like.implementation)


def _labels(frame: Any, on: Any, side: str) -> list[Any]:
    labels = [on] if isinstance(on, str | int) else [] if on is None else list(on)
    if not labels:
        raise ValueError(f"on must name the columns that hold coordinates, of {frame.columns}")
    for label in labels:
        if label not in frame.columns:
            hint = near_match(label, list(map(str, frame.columns)))
            if not hint:
                hint = f": it has {frame.columns}" + "; see right_on" * (side == "right")
            raise ValueError(f"{side} has no column {label!r}{hint}")
    return labels


def _coordinates(
    frame: Any, labels: list[Any], metric: Any, omit: bool, side: str
) -> tuple[Any, Ints]:
    """The complete rows' points, which may be one column's texts, and those rows' positions."""
    columns = [frame.get_column(label) for label in labels]
    points: Array = columns[0].to_numpy()
    first = next((value for value in points if not is_null(value) and value == value), None)
    takes_text = not isinstance(metric, str) or metric == "levenshtein"
    is_text = takes_text and len(labels) == 1 and isinstance(first, str)
    if is_text:
        missing = columns[0].is_null().to_numpy()[:, None]
    else:
        points = np.column_stack(
            [
                as_floats(column.to_numpy(), f"column {column.name!r} of {side}", keep_float32=True)
                for column in columns
            ]
        )
        missing = np.isnan(points)
    rows = np.arange(len(points))
    if missing.any():
        if not omit:
            row, place = np.argwhere(missing)[0]
            raise ValueError(
                f"{side} has a missing value in row {row}, column {labels[place]!r}; fill it, or "
                "pass nan_policy='omit' to leave such rows unpaired"
            )
        rows = rows[~missing.any(axis=1)]
        points = points[rows]
    return points.tolist() if is_text else points, rows


def _joined(found: Matches, queries: Any, points: Any, keeps_unpaired: bool) -> Any:
    import narwhals as nw

    names = joined_names(queries.columns, points.columns)
    split = len(Matches._fields) + len(queries.columns)
    queries = queries.rename(dict(zip(queries.columns, names[len(found) : split], strict=True)))
    points = points.rename(dict(zip(points.columns, names[split:], strict=True)))

    def side_by_side(numbers: dict[str, Array], *frames: Any) -> Any:
        start = nw.from_dict(numbers, backend=queries.implementation)
        return nw.concat([start, *map(nw.maybe_reset_index, frames)], how="horizontal")

    table = side_by_side(found._asdict(), queries[found.query_row], points[found.row])
    if keeps_unpaired and len(alone := np.setdiff1d(np.arange(len(queries)), found.query_row)):
        unpaired = side_by_side({"query_row": alone}, queries[alone])
        table = nw.concat([table, unpaired], how="diagonal").sort("query_row", "rank")
    return nw.maybe_reset_index(table)
