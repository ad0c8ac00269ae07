"""Columns whose names say that they are latitude and longitude: one rule for every interface."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from nearfit.core.errors import InputError, Name

_WORDS = {
    "latitude": {"lat", "latitude", "intptlat"},  # the last is the US census's
    "longitude": {"lon", "long", "lng", "longitude", "intptlon", "intptlong"},
}
# "dec" alone is more often a month, so these count only as a pair.
_CELESTIAL = {
    "latitude": {"dec", "decl", "declination", "dej"},
    "longitude": {"ra", "ascension", "raj"},
}


def axis_named(name: str, words: dict[str, set[str]] = _WORDS) -> str | None:
    """Which of latitude and longitude a column's name says that it holds, if either."""
    own = {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)}
    axes = [axis for axis, forms in words.items() if own & forms]
    return axes[0] if len(axes) == 1 else None


@lru_cache(maxsize=32)
def axes_named(names: tuple[str, ...]) -> list[str | None]:
    """What `axis_named` gives for each of a table's columns, or the axes of a pair in the sky."""
    in_the_sky = [axis_named(name, _CELESTIAL) for name in names]
    return in_the_sky if set(in_the_sky) >= set(_WORDS) else list(map(axis_named, names))


def refuse_unnamed_metric(names: Sequence[str] | None, metric: Any) -> None:
    """Refuse latitude and longitude if `metric` was left out: the default takes them as a plane."""
    if metric is None and names and set(axes := axes_named(tuple(names))) >= set(_WORDS):
        latitude, longitude = (names[axes.index(axis)] for axis in _WORDS)
        raise InputError(
            f"{latitude!r} and {longitude!r} look like latitude and longitude, so name the ",
            Name("metric"),
            ": 'great_circle' measures those two on the globe, 'sky' in the sky, and 'euclidean' "
            "on a plane",
        )


def refuse_swapped(names: Sequence[str] | None, metric: Any, argument: str) -> None:
    """Refuse columns whose names contradict the `axes` of a metric object."""
    if not metric.axes or not names or len(names) != len(metric.axes):
        return
    if any(
        own not in (None, due)
        for own, due in zip(axes_named(tuple(names)), metric.axes, strict=True)
    ):
        raise InputError(
            f"{names[0]!r} and {names[1]!r} look swapped: {metric.name} takes "
            f"{', then '.join(metric.axes)}; give them as {names[1]},{names[0]}",
            argument=argument,
        )
