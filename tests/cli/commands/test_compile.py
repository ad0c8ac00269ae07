import os
import subprocess
import sys

import pytest

from nearfit.cli import warmup

# Every kernel that a process has not used yet is first looked for in the cache.
TYPICAL = """
import sys, numpy as np, nearfit as nf
from nearfit.scipy import KDTree
from nearfit.cli.warmup import run
from nearfit.core.jit.cache import KernelFiles

for name in sys.argv[1:]:
    run(name)
read = KernelFiles.read
KernelFiles.read = lambda files, key: (
    files._name != "needed" and print(files._name, key)  # which is a marker, and no kernel
) or read(files, key)

rows = np.random.default_rng(1).normal(size=(200_000, 3))
x, y, z = rows[:30_000].T
nf.nearest(rows, rows[:50_000] + 0.1, 5), nf.nearest(rows[:50], [0, 0, 0])
index = nf.Index(rows)
index.nearest(rows[7], 20), index.within(rows[:1000], 0.05), index.pairs(0.01)
KDTree(rows[:200]).query(rows[:9], 2), (tree := KDTree(rows[:9000])).count_neighbors(tree, 1.0)
fit = nf.fit(x, y, 5)
fit.summary(), fit(z), nf.fit([1, 2, 3, 4], [2, 4, 7, 7], 1).coef
nf.fit_many(x, y, 1, by=np.arange(len(x)) % 300).coef
nf.loess(x, y, span=0.3).interval(), nf.loess(x[:60], y[:60])(0.1)
"""


def test_typical_jobs_need_no_kernel_beyond_those_of_the_list():
    jobs = "nearest in few columns", "nearest by SciPy's KDTree", "fit", "fit of groups"
    command = [sys.executable, "-c", TYPICAL, *jobs, "smooth in 1 predictor"]
    ran = subprocess.run(command, capture_output=True, text=True)
    assert (ran.returncode, ran.stdout) == (0, ""), ran.stderr


def test_workers_do_the_jobs_of_the_kinds_asked_for(nearfit):
    outcome = nearfit("compile fit --processes 2")
    assert (outcome.status, outcome.err) == (0, "")
    assert outcome.out.startswith("Compiled 3 jobs into ")


def test_a_job_that_fails_is_named(nearfit, monkeypatch):
    monkeypatch.setattr(warmup, "JOBS", {"fit that no worker knows": None})
    assert "'fit that no worker knows' failed: KeyError" in nearfit("compile").error


@pytest.mark.parametrize("words", ["compile fits", "compile --processes 0"])
def test_bad_arguments(nearfit, words):
    assert "must be" in nearfit(words).error


def test_a_cache_that_cannot_be_written_is_an_error(save, tmp_path):
    variables = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / save("") / "cache")}
    command = [sys.executable, "-m", "nearfit", "compile"]
    ran = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert (ran.returncode, ran.stdout) == (2, "")
    assert "cannot be written (Not a directory); set NUMBA_CACHE_DIR" in ran.stderr
