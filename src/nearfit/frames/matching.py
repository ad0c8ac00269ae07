"""A nearest join of two tables, whatever their kind: for `join` and for `nearfit nearest`.

Numba is imported only by the search itself, so the command can read its files meanwhile.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

import nearfit as nf
from nearfit.core.arrays import Array, Ints
from nearfit.core.errors import Translation
from nearfit.core.inputs.checks import one_of, whole_number
from nearfit.core.inputs.convert import row_count
from nearfit.core.inputs.frames import frame_names
from nearfit.core.threads import thread_count
from nearfit.frames.ticks import as_ticks, need_ticks
from nearfit.neighbours.collector.results import EMPTY, Hits

MOST_HITS = 1_000_000
"""How many pairs a search by radius makes at a time."""

BUILDING_OPTIONS = "metric", "p", "VI", "box", "method"
"""The options that go to the making of an index, and not to its searches."""


@dataclass
class JoinSide:
    """The rows of one table that take part in a search."""

    coordinates: Any  # or an Index, whose ids are then the rows
    on: Sequence[Any]  # the names of the coordinates' columns
    rows: Ints | range  # where these rows are in the whole table; a range only if they are all
    names: Sequence[Any] = ()  # of the columns to carry
    carried: Any = None  # those columns of these rows, as a Polars or narwhals frame

    def take(self, rows: Ints) -> list[Any]:
        """The carried columns at some of the rows."""
        if not self.names:
            return []
        taken = self.carried if is_each_once(rows, len(self.rows)) else self.carried[rows]
        return list(taken.iter_columns())

    def in_table(self, rows: Ints) -> Ints:
        """Where some of these rows are in the whole table. EMPTY gives an arbitrary place."""
        is_whole = isinstance(self.rows, range) or not len(self.rows)
        return rows if is_whole else np.take(self.rows, rows, mode="clip")

    @property
    def has_plain_columns(self) -> bool:
        """Whether each of `on` is one column of `coordinates`, rather than lists or text."""
        return bool(getattr(self.coordinates, "shape", ())[1:] == (len(self.on),))

    def column_at(self, place: Any) -> Any:
        """This side's own name for a column of `coordinates`, if it has one."""
        if isinstance(place, str):  # both sides' frames have the points' names
            place = (frame_names(self.coordinates) or ()).index(place)
        return self.on[place] if self.has_plain_columns else place


def is_each_once(rows: Ints, count: int) -> bool:
    """Whether `rows` are all of `count` rows in order, so that nothing need be gathered."""
    return len(rows) == count and bool((rows[:-1] < rows[1:]).all())


class Matches(NamedTuple):
    """Pairs of a query and a point, by query and then by rank. Rows are those of `coordinates`."""

    query_row: Ints
    rank: Ints
    row: Ints
    distance: Array  # of floats, or of durations between times


def match(
    points: JoinSide,
    queries: JoinSide | None,
    k: int | None,
    radius: Any,
    keeps_empty: bool = False,
    **options: Any,
) -> Iterator[Matches]:
    """Each query's nearest `k` points, or all if that is None, that lie within `radius`.

    Without queries, they are each point's others. They come in one or more runs of queries.
    Too few points are no error. Errors name the rows and columns of the whole tables. With
    `keeps_empty`, a query that finds nothing may get an EMPTY match, which saves `with_unpaired`
    from inserting one.
    """
    from nearfit.neighbours.conditions.keywords import OF_POINTS, OF_QUERIES

    sides = dict.fromkeys(["points", *OF_POINTS], points)
    sides |= dict.fromkeys(["queries", *OF_QUERIES], queries or points)
    translation = Translation(
        rows={argument: side.rows.__getitem__ for argument, side in sides.items()},
        columns={argument: side.column_at for argument, side in sides.items()},
    )
    coordinates = points.coordinates, None if queries is None else queries.coordinates
    k = k if k is None else whole_number(k, "k", least=1)
    with translation:
        if not need_ticks(*coordinates, options):
            yield from _search(*coordinates, radius, k, keeps_empty, options)
            return
        for run in _search(*as_ticks(*coordinates, radius), k, keeps_empty, options):
            yield run._replace(distance=run.distance.view(np.int64).astype(float))


def _search(
    points: Any,
    queries: Any,
    radius: Any,
    k: int | None,
    keeps_empty: bool,
    options: dict[str, Any],
) -> Iterator[Matches]:
    if isinstance(queries, np.ndarray) and not len(queries):
        queries = []  # a column of lists has no width without rows, and this suits any
    available = row_count(points) - (queries is None)
    if k is not None and available > 0:
        yield _nearest(points, queries, min(k, available), radius, keeps_empty, options)
        return
    _check_options(options, queries is not None)
    if row_count(points) or isinstance(points, nf.Index):
        yield from _all_within(points, queries, 0 if radius is None else radius, options)
    else:  # no search can be made of points whose type and width may be unknown
        yield _no_matches(points if queries is None else queries, radius, options.get("metric"))


