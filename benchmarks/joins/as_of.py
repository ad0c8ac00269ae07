"""Each trade's last quote, through `nf.join(…, direction="backward", how="left")`, on two tables of
a time in nanoseconds, a label and a number. The peers' times include sorting where the rows are
shuffled; nearfit's include putting its result in the order of the trades.
"""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl

import nearfit as nf
from benchmarks.harness import Race, Row

TITLE = "As-of joins"


def tables(count, keys, kind, is_sorted):
    rng = np.random.default_rng(0)
    names = pl.Series([f"T{number:05}" for number in range(keys)])
    labels = {"text": names, "categories": names.cast(pl.Categorical), "integers": names.rank()}
    for name in "trade", "quote":
        times = np.cumsum(rng.integers(1, 6 * 10**9, count)) + 17 * 10**17
        yield pl.DataFrame(
            {
                "time": (times if is_sorted else rng.permutation(times)).view("M8[ns]"),
                "key": labels[kind].gather(rng.integers(keys, size=count)),
                name: np.arange(count, dtype=float),
            }
        )


def as_of(count, keys, kind, is_sorted, library="Polars"):
    trades, quotes = tables(count, keys, kind, is_sorted)
    by = "key" if keys > 1 else None
    if is_sorted == "by label":
        trades, quotes = (each.sort("key", "time") for each in (trades, quotes))
        trades = trades.with_columns(trade=np.arange(count, dtype=float))
    if library == "pandas":
        trades, quotes = trades.to_pandas(), quotes.to_pandas()

    def in_polars():
        left, right = (each if is_sorted else each.sort("time") for each in (trades, quotes))
        return left.join_asof(right, on="time", by=by, check_sortedness=False)

    def in_pandas():
        sides = (each if is_sorted else each.sort_values("time") for each in (trades, quotes))
        return pd.merge_asof(*sides, on="time", by=by)

    def check(ours, theirs):
        order = theirs["trade"].to_numpy().astype(int)
        np.testing.assert_array_equal(ours["quote"].to_numpy()[order], theirs["quote"].to_numpy())

    return Race(
        lambda: nf.join(trades, quotes, "time", by=by, direction="backward", how="left"),
        {library: in_pandas if library == "pandas" else in_polars},
        check,
    )


MANY = 5_000_000
ROWS = [
    *(
        Row(
            f"5M rows, {order}, by {keys:,} {labels}",
            1,
            partial(as_of, MANY, keys, kind, order == "sorted"),
        )
        for order in ("sorted", "shuffled")
        for keys, kind, labels in [
            (10, "text", "strings"),
            (1000, "text", "strings"),
            (100_000, "text", "strings"),
            (1000, "categories", "categories"),
            (1000, "integers", "integers"),
        ]
    ),
    Row(
        "5M rows, sorted by label and then time, 1,000 strings",
        1,
        partial(as_of, MANY, 1000, "text", "by label"),
    ),
    Row("5M rows, sorted, no labels", 1, partial(as_of, MANY, 1, "integers", True)),
    Row("5M rows, shuffled, no labels", 1, partial(as_of, MANY, 1, "integers", False)),
    Row(
        "5M rows in pandas, sorted, by 1,000 strings",
        1,
        partial(as_of, MANY, 1000, "text", True, "pandas"),
    ),
    Row(
        "5M rows in pandas, shuffled, by 1,000 strings",
        1,
        partial(as_of, MANY, 1000, "text", False, "pandas"),
    ),
    Row("10k rows, sorted, by 10 strings", 1, partial(as_of, 10_000, 10, "text", True)),
]
