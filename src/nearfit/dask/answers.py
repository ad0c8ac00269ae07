"""One partition's neighbours for one block of queries, and the merging of such answers."""

from functools import reduce
from typing import Any

import numpy as np

from nearfit.core.arrays import Array, offsets_of
from nearfit.core.errors import Translation
from nearfit.core.inputs.convert import row_count
from nearfit.core.inputs.times.units import finest_unit, in_unit
from nearfit.neighbours.collector.merge import merge_hits, merge_nearest
from nearfit.neighbours.collector.results import EMPTY, Hits, Neighbours
from nearfit.neighbours.conditions.keywords import OF_QUERIES, as_keywords
from nearfit.neighbours.functions import nearest
from nearfit.neighbours.metrics.elapsed import as_keys, from_keys

_BY_QUERY: tuple[str | None, ...] = "queries", *OF_QUERIES


def search(
    k: int,
    options: dict[str, Any],
    first_row: int,
    first_query: int,
    points: Any,
    queries: Any,
    given: dict[str, Any],
) -> Neighbours | Hits:
    """k slots of neighbours among one partition's points, which are numbered as in the whole.

    If `queries` is None, each of these points finds its others.
    """
    available = min(k, row_count(points) - (queries is None))
    if not available:  # a lone point has no others, but a search that finds nothing checks it
        queries, given, available = points, given | {"mask": np.zeros(1, bool)}, 1
    options = options | {"metric": options["metric"].metric}
    rows: dict[str | None, Any] = dict.fromkeys(_BY_QUERY, lambda row: first_query + row)
    rows[None] = lambda row: first_row + row
    with Translation(rows=rows):
        found = nearest(points, queries, available, **as_keywords(given), **options)
    if isinstance(found, Hits):
        return Hits(found.distances, found.indices + first_row, found.offsets)
    distances, indices = found
    np.add(indices, first_row, out=indices, where=indices != EMPTY)
    if available < k:
        room = (0, 0), (0, k - available)
        empty = np.array("NaT", distances.dtype) if distances.dtype.kind == "m" else np.inf
        distances = np.pad(distances, room, constant_values=empty)
        indices = np.pad(indices, room, constant_values=EMPTY)
    return Neighbours(distances, indices)


def best(k: int, answers: list[Any]) -> Neighbours | Hits:
    """The k nearest of several answers to the same queries; for `Hits`, with all that tie."""
    if answers[0].distances.dtype.kind == "m":
        unit = finest_unit(*(each.distances.dtype for each in answers))
        keyed = [
            _with_distances(each, as_keys(in_unit(each.distances, unit, "queries")))
            for each in answers
        ]
        found = best(k, keyed)
        return _with_distances(found, from_keys(found.distances, unit))
    if not isinstance(answers[0], Hits):
        merged: Neighbours = reduce(merge_nearest, answers)
        return merged
    hits: Hits = reduce(merge_hits, answers)
    counts, limits = hits.counts, np.full(len(hits), np.inf)
    limits[counts > k] = hits.distances[hits.offsets[:-1][counts > k] + k - 1]
    kept: Array = hits.distances <= np.repeat(limits, counts)
    return Hits(hits.distances[kept], hits.indices[kept], offsets_of(kept)[hits.offsets])


def _with_distances(found: Neighbours | Hits, distances: Array) -> Neighbours | Hits:
    if isinstance(found, Hits):
        return Hits(distances, found.indices, found.offsets)
    return Neighbours(distances, found.indices)


def in_sequence(point_count: int, answers: list[Hits]) -> Hits:
    """The answers to one block of queries after another, as one."""
    return Hits(
        np.concatenate([hits.distances for hits in answers]),
        np.concatenate([hits.indices for hits in answers]),
        offsets_of(np.concatenate([hits.counts for hits in answers])),
        point_count,
    )
