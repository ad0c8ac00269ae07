"""The simplest way to write a polynomial down that still gives its values in floating point."""

import math
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from nearfit.core.arrays import Floats
from nearfit.core.errors import InputError
from nearfit.polynomial.basis.conversion import collect, decimals, expansion
from nearfit.polynomial.basis.recurrence import BACK, NODE, SCALE, Y
from nearfit.polynomial.calculus.polynomial import Polynomial

# How far the terms of a formula may exceed y before another form is tried. Three digits may go,
# which leaves twelve in a spreadsheet.
TOLERATED = 1e3
REFUSED = 1e7


class NoFormula(InputError):
    """Rounding to float64 would lose the curve, in any form."""


class WrittenForm(NamedTuple):
    """Term e is the product, over the predictors and k < e, of (x − nodes[k]) / widths[k]."""

    nodes: Floats  # (predictors, levels)
    widths: Floats
    coef: Floats

    def are_powers(self, axis: int) -> bool:
        """Whether all of one predictor's factors are the same."""
        return not (np.ptp(self.nodes[axis]) or np.ptp(self.widths[axis]))

    def is_moved(self, axis: int) -> bool:
        """Whether the terms are powers of something other than the predictor itself."""
        return self.are_powers(axis) and (self.nodes[axis, 0], self.widths[axis, 0]) != (0, 1)


def raw_form(polynomial: Polynomial) -> WrittenForm:
    shape = polynomial.model.predictors, polynomial.model.levels
    return WrittenForm(np.zeros(shape), np.ones(shape), polynomial.coef)


def centred_form(polynomial: Polynomial) -> WrittenForm:
    """Powers of (x − centre) / width, for a round centre and width."""
    nodes, widths, _ = raw_form(polynomial)
    for axis, (low, high) in enumerate(polynomial.bounds[:Y].tolist()):
        if half := high / 2 - low / 2:
            digits = -math.floor(math.log10(half))
            nodes[axis] = round(low / 2 + high / 2, digits + 2)
            widths[axis] = round(min(half, 1e308), digits)
    return rewritten(polynomial, nodes, widths)


def binary_form(polynomial: Polynomial) -> WrittenForm:
    """Centred so that x / width − centre / width, as NumPy maps its domain, does not round."""
    nodes, widths, _ = raw_form(polynomial)
    low, high = polynomial.bounds[0].tolist()
    middle, width = low / 2 + high / 2, 2.0 ** (math.frexp(high / 2 - low / 2)[1] - 1)
    grid = max(width / 64, 2 * math.ulp(middle))
    nodes[0], widths[0] = middle - math.remainder(middle, grid), max(width, grid)
    return rewritten(polynomial, nodes, widths)


def newton_form(polynomial: Polynomial) -> WrittenForm:
    """Products over nodes in Leja's order, which hold their digits at any degree."""
    nodes, widths, _ = raw_form(polynomial)
    for axis, probes in enumerate(_probes(polynomial)):
        values = np.ones(len(probes))
        for level in range(nodes.shape[1]):
            nodes[axis, level] = probes[np.abs(values).argmax()]
            values *= probes - nodes[axis, level]
            widths[axis, level] = float(f"{np.abs(values).max():.2g}") or 1.0
            values /= widths[axis, level]
    return rewritten(polynomial, nodes, widths)


def rewritten(polynomial: Polynomial, nodes: Floats, widths: Floats) -> WrittenForm:
    """The form that has these factors."""
    steps = decimals(np.stack([nodes, widths, np.zeros(nodes.shape)], axis=-1))
    steps[..., SCALE] = Decimal(1) / steps[..., SCALE]
    matrix = expansion(polynomial.model, steps, polynomial.centres)
    coef = collect(polynomial.powers(), matrix).astype(np.float64)
    if not np.ptp(nodes, axis=1).any():  # powers, in which what is only rounding can be dropped
        coef[np.abs(coef) < np.abs(coef).max() * 2.0**-90] = 0.0
    return WrittenForm(nodes, widths, coef)


