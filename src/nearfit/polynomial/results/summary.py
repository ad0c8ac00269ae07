"""A fit in words: its summary, and the notes on what is undefined."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from nearfit.core.arrays import Floats
from nearfit.core.errors import Message, Name
from nearfit.core.inputs.predictors import Predictors
from nearfit.core.tables.summary import Summary, lay_out
from nearfit.core.text import counted
from nearfit.polynomial.basis.recurrence import WEIGHT
from nearfit.polynomial.results.estimates import GIVE_AGAIN, Estimates
from nearfit.polynomial.results.inference import quantiles

if TYPE_CHECKING:
    from nearfit.polynomial.results.fit import Fit


@np.errstate(over="ignore")
def summarise(fit: "Fit", level: float, findings: Sequence[str] = ()) -> Summary:
    """What `Fit.summary` returns, with any `findings` of a diagnosis."""
    model, known_errors = fit._model, fit._estimates.schema.known_errors
    stderr = fit.stderr
    half = stderr * quantiles(fit._estimates, level)[0]
    columns = [
        fit.term_names,
        [f"{value:.10g}" for value in fit.coef],
        [f"{value:.4g}" for value in stderr],
        [f"{value:.4g}" for value in fit.tvalues],
        [f"{value:.3g}" for value in fit.pvalues],
        [f"{value:.6g}" for value in fit.coef - half],
        [f"{value:.6g}" for value in fit.coef + half],
    ]
    ends = [f"{end} {100 * level:g}%" for end in ("lower", "upper")]
    is_normal = fit._estimates.error_df[0] == np.inf
    heading = ["term", "estimate", "std. error", "z" if is_normal else "t", "p", *ends]
    rows = [
        row
        for row, fitted in zip(zip(*columns, strict=True), model.chosen[model.shown], strict=True)
        if fitted
    ]
    noise = "sqrt(chi²/df)" if known_errors else "residual sd"
    freedom = f"{fit.df:,.6g} effective degrees" if model.ridge else counted(int(fit.df), "degree")
    below = [
        f"{noise} {fit.residual_sd:.6g} on {freedom} of freedom, "
        f"RMS {fit.rms:.6g}, {'R²' if model.chosen[0] else 'uncentred R²'} {fit.r2:.8g}"
    ]
    if (error_df := fit._estimates.error_df[0]) < fit.df:
        below.append(f"With the chosen lags, t has {error_df:.3g} degrees of freedom")
    if (table := fit.comparison) is not None and fit.outliers is None:
        largest = table.max_residual[table.degree == fit.degree][0]
        below.append(f"Largest residual at the rows: {largest:.6g}")
    below += [*findings, *(f"Note: {note}." for note in fit.notes)]
    title = f"{kind_of_fit(fit._estimates)} fit of degree {fit.degree} to {counted(fit.n, 'row')}"
    if fit.outliers is not None:
        title += f", of which {fit.outliers:,} got no weight"
    return lay_out([title, *conditions(fit._estimates), str(fit)], [heading, *rows], below)


def notes_of(estimates: Estimates) -> list[str]:
    """Why any statistic of one fit is NaN."""
    if estimates.df[0] <= 0:
        return ["no degrees of freedom are left, so the noise cannot be estimated"]
    if estimates.has_collapsed[0]:
        cause = "half the rows or more lie exactly on the curve, so the robust scale is 0"
        return [Message(cause, " and the noise cannot be estimated; fit without ", Name("robust"))]
    if np.isnan(estimates.rms[0]):
        cause = "the residuals are too small beside y for one pass to resolve"
        return [Message(cause, "; ", GIVE_AGAIN)]
    if estimates.errors == "unequal" and np.isnan(estimates.unit_error[0]):
        cause = "the curve passes through some row whatever its y, so that row's noise cannot"
        return [Message(cause, " be seen; lower the degree, or fit without ", Name("errors"))]
    return ["y does not vary, so R² is undefined"] if np.isnan(estimates.r2[0]) else []


def kind_of_fit(estimates: Estimates) -> str:
    """Such as "Least-squares" or "Weighted robust"."""
    roots = estimates.solution.bounds[:, WEIGHT]  # of the weights; NaN in a group without a fit
    is_weighted = estimates.schema.known_errors or ((roots < 1) | (roots > 1)).any()
    kind = "weighted " * bool(is_weighted) + ("robust" if estimates.is_robust else "least-squares")
    return kind.capitalize()


def conditions(estimates: Estimates) -> list[str]:
    """A line for each way in which fits depart from the usual one."""
    lines = []
    if points := [_point(estimates.schema.predictors, each) for each in estimates.through]:
        lines.append(f"Constrained to pass through {', '.join(points)}")
    if estimates.ridge:
        lines.append(f"Ridge penalty {estimates.ridge:.6g}")
    if (lags := estimates.lags) is not None:
        most = "up to " * bool(np.ptp(lags)) + counted(int(lags.max()), "lag")
        lines.append(f"Standard errors allow for autocorrelated noise (Newey-West, {most})")
    elif estimates.errors == "unequal":
        lines.append("Standard errors allow for unequal noise (HC3)")
    elif estimates.schema.known_errors:
        lines.append("Standard errors come from the known sigma")
    return lines


def _point(predictors: Predictors, point: Floats) -> str:
    x = (predictors.shown(value, axis) for axis, value in enumerate(point[:-1]))
    return f"({', '.join(x)}, {point[-1]:.10g})"
