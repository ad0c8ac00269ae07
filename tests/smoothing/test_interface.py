"""What `loess` accepts, what it refuses, and what a `Smooth` keeps."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nearfit as nf
from nearfit.core import memory, storage
from nearfit.sklearn import LoessRegressor
from nearfit.smoothing.local.smoother import Smoother
from tests.smoothing.oracles import smoother_matrix

X = np.arange(30.0)
Y = np.sin(X / 4) + np.cos(X**2) / 5
PLANE = np.column_stack([X, X**2 % 11])
DAYS = np.datetime64("2024-01-01") + np.arange(30)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"x": [], "y": []}, "no rows"),
        ({"x": [1], "y": [2]}, "x is constant, as there is only 1 sample"),
        ({"x": np.column_stack([X, X * 0])}, "x2 is constant"),
        ({"x": X[:5]}, "5 rows but y has 30"),
        ({"y": np.where(X == 3, np.nan, Y)}, "y has a missing value .* row 3"),
        ({"x": np.where(X == 4, np.inf, X)}, "x has inf in row 4"),
        ({"x": (X - 15) * 1e307}, "rescale"),
        ({"x": np.where(PLANE == 29, 1e200, PLANE)}, "x1 has .*too far"),
        ({"x": np.tile(X[:, None], 31)}, "528 terms, and the limit is 500"),
        ({"weights": 2 - X}, "weights has -1.0 in row 3"),
        ({"weights": 0}, "every weight is zero"),
        *(({"span": span}, "span must be") for span in (0, -1, np.nan, np.inf, 9**999, "w", True)),
        *(({"degree": degree}, "degree must be") for degree in (-1, 1.5, "auto", True)),
        ({"degree": 7}, "at most 6"),
        *(({"window": window}, "window must be") for window in (0, 2.5, "7d", True, [3])),
        *(({"radius": radius}, "radius must be") for radius in (0, np.nan, np.inf, "7d", True)),
        ({"radius": np.timedelta64("NaT", "s")}, "radius must be"),
        ({"radius": np.timedelta64(1, "M")}, "no fixed length"),
        ({"span": 0.75, "window": 5}, "only one of"),
        ({"window": np.timedelta64(7, "D")}, "a duration is the window's radius"),
        ({"window": 5, "radius": 2}, "only one of"),
        ({"kernel": "Uniform"}, "did you mean 'uniform'"),
        ({"side": "past", "robust": True}, "later ones would change"),
        ({"side": "left"}, "side must be"),
        ({"side": "past", "span": "auto"}, "later ones would change"),
        ({"robust": "False"}, "robust must be True or False"),
        ({"normalize": "no"}, "normalize must be True or False"),
        ({"threads": 0}, "threads must be"),
        ({"nan_policy": "drop"}, "nan_policy must be"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(nf.InputError, match=message):
        nf.loess(**{"x": X, "y": Y, **arguments})


def test_errors_carry_their_place():
    frame = pytest.importorskip("polars").DataFrame({"depth": X, "site": 0 * X})
    for ask, place in [
        (lambda: nf.loess(frame, Y), ("x", (), "site")),
        (lambda: nf.loess(frame.to_numpy(), Y), ("x", (), 1)),
        (lambda: nf.loess(PLANE, Y)([[1, 2], [3, np.inf]]), ("x", (1,), 1)),
        (lambda: nf.loess(X, Y, weights=0), ("weights", (), None)),
        (lambda: nf.loess(X, Y, span=15), ("span", (), None)),
    ]:
        with pytest.raises(nf.InputError) as refusal:
            ask()
        assert (refusal.value.argument, refusal.value.rows, refusal.value.column) == place


@pytest.mark.parametrize(("rows", "n"), [(15, 30), (5, 29), (1234, 7001), (99, 30)])
def test_a_count_given_as_the_span_is_pointed_to_window(rows, n):
    x, y = np.random.default_rng(n).random((2, n))
    with pytest.raises(nf.InputError, match=rf"window={rows}, .*nf\.fit"):
        nf.loess(x, y, rows)
    assert_array_equal(nf.loess(x, y, window=rows).fitted, nf.loess(x, y, min(rows / n, 1)).fitted)


def test_a_saved_smooth_keeps_a_span_that_is_now_refused(tmp_path):
    nf.loess(X, Y, 4).save(path := tmp_path / "smooth")
    kind, state, _ = storage.read(path)
    storage.write(path, kind, state | {"span": 15.0})
    expected = smoother_matrix(X, np.ones(30), X, 15, 2) @ Y
    assert_allclose(pickle.loads(pickle.dumps(nf.load(path))).fitted, expected)


def test_an_older_file_s_robustness_is_worked_out_anew(tmp_path):
    (smooth := saved_example()).save(path := tmp_path / "smooth")
    kind, state, _ = storage.read(path)
    del state["robustness_weights"]
    storage.write(path, kind, state | {"robustness": np.ones(smooth.n)})
    assert_array_equal(nf.load(path).robustness_weights, smooth.robustness_weights)


def test_bad_questions_are_named():
    smooth = nf.loess(X, Y)
    for ask, message in [
        (lambda: smooth([1, np.inf]), "x has inf in row 1"),
        (lambda: smooth(1e200), "overflows at 1e.200"),
        (lambda: smooth(1.7e308), "too far"),
        (lambda: smooth.interval(level=95), "level must"),
        (lambda: smooth.interval(kind="band"), "kind must"),
        (lambda: smooth.interval([1, 2], kind="prediction", weights=[1]), "weights has shape"),
        (lambda: smooth.interval(1, kind="prediction", weights=-1), "weights has -1"),
        (lambda: nf.loess(X, Y, degree=0).slope(), "no slope"),
        (lambda: nf.loess(PLANE, Y)([1, 2, 3]), "2 predictors"),
    ]:
        with pytest.raises(ValueError, match=message):
            ask()


def test_results_take_the_shape_of_the_question():
    line, surface = nf.loess(X, Y), nf.loess(PLANE, Y)
    for value in line(3), line.slope(3), line.stderr_at(3), *line.interval(3), surface([1, 2]):
        assert isinstance(value, float)
    assert line([]).shape == line.interval([]).lower.shape == (0,)
    assert_allclose(line(X.reshape(5, 6)), line.fitted.reshape(5, 6))
    assert_allclose(line([np.nan, 2, 2]), [np.nan, line.fitted[2], line.fitted[2]])
    assert surface.slope([1, 2]).shape == (2,)
    assert surface.slope(PLANE.reshape(5, 6, 2)).shape == (5, 6, 2)


def test_missing_rows_can_be_dropped():
    smooth = nf.loess(np.where(X == 3, np.nan, X), Y, nan_policy="omit")
    assert_array_equal(smooth.kept, X != 3)
    assert_array_equal(smooth.fitted, nf.loess(X[X != 3], Y[X != 3]).fitted)
    assert_allclose(smooth.residuals, Y[X != 3] - smooth.fitted)


def test_any_type_and_layout():
    expected = nf.loess(PLANE, Y).fitted
    frozen = PLANE.copy()
    frozen.setflags(write=False)
    for x in PLANE.tolist(), PLANE.astype("u1"), np.asfortranarray(PLANE, ">f4"), frozen:
        assert_array_equal(nf.loess(x, np.repeat(Y, 2)[::2]).fitted, expected)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_frames_keep_their_names(library):
    frame = pytest.importorskip(library).DataFrame({"day": DAYS, "depth": PLANE[:, 1], "z": Y})
    smooth = nf.loess(frame[["day", "depth"]], frame["z"], robust=True)
    assert repr(smooth) == "Smooth(z ~ day + depth, n=30, span=0.75, degree=2, robust=True)"
    assert_allclose(smooth.fitted, nf.loess(PLANE, Y, robust=True).fitted)
    assert_allclose(smooth(frame[["z", "depth", "day"]]), smooth.fitted)


def test_dates_count_in_days():
    smooth, plain = nf.loess(DAYS, Y), nf.loess(X, Y)
    assert smooth.origin == DAYS[0]
    assert smooth(np.datetime64("2024-01-03T12")) == smooth(2.5) == pytest.approx(plain(2.5), 1e-14)
    assert_allclose(smooth.slope(DAYS.astype("M8[ns]")), plain.slope(), 0, 1e-14)


def test_changing_the_input_later_changes_nothing():
    x, y, weights = X.copy(), Y.copy(), X + 1
    smooth = nf.loess(x, y, weights=weights)
    x[:], y[:], weights[:] = 0, 0, 0
    assert_array_equal(smooth.interval([2.5]), nf.loess(X, Y, weights=X + 1).interval([2.5]))
    with pytest.raises(ValueError, match="read-only"):
        smooth.fitted[0] = 0


@pytest.fixture
def fitted_counts(monkeypatch):
    """The number of points in each fit that is made."""
    fit, counts = Smoother.fit, []
    monkeypatch.setattr(Smoother, "fit", lambda s, z, *a: counts.append(len(z)) or fit(s, z, *a))
    return counts


@pytest.mark.parametrize("x", [X[:, None], PLANE])
def test_only_the_points_asked_for_are_fitted(x, fitted_counts, tmp_path):
    smooth = nf.loess(x, Y, weights=1 + X)
    smooth.save(tmp_path / "smooth")
    assert "n=30" in repr(smooth)
    values = pickle.loads(pickle.dumps(smooth))(x[:3])
    LoessRegressor().fit(x, Y).predict(x[:2])
    assert fitted_counts == [3, 2]
    assert_allclose(values, smooth.fitted[:3])


def test_a_pickle_carries_what_is_fitted_and_fits_nothing(fitted_counts):
    smooth = nf.loess(X, Y, robust=True)
    early = pickle.dumps(smooth)
    assert not fitted_counts
    assert_array_equal(pickle.loads(early).fitted, smooth.fitted)
    fitted_counts.clear()
    late = pickle.loads(pickle.dumps(smooth))
    assert_array_equal(
        [late.fitted, late.robustness_weights], [smooth.fitted, smooth.robustness_weights]
    )
    assert not fitted_counts


def test_answers_do_not_depend_on_what_was_asked_before():
    first, second = (nf.loess(X, Y, 0.4, weights=X % 15 > 6) for _ in range(2))
    fitted, interval = first.fitted, second.interval()
    assert_array_equal(second.fitted, fitted)
    assert_array_equal(first.interval(), interval)


def test_the_call_refuses_rows_that_cannot_be_fitted(monkeypatch):
    with pytest.raises(nf.InputError, match=r"overflows at 1e\+200"):
        nf.loess(np.where(X == 29, 1e200, X), Y, weights=X < 29)
    monkeypatch.setattr(memory, "memory_limit", lambda: 1 << 20)
    with pytest.raises(nf.InputError, match="496 terms to 9,000 rows"):
        nf.loess(np.random.default_rng(0).random((9000, 30)), np.ones(9000))


def test_threads_may_share_a_smooth():
    shared, expected = nf.loess(X, Y, robust=True), nf.loess(X, Y, robust=True).interval(X / 2)
    with ThreadPoolExecutor(4) as pool:
        for interval in pool.map(shared.interval, [X / 2] * 16):
            assert_array_equal(interval, expected)


def saved_example():
    y = np.where(X == 3, np.nan, 100 + Y + (X == 9))
    return nf.loess(DAYS, y, 0.5, weights=1 + X % 3, robust=True, nan_policy="omit")


@pytest.mark.parametrize("make", [saved_example, lambda: nf.loess(PLANE, Y * 1e300, "auto")])
def test_saving_and_pickling_keep_everything(make, tmp_path):
    smooth = make()
    smooth.save(tmp_path / "smooth")
    for copy in nf.load(tmp_path / "smooth"), pickle.loads(pickle.dumps(smooth)):
        assert repr(copy) == repr(smooth)
        for name in "x", "y", "weights", "kept", "fitted", "robustness_weights", "origin", "df":
            assert_array_equal(getattr(copy, name), getattr(smooth, name))
        assert_array_equal(copy.interval(smooth.x / 2), smooth.interval(smooth.x / 2))


@pytest.mark.parametrize("field", ["x", "y", "weights", "robustness_weights", "span", "degree"])
def test_a_file_with_inconsistent_parts_is_refused(field, tmp_path):
    saved_example().save(path := tmp_path / "smooth")
    kind, state, _ = storage.read(path)
    storage.write(path, kind, state | {field: np.ones(3)})
    with pytest.raises(ValueError, match=r"rows|must be"):
        nf.load(path)
