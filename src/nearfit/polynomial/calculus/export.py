"""A polynomial as text: Python, C, a spreadsheet formula, LaTeX or plain words.

Column names appear only in comments and as escaped text, never as code.
"""

import json
import keyword
import re
from collections.abc import Callable
from itertools import groupby
from typing import Any

import numpy as np

from nearfit.core.errors import InputError, Name
from nearfit.core.inputs.checks import one_of
from nearfit.core.inputs.dates import exact_days
from nearfit.core.inputs.predictors import Predictors
from nearfit.core.text import printable
from nearfit.polynomial.basis.model import AXIS, LOWER, POWER
from nearfit.polynomial.calculus.forms import best_form
from nearfit.polynomial.calculus.polynomial import Polynomial

_SPREADSHEET_LENGTH = 8192
# A date in this range is the same day to every spreadsheet, whether it counts from 1900 or 1904.
_SPREADSHEET_DATES = np.datetime64("1904-01-02"), np.datetime64("9999-12-31")
_C_RESERVED = re.compile(
    r"_[A-Z_]\w*|alignas|alignof|asm|auto|bool|break|case|char|const|constexpr|continue|default|do"
    r"|double|else|enum|extern|false|float|for|goto|if|inline|int|linux|long|main|nullptr|register"
    r"|restrict|return|short|signed|sizeof|static|static_assert|struct|switch|thread_local|true"
    r"|typedef|typeof|typeof_unqual|union|unix|unsigned|void|volatile|while"
)
_CELL = re.compile(r"\$?[A-Za-z]{1,3}\$?[1-9][0-9]*|[A-Za-z_][A-Za-z0-9_]*")
_LATEX_ESCAPES = {
    **{ord(sign): f"\\{sign}" for sign in "#$%&_{}"},
    ord("\\"): r"\textbackslash{}",
    ord("^"): r"\textasciicircum{}",
    ord("~"): r"\textasciitilde{}",
    **dict.fromkeys([*range(32), *range(127, 160)], " "),
}

Number = Callable[[float], str]


def _short(value: float) -> str:
    return repr(value).removesuffix(".0")


def _latex_number(value: float) -> str:
    digits, _, exponent = _short(value).partition("e")
    return rf"{digits} \times 10^{{{int(exponent)}}}" if exponent else digits


def _spreadsheet_number(value: float) -> str:
    return _short(value).upper()


def _signed(value: float, number: Number) -> str:
    return f" {'-' if value < 0 else '+'} {number(abs(value))}"


def _in_two_parts(value: float) -> str:
    """Adds `value` in a spreadsheet, which reads only 15 digits of a number."""
    head = float(f"{value:.15g}")
    return "".join(_signed(part, _spreadsheet_number) for part in (head, value - head) if part)


def _quoted(text: str) -> str:
    """Text that cannot end a comment or line in Python or C."""
    return json.dumps(text).replace("*/", "*\\/").replace("/*", "/\\*").replace("??", "?\\?")


