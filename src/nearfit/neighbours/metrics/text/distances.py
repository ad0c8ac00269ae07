"""The named distances between strings."""

import numbers
from typing import Any, ClassVar

from nearfit.core.errors import InputError, Name, in_row
from nearfit.core.inputs.checks import true_or_false
from nearfit.core.inputs.convert import is_missing
from nearfit.neighbours.metrics.base import BaseMetric, Measure, Operands
from nearfit.neighbours.metrics.checks import Role
from nearfit.neighbours.metrics.text import alignments
from nearfit.neighbours.metrics.text.measures import make_space, measure_in_full
from nearfit.neighbours.points.base import PointSet
from nearfit.neighbours.points.objects import ListedObjects
from nearfit.neighbours.points.strings import StringPoints


def checked_strings(points: PointSet, role: Role, metric: str) -> list[str]:
    """The points, unless one is not a string."""
    words: list[str] = points.values().tolist()
    if set(map(type, words)) - {str}:
        for row, word in enumerate(words):
            if not isinstance(word, str):
                found = "a missing value" if is_missing(word) else repr(word)
                way_out = "drop or fill that row" if is_missing(word) else "convert it to one"
                end = f"; {metric} needs strings, so {way_out}"
                raise InputError(Name(role.argument), f" has {found}", in_row([row]), end)
    return words


class StringMetric(BaseMetric):
    """A distance that aligns the code points of two strings."""

    point_set = ListedObjects
    aligns_strings = True
    alignment: ClassVar[alignments.Alignment]
    option: float
    """`normalized` or `prefix_weight`, as the functions of `alignment` take it."""
    counts_edits = False

    def check(self, points: PointSet, role: Role) -> PointSet:
        # An index that was loaded from a file reads plain `ObjectPoints`.
        items: Any = points.listed if isinstance(points, ListedObjects) else points.values()
        try:
            return StringPoints.of(items)
        except TypeError:
            pass  # only then is it worth a pass to find the item that is no string
        return StringPoints.of(checked_strings(points, role, self.name))

    def encode(self, points: PointSet) -> tuple[BaseMetric, PointSet]:
        if not isinstance(points, StringPoints):  # a file may hold them as objects
            points = StringPoints.of(points.values().tolist())
        length = points.mean_length
        return self.replace(cost=10 + 2.5 * length * (1 + length // 64)), points

    @property
    def measure(self) -> Measure:
        return measure_in_full(self.alignment)

    def operands(self, points: PointSet, queries: PointSet) -> Operands:
        assert isinstance(points, StringPoints) and isinstance(queries, StringPoints)
        return Operands(queries.array, make_space(points, queries, self.option))


class _EditDistance(StringMetric):
    def __init__(self, normalized: bool = False) -> None:
        self.normalized = true_or_false(normalized, "normalized")
        self.option, self.counts_edits = float(self.normalized), not self.normalized
        self.obeys_triangle = self.counts_edits and not self.alignment.swaps


class Levenshtein(_EditDistance):
    """The fewest insertions, deletions and substitutions that turn one string into another.

    Its name is "levenshtein".

    Parameters
    ----------
    normalized : bool, default False
        Whether to divide by the length of the longer string.

    Examples
    --------
    >>> nf.distances(["sitting", "mitten"], "kitten", nf.metrics.Levenshtein())
    array([3., 1.])
    >>> nf.distances(["cart"], "cat", nf.metrics.Levenshtein(normalized=True))
    array([0.25])
    """

    name = "levenshtein"
    alignment = alignments.LEVENSHTEIN


class OSA(_EditDistance):
    """The optimal string alignment: as `Levenshtein`, but swapping two neighbours is one edit too.

    No character is edited twice. Its name is "osa".

    Parameters
    ----------
    normalized : bool, default False
        Whether to divide by the length of the longer string.

    Examples
    --------
    >>> nf.distances(["receive"], "recieve", nf.metrics.OSA())
    array([1.])
    """

    name = "osa"
    alignment = alignments.OPTIMAL_STRING


class Indel(_EditDistance):
    """The fewest insertions and deletions that turn one string into another. Its name is "indel".

    Parameters
    ----------
    normalized : bool, default False
        Whether to divide by the sum of the two lengths.

    Examples
    --------
    >>> nf.distances(["mitten"], "kitten", nf.metrics.Indel())
    array([2.])
    """

    name = "indel"
    alignment = alignments.INDEL


class JaroWinkler(StringMetric):
    """1 − the Jaro-Winkler similarity, which favours a common prefix. Its name is "jaro_winkler".

    Parameters
    ----------
    prefix_weight : float, default 0.1
        From 0 to 1. Where Jaro's distance is below 0.3, each of up to four characters of a common
        prefix takes this share off it. With 0, the distance is Jaro's.

    Examples
    --------
    >>> nf.distances(["marhta"], "martha", nf.metrics.JaroWinkler()).round(3)
    array([0.039])
    """

    name = "jaro_winkler"
    alignment = alignments.JARO

    def __init__(self, prefix_weight: float = 0.1) -> None:
        if not isinstance(prefix_weight, numbers.Real) or not 0 <= float(prefix_weight) <= 1:
            raise InputError(
                Name("prefix_weight"), f" must be a number from 0 to 1, not {prefix_weight!r}"
            )
        self.prefix_weight = self.option = float(prefix_weight)
