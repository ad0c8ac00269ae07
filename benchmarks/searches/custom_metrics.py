"""Each run defines its function anew, so nearfit's time includes compiling it, and building the
index. The words are those of the installed libraries' source, and each query is one of them with
two letters changed.
"""

from functools import partial

import numpy as np

import nearfit as nf
from benchmarks import text
from benchmarks.harness import THREADS, Race, Row
from benchmarks.searches.few_dimensions import same_distances

TITLE = "Users' metrics and edit distance"


def new_metric():
    def stretched(u, v):
        return np.sqrt((u[0] - v[0]) ** 2 + (u[1] - v[1]) ** 2 + 4 * (u[2] - v[2]) ** 2)

    return stretched


def user_metric(n, m, triangle):
    from sklearn.neighbors import NearestNeighbors

    points, queries = np.split(np.random.default_rng(0).random((n + m, 3)), [n])
    algorithm = "ball_tree" if triangle else "brute"

    def peer():  # on one thread, since the function holds the GIL and more are slower
        model = NearestNeighbors(n_neighbors=5, algorithm=algorithm, metric=new_metric())
        return model.fit(points).kneighbors(queries)[0]

    def ours():
        return nf.Index(points, nf.Metric(new_metric(), triangle)).nearest(queries, 5)

    return Race(ours, {f"scikit-learn {algorithm}": peer}, same_distances)


def levenshtein():
    from rapidfuzz.distance import Levenshtein
    from rapidfuzz.process import cdist

    words, rng = text.words(150_000), np.random.default_rng(0)
    queries = [f"x{words[row][1:-1]}y" for row in rng.integers(len(words), size=200)]

    def peer():
        edits = cdist(queries, words, scorer=Levenshtein.distance, dtype=np.int32, workers=THREADS)
        rows = np.argpartition(edits, 5, axis=1)[:, :5]
        return np.sort(np.take_along_axis(edits, rows, axis=1))

    def ours():
        return nf.Index(words, "levenshtein").nearest(queries, 5)

    return Race(ours, {"RapidFuzz cdist and argpartition": peer}, same_distances)


def changing():
    import faiss

    rows = np.random.default_rng(0).random((110_000, 3), np.float32)
    steps = np.split(rows[100_000:], 1000)

    def ours():
        index, found = nf.Index(rows[:100_000]), []
        for step, more in enumerate(steps):
            index.remove(np.arange(10 * step, 10 * step + 10))
            found.append(index.nearest(more, 5).distances)
            index.add(more)
        return np.vstack(found) ** 2

    def peer():
        index, found = faiss.IndexFlatL2(3), []
        index.add(rows[:100_000])
        for more in steps:
            index.remove_ids(faiss.IDSelectorRange(0, 10))
            found.append(index.search(more, 5)[0])
            index.add(more)
        return np.vstack(found)

    # faiss expands the square in float32, which leaves it this absolute error.
    return Race(ours, {"faiss": peer}, partial(np.testing.assert_allclose, atol=1e-6))


ROWS = [
    Row("A Python function, 20k × 2k, full scan", 50, partial(user_metric, 20_000, 2_000, False)),
    Row("The same declared a metric, 200k × 20k", 50, partial(user_metric, 200_000, 20_000, True)),
    Row("levenshtein, 150k words, 200 queries, k = 5", 1.5, levenshtein),
    Row("100k × 3; 1,000 rounds of removing, querying and adding 10", 2, changing),
]
