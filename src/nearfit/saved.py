"""Opening saved indexes, fits and smooths."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import nearfit as nf
from nearfit.core import storage
from nearfit.core.errors import InputError, Name
from nearfit.core.files import PathLike

if TYPE_CHECKING:
    from nearfit import Fit, Fits, Index, Smooth, Smooths

# Each class has `_from_state(state)`, the inverse of what its `save` writes.
_CLASSES = {
    "index": "Index",
    "fit": "Fit",
    "fits": "Fits",
    "smooth": "Smooth",
    "smooths": "Smooths",
}


def load(
    path: PathLike, metric: Callable[[Any, Any], float] | str | None = None
) -> "Index | Fit | Fits | Smooth | Smooths":
    """Open what `save` wrote, in this or any earlier release. Nothing in the file is run.

    Parameters
    ----------
    path : str or path-like
        The file. One of 1 MB or more is mapped, so that processes share it.
    metric : callable, optional
        For an index under your own function, that function again.

    Returns
    -------
    Index, Fit, Fits, Smooth or Smooths
        What was saved.

    Examples
    --------
    >>> nf.fit([0, 1, 2], [1, 3, 5], degree=1).save("line.nearfit")
    >>> nf.load("line.nearfit").coef
    array([1., 2.])
    """
    kind, state, version = storage.read(path)
    if kind not in _CLASSES:
        raise InputError(
            f"{path} holds a {kind!r}, which this nearfit does not know; upgrade it",
            argument="path",
        )
    if metric is not None and kind != "index":
        raise InputError(f"{path} holds a {kind}, which takes no ", Name("metric"))
    try:
        return _restore(kind, state, version, metric)
    except (KeyError, IndexError, TypeError) as error:
        if callable(metric):  # the function may have raised this
            raise
        raise InputError(
            f"{path} is damaged: it holds no complete {kind}", argument="path"
        ) from error


def _restore(
    kind: str, state: storage.State, version: int, metric: Any
) -> "Index | Fit | Fits | Smooth | Smooths":
    if kind == "index" and version == 1:
        from nearfit.neighbours.saving.format1 import migrate

        state = migrate(state)
    arguments = (state,) if metric is None else (state, metric)
    restored: Index | Fit | Fits | Smooth | Smooths = getattr(nf, _CLASSES[kind])._from_state(
        *arguments
    )
    return restored
