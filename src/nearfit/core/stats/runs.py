"""Statistics of each run of consecutive rows, for many runs at once."""

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints, offsets_of
from nearfit.core.lazy import lazy


class Runs:
    """Run i has the rows `starts[i]:starts[i + 1]`, and its results depend on no other run.

    A statistic needs a row in every run. Sorting pads all runs to the longest.
    """

    def __init__(self, starts: Ints) -> None:
        self.starts, self.firsts = starts, starts[:-1]
        self.sizes = starts[1:] - self.firsts

    @classmethod
    def of_sizes(cls, sizes: Array | list[int]) -> "Runs":
        return cls(offsets_of(sizes))

    def __len__(self) -> int:
        return len(self.sizes)

    def repeat(self, values: Array) -> Array:
        """Each run's value, from the last axis, at each of its rows."""
        return values.repeat(self.sizes, axis=-1)

    def spread(self, values: Array) -> Array:
        """Like `repeat`, but the value of a single run is left to broadcast."""
        return values if len(self.sizes) == 1 else self.repeat(values)

    @lazy
    def positions(self) -> Ints:
        """Each row's place in its run."""
        return np.arange(self.starts[-1]) - self.spread(self.firsts)

    def sum(self, values: Floats) -> Floats:
        return np.add.reduceat(values, self.firsts)

    def mean(self, values: Floats) -> Floats:
        return self.sum(values) / self.sizes

    def min(self, values: Array) -> Array:
        return np.minimum.reduceat(values, self.firsts)

    def max(self, values: Array) -> Array:
        return np.maximum.reduceat(values, self.firsts)

    def count(self, mask: Array) -> Ints:
        if len(self.sizes) == 1:
            return np.array([np.count_nonzero(mask)])
        return np.add.reduceat(mask, self.firsts, dtype=np.int64)

    def argmax(self, values: Floats) -> Ints:
        """The first row with each run's greatest value."""
        rows = np.flatnonzero(~(values < self.spread(self.max(values))))
        return rows[rows.searchsorted(self.firsts)]

    def ranked(self, values: Floats, ranks: Ints) -> Floats:
        """The values that would stand at these places if each run were sorted."""
        ordered = self._padded(values)
        ordered.sort()
        return np.asarray(ordered[np.arange(len(ordered)), ranks])

    def median(self, values: Floats) -> Floats:
        if len(self.sizes) == 1:
            return np.array([median(values.copy())])
        lower, upper = self.ranked(values, np.array([self.sizes - 1, self.sizes]) >> 1)
        return np.asarray(np.where(self.sizes & 1, upper, upper / 2 + lower / 2))

    def sort(self, values: Floats) -> Floats:
        """Finite values, sorted within each run."""
        ordered = self._padded(values)
        ordered.sort()
        return self._unpadded(ordered)

    def order(self, *keys: Floats) -> Ints:
        """The rows of each run in the order of finite keys, the first of which counts most.

        With a single key, ties are in no certain order.
        """
        padded = list(map(self._padded, reversed(keys)))
        order = np.lexsort(padded) if len(keys) > 1 else padded[0].argsort()
        return self._unpadded(order + self.firsts[:, None])

    @lazy
    def _is_row(self) -> Array | None:
        """Which places of the padded matrix hold rows; None if all do."""
        width = self.sizes.max()
        return (
            None if width * len(self) == self.starts[-1] else np.arange(width) < self.sizes[:, None]
        )

    def _padded(self, values: Floats) -> Floats:
        """A new matrix with a row for each run, filled up with infinities."""
        if self._is_row is None:
            return values.reshape(len(self), -1).copy()
        matrix = np.full(self._is_row.shape, np.inf)
        matrix[self._is_row] = values
        return matrix

    def _unpadded(self, matrix: Array) -> Array:
        return matrix.ravel() if self._is_row is None else matrix[self._is_row]


def median(values: Floats) -> float:
    """The median of finite values, which are reordered. `np.median` is slower."""
    half = len(values) // 2
    values.partition(half)
    return float(values[half] if len(values) % 2 else values[half] / 2 + values[:half].max() / 2)
