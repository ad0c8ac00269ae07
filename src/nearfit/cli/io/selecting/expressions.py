"""The SQL of --where and --let, which Polars parses and computes."""

import re
from collections.abc import Mapping
from dataclasses import replace

import polars as pl

from nearfit.cli.io.parsers.batch import Parser
from nearfit.cli.io.parsers.dates import DateParser
from nearfit.cli.io.parsers.kinds import ColumnKinds
from nearfit.cli.io.parsers.labels import LabelParser
from nearfit.cli.io.source import NoSuchColumn
from nearfit.cli.terminal.console import listed
from nearfit.core.errors import InputError

# Pieces of SQL. Polars does not show its parse tree, so they are found in the text.
_TEXT = r"'(?:[^']|'')*'"
_ROW = "the row"  # selected beside the value, so that Polars refuses sums over a batch's rows
_COMPARED = r'"?\s*(?:[<>=!]+|(?:not\s+)?(?:between|in\s*\())\s*'
_MATCHED = r'"?\s*(?:==?|<>|!=|(?:not\s+)?(?:i?like|in\s*\())\s*'
_OF_TEXT = (
    r"(?:\|\||\b(?:\w*length|left|right|substr\w*|\w+s_with|replace|split_part|regexp_like|[lr]pad)"
    r'\s*\(|\bconcat\w*\s*\((?:[^()]*,)?)\s*"?'
)
_AS_TEXT = r'(?:"?\s*(?:\|\||(?:as\s|::)\s*(?:text|varchar|char|string)))'
_UNDEFINED_IN_PLACES = r"(?i)\b(?=(?:sqrt|ln|log\w*|pow(?:er)?|a(?:sin|cos)\w*)\s*\()"
_OF_MANY_ROWS = (
    r"(?i)\(\s*select\b|\b(over|sum|avg|min|max|count|median|mode|first|last|corr|\w+_agg"
    r"|(stdd?ev|var|covar|quantile|bool|approx)(_\w+|iance)?)\s*\("
)
_CHAINED = r"(?i)[<>=](?:(?!\b(?:and|x?or|when|then|else)\b)[^<>=!,])+[<>=]"
_BEFORE_DIVISOR = r"(?i)[/%][-\s]*(?=(?!case\b)[^\W\d]|\()"


class Expression:
    """A value for each row, from the columns in `parsers`. `dtype` is the type of that value."""

    def __init__(self, text: str, flag: str, names: Mapping[str, str], kinds: ColumnKinds) -> None:
        self.label = f'{flag} "{text}"'
        self._sql = f'SELECT "{_ROW}", ({_with_null_for_nan(text)}\n) AS value FROM self'
        self._code = re.sub(_TEXT, "''", text)
        if re.search(_OF_MANY_ROWS, self._code):
            raise InputError(f"{self.label} uses other rows; it may use only each row's own cells")
        if _has_chain(self._code):
            raise InputError(f"{self.label} chains comparisons; write as in 1 < x and x < 5")
        self._keys = _spellings(self._code, names)
        self._refuse_bare_numbers()
        parsers = {key: self._parser(spelling, key, kinds) for spelling, key in self._keys.items()}
        blank = {key: _blank(parser) for key, parser in parsers.items()}
        for spelling, key in self._keys.items():
            self._refuse_mismatch(spelling, blank[key].dtype)
        try:
            self.dtype = self(blank, 1).dtype
        except NoSuchColumn as error:
            columns = listed([repr(name) for name in names.values()], 20)
            raise NoSuchColumn(
                f"{error}; the columns are {columns}. Put text in 'single' quotes, and a name that "
                'has spaces in "double" ones'
            ) from None
        # A name may be in the text only as a word of SQL, such as year, so try without each column.
        for spelling in list(self._keys):
            key = self._keys.pop(spelling)
            try:
                self(blank, 1)
            except InputError:
                self._keys[spelling] = key
        self.parsers = {key: parsers[key] for key in self._keys.values()}

    def __call__(self, values: Mapping[str, pl.Series], height: int) -> pl.Series:
        columns = {spelling: values[key] for spelling, key in self._keys.items()}
        frame = pl.DataFrame(columns | {_ROW: pl.Series([False]).new_from_index(0, height)})
        try:
            return frame.sql(self._sql)["value"]
        except pl.exceptions.PolarsError as error:
            reason = str(error).partition("\n")[0].partition("; valid columns")[0]
            is_unknown = isinstance(error, pl.exceptions.ColumnNotFoundError)
            if "GROUP BY" in reason:
                reason = "it may use only each row's own cells"
            elif not is_unknown:
                reason += "; write SQL, as in power(x, 2), ln(y) or day >= '2024-01-31'"
            kind = NoSuchColumn if is_unknown else InputError
            raise kind(f"{self.label} cannot be computed: {reason}") from None

    def _parser(self, spelling: str, key: str, kinds: ColumnKinds) -> Parser:
        """Numbers that are used as text, as in zip = '02134' or left(zip, 2), are read as that."""
        if dates := kinds.dates(key):
            return dates
        if kinds.dtype(key) == pl.Boolean:
            return LabelParser()
        name = rf"(?<!\w){re.escape(spelling)}(?!\w)"
        as_text = rf"""(?i){name}(?:{_MATCHED}'|{_AS_TEXT})|{_OF_TEXT}{name}"?\s*(?![-+*/%\s"])"""
        is_matched = re.search(as_text, self._code)
        if is_matched or (kinds.is_text(key) and not kinds.starts_empty(key)):
            return replace(kinds.labels(), are_words=True)
        return kinds.numbers(key)

    def _refuse_bare_numbers(self) -> None:
        """Refuse 2010 - 1960 where those are columns, unless one in quotes shows what is meant."""
        numbers = [name for name in self._keys if name.isdecimal()]
        unquoted = re.sub(r'"[^"]*"', "", self._code)
        bare = [name for name in numbers if name in re.findall(r"[\w.]+", unquoted)]
        if bare and not any(f'"{name}"' in self._code for name in numbers):
            raise InputError(
                f"{self.label} has {bare[0]}, which is also a column's name; write "
                f'"{bare[0]}" for the column, or {bare[0]}.0 for the number'
            )

    def _refuse_mismatch(self, spelling: str, dtype: pl.DataType) -> None:
        """Refuse a comparison that Polars would answer wrongly, such as of a date with a number."""
        if dtype.is_float():
            wrong, holds = r"(?:(?:time\w*|date|interval)\s*)?''", "numbers"
            example = "5, or for a time or a duration in days, as in 12.5/24 for 12:30"
        elif dtype == pl.String:
            wrong, holds, example = r"(?:-?[\d.]+|(?:true|false)\b)", "text", "'5' or 'TRUE'"
        elif dtype.is_temporal():
            wrong, holds, example = r"-?[\d.]+", "dates", "'2024-01-31'"
        else:
            return
        name = re.escape(spelling)
        after, before = (
            rf"(?<!\w){name}{_COMPARED}{wrong}",
            rf'(?<![\w.]){wrong}\s*[<>=!]+\s*"?{name}',
        )
        if re.search(rf"(?i){after}|{before}(?!\w|\s*\()", self._code):
            raise InputError(
                f"{self.label} compares {spelling!r}, which holds {holds}, with something else; "
                f"write the value as in {example}"
            )


