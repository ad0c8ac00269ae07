"""The header of text whose columns are lined up with spaces.

There a name may have several words, and a row of units may skip columns. So such words are matched
to the columns by where they stand in their line.
"""

import re
from itertools import pairwise

from nearfit.cli.io.parsers.appearance import Cells, is_comment, is_value


def with_aligned_names(rows: list[Cells], lines: list[str], has_header: bool | None) -> list[Cells]:
    """The words of some `lines`, with names and units regrouped into one cell for each column."""
    width = len(next((row for row in rows[::-1] if row and is_value(row[-1])), rows[-1]))
    rows = [_aligned_names(*each, width) for each in zip(rows, lines, strict=False)]
    below = ""
    for place in reversed(range(len(rows))):
        if is_comment(rows[place]):
            rows[place] = _commented_names(rows[place], lines[place], below, has_header)
        elif any(map(is_value, rows[place])) or len(rows[place]) >= len(below.split()):
            below = lines[place]
        elif rows[place]:
            rows[place] = _over_columns(rows[place], lines[place], below)
    return rows


def _aligned_names(words: Cells, line: str, width: int) -> Cells:
    """A line's words, or its names of several words if wider gaps show where they end."""
    names = re.split(r"\s{2,}|\t", line.strip())
    return names if len(words) > width == len(names) and not any(map(is_value, names)) else words


def _over_columns(words: Cells, line: str, data_line: str) -> Cells:
    """A short line's words as a cell for each column, if each stands over one, as units do."""
    cells = [""] * len(columns := _spans(data_line))
    for word, span in zip(words, _spans(line), strict=False):
        under = [place for place, column in enumerate(columns) if _overlap(span, column)]
        if len(under) != 1 or cells[under[0]]:
            return words
        cells[under[0]] = word
    return cells if line[0].isspace() else words  # a title starts at the margin


def _commented_names(words: Cells, line: str, data_line: str, has_header: bool | None) -> Cells:
    """A comment's cells if they can name the columns of the data below, and otherwise just #.

    They must be evenly spaced from the line's start, as a program writes them, or else each stand
    over its own column. With `has_header`, one name for each column is enough.
    """
    columns, spans = _spans(data_line), list[tuple[int, int]]()
    text = line.expandtabs().replace("#", " ", 1)
    for word in filter(None, [words[0].removeprefix("#"), *words[1:]]):
        start = text.find(word, spans[-1][1] if spans else 0)
        spans.append((start, start + len(word)))
    if spans and len(spans) == len(columns):
        gaps = {after[0] - before[1] > 1 for before, after in pairwise(spans)}
        if has_header or "\t" in line or (len(gaps) < 2 and spans[0][0] <= max(3, columns[0][1])):
            return words
    elif words[0] == "#":  # which may itself head a column of row numbers
        spans.insert(0, (line.index("#"), line.index("#") + 1))
    return words if len(spans) == len(columns) and all(map(_overlap, spans, columns)) else ["#"]


def _spans(line: str) -> list[tuple[int, int]]:
    return [found.span() for found in re.finditer(r"\S+", line.expandtabs())]


def _overlap(one: tuple[int, int], other: tuple[int, int]) -> bool:
    return one[0] < other[1] and other[0] < one[1]
