"""What the results of `fit_many` and `loess_many` share: finding a group's model by its label."""

import warnings
from abc import abstractmethod
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from nearfit.core.arrays import Array
from nearfit.core.errors import InputError, Message, Name, NoFitWarning, NoUniqueFit, in_row
from nearfit.core.inputs.axes import grid_lengths
from nearfit.core.inputs.factorize import MISSING, encode, keys_of
from nearfit.core.inputs.frames import frame_names
from nearfit.core.inputs.groups import RowGroups, label_parts
from nearfit.core.inputs.labelled import select_columns
from nearfit.core.inputs.shared_codes import by_value, shared_codes
from nearfit.core.lazy import lazy
from nearfit.core.tables.curves import CurveTable, Named
from nearfit.core.tables.labels import frame_column, is_date, without_zones
from nearfit.core.tables.summary import Summary, lay_out

FitOrSmooth = TypeVar("FitOrSmooth")
Many = TypeVar("Many", bound="ByGroup[Any]")

ROWS_SHOWN = 10


class Failure(NamedTuple):
    """Why a group has no model. The error itself would keep the rows alive, in its traceback."""

    reason: str
    dependent_terms: tuple[tuple[int, ...], ...] | None  # if the error was `NoUniqueFit`

    @classmethod
    def of(cls, error: InputError) -> "Failure":
        return cls(error.args[0], error.terms if isinstance(error, NoUniqueFit) else None)

    def error(self, opening: str) -> InputError:
        if self.dependent_terms is None:
            return InputError(opening, self.reason)
        return NoUniqueFit(opening, self.reason, terms=self.dependent_terms)


