"""`nearfit smooth`: the trend by LOESS."""

import warnings
from dataclasses import dataclass
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
import polars as pl

import nearfit as nf
from nearfit.cli.commands import options
from nearfit.cli.commands.values import number_or_auto, number_or_duration
from nearfit.cli.commands.variables import (
    NO_ERRORS,
    Group,
    Variables,
    beside,
    group_name,
    naming_new_rows,
    note_extrapolation,
    note_failures,
)
from nearfit.cli.io import output
from nearfit.cli.io.dialect import Dialect
from nearfit.cli.io.parsers.numbers import NumberParser
from nearfit.cli.io.source import stacked
from nearfit.cli.io.table import open_table
from nearfit.cli.preload import preloading
from nearfit.cli.terminal import console, progress
from nearfit.cli.terminal.help import flag, option
from nearfit.core.arrays import Floats
from nearfit.core.errors import InputError, NoFitWarning, Translation
from nearfit.core.inputs.predictors import to_floats
from nearfit.frames.columns import distinct

EXAMPLES = (
    "smooth weather.csv -x date -y temperature --span 0.1 --plot trend.png",
    "smooth growth.xlsx -x age -y height --by sex --span auto --at 5,10,15",
    "smooth prices.csv -x date -y open,close --radius 7d --side past --degree 1 --slope",
    "smooth spectra.csv -x 1 -y 2-40 --window 21 --kernel uniform --derivative 2",
    "smooth survey.csv -x east,north -y depth --robust -o smoothed.parquet",
)

# These are not among the console's spellings, where radius is --within, as in `nearfit nearest`.
_IN_OPTIONS = Translation({name: f"--{name}" for name in ("window", "radius", "kernel", "side")})


@dataclass
class SmoothOptions(options.CurveOutput):
    """The command's options."""

    file: options.File
    x: options.X
    y: Annotated[list[str], option("COLS", "The response, or several to smooth each.", "-y")]
    span: Annotated[
        str | None, option("SHARE|auto", "The share of the rows in a window: 0.75.")
    ] = None
    window: Annotated[int | None, option("N", "Or the number of rows in a window.")] = None
    radius: Annotated[
        str | None,
        option("R", "Or how far it reaches: a number, or for dates such as 7d or 90min."),
    ] = None
    degree: Annotated[int, option("N", "The local polynomials' degree, up to 6: 2.")] = 2
    kernel: Annotated[
        Literal["tricube", "uniform", "epanechnikov", "triangular"],
        option("NAME", "tricube (default), uniform, epanechnikov or triangular."),
    ] = "tricube"
    side: Annotated[
        Literal["both", "past"], option("WHICH", "both (default), or past to see no later row.")
    ] = "both"
    robust: options.Robust = False
    weights: options.Weights = None
    by: options.By = None
    normalize: Annotated[
        bool,
        flag("--normalize/--no-normalize", "Put several predictors on one scale, as by default."),
    ] = True
    at: options.At = None
    slope: Annotated[bool, flag("--slope", "Add the local slope.", panel="Output")] = False
    derivative: Annotated[
        int | None, option("N", "Add the derivative of this order.", panel="Output")
    ] = None

    def __post_init__(self) -> None:
        output.check_targets(self.output, self.plot, self.save, inputs=[self.file])
        if self.at_weight and self.interval != "prediction":
            raise InputError("--at-weight describes a new row; add --interval prediction")

    def settings(self) -> dict[str, Any]:
        """The library's arguments."""
        names = "window", "degree", "kernel", "side", "robust", "normalize"
        settings = {name: getattr(self, name) for name in names}
        if self.span is not None:
            settings["span"] = number_or_auto(self.span, "--span", float)
        if self.radius is not None:
            settings["radius"] = number_or_duration(self.radius, "--radius")
        return settings


class _Smoothed(NamedTuple):
    """What one call of `loess_many` gave: smooths of the y columns `names`, or of one's groups."""

    smooths: Any
    names: list[str]


class _Member(NamedTuple):
    """Where one smooth is: in which call, and at which `key` and `place` among that call's."""

    call: int
    key: Any
    place: int


def smooth(request: SmoothOptions, dialect: Dialect) -> None:
    """Find the trend of y against x by local polynomials (LOESS), with its standard errors.

    Writes the input's columns, then fitted, stderr, lower and upper.
    Give a column by its name, or by its position from 1.
    """
    settings = request.settings()
    with open_table(request.file, [*request.x, *request.y, *(request.by or [])], dialect) as table:
        variables = Variables(table, request.x, request.y, request.by, request.weights)
        if request.radius and isinstance(parser := variables.parsers[variables.x[0]], NumberParser):
            parser.keeps_durations = True  # whose ticks tell exactly which rows are within it
        has_series = variables.has_series
        if request.save and request.by and has_series:
            raise InputError("--save holds groups or series, not both; give one -y")
        with preloading("loess_many"):
            rows = stacked(variables.batches(not request.at, request.robust))
    points = variables.points(request.at, "--at") if request.at else None
    with progress.working("Smoothing"), _IN_OPTIONS:
        calls = _smoothed(variables, rows, settings)
        members = _members(calls, variables, rows)
        if request.span == "auto":
            _note_spans(_each_smooth(calls, members))
        results = [_results(call.smooths, points, request) for call in calls]
        if request.plot:
            output.write_plot(
                lambda: _figure(_each_smooth(calls, members), variables, request), request.plot
            )
    if points is None:
        given, curves = variables.shown(rows), _at_rows(calls, results, has_series)
    else:
        first = next(iter(members.values()))
        origins = calls[first.call].smooths[first.key].predictors.origins
        note_extrapolation(points, origins, _shared_ranges(variables, rows, origins))
        given, curves = _at_points(points, members, variables.label_names, results)
    if request.save:
        smooths = calls[0].smooths
        (smooths if variables.label_names else smooths[members[()].key]).save(request.save)
    result = beside(given, output.with_nulls(curves))
    used = [variables.names[key] for key in variables.parsers] + ["series"]
    essential = [*curves.columns, *(name for name in used if name in result)]
    if not table.is_typed:
        result = output.with_types(result, request.output)
    output.write_table([result], request.output, essential)


