"""The curves of many groups as one function, in Python or C, over a table of their coefficients."""

import math
from typing import Any, NamedTuple

import numpy as np

from nearfit.core.arrays import Array, Floats
from nearfit.core.inputs.predictors import Predictors
from nearfit.polynomial.basis.model import AXIS, HIGHER, LOWER, POWER, Model
from nearfit.polynomial.basis.recurrence import HIGH, LOW, SCALE, Y
from nearfit.polynomial.calculus.polynomial import Polynomial
from nearfit.polynomial.formulas import single
from nearfit.polynomial.formulas.code import (
    Statement,
    arguments_of,
    c_function,
    c_statements,
    error_notes,
    meanings,
    python_function,
    quoted,
    single_literal,
)
from nearfit.polynomial.formulas.forms import REFUSED, TOLERATED, NoFormula, centred_form, y_size
from nearfit.polynomial.formulas.notation import Factor, horner

_LEAST_SAMPLES = 200  # of each group

Form = tuple[Floats, Floats | None]
"""Each group's coefficients; and unless they are of plain powers, each axis's centre and width."""


class GroupCurves(NamedTuple):
    """The arrays of `polynomials` have a first axis over the groups, and NaN if one has no fit."""

    polynomials: Polynomial
    predictors: Predictors
    y_name: str
    labels: list[Any]


def python(curves: GroupCurves, name: str) -> str:
    table, notes, statements, result = _parts(curves, _form(curves), "0.0")
    entries = zip(map(_literal, curves.labels), _rows(table, "float('nan')"), strict=True)
    lines = [f"{name}_table = {{", *(f"    {label}: [{row}]," for label, row in entries), "}"]
    arguments, notes = [*arguments_of(curves.predictors), "group"], ["group: its label", *notes]
    statements.insert(0, ("c", f"{name}_table[group]"))
    return "\n".join([*lines, "", "", python_function(name, arguments, notes, statements, result)])


def c(curves: GroupCurves, name: str, is_single: bool) -> str:
    if is_single:
        kind, (form, measured) = "float", _single_form(curves)
        table, notes, statements, result = _parts(curves, form, "0.0f")
        notes += measured
        rows = [", ".join(map(single_literal, row)).replace("nanf", "NAN") for row in table]
    else:
        table, notes, statements, result = _parts(curves, _form(curves), "0.0")
        kind, rows = "double", _rows(table, "NAN")
    entries = zip(rows, map(quoted, map(str, curves.labels)), strict=True)
    lines = ["#include <math.h>", "", f"static const {kind} {name}_table[][{table.shape[1]}] = {{"]
    lines += [f"    {{{row}}}, /* {i}: {label} */" for i, (row, label) in enumerate(entries)]
    parameters = [*(f"{kind} {each}" for each in arguments_of(curves.predictors)), "int group"]
    notes.insert(0, "group: its row in the table")
    body = [
        f"if (group < 0 || group >= {len(table)}) return NAN;",
        f"const {kind} *c = {name}_table[group];",
        *c_statements(kind, statements, result),
    ]
    return "\n".join([*lines, "};", "", c_function(f"{kind} {name}", parameters, notes, body)])


def _parts(
    curves: GroupCurves, form: Form, zero: str
) -> tuple[Floats, list[str], list[Statement], str]:
    """The table, the comments, the statements that use a row `c` of the table, and their result."""
    model, arguments = curves.polynomials.model, arguments_of(curves.predictors)
    coef, scaling = form
    variables, statements = list(arguments), []
    if scaling is not None:
        variables = [each.replace("x", "t") for each in arguments]
        for axis, (variable, argument) in enumerate(zip(variables, arguments, strict=True)):
            first = model.size + 2 * axis
            statements.append((variable, f"({argument} - c[{first}]) / c[{first + 1}]"))

    def step(depth: int, addend: str | None, factor: Factor, inner: str) -> str:
        statements.append((f"y{depth or ''}", f"{addend} + {variables[factor[0]]} * {inner}"))
        return statements[-1][0]

    # Each term's "coefficient" is its column, counted from 1 since a 0 would be left out.
    result = horner(model, np.arange(1.0, model.size + 1), lambda i: f"c[{i - 1:.0f}]", step)
    for axis in np.flatnonzero(~model.exponents.any(axis=0)).tolist():  # so that none is unused
        result += f" + {zero} * {variables[axis]}"
    ranges = curves.polynomials.bounds[:, :Y].reshape(len(coef), -1)
    table = np.column_stack([coef, *([] if scaling is None else [scaling]), ranges])
    notes = meanings(curves.predictors, curves.y_name)
    for axis, argument in enumerate(arguments):
        first = table.shape[1] - 2 * (len(arguments) - axis)
        notes.append(f"valid for c[{first}] <= {argument} <= c[{first + 1}], the group's range")
    return table, notes, statements, result


@np.errstate(all="ignore")
def _form(curves: GroupCurves) -> Form:
    """Plain powers if they do for all groups; else centred ones."""
    model, _, bounds, _, coef = curves.polynomials
    low, high = bounds[:, :Y, LOW], bounds[:, :Y, HIGH]
    allowed = y_size(bounds[:, Y, LOW], bounds[:, Y, HIGH])
    reach = (np.maximum(-low, high)[:, None] ** model.exponents).prod(axis=2)
    if not (np.where(coef != 0, abs(coef) * reach, 0).sum(axis=1) > TOLERATED * allowed).any():
        return coef, None
    return _centred(curves, np.float64)


