"""A polynomial as a function in Python or C.

Column names appear only in comments, as escaped text.
"""

import json
from collections.abc import Sequence

import numpy as np

from nearfit.core.inputs.predictors import Predictors
from nearfit.polynomial.formulas.forms import WrittenForm, best_form
from nearfit.polynomial.formulas.notation import (
    Factor,
    NamedPolynomial,
    Number,
    bracketed,
    horner,
    plain_number,
    scaled,
)
from nearfit.polynomial.formulas.single import SAMPLES, single_form

Statement = tuple[str, str]
"""A variable, and what it is set to."""


def python(curve: NamedPolynomial, name: str) -> str:
    form, arguments = best_form(curve.polynomial), arguments_of(curve.predictors)
    statements, result = _statements(curve, form, _double)
    if not statements:  # an array still gives an array
        result += f" + 0.0 * {arguments[0]}"
    return python_function(name, arguments, _notes(curve), statements, result)


def c(curve: NamedPolynomial, name: str, is_single: bool) -> str:
    notes, arguments = _notes(curve), arguments_of(curve.predictors)
    if is_single:
        kind, number, (form, error) = "float", single_literal, single_form(curve)
        notes += error_notes(error, SAMPLES)
    else:
        kind, number, form = "double", _double, best_form(curve.polynomial)
    statements, result = _statements(curve, form, number)
    is_used = curve.polynomial.model.exponents[form.coef != 0].any(axis=0)
    lines = [f"(void){each};" for each, used in zip(arguments, is_used, strict=True) if not used]
    lines += c_statements(kind, statements, result)
    return c_function(f"{kind} {name}", [f"{kind} {each}" for each in arguments], notes, lines)


def python_function(
    name: str, arguments: Sequence[str], notes: list[str], statements: list[Statement], result: str
) -> str:
    lines = [f"# {note}" for note in notes]
    lines += [f"{variable} = {value}" for variable, value in statements]
    body = [f"    {line}" for line in (*lines, f"return {result}")]
    return "\n".join([f"def {name}({', '.join(arguments)}):", *body, ""])


def c_function(typed_name: str, parameters: list[str], notes: list[str], lines: list[str]) -> str:
    comments, body = [f"/* {note} */" for note in notes], [f"    {line}" for line in lines]
    return "\n".join([*comments, f"{typed_name}({', '.join(parameters)})", "{", *body, "}", ""])


def c_statements(kind: str, statements: list[Statement], result: str) -> list[str]:
    """Each variable is declared where it is first set."""
    lines, declared = [], set()
    for variable, value in statements:
        lines.append(f"{kind} " * (variable not in declared) + f"{variable} = {value};")
        declared.add(variable)
    return [*lines, f"return {result};"]


def _statements(
    curve: NamedPolynomial, form: WrittenForm, number: Number
) -> tuple[list[Statement], str]:
    """The centred variables, then each step of Horner's scheme; and what to return."""
    arguments = arguments_of(curve.predictors)
    centred: dict[str, str] = {}
    steps: list[Statement] = []

    def step(depth: int, addend: str | None, factor: Factor, inner: str) -> str:
        argument = arguments[factor[0]]
        text = scaled(form, factor, argument, number)
        if form.is_moved(factor[0]):
            variable = argument.replace("x", "t")
            centred[variable], text = text, variable
        product = f"{bracketed(text)} * {inner}"
        steps.append((f"y{depth or ''}", f"{addend} + {product}" if addend else product))
        return steps[-1][0]

    result = horner(curve.polynomial.model, form.coef, number, step)
    return [*sorted(centred.items()), *steps], result


def arguments_of(predictors: Predictors) -> tuple[str, ...]:
    return predictors._replace(names=None).labels


def meanings(predictors: Predictors, y_name: str) -> list[str]:
    """What a function gives and takes."""
    notes = [] if y_name == "y" else [f"returns {quoted(y_name)}"]
    for axis, argument in enumerate(arguments_of(predictors)):
        label, unit = predictors.labels[axis], predictors.unit(axis)
        parts = [] if label == argument else [quoted(label)]
        parts += [unit] if unit else []
        notes += [f"{argument}: {', '.join(parts)}"] if parts else []
    return notes


def _notes(curve: NamedPolynomial) -> list[str]:
    notes = meanings(curve.predictors, curve.y_name)
    for axis, argument in enumerate(arguments_of(curve.predictors)):
        low, high = map(plain_number, curve.polynomial.bounds[axis])
        notes.append(f"valid for {low} <= {argument} <= {high}, the range of the data")
    return notes


def error_notes(error: float, points: int) -> list[str]:
    return [
        f"error against the exact curve: up to {error:.2g}",
        f"(measured at {points:,} points of that range, with their rounding to float)",
    ]


def quoted(text: str) -> str:
    """Text that cannot end a comment or line in Python or C."""
    return json.dumps(text).replace("*/", "*\\/").replace("/*", "/\\*").replace("??", "?\\?")


def _double(value: float) -> str:
    return repr(float(value))


def single_literal(value: float) -> str:
    return f"{float(str(np.float32(value)))!r}f"
