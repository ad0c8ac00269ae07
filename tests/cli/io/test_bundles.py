"""Columns that are handled together come out as each would alone."""

from copy import copy

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_series_equal

from nearfit.cli.io import bundles, output
from nearfit.cli.io.parsers.batch import parse, parse_plain
from nearfit.cli.io.parsers.faults import BadCell
from nearfit.cli.io.parsers.numbers import NumberParser

SPELLINGS = [
    ["1", "-20", "900", "0", None],
    ["1.5", "0.25", "1e3", "7", "NA", "nan", "-9.9", "-99", ""],
    ["1,5", "0,25", "3", "NA", "-9,9", "1,234", "1,5e3"],
    ["1.234", "12.500", "900", "1,234", "1.234,5", " 2", "−3", "x", "1 000"],
    ["9007199254740993", "1", "007", "1.1", "1.10", "0.12345678901234567890", "0.1234567890123456"],
]


def drawn(random, count=60):
    pools = (SPELLINGS[pick] for pick in random.integers(len(SPELLINGS), size=count))
    cells = ([pool[pick] for pick in random.integers(len(pool), size=3)] for pool in pools)
    return {str(key): pl.Series(str(key), each, pl.String) for key, each in enumerate(cells)}


@pytest.mark.parametrize("file_mark", [".", ",", None])
@pytest.mark.parametrize("decimal", [".", ",", None])
@pytest.mark.parametrize("codes", [(), ("-99", "-9,9")])
def test_plain_numbers_leave_values_and_parsers_as_parsing_would(file_mark, decimal, codes):
    random, taken = np.random.default_rng(0), 0
    parsers = {key: NumberParser(codes, decimal, file_mark) for key in drawn(random)}
    for _ in range(3):
        cells, alone = drawn(random), {key: copy(parser) for key, parser in parsers.items()}
        for key, values in parse_plain(parsers, cells).items():
            assert_series_equal(values, parse(alone[key], cells, key), check_exact=True)
            taken += 1
        assert parsers == alone
    assert taken > 20


@pytest.mark.parametrize("dtype", [pl.Float32, pl.Float64, pl.Int64, pl.UInt8, pl.Boolean])
def test_typed_columns_do_too(dtype):
    rows = [[1.0, 0.0, None], [np.nan, 2.5, 99.0], [2.0**60, 1.0, 1.0]] * 6
    cells = {str(k): pl.Series(str(k), row).cast(dtype, strict=False) for k, row in enumerate(rows)}
    plain = parse_plain({key: NumberParser(["99"]) for key in cells}, cells)
    assert len(plain) >= 12
    for key, values in plain.items():
        assert_series_equal(values, parse(NumberParser(["99"]), cells, key), check_exact=True)


def test_a_column_that_is_not_finite_is_left_to_its_parser():
    cells = {str(key): pl.Series(str(key), ["1", "inf" if key == 5 else "2"]) for key in range(20)}
    assert "5" not in parse_plain({key: NumberParser() for key in cells}, cells)
    with pytest.raises(BadCell):
        parse(NumberParser(), cells, "5")


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl"])
def test_output_does_not_depend_on_the_bundles(name, tmp_path, monkeypatch):
    table = pl.DataFrame(drawn(np.random.default_rng(1), 200)).with_columns(formula=pl.lit("=1"))
    written = set()
    for most in 1, 20, 1000:
        monkeypatch.setattr(bundles, "_MOST_CELLS", most)
        output.write_table([output.with_types(table, tmp_path / name)], tmp_path / name)
        written.add((tmp_path / name).read_bytes())
    assert len(written) == 1
