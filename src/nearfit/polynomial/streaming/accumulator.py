"""`Accumulator`: fitting rows a chunk at a time, in memory that does not grow with them."""

import threading
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Literal, Self

from nearfit.core.errors import InputError, Name
from nearfit.core.inputs.factorize import keys_of
from nearfit.core.inputs.samples import ArrayOrFrame, NanPolicy, read_columns, with_origins
from nearfit.core.tables.by_group import warn_of_failures
from nearfit.polynomial.basis.data import ChunkedData
from nearfit.polynomial.fit import fit_data
from nearfit.polynomial.grouped.grouping import group
from nearfit.polynomial.results.comparison import Comparison
from nearfit.polynomial.results.estimates import GIVE_AGAIN
from nearfit.polynomial.results.fit import Fit
from nearfit.polynomial.results.fits import Fits
from nearfit.polynomial.selection.compare import compare
from nearfit.polynomial.solver.gram import blank_gram
from nearfit.polynomial.solver.rank import no_rows
from nearfit.polynomial.spec import Errors, FitSpec, Points, Powers
from nearfit.polynomial.streaming.finish import finish_many, finish_one
from nearfit.polynomial.streaming.second_pass import Chunks, SecondPass
from nearfit.polynomial.streaming.state import AccumulatorState, state_of_chunk

_changing = threading.Lock()  # shared by all accumulators, since a lock cannot be pickled


