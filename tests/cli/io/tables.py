"""Reading a file's columns as the commands do."""

from nearfit.cli.io.dialect import Dialect
from nearfit.cli.io.source import stacked
from nearfit.cli.io.table import open_table
from nearfit.cli.terminal import console


def read(path, columns="x,y", *, labels=None, carry=False, **dialect):
    """The named columns as lists, by their names."""
    with open_table(str(path), [columns], Dialect(**dialect)) as table:
        parsers = {key: table.kinds.values(key) for key in table.keys([columns])}
        if labels:
            parsers[table.key(labels)] = table.kinds.labels()
        rows = stacked(table.batches(parsers, table.names if carry else ()))
        keys = table.names if carry else parsers
        return {table.names[key].lower(): rows[key].to_list() for key in keys}


def notes(capsys):
    console.show_notes()
    return capsys.readouterr().err
