"""What only a new process shows: the compile cache, other processors, fork, signals, imports."""

import os
import platform
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import nearfit
from nearfit.core.jit.numba_private.machine import cpu_features

DISTANCES = """
import nearfit as nf
assert nf.distances([[3, 4]], [0, 0], "{metric}") == {value}
"""
EUCLIDEAN = DISTANCES.format(metric="euclidean", value=5)
MANHATTAN = DISTANCES.format(metric="manhattan", value=7)
COMPILES_NOTHING = """
from numba.core import event
with event.install_recorder("numba:compile") as compiled:
    exec({script!r})
assert not compiled.buffer
"""
posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")


def start(script, **environment):
    environment = os.environ | {name: str(value) for name, value in environment.items()}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-c", script], env=environment, **pipes)


def finish(process):
    output, errors = process.communicate(timeout=300)
    assert process.returncode == 0, errors
    return output


def test_the_cache_survives_rivals_and_damage(tmp_path):
    for process in [
        start(script, NUMBA_CACHE_DIR=tmp_path) for script in (EUCLIDEAN, MANHATTAN, EUCLIDEAN)
    ]:
        finish(process)
    warm = COMPILES_NOTHING.format(script=EUCLIDEAN + MANHATTAN)
    finish(start(warm, NUMBA_CACHE_DIR=tmp_path))
    for number, path in enumerate(sorted(tmp_path.rglob("*.nbc"))):
        content = path.read_bytes()
        path.write_bytes(
            content[:100] if number % 2 else content[:900] + bytes(500) + content[1400:]
        )
    finish(start(EUCLIDEAN + MANHATTAN, NUMBA_CACHE_DIR=tmp_path))
    finish(start(warm, NUMBA_CACHE_DIR=tmp_path))


def test_a_further_variant_compiles_no_helper_that_it_shares(tmp_path):
    script = """
import nearfit as nf
from numba.core import event
with event.install_recorder("numba:compile") as compiled:
    assert list(nf.nearest([[0, 0], [3, 3], [0, 5]], [0, 0], 3, "{}").indices) == {}
print(*(each.data["dispatcher"].__qualname__ for _, each in compiled.buffer))
"""
    first, second = (
        {*finish(start(script.format(*job), NUMBA_CACHE_DIR=tmp_path)).split()}
        for job in [("euclidean", [0, 1, 2]), ("manhattan", [0, 2, 1])]
    )
    assert 0 < len(second) < len(first)
    assert all("<locals>" in name for name in first & second)  # which are Numba's own


def test_a_cache_that_cannot_be_written_is_done_without(tmp_path):
    (tmp_path / "file").touch()
    finish(start(EUCLIDEAN, NUMBA_CACHE_DIR=tmp_path / "file" / "cache"))


@pytest.mark.parametrize(
    "removal",
    [
        "del numba.core.caching.NullCache",
        "del numba.core.compiler.CompileResult._reduce, numba.core.compiler.CompileResult._rebuild",
        "sys.modules['numba.misc.appdirs'] = None; numba.config.CACHE_DIR = ''",
        "del numba.core.cpu._options_mixin._nrt",
        "del numba.core.codegen.JITCodeLibrary",
        "del llvmlite.binding.create_new_module_pass_manager",
    ],
)
def test_it_runs_without_numbas_private_interfaces(removal, tmp_path):
    loading = "import sys, llvmlite, numba; numba.njit(lambda: 0)()"  # Numba imports these names
    finish(start(f"{loading}\n{removal}\n{EUCLIDEAN}", NUMBA_CACHE_DIR=tmp_path))
    kernels = [path for path in tmp_path.rglob("*.nbc") if "helpers." not in path.parent.name]
    assert bool(kernels) != any(name in removal for name in ("NullCache", "_reduce", "appdirs"))


def test_kernels_compile_where_the_users_own_code_does_not(tmp_path):
    script = f"""{EUCLIDEAN}
import numba
assert list(nf.fit([0, 1, 2], [1, 3, 5], 1).coef) == [1, 2]
def gap(u, v):
    return abs(u[0] - v[0])
assert numba.njit(gap) is gap
assert nf.nearest([1, 5], 4, metric=numba.njit(gap)).indices[0] == 1
"""
    finish(start(script, NUMBA_DISABLE_JIT=1, NUMBA_CACHE_DIR=tmp_path))


def test_threadpoolctl_limits_the_first_job_of_a_process():
    script = """
import threading, numpy as np, nearfit as nf, threadpoolctl
with threadpoolctl.threadpool_limits(1):
    nf.nearest(np.random.default_rng(0).random((30_000, 3)), k=3)
assert threading.active_count() == 1
"""
    finish(start(script, NUMBA_NUM_THREADS=4))


