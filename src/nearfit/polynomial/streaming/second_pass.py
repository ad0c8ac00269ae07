"""Reading again the chunks that an accumulator was given."""

import reprlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from nearfit.core.arrays import Floats, Ints
from nearfit.core.errors import InputError, Name
from nearfit.core.inputs.factorize import keys_of
from nearfit.core.inputs.samples import Columns, read_columns
from nearfit.core.threads import thread_count
from nearfit.polynomial.basis.data import ChunkedData, data_of
from nearfit.polynomial.basis.model import model_of
from nearfit.polynomial.grouped.grouping import Grouping, group
from nearfit.polynomial.solver.gram import COUNT, blank_gram
from nearfit.polynomial.solver.least_squares import sum_data
from nearfit.polynomial.spec import FitSpec
from nearfit.polynomial.streaming.checksum import Checksum
from nearfit.polynomial.streaming.state import AccumulatorState, state_of_chunk

Chunks = Callable[[], Iterable[Any]]

_AGAIN = Name("again")
_ARGUMENTS = "x", "y", "weights", "sigma", "by"


class SecondPass:
    """The chunks that made `state`. Each pass reads them anew, with dates from its origins.

    Every pass counts the rows. The first also sums them for a line, to compare their values.
    """

    def __init__(self, again: Chunks, state: AccumulatorState, spec: FitSpec) -> None:
        self.again, self.state, self.spec = again, state, spec
        self.threads = thread_count(spec.threads)
        exponents = state.model.exponents
        self._line = model_of(tuple(map(tuple, exponents[exponents.sum(axis=1) < 2].tolist())))
        self._checksum = Checksum(state.model, state.sums)  # now, as solving may change the basis
        self._is_checked = False

    def data(self) -> ChunkedData:
        """The rows of a stream that has no groups."""
        return ChunkedData(self, self.state.schema, self.threads)

    def __iter__(self) -> Iterator[Columns]:
        rows, totals = 0, np.zeros(self._line.predictors + 2)
        for table, _ in self._tables():
            has_weight = True if table.weights is None else table.weights != 0
            rows += int(np.count_nonzero(table.complete() & has_weight))
            if not self._is_checked:
                sums = sum_data(self._line, data_of(table, self.threads))
                totals += self._checksum.totals(self._line, sums)
            yield table
        self.check_count(rows)
        self._check_values(rows, totals)

    def groupings(self) -> Iterator[tuple[Grouping, Ints]]:
        """Each chunk by groups, and the places of those groups in the state."""
        rows, totals = 0, np.zeros(self._line.predictors + 2)
        for table, by in self._tables():
            if table.complete().any():
                grouping = group(table, by, self.threads)
                labels = keys_of(grouping.labels)
                if unknown := [label for label in labels if label not in self.state.places]:
                    raise InputError(_AGAIN, f" gave the label {unknown[0]!r}, never added before")
                if not self._is_checked:
                    for sums in grouping.map(self._line, lambda _, __, sums: sums, self.threads):
                        rows += int(sums.counts[:, COUNT].sum())
                        totals += self._checksum.totals(self._line, sums)
                yield grouping, np.array([self.state.places[label] for label in labels], int)
        self._check_values(rows, totals)

    def summed_anew(self) -> AccumulatorState:
        """The state with every date counted from the final origin, as `fit_many` would count it."""
        model, labels = self.state.model, list(self.state.places)
        state = AccumulatorState(model, self.state.schema, labels, blank_gram(model, len(labels)))
        for table, by in self._tables():
            if table.complete().any():
                state.add(state_of_chunk(model, table, by, self.threads))
        self.check_count(state.rows)
        state = state.copy()
        self._check_values(state.rows, self._checksum.totals(model, state.sums))
        state.refuse_coarse_rounding()
        return state

    def check_count(self, rows: int) -> None:
        if rows != self.state.rows:
            raise InputError(
                _AGAIN, f" gave {rows:,} rows, but {self.state.rows:,} were added; give the same"
            )

    def _check_values(self, rows: int, totals: Floats) -> None:
        if self._is_checked:
            return
        self.check_count(rows)
        if self._checksum.differs_from(totals):
            raise InputError(
                _AGAIN, " gave other values of x, y or the weights than were added; give the same"
            )
        self._is_checked = True

    def _tables(self) -> Iterator[tuple[Columns, Any]]:
        """Each chunk's columns and labels."""
        chunks = self.again() if callable(self.again) else None
        if not isinstance(chunks, Iterable):
            raise InputError(
                _AGAIN, " must be a function that returns the chunks, such as lambda: chunks"
            )
        has_weights = False
        for chunk in chunks:
            table, by = self._read(**_arguments_of(chunk))
            has_weights |= table.weights is not None or table.sigma is not None
            yield table, by
        if self.state.is_weighted and not has_weights:
            raise _unlike("without weights")

    def _read(
        self, x: Any, y: Any, weights: Any = None, sigma: Any = None, by: Any = None
    ) -> tuple[Columns, Any]:
        schema, nan_policy = self.state.schema, self.spec.nan_policy
        series = schema.is_grouped and by is None
        table = read_columns(
            x, y, weights, sigma, nan_policy, by=by, series=series, like=schema.predictors
        )
        for name, given, is_due in ("sigma", sigma, schema.known_errors), ("by", by, schema.by):
            if len(table.y) and (given is not None) != bool(is_due):
                raise _unlike(f"{'without' if is_due else 'with'} {name}")
        return table, by


def _arguments_of(chunk: Any) -> Mapping[str, Any]:
    """A chunk as the arguments of `update`."""
    if isinstance(chunk, Mapping):
        if {"x", "y"} <= chunk.keys() <= set(_ARGUMENTS):
            return chunk
    elif np.iterable(chunk) and 2 <= len(values := tuple(chunk)) <= len(_ARGUMENTS):
        return dict(zip(_ARGUMENTS, values, strict=False))
    raise InputError(
        _AGAIN,
        " must return chunks that are each a tuple (x, y) or a dict of update's arguments, not ",
        reprlib.repr(chunk),
    )


def _unlike(how: str) -> InputError:
    advice = "give each chunk as a dict of the arguments that update had"
    return InputError(_AGAIN, f" gave rows {how}, unlike those that were added; {advice}")