class ByGroup(CurveTable, Generic[FitOrSmooth]):
    """A model for each of `groups`. Like a dict, it has a length and iterates over the labels.

    A group's *place* is its position in `groups`.
    """

    groups: Array
    _noun: str  # what a model is called in messages
    _by: tuple[str, ...] | None  # the headings of the labels; None for series
    _failures: dict[int, Failure]  # by place

    @abstractmethod
    def _model_at(self, place: int) -> FitOrSmooth: ...

    def __len__(self) -> int:
        return len(self.groups)

    def __iter__(self) -> Iterator[Hashable]:
        return iter(keys_of(self.groups))

    def __contains__(self, label: Any) -> bool:
        return self._find(label) is not None

    def __getitem__(self, label: Any) -> FitOrSmooth:
        place = self._find(label)
        if place is None:
            raise KeyError(f"no group is labelled {label!r}; see .groups")
        if place in self._failures:
            raise self._failures[place].error(f"group {label!r} has no {self._noun}: ")
        return self._model_at(place)

    def items(self) -> Iterator[tuple[Hashable, FitOrSmooth]]:
        """Go through the groups, but for those that `failed`.

        Returns
        -------
        iterator of (label, Fit) or (label, Smooth)

        Examples
        --------
        >>> fits = nf.fit_many([0, 1, 2], [[1, 5], [3, 4], [4, 2]], 1)
        >>> [(label, f.n) for label, f in fits.items()]
        [(0, 3), (1, 3)]
        """
        failed = self._failures
        return ((label, self._model_at(i)) for i, label in enumerate(self) if i not in failed)

    @property
    def failed(self) -> dict[Hashable, str]:
        """For each group that could not be fitted, the reason.

        Returns
        -------
        dict of label to str

        Examples
        --------
        >>> import warnings
        >>> with warnings.catch_warnings(action="ignore"):
        ...     fits = nf.fit_many([0, 1, 0], [1, 3, 5], 1, by=["a", "a", "b"])
        >>> fits.failed
        {'b': '1 row supports degree 0 at most, not 1; lower the degree or add rows'}
        """
        places = sorted(self._failures)
        labels = keys_of(self.groups[places])
        return {label: self._failures[i].reason for label, i in zip(labels, places, strict=True)}

    @lazy
    def _grid(self) -> tuple[int, ...]:
        """If y had over two dimensions, the lengths of the axes across its series; otherwise ()."""
        return tuple(grid_lengths(self.groups).values())

    def _shaped(self, values: Array) -> Array:
        """`values`, whose first axis runs over the groups, with the axes of any grid instead."""
        return values.reshape(*self._grid or (len(self),), *values.shape[1:])

    @lazy
    def _places(self) -> dict[Any, int]:
        return {label: place for place, label in enumerate(self)}

    @lazy
    def _places_by_value(self) -> dict[Any, int]:
        """Slower to make, but it finds a time that is given in another type or unit."""
        if self.groups.dtype.kind not in "mMO":
            return self._places
        return {by_value(label): place for place, label in enumerate(self)}

    def _find(self, label: Any) -> int | None:
        if self._grid:
            with suppress(TypeError, ValueError):
                index = [i + n if i < 0 else i for i, n in zip(label, self._grid, strict=True)]
                return int(np.ravel_multi_index(index, self._grid))
            return None
        if (place := self._places.get(label)) is not None:
            return place
        with suppress(ValueError):  # text that is no date, or a duration of no fixed length
            if isinstance(label, str) and is_date(self.groups[0]):
                label = np.datetime64(label)
            return self._places_by_value.get(by_value(label))
        return None

    def _rows_by(self, by: Any, rows: int, threads: int) -> RowGroups:
        """The group of each new row, from its label in `by`. A missing label is in no group."""
        if len(names := self._by or ()) > 1 and set(frame_names(by) or ()) >= set(names):
            by = select_columns(by, names, "by")
        labels, codes = encode(by, threads)
        if len(codes) != rows:
            raise InputError(
                Name("by"), f" has {len(codes)} labels but x has {rows} rows; they must be as many"
            )
        known = np.fromiter(self, object) if self._grid else without_zones(self.groups)
        if labels.dtype != known.dtype or not np.array_equal(labels, known):
            own, given = shared_codes(groups=known, by=labels)
            places = np.full(len(own) + len(given), MISSING)
            places[own] = np.arange(len(own))
            for unknown in np.flatnonzero(places[given] == MISSING)[:1]:
                raise InputError(
                    Name("by"),
                    f" has {keys_of(labels)[unknown]!r}",
                    in_row([int(np.argmax(codes == unknown))]),
                    ", which is not among .groups; drop such rows, or make their labels missing",
                )
            codes = np.append(places[given], MISSING).take(codes)
        return RowGroups.of(self.groups, codes)

    def _label_columns(self) -> Named:
        if axes := self.groups.dtype.names:
            return [(name, self.groups[name].copy()) for name in axes]
        names = self._by or ("series",)
        parts = label_parts(self.groups) if len(names) > 1 else [self.groups]
        return list(zip(names, map(frame_column, parts), strict=True))

    def _tabulate(
        self, above: Sequence[str], headings: Sequence[str], numbers: Iterable[Sequence[float]]
    ) -> Summary:
        """A summary of the first `ROWS_SHOWN` groups. Each one's `numbers` begin with its rows."""
        rows = [
            [str(label), f"{n:.0f}", *(f"{value:.7g}" for value in values)]
            for label, (n, *values) in zip(self.groups[:ROWS_SHOWN], numbers, strict=True)
        ]
        below = [f"… and {len(self) - ROWS_SHOWN:,} more"] * (len(self) > ROWS_SHOWN)
        failed = list(self.failed.items())[:ROWS_SHOWN]
        below += [f"No {self._noun} for {label!r}: {reason}" for label, reason in failed]
        return lay_out(above, [["group", "n", *headings], *rows], below)


def warn_of_failures(models: Many) -> Many:
    """Name the first group without a model, on behalf of the public function that calls this."""
    if failed := models._failures:
        first = min(failed)
        label, reason = keys_of(models.groups[first : first + 1])[0], failed[first].reason
        others = f" (nor have {len(failed) - 1:,} more; see .failed)" * (len(failed) > 1)
        message = Message(f"group {label!r} has no {models._noun}{others}: ", reason)
        warnings.warn(message, NoFitWarning, stacklevel=3)
    return models
