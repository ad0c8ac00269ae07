"""The columns of a joined table, and their names."""

import itertools
from collections.abc import Sequence
from typing import Any

from nearfit.frames.matching import JoinSide, Matches


def joined_columns(found: Matches, queries: JoinSide, points: JoinSide) -> dict[Any, Any]:
    """The joined table by column: arrays for `Matches`, then the series of both sides."""
    names = joined_names(queries.names, points.names)
    pairs = found._replace(
        query_row=queries.in_table(found.query_row), row=points.in_table(found.row)
    )
    columns = [*pairs, *queries.take(found.query_row), *points.take(found.row)]
    return dict(zip(names, columns, strict=True))


def joined_names(query_names: Sequence[Any], point_names: Sequence[Any]) -> list[Any]:
    """Distinct names for the columns of `Matches`, then the queries', then the points'."""
    fixed, clashing = Matches._fields, {*Matches._fields, *point_names}
    queries = [f"query_{name}" if name in clashing else name for name in query_names]
    points = [f"point_{name}" if name in fixed else name for name in point_names]
    names = distinct([*fixed, *points, *queries])
    split = len(fixed) + len(points)
    return [*fixed, *names[split:], *names[len(fixed) : split]]


def distinct(names: Sequence[Any]) -> list[Any]:
    """`names`, with _2, _3 and so on after those that have come before."""
    taken: dict[Any, None] = {}
    for name in names:
        numbered = (f"{name}_{count}" for count in itertools.count(2))
        taken[next(each for each in itertools.chain([name], numbered) if each not in taken)] = None
    return list(taken)
