"""A polynomial as a function: its values, calculus and formulas.

Solving for x and exporting are imported by the methods that need them, which speeds up start-up.
"""

from collections.abc import Callable, Sequence
from datetime import date, timedelta
from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np

from nearfit.core.arrays import Array, Floats
from nearfit.core.errors import InputError, Name, in_row
from nearfit.core.inputs.checks import one_of, whole_number
from nearfit.core.inputs.convert import as_floats
from nearfit.core.inputs.predictors import Predictors
from nearfit.core.inputs.samples import ArrayOrFrame
from nearfit.core.inputs.times.days import Origin
from nearfit.core.lazy import lazy
from nearfit.core.threads import run_chunks, thread_count
from nearfit.polynomial.basis.conversion import precision
from nearfit.polynomial.basis.evaluation import evaluate
from nearfit.polynomial.basis.model import Model
from nearfit.polynomial.basis.recurrence import Y
from nearfit.polynomial.basis.rows import ABSENT, RowChunk, floats_of, join_columns
from nearfit.polynomial.calculus.polynomial import Polynomial
from nearfit.polynomial.formulas import forms, text
from nearfit.polynomial.formulas.notation import CodeType, Language, NamedPolynomial
from nearfit.polynomial.results.named_terms import NamedTerms

if TYPE_CHECKING:
    from nearfit.polynomial.calculus.inverse import Inverse

Outside = Literal["raise", "nan", "extend"]

FoundX = float | date | Origin
"""A single value of one predictor, as a curve returns it."""

OneX = FoundX | timedelta | str
"""A single value of one predictor, as a curve takes it."""


