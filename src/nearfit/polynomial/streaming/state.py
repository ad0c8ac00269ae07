"""What an accumulator holds: the Gram matrix of each group, and what the columns were."""

from collections.abc import Set
from dataclasses import replace
from fractions import Fraction
from itertools import compress, repeat
from typing import Any

import numpy as np

from nearfit.core.arrays import Floats, Ints
from nearfit.core.errors import InputError
from nearfit.core.inputs.factorize import keys_of, label_names
from nearfit.core.inputs.predictors import kind_of
from nearfit.core.inputs.samples import Columns
from nearfit.core.inputs.times.days import exact_days, has_part_days
from nearfit.core.threads import thread_count
from nearfit.polynomial.basis.data import FitSchema, data_of, schema_of
from nearfit.polynomial.basis.model import Model
from nearfit.polynomial.basis.recurrence import WEIGHT
from nearfit.polynomial.grouped.grouping import check_group_count, group, refuse_coarse_groups
from nearfit.polynomial.solver.gram import COUNT, Gram, blank_gram
from nearfit.polynomial.solver.least_squares import sum_data
from nearfit.polynomial.solver.merge import add_up, merge, stack

_ENTRIES_AT_ONCE = 1 << 13  # of Gram matrices: so few that they stay in the cache while merged


class AccumulatorState:
    """The sums of each group, which lie at `places[label]` in `sums`. `sums` may have spare room.

    Dates count from the earliest so far. When an earlier one comes, the sums are shifted to it.
    """

    def __init__(self, model: Model, schema: FitSchema, labels: list[Any], sums: Gram) -> None:
        self.model, self.schema, self.sums = model, schema, sums
        self.places = dict(zip(labels, range(len(labels)), strict=True))
        self.has_part_days = self.was_shifted = False
        self.rounded: Set[int] = frozenset()  # the variables with an integer that float64 changed
        self._waiting: list[Gram] = []  # chunks of an ungrouped stream that are not yet merged
        if len(self.places) < len(labels):
            raise InputError("two columns of y have the same name; rename one", argument="y")

    def __getstate__(self) -> dict[str, Any]:
        return vars(self.copy())

    @property
    def rows(self) -> int:
        return int(sum(each.counts[:, COUNT].sum() for each in (self.sums, *self._waiting)))

    @property
    def is_weighted(self) -> bool:
        """For a copy: whether any row had a weight other than 1."""
        return bool((self.sums.bounds[self.sums.counts[:, COUNT] > 0, WEIGHT] != 1).any())

    @property
    def rounds_unlike_fit(self) -> bool:
        """Whether a date may have been rounded to days from another origin than the final one."""
        return self.has_part_days and self.was_shifted

    def refuse_coarse_rounding(self) -> None:
        """For a copy. Dates that rounded unlike `fit`'s are left to a stricter test in `finish`."""
        origins = () if self.rounds_unlike_fit else self.schema.predictors.origins
        refuse_coarse_groups(self.sums.bounds, self.sums.counts[:, COUNT], {*self.rounded}, origins)

    def copy(self) -> "AccumulatorState":
        """A copy with every sum merged, and no room to spare."""
        if self._waiting:
            sums = add_up(self.model, None, [self.sums, *self._waiting])
        else:
            sums = Gram(*(array[: len(self.places)].copy() for array in self.sums))
        twin = AccumulatorState(self.model, self.schema, [], sums)
        twin.places = self.places.copy()
        twin.has_part_days, twin.was_shifted = self.has_part_days, self.was_shifted
        twin.rounded = self.rounded
        return twin

    def add(self, other: "AccumulatorState") -> None:
        """Add the sums of `other`, which has none waiting."""
        is_alike = _are_equal(other.schema, self.schema) and not self.schema.is_grouped
        if is_alike and len(self._waiting) < min(64, (1 << 16) // self.model.size**2):
            self._waiting.append(other.sums)  # merging many at once is faster, and rounds less
        else:
            if self._waiting:
                self.sums, self._waiting = self.copy().sums, []
            self._merge(other)
        self.has_part_days |= other.has_part_days
        self.was_shifted |= other.was_shifted
        if other.rounded:
            self.rounded = self.rounded | other.rounded

    def _merge(self, other: "AccumulatorState") -> None:
        """Only the groups that `other` has are touched, unless the origin moves."""
        schema = _joined(self.schema, other.schema)
        places = np.fromiter(map(self.places.get, other.places, repeat(-1)), np.int64)
        is_new = places < 0
        new_labels = list(compress(other.places, is_new.tolist())) if is_new.any() else []
        count = len(self.places) + len(new_labels)
        check_group_count(self.model, count)
        sums, more = self._shifted(self, schema), self._shifted(other, schema)
        if count > len(sums.gram):
            sums = stack([sums, blank_gram(self.model, max(count - len(sums.gram), count // 2))])
        for array, new in zip(sums, _groups(more, np.flatnonzero(is_new)), strict=True):
            array[len(self.places) : count] = new
        _merge_into(self.model, sums, places[~is_new], more, np.flatnonzero(~is_new))
        self.schema, self.sums = schema, sums
        self.places.update(zip(new_labels, range(len(self.places), count), strict=True))

    def _shifted(self, part: "AccumulatorState", schema: FitSchema) -> Gram:
        """The sums of `part` with dates counted from the origins of `schema`. Notes any shift."""
        shift: Floats = np.zeros((self.model.predictors + 2, 2))
        origins = zip(part.schema.predictors.origins, schema.predictors.origins, strict=True)
        for axis, (old, new) in enumerate(origins):
            if old is not None and new is not None:
                days = exact_days(old) - exact_days(new)
                shift[axis] = days, days - Fraction(float(days))
                self.has_part_days |= days.denominator > 1
        if not shift.any():
            return part.sums
        self.was_shifted = True
        return merge(self.model, part.sums, np.arange(len(part.sums.gram)), shift=shift)


def state_of_chunk(model: Model, table: Columns, by: Any, threads: int | None) -> AccumulatorState:
    """The state of an accumulator that has seen only these rows."""
    if by is None and table.y.ndim == 1:
        data = data_of(table, threads)
        state = AccumulatorState(model, data.schema, [None], sum_data(model, data))
    else:
        grouping = group(table, by, thread_count(threads))
        parts = grouping.map(model, lambda groups, rows, sums: sums, thread_count(threads))
        schema = schema_of(table, is_grouped=True, by=label_names(by))
        sums = stack(parts or [blank_gram(model, 0)])
        state = AccumulatorState(model, schema, keys_of(grouping.labels), sums)
    if table.exact:
        state.rounded = table.rounded_variables()
    for axis, origin in enumerate(table.predictors.origins):
        state.has_part_days |= origin is not None and has_part_days(origin, table.x[axis])
    return state


def _are_equal(first: FitSchema, second: FitSchema) -> bool:
    try:
        return first == second
    except OverflowError:  # NumPy cannot compare an origin in days with one in picoseconds
        return False


def _joined(first: FitSchema, second: FitSchema) -> FitSchema:
    """The schema of two sets of rows together, whose origins are the earlier ones."""
    if _are_equal(first, second):
        return first
    names, other_names = first.predictors.names, second.predictors.names
    origins, other_origins = first.predictors.origins, second.predictors.origins
    pairs = list(zip(origins, other_origins, strict=False))
    names_agree = names == other_names or not (names and other_names)
    groupings = {(each.is_grouped, not each.by) for each in (first, second)}
    agreements = {
        "predictors": len(origins) == len(other_origins) and names_agree,
        "whether x holds dates or durations": all(kind_of(a) == kind_of(b) for a, b in pairs),
        "whether x has a time zone": first.predictors.zoned == second.predictors.zoned,
        "whether sigma is given": first.known_errors == second.known_errors,
        "how they are grouped": len(groupings) == 1,
    }
    for what, agrees in agreements.items():
        if not agrees:
            raise InputError(f"these rows differ from the earlier ones in {what}; give all alike")
    earlier = (None if a is None or b is None else min(a, b, key=exact_days) for a, b in pairs)
    predictors = first.predictors._replace(names=names or other_names, origins=tuple(earlier))
    return replace(first, predictors=predictors)


def _groups(sums: Gram, places: Ints) -> Gram:
    return Gram(*(array.take(places, axis=0) for array in sums))


def _merge_into(model: Model, sums: Gram, places: Ints, more: Gram, sources: Ints) -> None:
    """Add the groups `sources` of `more` to the groups `places` of `sums`."""
    step = _ENTRIES_AT_ONCE // (model.size + 1) ** 2 + 1
    for start in range(0, len(places), step):
        own = places[start : start + step]
        both = stack([_groups(sums, own), _groups(more, sources[start : start + step])])
        merged = merge(model, both, np.tile(np.arange(len(own)), 2))
        for array, values in zip(sums, merged, strict=True):
            array[own] = values