class Formula:
    """Writes one polynomial in its best form."""

    def __init__(self, polynomial: Polynomial, predictors: Predictors, y_name: str) -> None:
        self.model, self.predictors, self.y_name = polynomial.model, predictors, y_name
        form = best_form(polynomial)
        self.nodes, self.widths = form.nodes.tolist(), form.widths.tolist()
        self.coef: list[float] = form.coef.tolist()
        self.arguments = predictors._replace(names=None).labels

    def write(self, language: str, name: str, cells: Any) -> str:
        one_of(language, "language", ("python", "c", "excel", "latex"))
        is_reserved = _C_RESERVED.fullmatch if language == "c" else keyword.iskeyword
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", str(name)) or is_reserved(str(name)):
            raise InputError(
                Name("name"),
                f" must be an identifier that is not reserved, such as 'calibrate', not {name!r}",
            )
        if language in ("excel", "latex"):
            return self.spreadsheet(cells) if language == "excel" else self.latex()
        body, notes = self._nested(self.arguments, repr), self._notes()
        if language == "python":
            if not any(self.coef[1:]):  # an array still gives an array
                body += f" + 0.0 * {self.arguments[0]}"
            lines = [f"def {name}({', '.join(self.arguments)}):", *(f"    # {n}" for n in notes)]
            return "\n".join([*lines, f"    return {body}", ""])
        signature = f"double {name}({', '.join(f'double {each}' for each in self.arguments)})"
        return "\n".join(
            [*(f"/* {n} */" for n in notes), signature, "{", f"    return {body};", "}", ""]
        )

    def _notes(self) -> list[str]:
        notes = [] if self.y_name == "y" else [f"returns {_quoted(self.y_name)}"]
        for argument, label, origin in zip(
            self.arguments, self.predictors.labels, self.predictors.origins, strict=True
        ):
            parts = [] if label == argument else [_quoted(label)]
            parts += [] if origin is None else [f"days since {origin}"]
            notes += [f"{argument}: {', '.join(parts)}"] if parts else []
        return notes

    def _factor(self, axis: int, level: int, variable: str, number: Number) -> str:
        node, width = self.nodes[axis][level], self.widths[axis][level]
        if node:
            shift = (
                _in_two_parts(-node) if number is _spreadsheet_number else _signed(-node, number)
            )
            variable = f"({variable}{shift})"
        divisor = f"({number(width)})" if " " in number(width) else number(width)  # 1 × 10⁻⁹
        return variable if width == 1 else f"({variable} / {divisor})"

    def _nested(self, variables: tuple[str, ...], number: Number) -> str:
        """Horner's scheme: each term adds itself, with all that grew from it, to its parent."""
        links, roles, _ = self.model.tables
        summands = [[number(value)] if value else [] for value in self.coef]
        for term in reversed(range(1, self.model.size)):
            if summands[term]:
                axis = roles[term, AXIS]
                parent, inner = links[term, axis, LOWER], " + ".join(summands[term])
                factor = self._factor(axis, links[parent, axis, POWER], variables[axis], number)
                inner = f"({inner})" if " " in inner or inner[0] == "-" else inner
                summands[parent].insert(bool(self.coef[parent]), f"{factor} * {inner}")
        return " + ".join(summands[0]) or number(0.0)

    def _expanded(self, variables: tuple[str, ...], number: Number, times: str, power: str) -> str:
        text = ""
        for value, exponents in zip(self.coef, self.model.exponents, strict=True):
            if value:
                text += _signed(value, number) if text else number(value)
                for axis, exponent in enumerate(exponents):
                    factors = (
                        self._factor(axis, k, variables[axis], number) for k in range(exponent)
                    )
                    for factor, run in groupby(factors):
                        count = len(list(run))
                        text += times + factor + (power.format(count) if count > 1 else "")
        return text or "0"

    def _dated(self, variables: tuple[str, ...]) -> list[tuple[str, np.datetime64]]:
        pairs = zip(variables, self.predictors.origins, strict=True)
        return [(variable, origin) for variable, origin in pairs if origin is not None]

    def text(self) -> str:
        labels = self.predictors.labels
        names = tuple(name if name.isidentifier() else f"[{name}]" for name in labels)
        units = "".join(f", {name} in days since {origin}" for name, origin in self._dated(names))
        return printable(f"{self.y_name} = {self._expanded(names, _short, '*', '^{}')}{units}")

    def latex(self) -> str:
        def symbol(name: str) -> str:
            if match := re.fullmatch(r"([A-Za-z])([0-9]*)", name):
                return f"{match[1]}_{{{match[2]}}}" if match[2] else name
            return rf"\text{{{name.translate(_LATEX_ESCAPES)}}}"

        names = tuple(map(symbol, self.predictors.labels))
        body = self._expanded(names, _latex_number, r"\,", "^{{{}}}")
        units = "".join(rf", \quad {n} \text{{ in days since {o}}}" for n, o in self._dated(names))
        return f"{symbol(self.y_name)} = {body}{units}"

    def spreadsheet(self, cells: Any) -> str:
        count = self.model.predictors
        if cells is None:
            cells = [f"{_column_letters(axis)}2" for axis in range(count)]
        cells = [cells] if isinstance(cells, str) else list(cells)
        if len(cells) != count or not all(_CELL.fullmatch(str(cell)) for cell in cells):
            raise InputError(
                Name("cells"), f" must name {count} cells, such as 'A2', not {cells!r}"
            )
        for axis, origin in enumerate(self.predictors.origins):
            if origin is not None:  # the cell holds a date
                cells[axis] = _days_since(origin, cells[axis])
        formula = "=" + self._nested(tuple(cells), _spreadsheet_number).replace(" ", "")
        if len(formula) > _SPREADSHEET_LENGTH:
            raise InputError(
                f"the formula has {len(formula):,} characters, and a spreadsheet takes "
                f"{_SPREADSHEET_LENGTH:,}; use fewer terms"
            )
        return formula


def _days_since(origin: np.datetime64, cell: str) -> str:
    """A spreadsheet's days from `origin` to the date in a cell, in any system of serial numbers."""
    first, last = _SPREADSHEET_DATES
    day = min(max(origin.astype("datetime64[D]"), first), last)
    rest, parts = exact_days(origin) - exact_days(day), str(day).split("-")
    date = ",".join(part.lstrip("0") for part in parts)
    return f"({cell} - DATE({date}){_in_two_parts(-float(rest))})"


def _column_letters(index: int) -> str:
    return (_column_letters(index // 26 - 1) if index >= 26 else "") + chr(ord("A") + index % 26)


def to_numpy(polynomial: Polynomial) -> "np.polynomial.Polynomial":
    form = best_form(polynomial, for_numpy=True)
    centre, width = form.nodes[0, 0], form.widths[0, 0]
    return np.polynomial.Polynomial(form.coef, domain=(centre - width, centre + width))
