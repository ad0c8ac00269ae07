"""From labels and times to what is searched: a snapshot, or a partition of its points.

A part holds the points of one label, or of one label in one window of time. An index keeps what it
made of the last labels and times that it was given, for as long as they stay the same.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from nearfit.core.arrays import Array, Ints
from nearfit.neighbours.collector.constraints import plain
from nearfit.neighbours.collector.result_set import Constraints
from nearfit.neighbours.conditions.copies import recogniser
from nearfit.neighbours.conditions.labels import PointLabels
from nearfit.neighbours.conditions.partition import Partition
from nearfit.neighbours.conditions.times import EARLIEST, LATEST, NEVER, read_instants, spans_of
from nearfit.neighbours.conditions.windows import TimeWindows, cut_windows
from nearfit.neighbours.dynamic.segments import Snapshot
from nearfit.neighbours.methods.sorting import by_part
from nearfit.neighbours.points.rows import sample_rows

_SAMPLE = 4096  # points
_MASKED = 100  # points that can be masked in the time of one query
_PARTITIONING, _PASSING = 100, 20  # nanoseconds for each point: to sort it, and to pass over it


class _Parts(NamedTuple):
    partition: Partition
    windows: TimeWindows | None


class _Arrangement:
    """The points' labels and spans, either of which may be None, and what was made of them."""

    def __init__(self, labels: PointLabels | None, spans: Ints | None) -> None:
        self.labels, self.spans = labels, spans
        self.parts: _Parts | None = None  # for any mask and any times
        self.spent = 0.0  # the nanoseconds of searching without parts


def arrange(
    snapshot: Snapshot, queries: int, given: dict[str, Any], constraints: Constraints, threads: int
) -> tuple[Snapshot | Partition, Constraints]:
    """What to search, and under which constraints, to meet `by` and `valid` as well."""
    labels, codes = _read_labels(snapshot, queries, given, constraints.own_rows, threads)
    spans = None
    if "at" in given:
        spans, times = _read_times(snapshot, queries, given)
        if len(times) == 1 and (_is_one_shot(snapshot) or queries * _MASKED > snapshot.size):
            # With one time for all queries, a mask of the open points is quicker.
            is_open = (spans[:, 0] <= times) & (times <= spans[:, 1])
            is_open &= constraints.allowed if constraints.allowed.size else True
            spans, constraints = None, constraints._replace(allowed=plain(is_open, bool))
        else:
            times = plain(times if len(times) == queries else times.repeat(queries), np.int64)
            constraints = constraints._replace(spans=spans, times=times)
    if not queries or not snapshot.size or (labels is None and spans is None):
        return snapshot, constraints
    key = "arrangement", labels is None, spans is None
    arrangement = snapshot.kept.get(key)
    if arrangement is None or arrangement.labels is not labels or arrangement.spans is not spans:
        arrangement = snapshot.kept[key] = _Arrangement(labels, spans)
    if labels is None and arrangement.parts is None:
        # Pass over the closed points, until that has cost as much as making windows would.
        arrangement.spent += _time_without_parts(snapshot, constraints)
        if arrangement.spent < _PARTITIONING * snapshot.size:
            return snapshot, constraints
    if _needs_own_parts(snapshot, constraints, queries):
        parts = _own_parts(snapshot, labels, codes, constraints, threads)
    else:
        if arrangement.parts is None:
            arrangement.parts = _make_parts(snapshot, labels, spans, None, threads)
        parts = arrangement.parts
    if parts.windows is not None:
        codes = parts.windows.at(codes, constraints.times, threads)
    return parts.partition, constraints._replace(parts=plain(codes, np.int64))


def _is_one_shot(snapshot: Snapshot) -> bool:
    """Whether the snapshot serves one call of `nearfit.nearest`, and so need keep nothing."""
    return snapshot.recipe.workload.queries < math.inf


def _recalled(snapshot: Snapshot, name: str, values: list[Any]) -> Any:
    """What was made of these values, if they are the last that were kept under `name`."""
    tests, made = snapshot.kept.get(name, ((), None))
    return made if all(test(each) for test, each in zip(tests, values, strict=False)) else None


def _keep(snapshot: Snapshot, name: str, values: list[Any], made: Any) -> None:
    if not _is_one_shot(snapshot):
        snapshot.kept[name] = list(map(recogniser, values)), made


