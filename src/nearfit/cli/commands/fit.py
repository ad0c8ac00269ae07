"""`nearfit fit`: the least-squares polynomial."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any, Literal

import polars as pl

from nearfit.cli.commands import fit_reports, fit_rows, options
from nearfit.cli.commands.fitting import FitInput, FittedFile, fit_file
from nearfit.cli.commands.values import number_or_auto
from nearfit.cli.commands.variables import Variables, group_name, naming_new_rows
from nearfit.cli.io import output
from nearfit.cli.io.dialect import Dialect
from nearfit.cli.terminal import console, progress
from nearfit.cli.terminal.help import flag, option
from nearfit.core.errors import InputError

EXAMPLES = (
    "fit calibration.csv -x volts -y kelvin --degree 3 --plot fit.png",
    "fit calibration.csv -x volts -y kelvin --max-error 0.05 --export c",
    "fit standards.csv -x amount -y area --degree 1 --inverse 15,90",
    "fit standards.csv -x amount -y area --degree 1 --residuals -o checked.xlsx",
    "fit sales.xlsx -x date -y revenue --degree 1 --by shop --at 2030-01-01",
    "fit climate.csv -x month -y anomaly --degree 1 --errors autocorrelated",
    "fit survey.parquet -x east,north -y depth --degree auto --json",
    "fit train.csv -x 1 -y 2 --compare --test held_out.csv",
)


@dataclass
class FitOptions(options.CurveOutput):
    """The command's options."""

    file: options.File
    x: options.X
    y: Annotated[list[str], option("COLS", "The response, or several to fit each.", "-y")]
    degree: Annotated[
        str | None,
        option("N|auto", "The degree; auto goes by leave-one-out error.", "--degree", "-d"),
    ] = None
    max_error: Annotated[
        float | None, option("E", "Take the lowest degree with no residual above this.")
    ] = None
    max_degree: Annotated[int | None, option("N", "Where a search for the degree ends: 20.")] = None
    terms: Annotated[
        str | None, option("POWERS", "Only these, as 0,2 or, for two predictors, 0:0,1:1.")
    ] = None
    intercept: Annotated[
        bool, flag("--intercept/--no-intercept", "Fit a constant term, as by default.")
    ] = True
    weights: options.Weights = None
    sigma: Annotated[str | None, option("COL", "Each y's known standard deviation.")] = None
    robust: options.Robust = False
    ridge: Annotated[
        float, option("L", "Shrink the coefficients: add L times their squares to the error.")
    ] = 0.0
    through: Annotated[
        list[str] | None, option("X,Y", "Pass through this point; repeat it for more.")
    ] = None
    errors: Annotated[
        Literal["equal", "unequal", "autocorrelated"],
        option("KIND", "The noise: equal, unequal (HC3) or autocorrelated (Newey-West)."),
    ] = "equal"
    lags: Annotated[
        int | None, option("N", "Rows over which noise is autocorrelated; by default chosen.")
    ] = None
    by: options.By = None
    at: options.At = None
    at_sigma: Annotated[
        str | None, option("S,...", "With --sigma: that of a new row.", panel="Output")
    ] = None
    derivative: Annotated[
        int, option("N", "Add the derivative of this order to --at.", panel="Output")
    ] = 0
    solve: Annotated[
        list[str] | None,
        option("Y,...", "Find the x in the data's range for each y.", panel="Output"),
    ] = None
    inverse: Annotated[
        list[str] | None,
        option("Y,...", "Back-calculate x, with its interval, from readings.", panel="Output"),
    ] = None
    replicates: Annotated[
        int | None, option("N", "How many readings each of those is the mean of.", panel="Output")
    ] = None
    roots: Annotated[bool, flag("--roots", "Find all real roots.", panel="Output")] = False
    integral: Annotated[
        str | None, option("A,B", "Integrate the curve from A to B.", panel="Output")
    ] = None
    export: Annotated[
        Literal["python", "c", "excel", "latex", "text"] | None,
        option("FORM", "Write the formula as python, c, excel, latex or text.", panel="Output"),
    ] = None
    dtype: Annotated[
        Literal["float64", "float32"],
        option("TYPE", "What exported C computes in: float64 or float32.", panel="Output"),
    ] = "float64"
    compare: Annotated[
        bool, flag("--compare", "List the errors of each degree.", panel="Output")
    ] = False
    test: Annotated[
        str | None, option("FILE", "Compare degrees on these other rows too.", panel="Output")
    ] = None
    summary: Annotated[
        bool, flag("--summary", "Add t, p, intervals and the diagnosis.", panel="Output")
    ] = False
    residuals: Annotated[
        bool, flag("--residuals", "Write each row with its residual and more.", panel="Output")
    ] = False
    json: Annotated[bool, flag("--json", "Write it all as JSON.", panel="Output")] = False

    def __post_init__(self) -> None:
        self.compare = self.compare or self.test is not None
        results = self._given("at", "solve", "inverse", "roots", "integral", "export")
        self._check_output(results)
        self._check_model(results)
        self._check_companions()

    def _check_output(self, results: list[str]) -> None:
        if self.residuals and (clash := results + self._given("json", "test", "compare")):
            raise InputError(f"--residuals writes a table of the rows; leave out {clash[0]}")
        ending = output.suffix(self.output)
        if ending in output.BINARY_SUFFIXES and (clash := self._given("json", "export")):
            raise InputError(
                f"{clash[0]} writes text, which {self.output} is not; name another file"
            )
        self.json = self.json or (ending == ".json" and not self.residuals)
        table, text = (None, self.output) if self.export or self.json else (self.output, None)
        output.check_targets(table, self.plot, text, self.save, inputs=[self.file, self.test])
        if len(results) > 1 and not self.json:
            raise InputError(f"{results[0]} and {results[1]} give two results; add --json for both")

    def _check_model(self, results: list[str]) -> None:
        model = self._given("degree", "max_error", "terms")
        if self.compare and (clash := model + results + self._given("robust", "save")):
            raise InputError(
                f"--compare tries each degree up to --max-degree; leave out {clash[0]}"
            )
        if self.compare and self.errors != "equal":
            raise InputError("--compare lists no standard errors; leave out --errors")
        if len(model) > 1:
            raise InputError(f"give either {model[0]} or {model[1]}")
        if not model and not self.compare:
            raise InputError("give --degree N, --degree auto, --max-error E or --terms")

    def _check_companions(self) -> None:
        """Refuse an option that would do nothing without another."""
        if self.dtype != "float64" and self.export != "c":
            raise InputError("--dtype is for exported C; add --export c")
        if self.replicates is not None and not self.inverse:
            raise InputError("--replicates needs the readings: add --inverse Y,...")
        if self.derivative and not self.at:
            raise InputError("--derivative needs the points: add --at X,...")
        predicts = self.interval == "prediction" and (self.at or self.plot)
        if (given := self._given("at_weight", "at_sigma")) and not (predicts or self.inverse):
            raise InputError(
                f"{given[0]} describes a new row; add --at X --interval prediction, or --inverse Y"
            )

    def _given(self, *names: str) -> list[str]:
        given = (name for name in names if getattr(self, name) is not None)
        return [f"--{name.replace('_', '-')}" for name in given if getattr(self, name) is not False]

    def settings(self) -> dict[str, Any]:
        """The options that are fields of the library's `FitSpec`, unless they have its defaults."""
        from nearfit.polynomial.spec import FitSpec

        values = vars(self) | {
            "degree": self.degree and number_or_auto(self.degree, "--degree", int),
            "terms": self.terms and _powers(self.terms),
        }
        defaults = {field.name: field.default for field in fields(FitSpec)}
        given = {name: values[name] for name in defaults.keys() & values.keys()}
        # Making it checks the options before a long file is read.
        known = given | {"through": None}  # its x may be dates, which only the file can tell
        spec = FitSpec.of(known | {"degree": "auto"} if self.compare else known)
        if self.max_degree is not None and not spec.chooses_degree:
            raise InputError("--max-degree goes with --degree auto, --max-error or --compare")
        return {name: value for name, value in given.items() if value != defaults[name]}


