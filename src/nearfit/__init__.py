"""Exact nearest neighbours, polynomial least squares and LOESS."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from nearfit.core import thread_limit as _thread_limit  # noqa: F401 (registers with threadpoolctl)

__version__ = "0.1.0"

if TYPE_CHECKING:
    from nearfit import metrics as metrics
    from nearfit.core.errors import InputError as InputError
    from nearfit.core.errors import NoUniqueFit as NoUniqueFit
    from nearfit.core.stats.intervals import Interval as Interval
    from nearfit.core.tables.summary import Summary as Summary
    from nearfit.frames.join import join as join
    from nearfit.neighbours.collector.results import Hits as Hits
    from nearfit.neighbours.collector.results import Neighbours as Neighbours
    from nearfit.neighbours.functions import distances as distances
    from nearfit.neighbours.functions import nearest as nearest
    from nearfit.neighbours.index import Index as Index
    from nearfit.neighbours.metrics.user.metric import Metric as Metric
    from nearfit.polynomial.fit import fit as fit
    from nearfit.polynomial.grouped.fit_many import fit_many as fit_many
    from nearfit.polynomial.results.comparison import Comparison as Comparison
    from nearfit.polynomial.results.curve import Curve as Curve
    from nearfit.polynomial.results.diagnosis import Diagnosis as Diagnosis
    from nearfit.polynomial.results.diagnosis import LackOfFit as LackOfFit
    from nearfit.polynomial.results.fit import Fit as Fit
    from nearfit.polynomial.results.fits import Fits as Fits
    from nearfit.polynomial.selection.compare import compare_degrees as compare_degrees
    from nearfit.polynomial.streaming.accumulator import Accumulator as Accumulator
    from nearfit.saved import load as load
    from nearfit.smoothing.loess import loess as loess
    from nearfit.smoothing.many.loess_many import loess_many as loess_many
    from nearfit.smoothing.many.smooths import Smooths as Smooths
    from nearfit.smoothing.result import Smooth as Smooth
    from nearfit.smoothing.rows import PredictorInfo as PredictorInfo

# Each name loads its module on first use, so that a script pays only for the job it runs.
_HOMES = {
    "Index": "neighbours.index",
    "Metric": "neighbours.metrics.user.metric",
    "Neighbours": "neighbours.collector.results",
    "Hits": "neighbours.collector.results",
    "nearest": "neighbours.functions",
    "distances": "neighbours.functions",
    "fit": "polynomial.fit",
    "Fit": "polynomial.results.fit",
    "compare_degrees": "polynomial.selection.compare",
    "fit_many": "polynomial.grouped.fit_many",
    "Fits": "polynomial.results.fits",
    "Accumulator": "polynomial.streaming.accumulator",
    "Curve": "polynomial.results.curve",
    "Comparison": "polynomial.results.comparison",
    "Diagnosis": "polynomial.results.diagnosis",
    "LackOfFit": "polynomial.results.diagnosis",
    "Summary": "core.tables.summary",
    "Interval": "core.stats.intervals",
    "loess": "smoothing.loess",
    "Smooth": "smoothing.result",
    "loess_many": "smoothing.many.loess_many",
    "Smooths": "smoothing.many.smooths",
    "PredictorInfo": "smoothing.rows",
    "join": "frames.join",
    "load": "saved",
    "InputError": "core.errors",
    "NoUniqueFit": "core.errors",
}
__all__ = [*_HOMES, "metrics"]


def __getattr__(name: str) -> Any:
    if name == "metrics":
        return import_module("nearfit.metrics")
    if name not in _HOMES:
        raise AttributeError(f"module 'nearfit' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"nearfit.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
