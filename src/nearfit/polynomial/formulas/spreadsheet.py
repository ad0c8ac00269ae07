"""A polynomial as one spreadsheet formula."""

import re
from typing import Any

import numpy as np

from nearfit.core.errors import InputError, Name
from nearfit.core.inputs.times.days import exact_days
from nearfit.core.text import counted
from nearfit.polynomial.formulas.forms import best_form
from nearfit.polynomial.formulas.notation import (
    Factor,
    NamedPolynomial,
    added,
    bracketed,
    horner,
    plain_number,
)

_MOST_CHARACTERS = 8192
# A date in this range is the same day to every spreadsheet, whether it counts from 1900 or 1904.
_DATES = np.datetime64("1904-01-02"), np.datetime64("9999-12-31")
_CELL = re.compile(r"\$?[A-Za-z]{1,3}\$?[1-9][0-9]*|[A-Za-z_][A-Za-z0-9_]*")


def spreadsheet(curve: NamedPolynomial, cells: Any) -> str:
    form, variables = best_form(curve.polynomial), _variables(curve, cells)

    def step(_: int, addend: str | None, factor: Factor, inner: str) -> str:
        text = bracketed(variables[factor[0]] + _added_whole(-form.nodes[factor]))
        if form.widths[factor] != 1:
            text = f"({text} / {_number(form.widths[factor])})"
        text += f" * ({inner})" if inner[0] == "-" else f" * {bracketed(inner)}"
        return f"{addend} + {text}" if addend else text

    formula = "=" + horner(curve.polynomial.model, form.coef, _number, step).replace(" ", "")
    if len(formula) > _MOST_CHARACTERS:
        raise InputError(
            f"the formula has {len(formula):,} characters, and a spreadsheet takes "
            f"{_MOST_CHARACTERS:,}; use fewer terms"
        )
    return formula


def _variables(curve: NamedPolynomial, cells: Any) -> list[str]:
    """What gives each predictor's value: its cell, or for a date the days since its origin."""
    origins = curve.predictors.origins
    if cells is None:
        cells = [f"{_column_letters(axis)}2" for axis in range(len(origins))]
    cells = list(cells) if np.iterable(cells) and not isinstance(cells, str) else [cells]
    are_cells = all(isinstance(cell, str) and _CELL.fullmatch(cell) for cell in cells)
    if len(cells) != len(origins) or not are_cells:
        raise InputError(
            Name("cells"),
            f" must name {counted(len(origins), 'cell')}, such as 'A2', not {cells!r}",
        )
    pairs = zip(cells, origins, strict=True)
    return [
        _days_since(origin, cell) if isinstance(origin, np.datetime64) else cell
        for cell, origin in pairs
    ]


def _number(value: float) -> str:
    return plain_number(value).upper()


def _added_whole(value: float) -> str:
    """Adds `value` in two parts, since a spreadsheet reads only 15 digits of a number."""
    head = float(f"{value:.15g}")
    return "".join(added(part, _number) for part in (head, value - head) if part)


def _days_since(origin: np.datetime64, cell: str) -> str:
    """The days from `origin` to the date in a cell, in any system of serial numbers."""
    first, last = _DATES
    day = min(max(origin.astype("datetime64[D]"), first), last)
    rest, parts = exact_days(origin) - exact_days(day), str(day).split("-")
    date = ",".join(part.lstrip("0") for part in parts)
    return f"({cell}-DATE({date}){_added_whole(-float(rest))})".replace(" ", "")


def _column_letters(index: int) -> str:
    return (_column_letters(index // 26 - 1) if index >= 26 else "") + chr(ord("A") + index % 26)
