import math
from fractions import Fraction

import numpy as np
import pytest

import nearfit as nf
from nearfit.core.inputs.samples import read_columns
from nearfit.polynomial.basis.model import POWER, full_model
from nearfit.polynomial.basis.rows import rows_of
from nearfit.polynomial.solver.fallbacks.exact_moments import exact_moments, product_places

COLUMNS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "whole": lambda rng, n: rng.integers(-3, 4, n).astype(float),
    "zero": lambda rng, n: np.zeros(n),
    "full limbs": lambda rng, n: rng.choice([2.0**48 - 1, 1 - 2.0**48, 2.0**47 + 2.0**23], n),
    "whole range": lambda rng, n: rng.choice([np.finfo(float).max, -5e-324, 1 / 3, -1e308], n),
    "wide": lambda rng, n: rng.normal(size=n) * 10.0 ** rng.integers(-290, 290, n),
}


@pytest.mark.parametrize("errors", [None, "weights", "sigma"])
@pytest.mark.parametrize("kind", COLUMNS)
def test_moments_are_those_of_rational_arithmetic(kind, errors):
    rng, model = np.random.default_rng(0), full_model(2, 1, True)
    columns = COLUMNS[kind](rng, 3 * 37).reshape(37, 3)
    given = np.clip(np.abs(COLUMNS[kind](rng, 37)), 1e-290, 1e290)
    table = read_columns(columns[:, :2], columns[:, 2], **({errors: given} if errors else {}))
    moments = exact_moments(model, np.zeros(3), rows_of(table, slice(None)))
    power = {None: 0, "weights": 1, "sigma": -2}[errors]
    exponents = model.tables.links[:, :, POWER]
    for (i, j), place in np.ndenumerate(product_places(model)):
        powers = [*(exponents[i] + exponents[j]).tolist(), power]
        rows = np.column_stack([columns, given]).tolist()
        products = [math.prod(map(pow, map(Fraction, row), powers)) for row in rows]
        scaled = [math.floor(each * 2**9000) for each in products]  # far quicker to add up
        allowed = len(rows) + sum(map(abs, scaled)) // 2**300 if errors == "sigma" else 0
        assert abs(moments[place] * 2**9000 - sum(scaled)) <= allowed


@pytest.mark.parametrize("errors", ["weights", "sigma"])
def test_a_long_exact_line_in_epoch_seconds_has_exact_zeros(errors):
    x = 1.7e9 + 10 * np.arange(200_001)
    given = {errors: np.random.default_rng(0).lognormal(0, 2, len(x))}
    fit = nf.fit(x, 3 * x + 1, 7, **given)
    assert (fit.coef.tolist(), fit.rms) == ([1, 3, 0, 0, 0, 0, 0, 0], 0)
    assert np.array_equal(fit(x), 3 * x + 1)
