"""The options of reading: how a file is written where it does not show that, and what to take."""

import codecs
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

import typer

from nearfit.cli.io.parsers.cells import NUMBER
from nearfit.core.errors import InputError

WHITESPACE = " "
"""As a separator, any run of spaces and tabs."""

SEPARATORS = {"\t": "tab", ";": "semicolon", "|": "bar", ",": "comma", WHITESPACE: "space"}
"""Those that are recognised unasked, with the less ambiguous first."""


_SELECTING = "Selecting and deriving"


def _option(text: str, *flags: str, metavar: str = " ", panel: str = "Reading files") -> Any:
    return typer.Option(
        *flags, help=text, metavar=metavar, rich_help_panel=panel, show_default=False
    )


@dataclass
class Dialect:
    """Each field is an option of every command that reads files."""

    where: Annotated[
        list[str] | None,
        _option(
            "Only such rows, in SQL: \"kind = 'a' and t > 5\".", metavar="TEST", panel=_SELECTING
        ),
    ] = None
    let: Annotated[
        list[str] | None,
        _option("A new column, in SQL: 'growth=ln(y)'.", metavar="NAME=VALUE", panel=_SELECTING),
    ] = None
    date: Annotated[
        str | None,
        _option(
            "A new column, date, from its parts: year,month,day,hour.",
            metavar="COLS",
            panel=_SELECTING,
        ),
    ] = None
    lines: Annotated[
        str | None,
        _option("Only these lines: 5-20, or 5- for the rest.", metavar="A-B", panel=_SELECTING),
    ] = None
    na: Annotated[
        list[str] | None, _option("Another code for missing, such as -9.99.", metavar="CODE")
    ] = None
    not_na: Annotated[
        list[float] | None, _option("A value that only looks like such a code.", metavar="VALUE")
    ] = None
    totals: Annotated[
        Literal["keep", "drop"] | None,
        _option("For rows that may sum up others: keep or drop.", metavar="WHAT"),
    ] = None
    sep: Annotated[
        str | None, _option("The separator: a character, tab or space.", metavar="CHAR")
    ] = None
    decimal: Annotated[str | None, _option("The decimal mark: . or ,", metavar="MARK")] = None
    dates: Annotated[
        Literal["dmy", "mdy", "ymd", "1900", "1904", "none"] | None,
        _option(
            "The order in dates: dmy, mdy or ymd; 1900 or 1904 for a spreadsheet's serial "
            "numbers; none if 20240131 is a number.",
            metavar="FORM",
        ),
    ] = None
    clock: Annotated[
        Literal["h:m", "m:s"] | None, _option("What 12:30 means: h:m or m:s.", metavar="FORM")
    ] = None
    strip: Annotated[
        list[str] | None, _option("Text to ignore beside numbers, such as * or kg.", metavar="TEXT")
    ] = None
    comment: Annotated[
        str | None, _option("What else starts a comment, such as %.", metavar="MARK")
    ] = None
    header: Annotated[
        bool | None, _option("Whether a line names the columns.", "--header/--no-header")
    ] = None
    quotes: Annotated[
        bool | None, _option("Whether quotes enclose cells.", "--quotes/--no-quotes")
    ] = None
    ragged: Annotated[bool, _option("Short lines lack their last cells.", "--ragged")] = False
    remarks: Annotated[bool, _option("Long lines end in a remark.", "--remarks")] = False
    skip: Annotated[int, _option("Lines to skip at the top.", metavar="N")] = 0
    sheet: Annotated[
        str | None, _option("A workbook's sheet, by name or from 1.", "--sheet", metavar="NAME")
    ] = None
    member: Annotated[str | None, _option("Which file of an archive.", metavar="NAME")] = None
    encoding: Annotated[
        str | None, _option("If not UTF-8: cp1252, utf-16, ...", metavar="NAME")
    ] = None

    def __post_init__(self) -> None:
        spelled = {name: mark for mark, name in SEPARATORS.items()} | {r"\t": "\t"}
        self.sep = self.sep and spelled.get(self.sep, self.sep)
        if self.sep is not None and (len(self.sep.encode()) != 1 or self.sep in '"\r\n'):
            raise InputError(f"--sep must be one ASCII character, tab or space, not {self.sep!r}")
        if self.decimal not in (None, ".", ","):
            raise InputError(f"--decimal must be '.' or ',', not {self.decimal!r}")
        if self.skip < 0:
            raise InputError(f"--skip must be at least 0, not {self.skip}")
        self.where_flag = "--where"  # as messages call it
        self.skipped, self.last_line = self._line_range()
        try:
            codecs.encode("", self.encoding or "utf-8").decode(self.encoding or "utf-8")
        except (LookupError, TypeError, AttributeError):
            raise InputError(f"--encoding {self.encoding} is unknown; try cp1252") from None

    def of_queries(self, where: list[str]) -> "Dialect":
        """These options with the tests of --query-where."""
        dialect = replace(self, where=where)
        dialect.where_flag = "--query-where"
        return dialect

    def _line_range(self) -> tuple[int, int | None]:
        """How many lines come before the table, and its last one."""
        if self.lines is None:
            return self.skip, None
        ends = re.fullmatch(r"\s*([1-9]\d*)?\s*-\s*([1-9]\d*)?\s*", self.lines)
        if not ends or (ends[2] and int(ends[1] or 1) > int(ends[2])):
            raise InputError(f"--lines must be a range such as 5-20 or 5-, not {self.lines!r}")
        return max(self.skip, int(ends[1] or 1) - 1), int(ends[2]) if ends[2] else None

    @property
    def missing_codes(self) -> Sequence[str]:
        """The codes of --na, where -9,99 is a number but -9,-99 is a list."""
        codes = self.na or []
        listed = (part for code in codes if not NUMBER.fullmatch(code) for part in code.split(","))
        return [code.strip() for code in (*codes, *listed)]
