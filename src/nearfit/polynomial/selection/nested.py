"""The fits of every degree up to some highest, from one set of sums."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints
from nearfit.core.errors import InputError, Name
from nearfit.core.inputs.samples import Columns
from nearfit.polynomial.basis.data import ChunkedData, data_of
from nearfit.polynomial.basis.model import Model
from nearfit.polynomial.basis.recurrence import WEIGHT, Y
from nearfit.polynomial.basis.rows import ABSENT, RowChunk, root_weights, subset
from nearfit.polynomial.selection.leave_one_out import (
    LARGEST,
    LOO_SQUARE,
    MEAN_SQUARE,
    Scores,
    join_scores,
    score,
)
from nearfit.polynomial.solver.fallbacks.newton import newton_basis
from nearfit.polynomial.solver.least_squares import sum_data
from nearfit.polynomial.solver.normal_equations import TOLERANCE, solve
from nearfit.polynomial.solver.restrained.solve import solve_nested
from nearfit.polynomial.solver.solution import (
    NOISE,
    RANK,
    ROOT_WEIGHT,
    ROWS,
    Solution,
    part_of,
    put_part,
)


@dataclass
class NestedFits:
    """Each group's orthonormal polynomials, which can be trusted for its first `degrees`."""

    model: Model
    data: ChunkedData
    solution: Solution
    weight: Floats  # the sum of the weights, as a pair that is scaled as in the basis
    degrees: Ints
    shares: Floats  # what each term adds to the sum of the leverages: 1, but for restraints

    @classmethod
    def of(cls, model: Model, data: ChunkedData) -> "NestedFits":
        fits = cls._in_basis(model, data, None)
        if (is_short := fits.degrees <= model.degree).any():
            some = data.some(is_short)
            bases = newton_basis(model, some, fits.solution.basis[is_short])[0]
            second = cls._in_basis(model, some, bases)
            put_part(fits.solution, is_short, second.solution)
            fits.weight[is_short], fits.degrees[is_short] = second.weight, second.degrees
            fits.shares[is_short] = second.shares
        return fits

    @classmethod
    def _in_basis(cls, model: Model, data: ChunkedData, bases: Floats | None) -> "NestedFits":
        sums = sum_data(model, data, bases)
        if model.restraints:
            solution, shares = solve_nested(model, sums, data.are_many)
        else:
            solution = solve(model, sums, are_many=data.are_many)[0]
            shares = np.ones((data.groups, 1)) * model.chosen
        with np.errstate(over="ignore"):
            condition = np.cumsum(solution.lengths**2, axis=1)
            is_trusted = condition * solution.stats[:, NOISE, None] <= TOLERANCE
        trusted = np.minimum(solution.stats[:, RANK].astype(np.int64), is_trusted.sum(axis=1))
        degrees = np.append(model.degrees, model.degree + 1)[trusted]
        return cls(model, data, solution, sums.gram[:, 0, 0].copy(), degrees, shares)

    def some(self, chosen: Array, terms: int | None = None) -> "NestedFits":
        """The groups that a mask picks. If only the first `terms` are needed, less is copied."""
        if chosen.all():
            return self
        own = slice(None), slice(terms), slice(terms)
        orthonormal, cov_factor = self.solution.orthonormal[own], self.solution.cov_factor[own]
        solution = self.solution._replace(orthonormal=orthonormal, cov_factor=cov_factor)
        data, solution = self.data.some(chosen), part_of(solution, chosen)
        rest = self.weight[chosen], self.degrees[chosen], self.shares[chosen]
        return NestedFits(self.model, data, solution, *rest)

    @property
    def lowest_degree(self) -> int:
        return self.model.lowest_degree

    def parameters(self, degrees: int) -> Floats:
        """Each group's effective number of parameters, at each of the first few degrees."""
        return self.shares.cumsum(axis=1)[:, self.model.ends[:degrees] - 1]

    @property
    def rows(self) -> Floats:
        return self.solution.stats[:, ROWS]

    @property
    def y_scale(self) -> Floats:
        return self.solution.y_scale

    @property
    def y_size(self) -> Floats:
        """The largest |y|, scaled."""
        return np.asarray(np.abs(self.solution.bounds[:, Y]).max(axis=1) * self.y_scale)

    def scores(self, lists_rows: bool) -> Scores:
        work = partial(
            score, self.model, self.solution, self.weight, self.degrees, lists_rows=lists_rows
        )
        return self.data.reduce(self.model, work, join_scores)

    def serial_scores(self, rows: RowChunk, degrees: Ints) -> Floats:
        """The table of the first few degrees on rows whose order matters."""
        return score(self.model, self.solution, self.weight, degrees, rows, with_steps=True).table

    # The rest is for a `Comparison`, and so for one group.

    def _unweighted_scores(self, count: int, rows: RowChunk) -> Scores:
        """The scores of some of `count` rows that were not fitted."""
        plain = self.solution._replace(basis=self.solution.basis.copy())
        plain.basis[0, WEIGHT] = 1.0
        unweighted = rows._replace(weights=ABSENT, is_sigma=False)
        return score(self.model, plain, np.array([[count, 0.0]]), self.degrees, unweighted)

    def test_rms(self, test: Columns) -> Floats:
        count = int(test.complete().sum())
        if not count:
            raise InputError(Name("test"), " has no complete rows")
        work = partial(self._unweighted_scores, count)
        scores = data_of(test, self.data.threads).reduce(self.model, work, join_scores)
        return np.sqrt(scores.table[0, :, MEAN_SQUARE]) / self.y_scale

    def refit_without(self, row: RowChunk, start: int, table: Floats) -> None:
        """Add a row's leave-one-out errors from degree `start` on, by fitting the other rows."""
        errors = np.full(len(table), np.inf)
        if self.rows[0] > 1 and np.isfinite(table[start:, LOO_SQUARE]).any():
            others = NestedFits.of(
                self.model, replace(self.data, row_filter=partial(_without, row))
            )
            known = others._unweighted_scores(1, row).table[0, : len(table), LARGEST]
            errors[: len(known)] = known * (self.y_scale / others.y_scale)
        root = root_weights(row)[0] if len(row.weights) else 1.0
        share = root / self.solution.stats[0, ROOT_WEIGHT]
        table[start:, LOO_SQUARE] += np.square(errors[start:] * share)

    def deviance(self, rms: Floats, known_errors: bool) -> Floats:
        """−2 times the logarithm of the likelihood, for normal errors."""
        rows, root_weight = self.rows[0], self.solution.stats[0, ROOT_WEIGHT]
        least, most = self.solution.bounds[0, WEIGHT]
        log_roots = rows * np.log(least)
        if least != most:
            log_roots = self.data.reduce(
                self.model, lambda part: float(np.log(root_weights(part)).sum()), math.fsum
            )
        with np.errstate(divide="ignore", over="ignore"):
            estimated = rows * (2 * (np.log(rms) + np.log(root_weight)) - np.log(rows) + 1)
            misfit = np.square(rms * root_weight) if known_errors else estimated
        return np.asarray(misfit + rows * np.log(2 * np.pi) - 2 * log_roots)


def _without(row: RowChunk, rows: RowChunk) -> RowChunk:
    """All the rows but one, which has no twin, or its leverage would be at most a half."""
    x = rows.x.reshape(len(row.x), len(rows.y))
    differs = (x != row.x[:, None]).any(axis=0) | (rows.y != row.y)
    if len(rows.weights) and len(row.weights):
        differs |= rows.weights != row.weights
    return rows if np.all(differs) else subset(rows, differs)
