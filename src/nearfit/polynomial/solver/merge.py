"""Adding up sums that were made apart: by threads, from a stream, or on other machines."""

import numpy as np

from nearfit.core import doubledouble as dd
from nearfit.core.arrays import Floats, Ints
from nearfit.core.jit.decorators import inline, kernel
from nearfit.core.simd import maximum, minimum
from nearfit.core.simd.items import entry, set_entry
from nearfit.polynomial.basis.model import Model, TermTables
from nearfit.polynomial.basis.recurrence import (
    HIGH,
    LOW,
    NODE,
    NODE_REST,
    SCALE,
    WEIGHT,
    add_product,
    change_of_basis,
    choose_steps,
)
from nearfit.polynomial.solver.gram import COUNT, MERGES, Gram, blank_gram


def stack(parts: list[Gram]) -> Gram:
    """The groups of several sums, one after another."""
    return Gram(*map(np.concatenate, zip(*parts, strict=True)))


def add_up(model: Model, basis: Floats | None, parts: list[Gram]) -> Gram:
    """The total of several sums of one group each."""
    return merge(model, stack(parts), np.zeros(len(parts), np.int64), basis=basis)


def merge(
    model: Model,
    parts: Gram,
    owners: Ints,
    *,
    basis: Floats | None = None,
    shift: Floats | None = None,
) -> Gram:
    """Add each of `parts` to the group that `owners` names.

    The total has a basis for its joint range, unless one is given. `shift` holds a pair for each
    variable that is added to its values, as when the origin of dates moves.
    """
    totals = blank_gram(model, int(owners.max(initial=-1)) + 1)
    totals.bounds[:] = np.inf, -np.inf
    if basis is not None:
        totals.basis[:] = basis
    shift = np.zeros((model.predictors + 2, 2)) if shift is None else shift
    work = np.empty((2, *totals.gram.shape[1:]))
    old = np.empty((*parts.basis.shape[1:3], 4))
    _merge(model.tables, parts, owners, shift, totals, basis is None, work, old)
    return totals


@inline
def _add_converted(gram: Floats, change: Floats, gain: float, total: Floats, half: Floats) -> None:
    """Add gain² · change · gram · changeᵀ to `total`. `change` is lower triangular and sparse."""
    for i in range(len(gram)):
        for j in range(len(gram)):
            set_entry(half, i, j, (0.0, 0.0))
        for k in range(i + 1):
            if change[i, k, 0]:
                factor = dd.multiply(entry(change, i, k), (gain * gain, 0.0))
                for j in range(i + 1):
                    add_product(half, i, j, factor, entry(gram, maximum(k, j), minimum(k, j)))
    for j in range(len(gram)):
        for k in range(j + 1):
            if change[j, k, 0]:
                for i in range(j, len(gram)):
                    add_product(total, i, j, entry(change, j, k), entry(half, i, k))


@kernel
def _merge(
    tables: TermTables,
    parts: Gram,
    owners: Ints,
    shift: Floats,
    totals: Gram,
    chooses_basis: bool,
    work: Floats,
    old: Floats,
) -> None:
    for part in range(len(owners)):
        if not parts.counts[part, COUNT]:
            continue
        bounds, counts = totals.bounds[owners[part]], totals.counts[owners[part]]
        for axis in range(len(bounds)):
            moved = shift[axis, 0]
            bounds[axis, LOW] = minimum(bounds[axis, LOW], parts.bounds[part, axis, LOW] + moved)
            bounds[axis, HIGH] = maximum(bounds[axis, HIGH], parts.bounds[part, axis, HIGH] + moved)
        counts[COUNT] += parts.counts[part, COUNT]
        counts[MERGES] = maximum(counts[MERGES], parts.counts[part, MERGES]) + 0.25
    for group in range(len(totals.gram) if chooses_basis else 0):
        for axis in range(len(old)):
            low, high = entry(totals.bounds, group, axis)
            choose_steps(low, high, tables.uncentred, totals.basis, group, axis)
    for part in range(len(owners)):
        if not parts.counts[part, COUNT]:
            continue
        new, bounds = totals.basis[owners[part]], parts.bounds[part]
        for axis in range(len(old)):
            for level in range(old.shape[1]):
                for field in range(3):
                    old[axis, level, field] = parts.basis[part, axis, level, field]
                is_constant = bounds[axis, LOW] == old[axis, level, NODE] == bounds[axis, HIGH]
                if chooses_basis and is_constant:
                    old[axis, level, SCALE] = 0.0  # its scale was arbitrary
                node = dd.add((old[axis, level, NODE], 0.0), (shift[axis, 0], shift[axis, 1]))
                old[axis, level, NODE], old[axis, level, NODE_REST] = node
        change_of_basis(tables.links, tables.roles, new, old, work[0])
        gain = new[WEIGHT, 0, SCALE] / old[WEIGHT, 0, SCALE]
        _add_converted(parts.gram[part], work[0], gain, totals.gram[owners[part]], work[1])
