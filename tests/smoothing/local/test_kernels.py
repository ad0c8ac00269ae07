"""Every method of local fitting, under each of several kernels, against the definition."""

from decimal import localcontext

import numpy as np
import pytest
from numpy.testing import assert_allclose

from nearfit.core.inputs.samples import read_samples
from nearfit.smoothing.inference.span_fit import SpanFit
from nearfit.smoothing.local.layout import ESTIMATE, ONES, RECIPE, VARIANCE, LocalJob
from nearfit.smoothing.problem import SmoothingProblem
from nearfit.smoothing.result import Smooth
from nearfit.smoothing.spec import SmoothSpec
from nearfit.smoothing.univariate import fallback
from tests.smoothing import hard
from tests.smoothing.oracles import DIGITS, SHAPES, exact_fit, exact_hat_row

KERNELS = list(SHAPES)
SPAN = 0.4


class Case:
    """Seeded rows, with access to each method of fitting them."""

    def __init__(self, name, n, predictors=1, kinds=("uniform", "noise", "mild"), span=SPAN):
        self.options = {"span": span, "kernel": name}
        random = np.random.default_rng(n)
        x, self.y, self.weights = hard.make(random, n, *kinds)
        self.x = np.column_stack([x, random.random((n, predictors - 1))])
        samples = read_samples(self.x, self.y, self.weights)
        self.problem = problem = SmoothingProblem(samples, SmoothSpec(kernel=name, threads=1))
        self.design, self.targets = problem.design, problem.design.targets.points
        self.rows = self.design.pack(problem.y, problem.weights, ONES)
        self.job = LocalJob(problem.model(span), 0, VARIANCE, 1)
        self.checked = [0, *random.integers(0, len(self.targets), 2), len(self.targets) - 1]

    def exact(self, z, term=0):
        return exact_fit(self.x, self.y, self.weights, z, self.options, 2, term)

    def assert_exact(self, out):
        for target in self.checked:
            estimate, variance, y_range = self.exact(self.targets[target])
            assert abs(out[ESTIMATE, target] + self.problem.y_offset - estimate) <= 1e-9 * y_range
            assert_allclose(out[VARIANCE, target] / self.problem.weight_unit, variance, rtol=2e-7)


@pytest.mark.parametrize("predictors", [1, 2])
@pytest.mark.parametrize("name", KERNELS)
def test_the_sweep_and_the_scan(name, predictors):
    case = Case(name, 200, predictors)
    out = case.design.fit_fast(case.rows, case.job, case.targets)
    assert not np.isnan(out).any()
    case.assert_exact(out)
    slopes = case.design.fit_fast(case.rows, case.job._replace(term=1), case.targets)[ESTIMATE]
    assert slopes[7] == pytest.approx(case.exact(case.targets[7], term=1)[0], rel=1e-7)


@pytest.mark.parametrize("name", KERNELS)
def test_the_careful_sweep(name):
    case = Case(name, 400)
    case.assert_exact(case.design._sweep(case.rows, case.job, case.targets, is_careful=True))


@pytest.mark.parametrize("predictors", [1, 2])
@pytest.mark.parametrize("name", KERNELS)
def test_elimination(name, predictors):
    case = Case(name, 100, predictors, ("tight clusters", "noise", "wide"))
    case.assert_exact(case.design._eliminate(case.rows, case.job, case.targets))


@pytest.mark.parametrize(
    ("name", "nodes"), [("tricube", 24), ("epanechnikov", 16), ("triangular", 8)]
)
def test_elimination_on_quadrature_nodes(name, nodes, monkeypatch):
    make, made = fallback.make_nodes, []
    monkeypatch.setattr(fallback, "make_nodes", lambda *a: made.append(make(*a)) or made[0])
    case = Case(name, 1500)
    out = case.design._eliminate(case.rows, case.job, case.targets)
    case.assert_exact(out)
    assert made[0].shape[2] == nodes
    assert np.isfinite(made[0]).all(axis=(1, 2)).sum() > 30


@pytest.mark.parametrize("predictors", [1, 2])
@pytest.mark.parametrize("name", KERNELS)
def test_rows_of_the_hat_matrix(name, predictors):
    case = Case(name, 99, predictors, ("many ties", "noise", "mild"))
    job = case.job._replace(last=RECIPE)
    hat = case.design.hat_rows(case.rows, job, case.targets, case.problem.weights)
    for target in case.checked:
        z = case.targets[target]
        with localcontext(prec=DIGITS):
            expected, _ = exact_hat_row(case.x, case.weights, z, case.options, 2)
        assert_allclose(case.problem.restore(hat[target]), expected.astype(float), atol=1e-9)


@pytest.mark.parametrize("predictors", [1, 2])
@pytest.mark.parametrize("name", KERNELS)
def test_the_error_bound_lets_nothing_inaccurate_through(name, predictors):
    random, passed = np.random.default_rng(0), 0
    for x_kind in hard.X_KINDS:
        for weight_kind in "none", "mild", "wide", "few heavy", "zeros":
            kinds = x_kind, random.choice(list(hard.Y_KINDS)), weight_kind
            case = Case(name, 120, predictors, kinds, random.choice([0.2, 0.5, 1, 2]))
            out = case.design.fit_fast(case.rows, case.job, case.targets)
            expected = case.design._eliminate(case.rows, case.job, case.targets)
            if predictors == 1:  # a careful sweep gets those that are left, or all of them
                careful = case.design._sweep(case.rows, case.job, case.targets, is_careful=True)
                out = np.where(np.isnan(out[ESTIMATE]) | (random.random() < 0.3), careful, out)
            kept = ~np.isnan(out[ESTIMATE])
            passed += kept.sum()
            allowed = 1e-14, 1e-9 * np.ptp(case.y)  # a far extrapolation has its own rounding
            assert_allclose(out[ESTIMATE, kept], expected[ESTIMATE, kept], *allowed)
            assert_allclose(out[VARIANCE, kept], expected[VARIANCE, kept], 2e-7)
    assert passed > 1000


def test_a_whole_smooth_takes_its_problem_s_kernel():
    case = Case("epanechnikov", 80, kinds=("loose clusters", "smooth", "zeros"))
    smooth = Smooth(SpanFit(case.problem, SPAN))
    estimates, variances, _ = np.transpose([case.exact(z) for z in case.x])
    assert_allclose(smooth.fitted, estimates, rtol=1e-9, atol=1e-9)
    assert_allclose(smooth.stderr, smooth.residual_sd * np.sqrt(variances), rtol=1e-7)
