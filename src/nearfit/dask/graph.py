"""Building many Dask tasks as one layer.

A `delayed` for each would take longer to make than to run, since each copies the layers before it.
"""

from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any
from uuid import uuid4

import dask.array as da
import numpy as np
from dask.core import flatten
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import List, Task, TaskRef

_FAN_IN = 8


class Graph:
    """Tasks on delayed inputs, and on each other's results."""

    def __init__(self) -> None:
        self._token = uuid4().hex
        self._tasks: dict[Any, Any] = {}
        self._inputs: dict[Any, Any] = {}  # one delayed input for each layer that they come from

    def call(self, name: str, function: Callable[..., Any], *inputs: Any) -> Any:
        """Add a task, and give a reference to its result. Inputs may lie in lists and dicts."""
        key = f"nearfit-{name}-{self._token}", len(self._tasks)
        self._tasks[key] = Task(key, function, *map(self._linked, inputs))
        return TaskRef(key)

    def _linked(self, value: Any) -> Any:
        """`value` as a task's argument, with references in place of what is delayed."""
        if isinstance(value, list):
            return List(*map(self._linked, value))
        if isinstance(value, dict):
            return Task(None, dict, self._linked([list(item) for item in value.items()]))
        if not isinstance(value, Delayed):
            return value
        self._inputs[value.__dask_layers__()] = value
        return TaskRef(value.key)

    def reduce(self, combine: Callable[[list[Any]], Any], parts: list[Any]) -> Any:
        """A reference to the parts combined in their order, a few at a time."""
        while len(parts) > 1:
            starts = range(0, len(parts), _FAN_IN)
            parts = [self.call("merge", combine, parts[at : at + _FAN_IN]) for at in starts]
        return parts[0]

    def delayed(self, results: list[Any]) -> list[Any]:
        """These results as collections that can be computed, or be another graph's inputs."""
        layers = HighLevelGraph.from_collections(self._token, self._tasks, [*self._inputs.values()])
        return [Delayed(result.key, layers, layer=self._token) for result in results]

    def compute(self, result: Any) -> Any:
        return self.delayed([result])[0].compute()

    def arrays(self, results: list[Any], chunks: Sequence[Any], dtypes: list[Any]) -> list[Any]:
        """Each result is a tuple of 2-D blocks. Stack the blocks of each field as a Dask array."""
        below, arrays = self.delayed(results[:1]), []
        for field, dtype in enumerate(dtypes):
            name = f"nearfit-field{field}-{self._token}"
            keyed = {(name, i, 0): result for i, result in enumerate(results)}
            tasks = {key: Task(key, itemgetter(field), result) for key, result in keyed.items()}
            layers = HighLevelGraph.from_collections(name, tasks, below)
            arrays.append(_array(layers, name, chunks, dtype))
        return arrays


# With the setting `array.query-planning`, Dask's arrays are expressions, which cannot be made from
# a graph or turned into `delayed` objects. The protocol of all collections can do both.
_HAS_EXPRESSIONS = not hasattr(da.Array, "to_delayed")


def delayed_blocks(array: Any) -> Any:
    """A Dask array's blocks, unoptimised, in a NumPy array with as many axes."""
    if not _HAS_EXPRESSIONS:
        return array.to_delayed(optimize_graph=False)
    layer = f"nearfit-input-{array.name}"
    layers = HighLevelGraph.from_collections(layer, dict(array.__dask_graph__()))
    blocks = (Delayed(key, layers, layer=layer) for key in flatten(array.__dask_keys__()))
    return np.fromiter(blocks, object).reshape(array.numblocks)


def _array(layers: Any, name: str, chunks: Sequence[Any], dtype: Any) -> Any:
    """The table whose blocks are the tasks (name, i, 0)."""
    if not _HAS_EXPRESSIONS:
        return da.Array(layers, name, chunks, meta=np.empty((0, 0), dtype))
    # Only the template's keys are used. Passing `name` sets them apart from any other result's.
    template = da.empty(tuple(map(sum, chunks)), chunks=chunks, dtype=dtype)
    template = template.map_blocks(lambda block, _: block, name, dtype=dtype)
    keys = enumerate(flatten(template.__dask_keys__()))
    rebuild, arguments = template.__dask_postpersist__()
    return rebuild(dict(layers) | {key: (name, i, 0) for i, key in keys}, *arguments)