class Accumulator:
    """A fit of rows that arrive a chunk at a time, in constant memory.

    No range need be known beforehand. Accumulators pickle and merge, so chunks can be summed on
    different machines. The coefficients are those of `nearfit.fit` or `fit_many` on all the rows,
    or else `Accumulator.fit` raises.

    Parameters
    ----------
    degree : int, optional
        The highest total power. Give this or `terms`.
    intercept, terms, ridge, through, nan_policy, threads : optional
        As for `nearfit.fit`.
    errors : {"equal", "unequal"}, default "equal"
        As for `nearfit.fit`. With "unequal", `Accumulator.fit` needs the chunks again.

    Examples
    --------
    >>> sums = nf.Accumulator(degree=1)
    >>> for x, y in [([0, 1], [1, 3]), ([2, 3], [5, 7])]:
    ...     _ = sums.update(x, y)
    >>> sums.fit().coef
    array([1., 2.])
    """

    def __init__(
        self,
        degree: int | None = None,
        *,
        intercept: bool = True,
        terms: Powers | None = None,
        ridge: float = 0.0,
        through: Points | None = None,
        errors: Errors = "equal",
        nan_policy: NanPolicy = "raise",
        threads: int | None = None,
    ) -> None:
        if degree is None and terms is None:
            raise InputError("give Accumulator a ", Name("degree"), " or ", Name("terms"))
        self._start(FitSpec.of(locals()))
        if self._spec.chooses_degree:
            raise InputError(
                "give Accumulator the highest ", Name("degree"), ", and degree='auto' to its fit"
            )
        if self._spec.needs_all_rows:
            raise InputError(
                Name("errors", "errors='autocorrelated'"),
                " needs all the rows in order of x, which a stream does not keep; "
                "join the chunks and use fit or fit_many",
            )

    def _start(self, spec: FitSpec) -> Self:
        self._spec = spec
        self._state: AccumulatorState | None = None
        self._empty_groups: set[Any] = set()  # labels from chunks that had no complete row
        return self

    @classmethod
    def _of(cls, spec: FitSpec) -> Self:
        """An empty accumulator of `spec.model`, without the checks of `__init__`."""
        return cls.__new__(cls)._start(spec)

    @property
    def n(self) -> int:
        """The number of rows so far, leaving out those with a missing value or a weight of 0.

        Returns
        -------
        int

        Examples
        --------
        >>> nf.Accumulator(1).update([0, 1, 2], [1, 3, 4]).n
        3
        """
        return self._state.rows if self._state else 0

    def update(
        self,
        x: ArrayOrFrame,
        y: ArrayOrFrame,
        weights: ArrayOrFrame | None = None,
        *,
        sigma: ArrayOrFrame | None = None,
        by: ArrayOrFrame | None = None,
    ) -> Self:
        """Add a chunk of rows.

        An error counts rows from the start of the chunk, and leaves the accumulator as it was.

        Parameters
        ----------
        x, y, weights, sigma : array_like
            As for `nearfit.fit`. A `y` of several columns is several series.
        by : array_like or frame, optional
            A label for each row, as for `fit_many`. Each group is summed apart.

        Returns
        -------
        Accumulator
            This one.

        Examples
        --------
        >>> nf.Accumulator(0).update([0, 1, 2], [1, 3, 8], by=["a", "a", "b"]).fit().coef
        array([[2.],
               [8.]])
        """
        spec, known = self._spec, self._state.schema.predictors if self._state else None
        table = read_columns(
            x,
            y,
            weights,
            sigma,
            spec.nan_policy,
            by=by,
            series=by is None,
            is_part=True,
            like=known,
        )
        if table.y.shape[1:] == (1,):
            table.y = table.y[:, 0]
        if not len(table.y):
            return self
        if table.omit and not table.complete().any():  # such a chunk gives dates no origin
            table.check()
            return self._add(None, () if by is None else keys_of(group(table, by, 1).labels))
        if known and known.has_times:
            table.predictors = with_origins(table)
        model = self._state.model if self._state else spec.model(len(table.x))
        if not (self._state or spec.chooses_degree or table.predictors.has_times):
            spec.restrained(model, table.predictors)  # bad points are refused before a long stream
        return self._add(state_of_chunk(model, table, by, spec.threads))

    def merge(self, other: "Accumulator") -> Self:
        """Add the rows of another accumulator.

        Parameters
        ----------
        other : Accumulator
            One of the same terms. It is not changed.

        Returns
        -------
        Accumulator
            This one.

        Examples
        --------
        >>> first = nf.Accumulator(1).update([0, 1], [1, 3])
        >>> first.merge(nf.Accumulator(1).update([2, 3], [5, 7])).n
        4
        """
        if not isinstance(other, Accumulator):
            raise InputError(f"only an Accumulator can be merged, not {type(other).__name__}")
        for count in {each._state.model.predictors for each in (self, other) if each._state}:
            if self._spec.model(count).terms != other._spec.model(count).terms:
                raise InputError(f"cannot merge {other!r} into {self!r}; give both the same model")
        for name in ("ridge", "through", "errors"):
            if getattr(self._spec, name) != getattr(other._spec, name):
                raise InputError("the accumulators differ in ", Name(name), "; give both the same")
        with _changing:
            state, empty_groups = other._state, list(other._empty_groups)
            if state and self._state and state.schema.is_grouped and other is not self:
                self._state.add(state)  # this only reads them, and many groups are slow to copy
                state = None
            state = state and state.copy()
        return self._add(state, empty_groups)

    def _add(self, state: AccumulatorState | None, empty_groups: Iterable[Any] = ()) -> Self:
        with _changing:
            if self._state is None:
                self._state = state
            elif state is not None:
                self._state.add(state)
            self._empty_groups.update(empty_groups)
        return self

    def fit(
        self,
        again: Chunks | None = None,
        *,
        degree: Literal["auto"] | None = None,
        max_error: float | None = None,
    ) -> Fit | Fits:
        """Fit the rows so far. More can be added afterwards.

        One pass cannot resolve residuals below about 1e-10 of y's range, whose statistics are then
        NaN, and it refuses very ill-conditioned rows. `again` lifts both limits.

        Parameters
        ----------
        again : callable, optional
            A function that returns the same chunks anew, each a tuple (x, y) or a dict of
            `update`'s arguments. It is called only if needed.
        degree : "auto", optional
            Choose a degree up to this accumulator's, by leave-one-out error. It needs `again`.
        max_error : float, optional
            Take the lowest degree at which no residual is larger than this. It needs `again`.

        Returns
        -------
        Fit or Fits
            `Fits` if the rows came in groups or as several series.

        Examples
        --------
        >>> chunks = [([0, 1, 2], [1, 3, 5]), ([3, 4, 5], [7, 9, 11])]
        >>> sums = nf.Accumulator(3).update(*chunks[0]).update(*chunks[1])
        >>> sums.fit(lambda: chunks, degree="auto").coef
        array([1., 2.])
        """
        state = self._snapshot()
        if degree is not None or max_error is not None:
            spec = self._search(state, degree, max_error)
            return fit_data(self._data_to_search(again, state), spec)
        second_pass = None if again is None else SecondPass(again, state, self._spec)
        if self._spec.errors != "equal" and again is None:
            raise InputError(Name("errors"), " is measured from the residuals; ", GIVE_AGAIN)
        if state.schema.is_grouped:
            return warn_of_failures(finish_many(state, self._spec, second_pass))
        return finish_one(state, self._spec, second_pass)

    def compare_degrees(self, again: Chunks) -> Comparison:
        """Compare the degrees up to this accumulator's, as `nearfit.compare_degrees` does.

        Parameters
        ----------
        again : callable
            A function that returns the same chunks anew, as for `Accumulator.fit`.

        Returns
        -------
        Comparison

        Examples
        --------
        >>> chunk = [0, 1, 2, 3, 4], [1, 3, 5, 7, 9]
        >>> nf.Accumulator(2).update(*chunk).compare_degrees(lambda: [chunk]).best
        1
        """
        state = self._snapshot()
        spec = self._search(state, "auto", None)
        return compare(self._data_to_search(again, state), spec)

    def _snapshot(self) -> AccumulatorState:
        """A copy of the state, with a place for each group that has no rows."""
        with _changing:
            if self._state is None or not self._state.places:
                raise no_rows(None)
            state, labels = self._state.copy(), list(self._empty_groups)
        state.refuse_coarse_rounding()
        if labels and state.schema.by:
            blank = blank_gram(state.model, len(labels))
            state.add(AccumulatorState(state.model, state.schema, labels, blank))
            state = state.copy()  # drops the spare room that `add` made
        return state

    def _search(self, state: AccumulatorState, degree: Any, max_error: Any) -> FitSpec:
        """The options of a search up to this accumulator's degree."""
        if degree not in (None, "auto"):
            raise InputError(Name("degree"), f" must be 'auto' or left out, not {degree!r}")
        if state.schema.is_grouped or self._spec.terms is not None:
            raise InputError("a degree can be chosen only for one fit, without groups or terms")
        limit = state.model.degree
        return replace(self._spec, degree=degree, max_error=max_error, max_degree=limit)

    def _data_to_search(self, again: Chunks | None, state: AccumulatorState) -> ChunkedData:
        if again is None:
            advice = Name("again", "pass again=")
            raise InputError("choosing the degree takes more passes over the rows; ", advice)
        return SecondPass(again, state, self._spec).data()

    def __repr__(self) -> str:
        spec = self._spec
        model = f"degree {spec.degree}" if spec.terms is None else f"terms {list(spec.terms)}"
        model += "" if spec.intercept else " without intercept"
        return f"<Accumulator of {model}, {self.n:,} rows>"
