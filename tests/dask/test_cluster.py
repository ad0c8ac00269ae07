"""On worker processes."""

import os
import signal
import threading
import warnings
from functools import partial

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal

import nearfit as nf
import nearfit.dask as nfd

WORKERS, MEMORY, PATIENCE = 2, 1e9, 240  # a worker needs about half of that memory
SETTINGS = {
    "distributed.worker.memory.pause": False,  # a paused worker could wait for ever
    "distributed.comm.timeouts.connect": PATIENCE,  # a compiling worker is slow to answer
    "distributed.comm.timeouts.tcp": PATIENCE,
}
RANDOM = np.random.default_rng(0)
POINTS = RANDOM.integers(0, 6, (600, 3)).astype(float)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with (
        dask.config.set(SETTINGS),
        LocalCluster(
            n_workers=WORKERS,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            memory_limit=MEMORY,
            local_directory=tmp_path_factory.mktemp("spill"),
        ) as started,
    ):
        yield started


@pytest.fixture
def client(cluster, in_this_thread):
    with Client(cluster, timeout=PATIENCE) as connected:
        connected.wait_for_workers(WORKERS, PATIENCE)
        yield connected
        connected.wait_for_workers(WORKERS, PATIENCE)  # a stopped one may still be restarting


def assert_same(found, expected):
    assert_array_equal(found[0], expected.distances)
    assert_array_equal(found[1], expected.indices)


def test_a_worker_gets_a_users_function_once(client, tmp_path):
    seen = []

    def gap(u, v):
        if not seen:  # in each copy of the function
            seen.append(None)
            (tmp_path / os.urandom(8).hex()).touch()
        return abs(u[0] - v[0])

    lazy = nfd.nearest(da.from_array(POINTS[:40], (10, 3)), k=2, metric=gap)
    found = dask.compute(*lazy)
    assert 0 < len(list(tmp_path.iterdir())) <= WORKERS
    assert_same(found, nf.nearest(POINTS[:40], k=2, metric=gap))


def test_further_passes_and_groups_of_a_shuffled_frame(client):
    x = np.arange(600.0)
    frame = pd.DataFrame({"x": x, "y": 2 + x * (x - 3), "site": x % 3, "key": x % 50})
    lazy = dd.from_pandas(frame, 4).shuffle("key")
    exact = nfd.fit(lazy.x, lazy.y, 2)
    assert_array_equal(exact.coef, [2, -3, 1])
    assert exact.rms == 0
    fits = nfd.fit_many(lazy.x, lazy.y, 2, by=lazy.site)
    assert_allclose(fits.coef, [[2, -3, 1]] * 3, rtol=1e-15)


def test_errors_come_back_with_their_row(client):
    y = np.where(np.arange(600) == 450, np.inf, 1.0)
    with pytest.raises(ValueError, match="y has inf in row 450;"):
        nfd.fit(da.from_array(POINTS[:, 0], 100), y, 2)


def test_a_workers_warning_reaches_the_client(client):
    smooths = nfd.loess_many(POINTS[:9, 0], da.from_array(POINTS[:9, 1], 5), by=[0] * 8 + [1])
    warned = threading.Event()
    with warnings.catch_warnings(action="always"):
        warnings.showwarning = lambda message, *_: "no smooth" in str(message) and warned.set()
        assert np.isnan(smooths.fitted.compute()[-1])
        assert warned.wait(PATIENCE)


def test_more_data_than_the_workers_may_hold(client):
    rows, partition = 129_000_000, 1_500_000
    x = da.arange(rows, chunks=partition, dtype=float)
    y = x.map_blocks(lambda x: 5 + 2 * x + np.tile([1, -1, -1, 1], len(x) // 4), dtype=float)
    assert x.nbytes + y.nbytes > WORKERS * MEMORY
    workers = client.run(os.getpid)

    line = nfd.fit(x, y, 1)
    assert line.n == rows
    assert_allclose([*line.coef, line.rms], [5, 2, 1], rtol=1e-15)

    some = x[: 56 * partition]
    points = some.map_blocks(lambda x: np.column_stack([x] * 3), new_axis=1, chunks=(partition, 3))
    assert points.nbytes > WORKERS * MEMORY
    query = [partition - 0.5] * 3  # halfway between two partitions
    found = nfd.nearest(points, query, 3, method="scan").indices.compute()
    assert_array_equal(found, [partition - 1, partition, partition - 2])
    assert client.run(os.getpid) == workers  # none was restarted for its use of memory


def stop_a_worker_once(flag, block, block_id=None):
    """The worker that first reaches the last block ends abruptly, losing all that it holds."""
    if block_id[0] == 5 and not flag.exists():
        flag.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return block


def fragile(values, flag):
    blocks = da.from_array(values, (100, *values.shape[1:]))
    return blocks.map_blocks(partial(stop_a_worker_once, flag), meta=values[:0])


def test_a_worker_stops_part_way(client, tmp_path):
    lazy = nfd.nearest(fragile(POINTS, tmp_path / "search"), k=4, method="scan")
    assert_same(dask.compute(*lazy), nf.nearest(POINTS, k=4, method="scan"))
    x, y = POINTS[:, 0], POINTS[:, 1]
    found = nfd.fit(fragile(x, tmp_path / "fit"), y, 2)
    assert found.n == len(x)
    assert_allclose(found.coef, nf.fit(x, y, 2).coef, rtol=1e-15)
    assert {path.name for path in tmp_path.iterdir()} == {"search", "fit"}
