"""Choosing a search method, by a rough model of what each would cost.

All methods give the same answers, so the choice affects nothing but time. It depends on the
metric, the points, the workload and the number of threads, and on nothing else.
"""

import math
from functools import cache
from importlib import import_module
from typing import Literal, NamedTuple, get_args

from nearfit.core.errors import InputError, Name
from nearfit.core.jit.markers import Marker, marker
from nearfit.core.threads import within_cpu_quota
from nearfit.neighbours.methods.base import MethodName, SearchMethod
from nearfit.neighbours.metrics.base import BaseMetric
from nearfit.neighbours.metrics.formulas import FEW_COLUMNS, add_absolute, add_square, keep_largest
from nearfit.neighbours.points.base import PointSet
from nearfit.neighbours.points.dense import DensePoints
from nearfit.neighbours.points.rows import sample_rows
from nearfit.neighbours.points.sparse import SparsePoints
from nearfit.neighbours.points.times import TimePoints

MethodChoice = Literal["auto", MethodName]
METHOD_CHOICES: tuple[MethodChoice, ...] = get_args(MethodChoice)

# A method's module loads on first use, so that a script pays only for what it runs.
METHOD_MODULES = {
    "BruteForce": "brute",
    "BitFilter": "bit_filter",
    "FilterAndRefine": "refine",
    "SortedLine": "line.sorted_line",
    "BVH": "bvh.tree",
    "Forest": "bvh.forest",
    "VPTree": "vptree",
    "QuantizedL2": "quantized.l2",
    "QuantizedL1": "quantized.l1",
    "InvertedIndex": "inverted.index",
    "QuantizedRatio": "quantized.ratio",
    "StringFilter": "strings.filter",
}
_MOST_QUANTIZED_COLUMNS = 100_000  # beyond this, a sum of products of bytes could overflow 32 bits
_USUAL_INTRINSIC_DIM = 3
# In nanoseconds.
_LEAST_BUILD = 5e4  # no tree or filter is built faster
_WORTH_A_THREAD = 1e6
_WORTH_A_SAMPLE, _WORTH_A_LARGE_SAMPLE = 1.2e6, 2e8  # from which to estimate the dimension
_WORTH_READING_THE_QUOTA = 2e8  # of CPU time; that needs an import, which takes 1e7


class Workload(NamedTuple):
    """The searches to come."""

    queries: float = math.inf  # inf for an index, which may be searched any number of times
    k: int = 10
    is_masked: bool = False  # only some points may be found, so nothing is built over all of them


@cache
def method_class(name: str) -> type[SearchMethod]:
    module = import_module(f"nearfit.neighbours.methods.{METHOD_MODULES[name]}")
    kind: type[SearchMethod] = getattr(module, name)
    return kind


def is_on_a_line(metric: BaseMetric, dim: int) -> bool:
    """Whether points have one coordinate, and their distance never falls as its gap grows."""
    bound = metric.bound
    is_rounded_in_order = bound.norm in (add_absolute, add_square, keep_largest)  # unlike pow()
    is_own_norm = is_rounded_in_order and not bound.is_embedded and not bound.is_loose
    return metric.point_set is TimePoints or (dim == 1 and is_own_norm and bound.box is None)


def candidates(metric: BaseMetric, dim: int) -> dict[MethodName, str]:
    """The classes that can serve what `metric` declares, under the names that users know."""
    bound = metric.bound
    found: dict[MethodName, str] = {"scan": "BruteForce"}
    if metric.point_set is SparsePoints:
        return found | {"filter": "InvertedIndex"}
    is_euclidean = bound.norm is add_square and bound.box is None and not bound.is_loose
    if is_on_a_line(metric, dim):
        found["tree"] = "SortedLine"
    elif bound.norm is not None and (dim <= FEW_COLUMNS or is_euclidean):
        found["tree"] = "BVH"
    elif metric.obeys_triangle:
        found["tree"] = "VPTree"
    if metric.has_lower_bound:
        found["filter"] = "FilterAndRefine"
    elif metric.of_counts is not None:
        found["filter"] = "BitFilter"
    elif metric.aligns_strings:
        found["filter"] = "StringFilter"
    elif dim <= _MOST_QUANTIZED_COLUMNS:
        if is_euclidean or metric.is_inner_product:
            found["filter"] = "QuantizedL2"
        elif bound.norm in (add_absolute, keep_largest) and bound.box is None:
            found["filter"] = "QuantizedL1"
        elif metric.ratio_bound is not None:
            found["filter"] = "QuantizedRatio"
    return found


