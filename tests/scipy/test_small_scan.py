import numpy as np
import pytest
from numpy.testing import assert_array_equal

import nearfit as nf
from nearfit.scipy.small_scan import BY_ROW, LATER_BY_ROW, NEAREST_FIRST, scan
from tests.neighbours.oracles import SHAPES, points_and_queries


def expected_hits(distances, query, limit, k, order):
    rows = (
        np.argsort(distances, kind="stable")
        if order == NEAREST_FIRST
        else np.arange(len(distances))
    )
    rows = rows[(distances[rows] <= limit) & ((rows > query) | (order != LATER_BY_ROW))]
    if k:  # filled up with the row after the last
        rows = np.append(rows, [len(distances)] * k)[:k]
    return np.append(distances, np.inf)[rows], rows


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("p", [1, 2, np.inf])
def test_a_scan_finds_what_sorting_all_distances_finds(p, shape):
    random, answered = np.random.default_rng(0), []
    for n, d, scale in (1, 2, 1), (17, 1, 1), (33, 3, 1e-170), (40, 2, 1e170), (200, 16, 1):
        points, x = (
            scale * np.array(rows, np.float64, order="C")
            for rows in points_and_queries(shape, random, n, 12, d)
        )
        r = np.sort(nf.distances(points, x[-1], "minkowski", p=p))[n // 8].item()
        for queries, limit, k, order in (
            *((x, np.inf, min(k, n), NEAREST_FIRST) for k in (1, 5, 7, 17, 63, 70)),
            (x, r, min(9, n), NEAREST_FIRST),
            (x, r, 0, NEAREST_FIRST),
            (x, r, 0, BY_ROW),
            (x[:1], np.inf, 0, NEAREST_FIRST),
            (points, r, 0, LATER_BY_ROW),
        ):
            hits = scan(points, queries, limit, p, k, order)
            answered.append(hits is not None)
            if hits is not None:
                matrix = nf.distances(points, queries, "minkowski", p=p)
                for query, (found, distances) in enumerate(zip(hits, matrix, strict=True)):
                    assert_array_equal(found, expected_hits(distances, query, limit, k, order))
    assert np.mean(answered) > 0.5
