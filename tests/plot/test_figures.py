import io
from xml.etree import ElementTree

import matplotlib.pyplot as plt
import numpy as np
import polars as pl
import pytest
from matplotlib import dates

import nearfit as nf
from nearfit.plot.fits import GivenRows, plot_each_fit
from nearfit.plot.smooths import plot_each_smooth
from nearfit.plot.subject import Shading

RNG = np.random.default_rng(0)
X = RNG.uniform(0, 3, (60, 3))
Y = X[:, 0] ** 2 + X[:, 1] + RNG.normal(0, 0.2, 60)
AWKWARD = r"_cost in $ \nope{ per $"


def texts(figure):
    """What the figure says once it is drawn."""
    picture = io.BytesIO()
    with plt.rc_context({"svg.fonttype": "none"}):
        figure.savefig(picture, format="svg")
    root = ElementTree.fromstring(picture.getvalue())
    return {element.text for element in root.iter("{http://www.w3.org/2000/svg}text")}


def test_a_fit_shows_its_rows_curve_band_and_residuals():
    x, settings = X[:, 0], dict(plt.rcParams)
    fit = nf.fit(x, Y, 2)
    figure = fit.plot(x, Y)
    main, rest = figure.axes
    along, curve = main.lines[0].get_data()
    band, rows = main.collections
    np.testing.assert_array_equal(rows.get_offsets(), np.column_stack([x, Y]))
    np.testing.assert_array_equal(curve, fit(along))
    assert band.get_paths()[0].vertices[:, 1].max() == fit.interval(along).upper.max()
    np.testing.assert_allclose(rest.collections[0].get_offsets()[:, 1], fit.residuals(x, Y))
    assert {"95% confidence band", "residual"} <= texts(figure)
    assert plt.fignum_exists(figure.number) and dict(plt.rcParams) == settings


@pytest.mark.parametrize("predictors", [1, 2, 3])
def test_names_stay_text(predictors):
    names = [AWKWARD + "x" * count for count in range(1, predictors + 1)]
    x, y = pl.DataFrame(X[:, :predictors], names), pl.Series(AWKWARD, Y)
    expected = {AWKWARD, *(names if predictors < 3 else [])}
    assert expected <= texts(nf.fit(x, y, 1).plot(x, y))
    assert expected <= texts(nf.loess(x, y).plot())


def test_groups_get_panels_or_one_picture():
    smooth, fit = nf.loess(X[:, 0], Y), (nf.fit(X[:, 0], Y, 1), GivenRows(X[:, 0], Y))
    assert {AWKWARD, "a b"} <= texts(plot_each_smooth({AWKWARD: smooth, "a\0b": smooth}, Shading()))
    (axes,) = plot_each_fit(dict.fromkeys(map(str, range(30)), fit), Shading()).axes
    assert len(axes.lines) == 30


def test_dates_are_drawn_as_dates_and_gaps_left_out():
    days = np.datetime64("2020-01-01") + 30 * np.arange(60)
    y = np.where(np.arange(60) == 5, np.nan, Y)
    fit, smooth = nf.fit(days, y, 1, nan_policy="omit"), nf.loess(days, y, nan_policy="omit")
    for figure in fit.plot(days, y), smooth.plot():
        drawn = figure.axes[0].collections[1].get_offsets()[:, 0]
        np.testing.assert_array_equal(drawn, dates.date2num(np.delete(days, 5)))
        assert "2022" in texts(figure)


@pytest.mark.parametrize(
    ("x", "y", "degree"),
    [
        ([1, 2, 3], [1, 4, 2], 2),
        ([1], [1], 0),
        ([1, 2, 3], [5, 5, 5], 1),
        ([[0, 0], [1, 1], [2, 2]], [1, 1, 1], 0),
        ([[0, 0], [1, 0]], [1, 2], 0),
    ],
)
def test_degenerate_fits_can_be_drawn(x, y, degree):
    assert any("fit of degree" in text for text in texts(nf.fit(x, y, degree).plot(x, y)))


def test_many_rows_are_sampled_and_say_so():
    x = np.linspace(0, 1, 60_000)
    figure = nf.loess(x, np.sin(9 * x)).plot()
    assert figure.legends[0].get_texts()[0].get_text() == "data (50,000 of 60,000)"


def test_a_comparison_shows_each_error():
    comparison = nf.compare_degrees(X[:40, 0], Y[:40], 5, test=(X[40:, 0], Y[40:]))
    figure = comparison.plot()
    np.testing.assert_array_equal(figure.axes[0].lines[2].get_ydata(), comparison.test_rms)
    assert {"training", "test", "AIC", f"best: degree {comparison.best}"} <= texts(figure)


def test_a_smooth_s_prediction_band_takes_the_new_rows_weight():
    x, y = np.random.default_rng(0).random((2, 40))
    smooth = nf.loess(x, y, weights=1 + x)
    with pytest.raises(nf.InputError, match="for the new points"):
        smooth.plot(kind="prediction")
    band = smooth.plot(kind="prediction", weights=2).axes[0].collections[0].get_paths()[0]
    upper = smooth.interval(x, kind="prediction", weights=2).upper
    assert band.vertices[:, 1].max() == pytest.approx(upper.max(), rel=1e-3)


def test_groups_of_two_predictors_get_a_panel_each():
    x, by = np.random.default_rng(0).random((20, 2)), np.array(["a", "b"] * 10)
    fits = nf.fit_many(x, x.sum(axis=1), 1, by=by)
    figure = fits.plot(x, x.sum(axis=1), by=by)
    assert {"a", "b"} <= {axes.get_title("left") for axes in figure.axes}
    with pytest.raises(nf.InputError, match="each group needs its own axes"):
        fits.plot(ax=figure.axes[0])
