"""Choosing a search method, by a rough model of what each would cost."""

from importlib import import_module

from nearfit.core.arrays import Array
from nearfit.neighbours.formulas import SHORT, add_size, add_square, keep_largest, packed
from nearfit.neighbours.searcher import Searcher
from nearfit.neighbours.space import Space

METHODS = ("auto", "tree", "filter", "scan")

_HOMES = {
    "Scan": "scan",
    "BitScan": "scan",
    "Tree": "tree",
    "VantageTree": "vantage",
    "Filter": "filter",
    "Grid": "grid",
    "Shelves": "text",
}
_MOST_FILTERED_COLUMNS = 100_000  # beyond this, a sum of products of bytes could overflow 32 bits


def searcher_class(name: str) -> type[Searcher]:
    kind: type[Searcher] = getattr(import_module(f"nearfit.neighbours.{_HOMES[name]}"), name)
    return kind


def candidates(space: Space, size: int) -> dict[str, str]:
    """By method, the searcher that serves `space` in `size` dimensions."""
    found = {"scan": "BitScan" if space.distance is packed else "Scan"}
    is_euclidean = space.norm is add_square and space.box is None and not space.is_loose
    if space.norm is not None and (size <= SHORT or is_euclidean):
        found["tree"] = "Tree"
    elif space.obeys_triangle:
        found["tree"] = "VantageTree"
    if space.name == "levenshtein":
        found["filter"] = "Shelves"
    elif (is_euclidean or space.name == "inner_product") and size <= _MOST_FILTERED_COLUMNS:
        found["filter"] = "Filter"
    elif space.norm in (add_size, keep_largest) and space.box is None and size <= _MOST_FILTERED_COLUMNS:
        found["filter"] = "Grid"
    return found


def choose(space: Space, points: Array, method: str, queries: float, k: int, threads: int) -> type[Searcher]:
    """The searcher for `method`, or the one that will answer this many queries soonest."""
    found = candidates(space, points.shape[1])
    if method not in (*found, "auto"):
        raise ValueError(
            f"method={method!r} cannot serve {space.name}; use {', '.join(map(repr, found))} or 'auto'"
        )
    if not len(points):
        method = "scan"
    elif method == "auto":
        method = (
            "scan"
            if len(points) * queries < 2e4 or queries < 8
            else "tree"
            if points.shape[1] < 11 and found.get("tree") == "Tree"
            else "filter"
            if "filter" in found
            else "scan"
        )
    return searcher_class(found[method])
