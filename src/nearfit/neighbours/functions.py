"""Searches that need no index to be kept."""

from typing import Any, Literal, Unpack, overload

from numpy.typing import ArrayLike

from nearfit.core.arrays import Floats
from nearfit.core.inputs.checks import one_of, whole_number
from nearfit.core.memory import refuse_beyond_memory
from nearfit.core.threads import thread_count
from nearfit.neighbours.collector.results import Hits, Neighbours
from nearfit.neighbours.conditions.as_of import Sweep, pays_to_sweep
from nearfit.neighbours.conditions.keywords import Conditions, Limit, Restrictions
from nearfit.neighbours.conditions.shapes import as_rows
from nearfit.neighbours.dynamic.segment import Recipe
from nearfit.neighbours.dynamic.segments import Snapshot
from nearfit.neighbours.inputs import read_points
from nearfit.neighbours.methods.pairwise import all_distances
from nearfit.neighbours.metrics.lookup import MetricLike
from nearfit.neighbours.planner import METHOD_CHOICES, MethodChoice, Workload
from nearfit.neighbours.query import OneShotKeywords, Ties, prepare


@overload
def nearest(
    points: Any,
    queries: Any = None,
    k: int = 1,
    metric: MetricLike | None = None,
    *,
    ties: Literal["first"] = "first",
    **options: Unpack[OneShotKeywords],
) -> Neighbours: ...
@overload
def nearest(
    points: Any,
    queries: Any = None,
    k: int = 1,
    metric: MetricLike | None = None,
    *,
    ties: Ties,
    **options: Unpack[OneShotKeywords],
) -> Neighbours | Hits: ...
def nearest(
    points: Any,
    queries: Any = None,
    k: int = 1,
    metric: MetricLike | None = None,
    *,
    p: float | None = None,
    VI: ArrayLike | None = None,
    box: ArrayLike | None = None,
    max_distance: Limit | None = None,
    ties: Ties = "first",
    unique: bool = False,
    method: MethodChoice = "auto",
    threads: int | None = None,
    **conditions: Unpack[Conditions],
) -> Neighbours | Hits:
    """Find each query's nearest points, without keeping an index.

    This gives what `Index(points, …).nearest(queries, k, …)` does. It builds a tree only if that
    is faster than a scan for this many queries, and copies the points only if a method needs to.

    Parameters
    ----------
    points : array_like or data frame
        An (n, d) table, n numbers, n strings, or under a function any n objects.
    queries : array_like or data frame, optional
        One point, m of them, or an array of any leading shape, such as (height, width, 3). By
        default each point is a query, and finds only the others.
    k : int, default 1
        The number of neighbours.
    metric : str, callable, Metric or one of `nearfit.metrics`, optional
        The distance, by default "euclidean".
    p, VI, box, method, threads : optional
        As for `Index`.
    max_distance, ties, unique : optional
        As for `Index.nearest`.
    **conditions
        `by` and `query_by`, `valid` and `at`, `groups` and `query_groups`, `direction` and `mask`:
        likewise.

    Returns
    -------
    Neighbours or Hits
        `(distances, indices)`, each of shape (m, k), or (k,) for one query. With `ties="all"`,
        what `Index.within` returns.

    Examples
    --------
    >>> distances, indices = nf.nearest([[0, 0], [3, 4], [6, 8]], [[6, 7], [0, 1]])
    >>> indices.ravel(), distances.ravel()
    (array([2, 0]), array([1., 1.]))
    """
    threads = thread_count(threads)
    reader, held, _ = read_points(points, metric, {"p": p, "VI": VI, "box": box}, threads)
    restrictions = Restrictions.of("max_distance", max_distance, conditions, queries is not None)
    queries, shape = as_rows(queries, reader.metric, reader.schema.are_scalars)
    restrictions = restrictions.for_shape(shape)
    restrictions.refuse_misaligned(reader.row_labels, queries)
    asked = held if queries is None else reader.queries(queries, threads=threads)
    count = len(asked[0] if isinstance(asked, tuple) else asked)
    given, sweep = restrictions.given, None
    takes_one = whole_number(k, "k", 1) == 1 and (ties, unique, method) == ("first", False, "auto")
    if (
        takes_one
        and isinstance(asked, tuple)
        and pays_to_sweep(reader.metric, held, asked[0], given)
    ):
        sweep = Sweep(reader.metric, held, given.pop("by", None), given.pop("query_by", None))
    is_masked = sweep is not None or not given.keys().isdisjoint(("mask", "by", "at"))
    workload = Workload(count, k, is_masked)
    recipe = Recipe(reader.metric, one_of(method, "method", METHOD_CHOICES), threads, workload)
    query = prepare(Snapshot.of(recipe, held, True), asked, restrictions, threads)
    if sweep is not None:  # which is asked for nothing but the nearest
        query = query._replace(searched=sweep)  # type: ignore[arg-type]
    return query.nearest(k, ties, unique)


def distances(
    points: Any,
    reference: Any,
    metric: MetricLike | None = None,
    *,
    p: float | None = None,
    VI: ArrayLike | None = None,
    box: ArrayLike | None = None,
    threads: int | None = None,
) -> Floats:
    """Measure the distance to every point. These are the very numbers that a search reports.

    Parameters
    ----------
    points : array_like or data frame
        As for `Index`.
    reference : array_like or data frame
        The point to measure from, m of them, or an array of them in any leading shape.
    metric, p, VI, box, threads : optional
        As for `Index`.

    Returns
    -------
    ndarray
        The distances in row order: of shape (n,), or (m, n) for m references, and so on.

    Examples
    --------
    >>> nf.distances([[0, 0], [3, 4]], [0, 0])
    array([0., 5.])
    """
    threads = thread_count(threads)
    reader, held, _ = read_points(points, metric, {"p": p, "VI": VI, "box": box}, threads)
    reference, shape = as_rows(reference, reader.metric, reader.schema.are_scalars, "reference")
    queries, is_single = reader.queries(reference, "reference", threads)
    what = f"{len(queries):,} × {len(held):,} distances"
    refuse_beyond_memory(8 * len(queries) * len(held), what, "pass fewer references at a time")
    matrix = all_distances(*reader.metric.encode(held), queries, threads)
    matrix = reader.metric.reported(matrix, queries)
    return matrix[0] if is_single else matrix.reshape(*shape or [len(queries)], len(held))
