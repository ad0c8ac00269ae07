"""What cells and rows look like before they are parsed: values, words, comments or blanks.

The header, the end of a table and the kind of each column are all found by these tests.
"""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache, reduce
from operator import or_

import polars as pl

from nearfit.cli.io.bundles import rows_where
from nearfit.cli.io.parsers.cells import MISSING, NUMBER
from nearfit.cli.io.parsers.dates import DATE
from nearfit.cli.io.parsers.durations import DURATION
from nearfit.cli.io.parsers.units import UNIT, without_unit
from nearfit.cli.io.source import LINE

Cells = list[str]


HEAD_ROWS = 300
"""How many rows are looked at."""


_FLAGGED = re.compile(rf"[<>≤≥~]=?\s*(?:{NUMBER.pattern})|(?:{NUMBER.pattern})\s?[A-Za-z*#]{{1,2}}")


_DIGIT = re.compile(r"\d")


# As `is_reading`, for Polars.
_BESIDE = rf"(?:{UNIT}|[-+−()\s])*"
_READING = f"^{_BESIDE}(?:{NUMBER.pattern}){_BESIDE}$|^(?:{_FLAGGED.pattern})$"
SPREADSHEET_ERROR = r"^#(?i:n/a|\S+[!?])"


@lru_cache(maxsize=1 << 17)  # the same cells are judged several times
def is_value(cell: str) -> bool:
    """Whether a cell looks like a number, perhaps with its unit, a date or a duration."""
    if len(cell) > 400:
        return False
    if NUMBER.fullmatch(cell):
        return True
    if not _DIGIT.search(cell):  # most names, told soonest
        return False
    return bool(NUMBER.fullmatch(without_unit(cell)) or DATE.match(cell) or DURATION.match(cell))


def is_reading(cell: str) -> bool:
    """Whether a cell is a value, or a flagged one such as <0.5 or 7.0*.

    A row with a reading is data, and so is never left out as units or as a note.
    """
    return is_value(cell) or bool(_FLAGGED.fullmatch(cell[:40]))


def are_readings(cells: pl.Series) -> pl.Series:
    """`is_reading` for a whole column. Every typed cell is one."""
    if cells.dtype != pl.String:
        return cells.is_not_null()
    text = cells.str.strip_chars()
    forms = _READING, DATE.pattern, DURATION.pattern
    return reduce(or_, map(text.str.contains, forms))


def value_columns(
    rows: Sequence[Sequence[str]], counts: Callable[[str], bool] = is_value
) -> list[int]:
    """The columns with more numbers and dates than other text."""
    balance: Counter[int] = Counter()
    for row in rows:
        for place, cell in enumerate(row):
            balance[place] += 0 if MISSING.match(cell) else 1 if counts(cell) else -1
    return sorted(place for place, surplus in balance.items() if surplus > 0)


def is_comment(row: Cells) -> bool:
    """Whether a row is a comment, and not data such as #N/A or #ff0000."""
    if not row or not row[0].startswith("#"):
        return False
    return row[0][1:2] in ("", " ", "#") or not (
        any(row[1:]) or re.match(SPREADSHEET_ERROR, row[0])
    )


def is_data(row: Cells) -> bool:
    """Whether a row is neither blank nor a comment."""
    return any(row) and not is_comment(row)


def weight(row: Cells) -> float:
    """How much a row counts toward `HEAD_ROWS`: nothing if it is a comment, more if it is long."""
    return 0 if is_comment(row) else min(max(1, len(row) / 20), 60)


def filled_width(row: Cells) -> int:
    """The number of cells, less the empty ones at the end."""
    return next((place for place in range(len(row), 0, -1) if row[place - 1].strip()), 0)


def without_comments(batch: pl.DataFrame) -> tuple[pl.DataFrame, pl.Series]:
    """A batch of delimited text without its blank rows and comments, and the comments' lines."""
    is_text = batch["0"].dtype == pl.String
    if not batch["0"].has_nulls() and not (is_text and batch["0"].str.contains(r"^\s*(#|$)").any()):
        return batch, batch[LINE].clear()
    first = _stripped(batch["0"])
    is_alone = pl.Series([True]).new_from_index(0, batch.height)
    is_doubtful = (first == "") | first.str.starts_with("#")
    if rest := batch.filter(is_doubtful).get_columns()[1:-1]:
        is_filled = rows_where(rest, lambda cells: _stripped(cells) != "")
        is_alone.scatter(is_doubtful.arg_true(), ~is_filled)
    is_marked = first.str.starts_with("#") & ~first.str.contains(SPREADSHEET_ERROR)
    is_overflow = first.str.contains("^###+$")  # how a spreadsheet shows a number that is too wide
    is_comment = (first.str.contains(r"^#([ #]|$)") & ~is_overflow) | (is_alone & is_marked)
    is_blank = is_alone & (first == "")
    return batch.filter(~(is_comment | is_blank)), batch[LINE].filter(is_comment)


def _stripped(cells: pl.Series) -> pl.Series:
    return cells.cast(pl.String).fill_null("").str.strip_chars()
