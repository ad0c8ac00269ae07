import numpy as np

from nearfit.polynomial.basis.rows import ABSENT, RowChunk
from nearfit.polynomial.sandwich.order import in_order_of_x


def test_rows_too_close_for_the_rough_order_are_sorted_stably_within_their_groups():
    rng = np.random.default_rng(0)
    x = rng.choice([-1e9, 0.0, -0.0, 1e-9, 2e-9, 3e-9, 1e9], 3000)
    starts = np.array([0, 1000, 1001, 3000])
    rows = in_order_of_x(RowChunk(x, np.arange(3000.0), ABSENT, starts, False))
    groups = np.arange(3).repeat(np.diff(starts))
    np.testing.assert_array_equal(rows.y, np.lexsort((x, groups)))
