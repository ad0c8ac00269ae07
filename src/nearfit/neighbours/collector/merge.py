"""Combining the results of searches of separate sets of points."""

import numpy as np

from nearfit.core.arrays import Ints
from nearfit.core.errors import Message, Name
from nearfit.core.jit.decorators import kernel
from nearfit.core.memory import refuse_beyond_memory
from nearfit.neighbours.collector.results import Hits, Neighbours
from nearfit.neighbours.collector.sort import Candidates, merge

_PAD = np.zeros(1, np.int64)

FEWER_HITS = Message(
    "use a smaller ", Name("radius"), Name("within_batches", ", count(), or within_batches()")
)


def merge_nearest(first: Neighbours, second: Neighbours) -> Neighbours:
    """The best k of two (m, k) results for the same queries, whose indices differ."""
    count, k = first.indices.shape
    offsets = np.arange(count + 1) * k
    both = [Hits(each.distances.ravel(), each.indices.ravel(), offsets) for each in (first, second)]
    merged = _merge_into(both[0], both[1], offsets)
    return Neighbours(merged.distances.reshape(count, k), merged.indices.reshape(count, k))


def merge_hits(first: Hits, second: Hits) -> Hits:
    offsets = first.offsets + second.offsets
    # The two sets, their padded copies and the result are all held at once.
    refuse_beyond_memory(3 * 16 * int(offsets[-1]), f"merging {offsets[-1]:,} hits", FEWER_HITS)
    return _merge_into(first, second, offsets)


def _merge_into(first: Hits, second: Hits, offsets: Ints) -> Hits:
    out = np.empty(offsets[-1]), np.empty(offsets[-1], np.int64)
    left, right = _padded(first), _padded(second)
    _merge_runs(left, first.offsets, right, second.offsets, out, offsets)
    return Hits(*out, offsets, first.point_count)


def _padded(hits: Hits) -> Candidates:
    return np.concatenate([hits.distances, _PAD], dtype=float), np.concatenate([hits.indices, _PAD])


@kernel
def _merge_runs(
    left: Candidates, a: Ints, right: Candidates, b: Ints, out: Candidates, at: Ints
) -> None:
    for i in range(at.size - 1):
        merge(left, a[i], a[i + 1], right, b[i], b[i + 1], out, at[i], at[i + 1] - at[i])
