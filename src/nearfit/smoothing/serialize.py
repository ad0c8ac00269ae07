"""A smooth as plain data: its rows and settings, and nothing that depends on the algorithms."""

import numpy as np

from nearfit.core.arrays import Floats
from nearfit.core.inputs.predictors import Predictors
from nearfit.core.inputs.samples import read_columns, read_samples
from nearfit.core.storage import State
from nearfit.smoothing.inference.span_fit import SpanFit
from nearfit.smoothing.problem import SmoothingProblem
from nearfit.smoothing.spec import MAX_SPAN, SmoothSpec
from nearfit.smoothing.ticks import samples_in_ticks


def state_of(fit: SpanFit, robustness: Floats | None) -> State:
    """The rows and settings. Without its `robustness`, a robust fit works that out anew."""
    problem, samples, spec = fit.problem, fit.problem.samples, fit.problem.spec
    robustness = problem.restore(robustness) if problem.robust and robustness is not None else None
    return {
        "x": samples.x / problem.clock.per_day if samples.times is None else samples.times,
        "y": samples.y,
        "weights": samples.weights,
        "kept": samples.kept,
        "predictors": samples.predictors.state(),
        "y_name": samples.y_name,
        **spec.state(),
        "span": fit.span,
        "robustness_weights": robustness,
    }


def fit_from_state(state: State, threads: int | None) -> SpanFit:
    """The inverse of `state_of`. All is checked as new input is, and nothing is fitted yet."""
    table = read_columns(state["x"], state["y"], state["weights"])
    table.check()
    table.predictors = Predictors.from_state(state["predictors"])
    kept = None if state["kept"] is None else np.array(state["kept"], bool)
    samples = samples_in_ticks(table)._replace(kept=kept, y_name=state["y_name"])
    span = state["span"]
    is_too_wide = isinstance(span, float) and MAX_SPAN < span < np.inf  # as 0.1.0 allowed
    spec = SmoothSpec.of({**state, "span": MAX_SPAN if is_too_wide else span, "threads": threads})
    problem = SmoothingProblem(samples, spec)
    # The "robustness" of older files may have been misled by a wild row, so it is worked out anew.
    robustness = state.get("robustness_weights")
    if robustness is not None:
        robustness = problem.arrange(read_samples(samples.y, robustness).y.copy())
    return SpanFit(problem, span if is_too_wide else spec.share, robustness)
