"""A changing set of points, as a few unchanging segments: Bentley and Saxe's logarithmic method.

Each segment is at least twice the size of the next, so there are O(log n) of them and a point is
rebuilt O(log n) times. A removed point is masked until half of its segment is gone.
"""

from dataclasses import dataclass, field
from functools import reduce
from typing import Any, Self

import numpy as np

from nearfit.core.arrays import Ints
from nearfit.core.errors import InputError
from nearfit.neighbours.collector.constraints import plain
from nearfit.neighbours.collector.merge import merge_hits, merge_nearest
from nearfit.neighbours.collector.pairs import table_of_pairs
from nearfit.neighbours.collector.result_set import Constraints
from nearfit.neighbours.collector.results import EMPTY, Hits, Neighbours
from nearfit.neighbours.dynamic.segment import Recipe, Segment, build
from nearfit.neighbours.methods.hits import count, later_rows, within
from nearfit.neighbours.points.base import PointSet

_SMALLEST = 256  # a segment below this size is rebuilt with any new points


@dataclass(frozen=True, slots=True)
class Snapshot:
    """An index's points at one moment: segments in the order of their ids."""

    recipe: Recipe
    segments: tuple[Segment, ...]
    size: int
    next_id: int
    lease: object = None  # lives as long as a search that relies on the masks staying as they are
    kept: dict[Any, Any] = field(default_factory=dict)  # what searches leave for later ones

    @classmethod
    def of(cls, recipe: Recipe, points: PointSet, borrow: bool) -> Self:
        """The snapshot whose ids are the rows of `points`."""
        segment = build(recipe, points, None, borrow=borrow, verify=True)
        return cls(recipe, (segment,), len(points), len(points))

    def ids(self) -> Ints:
        return np.concatenate([segment.living_ids() for segment in self.segments])

    def points(self, threads: int) -> PointSet:
        return _joined([segment.living_points(threads) for segment in self.segments])

    def points_of(self, ids: Ints, threads: int) -> PointSet:
        """A new set of the points with these ids, which may repeat and come in any order."""
        if not (ids[:-1] < ids[1:]).all():
            distinct, places = np.unique(ids, return_inverse=True)
            return self.points_of(distinct, threads)[places]
        located = zip(self.segments, self._locate(ids), strict=True)
        parts = [segment.points_at(rows, threads) for segment, rows in located if len(rows)]
        return _joined(parts or [self.segments[0].points_at(ids, threads)])

    def points_of_living(self, ids: Ints, threads: int) -> PointSet:
        """The same for many ids, which are known to be there."""
        if len(self.segments) == 1 and self.segments[0].ids is None:
            return self.segments[0].points_at(ids, threads)
        rows = np.empty(self.next_id, np.int64)
        rows[self.ids()] = np.arange(self.size)
        return self.points(threads).take(rows[ids], threads)

    def _locate(self, ids: Ints, outcome: str = "") -> list[Ints]:
        """For each segment, its rows among the distinct `ids`, which must all be living."""
        located = [_living_rows(segment, ids) for segment in self.segments]
        if sum(map(len, located)) == len(ids):
            return located
        found = [segment.ids_of(rows) for segment, rows in zip(self.segments, located, strict=True)]
        absent = np.setdiff1d(ids, np.concatenate(found))[0]
        fault = "was already removed" if 0 <= absent < self.next_id else "is not in the index"
        if absent == EMPTY:
            fault = "marks an empty slot of a result, so keep only found.indices[found.filled]"
        raise InputError(f"id {absent} {fault}{outcome}", argument="ids")

    def _recipe(self, threads: int) -> Recipe:
        recipe = self.recipe
        return recipe if threads == recipe.threads else recipe._replace(threads=threads)

    def nearest(
        self, queries: PointSet, constraints: Constraints, k: int, threads: int
    ) -> Neighbours:
        best, recipe = None, self._recipe(threads)
        for segment in self.segments:
            if best is not None:
                limits = np.minimum(best.distances[:, -1], constraints.limits)
                constraints = constraints._replace(limits=plain(limits, np.float64))
            found, searched = segment.search(
                lambda b: b.nearest(k), recipe, queries, constraints, k
            )
            if searched.ids is not None:
                found = Neighbours(found.distances, searched.ids_of(found.indices))
            best = found if best is None else merge_nearest(best, found)
        assert best is not None
        return best

    def count(self, queries: PointSet, constraints: Constraints, threads: int) -> Ints:
        own, allowed, metric = constraints.own_rows, constraints.allowed, self.recipe.metric
        finds_itself = metric.length_power and not metric.takes_gaps  # a row of gaps finds nothing
        if own.size and finds_itself and not (constraints.groups.size or constraints.times.size):
            # A tree counts whole boxes only if no row is left out. So count all, and subtract.
            counts = self.count(queries, constraints._replace(own_rows=own[:0]), threads)
            return counts - (allowed[own] if allowed.size else 1)
        arguments = count, self._recipe(threads), queries, constraints, 0
        return reduce(np.add, (segment.search(*arguments)[0] for segment in self.segments))

    def within(self, queries: PointSet, constraints: Constraints, threads: int) -> Hits:
        def search(segment: Segment) -> Hits:
            recipe = self._recipe(threads)
            found, searched = segment.search(within, recipe, queries, constraints, 0)
            ids = searched.ids_of(found.indices)
            return Hits(found.distances, ids, found.offsets, self.next_id)

        return reduce(merge_hits, map(search, self.segments))

    def pairs(self, queries: PointSet, constraints: Constraints, threads: int) -> Ints:
        """The table of each query's own id and the later ids that it finds."""
        arguments = self._recipe(threads), queries, constraints._replace(later_only=True), 0
        parts = []
        for segment in self.segments:
            found, searched = segment.search(later_rows, *arguments)
            parts.append(found if searched.ids is None else found._replace(ids=searched.ids))
        return table_of_pairs(constraints.own_rows, parts, threads)

    def added(self, points: PointSet) -> "Snapshot":
        """This snapshot with `points` under the next ids."""
        kept, size, next_id = list(self.segments), len(points), self.next_id + len(points)
        parts, ids = [points], [np.arange(self.next_id, next_id)]
        while kept and kept[-1].living < max(2 * size, _SMALLEST):
            last = kept.pop()
            size += last.living
            if last.living:  # or else its type, such as that of [], would widen the new points
                parts.insert(0, last.living_points(self.recipe.threads))
                ids.insert(0, last.living_ids())
        # Verifying only when a segment passes a power of two keeps its cost in proportion.
        verify = size.bit_length() > (size - len(points)).bit_length()
        merged = build(self.recipe, points.concatenate(parts), np.concatenate(ids), verify=verify)
        return Snapshot(self.recipe, (*kept, merged), self.size + len(points), next_id)

    def removed(self, ids: Ints, in_place: bool) -> "Snapshot":
        """This snapshot without the distinct `ids`. Unless `in_place`, this one stays as it is."""
        located = self._locate(ids, "; nothing was removed")
        changes, segments = list(zip(self.segments, located, strict=True)), []
        # A rebuild may be interrupted, and must then leave this snapshot whole.
        in_place &= all(2 * (each.living - len(rows)) >= each.size for each, rows in changes)
        for segment, rows in changes:
            if len(rows):
                alive = np.ones(segment.size, bool) if segment.alive is None else segment.alive
                alive = alive if in_place else alive.copy()
                alive[rows] = False
                segment = segment._replace(alive=alive, living=segment.living - len(rows))
            if 2 * segment.living < segment.size:
                ids_left = segment.living_ids() if segment.living else None
                segment = build(self.recipe, segment.living_points(self.recipe.threads), ids_left)
            segments.append(segment)
        left = [segment for segment in segments if segment.size] or segments[:1]
        return Snapshot(self.recipe, tuple(left), self.size - len(ids), self.next_id)


def _joined(parts: list[PointSet]) -> PointSet:
    return parts[0] if len(parts) == 1 else parts[0].concatenate(parts)


def _living_rows(segment: Segment, ids: Ints) -> Ints:
    if segment.ids is None:
        rows = ids[(ids >= 0) & (ids < segment.size)]
    else:
        rows = np.searchsorted(segment.ids, ids)
        rows = rows[segment.ids.take(rows, mode="clip") == ids]
    return rows if segment.alive is None else rows[segment.alive[rows]]
