"""One call's queries and options, checked, and the kinds of answer that they can have."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self, get_args

import numpy as np
from numpy.typing import ArrayLike

from nearfit.core.arrays import Array, Floats, Ints, offsets_of, read_only
from nearfit.core.errors import InputError, Name, Translation
from nearfit.core.inputs.checks import one_of, true_or_false, whole_number
from nearfit.core.memory import refuse_beyond_memory
from nearfit.neighbours.collector.constraints import of_queries, plain
from nearfit.neighbours.collector.result_set import Constraints
from nearfit.neighbours.collector.results import Hits, Neighbours
from nearfit.neighbours.conditions.keywords import Conditions, Limit, Restrictions
from nearfit.neighbours.conditions.reading import limit_and_direction, read_mask
from nearfit.neighbours.conditions.shapes import Shape, as_rows
from nearfit.neighbours.dynamic.segments import Snapshot
from nearfit.neighbours.inputs import PointReader
from nearfit.neighbours.planner import MethodChoice
from nearfit.neighbours.points.base import PointSet

if TYPE_CHECKING:
    from nearfit.neighbours.conditions.partition import Partition

Ties = Literal["first", "all"]
TIES: tuple[Ties, ...] = get_args(Ties)


class NearestKeywords(Conditions, total=False):
    """For overloads: the keywords of `Index.nearest` that do not change its return type."""

    max_distance: Limit | None
    unique: bool
    threads: int | None


class OneShotKeywords(NearestKeywords, total=False):
    """Those of `nearfit.nearest`."""

    p: float | None
    VI: ArrayLike | None
    box: ArrayLike | None
    method: MethodChoice


class Query(NamedTuple):
    """A search that is ready to run."""

    snapshot: Snapshot
    queries: PointSet
    shape: Shape  # the queries' leading shape: () for a single query
    constraints: Constraints
    threads: int
    searched: "Snapshot | Partition"  # the snapshot, or under `by` or `valid` its partition

    def _constrained(self, **changes: Any) -> Self:
        return self._replace(constraints=self.constraints._replace(**changes))

    def nearest(self, k: Any, ties: Ties, unique: bool = False) -> Neighbours | Hits:
        snapshot, queries, shape, constraints, threads, searched = self
        k = checked_k(k, snapshot.size, bool(constraints.own_rows.size))
        if shape:
            what = f"{k:,} neighbours of {queries.count:,} queries"
            refuse_beyond_memory(16 * k * queries.count, what, "pass fewer queries at a time")
        takes_ties = takes_all_ties(ties, unique)
        if unique:
            from nearfit.neighbours.one_to_one.greedy import match_greedily

            found = match_greedily(snapshot, searched, queries, constraints, k, threads)
        else:
            found = searched.nearest(queries, constraints, k, threads)
        if takes_ties:
            limits = np.minimum(found.distances[:, -1], constraints.limits)
            return self._constrained(limits=plain(limits, np.float64)).within()
        distances, indices = self._reported(found.distances), found.indices
        return Neighbours(
            distances.reshape(*shape, k), indices.reshape(*shape, k), snapshot.next_id
        )

    def within(self) -> Neighbours | Hits:
        hits = self._hits(self.queries, self.constraints)
        return hits if self.shape else hits[0]

    def _hits(self, queries: PointSet, constraints: Constraints) -> Hits:
        hits = self.searched.within(queries, constraints, self.threads)
        distances = self._reported(hits.distances)
        return Hits(distances, hits.indices, hits.offsets, self.snapshot.next_id)

    def _reported(self, distances: Floats) -> Array:
        return self.snapshot.recipe.metric.reported(distances, self.queries)

    def count(self) -> Ints | int:  # type: ignore[override]
        counts = self.searched.count(self.queries, self.constraints, self.threads)
        return counts.reshape(self.shape) if self.shape else int(counts[0])

    def copied(self) -> Self:
        """This query, sharing no memory with the caller's arrays."""
        fields = self.constraints._asdict().items()
        arrays = {name: read_only(a.copy()) for name, a in fields if isinstance(a, np.ndarray)}
        return self._constrained(**arrays)._replace(queries=self.queries.owned(1, borrow=False))

    def batches(self, max_hits: int) -> Iterator[tuple[int, Hits]]:
        _, queries, _, constraints, threads, searched = self
        offsets, start = offsets_of(searched.count(queries, constraints, threads)), 0
        while start < queries.count:
            stop = int(np.searchsorted(offsets, offsets[start] + max_hits, "right")) - 1
            run = slice(start, max(stop, start + 1))
            yield start, self._hits(queries[run], of_queries(constraints, run))
            start = run.stop

    def pairs(self) -> Ints:
        queries, constraints = self.queries, self.constraints
        if constraints.direction:
            raise InputError("pairs have no ", Name("direction"), "; use within(None, radius)")
        if constraints.allowed.size:
            chosen = constraints.allowed[constraints.own_rows]
            queries, constraints = queries[chosen], of_queries(constraints, chosen)
        with Translation(rows={"queries": constraints.own_rows.item}):
            pairs = self.searched.pairs(queries, constraints, self.threads)
        if constraints.times.size:  # each of a pair must be open at the other's time
            times = self.constraints.times[np.searchsorted(self.constraints.own_rows, pairs[:, 1])]
            starts, stops = constraints.spans[pairs[:, 0]].T
            pairs = pairs[(starts <= times) & (times <= stops)]
        return pairs


