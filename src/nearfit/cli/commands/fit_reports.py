"""What `nearfit fit` says of its fits: a table, text, or a JSON document."""

import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from nearfit.cli.commands.fitting import FittedFile
from nearfit.cli.commands.values import typed_points
from nearfit.cli.commands.variables import (
    NO_ERRORS,
    Group,
    beside,
    group_name,
    naming_new_rows,
    note_extrapolation,
)
from nearfit.cli.io import output
from nearfit.cli.terminal import console
from nearfit.core.arrays import Array
from nearfit.core.errors import InputError

if TYPE_CHECKING:
    from nearfit.cli.commands.fit import FitOptions
    from nearfit.polynomial.results.diagnosis import ResidualTests

Tabulator = Callable[[Any], pl.DataFrame]
"""Makes a table from one fit."""

_COMMENTS = {"python": "# {}", "c": "// {}", "latex": "% {}", "excel": "{}", "text": "{}"}


def report(result: FittedFile, request: "FitOptions") -> Any:
    """The result that the options tabulate for, as `output.write` takes it."""
    is_for_a_person = output.is_terminal(request.output) or output.suffix(request.output) == ".txt"
    if request.compare:
        columns = result.model.columns()
        if request.json:
            return {"best": result.model.best, **columns}
        if is_for_a_person:
            return str(result.model)
        console.note(f"degree {result.model.best} is best by leave-one-out error")
        return pl.DataFrame(columns)
    tabulators = _tabulators(result, request)
    if request.json:
        return _document(result, tabulators, request)
    if request.export:
        return _formulas(result.fits, request.export, request.dtype)
    if not tabulators and not result.variables.label_names and is_for_a_person:
        return _summary(result, request)
    note_context(result, request)
    if not tabulators and result.variables.label_names and not request.summary:
        return _row_for_each_group(result)
    tabulate = next(iter(tabulators.values()), lambda fit: _coefficients(fit, request))
    return _labelled(
        {group: tabulate(fit) for group, fit in result.fits.items()}, result.variables.label_names
    )


def _labelled(tables: dict[Group, pl.DataFrame], names: Sequence[str]) -> pl.DataFrame:
    """Each group's table, one under another, after the group's labels."""
    labels = [group for group, table in tables.items() for _ in range(table.height)]
    whole = pl.concat(tables.values(), how="diagonal_relaxed")
    if not names:
        return whole
    columns = {name: [group[place] for group in labels] for place, name in enumerate(names)}
    # Polars 2.0 takes NumPy's times only as an array.
    arrays = {
        name: np.array(own)
        for name, own in columns.items()
        if own and isinstance(own[0], np.datetime64 | np.timedelta64)
    }
    return beside(pl.DataFrame(columns | arrays), whole)


def _summary(result: FittedFile, request: "FitOptions") -> str:
    from nearfit.polynomial.results.summary import summarise

    lines = []
    if result.is_sampled and result.again and not request.summary:
        console.note("add --summary to read the file again for its diagnosis")
    else:
        lines = [line for tests in _diagnoses(result).values() for line in tests.lines()]
    return str(summarise(result.model, request.level, lines))


def _diagnoses(result: FittedFile) -> dict[Group, "ResidualTests"]:
    """The tests of each group's residuals. A file that was streamed is read again."""
    from nearfit.polynomial.results.diagnosis import ResidualTests

    if not result.is_sampled:
        return {
            group: ResidualTests.of_chunks(result.fits[group], [rows])
            for group, rows in result.variables.series(result.rows)
            if group in result.fits
        }
    if result.again and not result.variables.label_names:
        return {(): ResidualTests.of_chunks(result.model, result.again())}
    what = "groups" if result.again else "a pipe"
    console.note(f"there is no diagnosis of {what} with too many rows to hold")
    return {}


