"""What all search methods have in common."""

from collections.abc import Callable
from functools import partial
from typing import ClassVar, Self

from nearfit.core.arrays import Array, Ints, read_only
from nearfit.neighbours.collect import Collector
from nearfit.neighbours.duplicates import NO_TWINS
from nearfit.neighbours.space import Space


SAMPLED = 16
"""A sampled searcher holds one point in this many."""


class Searcher:
    """An unchanging arrangement of points that finds candidates for a collector."""

    method: ClassVar[str]
    block: ClassVar[int] = 8192
    """The most queries to take in one call."""
    interleaves: ClassVar[bool] = False
    """Whether those are all under way at once, each in the slot of its position."""

    def __init__(self, space: Space, arrays: dict[str, Array]) -> None:
        """Take up the arrays that `build` made, or that a file kept. Nothing else is state."""
        self.space = space
        self.arrays = {name: read_only(array) for name, array in arrays.items()}
        self.points = self.arrays["points"]
        self.twins = self.arrays.get("twins", NO_TWINS)

    @classmethod
    def build(cls, space: Space, points: Array, threads: int, borrow: bool) -> Self:
        """Arrange `points`. Unless it may `borrow` them, the result shares no memory with them."""
        raise NotImplementedError

    def prepare(self, queries: Array) -> tuple[Space, Array]:
        """The space and the rows that `search` is to get for these queries."""
        return self.space.for_queries(queries, len(queries) * self.measurements())

    def search(self, space: Space, queries: Array, numbers: Ints, collector: Collector) -> None:
        """Offer each query, which `collector` knows by its number, every point that may matter."""
        raise NotImplementedError

    def bind(self, queries: Array, numbers: Ints, collector: Collector) -> Callable[[], None]:
        """A call of `search` that can be repeated as the contents of `queries` change."""
        return partial(self.search, self.space, queries, numbers, collector)

    def sampled(self) -> "Searcher | None":
        """A searcher of an even sample of these points, if this one gains by a limit from it."""
        return None

    def cost(self) -> float:
        """Roughly the nanoseconds that one query takes."""
        raise NotImplementedError

    def measurements(self) -> float:
        """Roughly how many distances one query computes, where that is what takes the time."""
        return len(self.points)

    def order(self, queries: Array, threads: int) -> Array | None:
        """The order in which to take the queries, if it matters."""
        return None

    def stored_points(self, threads: int) -> Array:
        """The points as they were given to `build`."""
        return self.points
