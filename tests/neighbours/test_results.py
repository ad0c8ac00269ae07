"""What can be done with a result."""

import copy
import pickle

import dask
import dask.array as da
import numpy as np
import pytest

import nearfit as nf
import nearfit.dask as nfd

POINTS = np.array([0.0, 0, 1, 5, 9, 100])
QUERIES = np.array([0.0, 4, 50])
NEAR = [[(0, 0), (1, 0)], [(3, 1)], []]


def entries(graph):
    spans = map(slice, graph.indptr[:-1], graph.indptr[1:])
    return [list(zip(graph.indices[span], graph.data[span], strict=True)) for span in spans]


def test_a_graph_keeps_zeros_and_has_a_column_for_every_point():
    lazy = da.from_array(POINTS, chunks=2)
    for found in [
        nf.nearest(POINTS, QUERIES, 2, max_distance=2),
        nf.nearest(POINTS, QUERIES, 2, max_distance=2, ties="all"),
        nf.Index(POINTS).within(QUERIES, [0, 2, 2]),
        next(nf.Index(POINTS).within_batches(QUERIES, [0, 2, 2]))[1],
        nfd.nearest(lazy, QUERIES, 2, max_distance=2),
        nfd.nearest(lazy, QUERIES, 2, max_distance=2, ties="all").compute(),
    ]:
        for each in found, copy.copy(found), pickle.loads(pickle.dumps(found)):
            graph = each.to_sparse()
            assert (graph.shape, entries(graph)) == ((3, 6), NEAR)


def test_a_single_query_is_one_row_however_often_it_is_asked():
    index = nf.Index(POINTS, method="scan")
    for _ in range(4):
        for found in index.nearest(4.0, 2), index.within(4.0, 3), index.within([4.0], 3)[0]:
            graph = found.to_sparse()
            assert (graph.shape, entries(graph)) == ((1, 6), [[(3, 1), (2, 3)]])
    assert index.within(50.0, 1).to_sparse().shape == (1, 6)
    assert index.nearest(QUERIES[:0]).to_sparse().shape == (0, 6)


def test_columns_are_ids_and_the_graph_is_a_copy():
    index = nf.Index(POINTS)
    index.remove(index.add([7, 8]))
    hits = index.within([4.0], 3)
    graph = hits.to_sparse()
    graph.sort_indices()
    assert graph.shape == index.nearest([4.0]).to_sparse().shape == (1, 8)
    assert (hits.indices.tolist(), hits.distances.tolist()) == ([3, 2], [1, 3])


def test_more_axes_are_flattened_and_durations_are_seconds():
    found = nf.nearest(POINTS, [0, 4, 50, 9], max_distance=2)
    ticks = np.array([0, 1500, "NaT", 0], "m8[ms]")
    shaped = nf.Neighbours(ticks.reshape(2, 2, 1), found.indices.reshape(2, 2, 1), 6)
    assert shaped.filled.tolist() == [[[True], [True]], [[False], [True]]]
    assert entries(shaped.to_sparse()) == [[(0, 0)], [(3, 1.5)], [], [(4, 0)]]


def test_a_result_that_was_rebuilt_asks_for_the_width():
    (found,) = dask.compute(nfd.nearest(da.from_array(POINTS, chunks=2), QUERIES))
    with pytest.raises(nf.InputError, match="pass point_count"):
        found.to_sparse()
    with pytest.raises(nf.InputError, match="point_count"):
        found.to_sparse(2)
    assert found.to_sparse(6).shape == (3, 6)
