"""The form of a polynomial that does best in float32, found by measuring each."""

from decimal import ROUND_UP, Context

import numpy as np

from nearfit.core.arrays import Array, Floats
from nearfit.core.errors import Name
from nearfit.polynomial.basis.recurrence import Y
from nearfit.polynomial.calculus.polynomial import Polynomial
from nearfit.polynomial.formulas.forms import (
    NoFormula,
    WrittenForm,
    centred_form,
    newton_form,
    raw_form,
    rewritten,
)
from nearfit.polynomial.formulas.notation import Factor, NamedPolynomial, horner

SAMPLES = 200_000
# How many times more accurate a form must be than plain powers to be worth its further work.
HANDICAPS = {raw_form: 1, centred_form: 2, newton_form: 100}
_REFUSED = 0.01  # of the curve's range


@np.errstate(all="ignore")
def single_form(curve: NamedPolynomial) -> tuple[WrittenForm, float]:
    """The form to write, and its largest error rounded up."""
    polynomial = curve.polynomial
    low, high = polynomial.bounds[:Y].T
    points = trial_points(low, high, SAMPLES)
    exact = np.ravel(curve.exact(points))
    tried = []
    for make, handicap in HANDICAPS.items():
        if form := _with_single_factors(polynomial, make(polynomial)):
            misses = np.abs(_values(polynomial, form, points) - exact)
            error = np.inf if np.isnan(misses).any() else float(misses.max())
            tried.append((handicap * error, error, form))
    _, error, form = min(tried, key=lambda each: each[0])
    if error > allowed_error(exact):
        raise too_coarse("the curve", error)
    return form, rounded_up(error)


def trial_points(low: Floats, high: Floats, count: int) -> Floats:
    """Points between two corners, along a new first axis."""
    # Rounding is worst where terms are largest, so the points crowd towards the edges.
    shares = np.sin(np.random.default_rng(0).uniform(0, np.pi / 2, (count, *low.shape))) ** 2
    shares[0], shares[1] = 0, 1
    return np.asarray(low * (1 - shares) + high * shares)


def allowed_error(exact: Floats) -> Floats:
    """For curves whose values lie along the first axis."""
    spans = np.ptp(exact, axis=0)
    return np.asarray(_REFUSED * np.where(spans > 0, spans, abs(exact[0])))


def too_coarse(curve: str, error: float) -> NoFormula:
    return NoFormula(
        f"in float32 the formula misses {curve} by {error:.2g}, over 1% of its range; leave out ",
        Name("dtype"),
        ", or fit x and y in units that make them near 1, from an origin near the data",
    )


def rounded_up(error: float) -> float:
    return float(Context(2, ROUND_UP).create_decimal(error))


def _with_single_factors(polynomial: Polynomial, form: WrittenForm) -> WrittenForm | None:
    """The form with its nodes and widths moved to float32 numbers, if that can hold them."""
    nodes, widths = np.array([form.nodes, form.widths], np.float32).astype(np.float64)
    if (nodes == form.nodes).all() and (widths == form.widths).all():
        return form
    fits = np.isfinite([nodes, widths]).all() and widths.all()
    return rewritten(polynomial, nodes, widths) if fits else None


def _values(polynomial: Polynomial, form: WrittenForm, points: Floats) -> Array:
    """What the exported code computes."""
    columns = np.ascontiguousarray(points.T, np.float32)
    nodes, widths = np.array([form.nodes, form.widths], np.float32)

    def step(_: int, addend: Array | None, factor: Factor, inner: Array) -> Array:
        product = (columns[factor[0]] - nodes[factor]) / widths[factor] * inner
        return np.asarray(product if addend is None else addend + product)

    return horner(polynomial.model, form.coef, lambda value: np.array(value, np.float32), step)
