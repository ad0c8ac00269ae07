import json

import numpy as np
import pytest

import nearfit as nf
from tests.polynomial.oracles import ExactFit, powers
from tests.polynomial.problems import problem

NIST = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley"]
NIST += [f"Wampler{i}" for i in range(1, 6)]


@pytest.mark.parametrize("seed", range(200))
def test_awkward_problems_match_exact_rationals(seed):
    x, y, terms, errors = problem(seed, most_rows=24)
    try:
        exact = ExactFit(x, y, terms, **errors)
    except ZeroDivisionError:
        with pytest.raises(ValueError, match=r"distinct|no unique answer"):
            nf.fit(x, y, terms=terms, **errors)
    else:
        exact.check(nf.fit(x, y, terms=terms, **errors))


@pytest.mark.parametrize("case", [(22212, 30, 7), (30187, 16, 7), (61408, 30, 7), (62259, 30, 7)])
def test_far_rows_with_extreme_weights_or_missing_powers(case):
    x, y, terms, errors = problem(*case)
    fit, namespace = nf.fit(x, y, terms=terms, **errors), {}
    ExactFit(x, y, terms, **errors).check(fit)
    exec(fit.export("python"), namespace)
    np.testing.assert_allclose(namespace["f"](x[:, 0]), fit(x), atol=1e-12 * abs(fit(x)).max())


@pytest.mark.parametrize("name", NIST)
def test_nist_to_every_attainable_digit(name, reference_data):
    case = json.loads((reference_data / "nist/certified.json").read_text())[name]
    data, model = (
        np.genfromtxt(reference_data / f"nist/{name}.csv", delimiter=",", names=True),
        case["model"],
    )
    x = np.column_stack([data[column] for column in model["predictors"]])
    fit = nf.fit(x, data[case["response"]], model["degree"], intercept=model["intercept"])
    coef, stderr = (np.array(case[key], float) for key in ("coefficients", "coefficient_sds"))
    np.testing.assert_allclose(
        fit.coef[-len(coef) :], coef, 10 ** (0.3 - case["attainable_digits"])
    )
    np.testing.assert_allclose(fit.stderr[-len(coef) :], stderr, 1e-12, 1e-12 * (not stderr.any()))
    assert fit.r2 == pytest.approx(float(case["r_squared"]), rel=1e-12)


def test_co2(reference_data):
    answer = json.loads((reference_data / "files/answers.json").read_text())["co2"]
    lines = (reference_data / "files/co2_mm_mlo.csv").read_text().splitlines()
    x, y = np.loadtxt(
        [each for each in lines if each[0].isdigit()], delimiter=",", usecols=(2, 3)
    ).T
    fit = nf.fit(x, y, 2)
    np.testing.assert_allclose(fit.coef, np.array(answer["coef_ascending"], float), 1e-12)
    np.testing.assert_allclose(fit.stderr, answer["se"], 1e-12)
    for year, at in answer["at"].items():
        for kind, half in (("confidence", at["ci95_half"]), ("prediction", at["pi95_half"])):
            expected = at["fit"] - half, at["fit"] + half
            np.testing.assert_allclose(fit.interval(int(year), kind=kind), expected, 1e-12)


@pytest.mark.parametrize("outlier", [3.0, 1e9])
@pytest.mark.parametrize("noise", [1.0, 0.0])
def test_many_chunks_are_exact_on_any_number_of_threads(outlier, noise):
    """Repeating rows is the same as weighting them, which keeps the oracle small."""
    rng = np.random.default_rng(0)
    x = np.append(np.sort(rng.random(29)), outlier)
    y, counts = (
        np.polyval([1, 0.3, 2], x) + noise * rng.normal(size=30),
        rng.integers(1, 20_000, 30),
    )
    fits = [nf.fit(x.repeat(counts), y.repeat(counts), 4, threads=t) for t in (1, 3)]
    ExactFit(x, y, powers(4), counts).check_coefficients(fits[0].coef)
    assert fits[0].coef.tolist() == fits[1].coef.tolist()
    assert fits[0].rms == fits[1].rms


@pytest.mark.parametrize(("rows", "degree"), [(21, 20), (64, 32)])
def test_high_degrees(rows, degree):
    x, y = np.arange(rows) / 8, np.random.default_rng(0).integers(-9, 9, rows)
    exact, fit = ExactFit(x, y, powers(degree)), nf.fit(x, y, degree)
    exact.check_coefficients(fit.coef)
    np.testing.assert_allclose(fit(x), np.array(exact.fitted, float), atol=1e-14)


@pytest.mark.parametrize(
    ("x_size", "y_size", "weight"),
    [
        (1e300, 1e300, 1),
        (1e-300, 1e-300, 1e300),
        (1, 1e307, 1e-300),
        (1e-150, 1e150, 1),
        (1e307, 1, 1),
    ],
)
def test_extreme_magnitudes(x_size, y_size, weight):
    x, y = np.array([-3, -1, 2, 5.0]) * x_size, np.array([-1, 3, 2, 7.0]) * y_size
    weights = np.array([1, 2, 3, 4.0]) * weight
    ExactFit(x, y, powers(1), weights).check(nf.fit(x, y, 1, weights=weights))


@pytest.mark.parametrize("size", [1e300, 1e-300])
def test_coefficients_beyond_float64_are_refused(size):
    with pytest.raises(ValueError, match="beyond the range of float64; rescale"):
        nf.fit(np.array([1, 2, 3, 5]) * size, [1, 4, 2, 8], 2)


def test_a_term_that_is_absent_is_exactly_zero():
    k = np.arange(10)
    fit = nf.fit(1.7e9 + 10 * k, 3 * k, 5)
    assert fit.coef.tolist() == [-5.1e8, 0.3, 0, 0, 0, 0]
    assert fit.rms == 0


def test_small_residuals_beside_a_huge_y_are_kept():
    rng = np.random.default_rng(0)
    x = np.append(rng.random(20), 1e12)
    y = x**3 + rng.normal(size=21)
    assert nf.fit(x, y, 3).rms == pytest.approx(float(ExactFit(x, y, powers(3)).mean_square) ** 0.5)


def test_tiny_residuals_of_many_rows_are_summed_to_the_last_digit():
    x = np.arange(1_500_000.0) * 1024
    fit = nf.fit(x, 5 + 2 * x + np.resize([1, -1, -1, 1], len(x)), 1)
    assert fit.rms == pytest.approx(1, rel=1e-15, abs=0)
