"""Reading x off a curve: which readings are answered, and why the rest are not."""

from typing import TYPE_CHECKING, Any, get_args

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints
from nearfit.core.errors import InputError, Name, in_row
from nearfit.core.inputs.checks import one_of
from nearfit.core.inputs.convert import as_floats
from nearfit.core.inputs.labelled import refuse_misaligned
from nearfit.core.stats.intervals import Interval, for_new_rows
from nearfit.core.threads import thread_count
from nearfit.polynomial.calculus.band import InverseBand
from nearfit.polynomial.results.curve import Curve, Outside

if TYPE_CHECKING:
    from nearfit.polynomial.results.fit import Fit

_EVERY_Y = -np.inf, np.inf


def inverse(curve: Curve, y: Any, outside: Outside) -> Any:
    """What `Curve.inverse` returns."""
    one_of(outside, "outside", get_args(Outside))
    readings = as_floats(y, "y")
    x, counts = _solve(curve, readings, _EVERY_Y if outside == "extend" else curve._y_range)
    if outside != "nan":
        for row in np.flatnonzero((counts == 0) & ~np.isnan(readings.ravel()))[:1]:
            raise _unreached(curve, readings, row)
    return curve._predictors.as_given(x.reshape(readings.shape))[()]


def back_calculated(curve: Curve, y: Floats) -> Array:
    """The x of each y, however far out; missing where there is none, or several."""
    if not curve._polynomial.coef[1:].any():
        return curve._predictors.as_given(np.full(len(y), np.nan))
    x, counts = curve._inverse.solve(y, _EVERY_Y, thread_count(curve._threads))
    return curve._predictors.as_given(np.where(counts == 1, x, np.nan), strict=False)


def inverse_interval(
    fit: "Fit", y: Any, level: float, replicates: Any, weights: Any, sigma: Any
) -> Interval[Any]:
    """What `Fit.inverse_interval` returns."""
    refuse_misaligned(y=y, replicates=replicates, weights=weights, sigma=sigma)
    if not fit._single("solving for x").model.degree:
        raise InputError("a fit of degree 0 says nothing of x; raise the degree")
    readings, quantile = as_floats(y, "y"), fit._quantile(level)
    counts = for_new_rows(replicates, "replicates", 1, readings.shape)
    for place in np.argwhere((counts < 1) | (counts != np.rint(counts)))[:1]:
        rule = "; it must be a whole number of at least 1"
        raise InputError(Name("replicates"), f" has {counts[tuple(place)]}", in_row(place), rule)
    noise = quantile * fit._noise(level, weights, sigma, readings.shape) / np.sqrt(counts)
    flat = readings.ravel()
    if fit._polynomial.coef[1:].any():
        x = _solve(fit, readings, _EVERY_Y)[0]
    else:  # a slope of just 0 still has a band
        x = np.full(len(flat), np.nan)
    band = InverseBand(fit._inverse, lambda at: quantile * fit.stderr_at(at))
    noises = np.broadcast_to(noise, readings.shape).ravel()
    ends = band.ends(flat, noises, x, thread_count(fit._threads))
    return Interval(
        *(fit._predictors.as_given(end.reshape(readings.shape), strict=False)[()] for end in ends)
    )


def _solve(curve: Curve, readings: Floats, followed: tuple[float, float]) -> tuple[Floats, Ints]:
    """An x for each reading, and how many it has. A reading with several is refused."""
    coef, flat = curve._single("solving for x").coef, readings.ravel()
    if not coef[1:].any():
        raise InputError(f"the curve is {coef[0]} everywhere, so y says nothing of x")
    for row in np.flatnonzero(np.isinf(flat))[:1]:
        raise InputError(
            Name("y"), f" has {flat[row]}", _place(readings, row), "; it must be finite"
        )
    x, counts = curve._inverse.solve(flat, followed, thread_count(curve._threads))
    for row in np.flatnonzero(counts > 1)[:1]:
        low, high = curve.domain
        turns = ", ".join(
            curve._predictors.shown(x) for x in curve._inverse.turns if low < x < high
        )
        raise InputError(
            f"the curve takes the value {flat[row]}",
            _place(readings, row),
            f" {counts[row]} times, as it is not monotone: it turns at x = {turns}; ",
            Name("solve"),
            " lists each x in the data's range, or fit a lower degree or a narrower range",
            argument="y",
        )
    return x, counts


def _unreached(curve: Curve, readings: Floats, row: int) -> InputError:
    """The error for a reading that got no x."""
    table, value = curve._inverse, readings.flat[row]
    start = Name("y"), f" has {value}", _place(readings, row)
    as_missing = Name("outside", "outside='nan'"), " to leave such x missing"
    if table.solve(np.array([value]), _EVERY_Y, 1)[1][0]:
        known = np.append(table.values[table.knots], curve._y_range)
        return InputError(
            *start,
            f", outside the calibrated range of {np.nanmin(known):.6g} to {np.nanmax(known):.6g}",
            "; pass ",
            Name("outside", "outside='extend'"),
            " to follow the curve beyond the data, or ",
            *as_missing,
        )
    places = np.append(table.knots, table.limits)
    reached = table.values[places]
    nearest = places[reached.argmax() if value > reached[0] else reached.argmin()]
    return InputError(
        *start,
        f", which the curve does not reach while it is monotone: it gets to "
        f"{table.values[nearest]:.6g}, at x = {curve._predictors.shown(table.x[nearest])}; pass ",
        *as_missing,
    )


def _place(readings: Floats, row: Any) -> str:
    return in_row([int(each) for each in np.unravel_index(row, readings.shape)])
