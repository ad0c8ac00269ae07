import csv
import io
import json
from dataclasses import dataclass

import pytest

from nearfit.cli.main import run
from nearfit.cli.terminal import console


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    console.show_notes()


@pytest.fixture
def save(tmp_path):
    """Write text or bytes to a file, and return its name."""

    def save(content, name="data.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return name

    return save


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def rows(self):
        assert self.status == 0, self.err
        return list(csv.DictReader(io.StringIO(self.out)))

    def column(self, name, kind=float):
        return [kind(row[name]) for row in self.rows]

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    @property
    def error(self):
        assert (self.status, self.out, self.err.count("\n")) == (2, "", 1), self.err
        return self.err


@pytest.fixture
def nearfit(capsys, monkeypatch):
    """Run the command in this process. The first argument is split at spaces."""

    def nearfit(words, *more, stdin=b""):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(stdin))))
        capsys.readouterr()
        status = run([*words.split(), *map(str, more)])
        return Outcome(status, *capsys.readouterr())

    return nearfit


@pytest.fixture
def advised(nearfit):
    """Run a command that must be refused with each piece of `advice`, and then with each."""

    def advised(words, *advice):
        error = nearfit(words).error
        assert all(each in error for each in advice), error
        return [nearfit(f"{words} {each}") for each in advice]

    return advised


@pytest.fixture
def small_blocks(monkeypatch):
    """Make a few hundred rows into many batches."""
    monkeypatch.setattr("nearfit.cli.io.formats.lines.FIRST_BLOCK", 64)
    monkeypatch.setattr("nearfit.cli.io.formats.tokeniser.BLOCK", 256)
    monkeypatch.setattr("nearfit.cli.io.formats.binary.BATCH_ROWS", 64)


@pytest.fixture(scope="session")
def published(reference_data):
    """The folder of publishers' files, and the right answers for them."""
    folder = reference_data / "files"
    return folder, json.loads((folder / "answers.json").read_text())
