"""Objects of every kind that can be saved, and what each must answer.

`python -m tests.saved.make` writes them into the folder of the current format. Run it whenever that
format changes, and never for one that has been released.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

import nearfit as nf
from nearfit.core.storage import FORMAT

# Whole numbers from a formula, so that the data is the same for ever.
TABLE = (np.arange(120 * 20) ** 2 * 7919 % 1009).reshape(120, 20) / 16 + 1
POINTS, QUERIES = TABLE[:110], TABLE[110:]
X, Y = TABLE[:40, 0], TABLE[:40, 1]
DAYS = np.datetime64("2020-01-01") + np.arange(40) * 3
WORDS = ["near", "fit", "neat", "fear", "nan", "ünïcode", ""]
SERIES = [row.reshape(10, 2)[: 6 + place % 5] for place, row in enumerate(TABLE[:36])]
MIXED = pd.DataFrame(
    {"x": np.where(X > 9, X, np.nan), "day": DAYS, "word": (WORDS * 6)[:40], "high": Y > 30}
)


def blocks(u, v):
    return abs(u[0] - v[0]) + abs(u[1] - v[1])


def changed_index():
    index = nf.Index(np.repeat(POINTS[:30, :3], 20, axis=0), method="tree")
    index.add(QUERIES[:, :3] + 1)
    index.remove([0, 1, 602])
    return index


def index_case(columns, *metric, **options):
    return (
        lambda: nf.Index(POINTS[:, :columns], *metric, **options),
        lambda index: index.nearest(QUERIES[:, :columns], 3),
    )


def fit_case(x, **options):
    def answer(fit):
        return [*fit.coef, *fit.stderr, *fit(x[:3]), *fit.interval(x[:3])[0], fit.r2]

    return lambda: nf.fit(x, Y, **options), answer


def smooth_case(x, **options):
    def answer(smooth):
        return [*smooth.fitted, *smooth(x[:3]), *smooth.stderr_at(x[:3]), smooth.df]

    return lambda: nf.loess(x, Y, **options), answer


CASES = {
    "tree": index_case(3, method="tree"),
    "scan": index_case(3, "minkowski", p=3, box=70),
    "projected": index_case(18, "mahalanobis", method="tree"),
    "filter": index_case(20, "cosine", method="filter"),
    "halves": (
        lambda: nf.Index(np.float16(POINTS), method="filter"),
        lambda index: index.nearest(QUERIES, 3),
    ),
    "grid": index_case(20, "manhattan", method="filter"),
    "declared": index_case(2, nf.Metric(blocks, triangle=True), method="tree"),
    "changed": (changed_index, lambda index: index.nearest(QUERIES[:, :3], 25)),
    "bits": (
        lambda: nf.Index(POINTS > 30, "jaccard"),
        lambda index: index.nearest(QUERIES > 30, 3),
    ),
    "words": (
        lambda: nf.Index(WORDS, "levenshtein", method="filter"),
        lambda index: index.nearest(["nea", "unicode"], 3),
    ),
    "sparse": (
        lambda: nf.Index(csr_array(POINTS * (POINTS > 50)), "manhattan", method="filter"),
        lambda index: index.nearest(QUERIES * (QUERIES > 50), 3),
    ),
    "tfidf": (
        lambda: nf.Index(WORDS, "tfidf", method="filter"),
        lambda index: index.nearest(["nea", "Unicode fit"], 3),
    ),
    "gower": (
        lambda: nf.Index(MIXED[:30], nf.metrics.Gower(w=[1, 2, 3, 4]), method="filter"),
        lambda index: index.nearest(MIXED[30:], 3),
    ),
    "gaps": (
        lambda: nf.Index(
            np.where(POINTS > 9, POINTS, np.nan)[:, :5], "nan_euclidean", method="filter"
        ),
        lambda index: index.nearest(QUERIES[:, :5], 3),
    ),
    "weights": index_case(3, nf.metrics.Manhattan(w=[2, 0, 0.5]), method="filter"),
    "seuclidean": index_case(3, "seuclidean", method="scan"),
    "series": (
        lambda: nf.Index(SERIES[:30], nf.metrics.DTW(window=2), method="filter"),
        lambda index: index.nearest(SERIES[30:], 3),
    ),
    "packed": (
        lambda: nf.Index(
            np.packbits(POINTS > 30, axis=1), nf.metrics.Jaccard(packed=True), method="filter"
        ),
        lambda index: index.nearest(np.packbits(QUERIES > 30, axis=1), 3),
    ),
    "line": index_case(1, method="tree"),
    "times": (
        lambda: nf.Index((2**60 + np.arange(9) * 7 % 9).view("M8[ns]"), method="tree"),
        lambda index: index.nearest(np.datetime64("2020"), 3).distances.view(np.int64) % 1000,
    ),
    "named": (
        lambda: nf.Index(pd.DataFrame({"t": 2**60 + np.arange(9) ** 2, "z": np.arange(9)})),
        lambda index: index.nearest(pd.DataFrame({"z": [1], "t": [2**60 + 7]}), 3),
    ),
    "fit": fit_case(X, degree=3, weights=TABLE[:40, 2]),
    "dated-fit": fit_case(DAYS, degree=2, robust=True),
    "restrained-fit": fit_case(X, degree=3, ridge=2.0, through=[(0, 1)]),
    "sandwich-fit": fit_case(DAYS, degree=1, errors="autocorrelated"),
    "surface": fit_case(TABLE[:40, 2:4], degree=2),
    "groups": (
        lambda: nf.fit_many(X, Y, 1, by=["a", "b"] * 20),
        lambda fits: [*fits.coef.ravel(), fits["b"](3.0)],
    ),
    "cube": (
        lambda: nf.fit_many(DAYS[:10] - DAYS[0], Y.reshape(2, 10, 2), 1, axis=1),
        lambda fits: [
            *fits[1, 0].coef,
            *fits.residuals(DAYS[:10] - DAYS[0], X.reshape(2, 10, 2))[1, :, 1],
        ],
    ),
    "chosen-degrees": (
        lambda: nf.fit_many(X, np.column_stack([Y, X**2 + Y]), "auto"),
        lambda fits: [*fits.degrees, *fits.coef.ravel(), fits[1](3.0)],
    ),
    "smooth": smooth_case(DAYS, span=0.5, robust=True),
    "smooth-ticks": smooth_case(
        DAYS + (10**15 * np.arange(len(DAYS)) + 1).astype("m8[ns]"), window=9, side="past"
    ),
    "smooth-past": smooth_case(
        DAYS, radius=np.timedelta64(300, "h"), side="past", kernel="uniform"
    ),
    "smooths": (
        lambda: nf.loess_many(DAYS, Y, by=["b", "a"] * 20, radius=np.timedelta64(900, "D")),
        lambda smooths: [*smooths.fitted, *smooths["b"].stderr],
    ),
    "smooths-cube": (
        lambda: nf.loess_many(X, TABLE[:40, :4].reshape(40, 2, 2), window=15),
        lambda smooths: smooths.fitted.ravel(),
    ),
    "smooth-surface": smooth_case(TABLE[:40, 2:4], weights=TABLE[:40, 5]),
}


def load(path):
    return nf.load(path, metric=blocks if path.stem == "declared" else None)


if __name__ == "__main__":
    folder = Path(__file__).parent / f"format{FORMAT}"
    folder.mkdir(exist_ok=True)
    answers = {}
    for name, (make, answer) in CASES.items():
        make().save(folder / f"{name}.nearfit")
        answers[name] = np.asarray(answer(make()), float).tolist()
    (folder / "answers.json").write_text(json.dumps(answers) + "\n")