def _has_chain(code: str) -> bool:
    """Whether there is a comparison such as 1 < x < 5, which to Polars is (1 < x) < 5."""
    code, brackets = re.sub(r'"[^"]*"', "_", code), 1
    while brackets and not re.search(_CHAINED, code.replace("(", ",").replace(")", ",")):
        code, brackets = re.subn(r"\([^()]*\)", "_", code)
    return bool(brackets)


def _with_null_for_nan(text: str) -> str:
    """SQL in which 0/0 and ln(-1) are null. To Polars they are NaN, which exceeds every number."""
    code = re.sub(f'{_TEXT}|"[^"]*"', lambda quoted: "_" * len(quoted[0]), text)
    additions = []
    for pattern, undefined in (_BEFORE_DIVISOR, "0"), (_UNDEFINED_IN_PLACES, "'NaN'::double"):
        for found in re.finditer(pattern, code):
            end = _end_of_operand(code, found.end())
            additions += [(found.end(), "nullif("), (end, f", {undefined})")]
    for place, addition in sorted(additions, reverse=True):
        text = text[:place] + addition + text[place:]
    return text


def _end_of_operand(code: str, start: int) -> int:
    """Where a name, a call or a pair of brackets ends."""
    depth = 0
    for token in re.finditer(r"\w+\s*\(|\w+|[()]", code[start:]):
        depth += token[0].endswith("(") - (token[0] == ")")
        if not depth:
            return start + token.end()
    return len(code)


def _spellings(code: str, names: Mapping[str, str]) -> dict[str, str]:
    """The key of each column that may be meant, by how its name is typed, in any case."""
    found: dict[str, list[str]] = {}
    for key, name in names.items():
        if name.casefold() in code.casefold():
            for spelling in set(re.findall(rf"(?i)(?<!\w){re.escape(name)}(?!\w)", code)):
                found.setdefault(spelling, []).append(key)
    for spelling, keys in found.items():
        keys[:] = [key for key in keys if names[key] == spelling] or keys
        if len(keys) > 1:
            raise InputError(f"{len(keys)} columns are called {spelling!r}; rename all but one")
    return {spelling: keys[0] for spelling, keys in found.items()}


def _blank(parser: Parser) -> pl.Series:
    """One missing value of the type that a parser gives."""
    if isinstance(parser, LabelParser):
        return pl.Series([None], dtype=pl.String if parser.are_words else pl.Boolean)
    return pl.Series([None], dtype=pl.Datetime if isinstance(parser, DateParser) else pl.Float64)
