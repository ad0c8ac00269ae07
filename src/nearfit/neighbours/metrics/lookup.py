"""From what a user passes as `metric`, `p`, `VI` and `box` to a metric."""

from collections.abc import Callable, Mapping
from typing import Any

from nearfit.core.errors import InputError, Name
from nearfit.core.inputs.checks import near_match
from nearfit.neighbours.metrics import registry
from nearfit.neighbours.metrics.base import BaseMetric

MetricLike = str | BaseMetric | Callable[[Any, Any], float]

_CLASSES = [kind for name, kind in vars(registry).items() if not name.startswith("_")]
NAMED: dict[str, type[BaseMetric]] = dict(sorted((kind.name, kind) for kind in _CLASSES))
BY_ANY_NAME = NAMED | {alias: kind for kind in NAMED.values() for alias in kind.aliases}


def resolve(metric: Any, options: Mapping[str, Any]) -> BaseMetric:
    """The metric of a name, instance or function. An option that is None was not given."""
    given = {name: value for name, value in options.items() if value is not None}
    if metric is None:
        metric = registry.Euclidean.name
    elif isinstance(metric, type) and issubclass(metric, BaseMetric):
        metric = metric.name
    if isinstance(metric, str) and metric in BY_ANY_NAME:
        kind = BY_ANY_NAME[metric]
        for option in given:
            if option not in kind.option_names():
                raise _misplaced(option, repr(kind.name))
        return kind(**given)
    if not isinstance(metric, BaseMetric) and not callable(metric):
        hint = near_match(metric, NAMED)
        raise InputError(
            Name("metric"),
            f" must be a function or one of {', '.join(map(repr, NAMED))}, not {metric!r}{hint}",
        )
    if given:
        what = "a function" if callable(metric) else f"the object {metric!r}"
        raise _misplaced(next(iter(given)), what)
    if isinstance(metric, BaseMetric):
        return metric
    from nearfit.neighbours.metrics.user.metric import UserMetric

    return UserMetric.of(metric)


def for_sparse(metric: BaseMetric) -> BaseMetric:
    """The form that a metric takes on sparse rows. A user's function gets them as objects."""
    if "function" in metric.option_names():
        return metric
    from nearfit.neighbours.metrics.sparse.rows import sparse_form

    return sparse_form(metric)


def _misplaced(option: str, given: str) -> InputError:
    takers = ", ".join(name for name, kind in NAMED.items() if option in kind.option_names())
    return InputError(
        Name(option, f"{option}="), f" goes with the metric {takers}, not with {given}"
    )
