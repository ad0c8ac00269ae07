"""From a metric's name or function, and its options, to a Space."""

from importlib import import_module
from typing import Any

from nearfit.core.arrays import Array
from nearfit.core.checks import one_of
from nearfit.neighbours.space import Space

# By name: the module and class, which load on use, and the options that the metric takes.
NAMED = {
    "euclidean": ("norms", "Norm", {"box"}),
    "sqeuclidean": ("norms", "Norm", {"box"}),
    "manhattan": ("norms", "Norm", {"box"}),
    "chebyshev": ("norms", "Norm", {"box"}),
    "minkowski": ("norms", "Norm", {"box", "p"}),
    "cosine": ("angles", "Cosine", set()),
    "correlation": ("angles", "Cosine", set()),
    "great_circle": ("angles", "Sphere", set()),
    "haversine": ("angles", "Sphere", set()),
    "inner_product": ("quadratic", "InnerProduct", set()),
    "mahalanobis": ("quadratic", "Mahalanobis", {"VI"}),
    "hamming": ("discrete", "Discrete", set()),
    "jaccard": ("discrete", "Discrete", set()),
    "levenshtein": ("text", "Levenshtein", set()),
}
_OTHER_NAMES = {"l2": "euclidean", "l1": "manhattan", "cityblock": "manhattan"}


def checked_metric(metric: Any, options: dict[str, Any]) -> Any:
    """The metric's own name, or the function, if it takes these options."""
    if not callable(metric):
        is_other = isinstance(metric, str) and metric in _OTHER_NAMES
        metric = _OTHER_NAMES[metric] if is_other else one_of(metric, "metric", NAMED)
    for option in options.keys() - (set() if callable(metric) else NAMED[metric][2]):
        takers = ", ".join(name for name, (_, _, takes) in NAMED.items() if option in takes)
        given = "a function" if callable(metric) else repr(metric)
        raise ValueError(f"{option}= goes with the metric {takers}, not with {given}")
    return metric


def make_space(metric: Any, points: Array, options: dict[str, Any], holds_objects: bool) -> Space:
    """The space of a checked metric over points of this width and kind."""
    if callable(metric):
        from nearfit.neighbours.custom import Custom, Metric

        declared = metric if isinstance(metric, Metric) else Metric(metric)
        return Custom(declared, holds_objects)
    module, kind, _ = NAMED[metric]
    space: Space = getattr(import_module(f"nearfit.neighbours.{module}"), kind)(
        metric, points, **options
    )
    return space
