"""A progress bar on standard error, if that is a terminal and the work lasts."""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from nearfit.cli.terminal.console import printable

_QUIET_FOR = 0.5  # seconds


class _Bar:
    """One line, shared by overlapping steps such as reading a file and summing its rows."""

    def __init__(self) -> None:
        self._steps = 0

    def __enter__(self) -> None:
        self._steps += 1
        if self._steps > 1:
            return
        from rich import progress
        from rich.console import Console

        self._line = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeElapsedColumn(),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
        )
        self._task = self._line.add_task("")
        self._timer = threading.Timer(_QUIET_FOR, self._line.start)
        self._timer.start()

    def __exit__(self, *_: object) -> None:
        self._steps -= 1
        if not self._steps:
            self._timer.cancel()
            self._timer.join()
            if self._line.live.is_started:
                self._line.stop()

    def show(self, description: str, share: float | None = None) -> None:
        """Say what is going on, and what share of it is done if that is known."""
        task = self._line.tasks[self._task]
        task.description, task.completed = printable(description), share or 0
        task.total = None if share is None else 1


_bar = _Bar()


@contextmanager
def reading(label: str, stream: Any) -> Iterator[Callable[[], None]]:
    """Show how much of a file has been read, each time that the function given is called."""
    if not sys.stderr.isatty():
        yield lambda: None
        return
    size = os.fstat(stream.fileno()).st_size if stream.seekable() else 0

    def tick() -> None:
        share = stream.tell() / size if size else 0  # Parquet is read without moving the stream
        _bar.show(f"Reading {label}", share or None)

    with _bar:
        tick()
        yield tick


@contextmanager
def showing(description: str) -> Iterator[Callable[[float], None]]:
    """Show what is going on, and the share of it that the function given is called with."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    with _bar:
        _bar.show(description)
        yield partial(_bar.show, description)


@contextmanager
def working(description: str) -> Iterator[None]:
    """Show the library's progress, and say when it is compiling."""
    if not sys.stderr.isatty():
        yield
        return
    from numba.core import event

    from nearfit.core.threads import progress

    class CompileNote(event.Listener):  # type: ignore[misc]
        depth = 0

        def on_start(self, _: Any) -> None:
            self.depth += 1
            _bar.show("Compiling for this machine (first use only)")

        def on_end(self, _: Any) -> None:
            self.depth -= 1
            if not self.depth:
                _bar.show(description)

    with showing(description) as show, event.install_listener("numba:compile", CompileNote()):
        before = progress.set(show)
        try:
            yield
        finally:
            progress.reset(before)
