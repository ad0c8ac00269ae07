"""The keywords that restrict a search. Every kind of query takes them from here."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any, Literal, NamedTuple, Self, TypedDict

from numpy.typing import ArrayLike

from nearfit.core.errors import InputError, Name
from nearfit.core.inputs.labelled import pandas_index, refuse_different_indexes
from nearfit.neighbours.conditions.shapes import Shape, for_rows

Direction = Literal["nearest", "backward", "forward"]
LimitName = Literal["max_distance", "radius"]
Limit = ArrayLike | timedelta | Sequence[timedelta]
"""One largest distance, or one for each query."""


class Conditions(TypedDict, total=False):
    """`Index.nearest` documents these."""

    mask: Any
    by: Any
    query_by: Any
    valid: Any
    at: Any
    groups: Any
    query_groups: Any
    direction: Direction


_NAMES = frozenset(Conditions.__annotations__)
OF_POINTS = "mask", "by", "valid[0]", "valid[1]", "groups"
"""The names in `Restrictions.given` that have a value for each point."""
OF_QUERIES = "max_distance", "radius", "query_by", "at", "query_groups"
"""Those that have one for each query, or one for all."""


def are_unset(conditions: Mapping[str, Any]) -> bool:
    """Whether all of these are known conditions, and None."""
    for value in conditions.values():
        if value is not None:
            return False
    return _NAMES.issuperset(conditions)


class Restrictions(NamedTuple):
    """The limit and conditions of one call. Their names are checked, but not yet their values."""

    limit_name: LimitName
    given: dict[str, Any]  # those that are not None, with `valid` split into its two ends
    has_queries: bool  # or else each point is a query
    shape: Shape | None = None  # of the queries, unless they lie along one axis: () for one query

    @classmethod
    def of(
        cls, limit_name: LimitName, limit: Any, conditions: Mapping[str, Any], has_queries: bool
    ) -> Self:
        if not _NAMES.issuperset(conditions):
            name, known = min(conditions.keys() - _NAMES), ", ".join(Conditions.__annotations__)
            raise TypeError(f"unexpected keyword argument {name!r}; the conditions are {known}")
        given = {name: value for name, value in conditions.items() if value is not None}
        for name, partner in (("by", "query_by"), ("groups", "query_groups")):
            own, theirs = name in given, partner in given
            if own != theirs and (has_queries or theirs):
                raise _unpaired(name, " labels the points and ", partner, " the queries")
        if ("valid" in given) != ("at" in given):
            raise _unpaired("valid", " says when points are open and ", "at", " when queries ask")
        if "valid" in given:
            given["valid[0]"], given["valid[1]"] = _two_ends(given.pop("valid"))
        if limit is not None or limit_name == "radius":
            given[limit_name] = limit
        return cls(limit_name, given, has_queries)

    def for_shape(self, shape: Shape | None) -> Self:
        """These restrictions for the rows that `as_rows` made of queries of this shape."""
        if shape is None:
            return self
        names = self.given.keys() & set(OF_QUERIES)
        rows = {name: for_rows(self.given[name], shape, name) for name in names}
        return self._replace(given=self.given | rows, shape=shape)

    def refuse_misaligned(self, point_labels: Any, queries: Any) -> None:
        """Refuse values whose pandas index is not that of the points, or of the queries."""
        if not self.given:
            return
        indexes = {name: pandas_index(value) for name, value in self.given.items()}
        if all(index is None for index in indexes.values()):
            return
        by_point = {"points": point_labels} | {name: indexes.get(name) for name in OF_POINTS}
        by_query = {name: indexes.get(name) for name in OF_QUERIES}
        if queries is None:
            refuse_different_indexes(by_point | by_query)
        else:
            refuse_different_indexes(by_point)
            refuse_different_indexes({"queries": pandas_index(queries)} | by_query)


def as_keywords(given: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords that `Restrictions.given` came from."""
    keywords = dict(given)
    if "valid[0]" in keywords:
        keywords["valid"] = keywords.pop("valid[0]"), keywords.pop("valid[1]")
    return keywords


def _two_ends(valid: Any) -> tuple[Any, Any]:
    if not isinstance(valid, tuple | list) or len(valid) != 2:
        raise InputError(
            Name("valid"), " must be a pair (starts, stops), each with a time for every point"
        )
    return valid[0], valid[1]


def _unpaired(first: str, does: str, second: str, and_does: str) -> InputError:
    names = Name(first, f"{first}="), Name(second, f"{second}=")
    return InputError(names[0], does, names[1], and_does, "; pass both")
