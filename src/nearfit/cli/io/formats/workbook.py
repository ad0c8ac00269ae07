"""Spreadsheets: xlsx, xls and ods. A cell's own type is kept, and never read from its text."""

import io
from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from typing import Any

import polars as pl
import python_calamine as calamine

from nearfit.cli.io.dialect import ROW_OPTIONS, Dialect
from nearfit.cli.io.formats.header import (
    TableLayout,
    find_layout,
    refuse_doubtful_top,
    with_names_from,
)
from nearfit.cli.io.parsers.appearance import HEAD_ROWS, is_comment, value_columns
from nearfit.cli.io.source import LINE, TYPED, TableSource, keys
from nearfit.core.errors import InputError
from nearfit.core.inputs.checks import near_match


def open_workbook(content: bytes, wanted: Sequence[str], dialect: Dialect) -> TableSource:
    """The sheet asked for, or else the first visible one with the columns asked for and numbers."""
    try:
        book = calamine.load_workbook(io.BytesIO(content))
        name, rows, layout = _find_table(book, wanted, dialect)
    except calamine.CalamineError as error:
        raise InputError(f"it is a damaged workbook ({error})") from None
    batch = _as_batch(rows[layout.start :], layout, dialect.skipped + layout.start + 1)
    source = layout.source(batch, lambda row: dialect.skipped + row + 1, "row")
    source.options_used = *ROW_OPTIONS, "sheet"
    source.empty_advice = (
        "if a program wrote formulas there, open and save it in a spreadsheet to calculate them"
    )
    if len(book.sheet_names) > 1:
        source.assumptions.insert(0, f"sheet {name!r} of {len(book.sheet_names)}")
    return source


def _find_table(
    book: calamine.CalamineWorkbook, wanted: Sequence[str], dialect: Dialect
) -> tuple[str, list[list[Any]], TableLayout]:
    """A sheet's name, rows and layout. If no sheet suits, the first that is not empty."""
    fallback = None
    for name in _sheets_to_try(book, dialect.sheet):
        sheet = _rows(book, name)
        rows = sheet[dialect.skipped : dialect.last_line]
        head = _as_text(rows[:HEAD_ROWS])
        layout = find_layout(head, wanted, dialect.header)
        if not layout.width:
            continue
        if dialect.lines:
            above = _as_text(sheet[: dialect.skipped])
            layout = with_names_from(above, layout, wanted, dialect.header)
        if value_columns(head[layout.start :]) and layout.holds(wanted):
            if dialect.header is None:
                refuse_doubtful_top(head, layout)
            return name, rows, layout
        fallback = fallback or (name, rows, layout)
    if not fallback:
        raise InputError("it has no data")
    return fallback


def _sheets_to_try(book: calamine.CalamineWorkbook, asked: str | None) -> list[str]:
    names = book.sheet_names
    visible = [
        s.name for s in book.sheets_metadata if s.visible == calamine.SheetVisibleEnum.Visible
    ]
    if asked is None:
        return visible
    if matches := [name for name in names if name.casefold() == asked.casefold()]:
        return matches
    if asked.isdecimal() and 1 <= int(asked) <= len(visible):
        return [visible[int(asked) - 1]]
    raise InputError(f"it has no sheet {asked!r}, only {names}{near_match(asked, names)}")


def _rows(book: calamine.CalamineWorkbook, name: str) -> list[list[Any]]:
    """A sheet's cells from its first column in use. A cell merged downwards is in each row."""
    try:
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
        merged = sheet.merged_cell_ranges
    except calamine.MergedCellsNotSupported:
        sheet, merged = book.get_sheet_by_name(name, load_merged_cells=False), []
    if sheet.start is None:
        return []
    rows = sheet.to_python(skip_empty_area=False, preserve_errors=True, empty_as_none=True)
    for (top, column), (bottom, _) in merged:
        for row in rows[top + 1 : bottom + 1] if column < len(rows[0]) else ():
            if any(cell is not None for cell in row):
                row[column] = rows[top][column]
    return [row[sheet.start[1] :] for row in rows]


def _as_text(rows: list[list[Any]]) -> list[list[str]]:
    return [[(_text(cell) or "").strip() for cell in row] for row in rows]


def _as_batch(rows: list[list[Any]], layout: TableLayout, first_line: int) -> pl.DataFrame:
    kept = {
        line: row for line, row in enumerate(rows, first_line) if _has_data(row[: layout.width])
    }
    batch = {LINE: pl.Series(list(kept), dtype=pl.Int64)}
    for key in keys(layout.width):
        cells = [row[int(key)] for row in kept.values()]
        if (typed := _of_one_type(cells)) is not None:
            batch[key] = typed
        else:
            batch[key] = pl.Series(list(map(_text, cells)), dtype=pl.String)
            batch[TYPED + key] = pl.Series(list(map(_number, cells)), dtype=pl.Float64)
    return pl.DataFrame(batch)


def _has_data(row: list[Any]) -> bool:
    filled = [cell for cell in row if cell is not None and str(cell).strip()]
    return len(filled) > 1 or (bool(filled) and not is_comment([_text(row[0]) or ""]))


def _of_one_type(cells: list[Any]) -> pl.Series | None:
    """The cells as a typed column, if one type holds them all."""
    kinds = set(map(type, cells)) - {type(None)}
    if kinds <= {str}:
        return pl.Series(cells, dtype=pl.String)
    if kinds <= {int, float}:
        numbers = pl.Series(cells, dtype=pl.Float64)
        is_whole = ((numbers % 1 == 0) & (numbers.abs() < 2**53)).all()
        return numbers.cast(pl.Int64) if is_whole else numbers
    if kinds == {time, timedelta}:
        return pl.Series(list(map(_since_midnight, cells)))
    if kinds == {date, datetime}:
        return pl.Series([datetime.combine(c, time()) if type(c) is date else c for c in cells])
    return pl.Series(cells) if len(kinds) == 1 and calamine.CellError not in kinds else None


def _since_midnight(cell: Any) -> Any:
    """A time of day as a duration, and any other cell as it is."""
    return datetime.combine(date.min, cell) - datetime.min if isinstance(cell, time) else cell


def _number(cell: Any) -> float | None:
    """A number, or a duration or time of day in days, as a spreadsheet counts them."""
    if isinstance(cell, time | timedelta):
        return float(_since_midnight(cell) / timedelta(days=1))
    return float(cell) if type(cell) in (int, float) else None


def _text(cell: Any) -> str | None:
    if isinstance(cell, calamine.CellError):
        return cell.value
    if isinstance(cell, float | timedelta):
        return str(_number(cell)).removesuffix(".0")
    return None if cell is None else str(cell)