def _read_labels(
    snapshot: Snapshot, queries: int, given: dict[str, Any], own_rows: Ints, threads: int
) -> tuple[PointLabels | None, Ints]:
    """The points' labels, and the code of each query."""
    if "by" not in given:
        return None, np.zeros(queries, np.int64)
    by, are_own = given["by"], "query_by" not in given
    query_by, count = ([], 0) if are_own else (given["query_by"], queries)
    if (labels := _recalled(snapshot, "by", [by])) is None:
        labels, codes = PointLabels.read(by, query_by, snapshot.next_id, count, threads)
        _keep(snapshot, "by", [by], labels)
    elif not are_own:
        codes = labels.of_queries(by, query_by, count)
    return labels, labels.codes[own_rows] if are_own else codes


def _read_times(snapshot: Snapshot, queries: int, given: dict[str, Any]) -> tuple[Ints, Ints]:
    """The points' spans, and the time of each query or of all."""
    at, count = read_instants(given["at"], "at", queries, "queries"), snapshot.next_id
    values = [given["valid[0]"], given["valid[1]"], str(at.unit)]
    if (spans := _recalled(snapshot, "valid", values)) is None:
        starts, stops = (read_instants(values[i], f"valid[{i}]", count, "points") for i in (0, 1))
        spans = plain(spans_of(starts, stops, at, count), np.int64)
        _keep(snapshot, "valid", values, spans)
    return spans, at.keys()


def _time_without_parts(snapshot: Snapshot, constraints: Constraints) -> float:
    """The nanoseconds of a search that passes over the points that are not open."""
    spans, times = constraints.spans, constraints.times
    starts, stops = spans.take(sample_rows(len(spans), _SAMPLE), axis=0).T
    # A stride by a prime pairs each sampled point with an unrelated query.
    some = times[np.arange(len(starts)) * 7919 % len(times)] if len(times) > 1 else times
    met = len(starts) // (int(np.count_nonzero((starts <= some) & (some <= stops))) + 1) + 1
    method = snapshot.segments[0].structure.method
    dim = method.points.dim
    return len(times) * method.estimate(method.metric, snapshot.size, dim, dim, met).query


def _needs_own_parts(snapshot: Snapshot, constraints: Constraints, queries: int) -> bool:
    """Whether to partition only the points that this search may find, and keep nothing."""
    allowed, size = constraints.allowed, snapshot.size
    if _is_one_shot(snapshot):
        return True
    if not allowed.size:
        return False
    sample = allowed[sample_rows(len(allowed), _SAMPLE)]
    met = len(sample) / (np.count_nonzero(sample) + 1)
    return bool(queries * met * (_PASSING + snapshot.recipe.metric.cost) > _PARTITIONING * size)


def _own_parts(
    snapshot: Snapshot,
    labels: PointLabels | None,
    codes: Ints,
    constraints: Constraints,
    threads: int,
) -> _Parts:
    """Partition only the points that the mask allows, and that some query's label and time need."""
    is_useful = constraints.allowed if constraints.allowed.size else None
    spans = None
    if labels is not None and len(codes) < 4 * labels.count:
        is_asked = np.bincount(codes, minlength=labels.count).astype(bool)[labels.codes]
        is_useful = is_asked if is_useful is None else is_asked & is_useful
    if (times := constraints.times).size:
        # What happens before the first query or after the last needs no windows.
        first, last = times.min(initial=LATEST, where=times != NEVER), times.max()
        spans = constraints.spans.copy()
        starts, stops = spans.T
        is_apart = (starts > last) | (stops < first)
        starts[starts <= first], stops[stops >= last] = EARLIEST, LATEST
        is_useful = ~is_apart if is_useful is None else ~is_apart & is_useful
    return _make_parts(snapshot, labels, spans, is_useful, threads)


def _make_parts(
    snapshot: Snapshot,
    labels: PointLabels | None,
    spans: Ints | None,
    is_useful: Array | None,
    threads: int,
) -> _Parts:
    """Partition the points. With `is_useful`, take only those for which it is true."""
    size, windows = snapshot.next_id, None
    codes, count = (np.zeros(size, np.int64), 1) if labels is None else (labels.codes, labels.count)
    tests = [] if is_useful is None else [is_useful]
    if labels is not None and not codes.all():
        tests.append(codes > 0)
    if spans is not None:
        tests.append(spans[:, 0] <= spans[:, 1])
    ids = None if snapshot.size == size else snapshot.ids()
    if tests:
        is_kept = np.logical_and.reduce(tests)
        ids = np.flatnonzero(is_kept) if ids is None else ids[is_kept[ids]]
    codes = codes if ids is None else codes[ids]
    if spans is not None and ids is not None:
        windows, rows, codes = cut_windows(codes, count, spans.take(ids, axis=0), threads)
        ids, count = ids[rows], len(windows.starts)
    order, offsets = by_part(codes, count, threads)
    entries = order if ids is None else ids[order]
    return _Parts(Partition(snapshot, entries, offsets, spans, threads), windows)
