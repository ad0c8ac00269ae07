"""The README's rows, in child processes where every library that picks its code at run time is held
to AVX2, as on most laptops: Numba by `NUMBA_CPU_NAME` and `NUMBA_CPU_FEATURES`, NumPy by
`NPY_DISABLE_CPU_FEATURES`, OpenBLAS by `OPENBLAS_CORETYPE`, faiss by `FAISS_SIMD_LEVEL`, and the
matrix products of scikit-learn-intelex by `MKL_ENABLE_INSTRUCTIONS`. The other peers run as they
were built.
"""

import os
import subprocess
import sys

TITLE = "On AVX2"
COLUMNS = ["Work", "nearfit", "Peers, fastest first", "Ratio", "Target"]

SWITCHES = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+bmi,+bmi2,+popcnt,+lzcnt,+sse4.2",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    "OPENBLAS_CORETYPE": "Haswell",
    "FAISS_SIMD_LEVEL": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}
HEADLINES = {
    "few_dimensions": "1M 3-D points, 1M queries",
    "many_dimensions": "(100k × 128|50k × 768), euclidean",
    "custom_metrics": "A Python function|The same declared",
    "fits": "5M rows|20k groups.*labels (in order|shuffled)",
    "loess": "1M rows, degree .; peers",
}

# A library ignores a switch that it does not know, so ask each what it runs.
CHECK = """
import faiss, numpy, scipy.linalg, threadpoolctl
from nearfit.neighbours.methods.quantized.int8_dot import INSTRUCTIONS

assert INSTRUCTIONS == "avx2"
assert faiss.SIMDConfig.get_level_name() == "AVX2"
pools = threadpoolctl.threadpool_info()
assert {pool["architecture"] for pool in pools if pool["internal_api"] == "openblas"} == {"Haswell"}
loops = [loop for each in numpy.lib.introspect.opt_func_info().values() for loop in each.values()]
assert not [loop for loop in loops if "512" in loop["current"] or "V4" in loop["current"]]
"""


def held(*arguments):
    """What Python prints under the switches."""
    environment = os.environ | SWITCHES | {"PYTHONUTF8": "1"}
    return subprocess.check_output([sys.executable, *arguments], env=environment, encoding="utf-8")


def measure(pattern):
    held("-c", CHECK)
    for suite, rows in HEADLINES.items():
        printed = held("-m", "benchmarks", suite, "-k", f"^(?={rows}).*(?:{pattern})")
        table = [line for line in printed.splitlines() if line.startswith("| ")]
        yield from (line.strip("| ").split(" | ") for line in table[2:])
