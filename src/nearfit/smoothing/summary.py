"""A smooth's options and statistics as text."""

from typing import TYPE_CHECKING

import numpy as np

from nearfit.core.tables.summary import Summary, lay_out
from nearfit.core.text import counted

if TYPE_CHECKING:
    from nearfit.smoothing.result import Smooth


def summarise(smooth: "Smooth") -> Summary:
    kind = "robust " * smooth.robust + "weighted " * (smooth.weights is not None) + "smooth"
    variables = f"{smooth.y_name or 'y'} against {', '.join(smooth.predictors.labels)}"
    title = f"{kind.capitalize()} of {variables}, on {counted(smooth.n, 'row')}"
    statistics = {
        "residual sd": smooth.residual_sd,
        "degrees of freedom": smooth.df,
        "equivalent parameters": smooth.enp,
        "trace of the hat matrix": smooth.trace,
        "AICc": smooth.aicc,
        "largest residual": np.fmax.reduce(np.abs(smooth.residuals)),
    }
    counts = {
        "left out for a missing value": len(smooth.kept) - smooth.n,
        "got no weight": int((smooth.robustness_weights == 0).sum()),
    }
    return lay_out(
        [title, smooth._settings],
        [["statistic", "value"], *([name, f"{value:.6g}"] for name, value in statistics.items())],
        [f"{counted(count, 'row')} {what}" for what, count in counts.items() if count],
    )
