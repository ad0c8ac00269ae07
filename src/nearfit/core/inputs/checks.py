"""Checks of single arguments, with errors that name the value and the way out."""

import operator
from collections.abc import Collection
from typing import Any, TypeVar, cast

import numpy as np

from nearfit.core.errors import InputError, Name

Choice = TypeVar("Choice", bound=str)


def whole_number(value: Any, argument: str, least: int = 0) -> int:
    """`value` as an int, if it is an integer of at least `least`."""
    try:
        number = None if isinstance(value, bool | np.bool_) else operator.index(value)
    except TypeError:
        number = None
    if number is None or number < least:
        raise InputError(
            Name(argument), f" must be a whole number of at least {least}, not {value!r}"
        )
    return number


def true_or_false(value: Any, argument: str) -> bool:
    """`value` as a bool, if it is one, or else 0 or 1. The text "False" is not taken as true."""
    if not isinstance(value, int | np.integer | np.bool_) or value not in (0, 1):
        raise InputError(Name(argument), f" must be True or False, not {value!r}")
    return bool(value)


def one_of(value: Any, argument: str, choices: Collection[Choice]) -> Choice:
    """`value`, if it is among `choices`."""
    if isinstance(value, str) and value in choices:
        return cast(Choice, value)
    listed = ", ".join(map(repr, choices))
    raise InputError(
        Name(argument), f" must be one of {listed}, not {value!r}{near_match(value, choices)}"
    )


def near_match(value: Any, choices: Collection[str]) -> str:
    """A hint to end a message with, if `value` looks like a mistyped choice."""
    from difflib import get_close_matches

    folded = {choice.casefold(): choice for choice in choices}
    close = get_close_matches(str(value).casefold(), folded, n=1)
    return f"; did you mean {folded[close[0]]!r}?" if close else ""
