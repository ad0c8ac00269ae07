"""The sizes of a tree, and whether queries come in spatial order already."""

import math

import numpy as np

from nearfit.core.arrays import Array, Ints
from nearfit.core.lazy import lazy
from nearfit.neighbours.methods.bvh.build import COUNT, HIGH, LOW
from nearfit.neighbours.methods.bvh.nodes import Nodes
from nearfit.neighbours.points import sketch
from nearfit.neighbours.points.rows import sample_rows

_SAMPLE = 32  # of steps, and of nodes
_SAMPLED_POINTS = 256
_STEP = 5  # a step goes from a query to the one so many later
_LEAVES_A_STEP = 1.5  # the longest step that counts as short


class Extents:
    """Lengths in a tree's coordinates, found when they are first needed."""

    def __init__(self, nodes: Nodes) -> None:
        self._children, self._boxes, self._roots = nodes.children, nodes.boxes, nodes.roots
        self._columns, self._count = nodes.columns, len(nodes.rows)

    @lazy
    def longest(self) -> float:
        """No point lies farther from the origin."""
        roots = self._boxes[: self._roots]
        farthest = np.maximum(-roots[:, :, LOW], roots[:, :, HIGH]).max(axis=0).max(axis=1)
        return math.hypot(*farthest.tolist())

    @lazy
    def leaf_side(self) -> float:
        """The longest side of a leaf where the points are dense."""
        # The sample starts from the last node, which is sure to have leaves.
        some = slice(None, None, -1 - len(self._boxes) // _SAMPLE)
        boxes, is_leaf = self._boxes[some].astype(np.float64), self._children[some, COUNT] > 0
        sides = np.sort((boxes[:, :, HIGH] - boxes[:, :, LOW]).max(axis=1)[is_leaf])
        return float(sides[len(sides) // 4])

    @lazy
    def intrinsic_dim(self) -> float:
        """Roughly how many dimensions the points fill."""
        sample = self._columns[:, sample_rows(self._count, _SAMPLED_POINTS)].T
        distances = sketch.probe_distances(sketch.sketch(np.ascontiguousarray(sample)))
        return sketch.intrinsic_dimension(distances, len(self._columns))


def sample_steps(count: int) -> Ints:
    """Of `count` queries, the rows at which some steps start, and then those where they end."""
    starts = sample_rows(count - _STEP, _SAMPLE)
    return np.concatenate([starts, starts + _STEP])


def are_short(steps: Array, leaf_side: float) -> bool:
    """Whether most steps stay near one leaf, and are far shorter than they would be by chance.

    `steps` holds the queries at `sample_steps`.
    """
    starts, ends = steps.astype(np.float64).reshape(2, -1, steps.shape[1])
    lengths, by_chance = (np.abs(starts - to).max(axis=1) for to in (ends, ends[::-1]))
    longest = np.minimum(by_chance / 3, _LEAVES_A_STEP * leaf_side)
    return bool(np.count_nonzero(lengths <= longest) > 0.6 * len(lengths))