def _smoothed(
    variables: Variables, rows: pl.DataFrame, settings: dict[str, Any]
) -> list[_Smoothed]:
    """One call for all the series, or with --by one for each."""
    arguments = variables.arguments(rows) | settings
    y = pl.DataFrame(arguments.pop("y"))
    by = variables.named(rows, variables.by) if variables.by else None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", NoFitWarning)  # `_members` names them all
        return [
            _Smoothed(nf.loess_many(y=y[names], by=by, nan_policy="omit", **arguments), names)
            for names in ([y.columns] if by is None else [[name] for name in y.columns])
        ]


def _members(
    calls: list[_Smoothed], variables: Variables, rows: pl.DataFrame
) -> dict[Group, _Member]:
    """Where to find the smooth of each group that has one, in the file's order."""
    from nearfit.core.inputs.factorize import encode  # not before `preloading`, as it loads Numba

    keys, every = list(calls[0].smooths), {}
    if variables.by:
        _, first_rows = np.unique(encode(rows[variables.by])[1], return_index=True)
        labels = rows[variables.by][first_rows].rows()
        for place in first_rows.argsort().tolist():
            for i, call in enumerate(calls):
                group = (*labels[place], *call.names * (len(calls) > 1))
                every[group] = _Member(i, keys[place], place)
    else:
        every = {(key,) * (len(keys) > 1): _Member(0, key, i) for i, key in enumerate(keys)}
    failed = [call.smooths.failed for call in calls]
    reasons = {group: failed[each.call].get(each.key) for group, each in every.items()}
    note_failures({group: why for group, why in reasons.items() if why}, len(every), "smooth")
    return {group: each for group, each in every.items() if not reasons[group]}


def _each_smooth(calls: list[_Smoothed], members: dict[Group, _Member]) -> dict[str, Any]:
    return {group_name(group): calls[i].smooths[key] for group, (i, key, _) in members.items()}


def _note_spans(smooths: dict[str, Any]) -> None:
    spans = [f"{each.span:.3g}" + f" for {name!r}" * bool(name) for name, each in smooths.items()]
    console.note(f"chose the span {console.listed(spans, 10)}")


def _results(
    smooths: Any, points: pl.DataFrame | None, request: SmoothOptions
) -> dict[str, Floats]:
    """The columns of the output, in the shapes that the library gives them."""
    with naming_new_rows():
        ends = smooths.interval(points, request.level, request.interval, **request.new_rows())
    if (smooths.df == 0).any():
        console.note(NO_ERRORS)
    fitted = smooths.fitted if points is None else smooths(points)
    results = {"fitted": fitted, "stderr": smooths.stderr_at(points), **ends._asdict()}
    for name, order in ("slope", request.slope or None), ("derivative", request.derivative):
        if order is None:
            continue
        values = smooths.derivative(points, int(order))
        if values.ndim == fitted.ndim:
            results[name] = values
        else:
            labels = next(smooths.items())[1].predictors.labels
            results |= {f"{name}_{label}": values[..., i] for i, label in enumerate(labels)}
    return results


def _at_rows(
    calls: list[_Smoothed], results: list[dict[str, Floats]], has_series: bool
) -> pl.DataFrame:
    """The results for each row. With several y, each heading ends in the name of its y."""
    columns = [
        (heading + f"_{name}" * has_series, values.reshape(len(values), -1)[:, i])
        for call, own in zip(calls, results, strict=True)
        for i, name in enumerate(call.names)
        for heading, values in own.items()
    ]
    headings, arrays = zip(*columns, strict=True)
    return pl.DataFrame(dict(zip(distinct(list(headings)), arrays, strict=True)))


def _at_points(
    points: pl.DataFrame,
    members: dict[Group, _Member],
    headings: list[str],
    results: list[dict[str, Floats]],
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The labels and points, and the results there: one group under another."""
    calls, _, places = map(list, zip(*members.values(), strict=True))
    curves = {
        name: np.array([own[name] for own in results])[calls, places].ravel() for name in results[0]
    }
    groups, rows = np.divmod(np.arange(len(members) * points.height), points.height)
    given = points[rows]
    if headings:
        given = beside(pl.DataFrame(list(members), distinct(headings), orient="row")[groups], given)
    return given, pl.DataFrame(curves)


def _shared_ranges(variables: Variables, rows: pl.DataFrame, origins: Any) -> list[list[Floats]]:
    """For each predictor, the range that lies within that of every group."""
    grouped = rows[variables.x].group_by(rows[variables.by].to_struct("") if variables.by else 0)
    lows, highs = grouped.min()[variables.x].max(), grouped.max()[variables.x].min()
    return [
        [to_floats(ends[key].to_numpy(), origin) for ends in (lows, highs)]
        for key, origin in zip(variables.x, origins, strict=True)
    ]


def _figure(smooths: dict[str, Any], variables: Variables, request: SmoothOptions) -> Any:
    from nearfit.plot.smooths import plot_each_smooth
    from nearfit.plot.style import add_units
    from nearfit.plot.subject import Shading

    with naming_new_rows():
        figure = plot_each_smooth(
            smooths, Shading(request.level, request.interval, **request.new_rows())
        )
    return add_units(figure, variables.units)
