"""The values of --metric-option. They are data: nothing that is typed is ever run."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from nearfit.core.errors import InputError
from nearfit.core.inputs.checks import near_match

_WORDS = {"true": True, "false": False, "none": None}


def typed_options(texts: Sequence[str], kind: Any) -> dict[str, Any]:
    """The keywords for the constructor of a metric's class, from texts such as "window=12"."""
    options: dict[str, Any] = {}
    takes = kind.option_names()
    for text in texts:
        name, _, value = (part.strip() for part in text.partition("="))
        if not value:
            raise InputError(f"--metric-option needs NAME=VALUE, not {text!r}")
        if name not in takes:
            hint = near_match(name, takes) or f"; it takes {', '.join(takes) or 'none'}"
            raise InputError(f"{kind.name} has no --metric-option {name!r}{hint}")
        if name in options:
            raise InputError(f"{name} is given twice with --metric-option; give it once")
        options[name] = _value(value)
    return options


def _value(text: str) -> Any:
    """One value; a list, as in 1,2; a matrix, as in 1,0;0,1; or one by name, as in x:1,y:2."""
    if ";" in text:
        return [list(map(_single, row.split(","))) for row in text.split(";")]
    items = [item.rpartition(":") for item in text.split(",")]
    if not all(name for name, _, _ in items):
        return list(map(_single, text.split(","))) if len(items) > 1 else _single(text)
    by_name = {name.strip(): _single(value) for name, _, value in items}
    if len(by_name) < len(items):
        raise InputError(f"--metric-option names a column twice in {text!r}; give each once")
    return by_name


def _single(text: str) -> Any:
    for number in int, float:
        with suppress(ValueError):
            return number(text)
    return _WORDS.get(text.strip().lower(), text.strip())
