"""`nearfit fit --residuals`: the input's rows, each with its diagnosis."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from nearfit.cli.commands.fit_reports import x_column
from nearfit.cli.commands.fitting import FitInput, FittedFile
from nearfit.cli.commands.variables import Variables, beside
from nearfit.cli.io import output
from nearfit.cli.io.numerals import common_types
from nearfit.frames.columns import distinct

_PLACE = "place"
_RESULTS = "fitted", "residual", "weighted_residual", "leverage", "robustness_weight"


def write_rows(data: FitInput, result: FittedFile, path: Path | None) -> None:
    """Write the rows that were fitted. A file that was streamed is read again."""
    variables = result.variables

    def batches() -> Iterator[tuple[Variables, pl.DataFrame]]:
        if not result.is_sampled:
            yield variables, result.rows
            return
        with data.opened(carries_all=True) as (anew, rest):
            yield from ((anew, rows) for rows in rest)

    types = None
    if result.is_sampled and output.has_types(path):
        shown = (own.shown(rows) for own, rows in batches())
        types = common_types(shown, variables.table.is_typed)

    def given(own: Variables, rows: pl.DataFrame) -> pl.DataFrame:
        shown = own.shown(rows)
        if types:
            return pl.DataFrame(list(map(pl.Series.cast, shown, types)))
        return shown if own.table.is_typed else output.with_types(shown, path)

    parts = (beside(given(own, rows), _diagnosed(result, rows)) for own, rows in batches())
    used = [variables.names[key] for key in variables.parsers]
    output.write_table(parts, path, [*_headings(variables, _RESULTS[:2]), *used])


def _headings(variables: Variables, results: tuple[str, ...]) -> list[str]:
    """The headings of the results. With several y, each ends in the name of its y."""
    ends = [f"_{variables.names[key]}" for key in variables.y] if variables.has_series else [""]
    return distinct([name + end for end in ends for name in results])


def _diagnosed(result: FittedFile, rows: pl.DataFrame) -> pl.DataFrame:
    """The results of each y beside each other, and empty where a group has no fit."""
    variables = result.variables
    results = (*_RESULTS, *["back_calculated"] * (len(variables.x) == 1))
    used = rows[list(variables.parsers)].with_row_index(_PLACE)
    found: dict[str, list[tuple[pl.Series, list[pl.Series]]]] = {key: [] for key in variables.y}
    for labels, own in variables.groups(used).items():
        arguments = variables.arguments(own)
        for key in variables.y:
            group = variables.group(labels, key)
            if group in result.fits and own[key].count():
                diagnosis = result.fits[group].diagnose(**arguments | {"y": own[key]})
                values = [x_column(name, getattr(diagnosis, name)) for name in results]
                found[key].append((own[_PLACE], values))
    columns = [
        column for parts in found.values() for column in _in_place(parts, rows.height, len(results))
    ]
    named = map(pl.Series.alias, columns, _headings(variables, results))
    return output.with_nulls(pl.DataFrame(list(named)))


def _in_place(
    parts: list[tuple[pl.Series, list[pl.Series]]], height: int, width: int
) -> list[pl.Series]:
    """Put each group's results back in the places of its rows. Other rows are left empty."""
    if not parts:
        return [pl.Series(dtype=pl.Float64).clear(height)] * width
    places, values = zip(*parts, strict=True)
    if len(places[0]) == height:
        return list(values[0])
    known = pl.concat(places)
    order = known.clear(height).scatter(known, np.arange(len(known), dtype=np.uint32))
    return [pl.concat(own).gather(order) for own in zip(*values, strict=True)]
