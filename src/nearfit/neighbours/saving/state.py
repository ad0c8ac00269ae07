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
from nearfit.neighbours.metrics.base import TRIANGLE_ROUNDING, BaseMetric, Role
from nearfit.neighbours.metrics.lookup import NAMED, resolve
from nearfit.neighbours.planner import METHOD_MODULES, method_class
from nearfit.neighbours.points.base import PointSet, Schema
from nearfit.neighbours.points.dense import DensePoints
from nearfit.neighbours.points.objects import ObjectPoints
from nearfit.neighbours.points.packed import PackedPoints

_POINT_SETS: dict[str, type[PointSet]] = {
    each.kind: each for each in (DensePoints, PackedPoints, ObjectPoints)
}


def encode(reader: PointReader, snapshot: Snapshot) -> tuple[State, Any]:
    """The state, and the user's function if there is one, since a file holds no code."""
    metric, options = reader.metric, reader.metric.options()
    function = options.pop("function", None)
    return {
        "metric": {
            "name": metric.name,
            "is_named": function is None,
            "options": options,
            "learned": metric.learned,
            "point_set": metric.point_set.kind,
        },
        "schema": reader.schema._asdict(),
        "method": snapshot.recipe.method,
        "next_id": snapshot.next_id,
        "segments": [_encode_segment(segment) for segment in snapshot.segments],
    }, function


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
            if not isinstance(item, str | int | float):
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
    recipe = Recipe(metric, state["method"], threads)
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
    return metric.replace(learned=state["learned"], point_set=_POINT_SETS[state["point_set"]])


def _decode_segment(recipe: Recipe, state: State, points: PointSet) -> Segment:
    cache, positions, ids = state["cache"], state["positions"], state["ids"]
    if not np.allclose(
        recipe.metric.fingerprint(points), state["fingerprint"], TRIANGLE_ROUNDING, 0
    ):
        raise InputError(
            f"{recipe.metric.name} gives other distances than the function that this index was "
            "built under; pass that one",
            argument="metric",
        )
    size = len(points if positions is None else positions)
    kind = method_class(cache["method"]) if cache and cache["method"] in METHOD_MODULES else None
    if kind and kind.layout == cache["layout"]:
        structure = Structure(kind(*recipe.metric.encode(points), cache["arrays"]))
    else:
        by_row = points if positions is None else points.take(positions, recipe.threads)
        structure = build(recipe, by_row, ids).structure
    if (alive := state["alive"]) is None:
        return Segment(structure, size, size, ids)
    return Segment(structure, size, int(alive.sum()), ids, alive.copy())
