"""Evenly spaced rows of equal weight: away from the ends, all windows share one row of L."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from nearfit.core.arrays import Floats
from nearfit.core.simd import LANES
from nearfit.core.threads import run_chunks
from nearfit.smoothing.local.layout import ESTIMATE, ONES, LocalModel
from nearfit.smoothing.local.smoother import DesignPoints, Smoother
from nearfit.smoothing.shared.band import SERIES_AT_ONCE, Band, hat_rows
from nearfit.smoothing.shared.survey import MOST_REACH, Spacing
from nearfit.smoothing.univariate.design import UnivariatePoints

LEAST_ROWS = 4096
"""With fewer rows, the sweep is just as fast."""

_CHUNK_TERMS = 1 << 21
_TOLERANCE = 1e-9


def sensitivity(model: LocalModel, radius: float, term: int) -> float:
    """A first-order bound on Σ|Δl|, per step by which the rows stray from even spacing.

    For a derivative, it is a share of Σ|l|. docs/internals/many-smooths.md derives it.
    """
    u, orders = np.arange(-int(radius), int(radius) + 1) / radius, np.arange(model.degree + 1)
    base, power = np.array(model.kernel.coefficients[::-1]), model.kernel.power
    bases, base_slopes = np.polyval(base, abs(u)), np.polyval(np.polyder(base), abs(u))
    k, k_slopes = bases**power, power * bases ** (power - 1) * base_slopes
    terms, slopes = u[:, None] ** orders, orders * u[:, None] ** np.maximum(orders - 1, 0)
    inverse = np.linalg.inv(np.einsum("j,ja,jb->ab", k, terms, terms))
    p, p_slopes = (abs((each * inverse[term]).sum(axis=1)) for each in (terms, slopes))
    of_terms, of_slopes = (
        np.sqrt(k.sum() * np.einsum("ja,ab,jb->j", each, inverse, each)) for each in (terms, slopes)
    )
    changes = (2 * abs(k_slopes) * p + k * p_slopes) * (1 + of_terms) + k * p * of_slopes
    return float(changes.sum() / radius / ((k * p).sum() if term else 1))


class _MiddleRow(NamedTuple):
    """The fit at 0 of rows at the integers, in a window of `reach` rows to each side."""

    reach: int
    results: Floats
    band: Band  # one tile, which starts `reach` rows before its first target
    sensitivity: float


@lru_cache(maxsize=32)
def _middle_row(model: LocalModel, radius: float, term: int) -> _MiddleRow | None:
    """None if the window holds too few rows for its degree."""
    x = np.arange(-int(radius), int(radius) + 1.0)
    row = hat_rows(x, ONES, model, np.zeros(1), term, 1)
    if row.hat.shape[1] <= model.degree:
        return None
    hat = np.zeros((LANES, len(x)))
    hat[:, row.starts[0] :][:, : row.hat.shape[1]] = row.hat
    band = Band.of(hat, np.arange(LANES), len(x) + LANES - 1)
    return _MiddleRow(int(radius), row.results[:, 0], band, sensitivity(model, radius, term))


class EvenSmoother(Smoother):
    """A smoother of sorted `x` that shares coefficients if its `spacing` allows."""

    def __init__(
        self,
        design: DesignPoints,
        y: Floats,
        model: LocalModel,
        threads: int,
        spacing: Spacing,
    ) -> None:
        super().__init__(design, y, ONES, ONES, model, threads)
        self._x, self._y, (self._step, self._stray) = design.targets.points, y, spacing

    def at_rows(self, *results: int, term: int = 0) -> list[Floats]:
        if not (middle := self._shared(term)):
            return super().at_rows(*results, term=term)
        reach, x, y = middle.reach, self._x, self._y
        out = [np.empty(len(x)) for _ in results]
        count = (len(x) - 2 * reach) // LANES  # whole tiles between the two ends
        stop, size = reach + count * LANES, 3 * reach + LANES
        # The two ends are joined and swept in one call. No window reaches across the join.
        ends, inner = np.r_[:reach, stop : len(x)], np.r_[:size, len(x) - size : len(x)]
        model = self._model._replace(neighbours=min(self._model.neighbours, len(inner)))
        design = UnivariatePoints(x[inner, None], is_stable=False)
        at_ends = Smoother(design, y[inner], ONES, ONES, model, 1).fit(x[ends], max(results), term)
        for result, values in zip(results, out, strict=True):
            if result == ESTIMATE:
                self._convolve(middle.band, values, reach, count, term)
            else:
                values.fill(middle.results[result])
            values[ends] = at_ends[result]
        return out

    def _convolve(self, band: Band, out: Floats, reach: int, count: int, term: int) -> None:
        y = self._y
        if term:  # from steps to units of x
            band = band._replace(tiles=band.tiles / self._step**term)

        def work(start: int, stop: int) -> None:
            row, steps = start * LANES, (LANES, LANES)
            band.apply(y[row:], y[row + reach :], out[row + reach :], steps, stop - start, not term)

        chunk = _CHUNK_TERMS // band.tiles.size // SERIES_AT_ONCE * SERIES_AT_ONCE
        run_chunks(work, count, chunk, self._threads)

    def _shared(self, term: int) -> _MiddleRow | None:
        """The fit that the rows between the ends share, if it is accurate for all of them."""
        model, step = self._model, self._step
        radius = model.radius / step if model.radius else model.neighbours // 2
        if not (1 <= radius <= MOST_REACH and 1e-30 < step < 1e30 and model.widening == 1):
            return None
        nearest, moved = round(radius), self._stray
        if len(self._x) < 8 * (nearest + LANES):
            return None
        if abs(radius - nearest) < 1e-5 if model.radius else model.neighbours % 2 == 0:
            # Rounding decides whether a row on the edge counts, and a flat kernel counts it fully.
            if model.kernel.is_flat and not self._is_exact(nearest):
                return None
            radius, moved = nearest, moved + abs(radius - nearest)
        neighbours = min(model.neighbours, 2 * int(radius) + 1)
        in_steps = model._replace(neighbours=neighbours, radius=model.radius and float(radius))
        middle = _middle_row(in_steps._replace(rounding=0.0), radius, term)
        # The changes add up to zero, so y counts from the middle of its range.
        return middle if middle and middle.sensitivity * moved / 2 <= _TOLERANCE else None

    def _is_exact(self, reach: int) -> bool:
        """Whether x has no rounding at all, and any radius is exactly `reach` steps."""
        x, step = self._x, self._step
        unit = 1.0 if x[0].is_integer() and step.is_integer() else 2.0**-20
        are_multiples = x[0] % unit == step % unit == 0 and max(-x[0], x[-1]) < 2**52 * unit
        if not are_multiples or self._model.radius not in (0, reach * step):
            return False
        return np.array_equal(x, np.arange(len(x)) * step + x[0])


def shares_coefficients(smoother: Smoother) -> bool:
    """Whether `smoother` fits all its rows but the ends with one row of L."""
    return isinstance(smoother, EvenSmoother) and smoother._shared(0) is not None
