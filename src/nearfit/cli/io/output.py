"""Writing results: a table on a terminal, CSV in a pipe, or a file in its suffix's format."""

import io
import json
import math
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from itertools import chain, repeat
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO

import numpy as np
import polars as pl

from nearfit.cli.io.bundles import bundles, names_where, replaced, text_columns
from nearfit.cli.io.numerals import as_numbers
from nearfit.cli.io.text import flat, is_foreign
from nearfit.cli.terminal import console
from nearfit.core.errors import InputError
from nearfit.core.files import atomic_writer

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".parquet", ".json", ".jsonl", ".ndjson", ".xlsx", "")
PLOT_SUFFIXES = (".png", ".svg", ".pdf")
BINARY_SUFFIXES = (".parquet", ".xlsx")

_TYPED_SUFFIXES = (*BINARY_SUFFIXES, ".json", ".jsonl", ".ndjson")
_ROWS_AT_ONCE = 1 << 18
_MOST_SHOWN = 200
_CODED = (pl.Categorical, pl.Enum)
_FORMULA = r"(?s)^(=|[-+@].*[(|!])"


def suffix(path: Path | None) -> str:
    """A path's suffix in lower case; nothing for standard output."""
    return path.suffix.lower() if path else ""


def check_targets(
    table: Path | None, plot: Path | None, *others: Path | None, inputs: Iterable[str | None] = ()
) -> None:
    """Refuse files that could not or should not be written, before any work is done."""
    for path, suffixes in (table, TABLE_SUFFIXES), (plot, PLOT_SUFFIXES):
        if path and suffix(path) not in suffixes:
            raise InputError(f"cannot write {path}: end its name in {' '.join(suffixes).strip()}")
    taken = {Path(name).resolve(): "read" for name in inputs if name and name != "-"}
    for path in filter(None, (table, plot, *others)):
        if (use := taken.get(path.resolve())) and (path.is_file() or not path.exists()):
            raise InputError(f"cannot write {path}: it is also to be {use}; give another name")
        taken[path.resolve()] = "written"
        if path.is_dir():
            raise InputError(f"cannot write {path}: it is a folder; name a file")
        if not path.parent.is_dir():
            raise InputError(f"cannot write {path}: there is no folder {path.parent}; create it")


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
        write_table([with_nulls(result)], path)
    elif isinstance(result, str):
        write_text(result, path)
    else:
        write_text(json.dumps(_jsonable(result), indent=2, ensure_ascii=False, default=str), path)


def write_text(text: str, path: Path | None) -> None:
    """Write lines of text."""
    lines = text.rstrip("\n").split("\n")
    with _opened(path) as file:
        shown = map(console.printable, lines) if is_terminal(path) else lines
        file.write("".join(f"{line}\n" for line in shown).encode())


def _jsonable(value: Any) -> Any:
    """Nested dicts, lists and arrays in JSON's types, with null for NaN and infinities."""
    if isinstance(value, dict):
        return {key: _jsonable(each) for key, each in value.items()}
    if isinstance(value, np.datetime64):
        return str(np.datetime_as_string(value, "auto"))
    if isinstance(value, datetime):
        return value.isoformat()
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


def write_table(
    parts: Iterable[pl.DataFrame], path: Path | None, essential: Sequence[str] = ()
) -> None:
    """Write a table a part at a time, in the way that suits `path`.

    A narrow terminal keeps the `essential` columns.
    """
    if is_terminal(path):
        return _show(iter(parts), essential)
    if path and suffix(path) == ".parquet":
        chunks = _parquet(iter(parts), path)
    elif suffix(path) == ".xlsx":
        from nearfit.cli.io.sheet import as_workbook

        chunks = iter([as_workbook(parts)])
    elif has_types(path):
        chunks = _json(parts, is_array=suffix(path) == ".json")
    else:
        chunks = _csv(parts, "\t" if suffix(path) == ".tsv" else ",")
    first = next(chunks)  # before the notes are shown, so that an error is the only line
    # Polars makes the bytes and Python writes them, so a full disk is the usual OSError.
    with _opened(path) as file:
        for chunk in chain([first], chunks):
            file.write(chunk)


