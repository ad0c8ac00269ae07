"""One unchanging structure, seen through the ids of its points and a mask of those still there."""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from nearfit.core.arrays import Array, Ints, read_only
from nearfit.core.errors import Translation
from nearfit.core.lazy import lazy
from nearfit.neighbours.collector.constraints import UNCONSTRAINED, of_rows
from nearfit.neighbours.collector.result_set import Constraints
from nearfit.neighbours.collector.results import EMPTY
from nearfit.neighbours.dynamic.masks import is_subset_quicker
from nearfit.neighbours.methods.base import SearchMethod
from nearfit.neighbours.methods.batch import Batch
from nearfit.neighbours.metrics.base import BaseMetric
from nearfit.neighbours.planner import MethodChoice, Workload, choose, first_need, method_class
from nearfit.neighbours.points.base import PointSet

Answer = TypeVar("Answer")

# In nanoseconds.
_QUICK_SCAN = 1e5  # points count as few if one query scans them in this time
_SMALL_BUILD = 6e5  # about what it takes to plan and build for so few
COMPILING = 1e9  # about what a tree or a filter takes to compile, beyond what a scan takes


class Recipe(NamedTuple):
    """How to build segments."""

    metric: BaseMetric
    method: MethodChoice
    threads: int
    workload: Workload = Workload()


class Structure:
    """A segment's search method. While its build is deferred, the points are scanned.

    A build is deferred for three reasons. A few points are often searched once, or soon merged
    into another segment. A first short search takes less time than compiling a tree. And a masked
    search may build over just the points that it may find.
    """

    def __init__(self, method: SearchMethod, deferred: Recipe | None = None) -> None:
        self.method, self.deferred, self._scanned = method, deferred, 0.0

    @lazy
    def planned(self) -> type[SearchMethod]:
        """The method in use, or the one that a deferred build will make."""
        if (recipe := self.deferred) is None:
            return type(self.method)
        scan = self.method
        return choose(scan.metric, scan.points, recipe.method, recipe.workload, recipe.threads)

    @lazy
    def line(self) -> SearchMethod:
        """The sorted line, which is the only method that can search in one direction."""
        kind, method = method_class("SortedLine"), self.method
        if isinstance(method, kind) or not method.points.count:
            return method
        line = kind.build(method.metric, method.points_by_row(1), 1, True)
        if self.deferred is not None and self.planned is kind:
            self.method, self.deferred = line, None
        return line

    def method_for(self, queries: int, threads: int) -> SearchMethod:
        """The method for so many queries. A deferred one is built once that pays."""
        scan = self.method
        if (recipe := self.deferred) is None:
            return scan
        # After two searches, assume that more will come.
        self._scanned += queries * scan.cost + _SMALL_BUILD / 3
        if _is_small(recipe, scan.points) and self._scanned <= _SMALL_BUILD:
            return scan
        # Compiling is repaid by a long search, or else once the same need has come twice.
        is_new = not first_need(self.planned, scan.metric, scan.points).set()
        if is_new and may_wait(recipe) and queries * scan.cost / threads < COMPILING:
            return scan
        return self._build(threads)

    def to_save(self) -> tuple[SearchMethod, bool]:
        """The method, and whether it is the planned one. Only a small build is left to loading."""
        recipe, method = self.deferred, self.method
        if recipe is not None and not _is_small(recipe, method.points):
            return self._build(recipe.threads), True
        return method, recipe is None

    def _build(self, threads: int) -> SearchMethod:
        scan = self.method
        if self.planned is not type(scan):
            points = scan.points_by_row(threads)
            self.method = self.planned.build(scan.metric, points, threads, True)
        self.deferred = None
        return self.method