def _is_newton(steps: Floats) -> bool:
    return not steps[:, BACK].any() and (len(steps) == 1 or len(set(steps[:, NODE])) > 1)


def _probes(polynomial: Polynomial) -> list[Floats]:
    """For each predictor, values that stand for the data: a Newton basis's nodes, or a spread."""
    probes = []
    for steps, (low, high) in zip(polynomial.basis[:Y], polynomial.bounds[:Y], strict=True):
        if _is_newton(steps):
            probes.append(np.append(steps[:, NODE], [low, high]))
        else:
            cosines = np.cos(np.linspace(0, np.pi, 4 * len(steps) + 1))
            probes.append(low / 2 + high / 2 + (high / 2 - low / 2) * cosines)
    return probes


@np.errstate(all="ignore")
def term_sizes(polynomial: Polynomial, form: WrittenForm) -> Floats:
    """How large each of a form's terms gets over the data."""
    sizes = np.abs(form.coef)
    for axis, probes in enumerate(_probes(polynomial)):
        factors = np.abs(probes[:, None] - form.nodes[axis]) / form.widths[axis]
        reach = np.append(1.0, factors.cumprod(axis=1).max(axis=0))
        sizes = np.where(sizes > 0, sizes * reach[polynomial.model.exponents[:, axis]], 0.0)
    return sizes


def y_size(low: Any, high: Any) -> Any:
    """The size that a formula's terms are compared with: half y's range, and a little of |y|."""
    return high / 2 - low / 2 + np.maximum(-low, high) / TOLERATED * 4


@np.errstate(all="ignore")
def _growth(polynomial: Polynomial, form: WrittenForm) -> float:
    """How many times larger than y's range a form's terms get: what it magnifies rounding by."""
    sizes, size = term_sizes(polynomial, form), y_size(*polynomial.bounds[Y])
    if polynomial.model.predictors == 1 and _is_newton(polynomial.basis[0]):
        size = max(size, np.abs(polynomial.at(_probes(polynomial)[0])).max())
    ratio = sizes.sum() / size if sizes.any() else 0.0
    return float(np.nan_to_num(ratio, nan=np.inf))


def best_form(polynomial: Polynomial) -> WrittenForm:
    """Plain powers if they will do, else centred ones if they will, else the best there is."""
    limits = {raw_form: TOLERATED, centred_form: TOLERATED, newton_form: TOLERATED}
    return _first_good(polynomial, limits, "formula")


def readable_form(polynomial: Polynomial) -> WrittenForm:
    """As `best_form`, but a few more digits in each coefficient read better than Newton's form."""
    limits = {raw_form: TOLERATED, centred_form: REFUSED, newton_form: TOLERATED}
    return _first_good(polynomial, limits, "formula")


def to_numpy(polynomial: Polynomial) -> "np.polynomial.Polynomial":
    form = _first_good(polynomial, {raw_form: TOLERATED, binary_form: TOLERATED}, "power series")
    centre, width = form.nodes[0, 0], form.widths[0, 0]
    return np.polynomial.Polynomial(form.coef, domain=(centre - width, centre + width))


def _first_good(
    polynomial: Polynomial, limits: Mapping[Callable[..., WrittenForm], float], noun: str
) -> WrittenForm:
    """Try forms until one's growth is within its limit, and take the one that grew least."""
    tried = []
    for make, limit in limits.items():
        form = make(polynomial)
        tried.append((growth := _growth(polynomial, form), form))
        if growth <= limit:
            break
    growth, form = min(tried, key=lambda pair: pair[0])
    if growth > REFUSED:
        raise NoFormula(
            f"no {noun} in float64 reproduces this curve, "
            "whose terms cancel too far; call the fit itself, or lower the degree"
        )
    return form
