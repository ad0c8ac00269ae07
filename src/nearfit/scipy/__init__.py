"""SciPy's `KDTree`, with its signatures and conventions, searching through an `Index`."""

from nearfit.scipy.kdtree import KDTree, cKDTree

__all__ = ["KDTree", "cKDTree"]