def _check_options(options: dict[str, Any], has_queries: bool) -> None:
    """Refuse the options that `nearest` would, where it is not called."""
    from nearfit.neighbours.conditions.keywords import Conditions, Restrictions
    from nearfit.neighbours.planner import METHOD_CHOICES
    from nearfit.neighbours.query import takes_all_ties

    takes_all_ties(options.get("ties", "first"), options.get("unique", False))
    one_of(options.get("method", "auto"), "method", METHOD_CHOICES)
    thread_count(options.get("threads"))
    conditions = {name: options.get(name) for name in Conditions.__annotations__}
    Restrictions.of("max_distance", None, conditions, has_queries)


def _no_matches(queries: Any, radius: Any, given_metric: Any) -> Matches:
    """The result without points. The queries alone then say whether distances are durations."""
    from nearfit.core.inputs.times.read import holds_times
    from nearfit.neighbours.conditions.reading import read_limits
    from nearfit.neighbours.metrics.lookup import resolve

    metric = resolve(given_metric, {})
    if holds_times(queries) and not metric.takes_mixed:
        no_times = nf.Index(queries[:0], metric)
        return _of_hits(no_times.within(queries, 0 if radius is None else radius))
    if radius is not None and (count := row_count(queries)):
        read_limits(radius, "radius", count, metric.may_be_negative)
    query_row, rank, row = np.empty((3, 0), np.int64)
    return Matches(query_row, rank, row, np.empty(0))


def _all_within(
    points: Any, queries: Any, radius: Any, options: dict[str, Any]
) -> Iterator[Matches]:
    building = {name: options.pop(name) for name in BUILDING_OPTIONS if name in options}
    options.pop("ties", None)  # every tie is within the radius
    options.pop("unique", None)  # which comes with a k
    is_built = isinstance(points, nf.Index)
    index = points if is_built else nf.Index(points, threads=options.get("threads"), **building)
    is_small = row_count(points) * row_count(points if queries is None else queries) <= MOST_HITS
    # Batches take a pass to count the hits, which a user's function may be too slow for.
    if is_small or callable(building.get("metric")):
        yield _of_hits(index.within(queries, radius, **options))
    else:
        batches = index.within_batches(queries, radius, max_hits=MOST_HITS, **options)
        yield from (_of_hits(hits, first) for first, hits in batches)


def _nearest(
    points: Any, queries: Any, k: int, radius: Any, keeps_empty: bool, options: dict[str, Any]
) -> Matches:
    search: Any = nf.Index.nearest if isinstance(points, nf.Index) else nf.nearest
    found = search(points, queries, k, max_distance=radius, **options)
    if isinstance(found, Hits):
        return _of_hits(found)
    distances, rows = (each.ravel() for each in found)
    is_kept = rows != EMPTY
    is_kept[::k] |= keeps_empty
    if is_kept.all():
        slots = np.arange(len(rows))
    else:
        slots, rows, distances = np.flatnonzero(is_kept), rows[is_kept], distances[is_kept]
    if k == 1:
        return Matches(slots, np.ones(len(slots), np.int64), rows, distances)
    query_rows = slots // k
    return Matches(query_rows, slots - query_rows * k + 1, rows, distances)


def _of_hits(hits: Any, first_query: int = 0) -> Matches:
    query_rows = np.repeat(np.arange(len(hits)), hits.counts)
    ranks = np.arange(1, len(query_rows) + 1) - hits.offsets[query_rows]
    return Matches(query_rows + first_query, ranks, hits.indices, hits.distances)


def gathered(runs: Iterable[Matches]) -> Matches:
    """What `match` gives, in one piece."""
    first, *rest = runs
    return Matches(*map(np.concatenate, zip(first, *rest, strict=True))) if rest else first


def with_unpaired(found: Matches, queries: int) -> Matches:
    """`found`, with a match whose row is EMPTY for each of so many queries that has none."""
    if np.count_nonzero(found.rank == 1) == queries:
        return found
    is_alone = np.ones(queries, bool)
    is_alone[found.query_row] = False
    alone = np.flatnonzero(is_alone)
    places = np.searchsorted(found.query_row, alone)
    fillers: list[Any] = [alone, 1, EMPTY, 0]
    return Matches(*(np.insert(a, places, b) for a, b in zip(found, fillers, strict=True)))
