import re
import shutil
import subprocess
from datetime import date

import numpy as np
import pandas as pd
import pytest

import nearfit as nf

rng = np.random.default_rng(0)
K = np.arange(10.0)
CASES = {
    "line": (K, 1 - 2 * K, 1),
    "constant": (K, K, 0),
    "cubic in years": (1960 + 1.3 * np.arange(50), rng.normal(size=50), 3),
    "quadratic in epoch seconds": (1.7e9 + 10 * K, (K - 3) ** 2, 2),
    "fine steps in epoch seconds": (1.7e9 + K / 1e5, (K - 3) ** 2, 2),
    "degree 10": (rng.uniform(0, 100, 60), rng.normal(size=60), 10),
    "degree 30": (np.linspace(-5, 5, 200), rng.normal(size=200), 30),
    "far outlier": (np.append(rng.random(20), 1e9), rng.normal(size=21), 4),
    "surface": (rng.random((40, 2)) + np.array([2000, 0]), rng.normal(size=40), 3),
}


@pytest.fixture(params=CASES)
def case(request):
    x, y, degree = CASES[request.param]
    return nf.fit(x, y, degree), x.reshape(len(y), -1)


def check(values, fit, x):
    np.testing.assert_allclose(values, fit(x), rtol=0, atol=1e-11 * abs(fit(x)).max())


def test_python(case):
    fit, x = case
    namespace = {}
    exec(fit.export("python", name="curve"), namespace)
    check(namespace["curve"](*x.T), fit, x)


def run_c(data, calls, folder):
    if not shutil.which("cc"):
        pytest.skip("no C compiler")
    prints = "".join(f'printf("%.17g\\n", f({", ".join(map(repr, each))}));' for each in calls)
    (folder / "f.c").write_text(f"#include <stdio.h>\n{data}int main(void) {{{prints}}}\n")
    flags = "-Wall", "-Wextra", "-Werror"
    subprocess.run(["cc", "-std=c99", *flags, "f.c", "-o", "f"], cwd=folder, check=True)
    return np.array(subprocess.check_output([folder / "f"]).split(), float)


def test_c(case, tmp_path):
    fit, x = case
    check(run_c(fit.export("c"), x.tolist(), tmp_path), fit, x)


def spreadsheet(formula, day_0="1899-12-30", **cells):
    """Evaluate a formula as Excel would, which reads 15 digits of each number."""
    cells["DATE"] = lambda *day: (date(*map(int, day)) - date.fromisoformat(day_0)).days
    number = r"(?<![A-Z\d])\d+\.?\d*(E[-+]\d+)?"
    return eval(re.sub(number, lambda found: f"{float(found[0]):.14e}", formula[1:]), cells)


def test_spreadsheet(case):
    fit, x = case
    check(spreadsheet(fit.export("excel"), A2=x[:, 0], B2=x[:, -1]), fit, x)


def read(text, **names):
    """Evaluate a formula as a reader would: its definitions first."""
    exec("\n".join(reversed(text.replace("^", "**").split(", "))), names)
    return names["y"]


def test_text_and_latex(case):
    fit, x = case
    latex = re.sub(r" \\times 10\^\{(.*?)\}", r"e\1", fit.export("latex")).replace(r"\,", "*")
    for text in (fit.export("text"), re.sub(r"[_{}]|\\quad ", "", latex)):
        check(read(text, **dict(zip(fit.x_names, x.T, strict=True))), fit, x)


@pytest.mark.parametrize("seed", range(30))
def test_what_is_printed_is_short_and_follows_the_curve(seed):
    rng = np.random.default_rng(seed)
    x = rng.choice([0, 2000, 1.7e9]) + 10.0 ** rng.integers(-2, 4) * np.linspace(0, 1, 10)
    y = rng.choice([0, 1e9]) + rng.normal(size=10)
    fit = nf.fit(x, y, seed % 9 + 1)
    assert len(str(fit)) < 250
    np.testing.assert_allclose(read(str(fit), x=x), fit(x), rtol=0, atol=1e-4 * np.ptp(y))


def test_a_formula_too_long_to_read_is_described():
    fit = nf.fit(*CASES["degree 30"])
    assert str(fit) == "y = a polynomial of degree 30 with no short formula"


def test_the_centred_variable_is_not_named_like_a_column():
    fit = nf.fit(pd.Series(1.7e9 + 10 * K, name="t"), pd.Series((K - 3) ** 2, name="u"), 2)
    assert str(fit) == "u = 2.25 + 12*v + 16*v^2, v = (t - 1700000045) / 40"


def test_code_centres_once_takes_a_statement_a_step_and_states_its_range():
    assert nf.fit(*CASES["quadratic in epoch seconds"]).export("c").splitlines() == [
        "/* valid for 1700000000 <= x <= 1700000090, the range of the data */",
        "double f(double x)",
        "{",
        "    double t = (x - 1700000045.0) / 40.0;",
        "    double y = 12.0 + t * 16.0;",
        "    y = 2.25 + t * y;",
        "    return y;",
        "}",
    ]


