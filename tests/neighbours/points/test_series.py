import nearfit as nf


def test_ranges_are_series():
    found = nf.Index([range(3), range(4)], "dtw").nearest(range(4))
    assert (found.distances.tolist(), found.indices.tolist()) == ([0], [1])
