"""Searches that need no index to be kept."""

from typing import Any, Literal, Unpack, overload

from numpy.typing import ArrayLike

from nearfit.core.arrays import Floats
from nearfit.core.inputs.checks import one_of, whole_number
from nearfit.core.memory import refuse_beyond_memory
from nearfit.core.threads import thread_count
from nearfit.neighbours.collector.results import Hits, Neighbours
from nearfit.neighbours.conditions.as_of import nearest_by_sweep, pays_to_sweep
from nearfit.neighbours.conditions.keywords import Conditions, Limit, Restrictions
from nearfit.neighbours.conditions.shapes import as_rows
from nearfit.neighbours.dynamic.segment import Recipe
from nearfit.neighbours.dynamic.segments import Snapshot
from nearfit.neighbours.inputs import read_points
from nearfit.neighbours.matrices.choice import distance_matrix
from nearfit.neighbours.metrics.lookup import MetricLike
from nearfit.neighbours.planner import METHOD_CHOICES, MethodChoice, Workload
from nearfit.neighbours.query import OneShotKeywords, Ties, prepare, read_queries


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
    asked, restrictions = read_queries(reader, queries, restrictions, threads)
    k, method = whole_number(k, "k", 1), one_of(method, "method", METHOD_CHOICES)
    takes_one = k == 1 and ties == "first" and unique is False and method == "auto"
    if asked is None:
        asked = held
    elif takes_one and pays_to_sweep(reader.metric, held, asked, restrictions):
        return nearest_by_sweep(reader.metric, held, asked, restrictions, threads)
    is_masked = not restrictions.given.keys().isdisjoint(("mask", "by", "at"))
    recipe = Recipe(reader.metric, method, threads, Workload(asked.count, k, is_masked))
    snapshot = Snapshot.of(recipe, held, borrow=True)
    return prepare(snapshot, asked, restrictions, threads).nearest(k, ties, unique)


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
    matrix = distance_matrix(*reader.metric.encode(held), queries, threads)
    matrix = reader.metric.reported(matrix, queries)
    return matrix[0] if is_single else matrix.reshape(*shape or [len(queries)], len(held))
