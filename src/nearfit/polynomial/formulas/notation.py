"""What every way of writing a polynomial shares: names, factors and Horner's scheme."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np

from nearfit.core.arrays import Floats
from nearfit.core.inputs.predictors import Predictors
from nearfit.polynomial.basis.model import AXIS, LOWER, POWER, Model
from nearfit.polynomial.calculus.polynomial import Polynomial
from nearfit.polynomial.formulas.forms import WrittenForm

Language = Literal["python", "c", "excel", "latex", "text"]
CodeType = Literal["float64", "float32"] | type[np.floating[Any]]

Number = Callable[[float], str]
"""Writes a number in some language."""

Factor = tuple[int, int]
"""A predictor, and how many of its factors come before this one."""

T = TypeVar("T")


class NamedPolynomial(NamedTuple):
    """A polynomial, with what its variables stand for."""

    polynomial: Polynomial
    predictors: Predictors
    y_name: str
    exact: Callable[[Floats], Floats]  # its values at rows of the predictors


def plain_number(value: float) -> str:
    return repr(float(value)).removesuffix(".0")


def added(value: float, number: Number) -> str:
    """Text that adds `value` to what comes before it."""
    return f" {'-' if value < 0 else '+'} {number(abs(value))}"


def scaled(form: WrittenForm, factor: Factor, variable: str, number: Number) -> str:
    """(variable − node) / width, without the parts that do nothing."""
    node, width = form.nodes[factor], form.widths[factor]
    text = f"{variable}{added(-node, number)}" if node else variable
    if width == 1:
        return text
    return f"{bracketed(text) if node else text} / {bracketed(number(width))}"


def bracketed(text: str) -> str:
    """`text` as an operand. Operators are written with spaces, so a space calls for brackets."""
    return f"({text})" if " " in text else text


def horner(
    model: Model,
    coef: Floats,
    constant: Callable[[float], T],
    step: Callable[[int, T | None, Factor, T], T],
) -> T:
    """Work through Horner's scheme, in which each term adds all that grew from it to its parent.

    `step(depth, addend, factor, inner)` gives addend + factor × inner. Only the latest result at
    each depth is still needed, and one predictor has just depth 0.
    """
    links, roles, _ = model.tables
    children: list[list[int]] = [[] for _ in coef]
    for term in reversed(range(1, model.size)):
        if coef[term] or children[term]:
            children[links[term, roles[term, AXIS], LOWER]].insert(0, term)

    def value(term: int, depth: int) -> T:
        total = constant(coef[term]) if coef[term] else None
        for place, child in enumerate(children[term]):
            axis = roles[child, AXIS]
            inner = value(child, depth + (place > 0))
            total = step(depth, total, (axis, links[term, axis, POWER]), inner)
        return constant(0.0) if total is None else total

    return value(0, 0)