def checked_k(k: Any, points: int, are_own_queries: bool) -> int:
    number = whole_number(k, "k", least=1)
    if number > points - are_own_queries:
        others = ", and each finds only the others" * are_own_queries
        raise InputError(
            Name("k"), f" = {number} is too many: there are only {points} points{others}"
        )
    return number


def takes_all_ties(ties: Any, unique: Any) -> bool:
    """Whether `ties` is "all". It also checks `unique`, which does not go with that."""
    takes_all = ties != "first" and one_of(ties, "ties", TIES) == "all"
    if true_or_false(unique, "unique") and takes_all:
        raise InputError(
            Name("unique", "unique=True"),
            " gives a tie to the earlier row, so it cannot take them all; leave out ",
            Name("ties", "ties='all'"),
        )
    return takes_all


def read_queries(
    reader: PointReader, values: Any, restrictions: Restrictions, threads: int
) -> tuple[PointSet | None, Restrictions]:
    """The checked queries along one axis, if any were given, and the restrictions to match."""
    values, shape = as_rows(values, reader.metric, reader.schema.are_scalars)
    restrictions = restrictions.for_shape(shape)
    restrictions.refuse_misaligned(reader.row_labels, values)
    if values is None:
        return None, restrictions
    queries, is_single = reader.queries(values, "queries", threads)
    return queries, restrictions._replace(shape=()) if is_single else restrictions


def prepare(
    snapshot: Snapshot, queries: PointSet, restrictions: Restrictions, threads: int
) -> Query:
    """Check the restrictions' values. If the call had no queries, pass the snapshot's points."""
    given, ids, metric = restrictions.given, snapshot.next_id, snapshot.recipe.metric
    constraints = limit_and_direction(restrictions, metric, queries, lambda: snapshot.points(1))
    if not restrictions.has_queries:
        constraints = constraints._replace(own_rows=plain(snapshot.ids(), np.int64))
    if "mask" in given:
        constraints = constraints._replace(allowed=read_mask(given["mask"], ids))
    if "groups" in given:
        from nearfit.neighbours.conditions.labels import read_groups

        if "query_groups" in given:
            own, theirs = read_groups(given["groups"], given["query_groups"], ids, queries.count)
        else:
            own = read_groups(given["groups"], [], ids, 0)[0]
            theirs = plain(own[constraints.own_rows], np.int64)
        constraints = constraints._replace(groups=own, query_groups=theirs)
    searched: Snapshot | Partition = snapshot
    if "by" in given or "at" in given:
        from nearfit.neighbours.conditions.arrange import arrange

        searched, constraints = arrange(snapshot, queries.count, given, constraints, threads)
    shape = (queries.count,) if restrictions.shape is None else restrictions.shape
    return Query(snapshot, queries, shape, constraints, threads, searched)
