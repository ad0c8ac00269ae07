"""Confidence and prediction intervals, as fits and smooths both make them."""

from numbers import Real
from typing import Any, Generic, Literal, NamedTuple, TypeVar

import numpy as np

from nearfit.core.arrays import Floats
from nearfit.core.errors import InputError, Name, in_row
from nearfit.core.inputs.checks import one_of
from nearfit.core.inputs.convert import as_floats

IntervalKind = Literal["confidence", "prediction"]

Ends = TypeVar("Ends", covariant=True)


class Interval(NamedTuple, Generic[Ends]):
    """The ends of an interval at each point. It unpacks as ``lower, upper``.

    Attributes
    ----------
    lower, upper : float or ndarray
        Numbers for one point, and arrays for several.

    Examples
    --------
    >>> lower, upper = nf.fit([0, 1, 2, 3], [1, 3, 4, 7], 1).interval(1.5)
    >>> print(f"{lower:.2f} to {upper:.2f}")
    2.48 to 5.02
    """

    lower: Ends
    upper: Ends


def is_prediction(kind: Any) -> bool:
    """Whether `kind` asks for the interval of a new observation rather than that of the curve."""
    return one_of(kind, "kind", ("confidence", "prediction")) == "prediction"


def t_quantile(level: Any, df: float) -> float:
    """The half-width, in standard errors, of an interval that holds the share `level`.

    Infinite `df` gives the normal distribution's.
    """
    tail = _tail(level)
    if not df > 0:
        raise InputError(
            "no degrees of freedom are left to estimate the noise, so there is no interval; "
            "use more rows or a simpler model"
        )
    from scipy.special import ndtri, stdtrit

    return -float(ndtri(tail) if df == np.inf else stdtrit(df, tail))


def t_quantiles(level: Any, df: Floats) -> Floats:
    """`t_quantile` for each of many `df`, with NaN where there are no degrees of freedom."""
    from scipy.special import ndtri, stdtrit

    tail, (distinct, places) = _tail(level), np.unique(df, return_inverse=True)
    return np.asarray(-np.where(distinct == np.inf, ndtri(tail), stdtrit(distinct, tail))[places])


def _tail(level: Any) -> float:
    if not isinstance(level, Real) or not 0 < float(level) < 1:
        raise InputError(Name("level"), f" must lie between 0 and 1, such as 0.95, not {level!r}")
    return (1 - float(level)) / 2


@np.errstate(over="ignore")  # an end beyond the range of float64 is infinite
def interval_around(centre: Any, stderr: Any, quantile: Any, noise: Any = None) -> Interval[Any]:
    """The confidence interval, or with the `noise` of new observations the prediction interval."""
    half_width = quantile * (stderr if noise is None else np.hypot(stderr, noise))
    return Interval(centre - half_width, centre + half_width)


def noise_of_new_rows(
    residual_sd: float, weights: Any, shared_weight: float | None, shape: tuple[int, ...]
) -> Floats:
    """The standard deviation of new observations of these `weights`; infinite at weight 0.

    By default they have `shared_weight`: that of all the fitted rows, or None if those differ.
    """
    values = for_new_rows(weights, "weights", shared_weight, shape)
    noise = np.full(values.shape, np.inf)
    np.divide(residual_sd, np.sqrt(values), noise, where=values > 0)
    return noise


def for_new_rows(given: Any, argument: str, shared: float | None, shape: tuple[int, ...]) -> Floats:
    """The weights or sigma of new observations: those `given`, or else the fitted rows' own."""
    if given is None and shared is None:
        raise InputError(
            f"the fitted rows differ in {argument}, so the noise of a new one is unknown; give ",
            Name(argument),
            " for the new points too",
        )
    values = as_floats(shared if given is None else given, argument)
    if values.shape not in ((), shape):
        raise InputError(
            Name(argument), f" has shape {values.shape}; give one number, or shape {shape}"
        )
    for place in np.argwhere(~(values >= 0))[:1]:
        raise InputError(
            Name(argument), f" has {values[tuple(place)]}", in_row(place), "; it must be 0 or more"
        )
    return values
