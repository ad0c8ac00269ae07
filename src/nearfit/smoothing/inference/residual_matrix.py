"""The matrix that takes y to the residuals."""

import numpy as np

from nearfit.core.arrays import Floats, Ints
from nearfit.core.lazy import lazy
from nearfit.smoothing.local.layout import ESTIMATE, LocalModel
from nearfit.smoothing.local.smoother import Smoother
from nearfit.smoothing.problem import SmoothingProblem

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
        rows = self._hat_rows(chosen)
        rows[np.arange(len(chosen)), chosen] -= 1
        return rows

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
