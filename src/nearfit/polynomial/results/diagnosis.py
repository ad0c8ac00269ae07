"""What a fit's residuals say of it: row by row, and in two tests."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from nearfit.core.arrays import Array, Floats
from nearfit.core.errors import Message, Name
from nearfit.core.hashing import distinct_rows
from nearfit.core.inputs.predictors import to_floats
from nearfit.core.inputs.samples import read_columns
from nearfit.core.inputs.times.days import in_utc
from nearfit.core.lazy import lazy
from nearfit.core.tables.labels import frame_column
from nearfit.core.tables.summary import Summary, lay_out
from nearfit.core.tables.tabular import Tabular, named_columns
from nearfit.polynomial.basis.recurrence import WEIGHT
from nearfit.polynomial.basis.rows import RowChunk, floats_of
from nearfit.polynomial.solver.solution import ROOT_WEIGHT

if TYPE_CHECKING:
    from nearfit.polynomial.results.fit import Fit

_ROWS_SHOWN = 30
_MOST_LEVELS = 100_000  # distinct x that are kept from one chunk of a stream to the next


class LackOfFit(NamedTuple):
    """The test of whether the means of repeated x miss the curve by more than their noise explains.

    Attributes
    ----------
    F : float
        The mean square of the misses, over that of the rows about their means.
    p : float
        The probability of so large an F, if the model is right.

    Examples
    --------
    >>> x, y = [0, 0, 1, 1, 2, 2], [0, 1, 5, 6, 4, 5]
    >>> F, p = nf.fit(x, y, 1).diagnose(x, y).lack_of_fit
    >>> print(f"{F:.1f} {p:.3f}")
    24.0 0.016
    """

    F: float
    p: float


class Diagnosis(Tabular):
    """How a fit suits its rows: the result of `Fit.diagnose`.

    It prints as a table. The arrays have an entry for each row, which is NaN if the row has a gap.

    Attributes
    ----------
    fitted, residual : ndarray
        The curve at the row, and y less that.
    weighted_residual : ndarray
        The residual times √weight, or over sigma.

    Examples
    --------
    >>> x, y = [0, 1, 2, 3], [1, 3, 4, 7]
    >>> nf.fit(x, y, 1).diagnose(x, y).residual
    array([ 0.1,  0.2, -0.7,  0.4])
    """

    def __init__(self, fit: "Fit", x: Any, y: Any, weights: Any = None, sigma: Any = None) -> None:
        table = read_columns(x, y, weights, sigma, "omit", like=fit._predictors)
        table.check()
        self._fit, self._given_x = fit, [column.copy() for column in table.x]
        self._x = np.column_stack(list(map(to_floats, table.x, fit._predictors.origins)))
        self._y = np.array(table.y, np.float64)
        self.fitted, self.residual = fit(self._x), fit.residuals(self._x, self._y)
        least, most = fit._estimates.solution.bounds[0, WEIGHT]  # of √weight
        self._lacks_weights = weights is None and sigma is None and least != most
        if table.sigma is not None:
            self._roots = 1 / to_floats(table.sigma)
        elif table.weights is not None:
            self._roots = np.sqrt(to_floats(table.weights))
        else:
            self._roots = np.broadcast_to(np.nan if self._lacks_weights else least, len(self._y))
        self.weighted_residual = self.residual * self._roots
        self._is_used = ~np.isnan(self.weighted_residual) & (self._roots > 0)

    @lazy
    def robustness_weight(self) -> Floats:
        """The share of its weight that a robust fit left each row: 0 if it was shed.

        Returns
        -------
        ndarray
            1 throughout if the fit is not robust.

        Examples
        --------
        >>> x, y = range(8), [0, 1, 2, 99, 4, 5, 6, 7]
        >>> nf.fit(x, y, 1, robust=True).diagnose(x, y).robustness_weight
        array([1., 1., 1., 0., 1., 1., 1., 1.])
        """
        if self._fit._estimates.is_robust:
            return self._influence[0]
        return np.where(np.isnan(self.residual), np.nan, 1.0)

    @lazy
    def leverage(self) -> Floats:
        """How far each row's fitted value follows its own y, from 0 to 1.

        Returns
        -------
        ndarray

        Examples
        --------
        >>> x, y = [0, 1, 2, 3], [1, 3, 4, 7]
        >>> nf.fit(x, y, 1).diagnose(x, y).leverage
        array([0.7, 0.3, 0.3, 0.7])
        """
        return self._influence[1]

    @lazy
    def _influence(self) -> tuple[Floats, Floats]:
        used, is_known = self._is_used, ~np.isnan(self.weighted_residual)
        shares, leverages = np.where(is_known, 1.0, np.nan), np.where(is_known, 0.0, np.nan)
        if used.any():
            columns = self._x[used].T.ravel(), self._y[used], 1 / self._roots[used]
            x, y, sigma = map(floats_of, columns)
            rows = RowChunk(x, y, sigma, np.array((0, len(y))), is_sigma=True)
            shares[used], leverages[used] = self._fit._estimates.influence(rows)
        return shares, leverages

    @property
    def _relative_roots(self) -> Floats:
        """The roots of weights that sum to 1 over the fit's rows."""
        return np.asarray(self._roots / self._fit._estimates.solution.stats[0, ROOT_WEIGHT])

    @lazy
    def back_calculated(self) -> Array | None:
        """The x that the curve gives for each row's y, as by ``inverse(y, outside="extend")``.

        Returns
        -------
        ndarray or None
            Missing where there is no such x, or several. None with several predictors.

        Examples
        --------
        >>> x, y = [1, 2, 3], [1, 2.2, 3]
        >>> nf.fit(x, y, 1).diagnose(x, y).back_calculated.round(2)
        array([0.93, 2.13, 2.93])
        """
        from nearfit.polynomial.results.calibration import back_calculated

        return back_calculated(self._fit, self._y) if self._x.shape[1] == 1 else None

    @lazy
    def _tests(self) -> "ResidualTests":
        tests = ResidualTests(self._fit)
        tests.add(self)
        return tests

    @property
    def lack_of_fit(self) -> LackOfFit:
        """The F test of the curve against the means of rows that have the same x.

        A small p says that the degree is too low. A robust fit's shed rows are left out.

        Returns
        -------
        LackOfFit
            F and p, which are NaN if there is no test, as when no x repeats.

        Examples
        --------
        >>> x, y = [0, 0, 1, 1, 2, 2], [0, 1, 5, 6, 4, 5]
        >>> round(nf.fit(x, y, 1).diagnose(x, y).lack_of_fit.p, 3)
        0.016
        """
        return self._tests.lack_of_fit

    @property
    def durbin_watson(self) -> float:
        """The Durbin-Watson statistic of the weighted residuals, in the order of the rows.

        It is near 2 if the noise is independent, and nearer 0 the more neighbouring rows share.

        Returns
        -------
        float

        Examples
        --------
        >>> x, y = [0, 1, 2, 3], [1, 3, 4, 7]
        >>> round(nf.fit(x, y, 1).diagnose(x, y).durbin_watson, 2)
        2.9
        """
        return self._tests.durbin_watson

    @property
    def notes(self) -> list[str]:
        """Why a test is NaN.

        Returns
        -------
        list of str

        Examples
        --------
        >>> x, y = [0, 1, 2, 3], [1, 3, 4, 7]
        >>> nf.fit(x, y, 1).diagnose(x, y).notes
        ['lack of fit is not tested, as no x repeats']
        """
        return self._tests.notes

    def columns(self) -> dict[str, Array]:
        """Collect the arrays by name, after x and y.

        Returns
        -------
        dict of str to ndarray

        Examples
        --------
        >>> x, y = [0, 1, 2, 3], [1, 3, 4, 7]
        >>> list(nf.fit(x, y, 1).diagnose(x, y).columns())[2:6]
        ['fitted', 'residual', 'weighted_residual', 'leverage']
        """
        names = ["fitted", "residual", "weighted_residual", "leverage", "robustness_weight"]
        names += ["back_calculated"] * (self.back_calculated is not None)
        fit = self._fit
        x = [
            in_utc(column) if zoned and column.dtype.kind == "M" else frame_column(column)
            for column, zoned in zip(self._given_x, fit._predictors.zoned, strict=True)
        ]
        given = [*zip(fit.x_names, x, strict=True), (fit.y_name, self._y)]
        own = [(name, getattr(self, name)) for name in names]
        return named_columns(given + own)

    def _summary(self) -> Summary:
        columns = self.columns()
        cells = [
            [
                f"{each:.6g}" if column.dtype.kind == "f" else str(each)
                for each in column[:_ROWS_SHOWN]
            ]
            for column in columns.values()
        ]
        more = len(self._y) - _ROWS_SHOWN
        below = [f"… and {more:,} more"] * (more > 0) + self._tests.lines()
        return lay_out([], [list(columns), *zip(*cells, strict=True)], below)