@pytest.mark.parametrize("name", ["line", "cubic in years", "degree 10", "degree 30", "surface"])
def test_float32_states_its_error(name, tmp_path):
    fit = nf.fit(*CASES[name])
    code = fit.export("c", dtype=np.float32)
    assert "double" not in code
    x = np.random.default_rng(1).uniform(*fit.domain.T, (400, len(fit.x_names)))
    error = abs(run_c(code, x.tolist(), tmp_path) - fit(x).ravel()).max()
    stated = float(re.search(r"up to (\S+)", code)[1])
    assert stated / 10 < error <= stated


@pytest.mark.parametrize(("x", "y"), [(1.7e9 + K, K), (1e60 * K, K), (1e-60 * K, K), (K, 1e40 * K)])
def test_what_float32_cannot_hold_is_refused(x, y):
    with pytest.raises(nf.InputError, match="in float32 the formula misses"):
        nf.fit(x, y, 1).export("c", dtype="float32")


def test_an_offset_in_y_does_not_excuse_lost_digits():
    fit, namespace = nf.fit(1e6 + K, 1e10 + (K - 3) ** 2 / 3, 2), {}
    exec(fit.export("python"), namespace)
    np.testing.assert_allclose(namespace["f"](1e6 + K), fit(1e6 + K), 1e-15)


def test_plain_powers_are_kept_where_they_do():
    assert str(nf.fit(K, 1 - 2 * K, 2)) == "y = 1 - 2*x"


def test_dates():
    fit = nf.fit(np.datetime64("2020-01-01T06") + np.arange(0, 240, 24), (K - 3) ** 2, 2)
    assert spreadsheet(fit.export("excel", cells="C5"), C5=43831.25 + 5) == 4
    assert spreadsheet(fit.export("excel"), "1904-01-01", A2=42369.25 + 5) == 4
    old = nf.fit(np.datetime64("1850-01-01") + 10_000 * np.arange(10), K, 1)
    assert spreadsheet(old.export("excel"), A2=70_000 - 18_260) == pytest.approx(7, 1e-15)
    assert all("days since 2020-01-01T06" in fit.export(each) for each in ("python", "c", "latex"))


def test_latex_divides_by_the_whole_of_a_small_width():
    x = 1.55e-6 + 1e-10 * np.arange(20)
    fit = nf.fit(x, (np.arange(20) - 7) ** 2, 2)
    text = fit.export("latex").replace(r"\times", "*").replace(r"\,", "*").replace("^", "**")
    values = read(text.replace(r"\quad ", "").translate(str.maketrans("{}", "()")), x=x)
    np.testing.assert_allclose(values, fit(x), atol=1e-9)


@pytest.mark.parametrize("name", ["double", "int", "main", "_Bool", "__func__", "while"])
def test_a_name_that_c_reserves_is_refused(name):
    with pytest.raises(nf.InputError, match="not reserved"):
        nf.fit(K, K, 1).export("c", name=name)


def test_names_stay_text(tmp_path):
    name = 'a*/ oops /*\n"""); import os ??/ $\\input{x}%\\'
    fit = nf.fit(pd.Series(K, name=name), pd.Series(2 * K, name=name), 1)
    namespace = {}
    exec(fit.export("python"), namespace)
    assert (namespace.keys(), namespace["f"](2)) == ({"__builtins__", "f"}, 4)
    assert r"\$\textbackslash{}input\{x\}\%" in fit.export("latex")
    assert "oops" not in fit.export("excel")
    for bad in (
        {"name": "f(): pass #"},
        {"language": "excel", "cells": "A2+1"},
        {"language": "excel", "cells": 5},
        {"language": "c", "name": None},
        {"language": "go"},
        {"language": "c", "dtype": "half"},
    ):
        with pytest.raises(ValueError, match="must"):
            fit.export(**bad)
    assert run_c(fit.export("c"), [[2]], tmp_path) == 4


def test_a_curve_that_no_formula_holds_is_refused():
    x = rng.random(30)
    fit = nf.fit(np.column_stack([x, x + 1e-11 * rng.random(30)]), rng.normal(size=30), 1)
    with pytest.raises(ValueError, match="no formula in float64"):
        fit.export("c")
    assert "no short formula" in fit.summary()


@pytest.mark.parametrize(("start", "step"), [(1.7e9, 10), (1.7e12, 0.3), (1.7e18, 256)])
def test_numpy_maps_a_far_domain_without_rounding(start, step):
    x = start + step * np.arange(10)
    fit = nf.fit(x, (np.arange(10) - 3) ** 2, 3)
    np.testing.assert_allclose(fit.to_numpy()(x), fit(x), rtol=0, atol=1e-12)


def test_exported_groups_take_labels_of_several_columns():
    by = pd.DataFrame({"site": ["a", "a", "b", "b"], "run": [1, 1, 2, 2]})
    names = {}
    exec(nf.fit_many([0, 1, 0, 1], [1, 3, 5, 4], 1, by=by).export("python"), names)
    assert [names["f"](2, label) for label in [("a", 1), ("b", 2)]] == [5, 3]
