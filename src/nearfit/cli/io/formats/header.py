"""Finding the table among a file's first rows: its header, where its data starts, its width."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import polars as pl

from nearfit.cli.io.parsers.appearance import (
    Cells,
    filled_width,
    is_comment,
    is_data,
    is_reading,
    is_value,
    value_columns,
)
from nearfit.cli.io.parsers.cells import MISSING, NUMBER
from nearfit.cli.io.source import TableSource, fold
from nearfit.cli.terminal.console import listed
from nearfit.core.errors import InputError

_MOST_UNIT_ROWS = 3
_YEAR = re.compile(r"(19|20)\d\d")


@dataclass
class TableLayout:
    """`start` counts the rows above the data. `names` is None if there is no header."""

    names: Cells | None
    start: int
    width: int
    header: int | None = None  # its row, if it is among those that were searched
    units: Cells = field(default_factory=list)

    def holds(self, wanted: Sequence[str]) -> bool:
        """Whether the table has all the columns that were asked for."""
        return _holds(self.names or [""] * self.width, wanted)

    def source(
        self, first: pl.DataFrame, line_of: Callable[[int], int], line_word: str
    ) -> TableSource:
        """The table whose `first` batch this is. `line_of` says where in the file a row starts."""
        table = TableSource(self.names, first, line_word=line_word, units=self.units)
        table.may_have_notes, notes = True, table.assumptions
        if self.names is None:
            start = line_of(self.start)
            notes.append(f"no header, data from {line_word} {start}" if start > 1 else "no header")
        elif self.header is not None:
            table.units_line = line_of(self.header + 1)
            if table.units_line > 2:
                notes.append(f"header on {line_word} {table.units_line - 1}")
            if self.units:
                units = listed([repr(unit) for unit in self.units if unit], 5) or "dashes"
                notes.append(
                    f"left out the units above {line_word} {line_of(self.start)} ({units})"
                )
        return table


def _holds(row: Cells, wanted: Sequence[str]) -> bool:
    """Whether a row has all the columns that were asked for, each a name or a list of names."""
    cells = {fold(cell) for cell in [*row, *(cell.lstrip("#") for cell in row[:1])]}
    parts = (part for names in wanted if fold(names) not in cells for part in names.split(","))
    return all(fold(part) in cells or _is_position(part, len(row)) for part in parts)


def _is_position(name: str, width: int) -> bool:
    """Whether a name is a column's position. A large number, such as a year, is a name."""
    match = re.fullmatch(r"(?:\d+-)?(\d+)", name.strip())
    return match is not None and int(match[1]) <= max(width, 99)


def _as_names(row: Cells, width: int, wanted: Sequence[str] = ()) -> Cells:
    """A header without the # that NumPy and gnuplot put in front, unless that is a name."""
    if not row[0].startswith("#") or fold(row[0]) in map(fold, ",".join(wanted).split(",")):
        return row
    if name := row[0].lstrip("# "):
        return [name, *row[1:]]
    return row[1:] if len(row) > width else row


def find_layout(
    rows: Sequence[Cells], wanted: Sequence[str], has_header: bool | None
) -> TableLayout:
    """Where the table is in `rows`, whose cells have no padding."""
    body = {place: row for place, row in enumerate(rows) if is_data(row)}
    if not body:
        return TableLayout(None, len(rows), 0)
    with_values = [row for row in body.values() if any(map(is_value, row))]
    widths = Counter(map(len, with_values or body.values()))
    width = max(widths, key=lambda width: (widths[width], width))
    columns = value_columns([row for row in with_values if len(row) == width])
    header = None if has_header is False else _named_header(rows, wanted, width)
    if header is None:
        start = _first_data_row(body, columns, width)
        if has_header is not False:
            header = _header_above(rows, start, columns, width) if columns else start
        if has_header is not False and _names_with_units(rows[start:], "[%:]"):
            header = start
        if header is None and has_header:
            header = start
        if header is None:
            data = [row for place, row in body.items() if place >= start and len(row) <= width]
            return TableLayout(None, start, max(map(filled_width, data), default=width))
    names = _as_names(rows[header], width, wanted)
    used = (filled_width(row) for place, row in body.items() if place > header)
    width = max(filled_width(names), min(len(names), max(used, default=0)))
    return _below_units(rows, TableLayout(names[:width], header + 1, width, header))


def _below_units(rows: Sequence[Cells], layout: TableLayout) -> TableLayout:
    """The layout without the rows of units under the header.

    Such a row has no value, and words only above columns of values. Those words must not come again
    further down, as a code for missing would.
    """
    rest = rows[layout.start :]
    top = [
        place for place, row in enumerate(rest[: _MOST_UNIT_ROWS + 1]) if any(map(is_reading, row))
    ]
    if not top or not top[0]:
        return layout
    data = [row for row in rest[top[0] :] if any(map(is_value, row))]
    columns = set(value_columns(data, lambda cell: is_reading(cell) or not cell.strip("-.:")))
    cells = {each for row in data for each in enumerate(row)}
    for count, row in enumerate(rest[: top[0]], 1):
        if is_data(row):
            words = {each for each in enumerate(row) if not MISSING.match(each[1].strip("-:"))}
            is_blank = not words and "-" not in "".join(row)  # a rule of dashes is left out too
            if is_blank or words & cells or not columns.issuperset(dict(words)):
                break
            units = [dict(words).get(place, "").strip("()[]") for place in range(layout.width)]
            layout = replace(
                layout, start=len(rows) - len(rest) + count, units=layout.units or units
            )
    return layout


