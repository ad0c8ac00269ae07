"""The options that several commands share, and the reading of values typed in options."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal

import polars as pl
import typer

from nearfit.cli.io.dialect import Dialect
from nearfit.cli.io.parsers.dates import DateParser
from nearfit.cli.io.parsers.faults import BadCell, first_row
from nearfit.cli.io.parsers.labels import LabelParser
from nearfit.cli.io.parsers.numbers import NumberParser
from nearfit.cli.io.parsers.vectors import BitsParser
from nearfit.core.errors import InputError


def option(metavar: str | None, text: str, *flags: str, panel: str | None = None) -> Any:
    """An option's declaration. Defaults are given in the text, where they can be explained."""
    return typer.Option(
        *flags, metavar=metavar or " ", help=text, rich_help_panel=panel, show_default=False
    )


def argument(metavar: str, text: str) -> Any:
    """An argument's declaration."""
    return typer.Argument(metavar=metavar, help=text, show_default=False)


def examples(*commands: str) -> str:
    """The end of a help page."""
    return "Examples:\n\n" + "\n".join(f"  nearfit {command}" for command in commands)


def command(body: Callable[[Any, Dialect], None]) -> Callable[..., None]:
    """Make a command of `body(request, dialect)`, whose options are both dataclasses' fields."""
    groups = [parameter.annotation for parameter in inspect.signature(body).parameters.values()]
    fields = [inspect.signature(group).parameters for group in groups]

    def call(**given: Any) -> None:
        pairs = zip(groups, fields, strict=True)
        body(*(group(**{name: given[name] for name in names}) for group, names in pairs))

    parameters = [each.replace(kind=each.KEYWORD_ONLY) for own in fields for each in own.values()]
    call.__name__, call.__doc__ = body.__name__, body.__doc__
    call.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    call.__annotations__ = {each.name: each.annotation for each in parameters}
    return call


File = Annotated[str, argument("FILE", "The table, or - for standard input.")]
X = Annotated[list[str], option("COLS", "The predictors: numbers or dates.", "-x")]
By = Annotated[list[str] | None, option("COLS", "Treat each group of rows on its own.", "--by")]
Weights = Annotated[str | None, option("COL", "Relative weights, as 1/variance.")]
Robust = Annotated[bool, option(None, "Give outliers little or no weight.", "--robust")]
At = Annotated[
    list[str] | None, option("X,...", "Give the curve at these points.", "--at", panel="Output")
]
Output = Annotated[
    Path | None,
    option(
        "FILE",
        "Write .csv, .tsv, .xlsx, .parquet, .json or .jsonl.",
        "-o",
        "--output",
        panel="Output",
    ),
]
Plot = Annotated[Path | None, option("FILE", "Draw .png, .svg or .pdf.", panel="Output")]


@dataclass(kw_only=True)
class CurveOutput:
    """The last options of `fit` and `smooth`."""

    level: Annotated[float, option("P", "The intervals' level: 0.95.", panel="Output")] = 0.95
    interval: Annotated[
        Literal["confidence", "prediction"],
        option("KIND", "confidence (of the curve) or prediction (of a new row).", panel="Output"),
    ] = "confidence"
    at_weight: Annotated[
        str | None, option("W,...", "The weight of a new row, for that prediction.", panel="Output")
    ] = None
    output: Output = None
    plot: Plot = None
    save: Annotated[
        Path | None, option("FILE", "Save the model for nearfit.load.", panel="Output")
    ] = None

    def new_rows(self) -> dict[str, Any]:
        """The arguments of `interval` that say how noisy a new row is."""
        sigma = getattr(self, "at_sigma", None)
        typed = ("weights", "--at-weight", self.at_weight), ("sigma", "--at-sigma", sigma)
        return {name: typed_numbers(text, flag) for name, flag, text in typed if text}


def typed_numbers(text: str, flag: str) -> Any:
    """One number, or an array of several, that were typed after `flag`."""
    numbers = typed_points([text], flag)[0].to_numpy()
    return numbers[0] if len(numbers) == 1 else numbers


def number_or_auto(text: str, flag: str, kind: type) -> Any:
    """The value of an option that takes a number of some `kind`, or "auto"."""
    try:
        return text if text == "auto" else kind(text)
    except ValueError:
        number = "whole number" if kind is int else "number"
        raise InputError(f"{flag} must be a {number} or auto, not {text!r}") from None


def typed_points(
    texts: Sequence[str],
    flag: str,
    parsers: Sequence[Any] = (NumberParser(),),
    takes_gaps: bool = False,
) -> list[pl.Series]:
    """The columns of points typed as "1,2,3", with a value for each of `parsers` in turn."""
    cells = [cell for text in texts for cell in text.split(",")]
    if any(len(text.split(",")) % len(parsers) for text in texts):
        raise InputError(f"{flag} needs {len(parsers)} values for a point, not {' '.join(texts)}")
    columns = []
    for place, parser in enumerate(parsers):
        column = pl.Series(cells[place :: len(parsers)])
        own: Any = NumberParser(mark=".", strip=[getattr(parser, "unit", "")])
        example = "a number such as -1.5"
        if isinstance(parser, LabelParser):
            own = replace(parser)
        elif isinstance(parser, BitsParser):
            own, example = parser, f"a whole number that {parser.word} holds"
        elif getattr(parser, "reads_durations", False) and column.str.contains(":").any():
            own, example = replace(parser, codes=()), "a duration such as 1:30:00"
        elif isinstance(parser, DateParser):
            own, example = replace(parser, codes=()), "a date such as 2024-01-31, with no time zone"
            if parser.is_zoned:
                example = "a time with a time zone, such as 2024-01-31T00:00Z"
        try:
            if (values := own(column)).has_nulls() and not takes_gaps:
                raise BadCell(first_row(values.is_null()), "")
        except BadCell as fault:
            raise InputError(f"{flag}: {column[fault.row]!r} is not {example}") from None
        columns.append(values)
    return columns