def note_context(result: FittedFile, request: "FitOptions") -> None:
    """Add notes on what the output table cannot show: dates' origins, and the fit's quality."""
    model = result.model
    for axis, origin in enumerate(_origins(model)):
        if isinstance(origin, np.datetime64):
            date = model._predictors.as_text(origin, axis)
            console.note(f"{model.x_names[axis]!r} counts in days from {date}")
    if not result.variables.label_names:
        figures = f"residual sd {model.residual_sd:.6g}, R² {model.r2:.6g}"
        outliers = f", {model.outliers:,} given no weight" if model.outliers else ""
        told = "; ".join(map(console.in_options, model.notes)) or figures
        console.note(
            f"degree {model.degree} on {console.counted(model.n, 'row')}{outliers}: {told}"
        )
        for tests in _diagnoses(result).values() if request.summary else ():
            for line in tests.lines():
                console.note(console.in_options(line.removeprefix("Note: ")))


def _origins(fit: Any) -> tuple[Any, ...]:
    return tuple(fit._predictors.origins)


def _coefficients(fit: Any, request: "FitOptions") -> pl.DataFrame:
    columns = {"term": fit.term_names, "coef": fit.coef, "stderr": fit.stderr}
    return pl.DataFrame(columns | (_tests(fit, request.level) if request.summary else {}))


def _tests(fit: Any, level: float) -> dict[str, Any]:
    lower, upper = fit.coef_interval(level) if np.isfinite(fit.stderr).all() else [fit.tvalues] * 2
    return {"t": fit.tvalues, "p": fit.pvalues, "lower": lower, "upper": upper}


def _row_for_each_group(result: FittedFile) -> pl.DataFrame:
    places = result.in_order((label, place) for place, label in enumerate(result.model))
    table: pl.DataFrame = result.model.table("polars")
    return table[list(places.values())]


def _tabulators(result: FittedFile, request: "FitOptions") -> dict[str, Tabulator]:
    """A function for each result that the options ask for, by the result's name in JSON."""
    variables, tabulators = result.variables, dict[str, Tabulator]()
    if request.at:
        points = variables.points(request.at, "--at")
        tabulators["at"] = lambda fit: _values(fit, points, request)
    if request.solve:
        levels = typed_points(request.solve, "--solve")[0]
        tabulators["solve"] = lambda fit: _solutions(fit, levels)
    if request.inverse:
        readings = typed_points(request.inverse, "--inverse")[0]
        tabulators["inverse"] = lambda fit: _back_calculated(fit, readings, request)
    if request.roots:
        tabulators["roots"] = lambda fit: x_column("root", fit.roots()).to_frame()
    if request.integral:
        ends = variables.points([request.integral], "--integral").to_series()
        if len(ends) != 2 or len(variables.x) > 1:
            raise InputError("--integral takes the two ends of one predictor, as in 0,10")
        limits = pl.DataFrame({"from": ends[:1], "to": ends[1:]})
        tabulators["integral"] = lambda fit: limits.with_columns(integral=fit.integral(*ends))
    return tabulators


def _values(fit: Any, points: pl.DataFrame, request: "FitOptions") -> pl.DataFrame:
    note_extrapolation(points, _origins(fit), fit.domain)
    lower = upper = stderr = fit.stderr_at(points)
    if np.isfinite(stderr).all():
        with naming_new_rows():
            lower, upper = fit.interval(
                points, request.level, request.interval, **request.new_rows()
            )
    elif not fit.df:  # a collapsed robust scale gives its own reason
        console.note(NO_ERRORS)
    table = pl.DataFrame({"fitted": fit(points), "stderr": stderr, "lower": lower, "upper": upper})
    for name in fit.x_names if request.derivative else ():
        heading = "derivative" if len(fit.x_names) == 1 else f"derivative_{name}"
        derivative = fit.derivative(request.derivative, name)
        table = table.with_columns(pl.Series(heading, derivative(points)))
    return beside(points, table)


def x_column(name: str, x: Array) -> pl.Series:
    """Values of x as a column. The library gives times with a zone as objects."""
    is_zoned = x.dtype == object
    return pl.Series(name, x.tolist(), pl.Datetime("us", "UTC")) if is_zoned else pl.Series(name, x)