def _centred(curves: GroupCurves, dtype: type[np.floating[Any]]) -> Form:
    """Powers of each variable, less a centre and over a width that `dtype` holds."""
    model, basis, bounds, series, _ = curves.polynomials
    low, high = bounds[:, :Y, LOW], bounds[:, :Y, HIGH]
    allowed = y_size(bounds[:, Y, LOW], bounds[:, Y, HIGH])
    halves = low / 2 + high / 2, np.where(high > low, high / 2 - low / 2, 1.0)
    centres, widths = np.array(halves, dtype).astype(np.float64)
    matrix = _expansions(model, basis, centres, widths)
    series = series[..., 0].T / basis[:, Y, 0, SCALE]
    sizes = np.einsum("ig,ijg->g", abs(series), abs(matrix))
    for group in np.flatnonzero(~(sizes <= REFUSED * allowed) & ~np.isnan(allowed))[:1]:
        raise NoFormula(
            f"powers in float64 would lose the curve of group {curves.labels[group]!r}, whose "
            "terms cancel too far; export each group's own fit, or lower the degree"
        )
    scaling = np.stack([centres, widths], axis=2).reshape(len(basis), -1)
    return np.einsum("ig,ijg->gj", series, matrix), scaling


@np.errstate(all="ignore")
def _single_form(curves: GroupCurves) -> tuple[Form, list[str]]:
    """The form that does better in float32, and the comments that state its error."""
    model, _, bounds, _, coef = curves.polynomials
    count = max(single.SAMPLES // len(coef), _LEAST_SAMPLES)
    points = single.trial_points(bounds[:, :Y, LOW], bounds[:, :Y, HIGH], count)
    exact = _values(model, _form(curves), points, np.float64)
    allowed, has_fit = single.allowed_error(exact), ~np.isnan(coef[:, 0])
    tried = []
    for form, handicap in (
        ((coef, None), 1),
        (_centred(curves, np.float32), single.HANDICAPS[centred_form]),
    ):
        errors = abs(_values(model, form, points, np.float32) - exact).max(axis=0)
        errors = np.where(has_fit, np.where(np.isnan(errors), np.inf, errors), 0.0)
        shares = np.where(errors > 0, errors / allowed, 0.0)
        tried.append((handicap * shares.max(), errors, form))
    _, errors, form = min(tried, key=lambda each: each[0])
    for group in np.flatnonzero(errors > allowed)[:1]:
        raise single.too_coarse(f"the curve of group {curves.labels[group]!r}", errors[group])
    return form, error_notes(single.rounded_up(errors.max()), count)


def _values(model: Model, form: Form, points: Floats, dtype: type[np.floating[Any]]) -> Array:
    """What the exported code computes at `points`, of shape (points, groups, predictors)."""
    coef, variables = form[0].astype(dtype), points.astype(dtype)
    if (scaling := form[1]) is not None:
        variables = (variables - scaling[:, ::2].astype(dtype)) / scaling[:, 1::2].astype(dtype)

    def step(_: int, addend: Array | None, factor: Factor, inner: Array) -> Array:
        return np.asarray(addend + variables[..., factor[0]] * inner)

    values = horner(model, np.arange(1.0, model.size + 1), lambda i: coef[:, int(i) - 1], step)
    return np.broadcast_to(values, points.shape[:2])


def _expansions(model: Model, basis: Floats, centres: Floats, widths: Floats) -> Floats:
    """Entry (i, j, group): how much of the power j of the centred variables basis term i has."""
    links, roles, _ = model.tables
    matrix = np.zeros((model.size, model.size, len(basis)))
    matrix[0, 0] = 1.0
    for term in range(1, model.size):
        axis = roles[term, AXIS]
        parent = links[term, axis, LOWER]
        node, scale, back = basis[:, axis, links[parent, axis, POWER]].T[:3]
        used = np.flatnonzero((model.exponents <= model.exponents[parent]).all(axis=1))
        matrix[term, links[used, axis, HIGHER]] = matrix[parent, used] * (widths[:, axis] * scale)
        matrix[term, used] += matrix[parent, used] * ((centres[:, axis] - node) * scale)
        if links[parent, axis, POWER]:
            matrix[term] -= back * matrix[links[parent, axis, LOWER]]
    return matrix


def _rows(table: Array, missing: str) -> list[str]:
    """Each row's numbers, with commas between them. One `repr` writes them all."""
    return repr(table.tolist())[2:-2].replace("nan", missing).split("], [")


def _literal(label: Any) -> str:
    """A label in Python. One that has no literal, such as a date, becomes its text."""
    if isinstance(label, tuple):
        return f"({''.join(f'{_literal(each)}, ' for each in label).rstrip()})"
    is_plain = type(label) in (int, bool, str, bytes) or (
        type(label) is float and math.isfinite(label)
    )
    return ascii(label if is_plain else str(label))
