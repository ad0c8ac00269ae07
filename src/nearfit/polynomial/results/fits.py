"""Many fits of one model, held as arrays."""

from collections.abc import Hashable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from nearfit.core import storage
from nearfit.core.arrays import Array, Floats, Ints
from nearfit.core.errors import InputError, NoUniqueFit
from nearfit.core.files import PathLike
from nearfit.core.inputs.factorize import keys_of
from nearfit.core.inputs.groups import (
    ByGroup,
    restored,
    restored_labels,
    saved_labels,
    warn_of_failed,
)
from nearfit.core.inputs.samples import ArrayOrFrame
from nearfit.core.text import counted
from nearfit.polynomial.basis.evaluation import evaluate_at_shared_x
from nearfit.polynomial.basis.model import Term
from nearfit.polynomial.basis.rows import ABSENT, join_columns
from nearfit.polynomial.results.curve import refuse_overflow
from nearfit.polynomial.results.estimates import Estimates
from nearfit.polynomial.results.fit import Fit
from nearfit.polynomial.results.named_terms import NamedTerms
from nearfit.polynomial.results.summary import Summary, lay_out
from nearfit.polynomial.results.tabular import Tabular, named_columns

_ROWS_SHOWN = 10


class Failure(NamedTuple):
    """Why a group has no fit. Unlike the error itself, it keeps no frames and so no rows."""

    reason: str
    dependent_terms: tuple[Term, ...] | None  # if the error was `NoUniqueFit`

    @classmethod
    def of(cls, error: InputError) -> "Failure":
        return cls(error.args[0], error.terms if isinstance(error, NoUniqueFit) else None)

    def error(self, label: Any) -> InputError:
        parts = f"group {label!r} has no fit: ", self.reason
        if self.dependent_terms is None:
            return InputError(*parts)
        return NoUniqueFit(*parts, terms=self.dependent_terms)


