"""The matrix that takes y to the residuals, and the sum of the squared products of its rows."""

from collections.abc import Callable
from itertools import combinations_with_replacement

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints
from nearfit.core.lazy import lazy
from nearfit.smoothing.local.layout import ESTIMATE, LocalModel
from nearfit.smoothing.local.smoother import Smoother
from nearfit.smoothing.problem import SmoothingProblem

_BAND = 256  # rows that are multiplied at a time
_DENSE = 0.7  # a band that uses this share of a range of columns keeps them all
_BATCH_ENTRIES = 1 << 22
_PROBES, _MAX_DIRECTIONS = 32, 16
_NEGLIGIBLE = 1e-4  # a direction's share of the probes' sum of squares


class ResidualMatrix:
    """L − I over the rows that have weight, which may be too large to hold.

    If `roots` is not empty, L stands for diag(roots)·L·diag(1/roots).
    """

    def __init__(self, problem: SmoothingProblem, model: LocalModel, roots: Floats) -> None:
        self.problem, self.model, self._roots = problem, model, roots
        self.batch = max(1, _BATCH_ENTRIES // problem.n)  # rows that may be made at once

    @lazy
    def _smoother(self) -> Smoother:
        return self.problem.smoother(self.model)

    def _hat_rows(self, chosen: Ints) -> Floats:
        weighted = self.problem.weighted
        rows = chosen if isinstance(weighted, slice) else weighted[chosen]
        points, _, ranks = self.problem.design.targets.subset(rows)
        hat = self._smoother.hat_rows(points)
        hat = hat if isinstance(weighted, slice) else hat.take(weighted, axis=1)
        hat = hat if ranks is None else hat[ranks]
        if len(self._roots):
            hat /= self._roots
            hat *= self._roots[chosen, None]
        return hat

    def rows(self, chosen: Ints) -> Floats:
        """Some rows, given their numbers in rising order."""
        if len(chosen) > self.batch:
            batches = np.split(chosen, range(self.batch, len(chosen), self.batch))
            return np.concatenate([self.rows(batch) for batch in batches])
        rows = self._hat_rows(chosen)
        rows[np.arange(len(chosen)), chosen] -= 1
        return rows

    def exact_delta2(self, n: int) -> float:
        """The squared products of all `n` rows. Narrow windows overlap less in narrow bands."""
        is_narrow = self.model.neighbours < _BAND < n // 2
        return squared_products(self.rows, n, _BAND // 2 if is_narrow else _BAND)

    def times(self, vector: Floats) -> Floats:
        roots, weighted = self._roots if len(self._roots) else 1.0, self.problem.weighted
        y = np.zeros(self.problem.n)
        y[weighted] = vector / roots
        fitted = self.problem.smoother(self.model, y=y).at_some_rows(weighted, ESTIMATE)
        return fitted * roots - vector

    def main_directions(self, norms: Floats) -> Floats:
        """Orthonormal vectors along which the rows of L, of these squared norms, mostly lie."""
        ends = norms.cumsum()
        chosen = np.unique(ends.searchsorted((np.arange(_PROBES) + 0.5) / _PROBES * ends[-1]))
        probes = self._hat_rows(chosen)
        probes /= np.sqrt(norms[chosen, None])
        sizes, mixes = np.linalg.eigh(probes @ probes.T)
        kept = np.flatnonzero(sizes > _NEGLIGIBLE * len(chosen))[-_MAX_DIRECTIONS:]
        directions: Floats = (mixes[:, kept] / np.sqrt(sizes[kept])).T @ probes
        return directions


def sum_of_squares(matrix: Floats) -> float:
    return float(np.einsum("ij,ij->", matrix, matrix))


class _Band:
    """Some rows, without the columns in which they are all zero."""

    def __init__(self, rows: Floats) -> None:
        self.is_used = np.bitwise_or.reduce(rows.view(np.int64), axis=0) != 0  # faster than `any`
        used = np.flatnonzero(self.is_used)
        if len(used) and len(used) > _DENSE * (used[-1] - used[0]):
            self.is_used[used[0] : used[-1]] = True
        self._columns = np.flatnonzero(self.is_used)
        self._values = _some_columns(rows, self._columns)
        if 2 * len(self._columns) < len(self.is_used):
            self._values = self._values.copy()  # so that the rows' memory serves the next band

    def part(self, is_wanted: Array) -> Floats:
        return _some_columns(self._values, is_wanted[self._columns].nonzero()[0])


def _some_columns(matrix: Floats, columns: Ints) -> Floats:
    if len(columns) and columns[-1] - columns[0] < len(columns):
        return matrix[:, columns[0] : columns[-1] + 1]
    return matrix.take(columns, axis=1)


def squared_products(rows: Callable[[Ints], Floats], count: int, band: int = _BAND) -> float:
    """The sum of the squared products of all pairs among `count` rows, made a `band` at a time."""
    bands = [_Band(rows(np.arange(i, min(i + band, count)))) for i in range(0, count, band)]
    total = 0.0
    for a, b in combinations_with_replacement(bands, 2):
        if (part := a.part(b.is_used)).size:
            products = part @ (part if a is b else b.part(a.is_used)).T
            total += (1 if a is b else 2) * sum_of_squares(products)
    return total
