"""Standard error: notes, errors and, on a terminal, progress."""

import os
import re
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

_QUIET_FOR = 0.5  # seconds before progress is worth showing

# The library's messages name its arguments, for which these are the command's words.
_OPTIONS = {
    r"(?<!['\w-])max_(error|degree)\b": r"--max-\1",
    r"(?<!['\w-])max_distance\b|^radius\b": "--within",
    r"^(p|box)=": r"--\1",
    r"triangle=True": "--triangle",
    r"intercept is False": "--no-intercept is given",
    r"give Accumulator.fit the chunks again, or use fit": "name a file, which can be read twice",
    r", so give sigma for the new points too": ", so --interval prediction has no noise to add",
    r", or pass VI=": "",
}

_notes: list[str] = []


def counted(count: int, noun: str) -> str:
    """Words such as "1 row" and "1,200 rows"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def listed(items: Sequence[str], most: int) -> str:
    """The first items, between commas."""
    return ", ".join([*items[:most], *["..."] * (len(items) > most)])


def printable(text: str) -> str:
    """`text` on one line, with escapes for the characters that would steer a terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], text)


def _in_terms_of_options(message: str) -> str:
    for argument, flag in _OPTIONS.items():
        message = re.sub(argument, flag, message)
    return message


def note(text: str) -> None:
    """Say what was assumed, dropped or doubted. It waits for the result, so an error is alone."""
    if text not in _notes:
        _notes.append(text)


def show_notes() -> None:
    """Write the notes that are waiting."""
    while _notes:
        print(f"note: {printable(_in_terms_of_options(_notes.pop(0)))}", file=sys.stderr)


def show_error(text: str) -> None:
    """Write an error on one line, in place of any notes."""
    _notes.clear()
    line = _in_terms_of_options(" ".join(text.splitlines()))
    print(f"nearfit: {printable(line)}", file=sys.stderr)


@contextmanager
def _bar(description: str) -> Iterator[Callable[..., None]]:
    """A progress bar that shows if the block lasts, and a function that takes rich's updates."""
    from rich import progress
    from rich.console import Console

    label = progress.TextColumn("{task.description}", markup=False)
    columns = label, progress.BarColumn(), progress.TaskProgressColumn()
    bar = progress.Progress(
        *columns,
        progress.TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    task = bar.add_task(printable(description), total=None)
    timer = threading.Timer(_QUIET_FOR, bar.start)
    timer.start()
    try:
        yield lambda **change: bar.update(task, **change)
    finally:
        timer.cancel()
        timer.join()
        if bar.live.is_started:
            bar.stop()


@contextmanager
def reading(label: str, stream: Any) -> Iterator[Callable[[], None]]:
    """Show how much of a file has been read, each time the function given is called."""
    if not sys.stderr.isatty():
        yield lambda: None
        return
    with _bar(f"Reading {label}") as update:
        size = os.fstat(stream.fileno()).st_size if stream.seekable() else 0
        yield lambda: update(total=size, completed=stream.tell()) if size else None


@contextmanager
def working(description: str) -> Iterator[None]:
    """Show the library's progress, and say when it is compiling."""
    with ExitStack() as stack:
        if sys.stderr.isatty():
            from numba.core import event

            from nearfit.core.threads import progress

            update = stack.enter_context(_bar(description))

            class CompileNote(event.Listener):  # type: ignore[misc]
                def on_start(self, _: Any) -> None:
                    update(description="Compiling for this machine (first use only)")

                def on_end(self, _: Any) -> None:
                    pass

            def advance(share: float) -> None:
                update(description=description, total=1, completed=share)

            stack.enter_context(event.install_listener("numba:compile", CompileNote()))
            stack.callback(progress.reset, progress.set(advance))
        yield
