"""The options of reading: how a file is written, and which rows and columns to take from it."""

import codecs
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Literal

from nearfit.cli.io.parsers.cells import NUMBER
from nearfit.cli.terminal.help import flag, option
from nearfit.core.errors import InputError

WHITESPACE = " "
"""As a separator, any run of spaces and tabs."""

SEPARATORS = {"\t": "tab", ";": "semicolon", "|": "bar", ",": "comma", WHITESPACE: "space"}
"""The separators that are recognised without --sep, the least ambiguous first."""

ROW_OPTIONS = "skip", "header"
TEXT_OPTIONS = *ROW_OPTIONS, "sep", "comment", "quotes", "ragged", "remarks"
_OTHER_OPTIONS = "encoding", "sheet", "member"
"""The options that only some formats have a use for."""

_READING = "Reading files"
_reading = partial(option, panel=_READING)
_selecting = partial(option, panel="Selecting and deriving")


@dataclass
class Dialect:
    """Each field is an option of every command that reads files."""

    where: Annotated[
        list[str] | None, _selecting("TEST", "Only such rows, in SQL: \"kind = 'a' and t > 5\".")
    ] = None
    let: Annotated[
        list[str] | None, _selecting("NAME=VALUE", "A new column, in SQL: 'growth=ln(y)'.")
    ] = None
    date: Annotated[
        str | None, _selecting("COLS", "A new column, date, from its parts: year,month,day,hour.")
    ] = None
    lines: Annotated[
        str | None, _selecting("A-B", "Only these lines: 5-20, or 5- for the rest.")
    ] = None
    na: Annotated[
        list[str] | None, _reading("CODE", "Another code for missing, such as -9.99.")
    ] = None
    not_na: Annotated[
        list[float] | None, _reading("VALUE", "A value that only looks like such a code.")
    ] = None
    totals: Annotated[
        Literal["keep", "drop"] | None,
        _reading("WHAT", "For rows that may sum up others: keep or drop."),
    ] = None
    sep: Annotated[str | None, _reading("CHAR", "The separator: a character, tab or space.")] = None
    decimal: Annotated[str | None, _reading("MARK", "The decimal mark: . or ,")] = None
    dates: Annotated[
        Literal["dmy", "mdy", "ymd", "1900", "1904", "none"] | None,
        _reading(
            "FORM",
            "The order in dates: dmy, mdy or ymd; 1900 or 1904 for a spreadsheet's serial "
            "numbers; none if 20240131 is a number.",
        ),
    ] = None
    clock: Annotated[
        Literal["h:m", "m:s"] | None, _reading("FORM", "What 12:30 means: h:m or m:s.")
    ] = None
    strip: Annotated[
        list[str] | None, _reading("TEXT", "Text to ignore beside numbers, such as * or kg.")
    ] = None
    comment: Annotated[str | None, _reading("MARK", "A mark of comments, such as %.")] = None
    header: Annotated[
        bool | None, flag("--header/--no-header", "Whether a line names the columns.", _READING)
    ] = None
    quotes: Annotated[
        bool | None, flag("--quotes/--no-quotes", "Whether quotes enclose cells.", _READING)
    ] = None
    ragged: Annotated[bool, flag("--ragged", "Short lines lack the last cells.", _READING)] = False
    remarks: Annotated[bool, flag("--remarks", "Long lines end in a remark.", _READING)] = False
    skip: Annotated[int, _reading("N", "Lines to skip at the top.")] = 0
    sheet: Annotated[
        str | None, _reading("NAME", "A workbook's sheet, by name or from 1.", "--sheet")
    ] = None
    member: Annotated[str | None, _reading("NAME", "Which file of an archive.")] = None
    encoding: Annotated[str | None, _reading("NAME", "If not UTF-8: cp1252, utf-16, ...")] = None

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

    def of_queries(self, where: list[str] | None) -> "Dialect":
        """These options with any tests of --query-where in place of those of --where."""
        if not where:
            return self
        dialect = replace(self, where=where)
        dialect.where_flag = "--query-where"
        return dialect

    def unused(self, used: Collection[str]) -> list[str]:
        """Those of the formats' options that were given, and are not among the `used`."""
        given = {name: getattr(self, name) for name in (*TEXT_OPTIONS, *_OTHER_OPTIONS)}
        return [
            f"--no-{name}" if value is False else f"--{name}"
            for name, value in given.items()
            if name not in used and value != getattr(Dialect, name)
        ]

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
