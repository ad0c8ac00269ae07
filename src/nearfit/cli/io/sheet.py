"""Writing a table as an xlsx workbook. A column that a sheet's types would change becomes text."""

import io
import re
from collections.abc import Iterable
from datetime import date
from typing import Any

import polars as pl
import xlsxwriter
from xlsxwriter.exceptions import FileCreateError

from nearfit.cli.io.parsers.cells import in_days, ticks_a_day
from nearfit.cli.io.text import flat, is_foreign
from nearfit.cli.terminal import console
from nearfit.core.errors import InputError

MOST_ROWS = 1_048_575  # below the header
_MOST_COLUMNS, _LONGEST_CELL = 16_384, 32_767
_DIGITS = 15  # that a spreadsheet keeps of a whole number
_DAY_OF_1970 = 25_569
_FIRST_DAY, _LAST_DAY = date(1900, 3, 1), date(9999, 12, 31)  # 1900 has a leap day in a sheet


class _InFull(float):
    """A number with all its digits, of which XlsxWriter's own format would keep 16."""

    def __format__(self, _: str) -> str:
        return repr(self)


def as_workbook(parts: Iterable[pl.DataFrame]) -> bytes:
    """The bytes of a workbook with one sheet."""
    table, content = _whole(parts), io.BytesIO()
    columns, forms = zip(*map(_for_a_sheet, table), strict=True)
    for text in pl.Series("the header", table.columns), *columns:
        if text.dtype == pl.String and (text.str.len_chars() > _LONGEST_CELL).any():
            raise _too_large(f"{_LONGEST_CELL:,} characters in a cell, as {text.name!r} has")
    book = xlsxwriter.Workbook(content, {"constant_memory": True, "use_zip64": True})
    sheet = book.add_worksheet()
    sheet.freeze_panes(1, 0)
    styles = [book.add_format({"num_format": form}) if form else None for form in forms]
    for place, (name, form) in enumerate(zip(table.columns, forms, strict=True)):
        sheet.set_column(place, place, min(max(len(name), len(form), 10) + 2, 40))
        _write(sheet, 0, place, name, None)
    for line, row in enumerate(pl.DataFrame(columns).iter_rows(), 1):
        for place, cell in enumerate(row):
            if cell is not None:
                _write(sheet, line, place, cell, styles[place])
    try:
        book.close()
    except FileCreateError as error:  # of its temporary files
        raise error.args[0] from None
    return content.getvalue()


def _whole(parts: Iterable[pl.DataFrame]) -> pl.DataFrame:
    held, rows = [], 0
    for part in parts:
        held.append(part)
        if (rows := rows + part.height) > MOST_ROWS:
            raise _too_large(f"{MOST_ROWS:,} rows")
        if part.width > _MOST_COLUMNS:
            raise _too_large(f"{_MOST_COLUMNS:,} columns")
    return pl.concat(held, how="vertical_relaxed")


def _too_large(limit: str) -> InputError:
    return InputError(f"a sheet cannot hold more than {limit}; write .csv or .parquet")


def _for_a_sheet(column: pl.Series) -> tuple[pl.Series, str]:
    """A column as floats, booleans or text, and the format that shows it."""
    dtype = column.dtype
    if dtype.is_float():
        return column.cast(pl.Float64).fill_nan(None), ""
    if dtype == pl.Boolean:
        return column, ""
    if dtype.is_numeric():
        digits = column.cast(pl.String).str.replace_all(r"\.0*$|[-.]", "").str.len_bytes()
        if not (digits > _DIGITS).any():
            return column.cast(pl.Float64), "0" * dtype.is_integer()
    elif dtype.is_temporal() and (shown := _as_days(column)):
        return shown
    if dtype.is_numeric() or dtype.is_temporal():
        console.note(f"wrote {column.name!r} as text, since a sheet's own types would change it")
    return flat(column).cast(pl.String), ""


def _as_days(times: pl.Series) -> tuple[pl.Series, str] | None:
    """A sheet counts days, to the millisecond, with no zone and nothing below zero."""
    if is_foreign(times) or getattr(times.dtype, "time_zone", None):
        return None
    is_day, is_moment = times.dtype == pl.Date, times.dtype in (pl.Date, pl.Datetime)
    times = times.cast(pl.Datetime("ms")) if is_day else times
    ticks, second = times.to_physical(), ticks_a_day(times) // 86_400
    is_inside = times.dt.date().is_between(_FIRST_DAY, _LAST_DAY) if is_moment else ticks >= 0
    if not is_inside.all() or (ticks % (second // 1000) != 0).any():
        return None
    clock = ":mm:ss" + ".000" * (ticks % second != 0).any()
    if is_moment:
        return in_days(times) + _DAY_OF_1970, "yyyy-mm-dd" + f" hh{clock}" * (not is_day)
    return in_days(times), ("hh" if times.dtype == pl.Time else "[h]") + clock


def _write(sheet: Any, line: int, place: int, cell: Any, style: Any) -> None:
    """Write a cell by its type. The sheet's own `write` would make formulas and links of text."""
    if isinstance(cell, bool):
        sheet.write_boolean(line, place, cell)
    elif isinstance(cell, float) and cell - cell == 0:
        sheet.write_number(line, place, _InFull(cell), style)
    elif re.match("<r>", text := str(cell)):  # which XlsxWriter would take for its own markup
        sheet.write_rich_string(line, place, text[0], text[1], text[2:])
    else:
        sheet.write_string(line, place, text)
