"""Reading arguments as SciPy does, and giving results in its forms."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from nearfit.core.arrays import Array, Floats, Ints
from nearfit.core.errors import InputError, Name, in_row
from nearfit.core.inputs.checks import whole_number
from nearfit.core.inputs.convert import as_floats
from nearfit.core.threads import thread_count
from nearfit.neighbours.collector.results import Hits
from nearfit.neighbours.metrics.base import BaseMetric
from nearfit.neighbours.metrics.registry import Chebyshev, Euclidean, Manhattan, Minkowski

MATRIX_TYPES = "dok_matrix", "dok_array", "coo_matrix", "coo_array", "dict", "ndarray"
_BY_POWER = {1.0: Manhattan, 2.0: Euclidean, math.inf: Chebyshev}
_ENTRY = np.dtype([("i", np.intp), ("j", np.intp), ("v", np.float64)], align=True)


def read_numbers(values: Any, argument: str) -> Floats:
    """`values` as finite float64 in C order, copied only if that is needed."""
    if type(values) is not np.ndarray or values.dtype != np.float64:
        if np.iscomplexobj(values):
            raise TypeError(f"KDTree does not take complex data; give {argument} real columns")
        values = as_floats(values, argument)
    if not np.isfinite(values).all():
        place = np.argwhere(~np.isfinite(np.atleast_1d(values)))[0].tolist()
        where = in_row(place) if len(place) == 2 else f" at {place}"
        value = np.atleast_1d(values)[*place]
        raise InputError(Name(argument), f" must be finite, but has {value}", where)
    return np.asarray(values, order="C")


def read_box(boxsize: Any, data: Floats) -> Floats:
    """A side for each axis, with 0 for an open one."""
    sides = as_floats(boxsize, "boxsize")
    if sides.shape not in ((), (1,), data.shape[1:]) or not (sides >= 0).all():
        end = f" must be one length or {data.shape[1]} of them (0 for an open axis), not {boxsize}"
        raise InputError(Name("boxsize"), end)
    sides = np.full(data.shape[1], sides)
    if (is_outside := ((data < 0) | (data >= sides)) & (sides > 0)).any():
        place = in_row(np.argwhere(is_outside)[0])
        end = "; wrap it into the box with data % boxsize"
        raise InputError(Name("data"), " lies outside the periodic box", place, end)
    return sides


def read_radii(r: Any, shape: tuple[int, ...]) -> Floats | float:
    """One radius, or one for each of the queries, which have this leading shape."""
    radii = as_floats(r, "r")
    try:
        return radii.item() if radii.size == 1 else np.broadcast_to(radii, shape).ravel()
    except ValueError:
        end = f" has the shape {radii.shape}, which does not broadcast to the queries' {shape}"
        raise InputError(Name("r"), end) from None


def read_ranks(k: Any) -> tuple[int, Ints | None]:
    """How many neighbours to find and, if `k` lists ranks, the columns to keep."""
    if isinstance(k, int | float | np.number) and k >= 1 and float(k).is_integer():
        return int(k), None
    ranks = np.asarray(k)
    if ranks.ndim != 1 or ranks.dtype.kind not in "iu" or not ranks.size or ranks.min() < 1:
        end = f" must be an integer or a sequence of integers, each at least 1, not {k!r}"
        raise InputError(Name("k"), end)
    return int(ranks.max()), ranks.astype(np.int64) - 1


def read_workers(workers: Any) -> int:
    if workers is None:
        return 1
    return thread_count(None) if workers == -1 else whole_number(workers, "workers", 1)


def read_weights(weights: Any, count: int) -> Floats | None:
    if weights is None:
        return None
    values = read_numbers(weights, "weights")
    if values.shape != (count,):
        end = f" needs a number for each of the {count} points, but has the shape {values.shape}"
        raise InputError(Name("weights"), end)
    return values


def norm(p: float, box: Floats | None) -> BaseMetric:
    """The metric for SciPy's `p`."""
    if not p >= 1:
        raise InputError(Name("p"), f" must be at least 1, not {p!r}")
    return _BY_POWER[p](box) if p in _BY_POWER else Minkowski(p, box)


def _as_ints(rows: Ints) -> Any:
    """`rows.tolist()`. Where rows repeat often, sharing one int for each is quicker."""
    count = int(rows.max(initial=-1)) + 1
    return (np.arange(count).astype(object)[rows] if rows.size > 2 * count else rows).tolist()


def as_tuples(*columns: Ints) -> Iterator[tuple[int, int]]:
    return zip(*map(_as_ints, columns), strict=True)


def as_lists(hits: Hits, *, needs_sorting: bool) -> list[list[int]]:
    """Each query's rows, rising if `needs_sorting`."""
    rows = hits.indices
    if needs_sorting and len(rows):
        graph = sparse.csr_array((np.empty(len(rows), bool), rows, hits.offsets))
        graph.sort_indices()
        rows = graph.indices
    flat = _as_ints(rows)
    return [flat[start:stop] for start, stop in pairwise(hits.offsets.tolist())]


def as_matrix(hits: Hits, width: int, output_type: str) -> Any:
    """The distances as one of MATRIX_TYPES."""
    i, j, v = np.repeat(np.arange(len(hits)), hits.counts), hits.indices, hits.distances
    if output_type == "dict":
        return dict(zip(as_tuples(i, j), v.tolist(), strict=True))
    if output_type == "ndarray":
        entries: Array = np.empty(len(v), _ENTRY)
        entries["i"], entries["j"], entries["v"] = i, j, v
        return entries
    make = sparse.coo_array if output_type.endswith("array") else sparse.coo_matrix
    matrix = make((v, (i, j)), shape=(len(hits), width))
    if output_type.startswith("coo"):
        return matrix
    matrix.has_canonical_format = True  # no entry repeats, so there is no need to sort them
    return matrix.todok()
