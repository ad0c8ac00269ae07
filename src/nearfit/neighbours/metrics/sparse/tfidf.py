"""The distance between texts by their TF-IDF vectors. Its kernels load on first use."""

from copy import copy
from typing import Self
from weakref import WeakKeyDictionary

import numpy as np

from nearfit.core.arrays import Floats
from nearfit.core.storage import State
from nearfit.neighbours.metrics.base import BaseMetric, PointSummary
from nearfit.neighbours.metrics.checks import Role
from nearfit.neighbours.metrics.text.distances import checked_strings
from nearfit.neighbours.points.base import PointSet
from nearfit.neighbours.points.objects import ObjectPoints
from nearfit.neighbours.points.sparse import SparsePoints, TextVectors
from nearfit.neighbours.points.vocabulary import Vocabulary

# The first points' grams are needed twice: to learn the weights, and then to apply them.
_COUNTED: WeakKeyDictionary[PointSet, SparsePoints] = WeakKeyDictionary()


def _grams(points: PointSet, role: Role) -> SparsePoints:
    from nearfit.neighbours.metrics.sparse.grams import count_grams

    if points not in _COUNTED:
        _COUNTED[points] = count_grams(checked_strings(points, role, Tfidf.name))
    return _COUNTED[points]


class DocumentFrequencies(PointSummary):
    """The number of texts, their distinct grams in rising order, and how many texts have each."""

    def __init__(self, points: PointSet, role: Role) -> None:
        self.texts = points.count
        self.grams, self.counts = np.unique(
            _grams(points, role).entries.columns, return_counts=True
        )

    def merge(self, other: Self) -> Self:
        merged = copy(self)
        merged.texts, merged.grams = self.texts + other.texts, np.union1d(self.grams, other.grams)
        merged.counts = np.zeros(len(merged.grams), np.int64)
        for part in self, other:
            merged.counts[np.searchsorted(merged.grams, part.grams)] += part.counts
        return merged

    def result(self) -> State:
        """The grams and their idf. One more idf, at the end, is for grams that no text has."""
        idf = 1 + np.log((1 + self.texts) / (1 + np.append(self.counts, 0)))
        return {"grams": self.grams, "idf": idf}


class Tfidf(BaseMetric):
    """1 − the cosine of two texts' TF-IDF vectors of character 3-grams. Its name is "tfidf".

    Grams lie within words that are padded with a space, and case and accents are folded. A gram
    weighs 1 + ln((1 + n) / (1 + df)) each time that it occurs, where df of an index's first n
    points have it. A text with no gram is at 1 from all.

    Examples
    --------
    >>> nf.distances(["Zürich", "Zurich West", "Bern"], "ZURICH", nf.metrics.Tfidf()).round(2)
    array([0.  , 0.32, 1.  ])
    """

    name = "tfidf"
    point_set = ObjectPoints
    summary = DocumentFrequencies

    def configure(self, points: PointSet) -> None:
        learned = self.learned or {"grams": np.empty(0, np.int64), "idf": np.ones(1)}
        self._vocabulary = Vocabulary.of(learned["grams"])
        self._idf: Floats = learned["idf"]

    def check(self, points: PointSet, role: Role) -> PointSet:
        counts = _grams(points, role)
        columns, times = counts.entries
        rows = counts.with_values(times * self._idf[self._vocabulary.terms(columns)])
        return TextVectors(points.values(), rows.array, *rows.entries, rows.dim)

    def encode(self, points: PointSet) -> tuple[BaseMetric, PointSet]:
        from nearfit.neighbours.metrics.sparse.rows import SparseCosine

        return SparseCosine().replace(name=self.name).encode(points)
