"""From a fit and its rows to its estimates under `errors=`."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from nearfit.core import doubledouble as dd
from nearfit.core.arrays import Floats, Ints
from nearfit.core.errors import InputError, Name
from nearfit.core.jit.decorators import kernel
from nearfit.core.simd.items import entry, set_entry
from nearfit.core.stats.runs import Runs
from nearfit.core.text import counted
from nearfit.polynomial.basis.data import ChunkedData, GroupedData
from nearfit.polynomial.basis.evaluation import residuals_of
from nearfit.polynomial.basis.recurrence import SCALE, WEIGHT, add_product
from nearfit.polynomial.basis.rows import RowChunk, root_weights
from nearfit.polynomial.results.estimates import Estimates, Sandwich
from nearfit.polynomial.sandwich import meat
from nearfit.polynomial.sandwich.lags import choose_lags
from nearfit.polynomial.sandwich.order import in_order_of_x
from nearfit.polynomial.solver.normal_equations import LEAST_PIVOT
from nearfit.polynomial.solver.solution import ROOT_WEIGHT, Solution, part_of
from nearfit.polynomial.spec import FitSpec


@dataclass
class Measurement:
    """The meat of each group's sandwich, which `add` gathers some groups or some rows at a time."""

    estimates: Estimates
    spec: FitSpec

    def __post_init__(self) -> None:
        groups, size = self.estimates.solution.coef.shape
        self._meat, self._lags = np.zeros((groups, size, size, 2)), np.zeros(groups, np.int64)
        self._df = self.estimates.df.astype(np.float64)
        self._terms = np.maximum(self.estimates.n - self._df, 1.0)

    def add(self, places: Ints, data: ChunkedData) -> None:
        """Add rows of the groups at `places`. Autocorrelation needs all their rows at once."""
        model, own = self.estimates.model, part_of(self.estimates.solution, places)
        if self.spec.errors == "unequal":
            more = data.reduce(model, partial(meat.hc3, model, own), meat.add_up)
        else:
            assert isinstance(data, GroupedData)
            rows = in_order_of_x(data.rows)
            self._set_lags(places, own, rows)
            more = meat.newey_west(model, own, rows, self._lags[places], data.threads)
        self._meat[places] = meat.add_up([self._meat[places], more])

    def _set_lags(self, places: Ints, own: Solution, rows: RowChunk) -> None:
        runs = Runs(rows.starts)
        if (lags := self.spec.lags) is None:
            residuals = residuals_of(self.estimates.model, own.basis, own.series, rows)
            residuals *= runs.spread(own.y_scale)
            if len(rows.weights):
                residuals *= root_weights(rows) * runs.spread(own.basis[:, WEIGHT, 0, SCALE])
            chosen = choose_lags(residuals, rows.starts, self._terms[places])
            self._lags[places], self._df[places] = chosen
        elif lags < (fewest := int(runs.sizes.min())):
            self._lags[places] = lags
        else:
            raise InputError(
                Name("lags"),
                f" counts rows, and {lags} is too many for {counted(fewest, 'row')}; "
                "lower it, or leave it out to have it chosen",
            )

    @np.errstate(all="ignore")
    def result(self) -> Estimates:
        """The estimates, with the covariance that was measured."""
        plain, solution = self.estimates, self.estimates.solution
        y_scale, total = solution.y_scale, self._meat
        if plain.ridge:  # the penalty counts as more rows, which have the average noise
            share = np.sqrt(plain.ridge) / solution.stats[:, ROOT_WEIGHT] * y_scale
            share *= replace(plain, errors=self.spec.errors).sigma_scale
            is_penalised = plain.model.exponents[plain.model.shown].any(axis=1)
            root = plain.root_cov[:, :, is_penalised] * share[:, None, None]
            products = np.einsum("gik,gjk->gij", root, root)
            total = meat.add_up([total, np.stack([products, 0 * products], axis=-1)])
        is_known = np.isfinite(total).all(axis=(1, 2, 3)) & (plain.df > 0)
        unit = np.where(is_known, np.where(plain.rms == 0, 0.0, 1 / y_scale), np.nan)
        polynomials, factor = np.zeros(total.shape), np.zeros(total.shape[:-1])
        given = np.require(solution.orthonormal, requirements=["C", "W"])  # series may share theirs
        _take_root(total, given, np.empty(len(total[0])), polynomials)
        np.matmul(np.tril(total[..., 0]), solution.cov_factor, out=factor)
        df = np.where(plain.df > 0, self._df, plain.df)
        sandwich = Sandwich(polynomials, factor, unit, self._lags.astype(np.float64), df)
        return replace(plain, errors=self.spec.errors, sandwich=sandwich)


def with_errors(estimates: Estimates, data: ChunkedData, spec: FitSpec) -> Estimates:
    """One fit's estimates, with the errors that `spec` asks for."""
    measurement = Measurement(estimates, spec)
    measurement.add(np.zeros(1, np.int64), data)
    return measurement.result()


@kernel
def _take_root(meats: Floats, orthonormals: Floats, diagonal: Floats, out: Floats) -> None:
    """Overwrite each meat M with the lower triangle K for which M = Kᵀ·K; write K·orthonormal."""
    for group in range(len(meats)):
        matrix, orthonormal, polynomials = meats[group], orthonormals[group], out[group]
        for k in range(len(matrix)):
            diagonal[k] = matrix[k, k, 0]
        for k in range(len(matrix) - 1, -1, -1):
            gain = 0.0, 0.0
            if matrix[k, k, 0] > LEAST_PIVOT * diagonal[k]:
                gain = dd.divide((1.0, 0.0), dd.square_root(entry(matrix, k, k)))
            for i in range(k + 1):
                set_entry(matrix, k, i, dd.multiply(entry(matrix, k, i), gain))
            for i in range(k + 1):
                high, low = entry(matrix, k, i)
                for j in range(i + 1):
                    if i < k:
                        add_product(matrix, i, j, (-high, -low), entry(matrix, k, j))
                    add_product(polynomials, k, j, (high, low), entry(orthonormal, i, j))