class Curve(NamedTerms):
    """A polynomial that can be called. Fits are curves, and so are their derivatives and integrals.

    Examples
    --------
    >>> slope = nf.fit([0, 1, 2], [1, 2, 5], 2).derivative()
    >>> slope
    <Curve y' = 2*x>
    >>> slope([1, 10])
    array([ 2., 20.])
    """

    def __init__(
        self,
        polynomial: Polynomial,
        predictors: Predictors,
        y_name: str | None,
        threads: int | None,
    ) -> None:
        self._polynomial, self._model, self._predictors = polynomial, polynomial.model, predictors
        self._y_name, self._threads = y_name, threads

    @property
    def coef(self) -> Floats:
        """The coefficients, in the order of `terms`.

        Returns
        -------
        ndarray
            With one predictor, ``coef[i]`` multiplies ``x**i``.

        Examples
        --------
        >>> nf.fit([0, 1, 2], [1, 2, 5], 2).derivative().coef
        array([0., 2.])
        """
        return self._polynomial.coef[self._model.shown].copy()

    @property
    def domain(self) -> Floats:
        """The lowest and highest x of the data, with dates in days.

        Returns
        -------
        ndarray of shape (2,), or with several predictors (predictors, 2)

        Examples
        --------
        >>> nf.fit([0, 1, 2], [1, 2, 5], 2).domain
        array([0., 2.])
        """
        bounds = self._polynomial.bounds[:Y]
        return (bounds[0] if len(bounds) == 1 else bounds).copy()

    @overload
    def __call__(self, x: OneX, *, threads: int | None = None) -> float: ...
    @overload
    def __call__(self, x: ArrayOrFrame, *, threads: int | None = None) -> Floats: ...
    def __call__(self, x: ArrayOrFrame, *, threads: int | None = None) -> float | Floats:
        """Evaluate the curve, with 30 digits before rounding.

        Parameters
        ----------
        x : float, date, array_like or frame
            The points. Columns that have names are matched by them.
        threads : int, optional
            By default as many as the fit was given.

        Returns
        -------
        float or ndarray
            A value for each point; NaN where x is missing.

        Examples
        --------
        >>> nf.fit([0, 1, 2], [1, 2, 5], 2)([3, 4])
        array([10., 17.])
        """
        values: float | Floats = self._compute(x, None, threads, self._evaluate)
        return values

    def _evaluate(self, rows: RowChunk, out: Floats) -> bool:
        model, basis, _, series, _ = self._polynomial
        return evaluate(model, basis[None], series[None, None], rows, out)

    def _compute(
        self, x: Any, y: Array | None, threads: int | None, work: Callable[[RowChunk, Floats], bool]
    ) -> Any:
        """Run an evaluating kernel over new points, and give its results their shape."""
        columns, shape = self._predictors.columns(x)
        out = np.empty(len(columns[0]))
        if y is not None:
            refuse_other_length(y, len(out))

        def fill(start: int, stop: int) -> None:
            part = slice(start, stop)
            points = join_columns(columns, self._predictors, part)
            given = ABSENT if y is None else floats_of(y[part])
            rows = RowChunk(points, given, ABSENT, np.array((0, stop - start)), False)
            if not work(rows, own := out[part]):
                own[refuse_overflow(points, self._model, given, np.isfinite(own), start)] = np.nan

        threads = thread_count(self._threads if threads is None else threads)
        run_chunks(fill, len(out), self._model.chunk, threads)
        return out.reshape(shape)[()]

    def derivative(self, order: int = 1, by: int | str | None = None) -> "Curve":
        """Differentiate the curve; per day, for dates.

        Parameters
        ----------
        order : int, default 1
            How many times.
        by : int or str, optional
            With several predictors, the position or name of one.

        Returns
        -------
        Curve

        Examples
        --------
        >>> print(nf.fit([0, 1, 2], [1, 2, 5], 2).derivative())
        y' = 2*x
        """
        names = self.x_names
        if by is None and len(names) > 1:
            raise InputError(
                "say which predictor to differentiate by: ",
                Name("by", "by="),
                f" one of {list(names)}",
            )
        by = names.index(one_of(by, "by", names)) if isinstance(by, str) else by
        axis = whole_number(0 if by is None else by, "by")
        if axis >= len(names):
            raise InputError(
                Name("by"), f" is {axis}, but the predictors are numbered 0 to {len(names) - 1}"
            )
        polynomial = self._polynomial
        for _ in range(min(whole_number(order, "order"), self.degree + 1)):
            polynomial = polynomial.derivative(axis)
        return Curve(polynomial, self._predictors, self.y_name + "'" * min(order, 9), self._threads)

    def antiderivative(self, start: OneX | None = None) -> "Curve":
        """Integrate the curve from `start` to x.

        Parameters
        ----------
        start : float or date, optional
            By default the data's lowest x.

        Returns
        -------
        Curve

        Examples
        --------
        >>> print(nf.fit([0, 1], [1, 3], 1).antiderivative())
        integral of y = 1*x + 1*x^2
        """
        polynomial = self._single("an antiderivative")
        points = polynomial.bounds[0, :1]
        if start is not None:
            points = self._predictors.read(start)[0].ravel()
        if len(points) != 1 or not np.isfinite(points[0]):
            raise InputError(
                f"an integral must start at one finite x, not {start!r}", argument="start"
            )
        integral = polynomial.antiderivative(float(points[0]))
        return Curve(integral, self._predictors, f"integral of {self.y_name}", self._threads)

    @overload
    def integral(self, start: OneX, stop: OneX) -> float: ...
    @overload
    def integral(self, start: OneX, stop: ArrayOrFrame) -> Floats: ...
    def integral(self, start: OneX, stop: ArrayOrFrame) -> float | Floats:
        """Find the area under the curve.

        Parameters
        ----------
        start : float or date
            Where the area begins.
        stop : float, date or array_like
            Where it ends. There may be several.

        Returns
        -------
        float or ndarray

        Examples
        --------
        >>> print(nf.fit([0, 1, 2], [1, 2, 5], 2).integral(0, 3))
        12.0
        """
        areas: float | Floats = self.antiderivative(start)(stop)
        return areas

    def roots(self) -> Array:
        """Find every real x, inside the data's range or not, at which the curve is 0.

        Returns
        -------
        ndarray
            Numbers or dates, in order.

        Examples
        --------
        >>> nf.fit([0, 1, 3], [-4, -3, 5], 2).roots()
        array([-2.,  2.])
        """
        from nearfit.polynomial.calculus.roots import real_roots

        polynomial = self._single("roots")
        self._refuse_constant(0.0)
        return self._predictors.as_given(real_roots(polynomial))

    def solve(self, y: float) -> Array:
        """Find every x inside the data's range at which the curve has a value.

        Parameters
        ----------
        y : float
            The value.

        Returns
        -------
        ndarray
            Numbers or dates, in order.

        Examples
        --------
        >>> nf.fit([0, 1, 2], [1, 2, 5], 2).solve(2)
        array([1.])
        """
        from nearfit.polynomial.calculus.roots import crossings

        values = as_floats(y, "y")
        if values.ndim or not np.isfinite(values):
            raise InputError(
                Name("y"), f" must be one finite number, not {y!r}; inverse takes several"
            )
        polynomial = self._single("solving for x")
        self._refuse_constant(float(values))
        return self._predictors.as_given(
            crossings(polynomial, float(values), *polynomial.bounds[0])
        )

    @overload
    def inverse(self, y: float, outside: Outside = "raise") -> FoundX: ...
    @overload
    def inverse(self, y: ArrayOrFrame, outside: Outside = "raise") -> Array: ...
    def inverse(self, y: ArrayOrFrame, outside: Outside = "raise") -> FoundX | Array:
        """Find the x that gives each y, as in calibration.

        A y within the range of the fitted rows' y is answered even if its x lies beyond theirs,
        for as long as the curve stays monotone. A y that has several x is refused.

        Parameters
        ----------
        y : float or array_like
            The readings.
        outside : {"raise", "nan", "extend"}, default "raise"
            Whether any other y is an error, gets no x, or is followed beyond the data too.

        Returns
        -------
        float, date, duration or ndarray
            An x for each y; missing where y is.

        Examples
        --------
        >>> f = nf.fit([0, 1, 2], [1, 2, 5], 2)
        >>> f.inverse([2, 3.25, 10], outside="extend")
        array([1. , 1.5, 3. ])
        """
        from nearfit.polynomial.results.calibration import inverse

        x: FoundX | Array = inverse(self, y, outside)
        return x

    @lazy
    def _inverse(self) -> "Inverse":
        from nearfit.polynomial.calculus.inverse import Inverse

        return Inverse(self._polynomial)

    @property
    def _y_range(self) -> tuple[float, float]:
        """The least and greatest y of the fitted rows. A derived curve has none."""
        return np.nan, np.nan

    def _refuse_constant(self, y: float) -> None:
        coef = self._polynomial.coef
        if coef[0] == y and not coef[1:].any():
            raise InputError(f"the curve is {coef[0]} everywhere, so every x is a solution")

    def _single(self, what: str) -> Polynomial:
        """The polynomial, for something that needs it to have a single predictor."""
        if len(self.x_names) > 1:
            raise InputError(f"{what} needs a curve of one predictor, not {len(self.x_names)}")
        return self._polynomial

    def to_numpy(self) -> "np.polynomial.Polynomial":
        """Convert to NumPy's kind of polynomial.

        Returns
        -------
        numpy.polynomial.Polynomial
            Its domain is mapped if the raw coefficients would lose digits.

        Examples
        --------
        >>> nf.fit([0, 1, 2], [1, 2, 5], 2).to_numpy().coef
        array([1., 0., 1.])
        """
        with precision():
            return forms.to_numpy(self._single("to_numpy"))

    def export(
        self,
        language: Language = "python",
        *,
        name: str = "f",
        cells: str | Sequence[str] | None = None,
        dtype: CodeType = "float64",
    ) -> str:
        """Write the curve as a formula that reproduces it, with every digit.

        x is centred if the raw coefficients would lose digits. Code states the range of x.

        Parameters
        ----------
        language : {"python", "c", "excel", "latex", "text"}, default "python"
            What to write it in.
        name : str, default "f"
            The name of the function, in code.
        cells : str or sequence of str, optional
            Where a spreadsheet has each predictor; by default A2, B2, …
        dtype : {"float64", "float32"}, default "float64"
            What C computes in. Code in float32 states its measured error.

        Returns
        -------
        str

        Examples
        --------
        >>> print(nf.fit([0, 1], [1, 3], 1).export("excel", cells="B7"))
        =1+B7*2
        """
        from nearfit.polynomial.formulas.export import export

        with precision():
            return export(self._named, language, name, cells, dtype)

    @property
    def _named(self) -> NamedPolynomial:
        return NamedPolynomial(self._polynomial, self._predictors, self.y_name, self)

    def __str__(self) -> str:
        with precision():
            return text.short(self._named)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self}>"


def refuse_other_length(y: Array, rows: int) -> None:
    if y.size != rows:
        raise InputError(
            f"x has {rows} rows but y has {y.size}; they must be as many", argument="y"
        )


def refuse_overflow(x: Floats, model: Model, y: Floats, is_finite: Array, first: int) -> Array:
    """Refuse a result that is not finite, unless its x or y is missing. Returns which those are.

    The points are as in `RowChunk`, and begin at the caller's row `first`.
    """
    points = x.reshape(model.predictors, -1)
    missing = np.asarray(np.isnan(points).any(axis=0) | (np.isnan(y) if len(y) else False))
    for row in np.flatnonzero(~is_finite & ~missing)[:1]:
        raise InputError(
            f"the result at x = {', '.join(map(str, points[:, row]))}",
            in_row([first + row]),
            " is beyond the range of float64",
            argument="x",
        )
    return missing
