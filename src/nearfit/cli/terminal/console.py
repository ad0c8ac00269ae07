"""Standard error: notes and errors."""

import sys
from collections.abc import Sequence

from nearfit.core.errors import Message, Name, Translation
from nearfit.core.text import counted as counted
from nearfit.core.text import printable as printable

_SAME_AS_OPTIONS = (
    "box by degree direction dtype errors lags level max_degree max_error metric on p ridge robust "
    "sigma span terms through ties triangle unique valid weights"
)
_IN_OPTIONS = Translation(
    {
        **{name: Name(name, "--" + name.replace("_", "-")) for name in _SAME_AS_OPTIONS.split()},
        **{name: Name(name, f"-{name}") for name in "kxy"},
        "radius": "--within",
        "max_distance": "--within",
        **{name: Name(name, "--valid") for name in ("valid[0]", "valid[1]")},
        "query_by": "--by",
        "groups": "--other",
        "query_groups": "--other",
        "intercept": "--no-intercept",
        "order": "--derivative",
        "fit": Name("fit", "nearfit fit"),
        "again": Name("again", "name a file, which can be read twice"),
        # Further ways out that only Python has.
        **{name: Name(name, "") for name in ("VI", "datetime64", "within_batches")},
    }
)
"""How the command spells the library's arguments."""

_notes: list[str] = []


def listed(items: Sequence[str], most: int) -> str:
    """The first items, between commas."""
    return ", ".join([*items[:most], *["..."] * (len(items) > most)])


def in_options(text: str) -> str:
    """A message with options in place of the library's arguments."""
    return _IN_OPTIONS.of_text(text)


def message_of(problem: BaseException) -> str:
    """The text of an error or warning, with its parts if it is a `Message`."""
    first = problem.args[0] if problem.args else None
    return first if isinstance(first, Message) else str(problem)


def note(text: str) -> None:
    """Say what was assumed or dropped. Notes wait for the result, or for an error."""
    if (line := printable(in_options(text))) not in _notes:
        _notes.append(line)


def show_notes() -> None:
    """Write the notes that are waiting."""
    while _notes:
        print(f"note: {_notes.pop(0)}", file=sys.stderr)


def show_error(text: str) -> None:
    """Write an error on one line. The notes that are waiting follow, since they may explain it."""
    line = printable(" ".join(in_options(text).splitlines()))
    print(f"nearfit: {line}", *(f"[note: {each}]" for each in _notes), file=sys.stderr)
    _notes.clear()