def _powers(text: str) -> list[tuple[int, ...]]:
    try:
        return [tuple(map(int, term.split(":"))) for term in text.split(",")]
    except ValueError:
        raise InputError(f"--terms takes powers such as 0,2 or 0:0,1:1, not {text!r}") from None


def fit(request: FitOptions, dialect: Dialect) -> None:
    """Fit a polynomial by least squares, right to the last digit.

    Shows a summary on a terminal; in a pipe, writes term, coef and stderr.
    Give a column by its name, or by its position from 1.
    """
    columns = {name: getattr(request, name) for name in ("x", "y", "by", "weights", "sigma")}
    unweighted = columns | {"weights": None, "sigma": None}
    test = FitInput(request.test, dialect, unweighted) if request.test else None
    if request.interval == "prediction" and not (request.at or request.plot or request.inverse):
        console.note("--interval changes nothing without --at or --plot")
    data = FitInput(request.file, dialect, columns, request.robust, request.residuals)
    result = fit_file(data, request.settings(), request.compare, test)
    with progress.working("Fitting"):
        describe = fit_reports.note_context if request.residuals else fit_reports.report
        report = describe(result, request)
        if request.plot:
            output.write_plot(lambda: _figure(result, request), request.plot)
    is_summary = isinstance(report, str) and not (request.export or request.compare)
    has_intervals = request.at or request.plot or request.inverse or request.summary or is_summary
    if request.level != FitOptions.level and not has_intervals:
        console.note("--level changes nothing without --summary, --at, --inverse or --plot")
    if request.save:
        result.model.save(request.save)
    if request.residuals:
        return fit_rows.write_rows(data, result, request.output)
    if isinstance(report, pl.DataFrame):
        report = report.with_columns(_typed_labels(report, result.variables, request.output))
    return output.write(report, request.output)


def _typed_labels(report: pl.DataFrame, variables: Variables, path: Path | None) -> list[pl.Series]:
    """The labels of --by as they are written: text with types, and times in the file's zone."""
    labels = report[:, : len(variables.by)]
    if not variables.table.is_typed:
        return output.with_types(labels, path).get_columns()
    zones = (getattr(variables.table.kinds.dtype(key), "time_zone", None) for key in variables.by)
    pairs = zip(labels, zones, strict=False)
    return [
        each.dt.convert_time_zone(zone)
        for each, zone in pairs
        if each.dtype == pl.Datetime and zone
    ]


def _figure(result: FittedFile, request: FitOptions) -> Any:
    from nearfit.plot.fits import GivenRows, plot_comparison, plot_each_fit
    from nearfit.plot.style import add_units
    from nearfit.plot.subject import Shading

    if request.compare:
        return plot_comparison(result.model)
    if result.is_sampled:
        console.note(f"the plot shows {result.rows.height:,} evenly spaced rows")
    groups = {
        group_name(group): (result.fits[group], GivenRows(**rows))
        for group, rows in result.variables.series(result.rows)
        if group in result.fits and rows["y"].count()
    }
    with naming_new_rows():
        figure = plot_each_fit(
            groups, Shading(request.level, request.interval, **request.new_rows())
        )
    return add_units(figure, result.variables.units)
