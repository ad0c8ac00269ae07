"""A new process imports the library and answers one small job. The first run ever has an empty
compile cache, and is allowed five times as long as the scikit-learn script. scikit-learn has no
LOESS, so its script averages neighbours instead, and there the answers are not compared.
"""

import os
import subprocess
import sys
import tempfile
from functools import partial

import numpy as np

from benchmarks.harness import Race, Row

TITLE = "Start-up"

DATA = (
    "import numpy as np; rows = np.random.default_rng(0).random(({rows}, 3)); x, y = rows.T[:2]\n"
)
SEARCH = (
    "import nearfit as nf; print(nf.Index(rows).nearest(rows[:10], 5).distances.sum())",
    "from sklearn.neighbors import NearestNeighbors\n"
    "print(NearestNeighbors().fit(rows).kneighbors(rows[:10])[0].sum())",
)
FIT = (
    "import nearfit as nf; print(nf.fit(x, y, 3)(0.5))",
    "from sklearn.linear_model import LinearRegression\n"
    "print(LinearRegression().fit(np.vander(x, 4), y).predict(np.vander([0.5], 4))[0])",
)
SMOOTH = (
    "import nearfit as nf; print(len(nf.loess(x, y).fitted))",
    "from sklearn.neighbors import KNeighborsRegressor\n"
    "print(len(KNeighborsRegressor().fit(x[:, None], y).predict(x[:, None])))",
)


def run(script, cold=False):
    with tempfile.TemporaryDirectory() as empty:
        environment = os.environ | ({"NUMBA_CACHE_DIR": empty} if cold else {})
        return float(subprocess.check_output([sys.executable, "-c", script], env=environment))


def race(scripts, rows, cold):
    ours, theirs = (DATA.format(rows=rows) + script for script in scripts)
    peers = {"scikit-learn": partial(run, theirs)}
    return Race(partial(run, ours, cold), peers, np.testing.assert_allclose)


JOBS = [
    ("Search 1,000 points", SEARCH, 1000),
    ("Search 10,000 points", SEARCH, 10_000),
    ("Fit 1,000 rows", FIT, 1000),
    ("Smooth 1,000 rows", SMOOTH, 1000),
]
ROWS = [
    Row(
        f"{name}, {'first run ever' if cold else 'warm cache'}",
        0.2 if cold else 2,
        partial(race, *job, cold),
    )
    for cold in (False, True)
    for name, *job in JOBS
]
