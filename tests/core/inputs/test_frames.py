import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import nearfit as nf
from nearfit.core.inputs.convert import as_array, as_floats
from nearfit.core.inputs.frames import as_frame, series_to_array, side_by_side

VALUES = {
    "bool": [True, False, True],
    "int8": [-128, 0, 127],
    "uint32": [0, 2**32 - 1, 7],
    "int64": [-(2**53) + 1, 5, 2**40],
    "uint64": [0, 1, 2**53 - 1],
    "float32": [0.1, -np.inf, 3e38],
    "float64": [0.1, 1e300, -0.0],
}
COLUMNS = [
    *(pa.array(values, kind) for kind, values in VALUES.items()),
    *(pa.array([*values[:2], None], kind) for kind, values in VALUES.items()),
    pa.array([1, 2**53 + 1, 3]),
    pa.array([None, -(2**53) - 1, 3]),
    pa.array([2**64 - 1, 0, 1], "uint64"),
    pa.array(["a", "b", "c"]),
    pa.array([1, 2, 3], pa.timestamp("ns", "UTC")),
    pa.array([4, 4, 5]).dictionary_encode(),
]
LIBRARIES = {
    "arrow": lambda table: table,
    "polars": pl.from_arrow,
    "pandas": lambda table: table.to_pandas(),
    "nullable": lambda table: table.to_pandas(types_mapper=NULLABLE.get),
    "arrow-backed": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
}
NULLABLE = {pa.type_for_alias(kind): pd.array(np.zeros(0, kind)).dtype for kind in VALUES}


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_frame_is_what_its_columns_are_one_at_a_time(library):
    random = np.random.default_rng(0)
    for _ in range(150):
        picks = random.integers(len(COLUMNS), size=random.integers(1, 4))
        table = pa.table({f"c{place}": COLUMNS[pick] for place, pick in enumerate(picks)})
        frame = LIBRARIES[library](table.slice(0, random.choice([0, 1, 3, 3, 3])))
        found = as_array(frame, "points")
        expected = side_by_side(list(map(series_to_array, as_frame(frame).iter_columns())))
        assert (found.shape, found.dtype.kind) == (expected.shape, expected.dtype.kind)
        assert repr(found.tolist()) == repr(expected.tolist())


@pytest.mark.parametrize("library", ["arrow", "pandas"])
def test_two_columns_of_one_name_are_refused(library):
    frame = LIBRARIES[library](pa.table([[1.0], [2.0], [3.0]], ["a", "b", "b"]))
    with pytest.raises(nf.InputError, match="two columns named 'b'"):
        as_array(frame, "points")


def test_objects_are_converted_at_once_only_if_they_are_numbers():
    assert as_floats(np.array([1, 2.5, True], object), "x").tolist() == [1, 2.5, 1]
    for other in ("3", 10**400):
        with pytest.raises(nf.InputError, match="must hold real numbers") as caught:
            as_floats(np.array([1, other], object), "x")
        assert caught.value.rows == (1,)


def test_labels_that_are_the_same_as_text_are_refused():
    with pytest.raises(nf.InputError, match="two columns named '1'"):
        nf.fit(pd.DataFrame({1: [0, 1, 2], "1": [1, 0, 5]}), [1, 2, 4], 1)


def test_a_column_of_arrays_is_a_matrix_without_names():
    rows, y = np.array([[0.0, 1], [1, 1], [2, 5]]), [1, 2, 4]
    column, with_gap = pl.Series("e", rows), pl.Series("e", np.where(rows == 5, np.nan, rows))
    assert str(nf.fit(column, y, 1)) == str(nf.fit(rows, y, 1))
    assert list(nf.fit_many(y, column, 1)) == [0, 1]
    assert nf.Index(column.to_frame()).nearest(column.to_frame()).distances.max() == 0
    for job in (lambda: nf.Index(with_gap.to_frame()), lambda: nf.fit(with_gap, y, 1)):
        with pytest.raises(nf.InputError, match="row 2, column 1"):
            job()


@pytest.mark.parametrize(
    "job",
    [
        nf.Index,
        lambda frame: nf.Index(frame, "gower"),
        lambda frame: nf.fit(frame, [1, 2, 4], 1),
        lambda frame: nf.fit_many([1, 2, 4], frame, 1),
    ],
)
def test_a_column_of_arrays_beside_others_is_refused(job):
    with pytest.raises(nf.InputError, match="has a column of arrays"):
        job(pl.DataFrame({"b": [1.0, 2, 3], "e": np.eye(3)}))


@pytest.mark.parametrize(
    ("given", "advice"),
    [({"a": [1]}, "a data frame of"), (iter([1]), "a list of"), (pl.LazyFrame([1]), "collect")],
)
def test_other_containers_are_refused_with_the_way_out(given, advice):
    for job in (nf.Index, nf.Index([1]).nearest, lambda x: nf.fit(x, [1], 0)):
        with pytest.raises(nf.InputError, match=advice):
            job(given)


@pytest.mark.parametrize(
    ("points", "advice"),
    [(pl.Series([[0, 1]]), "np.stack"), ([b"ab"], "frombuffer"), (["0f" * 8], "fromhex")],
)
def test_points_that_need_converting_are_refused_with_the_way_out(points, advice):
    with pytest.raises(nf.InputError, match=advice):
        nf.Index(points, "hamming")