def with_nulls(results: pl.DataFrame) -> pl.DataFrame:
    """Results with an empty cell for each NaN."""
    floats = (column for column in results if column.dtype.is_float())
    return results.with_columns(column.fill_nan(None) for column in floats)


def has_types(path: Path | None) -> bool:
    """Whether a file tells numbers from text."""
    return suffix(path) in _TYPED_SUFFIXES


def with_types(table: pl.DataFrame, path: Path | None) -> pl.DataFrame:
    """Turn a text file's columns of numerals into numbers, if the format of `path` has types."""
    return replaced(table, as_numbers(table)) if has_types(path) else table


def _show(parts: Iterator[pl.DataFrame], essential: Sequence[str]) -> None:
    from nearfit.cli.terminal.view import show_table

    rows = next(parts)
    height = rows.height + sum(map(len, parts))
    console.show_notes()
    rows = pl.DataFrame(list(map(flat, rows if height <= _MOST_SHOWN else rows[:20])))
    numeric = {*as_numbers(rows), *(column.name for column in rows if column.dtype.is_numeric())}
    show_table(rows, numeric, essential, height - rows.height)


def _slices(parts: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    for part in parts:
        yield from part.iter_slices(_ROWS_AT_ONCE) if part.height > _ROWS_AT_ONCE else [part]


def _encoded(write: Callable[..., Any], **options: Any) -> bytes:
    buffer = io.BytesIO()
    write(buffer, **options)
    return buffer.getvalue()


def _csv(parts: Iterable[pl.DataFrame], separator: str) -> Iterator[Any]:
    """Delimited text, with a ' before each cell that a spreadsheet would run as a formula."""
    formulas = 0

    def inert(columns: list[pl.Series]) -> pl.DataFrame:
        nonlocal formulas
        columns = [each.cast(pl.String) if type(each.dtype) in _CODED else each for each in columns]
        risky = names_where(text_columns(columns), lambda text: text.str.contains(_FORMULA))
        safe: dict[str, pl.Series] = {}
        for bundle in bundles(column for column in columns if column.name in risky):
            formulas += int(bundle.cells.str.contains(_FORMULA).sum())
            safe |= bundle.split(bundle.cells.str.replace(_FORMULA, "'$1"), repeat(True))
        return replaced(columns, safe)

    for place, rows in enumerate(_slices(parts)):
        if not place:
            names = inert([pl.Series(rows.columns)]).transpose()
            yield _encoded(names.write_csv, separator=separator, include_header=False)
        rows = inert(list(map(flat, rows)))
        yield _encoded(rows.write_csv, separator=separator, include_header=False)
    if formulas:
        console.note(
            f"put ' before {console.counted(formulas, 'cell')} that a spreadsheet would run as a "
            "formula; Parquet and JSON keep such text as it is"
        )


def _json(parts: Iterable[pl.DataFrame], is_array: bool) -> Iterator[Any]:
    before = b"["
    for rows in _slices(parts):
        rows = rows.with_columns(flat(c) for c in rows if is_foreign(c) or c.dtype == pl.Binary)
        if not is_array:
            yield _encoded(rows.write_ndjson)
        elif rows.height:
            yield before + _encoded(rows.write_json)[1:-1]
            before = b","
    if is_array:
        yield b"[]" if before == b"[" else b"]"


def _parquet(parts: Iterator[pl.DataFrame], path: Path) -> Iterator[Any]:
    """The bytes of a Parquet file. Several parts are kept on disk beside `path` until the last."""
    first, second = next(parts), next(parts, None)
    if second is None:
        yield _encoded(first.write_parquet)
        return
    with TemporaryDirectory(".part", ".nearfit-", path.parent) as name:
        files: list[Path] = []
        for part in chain([first, second], parts):
            files.append(Path(name, str(len(files))))
            files[-1].write_bytes(_encoded(part.write_parquet))
        whole = Path(name, "whole")
        pl.scan_parquet(files, glob=False, low_memory=True).sink_parquet(whole)
        with whole.open("rb") as file:
            yield from iter(lambda: file.read(1 << 24), b"")
