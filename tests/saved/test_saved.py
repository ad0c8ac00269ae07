"""Saving, pickling, and opening the files of every released format."""

import json
import pickle
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import nearfit as nf
from nearfit.core import storage
from tests.saved.make import CASES, POINTS, QUERIES, blocks, load

HERE = Path(__file__).parent


@pytest.mark.parametrize("name", CASES)
def test_saved_and_pickled_objects_answer_as_before(name, tmp_path):
    make, answer = CASES[name]
    original, path = make(), tmp_path / f"{name}.nearfit"
    original.save(path)
    load(path).save(path)
    for copy in (load(path), pickle.loads(pickle.dumps(original))):
        np.testing.assert_array_equal(answer(copy), answer(original))


@pytest.mark.parametrize("version", range(1, storage.FORMAT + 1))
def test_every_released_format_opens(version):
    folder = HERE / f"format{version}"
    answers = json.loads((folder / "answers.json").read_text())
    assert len(answers) >= 16
    for name, expected in answers.items():
        opened = load(folder / f"{name}.nearfit")
        np.testing.assert_allclose(CASES[name][1](opened), expected, rtol=1e-12, err_msg=name)


def test_a_loaded_index_can_be_changed():
    index = load(HERE / "format1" / "changed.nearfit")
    index.remove(2)
    assert (
        index.add(QUERIES[0, :3]).tolist()
        == index.nearest(QUERIES[0, :3]).indices.tolist()
        == [610]
    )
    assert len(index) == 607


def test_code_and_objects_are_never_stored(tmp_path):
    with pytest.raises(ValueError, match="blocks; pass it again as metric="):
        nf.load(HERE / "format1" / "declared.nearfit")
    with pytest.raises(ValueError, match="other distances"):
        nf.load(HERE / "format1" / "declared.nearfit", metric=lambda u, v: abs(u[0] - v[0]))
    with pytest.raises(ValueError, match="without metric="):
        nf.load(HERE / "format1" / "tree.nearfit", metric=blocks)
    with pytest.raises(ValueError, match="set cannot be saved"):
        nf.Index([{1}], lambda a, b: len(a ^ b)).save(tmp_path / "sets")
    np.save(tmp_path / "other.npy", POINTS)
    with pytest.raises(ValueError, match="not a file saved by nearfit"):
        nf.load(tmp_path / "other.npy")


INDEXES = [
    name for name in CASES if storage.read(HERE / "format2" / f"{name}.nearfit")[0] == "index"
]


@pytest.mark.parametrize("name", INDEXES)
@pytest.mark.parametrize("change", [{"layout": -1}, {"method": "Withdrawn"}, None])
def test_an_index_is_rebuilt_if_its_cache_is_unknown(name, change, tmp_path):
    make, answer = CASES[name]
    original, path = make(), tmp_path / f"{name}.nearfit"
    original.save(path)
    kind, state, _ = storage.read(path)
    for segment in state["segments"]:
        segment["cache"] = (
            change and segment["cache"] and segment["cache"] | change | {"arrays": {}}
        )
    storage.write(path, kind, state)
    assert load(path).ids.tolist() == original.ids.tolist()
    np.testing.assert_array_equal(answer(load(path)), answer(original))


@pytest.mark.parametrize("method", ["tree", "filter", "scan"])
def test_a_large_index_is_mapped_and_holds_its_points_once(method, tmp_path):
    points = np.random.default_rng(0).random((100_000, 3))
    nf.Index(points, method=method).save(path := tmp_path / "large")
    nf.load(path)
    tracemalloc.start()
    index = nf.load(path)
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert kept < points.nbytes / 20 and path.stat().st_size < 2.2 * points.nbytes
    assert index.nearest(points[:9]).indices.ravel().tolist() == list(range(9))


def test_a_failing_function_does_not_make_a_good_file_damaged():
    with pytest.raises(KeyError, match="theirs"):
        nf.load(HERE / "format1" / "declared.nearfit", metric=lambda u, v: {}["theirs"])
