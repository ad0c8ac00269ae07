"""Searches, fits and smooths of Dask arrays and frames, for data beyond one machine."""

from importlib.util import find_spec

if find_spec("dask") is None:
    raise ModuleNotFoundError("nearfit.dask needs Dask: pip install 'nearfit[dask]'", name="dask")

from nearfit.dask.fitting import fit, fit_many
from nearfit.dask.searching import nearest
from nearfit.dask.smoothing import LazySmooths, loess_many

__all__ = ["LazySmooths", "fit", "fit_many", "loess_many", "nearest"]
