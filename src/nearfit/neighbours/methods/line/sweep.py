"""One neighbour for each of many queries, by one pass along both sorted sides: an as-of join.

The pass keeps the last point of each label that it has met, so points need not be sorted by label,
and no query searches for its place. Where both sides do come by label, each label has a pass.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints, read_only
from nearfit.core.jit.decorators import inline, kernel
from nearfit.core.simd import as_index, select, unsigned
from nearfit.core.threads import run_chunks
from nearfit.neighbours.collector.result_set import Constraints, limit_for
from nearfit.neighbours.collector.results import EMPTY, Neighbours
from nearfit.neighbours.collector.sort import Candidates, precedes
from nearfit.neighbours.methods.line.order import sort_parts
from nearfit.neighbours.methods.line.walk import SAME_ROWS, formulas_of, row_at
from nearfit.neighbours.methods.sorting import run_offsets
from nearfit.neighbours.metrics.base import BaseMetric
from nearfit.neighbours.metrics.formulas import Formula
from nearfit.neighbours.points.base import PointSet

_WORTH_A_THREAD = 1 << 15  # queries


class _Side(NamedTuple):
    points: Array  # of shape (n, 1): within each run by value, and then by row
    rows: Array  # by position; empty if they came in order
    labels: Ints  # by position: from 1 up, or 0 for none; empty if all have the same


def sweep(
    metric: BaseMetric,
    points: PointSet,
    queries: PointSet,
    labels: Ints,
    label_count: int,
    constraints: Constraints,
    threads: int,
) -> Neighbours:
    """Each query's nearest point. Of the constraints, only limits and the direction apply.

    `labels` are those of the points, and `constraints.parts` those of the queries.
    """
    rows, constants, _ = metric.operands(points, queries)
    runs, stretches = _stretches(labels, constraints.parts, label_count, len(points), len(queries))
    given = (points.array, labels, runs[0]), (rows, constraints.parts, runs[1])
    threads = min(threads, queries.count // _WORTH_A_THREAD + 1)
    held, asked = run_chunks(lambda i, _: _in_order(*given[i]), 2, 1, threads)
    found = np.empty(queries.count), np.empty(queries.count, np.int64)
    run = _sweep_kernel(*formulas_of(metric, points))
    steps = [-constraints.direction] if constraints.direction else [1, -1]

    def search(start: int, stop: int) -> None:
        own = np.column_stack([stretches[:, :2], stretches[:, 2:].clip(start, stop)])
        for step in steps:
            last, is_first = np.full((label_count, 2), -1, np.int32), step == steps[0]
            run(held, asked, constants, constraints.limits, own, step, is_first, last, found)

    run_chunks(search, queries.count, -(-queries.count // threads), threads)
    return Neighbours(found[0][:, None], found[1][:, None])


def _stretches(
    labels: Ints, query_labels: Ints, label_count: int, points: int, queries: int
) -> tuple[list[Ints], Ints]:
    """The offsets of each side's runs to sort, and each pass's ranges of points and queries."""
    own = _runs_by_label(labels, label_count)
    theirs = None if own is None else _runs_by_label(query_labels, label_count)
    if own is None or theirs is None:
        return [np.array([0, points]), np.array([0, queries])], np.array([[0, points, 0, queries]])
    ranges = np.zeros((label_count, 2), np.int64)
    ranges[labels[own[:-1]]] = np.column_stack([own[:-1], own[1:]])
    searched = ranges[query_labels[theirs[:-1]]]
    return [own, theirs], np.column_stack([searched, theirs[:-1], theirs[1:]])


def _runs_by_label(labels: Ints, count: int) -> Ints | None:
    """The offsets of the runs of one label, if no label has two."""
    # As a rule the first few labels already have too many runs.
    if not labels.size or len(run_offsets(labels[: 4 * count])) > count + 1:
        return None
    offsets = run_offsets(labels)
    return offsets if np.bincount(labels[offsets[:-1]]).max() == 1 else None


def _in_order(values: Array, labels: Ints, offsets: Ints) -> _Side:
    rows = SAME_ROWS
    if (ordered := sort_parts(values[:, 0], offsets, 1)) is not None:
        values, rows = ordered[0][:, None], ordered[1]
        labels = labels.take(rows) if labels.size else labels
    return _Side(*(read_only(np.ascontiguousarray(each)) for each in (values, rows, labels)))


@inline
def _label_at(side: _Side, position: int) -> Any:
    return unsigned(side.labels[unsigned(position)] if side.labels.size else 1)


@cache
def _sweep_kernel(distance: Formula, like_queries: Callable[..., Any]) -> Callable[..., None]:
    @inline
    def is_tied(points: Array, query: Array, other: int, measured: float, constants: Any) -> Any:
        return other >= 0 and distance(query, points[unsigned(other)], 1, constants) == measured

    @inline
    def first_of_ties(held: _Side, query: Array, position: int, step: int, constants: Any) -> int:
        """The least row at the same distance, to which different values may round."""
        label, row = _label_at(held, position), row_at(held, position)
        measured = distance(query, held.points[position], 1, constants)
        while 0 <= position < len(held.points):
            if distance(query, held.points[position], 1, constants) > measured:
                break
            if _label_at(held, position) == label:
                row = min(row, row_at(held, position))
            position -= step
        return row

    @inline
    def advance(
        held: _Side, query: Array, ahead: int, end: int, step: int, constants: Any, last: Array
    ) -> int:
        """Pass the points up to the query, noting in `last` each label's last two values."""
        while ahead != end:
            point = held.points[unsigned(ahead), 0]
            value = like_queries(point, constants)
            if value > query[0] if step > 0 else value < query[0]:
                break
            label = _label_at(held, ahead)
            before = as_index(last[label, 0])
            if before < 0 or held.points[unsigned(before), 0] != point:
                last[label, 0], last[label, 1] = ahead, before
            elif step < 0:  # going down, the earliest row of equal values comes last
                last[label, 0] = ahead
            ahead += step
        return ahead

    @kernel
    def run(
        held: _Side,
        asked: _Side,
        constants: Any,
        limits: Floats,
        stretches: Ints,
        step: int,
        is_first: bool,
        last: Array,
        found: Candidates,
    ) -> None:
        """Go up (1) or down (-1) each stretch. A second pass keeps the nearer of two results."""
        points = held.points
        for i in range(len(stretches)):
            low, high = stretches[i, 0], stretches[i, 1]
            start, stop = stretches[i, 2], stretches[i, 3]
            ahead, end = select(step > 0, low, high - 1), select(step > 0, high, low - 1)
            for count in range(stop - start):
                at = select(step > 0, start + count, stop - 1 - count)
                query = asked.points[unsigned(at)]
                ahead = advance(held, query, ahead, end, step, constants, last)
                label, number = _label_at(asked, at), row_at(asked, at)
                position, before = as_index(last[label, 0]), as_index(last[label, 1])
                measured, row = np.inf, EMPTY
                if position >= 0 and label:
                    own = distance(query, points[unsigned(position)], 1, constants)
                    if own <= limit_for(limits, number):
                        measured, row = own, row_at(held, position)
                        if is_tied(points, query, before, own, constants):
                            row = first_of_ties(held, query, position, step, constants)
                out = unsigned(number)
                if is_first or precedes(measured, row, found[0][out], found[1][out]):
                    found[0][out], found[1][out] = measured, row

    return run