def method_of_parts(metric: BaseMetric, dim: int) -> type[SearchMethod] | None:
    """The tree or filter that can hold any number of parts of the points, if there is one."""
    found = candidates(metric, dim)
    if found.get("tree") == "BVH" and dim <= FEW_COLUMNS:  # with more, parts need their own axes
        return method_class("Forest")
    kinds = (method_class(name) for choice, name in found.items() if choice != "scan")
    return next((kind for kind in kinds if kind.has_parts), None)


def choose(
    metric: BaseMetric, points: PointSet, choice: MethodChoice, workload: Workload, threads: int
) -> type[SearchMethod]:
    """The method that the user chose, or for "auto" the one that gets the work done soonest."""
    if choice == "scan":
        return method_class("BruteForce")
    found = candidates(metric, points.dim)
    if choice != "auto" and choice not in found:
        listed = ", ".join(map(repr, found))
        raise InputError(
            Name("method", f"method={choice!r}"),
            f" cannot serve {metric.name}; use {listed} or 'auto'",
        )
    if not points.count:
        return method_class(found["scan"])
    if choice != "auto":
        return method_class(found[choice])
    if metric.has_lower_bound:  # nothing tells how costly the distance is, or how tight its bound
        return method_class(found["filter"])
    return _quickest(metric, points, found, workload, threads)


def _quickest(
    metric: BaseMetric,
    points: PointSet,
    found: dict[MethodName, str],
    workload: Workload,
    threads: int,
) -> type[SearchMethod]:
    count, dim, scan = points.count, points.dim, method_class(found["scan"])
    queries = workload.queries if workload.queries < math.inf else max(count, 1e5)
    if queries * scan.estimate(metric, count, dim, dim, workload.k).query < _LEAST_BUILD:
        return scan

    def best(intrinsic_dim: float, threads: float = threads) -> tuple[type[SearchMethod], float]:
        """The quickest method, and its time."""
        times, works = {}, {}
        for kind in map(method_class, found.values()):
            cost = kind.estimate(metric, count, dim, intrinsic_dim, workload.k)
            work = works[kind] = queries * cost.query
            times[kind] = cost.build + work / min(threads, 1 + work / _WORTH_A_THREAD)
        kind = min(times, key=times.__getitem__)
        if works[kind] > _WORTH_READING_THE_QUOTA and within_cpu_quota(threads) < threads:
            return best(intrinsic_dim, within_cpu_quota(threads))
        return kind, times[kind]

    if metric.is_declared:  # sampling would call the function, and a tree calls it least anyway
        return best(_USUAL_INTRINSIC_DIM)[0]
    most = dim if metric.bound.norm else math.inf
    at_worst, time = best(most)
    # Strings and bits have few distinct distances, and their ties defeat any tree.
    can_gain = metric.point_set is DensePoints
    if time < _WORTH_A_SAMPLE or not can_gain or at_worst is best(1)[0]:
        return at_worst
    # A small sample can miss a thick minority of the points, which a long search would pay for.
    size = 1024 if count > 20_000 or time > _WORTH_A_LARGE_SAMPLE else 256
    return best(_intrinsic_dim(metric, points[sample_rows(count, size)], most))[0]


def first_need(kind: type, metric: BaseMetric, points: PointSet) -> Marker:
    """The marker that says whether this machine has needed `kind` for such points before."""
    is_wide = points.dim > FEW_COLUMNS
    variant = metric.name, metric.bound.box is None, is_wide, points.array.dtype.char
    return marker(kind.__module__, variant)


def _intrinsic_dim(metric: BaseMetric, sample: PointSet, most: float) -> float:
    from nearfit.neighbours.methods.pairwise import all_distances
    from nearfit.neighbours.points import sketch

    if metric.bound.norm:  # a sketch of few columns is quicker than the metric itself
        distances = sketch.probe_distances(sketch.sketch(metric.bound.embed(sample.array)))
    else:
        probes = sample[:: len(sample) // sketch.PROBES + 1]
        distances = all_distances(metric, sample, probes, 1)
    return sketch.intrinsic_dimension(distances, most)