class Fits(ByGroup, NamedTerms, Tabular):
    """Many fits of one model: the result of `fit_many`.

    Its arrays have a row for each of `groups`. Like a dict, it has a length and iterates over the
    labels, and ``fits[label]`` is one group's `Fit`. A group without a fit has NaN in the arrays,
    and its reason in `failed`.

    Attributes
    ----------
    groups : ndarray
        The labels in sorted order, or the names or numbers of the columns of y.

    Examples
    --------
    >>> fits = nf.fit_many([0, 1, 0, 1], [1, 3, 5, 4], 1, by=["a", "a", "b", "b"])
    >>> list(fits)
    ['a', 'b']
    >>> fits["a"]
    <Fit y = 1 + 2*x>
    """

    def __init__(self, estimates: Estimates, groups: Array, failures: dict[int, Failure]) -> None:
        self.groups, self._estimates, self._failures = groups, estimates, failures
        self._model, schema = estimates.model, estimates.schema
        self._predictors, self._y_name, self._by = schema.predictors, schema.y_name, schema.by

    @property
    def failed(self) -> dict[Hashable, str]:
        """For each group that has no fit, the reason.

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

    @property
    def coef(self) -> Floats:
        """The coefficients of each group, in the order of `terms`.

        Returns
        -------
        ndarray of shape (groups, terms)

        Examples
        --------
        >>> fits = nf.fit_many([0, 1, 2], [[1, 5], [3, 4], [4, 2]], 1)
        >>> fits.coef[:, 1]
        array([ 1.5, -1.5])
        """
        return self._estimates.solution.coef[:, self._model.shown].copy()

    @property
    def degrees(self) -> Ints:
        """Each group's degree. They differ only if they were chosen; `degree` is the highest.

        Returns
        -------
        ndarray of int

        Examples
        --------
        >>> fits = nf.fit_many([0, 1, 2], [[1, 5], [3, 4], [4, 2]], 1)
        >>> fits.degrees
        array([1, 1])
        """
        return self._estimates.degrees

    @property
    def stderr(self) -> Floats:
        """The standard errors of each group's coefficients.

        Returns
        -------
        ndarray of shape (groups, terms)

        Examples
        --------
        >>> fits = nf.fit_many([0, 1, 2], [[1, 5], [3, 4], [4, 2]], 1)
        >>> fits.stderr[:, 1].round(2)
        array([0.29, 0.29])
        """
        return self._estimates.stderr

    @property
    def n(self) -> Ints:
        """Each group's number of rows, as in `Fit.n`.

        Returns
        -------
        ndarray of int

        Examples
        --------
        >>> fits = nf.fit_many([0, 1, 2], [[1, 5], [3, 4], [4, 2]], 1)
        >>> fits.n
        array([3, 3])
        """
        return self._estimates.n

    @property
    def rms(self) -> Floats:
        """Each group's root mean square residual, as in `Fit.rms`.

        Returns
        -------
        ndarray

        Examples
        --------
        >>> fits = nf.fit_many([0, 1, 2], [[1, 5], [3, 4], [4, 2]], 1)
        >>> fits.rms.round(2)
        array([0.24, 0.24])
        """
        return self._estimates.rms

    @property
    def residual_sd(self) -> Floats:
        """Each group's noise, as in `Fit.residual_sd`.

        Returns
        -------
        ndarray

        Examples
        --------
        >>> fits = nf.fit_many([0, 1, 2], [[1, 5], [3, 4], [4, 2]], 1)
        >>> fits.residual_sd.round(2)
        array([0.41, 0.41])
        """
        return self._estimates.residual_sd

    @property
    def r2(self) -> Floats:
        """Each group's R², as in `Fit.r2`.

        Returns
        -------
        ndarray

        Examples
        --------
        >>> fits = nf.fit_many([0, 1, 2], [[1, 5], [3, 4], [4, 2]], 1)
        >>> fits.r2.round(2)
        array([0.96, 0.96])
        """
        return self._estimates.r2

    def __getitem__(self, label: Any) -> Fit:
        place = self._place(label)
        if place in self._failures:
            raise self._failures[place].error(label)
        y_name = self._y_name or (label if self._by is None and isinstance(label, str) else None)
        schema = replace(self._estimates.schema, y_name=y_name, is_grouped=False, by=None)
        return Fit(replace(self._estimates.one(place), schema=schema))

    def items(self) -> Iterator[tuple[Hashable, Fit]]:
        """Go through the groups that have a fit.

        Returns
        -------
        iterator of (label, Fit)

        Examples
        --------
        >>> fits = nf.fit_many([0, 1, 2], [[1, 5], [3, 4], [4, 2]], 1)
        >>> [(label, f.n) for label, f in fits.items()]
        [(0, 3), (1, 3)]
        """
        return ((label, self[label]) for i, label in enumerate(self) if i not in self._failures)

    def __call__(self, x: ArrayOrFrame) -> Floats:
        """Evaluate every group's curve at the same points.

        Parameters
        ----------
        x : float, date, array_like or frame
            The points. Columns that have names are matched by them.

        Returns
        -------
        ndarray
            Its first axis runs over the groups.

        Examples
        --------
        >>> fits = nf.fit_many([0, 1, 2], [[1, 5], [3, 4], [4, 2]], 1)
        >>> fits([1, 2]).round(2)
        array([[2.67, 4.17],
               [3.67, 2.17]])
        """
        columns, shape = self._predictors.columns(x)
        points = join_columns(columns, self._predictors, slice(None))
        basis, series = self._estimates.solution.basis, self._estimates.solution.series
        out, is_finite = evaluate_at_shared_x(self._model, basis, series, points)
        if not is_finite:
            has_fit = np.isfinite(series[:, 0, 0, 0])
            are_finite = np.asarray(np.isfinite(out[has_fit]).all(axis=0))
            refuse_overflow(points, self._model, ABSENT, are_finite, 0)
        return out.reshape(len(self), *shape)

    def columns(self) -> dict[str, Array]:
        """Collect the results as named columns, with a row for each group.

        Returns
        -------
        dict of str to ndarray
            The labels, n, each term's coefficient and standard error, residual_sd, rms and r2.

        Examples
        --------
        >>> fits = nf.fit_many([0, 1, 2], [[1, 5], [3, 4], [4, 2]], 1)
        >>> list(fits.columns())[:4]
        ['series', 'n', 'coef_intercept', 'coef_x']
        """
        names = ["intercept" if name == "1" else name for name in self.term_names]
        named = [
            *self._label_columns(),
            ("n", self.n),
            *([("degree", self.degrees)] if self._estimates.has_own_terms else []),
            *zip((f"coef_{name}" for name in names), self.coef.T, strict=True),
            *zip((f"stderr_{name}" for name in names), self.stderr.T, strict=True),
            ("residual_sd", self.residual_sd),
            ("rms", self.rms),
            ("r2", self.r2),
        ]
        return named_columns(named)

    def _summary(self) -> Summary:
        first = slice(_ROWS_SHOWN)
        numbers = np.column_stack([self.n[first], self.coef[first], self.r2[first]])
        rows = [
            [str(label), *(f"{value:.7g}" for value in row)]
            for label, row in zip(self.groups[first], numbers, strict=True)
        ]
        below = [f"… and {len(self) - _ROWS_SHOWN:,} more"] * (len(self) > _ROWS_SHOWN)
        below += [f"No fit for {label!r}: {why}" for label, why in self.failed.items()][first]
        degree = f"{'up to ' * self._estimates.has_own_terms}{self.degree}"
        title = f"Fits of degree {degree} to {counted(len(self), 'group')}"
        return lay_out([title], [["group", "n", *self.term_names, "R²"], *rows], below)

    def save(self, path: PathLike) -> None:
        """Write the fits to a file that `nearfit.load` opens.

        Parameters
        ----------
        path : str or path-like
            The file, which is replaced if it exists.

        Examples
        --------
        >>> fits = nf.fit_many([0, 1, 2], [[1, 5], [3, 4], [4, 2]], 1)
        >>> fits.save("lines.nearfit")
        >>> len(nf.load("lines.nearfit"))
        2
        """
        state = {
            "groups": saved_labels(self.groups),
            "by": self._by,
            "reasons": [(i, str(each.reason)) for i, each in self._failures.items()],
            "dependent_terms": [(i, each.dependent_terms) for i, each in self._failures.items()],
        }
        storage.write(path, "fits", self._estimates.state() | state)

    @classmethod
    def _from_state(cls, state: storage.State) -> "Fits":
        """The fits that `save` wrote."""
        groups = restored_labels(state["groups"])
        estimates = Estimates.from_state(state, len(groups))
        by = state["by"] and tuple(state["by"])
        estimates.schema = replace(estimates.schema, is_grouped=True, by=by)
        terms = dict(state.get("dependent_terms", ()))  # format 1 has none
        failures = {i: Failure(why, restored(terms.get(i))) for i, why in state["reasons"]}
        return cls(estimates, groups, failures)


def warn_of_failures(fits: Fits) -> Fits:
    """Name the first group without a fit, on behalf of the function that calls this."""
    warn_of_failed(fits.failed, "fit", stacklevel=3)
    return fits
