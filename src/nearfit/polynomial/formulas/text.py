"""A polynomial for people to read: as plain text, in full or rounded, and as LaTeX."""

import re
from collections.abc import Callable
from contextlib import suppress
from itertools import count, groupby
from typing import NamedTuple

import numpy as np

from nearfit.core.text import printable
from nearfit.polynomial.basis.recurrence import Y
from nearfit.polynomial.calculus.polynomial import Polynomial
from nearfit.polynomial.formulas.forms import (
    NoFormula,
    WrittenForm,
    best_form,
    readable_form,
    term_sizes,
)
from nearfit.polynomial.formulas.notation import (
    NamedPolynomial,
    Number,
    added,
    bracketed,
    plain_number,
    scaled,
)

_LEAST_DIGITS = 6
_MOST_TERMS, _MOST_CHARACTERS = 21, 600  # beyond which nobody reads a formula
_LATEX_ESCAPES = {
    **{ord(sign): f"\\{sign}" for sign in "#$%&_{}"},
    ord("\\"): r"\textbackslash{}",
    ord("^"): r"\textasciicircum{}",
    ord("~"): r"\textasciitilde{}",
    **dict.fromkeys([*range(32), *range(127, 160)], " "),
}


class Typography(NamedTuple):
    symbol: Callable[[str], str]  # of a variable, from its name
    number: Number
    times: str
    power: str
    words: str
    remark: str  # comes before each definition and unit


def _plain_symbol(name: str) -> str:
    return name if name.isidentifier() else f"[{name}]"


def _latex_symbol(name: str) -> str:
    if match := re.fullmatch(r"([A-Za-z])([0-9]*)", name):
        return f"{match[1]}_{{{match[2]}}}" if match[2] else name
    return rf"\text{{{name.translate(_LATEX_ESCAPES)}}}"


def _latex_number(value: float) -> str:
    digits, _, exponent = plain_number(value).partition("e")
    return rf"{digits} \times 10^{{{int(exponent)}}}" if exponent else digits


_PLAIN = Typography(_plain_symbol, plain_number, "*", "^{}", " {}", ", ")
_LATEX = Typography(_latex_symbol, _latex_number, r"\,", "^{{{}}}", r" \text{{ {}}}", r", \quad ")


def full(curve: NamedPolynomial) -> str:
    return printable(f"{curve.y_name} = {_sum(curve, best_form(curve.polynomial), _PLAIN)}")


def latex(curve: NamedPolynomial) -> str:
    return f"{_latex_symbol(curve.y_name)} = {_sum(curve, best_form(curve.polynomial), _LATEX)}"


def short(curve: NamedPolynomial) -> str:
    """The formula with rounded coefficients, or a description of one that is too long to read."""
    polynomial, text = curve.polynomial, ""
    if polynomial.model.parameters <= _MOST_TERMS:
        with suppress(NoFormula):
            text = _sum(curve, _rounded(polynomial, readable_form(polynomial)), _PLAIN)
    if not 0 < len(text) <= _MOST_CHARACTERS:
        text = f"a polynomial of degree {polynomial.model.degree} with no short formula"
    return printable(f"{curve.y_name} = {text}")


@np.errstate(all="ignore")
def _rounded(polynomial: Polynomial, form: WrittenForm) -> WrittenForm:
    """Six digits of each coefficient, or more if its term would move by 1e-5 of y's range."""
    low, high = polynomial.bounds[Y]
    excess = np.log10(term_sizes(polynomial, form) / (high - low or abs(high)))
    digits = np.clip(np.ceil(np.nan_to_num(excess, nan=0) + 5.7), _LEAST_DIGITS, 17).astype(int)
    coef = [float(f"{value:.{kept}g}") for value, kept in zip(form.coef, digits, strict=True)]
    return form._replace(coef=np.array(coef))


def _sum(curve: NamedPolynomial, form: WrittenForm, style: Typography) -> str:
    """The terms one after another, then what the centred variables are, and the units of dates."""
    labels, model = curve.predictors.labels, curve.polynomial.model
    variables, remarks = list(map(style.symbol, labels)), []
    factors = []
    for axis, spare in enumerate(_spare_names(len(labels), {curve.y_name, *labels})):
        # A name goes in last, since its spaces would pass for operators.
        own = [scaled(form, (axis, k), "{}", style.number) for k in range(model.levels)]
        if form.is_moved(axis) and form.coef[model.exponents[:, axis] > 0].any():
            remarks.append(f"{style.symbol(spare)} = {own[0].replace('{}', variables[axis])}")
            factors.append([style.symbol(spare)] * model.levels)
        else:
            factors.append([bracketed(each).replace("{}", variables[axis]) for each in own])
    text = ""
    for value, exponents in zip(form.coef, model.exponents, strict=True):
        if value:
            text += added(value, style.number) if text else style.number(value)
            for own, exponent in zip(factors, exponents, strict=True):
                for factor, run in groupby(own[:exponent]):
                    power = len(list(run))
                    text += style.times + factor + style.power.format(power) * (power > 1)
    for axis, variable in enumerate(variables):
        if unit := curve.predictors.unit(axis):
            remarks.append(variable + style.words.format(f"in {unit}"))
    return style.remark.join([text or "0", *remarks])


def _spare_names(predictors: int, taken: set[str]) -> list[str]:
    """A name for each centred variable that no column has."""
    suffixes = [""] if predictors == 1 else range(1, predictors + 1)
    stems = (letter * length for length in count(1) for letter in "tuvw")
    choices = ([f"{stem}{suffix}" for suffix in suffixes] for stem in stems)
    return next(names for names in choices if taken.isdisjoint(names))
