from dataclasses import fields
from inspect import signature

import numpy as np
import pytest

import nearfit as nf
from nearfit.polynomial.spec import FitSpec

X = np.arange(8.0)


@pytest.mark.parametrize("function", [nf.fit, nf.fit_many])
def test_every_option_is_a_keyword_with_the_same_default(function):
    parameters = signature(function).parameters
    assert all(parameters[field.name].default == field.default for field in fields(FitSpec))


@pytest.mark.parametrize(
    "option",
    [
        {"robust": "False"},
        {"intercept": "no"},
        {"intercept": None},
        {"degree": True},
        {"degree": 1.0},
        {"degree": [1]},
        {"degree": np.arange(2)},
        {"threads": 0},
        {"nan_policy": "drop"},
        {"max_degree": -1},
        {"terms": [0.5]},
        {"terms": [[0, [1, 2]]]},
        {"degree": "2"},
    ],
    ids=str,
)
def test_each_entry_point_refuses_a_bad_option_by_name(option):
    nf.fit(X, X, 1)  # a remembered good option must not let an equal bad one through
    for function, rows in [
        (nf.fit, {"x": X, "y": X}),
        (nf.fit_many, {"x": X, "y": X, "by": X // 4}),
        (nf.compare_degrees, {"x": X, "y": X}),
        (nf.Accumulator, {}),
    ]:
        parameters = signature(function).parameters
        if option.keys() <= parameters.keys():
            degree = {"degree": 1} if "degree" in parameters else {}
            with pytest.raises(nf.InputError) as caught:
                function(**rows, **degree | option)
            assert caught.value.argument in option


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nf.fit(X, X, terms=[]), "terms is empty"),
        (lambda: nf.fit(X, X, terms="x"), "terms must list powers"),
        (lambda: nf.fit(X, X, 3, terms=[1]), "terms has degree 1, not 3"),
        (lambda: nf.fit(X, X, max_error=1, robust=True), "give only one"),
        (lambda: nf.compare_degrees(X, X, test=3), "test must be a pair"),
        (lambda: nf.compare_degrees(X, X, test=([], [])), "test has no complete rows"),
        (lambda: nf.Accumulator(), "a degree or terms"),
        (lambda: nf.Accumulator("auto"), "the highest degree"),
        (lambda: nf.Accumulator(1).merge(3), "only an Accumulator"),
        (lambda: nf.Accumulator(1).merge(nf.Accumulator(1, ridge=1)), "differ in ridge"),
    ],
)
def test_options_that_give_no_model_are_refused(call, message):
    with pytest.raises(nf.InputError, match=message):
        call()
