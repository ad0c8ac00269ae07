"""Drawing on a user's axes, and curves for groups."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib import colors, dates

import nearfit as nf
from nearfit.cli.main import run
from tests.plot.test_figures import AWKWARD, texts

RNG = np.random.default_rng(0)
X = RNG.uniform(1, 3, 60)
Y = X**2 + RNG.normal(0, 0.1, 60)
BY = np.array([AWKWARD, "b", "c"] * 20)
PLOTS = {
    "fit": lambda **look: nf.fit(X, Y, 2).plot(X, Y, **look),
    "bare fit": lambda **look: nf.fit(X, Y, 2).plot(**look),
    "smooth": lambda **look: nf.loess(X, Y).plot(**look),
    "bare smooth": lambda **look: nf.loess(X, Y).plot(rows=False, **look),
}


@pytest.mark.parametrize("name", PLOTS)
def test_a_curve_takes_its_colour_and_label_and_leaves_the_rest(name):
    figure, ax = plt.subplots()
    ax.set(xlabel="mine", title="Mine")
    assert PLOTS[name](ax=ax, color="C1", label="north") is figure
    assert (figure.axes, figure.legends, plt.get_fignums()) == ([ax], [], [figure.number])
    assert (ax.get_xlabel(), ax.get_ylabel(), ax.get_title()) == ("mine", "y", "Mine")
    assert ax.get_legend_handles_labels()[1] == ["north"] and ax.spines["top"].get_visible()
    assert len(ax.collections) == 2 - name.startswith("bare")
    assert {tuple(each.get_facecolor()[0, :3]) for each in ax.collections} == {colors.to_rgb("C1")}
    PLOTS[name](ax=ax), PLOTS[name](ax=ax)
    assert ax.lines[1].get_color() != ax.lines[2].get_color()


def test_dates_share_an_axis_with_the_user_s():
    days = pd.date_range("2020-01-01", periods=60, tz="Asia/Tokyo")
    _, ax = plt.subplots()
    ax.plot(days, Y)
    nf.loess(days, Y).plot(ax=ax)
    np.testing.assert_allclose(ax.lines[1].get_xdata()[[0, -1]], dates.date2num(days[[0, -1]]))


def test_weighted_residuals_error_bars_and_shed_rows():
    y, sigma = Y + 5 * (np.arange(60) == 7), X / 10
    fit = nf.fit(X, y, 2, sigma=sigma, robust=True)
    figure = fit.plot(X, y, sigma=sigma)
    (_, _, crosses, bars), (dots, _) = (axes.collections for axes in figure.axes)
    kept = fit.diagnose(X, y, sigma=sigma).robustness_weight > 0
    assert not kept[7] and crosses.get_offsets()[:, 1].tolist() == y[~kept].tolist()
    np.testing.assert_allclose(np.ptp(np.array(bars.get_segments())[..., 1], axis=1), 2 * sigma)
    np.testing.assert_allclose(dots.get_offsets()[:, 1], (fit.residuals(X, y) / sigma)[kept])
    assert {"weighted residual", "given no weight"} <= texts(figure)
    assert "given no weight" in texts(nf.loess(X, y, robust=True, weights=X).plot())


@pytest.mark.parametrize("own_axes", [False, True])
@pytest.mark.parametrize("is_fit", [False, True])
def test_each_group_has_its_curve_and_rows(is_fit, own_axes):
    look = {"ax": plt.subplots()[1], "color": {"b": "red"}} if own_axes else {}
    models = nf.fit_many(X, Y, 1, by=BY) if is_fit else nf.loess_many(X, Y, by=BY)
    figure = models.plot(X, Y, by=BY, **look) if is_fit else models.plot(**look)
    (ax,) = figure.axes
    assert len({line.get_color() for line in ax.lines}) == 3
    for label, line, dots in zip(models, ax.lines, ax.collections[1::2], strict=True):
        np.testing.assert_array_equal(line.get_ydata(), models[label](line.get_xdata()))
        np.testing.assert_array_equal(dots.get_offsets()[:, 1], Y[label == BY])
    assert set(BY) <= {text.strip() for text in texts(figure)}


def test_many_series_are_sampled():
    cube = RNG.random((30, 20, 6))
    figure = nf.fit_many(range(6), cube, 1, axis=2).plot(range(6), cube)
    assert len(figure.axes[0].lines) == 500
    assert figure.legends[0].get_texts()[-1].get_text().endswith("(500 of 600)")


@pytest.mark.parametrize("command", [["fit", "-d", "1"], ["smooth"]])
def test_the_command_shows_the_file_s_units(command, tmp_path):
    table, picture = tmp_path / "a.csv", tmp_path / "a.svg"
    table.write_text("t,cost\ns,\n" + "".join(f"{k},${k % 3}\n" for k in range(9)))
    with plt.rc_context({"svg.fonttype": "none"}):
        run([*command, str(table), "-x", "t", "-y", "cost", "--plot", str(picture)])
    assert all(label in picture.read_text() for label in ("t (s)", "cost ($)"))


def test_series_are_matched_to_their_curves_by_name():
    frame = pd.DataFrame({"up": Y, "down": -Y})
    ax = nf.fit_many(X, frame, 2).plot(X, frame.assign(other=0).iloc[:, ::-1]).axes[0]
    dots = [each for each in ax.collections if len(each.get_offsets()) == len(X)]
    assert [each.get_offsets()[0, 1] for each in dots] == [Y[0], -Y[0]]


@pytest.mark.parametrize("weights", [np.ones(60), X])
def test_a_row_of_no_weight_is_a_cross_and_has_no_residual_of_zero(weights):
    weights, y = np.append(0, weights[1:]), np.append(100, Y[1:])
    figure = nf.fit(X, y, 2, weights=weights).plot(X, y, weights=weights)
    main, below = figure.axes
    assert [[X[0], 100]] in [each.get_offsets().tolist() for each in main.collections]
    assert all((each.get_offsets()[:, 1] != 0).filled(True).all() for each in below.collections)
