"""A new process imports the library and answers one small job. The first run ever has an empty
compile cache, and is allowed four times as long as the scikit-learn script. A further variant has
the cache that a Euclidean tree search in 3-D leaves, or a smooth, and is allowed one and a half
times as long. scikit-learn has no LOESS, so its script averages neighbours instead; there and in
the demo, the answers are not compared.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from functools import cache, partial

import numpy as np

from benchmarks.harness import Race, Row

TITLE = "Start-up"

DATA = (
    "import numpy as np; rows = np.random.default_rng(0).random(({rows}, 3)); x, y = rows.T[:2]\n"
)


def search(queries=10, columns=3, metric="euclidean"):
    points = f"rows = rows[:, :{columns}].copy()\n"
    return (
        f"{points}import nearfit as nf\n"
        f"print(nf.Index(rows, {metric!r}).nearest(rows[:{queries}], 5).distances.sum())",
        f"{points}from sklearn.neighbors import NearestNeighbors\n"
        f"print(NearestNeighbors(metric={metric!r}).fit(rows).kneighbors(rows[:{queries}])[0].sum())",
    )


TREE = search(100_000), 100_000  # a scan would take longer than compiling the tree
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
SURFACE = tuple(
    script.replace("loess(x, y)", "loess(rows[:, ::2], y)").replace("x[:, None]", "rows[:, ::2]")
    for script in SMOOTH
)


def fit(call):
    """Another kind of fit, against the plain one of scikit-learn. Answers are not compared."""
    return f"import nearfit as nf; {call}; print(0)", FIT[1].replace("print(", "print(0 * ")


def smooth(call):
    return SMOOTH[0].replace("nf.loess(x, y).fitted", call), SMOOTH[1]


DEMO = (
    "from nearfit.cli.main import run; print(run(['demo', '-o', 'demo.txt']))",
    "import matplotlib.pyplot as plt\n"
    "from sklearn.linear_model import LinearRegression\n"
    "from sklearn.neighbors import NearestNeighbors\n"
    "NearestNeighbors().fit(rows).kneighbors(rows[:1])\n"
    "figure, axes = plt.subplots(1, 5, figsize=(11, 5), layout='constrained')\n"
    "for panel, powers in zip(axes, (np.vander(x, n) for n in (1, 2, 4, 6, 10))):\n"
    "    panel.plot(x, LinearRegression().fit(powers, y).predict(powers), x, y, 'o')\n"
    "figure.savefig('demo.png', dpi=200); print(0)",
)


def run(script, folder=None):
    """Run a script with this compile cache, or else with the usual one."""
    environment = os.environ | ({"NUMBA_CACHE_DIR": folder} if folder else {})
    with tempfile.TemporaryDirectory() as home:
        options = {"env": environment, "cwd": home, "check": True, "capture_output": True}
        return float(subprocess.run([sys.executable, "-c", script], **options).stdout)


def run_first(script):
    with tempfile.TemporaryDirectory() as folder:
        return run(script, folder)


@cache
def cache_after(scripts, rows):
    folder = tempfile.TemporaryDirectory()
    run(DATA.format(rows=rows) + scripts[0], folder.name)
    return folder


def run_further(script, first=TREE):
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(cache_after(*first).name, folder, dirs_exist_ok=True)
        return run(script, folder)


def race(runner, scripts, rows):
    ours, theirs = (DATA.format(rows=rows) + script for script in scripts)
    peers = {"scikit-learn": partial(run, theirs)}
    return Race(partial(runner, ours), peers, np.testing.assert_allclose)


JOBS = [
    ("Search 1,000 points", search(), 1000),
    ("Search 10,000 points", search(), 10_000),
    ("Search 100k points for 100k", *TREE),
    ("Fit 1,000 rows", FIT, 1000),
    ("Smooth 1,000 rows", SMOOTH, 1000),
    ("Smooth 1,000 rows in two predictors", SURFACE, 1000),
]
FITS = {
    "groups": "nf.fit_many(x, y, 2, by=np.arange(1000) % 20).coef",
    "series": "nf.fit_many(x, rows, 2).coef",
    "robust": "nf.fit(x, y, 3, robust=True).coef",
    "automatic degree": "nf.fit(x, y, 'auto').coef",
    "two predictors": "nf.fit(rows[:, ::2], y, 2).coef",
}
FURTHER_FITS = {"terms": "nf.fit(x, y, 5).coef", "weights": "nf.fit(x, y, 3, weights=x).coef"}
SMOOTHS = {
    "robust": "nf.loess(x, y, robust=True).fitted",
    "automatic span": "nf.loess(x, y, 'auto').fitted",
    "band": "nf.loess(x, y).interval().upper",
    "band in two predictors": "nf.loess(rows[:, ::2], y).interval().upper",
}
FURTHER_SMOOTHS = [
    ("degree", "nf.loess(x, y, degree=1).fitted", SMOOTH),
    ("predictor", "nf.loess(rows, y).fitted", SURFACE),
]
VARIANTS = [
    ("metric", search(100_000, metric="manhattan"), 100_000),
    ("dimension", search(100_000, columns=2), 100_000),
]
ROWS = [
    *(Row(f"{name}, warm cache", 2, partial(race, run, *job)) for name, *job in JOBS),
    *(
        Row(f"{name}, first run ever", 1 / 4, partial(race, run_first, *job))
        for name, *job in [*JOBS, ("`nearfit demo`", DEMO, 10)]
    ),
    *(
        Row(f"Search 100k points, a further {name}", 0.67, partial(race, run_further, *job))
        for name, *job in VARIANTS
    ),
    *(
        Row(
            f"Fit 1,000 rows, {name}, first run ever",
            1 / 4,
            partial(race, run_first, fit(call), 1000),
        )
        for name, call in FITS.items()
    ),
    *(
        Row(
            f"Fit 1,000 rows, then with other {name}",
            0.67,
            partial(race, partial(run_further, first=(FIT, 1000)), fit(call), 1000),
        )
        for name, call in FURTHER_FITS.items()
    ),
    *(
        Row(
            f"Smooth 1,000 rows, {name}, first run ever",
            1 / 4,
            partial(race, run_first, smooth(call), 1000),
        )
        for name, call in SMOOTHS.items()
    ),
    *(
        Row(
            f"Smooth 1,000 rows, a further {name}",
            0.67,
            partial(race, partial(run_further, first=(first, 1000)), smooth(call), 1000),
        )
        for name, call, first in FURTHER_SMOOTHS
    ),
]
