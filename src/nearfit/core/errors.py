"""Errors that carry their data.

A message is made of parts. Plain strings are final. A `Name`, `Row` or `Column` is data, which a
layer above may put in its own caller's terms: Dask counts rows from the start of the whole table,
and the command calls `max_error` `--max-error`. No layer ever reads or edits the text.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self


class Name(NamedTuple):
    """A mention of an argument or function. `text` is the wording, if not just the name."""

    argument: str
    text: str | None = None

    def __str__(self) -> str:
        return self.argument if self.text is None else self.text


class Row(NamedTuple):
    """A row number. It counts the rows of the argument `of`, by default the one at fault."""

    number: int
    of: str | None = None

    def __str__(self) -> str:
        return str(self.number)


class Column(NamedTuple):
    """A column of the argument at fault: its name, or else its position."""

    label: str | int

    def __str__(self) -> str:
        return repr(self.label)


Part = str | Name | Row | Column


class Message(str):
    """Text that keeps the parts that it was made from. It serves for notes and warnings too."""

    parts: tuple[Part, ...]

    def __new__(cls, *parts: Part) -> Self:
        message = super().__new__(cls, "".join(map(str, parts)))
        nested = (part.parts if isinstance(part, Message) else (part,) for part in parts)
        message.parts = tuple(part for group in nested for part in group)
        return message


def in_row(place: Sequence[int], names: Sequence[str] | None = None) -> Message:
    """The words " in row 3, column 'x'" for an index into an array; nothing for a scalar."""
    if not len(place):
        return Message()
    if len(place) == 1:
        return in_cell(place[0], None)
    return in_cell(place[0], names[place[1]] if names else int(place[1]))


def in_cell(row: int, column: str | int | None) -> Message:
    """Like `in_row`, given the column's name or position, or None if there is only one."""
    words = Message(" in row ", Row(int(row)))
    return words if column is None else Message(words, ", column ", Column(column))


class InputError(ValueError):
    """Input that nearfit refuses. The message names the cause and a way out.

    Parameters
    ----------
    *parts : str
        The pieces of the message.
    argument, rows, column : optional
        The attributes below. By default they are those that the message mentions.

    Attributes
    ----------
    argument : str or None
        The name of the argument at fault.
    rows : tuple of int
        The rows at fault, as positions in the caller's own data. It is empty if no row is.
    column : str, int or None
        The column at fault: its name if it has one, or else its position.

    Examples
    --------
    >>> try:
    ...     nf.Index([[0, 1], [2, float("nan")]])
    ... except nf.InputError as error:
    ...     print(error.argument, error.rows, error.column)
    points (1,) 1
    """

    def __init__(
        self,
        *parts: Part,
        argument: str | None = None,
        rows: Iterable[int] = (),
        column: str | int | None = None,
    ) -> None:
        super().__init__(message := Message(*parts))
        names = (part.argument for part in message.parts if isinstance(part, Name))
        columns = (part.label for part in message.parts if isinstance(part, Column))
        self.argument = argument or next(names, None)
        self.column = next(columns, None) if column is None else column
        mentioned = (part for part in message.parts if isinstance(part, Row))
        own = (row.number for row in mentioned if row.of in (None, self.argument))
        self.rows = tuple(dict.fromkeys(map(int, list(rows) or own)))


class NoUniqueFit(InputError):
    """Rows that more than one polynomial fits equally well.

    Parameters
    ----------
    *parts : str
        The pieces of the message.
    terms : iterable of tuple of int, optional
        The attribute below.
    **fields
        As for `InputError`.

    Attributes
    ----------
    terms : tuple of tuple of int
        The terms that are combinations of earlier ones on these rows. As in `Fit.terms`, each is
        the power of every predictor.

    Examples
    --------
    >>> try:
    ...     nf.fit([0, 0, 1, 1], [1, 2, 3, 4], degree=2)
    ... except nf.NoUniqueFit as error:
    ...     print(error.terms)
    ((2,),)
    """

    def __init__(self, *parts: Part, terms: Iterable[tuple[int, ...]] = (), **fields: Any) -> None:
        super().__init__(*parts, **fields)
        self.terms = tuple(terms)


class NoFitWarning(UserWarning):
    """Some groups have no fit. The result's `failed` gives the reasons."""


@dataclass(frozen=True)
class Translation:
    """How a layer's caller knows the arguments, rows and columns that the layer passed down.

    Each mapping is keyed by the name of an argument as it was passed down. In `rows` and `columns`
    the key None stands for all the others. As a context, it translates whatever the block raises.
    """

    names: Mapping[str, str | Name] = field(default_factory=dict)
    rows: Mapping[str | None, Callable[[int], Any]] = field(default_factory=dict)
    columns: Mapping[str | None, Callable[[Any], str | int]] = field(default_factory=dict)

    def of_text(self, text: str, argument: str | None = None) -> str:
        """`text`, which is about `argument`, in the caller's terms if it is a `Message`."""
        if not isinstance(text, Message):
            return text
        return Message(*(self._part(part, argument) for part in text.parts))

    def apply(self, error: BaseException) -> None:
        """Translate an `InputError`, or the notes that nearfit added to any other error."""
        if hasattr(error, "__notes__"):
            error.__notes__ = [self.of_text(note) for note in error.__notes__]
        if isinstance(error, InputError):
            argument = error.argument
            error.args = (self.of_text(error.args[0], argument),)
            error.rows = tuple(self._row(row, argument) for row in error.rows)
            error.column = None if error.column is None else self._column(error.column, argument)
            error.argument = self._argument(argument)

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, Exception):
            self.apply(error)

    def _part(self, part: Part, argument: str | None) -> Part:
        if isinstance(part, Name) and part.argument in self.names:
            name = self.names[part.argument]
            return name if isinstance(name, Name) else Name(name)
        if isinstance(part, Row):
            return Row(self._row(part.number, part.of or argument), self._argument(part.of))
        return Column(self._column(part.label, argument)) if isinstance(part, Column) else part

    def _argument(self, argument: str | None) -> str | None:
        name = argument if argument is None else self.names.get(argument, argument)
        return name.argument if isinstance(name, Name) else name

    def _row(self, row: int, argument: str | None) -> int:
        renumber = self.rows.get(argument, self.rows.get(None))
        return row if renumber is None else int(renumber(row))

    def _column(self, column: str | int, argument: str | None) -> str | int:
        rename = self.columns.get(argument, self.columns.get(None))
        return column if rename is None else rename(column)