class Segment(NamedTuple):
    structure: Structure
    size: int  # its rows
    living: int  # those that have not been removed
    ids: Ints | None = None  # by row, rising; None where they are the rows themselves
    alive: Array | None = None  # by row; None if all are

    def all_ids(self) -> Ints:
        return np.arange(self.size) if self.ids is None else self.ids

    def living_ids(self) -> Ints:
        return self.all_ids() if self.alive is None else self.all_ids()[self.alive]

    def ids_of(self, rows: Ints) -> Ints:
        if self.ids is None:
            return rows
        return np.where(rows == EMPTY, EMPTY, self.ids.take(rows, mode="clip"))

    def points(self, threads: int) -> PointSet:
        """The points of all rows, living or not."""
        return self.structure.method.points_by_row(threads).decoded()

    def points_at(self, rows: Ints, threads: int) -> PointSet:
        method = self.structure.method
        return method.points.take(method.positions_of(rows), threads).decoded()

    def living_points(self, threads: int) -> PointSet:
        return self.points(threads) if self.alive is None else self.points(threads)[self.alive]

    def search(
        self,
        run: Callable[[Batch], Answer],
        recipe: Recipe,
        queries: PointSet,
        constraints: Constraints,
        k: int,
    ) -> tuple[Answer, "Segment"]:
        """What `run` finds under `constraints`, which are in terms of ids.

        The answer holds rows of the segment that comes with it: this one, or a masked subset.
        """
        own, threads = self._own_constraints(constraints), recipe.threads
        if constraints.allowed.size and not constraints.parts.size:
            workload = Workload(queries.count, k or 10)
            method = self.structure.method
            if recipe.workload.is_masked or is_subset_quicker(method, own.allowed, workload):
                subset = self._subset(recipe._replace(workload=workload), own.allowed)
                unmasked = constraints._replace(allowed=UNCONSTRAINED.allowed)
                return subset.search(run, recipe, queries, unmasked, k)
        try:
            if own.direction:
                method = self.structure.line
            else:
                method = self.structure.method_for(queries.count, threads)
            return run(Batch(method, queries, own, threads)), self
        except Exception as error:
            _name_ids(error, self.ids)
            raise

    def _subset(self, recipe: Recipe, allowed: Array) -> "Segment":
        rows = np.flatnonzero(allowed)
        ids = self.ids_of(rows) if len(rows) else None
        return build(recipe, self.points_at(rows, recipe.threads), ids)

    def _own_constraints(self, constraints: Constraints) -> Constraints:
        """`constraints` in terms of this segment's rows, without those that were removed."""
        if self.ids is not None:
            constraints = of_rows(constraints, self.ids)
        if self.alive is None and constraints.allowed.size <= self.size:
            return constraints
        allowed = constraints.allowed[: self.size]
        if self.alive is not None:
            allowed = allowed & self.alive if allowed.size else self.alive
        return constraints._replace(allowed=read_only(allowed))


def build(
    recipe: Recipe, points: PointSet, ids: Ints | None, *, borrow: bool = True, verify: bool = False
) -> Segment:
    """The segment of checked points. With `verify`, a user's declarations are tested on them."""
    metric, encoded = recipe.metric.encode(points)
    is_a_copy = encoded is not points and not np.may_share_memory(encoded.array, points.array)
    recipe, borrow = recipe._replace(metric=metric), borrow or is_a_copy
    try:
        if verify:
            metric.verify(encoded)
        structure = _structure(recipe, encoded, borrow)
    except Exception as error:
        _name_ids(error, ids)
        raise
    return Segment(structure, points.count, points.count, ids)


def _structure(recipe: Recipe, points: PointSet, borrow: bool) -> Structure:
    metric, choice, threads, workload = recipe
    scan = method_class("BruteForce")
    if workload.is_masked or _is_small(recipe, points):
        return Structure(scan.build(metric, points, threads, borrow), recipe)
    kind = choose(metric, points, choice, workload, threads)
    if kind is not scan:
        need = first_need(kind, metric, points)
        if may_wait(recipe) and not need.is_set():
            return Structure(scan.build(metric, points, threads, borrow), recipe)
        need.set()
    return Structure(kind.build(metric, points, threads, borrow))


def _is_small(recipe: Recipe, points: PointSet) -> bool:
    """Whether these are so few points that a build should wait to see how they are used."""
    is_index = recipe.workload.queries == math.inf
    return is_index and may_wait(recipe) and points.count * recipe.metric.cost < _QUICK_SCAN


def may_wait(recipe: Recipe) -> bool:
    """Whether a scan may stand in for now: not for a named method, nor for a costly distance."""
    metric = recipe.metric
    return recipe.method == "auto" and not metric.is_declared and not metric.has_lower_bound


def _name_ids(error: Exception, ids: Ints | None) -> None:
    if ids is not None:
        Translation(rows={"points": ids.item}).apply(error)