def _back_calculated(fit: Any, readings: pl.Series, request: "FitOptions") -> pl.DataFrame:
    from nearfit.polynomial.results.calibration import back_calculated

    y = readings.to_numpy()
    within = x_column("x", fit.inverse(y, outside="nan"))  # refuses a y that has several x
    x = x_column("x", back_calculated(fit, y))
    if _gaps(x):
        console.note("x is empty where the curve turns before it reaches y")
    if _gaps(within) > _gaps(x):
        console.note("--inverse reaches outside the calibrated range")
    if not np.isfinite(fit.stderr).all():
        return pl.DataFrame({"y": y, "x": x, "lower": x.clear(len(x)), "upper": x.clear(len(x))})
    replicates = 1 if request.replicates is None else request.replicates
    with naming_new_rows():
        lower, upper = fit.inverse_interval(y, request.level, replicates, **request.new_rows())
    return pl.DataFrame([pl.Series("y", y), x, x_column("lower", lower), x_column("upper", upper)])


def _gaps(x: pl.Series) -> int:
    return (x.fill_nan(None) if x.dtype.is_float() else x).null_count()


def _solutions(fit: Any, levels: pl.Series) -> pl.DataFrame:
    """A row for each x that gives each level, or one with no x if there is none."""
    found = [x_column("x", fit.solve(level)) for level in levels]
    if not all(map(len, found)):
        console.note("x is empty where the curve does not reach y within the data's range")
    tables = [
        (x if len(x) else x.clear(1)).to_frame().select(y=pl.lit(level), x="x")
        for level, x in zip(levels, found, strict=True)
    ]
    return pl.concat(tables)


def _formulas(fits: dict[Group, Any], form: str, dtype: str) -> str:
    if list(fits) == [()]:
        return str(fits[()].export(form, dtype=dtype))
    # By label, so that a program's calls still mean the same groups after the file is re-sorted.
    by_label = sorted(fits, key=lambda group: list(map(_natural_key, group)))
    numbers = {group: number for number, group in enumerate(by_label, 1)}
    # Quoting keeps a label text: it can neither end the comment nor start a spreadsheet formula.
    return "\n".join(
        f"{_COMMENTS[form].format(ascii(group_name(group)))}\n"
        + fit.export(form, name=f"f{numbers[group]}", dtype=dtype)
        for group, fit in fits.items()
    )


def _natural_key(label: Any) -> Any:
    """Sorts text as people would, with plot 2 before plot 10."""
    if not isinstance(label, str):
        return label
    if re.fullmatch(r"-?\d+(\.\d+)?", label):
        return ["", float(label), ""]
    parts = re.split(r"(\d{1,15})", label)
    return [float(part) if place % 2 else part for place, part in enumerate(parts)]


def _document(result: FittedFile, tabulators: dict[str, Tabulator], request: "FitOptions") -> Any:
    diagnoses = _diagnoses(result) if request.summary else {}

    def describe(group: Group, fit: Any) -> dict[str, Any]:
        names = "degree", "n", "coef", "stderr", "residual_sd", "r2", "rms", "df", "cov"
        record = {name: getattr(fit, name) for name in names}
        record |= {"x": fit.x_names, "y": fit.y_name, "terms": fit.term_names}
        try:
            record["formula"] = fit.export("text")
        except InputError:  # there is none in float64, which the short form says
            record["formula"] = str(fit)
        if any(origin is not None for origin in _origins(fit)):
            record |= {"origin": fit.origin, "unit": "day"}
        usual = {"outliers": None, "ridge": 0, "errors": "equal", "lags": None}
        record |= {name: getattr(fit, name) for name in usual if getattr(fit, name) != usual[name]}
        if len(fit.through):
            record["through"] = fit.through
        if fit.notes:
            record["notes"] = list(map(console.in_options, fit.notes))
        if request.summary:
            record |= _tests(fit, request.level)
        if tests := diagnoses.get(group):
            record["durbin_watson"] = tests.durbin_watson
            record["lack_of_fit"] = tests.lack_of_fit._asdict()
        if request.export:
            record["export"] = fit.export(request.export, dtype=request.dtype)
        return record | {name: tabulate(fit).to_dicts() for name, tabulate in tabulators.items()}

    if not result.variables.label_names:
        return describe((), result.model)
    records = {group: describe(group, fit) for group, fit in result.fits.items()}
    records |= {group: {"error": console.in_options(why)} for group, why in result.failures.items()}
    return [
        {"group": group if len(group) > 1 else group[0], **records[group]}
        for group in result.in_order(records.items())
    ]
