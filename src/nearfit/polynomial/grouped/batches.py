"""Work that takes many passes over each group, done on a batch of groups at a time."""

from collections.abc import Callable, Iterator
from functools import cache

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints
from nearfit.core.errors import InputError
from nearfit.core.tables.by_group import Failure
from nearfit.core.threads import run_chunks
from nearfit.polynomial.basis.data import GroupedData
from nearfit.polynomial.basis.model import Model
from nearfit.polynomial.basis.rows import LARGEST_IN_BATCH
from nearfit.polynomial.grouped.grouping import Grouping
from nearfit.polynomial.solver.rank import no_rows, too_few_rows

# The cost of a batch counts its rows, padded to its longest group, and the entries of its matrices.
# Smaller batches would spend their time in calls from Python, and in passing the GIL about.
_USUAL_COST = 1 << 17
_PARTS = 8  # a batch that is refused is split into so many; halving is slower if many groups fail


def in_batches(
    grouping: Grouping,
    places: Ints,
    rows: Array,
    lowest: Model,
    highest: Model,
    work: Callable[[Ints, GroupedData], None],
    threads: int,
) -> dict[int, Failure]:
    """Call `work` on batches of the groups at `places`, which have so many usable `rows`.

    Returns why any were refused. All values have been checked by now, so a refusal is one group's
    alone, and a batch that has one is split until it is found.
    """
    failures = dict.fromkeys(places[rows == 0].tolist(), Failure.of(no_rows(lowest)))
    is_plain = lowest.predictors == 1 and lowest.chosen.all() and not lowest.restraints
    if is_plain and (are_short := (rows > 0) & (rows < lowest.size)).any():
        failures |= _refuse_short(grouping.gather(places[are_short], 1), places[are_short], lowest)
    order = np.argsort(rows, kind="stable")[len(failures) :]
    batches = [places[order[part]] for part in _cut(rows[order], highest, threads)]

    def attempt(some: Ints, data: GroupedData) -> None:
        try:
            work(some, data)
            return
        except InputError as error:
            if len(some) == 1:
                failures[int(some[0])] = Failure.of(error)
                return
        parts = np.arange(len(some)) * min(_PARTS, len(some)) // len(some)
        for part in range(parts[-1] + 1):
            attempt(some[parts == part], data.some(parts == part))

    def visit(start: int, _: int) -> None:
        some = batches[-1 - start]  # the largest first
        attempt(some, grouping.gather(some, threads if len(batches) < threads else 1))

    if batches:
        run_chunks(visit, len(batches), 1, threads)
    return failures


def _refuse_short(data: GroupedData, places: Ints, model: Model) -> dict[int, Failure]:
    """Why groups with fewer rows than powers of x have no fit. Real tables have many of them."""
    runs = data.runs
    x = runs.sort(data.rows.x)
    is_new = np.append(True, x[1:] != x[:-1])
    is_new[runs.firsts] = True

    @cache
    def failure(rows: int, distinct: int) -> Failure:
        return Failure.of(too_few_rows(model, rows, np.arange(model.size) >= distinct))

    failures = map(failure, runs.sizes.tolist(), runs.count(is_new).tolist())
    return dict(zip(places.tolist(), failures, strict=True))


def _cut(rows: Floats, model: Model, threads: int) -> Iterator[slice]:
    """Cut groups, in order of size, into batches. One that `fit` would cut into chunks is alone."""
    costs = rows + model.size**2 // 2 + 8
    together = int(rows.searchsorted(min(LARGEST_IN_BATCH, model.chunk // 2), "right"))
    total = costs[:together].sum()
    count = max(1, round(total / _USUAL_COST))
    count += -count % threads if count > threads else 0  # so that the threads finish together
    budget, start = total / count if count > 1 else 2 * _USUAL_COST, 0
    while start < len(rows):
        ahead = costs[start : min(together, start + int(budget / costs[start]) + 1)]
        stop = start + max(1, int(np.count_nonzero(ahead * np.arange(len(ahead)) < budget)))
        yield slice(start, stop)
        start = stop
