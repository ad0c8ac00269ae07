"""`compare_degrees`, and the searches behind `degree="auto"` and `max_error`."""

import numpy as np

from nearfit.core.arrays import Floats, Ints
from nearfit.core.errors import InputError, Message, Name, Translation
from nearfit.core.inputs.samples import ArrayOrFrame, Columns, NanPolicy, read_columns
from nearfit.polynomial.basis.data import ChunkedData, data_of
from nearfit.polynomial.basis.model import Model
from nearfit.polynomial.results.comparison import Comparison
from nearfit.polynomial.selection.candidates import (
    candidates,
    highest_model,
    up_to,
)
from nearfit.polynomial.selection.choice import best_degrees
from nearfit.polynomial.selection.leave_one_out import (
    CAPPED_SQUARE,
    LARGEST,
    LOO_SQUARE,
    MEAN_SQUARE,
    UNKNOWN,
)
from nearfit.polynomial.selection.nested import NestedFits
from nearfit.polynomial.spec import FitSpec, Points

_EXACT = 2.0**-90  # a residual below this share of y is only the rounding of 106-bit arithmetic

_OF_TEST = Translation({"x": Name("test", "the x of test"), "y": Name("test", "the y of test")})


def compare_degrees(
    x: ArrayOrFrame,
    y: ArrayOrFrame,
    max_degree: int | None = None,
    *,
    test: tuple[ArrayOrFrame, ArrayOrFrame] | None = None,
    weights: ArrayOrFrame | None = None,
    sigma: ArrayOrFrame | None = None,
    intercept: bool = True,
    ridge: float = 0.0,
    through: Points | None = None,
    nan_policy: NanPolicy = "raise",
    threads: int | None = None,
) -> Comparison:
    """Compare the fits of every degree by their errors, AIC and BIC.

    Parameters
    ----------
    x, y : array_like
        As for `fit`.
    max_degree : int, optional
        The highest degree, which is lowered to what the rows determine. By default the table ends
        at 20, or two below the number of distinct x.
    test : tuple of (array_like, array_like), optional
        The x and y of rows that were held out, on which each degree's error is measured too.
    weights, sigma, intercept, ridge, through, nan_policy, threads : optional
        As for `fit`.

    Returns
    -------
    Comparison
        Arrays with an entry for each degree, and the `best` degree.

    Examples
    --------
    >>> x = np.arange(8)
    >>> table = nf.compare_degrees(x, x**2 + x % 2, max_degree=4)
    >>> table.degree, table.best
    (array([0, 1, 2, 3, 4]), 2)
    """
    spec = FitSpec.of(locals() | {"degree": "auto"})
    table = read_columns(x, y, weights, sigma, nan_policy)
    if test is not None and not (isinstance(test, tuple | list) and len(test) == 2):
        raise InputError(Name("test"), " must be a pair (x_test, y_test)")
    with _OF_TEST:
        held_out = test and read_columns(*test, None, None, nan_policy, like=table.predictors)
        if held_out:
            held_out.check()
    return compare(data_of(table, threads), spec, held_out)


def choose_models(
    data: ChunkedData, spec: FitSpec
) -> tuple[list[tuple[Ints, Model]], Comparison | None]:
    """The model of the best degree, or with `max_error` of the lowest degree that meets it.

    Each model comes with the places of the groups that take it. One fit gets its table too.
    """
    chosen, comparison = [], None
    for places, fits in candidates(data, spec, spare=1):
        table = _scored(fits, may_refit=False)
        if not data.are_many:
            comparison = _compared(fits, table, None)
        if spec.max_error is not None:
            degrees = _lowest_within(fits, table, spec.max_error, spec)
        else:
            degrees = np.array([comparison.best]) if comparison else best_degrees(fits, table)
        for degree in sorted(set(degrees.tolist())):
            chosen.append((places[degrees == degree], up_to(fits.model, degree)))
    return chosen, comparison


@np.errstate(over="ignore")
def _lowest_within(fits: NestedFits, table: Floats, max_error: float, spec: FitSpec) -> Ints:
    """Each group's lowest degree at which no residual exceeds `max_error`."""
    first = fits.lowest_degree
    largest = table[:, first:, LARGEST] / fits.y_scale[:, None]
    is_within = largest <= float(max_error)
    for place in np.flatnonzero(~is_within.any(axis=1)):
        best, top = largest[place].argmin(), fits.degrees[place] - 1
        could_go_higher = top == highest_model(fits.data.schema.predictors, spec).degree
        raise InputError(
            f"no degree up to {top} keeps every residual within {max_error}: the best, "
            f"degree {first + best}, reaches {largest[place, best]:.6g}; raise ",
            Name("max_error"),
            Message(" or ", Name("max_degree")) if could_go_higher else "",
        )
    return np.asarray(first + is_within.argmax(axis=1))


def compare(data: ChunkedData, spec: FitSpec, test: Columns | None = None) -> Comparison:
    """`compare_degrees` for rows that may be read anew for each pass."""
    [(_, fits)] = candidates(data, spec, int(spec.max_degree is None))
    return _compared(fits, _scored(fits, may_refit=True), test)


@np.errstate(over="ignore")  # an error beyond the range of float64 is infinite
def _scored(fits: NestedFits, may_refit: bool) -> Floats:
    """The scores of each group and degree, which are infinite where they are not known.

    A row whose leverage is all but 1 has a leave-one-out error only by a fit of the other rows.
    `may_refit` allows those fits, and is for one group.
    """
    table, unit_leverage = fits.scores(lists_rows=may_refit)
    is_saturated = fits.parameters(table.shape[1]) == fits.rows[:, None]
    table[is_saturated | (table[..., UNKNOWN] > 0) & (not may_refit), LOO_SQUARE] = np.inf
    table[is_saturated, CAPPED_SQUARE] = table[:, : fits.lowest_degree, CAPPED_SQUARE] = np.inf
    for start, row in unit_leverage:
        fits.refit_without(row, start, table[0])
    is_exact = is_saturated | (table[..., LARGEST] < fits.y_size[:, None] * _EXACT)
    table[is_exact, MEAN_SQUARE] = table[is_exact, LARGEST] = 0.0
    table[np.arange(table.shape[1]) >= fits.degrees[:, None]] = np.inf
    return table


@np.errstate(over="ignore")
def _compared(fits: NestedFits, table: Floats, test: Columns | None) -> Comparison:
    """The scores of one group, as users see them."""
    first, known_errors, scores = fits.lowest_degree, fits.data.schema.known_errors, table[0]
    parameters = fits.parameters(len(scores))[0]
    is_undefined = (parameters == fits.rows) & (not known_errors)
    rms, loo_rms = np.sqrt(scores[:, [MEAN_SQUARE, LOO_SQUARE]].T) / fits.y_scale
    deviance = np.where(is_undefined, np.nan, fits.deviance(rms, known_errors))
    return Comparison(
        np.arange(first, len(scores)),
        rms[first:],
        np.where(np.isinf(loo_rms), np.nan, loo_rms)[first:],
        None if test is None else fits.test_rms(test)[first:],
        scores[first:, LARGEST] / fits.y_scale,
        np.asarray(deviance + 2 * parameters, float)[first:],
        np.asarray(deviance + np.log(fits.rows) * parameters, float)[first:],
        int(best_degrees(fits, table)[0]),
    )
