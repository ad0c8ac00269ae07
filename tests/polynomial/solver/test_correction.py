"""Noise-free rows far from 0, fitted with more terms than they need."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import nearfit as nf
from nearfit.polynomial.basis.terms import graded_exponents
from nearfit.polynomial.solver.fallbacks import refine
from tests.polynomial.oracles import ExactFit


@pytest.mark.parametrize("seed", range(40))
def test_one_step_gives_every_digit(seed, monkeypatch):
    monkeypatch.setattr(refine, "solve_exactly", None)
    rng = np.random.default_rng(seed)
    predictors, degree = (2, 3) if seed % 5 == 0 else (1, int(rng.integers(3, 7)))
    share = rng.random((30, predictors))
    x = rng.choice([1.7e9, -3e12]) * (1 + share * 2.0 ** (-60 / degree))
    y = np.polyval(rng.normal(size=rng.integers(2, 4)), share.sum(axis=1)) * 10.0 ** rng.integers(
        -9, 9
    )
    if seed % 4 == 1:
        x = np.rint(x)
        y = 3 * (x[:, 0] - x[0, 0])  # so that the higher coefficients are exactly 0
    errors = [{}, {"weights": rng.random(30)}, {"sigma": 1 + rng.random(30)}][seed % 3]
    terms = list(map(tuple, graded_exponents(predictors, degree).tolist()))
    fit = nf.fit(x, y, degree, **errors)
    ExactFit(x, y, terms, **errors).check(fit)
    assert_array_equal(
        nf.fit_many(x, np.column_stack([y, 0 * y]), degree, **errors).coef[0], fit.coef
    )


def test_in_chunks(monkeypatch):
    monkeypatch.setattr(refine, "solve_exactly", None)
    share, counts = np.linspace(0, 1, 20), np.arange(20) * 1000 + 1
    x, y = 1.7e9 + 1e5 * share, 0.1 + share / 3
    fit = nf.fit(x.repeat(counts), y.repeat(counts), 4)
    ExactFit(x, y, fit.terms, counts).check_coefficients(fit.coef)
