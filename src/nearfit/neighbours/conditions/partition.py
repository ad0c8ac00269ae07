"""Searching points that are sorted into parts, where each query searches one part."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

import numpy as np

from nearfit.core.arrays import Ints, concatenated_ranges, offsets_of
from nearfit.core.errors import Translation
from nearfit.core.threads import run_chunks
from nearfit.neighbours.collector.constraints import (
    UNCONSTRAINED,
    of_queries,
    own_rows_among,
    plain,
    with_rows,
)
from nearfit.neighbours.collector.pairs import LaterRows, table_of_pairs
from nearfit.neighbours.collector.result_set import Constraints
from nearfit.neighbours.collector.results import Hits, Neighbours
from nearfit.neighbours.dynamic.segment import (
    COMPILING,
    Recipe,
    Segment,
    Structure,
    build,
    may_wait,
)
from nearfit.neighbours.dynamic.segments import Snapshot
from nearfit.neighbours.methods import hits
from nearfit.neighbours.methods.base import SearchMethod
from nearfit.neighbours.methods.batch import Batch
from nearfit.neighbours.methods.brute import PartScan
from nearfit.neighbours.methods.pairwise import blocked_cost, pays_to_block
from nearfit.neighbours.methods.sorting import by_part, last_up_to, mean_size, renumber
from nearfit.neighbours.planner import Workload, choose, first_need, method_class, method_of_parts
from nearfit.neighbours.points.base import PointSet
from nearfit.neighbours.points.rows import sample_rows

Answer = TypeVar("Answer")

_WORTH_A_SEGMENT = 1e6  # nanoseconds of scanning: about twice the Python of a search of its own
_A_PART = 150  # nanoseconds to build, however few its points


class _Share(NamedTuple):
    """The answer to some of the queries, in the rows of a segment whose ids are entries."""

    chosen: Ints | None  # None stands for all
    answer: Any
    segment: Segment


class Partition:
    """Has the searches of a snapshot, but keeps each query to its part in `Constraints.parts`.

    An entry is a point in a part. Entries are in the order of their parts and then of their ids,
    so ties between them fall as between points. If a method can hold all the parts, one structure
    serves them. Otherwise each part with much work gets its own, and the rest are scanned.
    """

    def __init__(
        self, snapshot: Snapshot, ids: Ints, offsets: Ints, spans: Ints | None, threads: int
    ) -> None:
        self._recipe, self._ids, self._offsets = snapshot.recipe, ids, offsets
        self._points = snapshot.points_of_living(ids, threads)
        self._metric, self._encoded = snapshot.recipe.metric.encode(self._points)
        # This raises if the user's method cannot serve the metric, even if no part needs it.
        choose(self._metric, self._encoded[:0], self._recipe.method, Workload(), 1)
        self._sizes = np.diff(offsets)
        self._largest = int(self._sizes.max())
        self._spans = UNCONSTRAINED.spans if spans is None else plain(spans.take(ids, 0), np.int64)
        self._whole: dict[type[SearchMethod], Segment] = {}
        self._own: dict[int, tuple[Segment, float]] = {}  # by part, with the queries planned for
        self._asked: Counter[int] = Counter()  # by part: its queries so far
        self._wasted = 0.0  # the nanoseconds that a structure would have saved so far
        self._shared = method_of_parts(self._metric, self._encoded.dim) if len(ids) else None

    def entries(self) -> tuple[Ints, Ints]:
        """The id and the part of each entry."""
        return self._ids, np.repeat(np.arange(len(self._sizes)), self._sizes)

    def nearest(
        self, queries: PointSet, constraints: Constraints, k: int, threads: int
    ) -> Neighbours:
        shares = self._search(lambda batch: batch.nearest(k), queries, constraints, k, threads)
        if shares[0].chosen is None:
            distances, entries = shares[0].answer
        else:
            distances = np.empty((queries.count, k))
            entries = np.empty((queries.count, k), np.int64)
            for chosen, found, segment in shares:
                distances[chosen], entries[chosen] = found.distances, segment.ids_of(found.indices)
        return Neighbours(distances, self._ids_of(entries, threads))

    def count(self, queries: PointSet, constraints: Constraints, threads: int) -> Ints:
        shares = self._search(hits.count, queries, constraints, 0, threads)
        return _by_query(shares, [share.answer for share in shares])

    def within(self, queries: PointSet, constraints: Constraints, threads: int) -> Hits:
        shares = self._search(hits.within, queries, constraints, 0, threads)
        found = [share.answer for share in shares]
        if shares[0].chosen is None:
            ids = self._ids_of(found[0].indices, threads)
            return Hits(found[0].distances, ids, found[0].offsets)
        offsets = offsets_of(_by_query(shares, [each.counts for each in found]))
        distances, entries = np.empty(offsets[-1]), np.empty(offsets[-1], np.int64)
        for chosen, each, segment in shares:
            places = concatenated_ranges(offsets[chosen], each.counts)
            distances[places], entries[places] = each.distances, segment.ids_of(each.indices)
        return Hits(distances, self._ids_of(entries, threads), offsets)

    def pairs(self, queries: PointSet, constraints: Constraints, threads: int) -> Ints:
        later = constraints._replace(later_only=True)
        shares = self._search(hits.later_rows, queries, later, 0, threads)
        rows, starts, held = [], [], 0
        for _, found, segment in shares:
            used = found.rows[: (found.starts + found.counts).max(initial=0)]
            # A query that was searched twice leaves a gap, which holds anything.
            rows.append(used if segment.ids is None else segment.ids.take(used, mode="clip"))
            starts.append(held + found.starts)
            held += len(used)
        counts = _by_query(shares, [share.answer.counts for share in shares])
        entries = np.concatenate(rows, dtype=np.int32)
        whole = LaterRows(entries, _by_query(shares, starts), counts, self._ids)
        return table_of_pairs(constraints.own_rows, [whole], threads)

    def _ids_of(self, entries: Ints, threads: int) -> Ints:
        renumber(entries, self._ids, threads)
        return entries

    def _search(
        self,
        run: Callable[[Batch], Answer],
        queries: PointSet,
        constraints: Constraints,
        k: int,
        threads: int,
    ) -> list[_Share]:
        """Run a search on each busy part by itself, and on all the other parts at once."""
        constraints = self._of_entries(constraints, threads)
        parts, recipe = constraints.parts, self._recipe._replace(threads=threads)
        kind = self._method_for_all(parts, k or 10, threads)
        busy = list(self._busy_parts(parts, threads)) if kind is PartScan else []
        if constraints.direction and self._points.count:
            kind, busy = method_class("SortedLine"), []
        elif (busy or kind is not PartScan) and self._waits_to_compile(parts, threads):
            kind, busy = PartScan, []

        def search(part: int | None, chosen: Ints | None, recipe: Recipe) -> _Share:
            asked, own, rows = queries, constraints, {"points": self._ids.item}
            if chosen is not None:
                asked, own = queries.take(chosen), of_queries(constraints, chosen)
                rows["queries"] = chosen.item
            with Translation(rows=rows):  # type: ignore[arg-type]
                if part is None:
                    segment = self._segment_of_all(kind, recipe.threads)
                else:
                    segment = self._segment_of(part, recipe, Workload(asked.count, k or 10))
                    own = own._replace(parts=UNCONSTRAINED.parts)
                return _Share(chosen, *segment.search(run, recipe, asked, own, k))

        if not busy:
            return [search(None, None, recipe)]
        # Many parts keep the threads busy by themselves, and so overlap their builds.
        most = max(len(chosen) for _, chosen in busy)
        is_even = most * 4 * threads <= queries.count and not self._metric.holds_gil
        each = recipe._replace(threads=1) if is_even else recipe
        shares = run_chunks(
            lambda i, _: search(*busy[i], each), len(busy), 1, threads if is_even else 1
        )
        is_left = np.ones(queries.count, bool)
        for _, chosen in busy:
            is_left[chosen] = False
        return [*shares, search(None, np.flatnonzero(is_left), recipe)] if is_left.any() else shares

    def _of_entries(self, constraints: Constraints, threads: int) -> Constraints:
        """Convert constraints from ids to entries."""
        own, ids = constraints.own_rows, self._ids
        if own.size and ids.size:
            places = last_up_to(ids, self._offsets, constraints.parts, own, threads)
            own = own_rows_among(ids, places, constraints)
        rest = with_rows(constraints._replace(spans=UNCONSTRAINED.spans), ids)
        if rest.allowed.size and rest.allowed.all():  # the parts were made for this mask
            rest = rest._replace(allowed=UNCONSTRAINED.allowed)
        return rest._replace(own_rows=own, spans=self._spans)

    def _method_for_all(self, parts: Ints, k: int, threads: int) -> type[SearchMethod]:
        """The method for all parts at once: the scan, until a structure repays its build."""
        metric, points = self._metric, self._encoded
        choice, kind = self._recipe.method, self._shared
        if kind is None or choice not in ("auto", kind.name):
            return PartScan
        size, dim = int(mean_size(self._offsets, parts)), points.dim
        scan, search = (each.estimate(metric, size, dim, dim, k).query for each in (PartScan, kind))
        if choice == "auto" and kind not in self._whole:
            self._wasted += max(len(parts) * (scan - search), 0)
            building = kind.estimate(metric, points.count, dim, dim, k).build
            if self._wasted < building + _A_PART * len(self._sizes):
                return PartScan
        workload = Workload(len(parts) * size // points.count, k)
        if workload.queries * search < 4 * _WORTH_A_SEGMENT:
            return kind
        # Parts with so much work get methods of their own, unless a typical one would get a tree.
        some = parts[sample_rows(len(parts), 64)]
        typical = some[np.argsort(self._sizes[some])[len(some) // 2]]
        own = points[self._offsets[typical] : self._offsets[typical + 1]]
        is_same = choose(metric, own, choice, workload, threads).name == kind.name == "tree"
        return kind if is_same else PartScan

    def _waits_to_compile(self, parts: Ints, threads: int) -> bool:
        """Whether to scan, because the search is short and its method may need compiling."""
        if first_need(Partition, self._metric, self._encoded).set() or not may_wait(self._recipe):
            return False
        scanning = len(parts) * mean_size(self._offsets, parts) * self._metric.cost
        return scanning < COMPILING * threads

    def _busy_parts(self, parts: Ints, threads: int) -> Iterator[tuple[int, Ints]]:
        """Each part that is worth a method of its own, and its queries."""
        sizes, cost = self._sizes, float(self._metric.cost)
        if len(parts) * self._largest * cost < _WORTH_A_SEGMENT:
            return
        asked = np.bincount(parts, minlength=len(sizes))
        in_blocks = pays_to_block(self._metric, sizes, asked)
        work = asked * np.where(in_blocks, blocked_cost(sizes, self._encoded.dim), sizes * cost)
        if (busy := np.flatnonzero(work > _WORTH_A_SEGMENT)).size:
            order, offsets = by_part(parts, len(sizes), threads)
            for part in busy.tolist():
                yield part, order[offsets[part] : offsets[part + 1]]

    def _segment_of_all(self, kind: type[SearchMethod], threads: int) -> Segment:
        if kind not in self._whole:
            method = kind.build_parts(self._metric, self._encoded, self._offsets, threads)
            self._whole[kind] = Segment(Structure(method), len(self._ids), len(self._ids))
        return self._whole[kind]

    def _segment_of(self, part: int, recipe: Recipe, workload: Workload) -> Segment:
        """A part's own segment, which is planned again once it has had eight times the queries."""
        self._asked[part] += int(workload.queries)
        segment, planned_for = self._own.get(part, (None, 0))
        if segment is None or self._asked[part] > 8 * planned_for:
            start, stop = self._offsets[part : part + 2]
            recipe = recipe._replace(workload=Workload(self._asked[part], workload.k))
            segment = build(recipe, self._points[start:stop], np.arange(start, stop))
            self._own[part] = segment, self._asked[part]
        return segment


def _by_query(shares: list[_Share], values: list[Ints]) -> Ints:
    """A value for each query, from those of each share's."""
    if shares[0].chosen is None:
        return values[0]
    joined = np.empty(sum(map(len, values)), np.int64)
    for share, each in zip(shares, values, strict=True):
        joined[share.chosen] = each
    return joined
