"""Passes over the partitioned rows of a fit. Each partition is read where it lies."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial, reduce

import dask

from nearfit.core.errors import InputError, Name, Translation
from nearfit.core.inputs.samples import NanPolicy, read_columns
from nearfit.dask.graph import Graph
from nearfit.dask.partitions import (
    Chunk,
    aligned,
    as_chunks,
    dimensions,
    is_partitioned,
    partitions,
)
from nearfit.polynomial.basis.data import ChunkedData, Reduced
from nearfit.polynomial.basis.model import Model
from nearfit.polynomial.basis.rows import RowChunk
from nearfit.polynomial.fit import fit_data
from nearfit.polynomial.results.fit import Fit
from nearfit.polynomial.results.fits import Fits
from nearfit.polynomial.spec import FitSpec
from nearfit.polynomial.streaming.accumulator import Accumulator
from nearfit.polynomial.streaming.finish import finish_many
from nearfit.polynomial.streaming.second_pass import SecondPass
from nearfit.polynomial.streaming.state import AccumulatorState


def fit_partitions(columns: Chunk, spec: FitSpec) -> Fit:
    """One fit. Every pass runs on the workers."""
    state, chunks = _first_pass(columns, spec)
    if state.schema.is_grouped:
        raise InputError(
            Name("y"), " must have one value for each row; fit_many takes several series"
        )
    data = _PartitionedData((), state.schema, spec.threads or 1, None, chunks, spec.nan_policy)
    return fit_data(data, spec, None if state.rounds_unlike_fit else state.sums)


def fit_groups_of_partitions(columns: Chunk, spec: FitSpec) -> Fits:
    """The fit of each group. Any passes after the first fetch one partition at a time."""
    state, chunks = _first_pass(columns, spec)
    if not state.schema.is_grouped:  # `update` took a single series for a plain y
        state.places = {state.schema.y_name or 0: 0}
        state.schema = replace(state.schema, is_grouped=True, y_name=None)
    fetched = SecondPass(lambda: (dask.compute(chunk)[0] for chunk in chunks), state, spec)
    return finish_many(state, spec, fetched)


def _first_pass(columns: Chunk, spec: FitSpec) -> tuple[AccumulatorState, list[Chunk]]:
    """The merged sums of all partitions, and the partitions for later passes."""
    spec = replace(spec, threads=spec.threads or 1)
    if chunks := _uncounted_chunks(columns):
        try:
            return _summed(chunks, [0] * len(chunks), spec), chunks
        except InputError:
            # Either the partitions differ in size after all, or a row is bad. Counting them mends
            # the first, and gives the second its number in the whole.
            pass
    lead = next((name for name, values in columns.items() if is_partitioned(values)), "x")
    chunks, edges = aligned(columns, lead)
    return _summed(chunks, edges[:-1], spec), chunks


def _uncounted_chunks(columns: Chunk) -> list[Chunk] | None:
    """The columns' own partitions, if each has as many and their sizes are unknown.

    These most likely match, as in one frame, and taking them on trust saves a pass to count rows.
    """
    per_row = {name: values for name, values in columns.items() if dimensions(values)}
    if not all(map(is_partitioned, per_row.values())):
        return None
    parts = {name: partitions(values, name) for name, values in per_row.items()}
    counts = {len(each.blocks) for each in parts.values()}
    if len(counts) != 1 or any(each.sizes for each in parts.values()):
        return None
    return [columns | chunk for chunk in as_chunks({n: each.blocks for n, each in parts.items()})]


def _summed(chunks: list[Chunk], starts: list[int], spec: FitSpec) -> AccumulatorState:
    graph, pairs = Graph(), zip(starts, chunks, strict=True)
    parts = [graph.call("sum", partial(_sum, spec, start), chunk) for start, chunk in pairs]
    total: Accumulator = graph.compute(graph.reduce(partial(_merge, spec), parts))
    return total._snapshot()


def _sum(spec: FitSpec, start: int, chunk: Chunk) -> Accumulator:
    with Translation(rows={None: lambda row: start + row}):
        return Accumulator._of(spec).update(**chunk)


def _merge(spec: FitSpec, parts: list[Accumulator]) -> Accumulator:
    return reduce(Accumulator.merge, parts, Accumulator._of(spec))  # Dask may use the parts again


@dataclass
class _PartitionedData(ChunkedData):
    """Rows whose every pass is a Dask graph."""

    chunks: list[Chunk] = field(default_factory=list)
    nan_policy: NanPolicy = "raise"

    def reduce(
        self,
        model: Model,
        work: Callable[[RowChunk], Reduced | None],
        combine: Callable[[list[Reduced]], Reduced],
        *,
        checks: bool = False,
    ) -> Reduced:
        # `visit` is sent to the workers, so it must not refer to `self` and all its chunks.
        local = ChunkedData((), self.schema, self.threads, self.row_filter)
        read = partial(read_columns, nan_policy=self.nan_policy, like=self.schema.predictors)

        def visit(chunk: Chunk) -> Reduced:
            data = replace(local, tables=[read(**chunk)])
            return data.reduce(model, work, combine, checks=checks)

        graph = Graph()
        parts = [graph.call("pass", visit, chunk) for chunk in self.chunks]
        result: Reduced = graph.compute(graph.reduce(combine, parts))
        return result
