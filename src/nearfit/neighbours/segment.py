"""An unchanging searcher, seen through the ids of its points and a mask of those still there."""

from typing import NamedTuple

import numpy as np

from nearfit.core.arrays import Array, Ints, read_only
from nearfit.core.storage import State
from nearfit.neighbours.choice import choose, searcher_class
from nearfit.neighbours.collect import Rules
from nearfit.neighbours.driver import Batch
from nearfit.neighbours.results import EMPTY
from nearfit.neighbours.rules import UNRESTRICTED, of_rows
from nearfit.neighbours.searcher import Searcher
from nearfit.neighbours.space import Space


class Plan(NamedTuple):
    """How to build segments."""

    space: Space
    method: str
    queries: float = np.inf  # how many will come
    k: int = 10


class Segment(NamedTuple):
    searcher: Searcher
    size: int
    living: int
    ids: Ints | None = None  # rising; None where they are the rows themselves
    alive: Array | None = None

    def all_ids(self) -> Ints:
        return np.arange(self.size) if self.ids is None else self.ids

    def living_ids(self) -> Ints:
        return self.all_ids() if self.alive is None else self.all_ids()[self.alive]

    def points(self, threads: int) -> Array:
        """The points of all rows, living or not."""
        return self.searcher.space.restore(self.searcher.stored_points(threads))

    def living_points(self, threads: int) -> Array:
        return self.points(threads) if self.alive is None else self.points(threads)[self.alive]

    def ids_of(self, rows: Ints) -> Ints:
        if self.ids is None:
            return rows
        return np.where(rows == EMPTY, EMPTY, self.ids.take(rows, mode="clip"))

    def batch(
        self, plan: Plan, queries: Array, rules: Rules, k: int, threads: int
    ) -> tuple["Segment", Batch]:
        """A search under rules that speak of ids, and the segment whose rows it will give."""
        own = rules if self.ids is None else of_rows(rules, self.ids)
        if own.allowed.size:
            allowed = own.allowed if self.alive is None else own.allowed & self.alive
            kept = int(np.count_nonzero(allowed))
            # Rows that are met only to be passed over can cost more than leaving them out does.
            if kept and len(queries) * max(k, 4) * (self.size / kept - 1) > self.size:
                fewer = plan._replace(queries=len(queries), k=k)
                subset = build(
                    fewer, self.points(threads)[allowed], self.all_ids()[allowed], threads
                )
                return subset.batch(
                    plan, queries, rules._replace(allowed=UNRESTRICTED.allowed), k, threads
                )
            own = own._replace(allowed=read_only(allowed))
        elif self.alive is not None:
            own = own._replace(allowed=read_only(self.alive))
        return self, Batch(self.searcher, queries, own, threads)

    def state(self) -> State:
        searcher = self.searcher
        made = {"searcher": type(searcher).__name__, "arrays": searcher.arrays}
        alive = None if self.alive is None else self.alive.copy()
        return self._asdict() | made | {"form": searcher.space.form(), "alive": alive}


def build(
    plan: Plan, points: Array, ids: Ints | None, threads: int, borrow: bool = True
) -> Segment:
    space, stored = plan.space.store(points, ids)
    kind = choose(space, stored, plan.method, plan.queries, plan.k)
    searcher = kind.build(space, stored, threads, borrow or stored is not points)
    return Segment(searcher, len(points), len(points), ids)


def from_state(space: Space, state: State) -> Segment:
    stored_space = space.reopen(state["form"], state["arrays"]["points"], state["ids"])
    searcher = searcher_class(state["searcher"])(stored_space, state["arrays"])
    alive = None if state["alive"] is None else state["alive"].copy()
    return Segment(searcher, state["size"], state["living"], state["ids"], alive)
