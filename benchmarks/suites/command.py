"""Whole commands against the script that does the same job with pandas, each in a new process.

The time runs from starting Python to the written result, so it includes imports and parsing the
CSV. The compile cache and the operating system's file cache are warm. Values have six decimals.
Both fits give coefficients, their standard errors, the residual deviation and R².
Polars' script checks nothing in the file and loads no Numba, so it shows what reading alone costs.
The aim for 8,000 columns is two seconds, of which the scripts take about a third.
"""

import compileall
import shlex
import subprocess
import sys
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import nearfit
from benchmarks.harness import THREADS, Race, Row

TITLE = "The command"

_COMMAND = "from nearfit.cli.main import main; main()"
_FIT = """
import numpy as np
x, y = table["x"].to_numpy(), table["y"].to_numpy()
coef, cov = np.polyfit(x, y, 3, cov=True)
residuals = y - np.polyval(coef, x)
squares = residuals @ residuals
print(np.sqrt(squares / (len(y) - 4)), 1 - squares / (y.var() * len(y)))
report = np.column_stack([coef, np.sqrt(np.diag(cov))])[::-1]
np.savetxt("theirs.csv", report, delimiter=",", header="coef,stderr", comments="")
"""
_READ = 'import pandas as pd; table = pd.read_csv("points.csv", usecols=["x", "y"])'
_READ_SELECTED = {
    "pandas": """
import pandas as pd
table = pd.read_csv("panel.csv")
table = table[(table.country == "Peru") & (table.year >= 1979)]
""",
    "Polars": """
import polars as pl
table = pl.scan_csv("panel.csv").filter(pl.col("year") >= 1979, country="Peru").collect()
""",
}
_NEAREST = f"""
import numpy as np, pandas as pd
from scipy.spatial import KDTree
points, queries = pd.read_csv("points.csv"), pd.read_csv("queries.csv")
tree = KDTree(points.to_numpy(), balanced_tree=False, compact_nodes=False)
distance, row = tree.query(queries.to_numpy(), workers={THREADS})
found = pd.DataFrame({{"rank": 1, "row": row, "distance": distance}})
parts = [found, queries.add_prefix("query_"), points.iloc[row].reset_index(drop=True)]
pd.concat(parts, axis=1).to_csv("theirs.csv", index_label="query_row")
"""
_WIDE = {
    "nearest wide.csv": """
from scipy.spatial import KDTree
distance, row = (each[:, 1] for each in KDTree(table).query(table, 2))
found = pd.DataFrame({"row": row, "distance": distance})
parts = [found, table.add_prefix("query_"), table.iloc[row].reset_index(drop=True)]
result = pd.concat(parts, axis=1)
""",
    "fit wide.csv -x 1 -y 2-8000 --degree 1": """
coef, squares, *_ = np.polyfit(table.iloc[:, 0], table.iloc[:, 1:], 1, full=True)
result = pd.DataFrame({"slope": coef[0], "residual_sd": np.sqrt(squares / 8)})
""",
    "smooth wide.csv -x 1 -y 2": """
from skmisc.loess import loess
smooth = loess(table.iloc[:, 0], table.iloc[:, 1], surface="direct")
smooth.fit()
result = table.assign(fitted=smooth.outputs.fitted_values)
""",
}


@cache
def _folder(rows: int) -> TemporaryDirectory:
    import polars as pl

    compileall.compile_dir(Path(nearfit.__file__).parent, quiet=1)  # as installing it does
    folder, rng = TemporaryDirectory(), np.random.default_rng(0)
    for name, count in ("points.csv", rows), ("queries.csv", rows // 5):
        table = pl.DataFrame(rng.uniform(0, 10, (count, 3)), ["x", "y", "z"])
        table.write_csv(Path(folder.name, name), float_precision=6)
    countries = pl.Series(["Peru", "Chile", "Bolivia", "Ecuador"]).gather(rng.integers(0, 4, rows))
    panel = pl.DataFrame(rng.uniform(0, 10, (rows, 2)), ["x", "y"])
    panel = panel.with_columns(country=countries, year=rng.integers(1950, 2025, rows))
    panel.write_csv(Path(folder.name, "panel.csv"), float_precision=6)
    wide = pl.DataFrame(rng.uniform(0, 10, (10, 8000)))
    wide.write_csv(Path(folder.name, "wide.csv"), float_precision=6)
    return folder


def _race(rows: int, words: str, peer: str, script: str, columns: list[str]) -> Race:
    import polars as pl

    folder = Path(_folder(rows).name)

    def python(result: str, *arguments: str) -> Path:
        subprocess.run(
            [sys.executable, "-c", *arguments], cwd=folder, check=True, capture_output=True
        )
        return folder / result

    def check(ours: Path, theirs: Path) -> None:
        values = (pl.read_csv(path)[columns].to_numpy() for path in (ours, theirs))
        np.testing.assert_allclose(*values, rtol=1e-7)

    ours = partial(python, "ours.csv", _COMMAND, *shlex.split(words), "-o", "ours.csv")
    return Race(ours, {peer: partial(python, "theirs.csv", script)}, check)


def _fit(rows: int) -> Race:
    words = "fit points.csv -x x -y y --degree 3"
    return _race(rows, words, "pandas + NumPy", _READ + _FIT, ["coef", "stderr"])


def _fit_where(rows: int, reader: str) -> Race:
    words = """fit panel.csv -x x -y y --degree 3 --where "country = 'Peru' and year >= 1979" """
    script = _READ_SELECTED[reader] + _FIT
    return _race(rows, words, f"{reader} + NumPy", script, ["coef", "stderr"])


def _nearest(rows: int) -> Race:
    return _race(
        rows, "nearest points.csv queries.csv", "pandas + SciPy", _NEAREST, ["row", "distance"]
    )


def _wide(words: str, columns: list[str]) -> Race:
    read = 'import numpy as np, pandas as pd; table = pd.read_csv("wide.csv")'
    return _race(1000, words, "pandas", f'{read}{_WIDE[words]}result.to_csv("theirs.csv")', columns)


ROWS = [
    Row("`fit`, degree 3, a CSV of 5M rows", 3, partial(_fit, 5_000_000)),
    Row("the same, `--where` on a label and a year", 2, partial(_fit_where, 5_000_000, "pandas")),
    Row("the same, against a bare Polars script", 1, partial(_fit_where, 5_000_000, "Polars")),
    Row("`nearest`, CSVs of 5M 3-D points and 1M queries", 3, partial(_nearest, 5_000_000)),
    Row("`fit`, degree 3, a CSV of 1,000 rows", 1, partial(_fit, 1000)),
    Row("`nearest`, CSVs of 1,000 3-D points and 200 queries", 1, partial(_nearest, 1000)),
    *(
        Row(f"`{words.split()[0]}`, 8,000 columns of 10 rows", 0.3, partial(_wide, words, columns))
        for words, columns in zip(_WIDE, (["distance"], ["residual_sd"], ["fitted"]), strict=True)
    ),
]