class ResidualTests:
    """The sums behind both tests, which take the rows a chunk at a time, in their order.

    Residuals are over the fit's root mean square and weights sum to 1, so no square overflows.
    """

    def __init__(self, fit: "Fit") -> None:
        self._fit, self._lacks_weights = fit, False
        self._rows = self._kept = 0
        self._squares = self._steps = self._pure_error = 0.0
        self._latest = np.empty(0)
        # Each distinct x, with the sum of its rows' weights and their mean residual.
        self._levels: tuple[Floats, Floats, Floats] | None
        self._levels = np.empty((0, len(fit.x_names))), np.empty(0), np.empty(0)

    @classmethod
    def of_chunks(cls, fit: "Fit", chunks: Iterable[dict[str, Any]]) -> "ResidualTests":
        """The tests, from each chunk's arguments of `diagnose`. A robust fit needs one chunk."""
        tests = cls(fit)
        for chunk in chunks:
            if tests._levels and len(tests._levels[0]) > _MOST_LEVELS:
                tests._levels = None
            tests.add(Diagnosis(fit, **chunk))
        return tests

    def add(self, rows: Diagnosis) -> None:
        self._lacks_weights |= rows._lacks_weights
        self._rows += int(np.count_nonzero(rows._is_used))
        is_kept = rows._is_used & (rows.robustness_weight > 0)
        kept = slice(None) if is_kept.all() else is_kept
        roots, residuals = rows._relative_roots[kept], rows.residual[kept] / (self._fit.rms or 1.0)
        weighted = np.append(self._latest, roots * residuals)
        self._kept += len(roots)
        self._squares += float(np.square(weighted[len(self._latest) :]).sum())
        self._steps += float(np.square(np.diff(weighted)).sum())
        self._latest = weighted[-1:].copy()
        if self._levels:
            more = rows._x[kept] + 0.0, np.square(roots), residuals  # -0.0 becomes 0.0
            self._pool(*map(np.concatenate, zip(self._levels, more, strict=True)))

    def _pool(self, x: Floats, weights: Floats, residuals: Floats) -> None:
        """Merge rows of the same x. The levels so far count as rows, each with all its weight."""
        firsts, codes = distinct_rows(x)
        if len(firsts) < len(x):
            offsets = residuals - residuals[firsts][codes]  # exactly 0 where repeats agree
            totals: Array = np.bincount(codes, weights)
            means = np.bincount(codes, weights * offsets) / np.where(totals > 0, totals, 1.0)
            self._pure_error += float((weights * np.square(offsets - means[codes])).sum())
            x, weights, residuals = x[firsts], totals, residuals[firsts] + means
        self._levels = x, weights, residuals

    @property
    def _degrees_of_freedom(self) -> tuple[float, int]:
        """Those of the lack of fit and of the pure error."""
        levels = len(self._levels[0]) if self._levels else 0
        return levels - (self._fit.n - self._fit.df), self._kept - levels

    @property
    def _why_no_residuals(self) -> str | None:
        if self._lacks_weights:
            name = Name("sigma" if self._fit._estimates.schema.known_errors else "weights")
            return Message("the fitted rows differ in ", name, "; give diagnose them too")
        if not (self._fit.rms > 0 and self._squares > 0):
            return "there are no residuals to test"
        return None

    @property
    def _why_untested(self) -> str | None:
        fit, (misses, repeats) = self._fit, self._degrees_of_freedom
        if self._rows != fit.n or not (fit._estimates.is_robust or abs(self._squares - 1) < 1e-6):
            return "these are not the rows and weights that were fitted"
        if not self._levels:
            return f"there are over {_MOST_LEVELS:,} distinct x"
        if not repeats:
            return "no x repeats"
        if misses < 1e-6:
            return "the curve has a term for each distinct x"
        return None if self._pure_error else "rows of the same x do not differ"

    @property
    def notes(self) -> list[str]:
        if why := self._why_no_residuals:
            return [why]
        return [f"lack of fit is not tested, as {why}"] if (why := self._why_untested) else []

    @property
    def lack_of_fit(self) -> LackOfFit:
        if self.notes or not self._levels:
            return LackOfFit(np.nan, np.nan)
        from scipy.special import fdtrc

        (misses, repeats), (_, weights, means) = self._degrees_of_freedom, self._levels
        ratio = float((weights * np.square(means)).sum()) / misses / (self._pure_error / repeats)
        return LackOfFit(ratio, float(fdtrc(misses, repeats, ratio)))

    @property
    def durbin_watson(self) -> float:
        return np.nan if self._why_no_residuals or self._kept < 2 else self._steps / self._squares

    def lines(self) -> list[str]:
        """The findings, as a summary states them."""
        lines = [f"Note: {note}." for note in self.notes]
        if not lines:
            (ratio, p), (misses, repeats) = self.lack_of_fit, self._degrees_of_freedom
            freedom = f"{misses:,.6g} and {repeats:,} degrees of freedom"
            lines = [f"Lack of fit F {ratio:.6g} on {freedom}, p {p:.4g}"]
        return [f"Durbin-Watson {self.durbin_watson:.4g}"] * (not self._why_no_residuals) + lines
