"""The state of an index: its metric, and for each segment its points, ids and cached structure.

The cache is optional. One that this release does not know by name and layout is built anew, so a
method may change or go without a new file format.
"""

from typing import Any

import numpy as np

from nearfit.core.errors import InputError, Name
from nearfit.core.storage import State
from nearfit.neighbours.dynamic.segment import Recipe, Segment, Structure, build
from nearfit.neighbours.dynamic.segments import Snapshot
from nearfit.neighbours.inputs import PointReader
from nearfit.neighbours.metrics.base import TRIANGLE_ROUNDING, BaseMetric
from nearfit.neighbours.metrics.checks import Role
from nearfit.neighbours.metrics.elapsed import Elapsed
from nearfit.neighbours.metrics.lookup import NAMED, for_sparse, resolve
from nearfit.neighbours.metrics.user.metric import Metric
from nearfit.neighbours.planner import candidates, method_class
from nearfit.neighbours.points.base import PointSet, Schema
from nearfit.neighbours.points.dense import DensePoints
from nearfit.neighbours.points.mixed.table import MixedPoints
from nearfit.neighbours.points.objects import ObjectPoints
from nearfit.neighbours.points.packed import PackedPoints
from nearfit.neighbours.points.series import SeriesPoints
from nearfit.neighbours.points.sparse import SparsePoints, TextVectors
from nearfit.neighbours.points.strings import StringPoints
from nearfit.neighbours.points.times import TimePoints

_OF_NUMBERS = DensePoints, PackedPoints, SeriesPoints, SparsePoints, TimePoints
_POINT_SETS: dict[str, type[PointSet]] = {
    each.kind: each for each in (*_OF_NUMBERS, MixedPoints, StringPoints, TextVectors, ObjectPoints)
}
_CODE = "function", "lower_bound"  # the options of a user's metric


def encode(reader: PointReader, snapshot: Snapshot) -> tuple[State, Any]:
    """The state, and the user's functions if there are any, since a file holds no code."""
    metric, options = reader.metric, reader.metric.options()
    code = {name: options.pop(name) for name in _CODE if name in options}
    return {
        "metric": {
            "name": metric.name,
            "is_named": not code,
            "options": options,
            "learned": metric.learned,
            "point_set": metric.point_set.kind,
        },
        "schema": reader.schema._asdict(),
        "method": snapshot.recipe.method,
        "next_id": snapshot.next_id,
        "segments": [_encode_segment(segment) for segment in snapshot.segments],
    }, Metric(**code) if code else None


def _encode_segment(segment: Segment) -> State:
    method, is_built = segment.structure.to_save()
    cache = {"method": type(method).__name__, "layout": method.layout, "arrays": method.arrays}
    return {
        # Row i is points[positions[i]]. Keeping the method's order saves a second copy of them.
        "points": {"kind": method.points.kind, **method.points.state()},
        "positions": method.positions(),
        "ids": segment.ids,
        "alive": None if segment.alive is None else segment.alive.copy(),
        "fingerprint": method.metric.fingerprint(method.points),
        "cache": cache if is_built else None,
    }


def refuse_objects(state: State) -> None:
    """Refuse points that would not come back from a file as they are."""
    for segment in state["segments"]:
        for item in segment["points"].get("items", ()):
            if not isinstance(item, str | int | float | None):
                raise InputError(
                    Name("points"),
                    f" of type {type(item).__name__} cannot be saved as data, as numbers and "
                    "strings can; use pickle",
                )


def decode(state: State, function: Any, threads: int) -> tuple[PointReader, Snapshot]:
    """The inverse of `encode`."""
    names = state["schema"]["names"]
    schema = Schema(**state["schema"] | {"names": names and tuple(names)})
    point_sets = [_decode_points(each["points"]) for each in state["segments"]]
    metric = _decode_metric(state["metric"], function).fit(point_sets[0][:0], Role())
    # Under a function, the filter needs a lower bound, which may not have been passed again.
    lacks_bound = not state["metric"]["is_named"] and not metric.has_lower_bound
    is_unserved = lacks_bound and state["method"] == "filter"
    recipe = Recipe(metric, "auto" if is_unserved else state["method"], threads)
    pairs = zip(state["segments"], point_sets, strict=True)
    segments = tuple(_decode_segment(recipe, each, points) for each, points in pairs)
    size = sum(segment.living for segment in segments)
    return PointReader(metric, schema), Snapshot(recipe, segments, size, state["next_id"])


def _decode_points(state: State) -> PointSet:
    return _POINT_SETS[state["kind"]](**{k: value for k, value in state.items() if k != "kind"})


def _decode_metric(state: State, given: Any) -> BaseMetric:
    name, options, argument = state["name"], state["options"], Name("metric", "metric=")
    if not state["is_named"]:
        if not callable(given):
            raise InputError(
                f"this index was built under your function {name}; pass it again as ", argument
            )
        metric = resolve(given, {})
        metric = type(metric)(**metric.options() | options)
    elif given not in (None, name):
        raise InputError(f"this index was built under {name!r}; load it without ", argument)
    elif name not in NAMED:
        raise InputError(f"this nearfit does not know the metric {name!r}; upgrade it")
    else:
        metric = NAMED[name](**options)
    if state["point_set"] == SparsePoints.kind:
        metric = for_sparse(metric)
    elif state["point_set"] == TimePoints.kind:
        metric = Elapsed().replace(name=name)
    return metric.replace(learned=state["learned"], point_set=_POINT_SETS[state["point_set"]])


def _decode_segment(recipe: Recipe, state: State, points: PointSet) -> Segment:
    cache, positions, ids = state["cache"], state["positions"], state["ids"]
    fingerprint = recipe.metric.fingerprint(points)
    if not np.allclose(fingerprint, state["fingerprint"], rtol=TRIANGLE_ROUNDING, atol=0):
        raise InputError(
            f"{recipe.metric.name} gives other distances than the function that this index was "
            "built under; pass that one",
            argument="metric",
        )
    size = len(points if positions is None else positions)
    metric, encoded = recipe.metric.encode(points)
    is_served = cache and cache["method"] in candidates(metric, encoded.dim).values()
    kind = method_class(cache["method"]) if is_served else None
    if kind and kind.layout == cache["layout"]:
        structure = Structure(kind(metric, encoded, cache["arrays"]))
    else:
        by_row = points if positions is None else points.take(positions, recipe.threads)
        structure = build(recipe, by_row, ids).structure
    if (alive := state["alive"]) is None:
        return Segment(structure, size, size, ids)
    return Segment(structure, size, int(alive.sum()), ids, alive.copy())
