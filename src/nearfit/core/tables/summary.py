"""A table as aligned text, and as HTML in a notebook."""

import html
from abc import ABC, abstractmethod
from collections.abc import Sequence

from nearfit.core.text import printable


class Summary(str):
    """Text that shows as itself at a prompt, and as a table in a notebook.

    It is a `str`, so it can be printed, searched or written to a file.

    Examples
    --------
    >>> nf.fit([0, 1, 2, 3], [1, 3, 4, 7], 1).summary().splitlines()[0]
    'Least-squares fit of degree 1 to 4 rows'
    """

    _markup: str

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self._markup


class Summarised(ABC):
    """A result that shows as its summary."""

    @abstractmethod
    def _summary(self) -> Summary: ...

    def __repr__(self) -> str:
        return str(self._summary())

    def _repr_html_(self) -> str:
        return self._summary()._repr_html_()


def lay_out(above: Sequence[str], rows: Sequence[Sequence[str]], below: Sequence[str]) -> Summary:
    """A table, whose first row is its heading, between some lines of text.

    Callers keep their own text within cp1252, the encoding of files and pipes on Windows.
    """
    above, below = list(map(printable, above)), list(map(printable, below))
    rows = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    aligned = [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
        for row in rows
    ]
    text = Summary("\n\n".join("\n".join(part) for part in (above, aligned, below) if part))

    def tagged(tag: str, texts: Sequence[str]) -> str:
        return "".join(f"<{tag}>{html.escape(each)}</{tag}>" for each in texts)

    table = "".join(f"<tr>{tagged('td' if i else 'th', row)}</tr>" for i, row in enumerate(rows))
    text._markup = f"{tagged('p', above)}<table>{table}</table>{tagged('p', below)}"
    return text
