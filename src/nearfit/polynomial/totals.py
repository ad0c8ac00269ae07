"""What an accumulator holds: the sums of each group, and what the columns were."""

from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from nearfit.core.arrays import Floats
from nearfit.core.dates import exact_days
from nearfit.core.samples import Predictors
from nearfit.polynomial.grouping import check_group_count
from nearfit.polynomial.merging import add_up, merge, stack
from nearfit.polynomial.model import Model
from nearfit.polynomial.sums import COUNT, Sums, blank_sums


class Layout(NamedTuple):
    """What must agree between chunks, and the names that a result will carry."""

    predictors: Predictors
    y_name: str | None
    known_errors: bool
    is_grouped: bool
    by: tuple[str, ...] | None

    def joined(self, other: "Layout") -> "Layout":
        """The layout of both together, whose origins are the earlier ones."""
        (names, origins), (other_names, other_origins) = self.predictors, other.predictors
        pairs = list(zip(origins, other_origins, strict=False))
        names_agree = names == other_names or not (names and other_names)
        grouped_alike = (self.is_grouped, not self.by) == (other.is_grouped, not other.by)
        agreements = {
            "predictors": len(origins) == len(other_origins) and names_agree,
            "whether x holds dates": all((a is None) == (b is None) for a, b in pairs),
            "whether sigma is given": self.known_errors == other.known_errors,
            "how they are grouped": grouped_alike,
        }
        for what, agrees in agreements.items():
            if not agrees:
                raise ValueError(
                    f"these rows differ from the earlier ones in {what}; give all alike"
                )
        earlier = (None if a is None or b is None else min(a, b, key=exact_days) for a, b in pairs)
        return self._replace(predictors=Predictors(names or other_names, tuple(earlier)))


class Totals:
    """The sums of group `places[label]` are at that place in `sums`, which has room to spare."""

    def __init__(self, model: Model, layout: Layout, labels: list[Any], sums: Sums) -> None:
        self.model, self.layout, self.sums = model, layout, sums
        self.places = {label: place for place, label in enumerate(labels)}
        self._waiting: list[Sums] = []
        if len(self.places) < len(labels):
            raise ValueError("two columns of y have the same name; rename one")

    def __reduce__(self) -> tuple[Any, ...]:
        compact = self.copy()
        return Totals, (self.model, self.layout, list(self.places), compact.sums)

    @property
    def rows(self) -> int:
        return int(sum(each.tally[:, COUNT].sum() for each in (self.sums, *self._waiting)))

    def copy(self) -> "Totals":
        """A copy with every sum merged, and no room to spare."""
        if self._waiting:
            sums = add_up(self.model, None, [self.sums, *self._waiting])
        else:
            sums = Sums(*(array[: len(self.places)].copy() for array in self.sums))
        return Totals(self.model, self.layout, list(self.places), sums)

    def add(self, other: "Totals") -> None:
        """Add the sums of `other`, which has none waiting."""
        is_alike = other.layout == self.layout and not self.layout.is_grouped
        if is_alike and len(self._waiting) < min(64, (1 << 16) // self.model.size**2):
            self._waiting.append(other.sums)  # merging many at once is faster, and rounds less
            return
        if self._waiting:
            self.sums, self._waiting = self.copy().sums, []
        self._merge(other)

    def _merge(self, other: "Totals") -> None:
        """Only the groups that `other` has are touched."""
        layout = self.layout.joined(other.layout)
        fresh = [label for label in other.places if label not in self.places]
        count = len(self.places) + len(fresh)
        check_group_count(self.model, count)
        sums = self._counted_from(layout)
        if count > len(sums.gram):
            sums = stack([sums, blank_sums(self.model, max(count - len(sums.gram), count // 2))])
        added = dict(zip(fresh, range(len(self.places), count), strict=True))
        places = np.array([self.places.get(label, added.get(label)) for label in other.places])
        both = stack([Sums(*(array[places] for array in sums)), other._counted_from(layout)])
        merged = merge(self.model, both, np.arange(2 * len(places)) % len(places))
        for array, values in zip(sums, merged, strict=True):
            array[places] = values
        self.layout, self.sums = layout, sums
        self.places |= added

    def _counted_from(self, layout: Layout) -> Sums:
        """The sums with their dates counted from the origins of `layout`."""
        lead: Floats = np.zeros((self.model.predictors + 2, 2))
        origins = zip(self.layout.predictors.origins, layout.predictors.origins, strict=True)
        for axis, (old, new) in enumerate(origins):
            if old is not None and new is not None:
                days = exact_days(old) - exact_days(new)
                lead[axis] = days, days - Fraction(float(days))
        if not lead.any():
            return self.sums
        return merge(self.model, self.sums, np.arange(len(self.sums.gram)), lead=lead)