def test_a_changed_callee_in_another_file_is_not_run_stale(tmp_path):
    package = shutil.copytree(Path(nearfit.__file__).parent, tmp_path / "nearfit")
    environment = {"PYTHONPATH": tmp_path, "NUMBA_CACHE_DIR": tmp_path / "cache"}
    finish(start(EUCLIDEAN, **environment))
    formulas = package / "neighbours" / "metrics" / "formulas.py"
    formulas.write_text(
        formulas.read_text().replace("return sqrt(squares)\n", "return 2 * sqrt(squares)\n")
    )
    finish(start(DISTANCES.format(metric="euclidean", value=10), **environment))


AVX2 = "+avx,+avx2,+fma,+bmi,+bmi2,+popcnt,+lzcnt,+sse4.2"


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86 processors")
def test_the_byte_filters_are_right_on_other_processors():
    script = """
import numpy as np, nearfit as nf
rows = np.random.default_rng(0).choice([-1.0, 1.0], (700, 45))  # bytes at their extremes
rows[::2] *= np.random.default_rng(1).random((350, 45))
for metric in ("euclidean", "manhattan"):
    found = nf.nearest(rows[:650], rows[650:], 5, metric, method="filter")
    ranks = np.argsort(nf.distances(rows[:650], rows[650:], metric), kind="stable")
    assert (found.indices == ranks[:, :5]).all()
"""
    processes = [start(script, NUMBA_CPU_NAME="generic")]
    if "avx2" in cpu_features():
        processes.append(start(script, NUMBA_CPU_NAME="haswell", NUMBA_CPU_FEATURES=AVX2))
    for process in processes:
        finish(process)


@posix
def test_threads_work_again_after_fork():
    script = """
import multiprocessing, numpy as np, nearfit as nf
rows = np.random.default_rng(0).random((30_000, 3))
def work(_):
    return nf.nearest(rows, k=3, threads=3).distances.sum(), nf.fit(*rows.T[:2], 2).coef[0]
expected = work(0)
with multiprocessing.get_context("fork").Pool(2) as pool:
    assert pool.map(work, range(4)) == [expected] * 4
"""
    finish(start(script))


@posix
def test_arrows_strings_are_labels_after_fork():
    script = """
import multiprocessing, numpy as np, pyarrow as pa, nearfit as nf
x = np.random.default_rng(0).random(300_000)
labels = pa.chunked_array([np.arange(len(x)) % 999]).cast(pa.string())
def work(_):
    return nf.fit_many(x, x * x, 1, by=labels, threads=2).coef.sum()
expected = work(0)
with multiprocessing.get_context("fork").Pool(2) as pool:
    assert pool.map_async(work, range(2)).get(120) == [expected] * 2
"""
    finish(start(script))


@posix
@pytest.mark.parametrize("metric", ["'euclidean'", "lambda u, v: sum(map(abs, u - v))"])
def test_ctrl_c_stops_a_long_search(metric):
    script = f"""
import signal, numpy as np, nearfit as nf
signal.signal(signal.SIGINT, signal.default_int_handler)
rows, metric = np.random.default_rng(0).random((1_000_000, 3)), {metric}
nf.nearest(rows[:50], metric=metric, method="scan")
try:
    print("started", flush=True)
    nf.nearest(rows, metric=metric, method="scan")  # half an hour at least
except KeyboardInterrupt:
    print(nf.nearest([1, 5], 4).indices[0])
"""
    process = start(script)
    assert process.stdout.readline() == "started\n"
    time.sleep(0.5)
    process.send_signal(signal.SIGINT)
    assert finish(process) == "1\n"


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc and RLIMIT_AS")
def test_results_past_a_memory_cap_are_refused_before_they_are_all_counted():
    script = """
import resource, numpy as np, nearfit as nf, pytest
rows = np.random.default_rng(0).random((400_000, 3))  # 8e10 pairs take minutes to count
index = nf.Index(rows, threads=2)
index.within(rows[:5000], 0.01), index.nearest(rows[:5]), nf.distances(rows[:5], rows[:5])
in_use = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (in_use + 10**9,) * 2)
for call in (
    lambda: index.pairs(10),
    lambda: index.within(rows[:2000], 10, mask=rows[:, 0] < 0.5),
    lambda: index.nearest(k=200),
    lambda: nf.distances(rows, rows[:400]),
):
    with pytest.raises(nf.InputError, match="would take"):
        call()
"""
    finish(start(script))


def test_a_small_job_loads_no_library_that_it_does_not_use():
    script = """
import sys, nearfit as nf
assert "numpy" not in sys.modules
nf.nearest([1, 2], 1), nf.fit([0, 1, 2], [0, 1, 3], 1)(2), nf.loess(range(9), range(9)).fitted
unused = {"matplotlib", "polars", "pandas", "narwhals", "rich", "sklearn", "proclimits"}
print(*unused & set(sys.modules))
"""
    assert finish(start(script)).strip() == ""


def test_a_kernel_that_releases_the_gil_is_not_taken_for_one_that_keeps_it():
    from nearfit.core.jit.decorators import kernel, python_calling_kernel

    def variant(decorator):
        return decorator(lambda: 0).py_func.__qualname__

    assert variant(kernel) == variant(kernel) != variant(python_calling_kernel)
