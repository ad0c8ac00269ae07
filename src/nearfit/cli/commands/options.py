"""The options that several commands share, and how a dataclass of options becomes a command."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from nearfit.cli.commands.values import typed_numbers
from nearfit.cli.io.dialect import Dialect
from nearfit.cli.terminal.help import argument, flag, option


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
Robust = Annotated[bool, flag("--robust", "Give outliers little or no weight.")]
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
