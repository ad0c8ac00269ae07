"""`ridge` and `through` against exact rationals."""

import numpy as np
import pytest

import nearfit as nf
from tests.polynomial.oracles import EPS, ExactFit, root
from tests.polynomial.problems import restrained_problem


def check(fit, exact, through=()):
    chosen = [fit.terms.index(term) for term in exact.terms]
    exact.check_coefficients(fit.coef[chosen])
    fitted = np.array(exact.fitted, float)
    size = max(np.abs(exact.y).max(), np.abs(fitted).max(), *(abs(p[-1]) for p in through))
    np.testing.assert_allclose(fit(exact.x), fitted, rtol=0, atol=8 * EPS * size)
    if through and len(through[0]) == 2:
        at, values = np.transpose(through)
        np.testing.assert_allclose(fit(at), values, rtol=0, atol=4 * EPS * size)
    np.testing.assert_allclose(fit.df, float(exact.df), rtol=1e-9, atol=1e-80)
    if root(exact.mean_square) <= 1e-20 * size:
        assert fit.rms <= 1e-19 * size
        return
    np.testing.assert_allclose(fit.rms, root(exact.mean_square), rtol=1e-9)
    stderr = [exact.stderr_of(row) for row in np.eye(len(chosen), dtype=int).tolist()]
    np.testing.assert_allclose(fit.stderr[chosen], stderr, rtol=1e-9, atol=1e-310)


@pytest.mark.parametrize("seed", [*range(120), 267, 268, 1125, 1464])
def test_awkward_problems_are_exact_or_refused(seed):
    x, y, terms, options = restrained_problem(seed)
    try:
        exact = ExactFit(x, y, terms, **options)
    except ZeroDivisionError:
        if all(any(p) or not all(map(any, terms)) for p in options["through"]):
            with pytest.raises(nf.InputError):
                nf.fit(x, y, terms=terms, **options)
        return
    check(nf.fit(x, y, terms=terms, **options), exact, options["through"])


def test_points_spread_the_rounding_of_a_large_ridge():
    x, y, terms, options = restrained_problem(5865)
    options["ridge"] = 4088.9845316341552
    check(nf.fit(x, y, terms=terms, **options), ExactFit(x, y, terms, **options))
