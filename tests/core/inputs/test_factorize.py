import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from nearfit.core.inputs import factorize
from nearfit.core.inputs.factorize import MISSING, encode
from nearfit.core.inputs.shared_codes import shared_codes

WORDS = ["b", None, "é", "a", "b", "", "a", None, "c"]


@pytest.mark.parametrize(
    "column",
    [
        WORDS,
        pd.Series(WORDS),
        pl.Series(WORDS),
        pl.Series(["unused", *WORDS], dtype=pl.Categorical)[1:],
        pl.Series(WORDS, dtype=pl.Enum(["c", "unused", "é", "b", "a", ""])),
        pa.chunked_array([WORDS[:1], [], WORDS[1:]], pa.string()),
        pa.chunked_array([WORDS], pa.large_string()),
        pa.chunked_array([pa.array(["unused", *WORDS]).dictionary_encode()[1:]]),
    ],
    ids=type,
)
@pytest.mark.parametrize("few", [0, 99])
def test_text_in_any_container(column, few, monkeypatch):
    monkeypatch.setattr(factorize, "_FEW_STRINGS", few)
    monkeypatch.setattr(factorize, "TEXT_CHUNK", 1)
    labels, codes = encode(column, threads=3)
    assert labels.tolist() == ["", "a", "b", "c", "é"]
    assert codes.tolist() == [2, MISSING, 4, 1, 2, 0, 1, MISSING, 3]
    assert [len(part) for part in encode(column[:0])] == [0, 0]


TIMES = np.array(["2024-01-01", "2024-01-02", "2024-01-02T00:00:00.000000001"], "M8[ns]")
SPANS = np.array([0, 10**9, 10**9 + 1], "m8[ns]")


@pytest.mark.parametrize(
    ("column", "second"),
    [
        (TIMES, pd.Timestamp("2024-01-02")),
        (TIMES, dt.date(2024, 1, 2)),
        (TIMES, np.datetime64("2024-01-02")),
        (pd.Series(TIMES).astype("category"), dt.datetime(2024, 1, 2)),
        (pd.Series(TIMES).dt.tz_localize("UTC"), pd.Timestamp("2024-01-02 01:00+01:00")),
        (SPANS, dt.timedelta(seconds=1)),
        (list(pd.Series(SPANS)), np.timedelta64(1, "s")),
        (np.array([0, 1, 2]), 1.0),
        (pl.Series([0.5, 1.0, 2.0]), 1),
        (["1", 1, 1.5], Decimal(1)),
        (np.array([2**60 - 1, 2**60, 2**60 + 1]), 2.0**60),
        (pd.DataFrame({"t": TIMES, "n": 1.0}), (dt.date(2024, 1, 2), 1)),
    ],
)
def test_labels_are_compared_by_value(column, second):
    codes, (code,) = shared_codes(column=column, other=[second])
    assert (codes == code).tolist() == [False, True, False]


@pytest.mark.parametrize("values", [2, 30])
def test_rows_of_frames_are_equal_where_all_their_labels_are(values):
    rng = np.random.default_rng(0)
    table = np.where(rng.random((200, 3)) < 0.05, np.nan, rng.integers(values, size=(200, 3)))
    table[100:150] = table[:50]
    codes = np.concatenate(shared_codes(a=pd.DataFrame(table[:99]), b=pl.DataFrame(table[99:])))
    is_equal = (codes == codes[:, None]) & (codes != MISSING)
    np.testing.assert_array_equal(is_equal, (table == table[:, None]).all(axis=2))


def test_each_column_of_a_frame_must_agree_on_having_a_zone():
    naive = pd.DataFrame({"n": 1, "t": TIMES})
    with pytest.raises(ValueError, match="a has no time zone"):
        shared_codes(a=naive, b=naive.assign(t=naive.t.dt.tz_localize("UTC")))
