"""An `Index` as the right side of a join. It brings its metric, and has ids but no columns."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import nearfit as nf
from nearfit.core.errors import InputError, Name
from nearfit.core.files import PathLike
from nearfit.frames.checks import check_names
from nearfit.frames.matching import JoinSide

if TYPE_CHECKING:
    from nearfit.neighbours.metrics.base import BaseMetric
    from nearfit.neighbours.points.base import Schema


class Indexed(NamedTuple):
    side: JoinSide
    metric: "BaseMetric"  # with the point set in which it reads queries
    schema: "Schema"
    is_metric_default: bool

    @classmethod
    def of(cls, index: "nf.Index") -> Self:
        metric, schema, _, is_default = index._reader
        side = JoinSide(index, schema.names or (), range(index._current.next_id))
        return cls(side, metric.replace(point_set=type(metric).point_set), schema, is_default)

    @classmethod
    def load(cls, path: PathLike, function: Any) -> Self:
        if not isinstance(index := nf.load(path, function), nf.Index):
            raise InputError(f"{path} holds a {type(index).__name__}, not an Index")
        return cls.of(index)

    @property
    def takes_text(self) -> bool:
        """Whether its points are strings, or under a function any objects."""
        return bool(self.side.coordinates._reader.metric.point_set.takes_text)

    def order_of(self, names: Sequence[str]) -> list[int]:
        """The places of the queries' columns in the index's order: by name if they are the same."""
        own, order = self.schema.names or (), list(range(len(names)))
        if sorted(own) == sorted(names):
            order = list(map(list(names).index, own))
        elif any(name in own[:place] + own[place + 1 :] for place, name in enumerate(names)):
            raise InputError(
                f"the index has the columns {list(own)}, but ",
                Name("on"),
                f" gives {list(names)}; give them in that order",
            )
        ordered = [names[place] for place in order]
        metric = None if self.is_metric_default else self.metric
        check_names(own if len(own) == len(names) else ordered, ordered, metric)
        return order


def refuse_beside_index(given: dict[str, Any]) -> None:
    """Refuse the options that were settled when the index was made."""
    for name, value in given.items():
        if value is not None:
            raise InputError(
                Name(name), " does not go with an index, which has its own; leave it out"
            )