def with_names_from(
    above: Sequence[Cells], layout: TableLayout, wanted: Sequence[str], has_header: bool | None
) -> TableLayout:
    """The layout of lines that --lines picked. If they lack a header, it is looked for `above`."""
    if layout.holds(wanted) or has_header is not None:
        return layout
    for row in reversed(above):
        if any(row) and _holds(row, wanted):
            names = _as_names(row, layout.width, wanted)
            width = max(filled_width(names), min(len(names), layout.width))
            return TableLayout(names[:width], 0, width)
    return layout


def refuse_doubtful_top(rows: Sequence[Cells], layout: TableLayout) -> None:
    """Raise if a table that seems to have no header may have one after all."""
    if layout.names is not None or not layout.width:
        return
    above = rows[layout.start - 1] if layout.start else []
    if is_data(above) and 1 < filled_width(above) == layout.width - 1:
        raise InputError(
            f"the line above its data has {layout.width - 1} cells, and the data {layout.width}; "
            "put quotes round values that hold the separator, or pass --no-header if it is a title"
        )
    first, *rest = rows[layout.start : layout.start + 2]
    is_doubtful = rest and (_counts_columns(first, rest[0]) or _names_years(first, rest[0]))
    if is_doubtful or _names_with_units(rows[layout.start :], r"[^-\d]"):
        raise InputError(
            f"its first row, {','.join(first):.20}, may be names or data; pass --header or "
            "--no-header"
        )


def _names_with_units(rows: Sequence[Cells], mark: str) -> bool:
    """Whether each value of the first row has a `mark`, as in 5% or 08:00, above bare numbers."""
    places = []
    for place, cell in enumerate(rows[0]):
        if is_value(cell):
            if NUMBER.fullmatch(cell) or not re.search(mark, cell):
                return False
            places.append(place)
    cells = (cell for row in rows[1:] for place in places for cell in row[place : place + 1])
    below = list(filter(is_value, cells))
    return len(below) > len(places) and all(map(NUMBER.fullmatch, below))


def _counts_columns(first: Cells, second: Cells) -> bool:
    """Whether a row looks like the 0,1,2 that pandas writes above columns that have no names."""
    cells = first[not first[0] :]
    is_count = len(cells) > 1 and cells == [str(place) for place in range(len(cells))]
    return is_count and all("." in cell for cell in second[-len(cells) :] or [""])


def _names_years(first: Cells, second: Cells) -> bool:
    """Whether a row's values are all years, in order, above values that are none."""
    pairs = [pair for pair in zip(first, second, strict=False) if is_value(pair[0])]
    years = [top for top, below in pairs if _YEAR.fullmatch(top) and not _YEAR.fullmatch(below)]
    return len(years) == len(pairs) > 1 and sorted(set(years)) in (years, years[::-1])


def _named_header(rows: Sequence[Cells], wanted: Sequence[str], width: int) -> int | None:
    """The row that holds the columns asked for, if any was asked for by name."""
    if all(_is_position(part, width) for names in wanted for part in names.split(",")):
        return None
    likeliest = sorted(
        range(len(rows)),
        key=lambda place: (is_comment(rows[place]), -min(filled_width(rows[place]), width)),
    )
    headers = (place for place in likeliest if _holds(rows[place], wanted))
    found = next((place for place in headers if _may_name(rows[place], rows[place:], width)), None)
    # Of several tables with these columns the first is taken, so that the next is met and refused.
    above = (place for place in range(found or 0) if _holds(rows[place], wanted))
    return next((place for place in above if _heads_values(rows[place:])), found)


def _heads_values(rows: Sequence[Cells]) -> bool:
    """Whether the first of `rows` is all names, and the second has values under them."""
    names, values = [*rows[:2], []][:2]
    if not is_data(names) or len(names) != len(values) or any(map(is_value, names)):
        return False
    return sum(map(is_value, values)) > 1


def _may_name(row: Cells, below: Sequence[Cells], width: int) -> bool:
    """Whether a row can be the header. A comment must have one name for each column."""
    filled = next((filled_width(each) for each in below if is_data(each)), width)
    return not is_comment(row) or min(filled, width) <= len(_as_names(row, width)) <= width


def _first_data_row(body: dict[int, Cells], columns: list[int], width: int) -> int:
    """The first row with values in at least half of the columns that hold them."""
    # Details such as "Exported, 2024-01-31" are no data if a wider row of names follows them.
    wide = {place: any(map(is_value, row)) for place, row in body.items() if filled_width(row) > 2}
    if any(wide.values()) and not wide[top := min(wide)]:
        body = {place: row for place, row in body.items() if place >= top}
    for place, row in body.items():
        cells = [row[column] for column in columns if column < len(row)]
        values, texts = sum(map(is_value, cells)), sum(not MISSING.match(cell) for cell in cells)
        is_wide = 2 * filled_width(row) > max(columns, default=width - 1) + 1
        if is_wide and 2 * values >= texts and len(row) <= width:
            return place
        if values and values == texts and (columns[0] == 0 or len(row) == width):
            return place
    return min(body)


def _header_above(rows: Sequence[Cells], start: int, columns: list[int], width: int) -> int | None:
    """The row of names above the data, which may have rows of units or of groups beside it."""
    above = [place for place in range(start) if any(rows[place])]
    candidates = [
        place
        for place in above
        if not is_comment(rows[place]) and filled_width(rows[place]) > columns[-1]
    ]
    if candidates:
        block = [place for place in candidates if all(map(any, rows[place : candidates[-1]]))]
        counts = {place: min(width, len({*rows[place]} - {""})) for place in block}
        return max(block, key=lambda place: (counts[place], filled_width(rows[place]) <= width))
    if above and is_comment(rows[above[-1]]):
        names = _as_names(rows[above[-1]], width)
        if len(names) == width > 1 and not any(map(is_value, names)):
            return above[-1]
    return None
