"""Morton order keeps near points together, on any number of threads."""

import numpy as np

from nearfit.neighbours.methods.bvh.morton import UNDIVIDED, morton_order


def test_a_lattice_is_in_z_order():
    points = np.array([(x, y) for x in range(8) for y in range(8)], float)
    interleaved = [
        int("".join(a + b for a, b in zip(f"{x:03b}", f"{y:03b}", strict=True)), 2)
        for x, y in points.astype(int)
    ]
    np.testing.assert_array_equal(morton_order(points, 1, 1)[0], np.argsort(interleaved))


def test_threads_share_the_runs_that_outliers_leave():
    points = np.random.default_rng(0).random((300_000, 3))
    points[::3] += 1e9
    points[0] = 1e30
    (order, depths), (shared, shared_depths) = (morton_order(points, 32, count) for count in (1, 3))
    np.testing.assert_array_equal(np.sort(order), np.arange(len(points)))
    np.testing.assert_array_equal(shared, order)
    np.testing.assert_array_equal(shared_depths[1 : len(points)], depths[1 : len(points)])
    assert (depths[1 : len(points)] == UNDIVIDED).mean() < 0.01
    assert np.median(np.abs(np.diff(points[order], axis=0))) < 0.02
