"""Writing results: a table on a terminal, CSV in a pipe, or a file in its suffix's format."""

import io
import json
import math
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import polars as pl

from nearfit.cli import console
from nearfit.core.files import atomic_writer

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".parquet", ".json", ".jsonl", ".ndjson", "")
PLOT_SUFFIXES = (".png", ".svg", ".pdf")

_ROWS_AT_ONCE = 1 << 18
_MOST_SHOWN = 200
_PLAIN_INTEGER = r"^(0|-?[1-9]\d{0,17})$"
_PLAIN_NUMBER = r"^-?((0|[1-9]\d{0,14})(\.\d+)?|\.\d+)([eE][-+]\d\d?)?$"


def suffix(path: Path | None) -> str:
    """A path's suffix in lower case; nothing for standard output."""
    return path.suffix.lower() if path else ""


def check_targets(table: Path | None, plot: Path | None, *others: Path | None) -> None:
    """Refuse files that could not be written, before any work is done."""
    for path, suffixes in (table, TABLE_SUFFIXES), (plot, PLOT_SUFFIXES):
        if path and suffix(path) not in suffixes:
            raise ValueError(f"cannot write {path}: end its name in {' '.join(suffixes).strip()}")
    for path in filter(None, (table, plot, *others)):
        if path.is_dir():
            raise ValueError(f"cannot write {path}: it is a folder; name a file")
        if not path.parent.is_dir():
            raise ValueError(f"cannot write {path}: there is no folder {path.parent}; create it")


def tidy(values: pl.Series) -> pl.Series:
    """Parsed values as people write them: whole numbers without .0, and days without a time."""
    if values.dtype.is_float() and values.is_between(-(2**53), 2**53).all():
        kind: Any = pl.Int64
    elif isinstance(values.dtype, pl.Datetime) and not values.dtype.time_zone:
        kind = pl.Date
    else:
        return values
    for part in values[:100], values:
        if not part.cast(kind, strict=False).cast(values.dtype).equals(part):
            return values
    return values.cast(kind)


def is_terminal(path: Path | None) -> bool:
    """Whether a person, and not a program, will read what goes to `path`."""
    return _is_stdout(path) and sys.stdout.isatty()


def _is_stdout(path: Path | None) -> bool:
    return path is None or str(path) == "-"


@contextmanager
def _opened(path: Path | None) -> Iterator[BinaryIO]:
    if path is None or _is_stdout(path):
        console.show_notes()  # now, in case the pipe closes early
        sys.stdout.flush()
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    else:
        with atomic_writer(path) as file:
            yield file


def write(result: Any, path: Path | None) -> None:
    """Write a table, text, or anything else as JSON."""
    if isinstance(result, pl.DataFrame):
        write_table(result, path)
    elif isinstance(result, str):
        write_text(result, path)
    else:
        write_json(result, path)


def write_text(text: str, path: Path | None) -> None:
    """Write lines of text."""
    lines = text.rstrip("\n").split("\n")
    with _opened(path) as file:
        shown = map(console.printable, lines) if is_terminal(path) else lines
        file.write("".join(f"{line}\n" for line in shown).encode())


def write_json(document: Any, path: Path | None) -> None:
    """Write nested dicts, lists and arrays, with null for numbers that JSON lacks."""
    write_text(json.dumps(_jsonable(document), indent=2, ensure_ascii=False, default=str), path)


def _jsonable(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _jsonable(each) for key, each in value.items()}
    if isinstance(value, np.datetime64):
        return str(np.datetime_as_string(value, "auto"))
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list | tuple):
        return [_jsonable(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def write_plot(draw: Callable[[], Any], path: Path) -> None:
    """Save the figure that `draw` makes, in the format of the path's suffix."""
    import matplotlib.pyplot as plt

    plt.switch_backend("agg")
    figure = draw()
    with warnings.catch_warnings(record=True) as caught, atomic_writer(path) as file:
        figure.savefig(file, format=suffix(path)[1:], dpi=200)
    plt.close(figure)
    if caught:  # there is one for each letter that the font lacks
        console.note(f"{path}: {caught[0].message}")


def write_table(table: pl.DataFrame, path: Path | None, essential: Sequence[str] = ()) -> None:
    """Write a table in the way that suits `path`. A narrow terminal keeps `essential` columns."""
    table = table.with_columns(
        column.fill_nan(None)
        for column in table
        if column.dtype.is_float() and column.is_nan().any()
    )
    if is_terminal(path):
        from nearfit.cli.terminal import show_table

        console.show_notes()
        rows = table if table.height <= _MOST_SHOWN else table[:20]
        rows = rows.with_columns(_flat(column) for column in rows)
        numeric = [column.name for column in _typed(rows) if column.dtype.is_numeric()]
        show_table(rows, numeric, essential, table.height - rows.height)
        return
    # Polars makes the bytes and Python writes them, so a full disk is the usual OSError.
    with _opened(path) as file:
        for chunk in _ENCODERS.get(suffix(path), _csv)(table):
            file.write(chunk)


def _encoded(write: Callable[..., Any], **options: Any) -> Any:
    buffer = io.BytesIO()
    write(buffer, **options)
    return buffer.getbuffer()


def _csv(table: pl.DataFrame, separator: str = ",") -> Iterable[Any]:
    table = table.with_columns(_flat(column) for column in table)
    for start in range(0, max(table.height, 1), _ROWS_AT_ONCE):
        rows = table.slice(start, _ROWS_AT_ONCE)
        yield _encoded(rows.write_csv, separator=separator, include_header=not start)


def _flat(column: pl.Series) -> pl.Series:
    """A column that CSV can hold: lists and records become JSON."""
    if column.dtype.is_nested():
        cells = [json.dumps(cell, default=str) for cell in column.to_list()]
        return pl.Series(column.name, cells, pl.String)
    if column.dtype == pl.Binary:
        return column.bin.encode("hex")
    return column.dt.to_string() if column.dtype == pl.Duration else column


def _typed(table: pl.DataFrame) -> pl.DataFrame:
    """Text columns as numbers where nothing is lost by it, so 007 stays text."""

    def typed(column: pl.Series) -> pl.Series:
        if column.dtype == pl.String and column.count():
            for pattern, dtype in (_PLAIN_INTEGER, pl.Int64), (_PLAIN_NUMBER, pl.Float64):
                if column[:100].str.contains(pattern).all() and column.str.contains(pattern).all():
                    return column.cast(dtype)
        return column

    return pl.DataFrame([typed(column) for column in table])


_ENCODERS: dict[str, Callable[[pl.DataFrame], Iterable[Any]]] = {
    ".tsv": lambda table: _csv(table, "\t"),
    ".parquet": lambda table: [_encoded(_typed(table).write_parquet)],
    ".json": lambda table: [_encoded(_typed(table).write_json)],
    ".jsonl": lambda table: [_encoded(_typed(table).write_ndjson)],
    ".ndjson": lambda table: [_encoded(_typed(table).write_ndjson)],
}
