import inspect
import pickle
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import impute
from sklearn import neighbors as theirs
from sklearn.cluster import DBSCAN
from sklearn.exceptions import NotFittedError
from sklearn.manifold import TSNE, locally_linear_embedding
from sklearn.metrics import DistanceMetric, _dist_metrics, pairwise_distances
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import nearfit as nf
from nearfit import sklearn as ours

NAMES = ["NearestNeighbors", "KNeighborsTransformer", "KNeighborsClassifier", "KNeighborsRegressor"]
NAMES += [f"RadiusNeighbors{job}" for job in ("Transformer", "Classifier", "Regressor")]
NAMES += ["LocalOutlierFactor", "KNNImputer"]
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(80, 3))
QUERIES = np.vstack([RANDOM.normal(size=(20, 3)), X[:3]])
CLASSES = np.array(["b", "c", "a"])[(X[:, 0] > 0) + (X[:, 1] > 0.5) * 1]


def both(name, y=None, **parameters):
    libraries = ours, impute if name == "KNNImputer" else theirs
    return (getattr(library, name)(**parameters).fit(X, y) for library in libraries)


@pytest.mark.parametrize("name", NAMES)
def test_estimator_checks(name):
    check_estimator(getattr(ours, name)(), on_skip=None)


@pytest.mark.parametrize("name", NAMES)
def test_methods_and_attributes_are_scikit_learns(name):
    mine, peer = both(name, X[:, 0] > 0)
    assert mine.get_params() == peer.get_params()
    for member, value in inspect.getmembers(peer):
        if inspect.ismethod(value) and not member.startswith("_"):
            names = (list(inspect.signature(f).parameters) for f in (getattr(mine, member), value))
            assert next(names) == next(names)
        elif member.endswith("_") and not member.startswith("_"):
            is_computed = member == "negative_outlier_factor_"
            (assert_allclose if is_computed else assert_array_equal)(getattr(mine, member), value)


def no_weights(distances):
    return None


def stretched(a, b, by):
    return by * np.abs(a - b).sum()


@pytest.mark.filterwarnings("ignore:Parameter p is found")
@pytest.mark.parametrize(
    "parameters",
    [
        {"algorithm": "kd_tree", "leaf_size": 3, "n_jobs": -1},
        {"p": 1},
        {"metric": "cityblock", "algorithm": "brute"},
        {"metric": "l2"},
        {"metric": "infinity"},
        {"metric_params": {"p": 1}},
        {"metric_params": {"w": np.array([4, 0, 0.3])}},
        {"metric": "mahalanobis", "metric_params": {"V": np.cov(X.T)}, "algorithm": "ball_tree"},
        {"metric": stretched, "metric_params": {"by": 2}},
        {"metric": "pyfunc", "metric_params": {"func": stretched, "by": 2}},
    ],
)
def test_metrics_mean_the_same(parameters):
    mine, peer = both("NearestNeighbors", **parameters)
    mine = pickle.loads(pickle.dumps(mine))
    assert mine.effective_metric_ == peer.effective_metric_
    assert mine.effective_metric_params_.keys() == peer.effective_metric_params_.keys()
    for queries in (QUERIES, None):
        found, expected = mine.kneighbors(queries), peer.kneighbors(queries)
        assert_allclose(found[0], expected[0], rtol=1e-12)
        assert_array_equal(found[1], expected[1])


@pytest.mark.parametrize("queries", [QUERIES, QUERIES[:1], None])
def test_radii_and_graphs(queries):
    mine, peer = both("NearestNeighbors", radius=0.7)
    found, expected = (each.radius_neighbors(queries, sort_results=True) for each in (mine, peer))
    assert found[1].dtype == object
    assert found[1].shape == expected[1].shape
    assert list(map(list, found[1])) == list(map(list, expected[1]))
    assert_allclose(np.concatenate(found[0]), np.concatenate(expected[0]))
    for method in ("kneighbors_graph", "radius_neighbors_graph"):
        for mode in ("connectivity", "distance"):
            graph, reference = (getattr(each, method)(queries, mode=mode) for each in (mine, peer))
            assert type(graph) is type(reference)
            assert graph.indices.dtype == reference.indices.dtype
            assert graph.nnz == reference.nnz
            assert_allclose(graph.toarray(), reference.toarray())


@pytest.mark.parametrize("weights", ["uniform", None, "distance", lambda d: np.exp(-d), no_weights])
@pytest.mark.parametrize("queries", [QUERIES, None])
def test_predictions(weights, queries):
    several = np.column_stack([X[:, 2] > 0, np.arange(80) % 2])
    for y in (CLASSES, CLASSES.astype(object), X[:, 0] > 0, np.floor(X[:, 0]), several):
        mine, peer = both("KNeighborsClassifier", y, n_neighbors=4, weights=weights)
        assert_array_equal(mine.predict(queries), peer.predict(queries), strict=True)
        assert_allclose(mine.predict_proba(queries), peer.predict_proba(queries))
    for y in (X[:, 0], X[:, :1], X[:, :2], np.arange(80)):
        mine, peer = both("KNeighborsRegressor", y, weights=weights)
        assert_allclose(mine.predict(queries), peer.predict(queries), strict=True)


@pytest.mark.parametrize("name", ["KNeighborsRegressor", "RadiusNeighborsRegressor"])
@pytest.mark.parametrize("weights", ["uniform", no_weights])
def test_values_that_are_objects_are_predicted_as_floats(name, weights):
    model = getattr(ours, name)(2, weights=weights).fit(
        [[0], [1]], np.array([1, Decimal(2)], object)
    )
    assert_array_equal(model.predict([[0]]), [1.5], strict=True)


def test_votes_among_many_classes():
    points = np.random.default_rng(1).normal(size=(1500, 3))
    labels = np.arange(1500) % 700 * 1000
    mine, peer = (each.KNeighborsClassifier().fit(points, labels) for each in (ours, theirs))
    assert_array_equal(mine.predict(points), peer.predict(points))


def test_later_changes_to_the_input_change_nothing():
    points, values = X.copy(), X[:, 0].copy()
    model = ours.KNeighborsRegressor().fit(points, values)
    before = model.predict(QUERIES)
    points[:] = values[:] = 0
    assert_array_equal(model.predict(QUERIES), before)


@pytest.mark.parametrize("zeros", [[], [2, 5]])
def test_cosine_puts_zero_rows_at_distance_one(zeros):
    points, queries = X[:9].copy(), np.vstack([QUERIES[:4], [0, 0, 0]])
    points[zeros] = 0
    mine, peer = (each.NearestNeighbors(metric="cosine").fit(points) for each in (ours, theirs))
    for asked in (queries, queries[:4], None):
        assert_allclose(mine.kneighbors(asked, 8)[0], peer.kneighbors(asked, 8)[0], atol=1e-15)
        graphs = (each.radius_neighbors_graph(asked, 1.2, "distance") for each in (mine, peer))
        assert_allclose(*(graph.toarray() for graph in graphs), atol=1e-15)


def test_a_fitted_estimator_or_tree_stands_for_its_rows():
    mine, peer = both("NearestNeighbors")
    graphs = (theirs.kneighbors_graph(each, 3).toarray() for each in (mine, peer))
    assert_array_equal(*graphs)
    for given in (mine, peer, theirs.KDTree(X), theirs.BallTree(X)):
        assert_array_equal(ours.NearestNeighbors().fit(given).kneighbors()[1], peer.kneighbors()[1])


def test_training_targets_are_kept_as_scikit_learn_keeps_them():
    for name, y in [(NAMES[2], CLASSES.astype("S")), (NAMES[2], X > 0), (NAMES[3], X[:, 0])]:
        mine, peer = both(name, y)
        assert_array_equal(mine._y, peer._y, strict=True)


def test_a_failed_refit_leaves_no_mixture():
    model = ours.NearestNeighbors().fit(X).set_params(metric_params={"w": [1, 4, 9]})
    with pytest.raises(ValueError, match="NaN"):
        model.fit(X * np.nan)
    with pytest.raises(NotFittedError):
        model.kneighbors(QUERIES)


def test_feature_names():
    frame = pd.DataFrame(X, columns=list("xyz"))
    model = ours.KNeighborsClassifier().fit(frame, pd.Series(CLASSES, dtype="category"))
    assert list(model.feature_names_in_) == list("xyz")
    assert model.score(frame, CLASSES) > 0.8
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame[list("zyx")])
    with pytest.warns(UserWarning, match="feature names"):
        model.predict(X)
    assert not hasattr(model.fit(X, CLASSES), "feature_names_in_")


def test_grid_search_over_a_pipeline():
    grid = {"kneighborsclassifier__n_neighbors": [1, 4], "kneighborsclassifier__p": [1, 2]}
    mine, peer = (
        GridSearchCV(make_pipeline(StandardScaler(), each.KNeighborsClassifier()), grid, cv=3)
        .fit(X, CLASSES)
        .cv_results_["mean_test_score"]
        for each in (ours, theirs)
    )
    assert_array_equal(mine, peer)


@pytest.mark.filterwarnings("error::sklearn.exceptions.EfficiencyWarning")
def test_the_graph_serves_dbscan_and_tsne():
    graph = ours.KNeighborsTransformer(n_neighbors=40)
    clusters = make_pipeline(graph, DBSCAN(0.8, metric="precomputed")).fit_predict(X)
    assert_array_equal(clusters, DBSCAN(0.8).fit_predict(X))
    options = {"perplexity": 5, "init": "random", "max_iter": 250, "random_state": 0, "n_jobs": 1}
    embedded = make_pipeline(graph, TSNE(metric="precomputed", **options)).fit_transform(X)
    assert_allclose(embedded, TSNE(**options).fit_transform(X))


def test_metrics_that_only_nearfit_has():
    words = ours.KNeighborsClassifier(1, metric="levenshtein").fit(["nan", "null"], [0, 1])
    assert_array_equal(words.predict(["pull", "man"]), [1, 0])
    declared = nf.Metric(lambda a, b: np.abs(a - b).sum(), triangle=True)
    found = ours.NearestNeighbors(metric=declared).fit(X).kneighbors(QUERIES)[1]
    assert_array_equal(found, nf.nearest(X, QUERIES, 5, "manhattan").indices)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"metric": "euclidian"}, "no metric 'euclidian'.*euclidean"),
        ({"metric": "pyfunc"}, "'func' in metric_params"),
        ({"metric": "precomputed"}, "Negative values"),
        ({"metric_params": {"V": 1}}, "takes no 'V'"),
        ({"metric_params": {"w": [1, 2]}}, "a number for each of the 3 columns"),
        ({"metric_params": {"w": [1, -2, 1]}}, "zero or more"),
        ({"algorithm": "fast"}, "'algorithm' parameter"),
        ({"n_neighbors": 81}, "n_neighbors = 81, n_samples_fit = 80"),
        ({"weights": np.zeros_like}, "query 0 add up to 0"),
        ({"weights": lambda d: [1, 2]}, r"shape \(2,\) for distances of \(23, 5\)"),
        ({"metric": lambda a, b: -1.0, "weights": "distance"}, "a distance of -1"),
    ],
)
def test_refusals(parameters, message):
    with pytest.raises(ValueError, match=message):
        ours.KNeighborsClassifier(**parameters).fit(X, CLASSES).predict(QUERIES)


def test_missing_values_name_their_row():
    masked = np.ma.masked_array(X, np.arange(240).reshape(80, 3) == 22)
    model = ours.KNeighborsRegressor()
    for points, values in [(masked, X[:, 0]), (X, masked.filled(np.nan)[:, 1])]:
        with pytest.raises(ValueError, match=r"NaN.* in row 7"):
            model.fit(points, values)
    with pytest.raises(NotFittedError):
        model.predict(X)


@pytest.mark.parametrize("extra", ["sklearn", "dask"])
def test_a_missing_dependency_names_its_extra(extra):
    script = f"import sys; sys.modules[{extra!r}] = None; import nearfit.{extra}"
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert f"pip install 'nearfit[{extra}]'" in run.stderr


def test_a_tree_or_estimator_under_another_metric_is_refused():
    X = np.random.default_rng(0).random((30, 3))
    expected = theirs.NearestNeighbors(metric="manhattan").fit(X).kneighbors()[1]
    for given in (theirs.BallTree(X, metric="manhattan"), ours.NearestNeighbors(p=1).fit(X)):
        with pytest.raises(nf.InputError, match="another metric"):
            ours.NearestNeighbors().fit(given)
        found = ours.NearestNeighbors(metric="manhattan").fit(given).kneighbors()[1]
        assert_array_equal(found, expected)
    of_distances = theirs.NearestNeighbors(metric="precomputed").fit(pairwise_distances(X))
    with pytest.raises(nf.InputError, match="another metric"):
        ours.NearestNeighbors().fit(of_distances)


def test_a_metric_object_and_the_names_of_columns():
    X = pd.DataFrame({"lon": [0.0, 1], "lat": [1.0, 0]})
    VI = pd.DataFrame({"lat": [9.0, 0], "lon": [0, 4.0]})
    model = ours.NearestNeighbors(n_neighbors=1, metric=nf.metrics.Mahalanobis(VI)).fit(X)
    assert model.kneighbors(X * 0)[0].tolist() == [[2], [2]]
    assert model.kneighbors(X * 0)[1].tolist() == [[1], [1]]
    with pytest.raises(nf.InputError, match="swapped"):
        ours.NearestNeighbors(metric="haversine").fit(X)


def test_weights_go_by_name_and_keep_ties_far_from_zero():
    frame = pd.DataFrame({"t": 1e9 + np.array([0.0, 2.0]), "z": 0.0})
    model = ours.NearestNeighbors(n_neighbors=2, metric_params={"w": {"z": 1, "t": 3}}).fit(frame)
    distances, _ = model.kneighbors(pd.DataFrame({"t": [1e9 + 1], "z": [1.0]}))
    assert distances.tolist() == [[2, 2]]


def test_a_declared_function_gets_keywords_and_objects():
    def apart(a, b, by):
        return by * len(a ^ b)

    def in_size(a, b, by):
        return by * abs(len(a) - len(b))

    sets = [{1}, {1, 2, 3}, {4, 5}]
    for metric in nf.Metric(apart, triangle=True), nf.Metric(apart, lower_bound=in_size):
        model = ours.KNeighborsClassifier(1, metric=metric, metric_params={"by": 0.5})
        distances, rows = model.fit(sets, list("abc")).kneighbors([{2, 3}, {5}])
        assert (distances.tolist(), rows.tolist()) == ([[0.5], [0.5]], [[1], [2]])


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("manhattan", {}),
        ("minkowski", {"p": 1, "w": [4, 1, 0.3]}),
        ("minkowski", {"p": 3}),
        ("seuclidean", {"V": np.array([4, 1, 0.3])}),
        ("mahalanobis", {"V": np.cov(X.T)}),
        ("sokalmichener", {}),
        ("matching", {}),
        ("pyfunc", {"func": stretched, "by": 2}),
    ],
)
@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")
def test_a_distance_metric_object_keeps_its_meaning(name, options):
    if name not in _dist_metrics.METRIC_MAPPING64:
        pytest.skip("scikit-learn has dropped this metric")
    metric, points = DistanceMetric.get_metric(name, **options), np.maximum(X[:12], 0)
    model = pickle.loads(pickle.dumps(ours.NearestNeighbors(metric=metric).fit(points)))
    assert_allclose(model.kneighbors(points)[0], np.sort(metric.pairwise(points))[:, :5])


@pytest.mark.parametrize("name", [NAMES[2], NAMES[3], "RadiusNeighborsClassifier"])
def test_one_estimator_goes_between_rows_sparse_rows_and_distances(name):
    model, y = getattr(ours, name)(weights="distance"), (X[:, 0] > 0) * 1
    expected = model.fit(X, y).predict(X + 0.01)
    for metric, given, asked in [
        ("precomputed", pairwise_distances(X), pairwise_distances(X + 0.01, X)),
        (DistanceMetric.get_metric("euclidean"), sparse.csr_array(X), sparse.csr_array(X + 0.01)),
        ("euclidean", sparse.csr_array(X), X + 0.01),
        ("euclidean", X, sparse.csr_array(X + 0.01)),
    ]:
        assert_allclose(model.set_params(metric=metric).fit(given, y).predict(asked), expected)


@pytest.mark.filterwarnings("ignore:Outlier label", "ignore:One or more samples")
@pytest.mark.parametrize("weights", ["uniform", "distance", lambda d: 1 / (1 + d)])
@pytest.mark.parametrize("queries", [QUERIES, None])
def test_predictions_within_a_radius(weights, queries):
    options = {"radius": 0.7, "weights": weights}
    several = np.column_stack([X[:, 2] > 0, np.arange(80) % 3])
    for y, label in [(CLASSES, "most_frequent"), (CLASSES, "z"), (several, [1, -1])]:
        mine, peer = both("RadiusNeighborsClassifier", y, outlier_label=label, **options)
        assert_array_equal(mine.predict(queries), peer.predict(queries), strict=True)
        shares = (np.hstack(each.predict_proba(queries)) for each in (mine, peer))
        assert_allclose(*shares)
    for y in (X[:, 0], X[:, :1], X[:, :2], X[:, 0].astype("f4")):
        mine, peer = both("RadiusNeighborsRegressor", y, **options)
        assert_allclose(mine.predict(queries), peer.predict(queries), atol=1e-6, strict=True)


def test_a_query_with_no_neighbour():
    with pytest.raises(nf.InputError, match="No neighbors found for row 1") as caught:
        ours.RadiusNeighborsClassifier().fit([[0]], [7]).predict([[0], [5], [9]])
    assert caught.value.rows == (1, 2)
    with pytest.warns(UserWarning, match="predicting NaN"):
        means = ours.RadiusNeighborsRegressor().fit([[0]], [7]).predict([[0], [5]])
    assert_array_equal(means, [7, np.nan])


@pytest.mark.parametrize("name", ["KNeighborsRegressor", "RadiusNeighborsRegressor"])
def test_infinite_weights_share_all(name):
    model = getattr(ours, name)(3, weights=lambda d: 1 / d**2).fit([[0], [0], [1]], [2, 4, 9])
    with np.errstate(divide="ignore"):
        assert_allclose(model.predict([[0], [2]]), [3, 7])


@pytest.mark.parametrize(
    ("name", "reach"), [("kneighbors_graph", 2), ("radius_neighbors_graph", 1)]
)
def test_graph_functions(name, reach):
    mine, peer = getattr(ours, name), getattr(theirs, name)
    for options in [{}, {"include_self": "auto"}, {"mode": "distance", "p": 1}]:
        assert_allclose(mine(X, reach, **options).toarray(), peer(X, reach, **options).toarray())
    graph = mine(["ab", "abc", "abd", "xyz"], reach, metric="levenshtein")
    assert graph.toarray()[0].tolist() == [0, 1, 1, 0]
    with pytest.raises(nf.InputError, match="include_self"):
        mine(X, reach, include_self="no")


@pytest.mark.filterwarnings("error")
def test_outliers_among_frames_and_text():
    frame = pd.DataFrame(X, columns=list("xyz"))
    mine = ours.LocalOutlierFactor(novelty=True).fit(frame)
    peer = theirs.LocalOutlierFactor(novelty=True).fit(X)
    assert_allclose(mine.score_samples(frame + 1), peer.score_samples(X + 1))
    for metric, rows in [
        ("gower", frame.assign(kind=CLASSES)),
        ("levenshtein", [f"{value:.4f}" for value in X[:, 0]]),
    ]:
        mine = ours.LocalOutlierFactor(3, metric=metric, novelty=True).fit(rows[:70])
        distances, found = nf.nearest(rows[:70], rows[70:], 3, metric)
        own, others = nf.nearest(rows[:70], k=3, metric=metric)
        reach = np.maximum(distances, own[found, -1]).mean(axis=1)
        own_reach = np.maximum(own, own[others, -1]).mean(axis=1)
        assert_allclose(mine.score_samples(rows[70:]), -reach * (1 / own_reach[found]).mean(axis=1))


def test_sparse_rows_under_an_object_that_only_scikit_learn_can_measure():
    model = ours.NearestNeighbors(metric=DistanceMetric.get_metric("chebyshev"))
    found = model.fit(sparse.csr_array(X)).kneighbors(sparse.csr_array(QUERIES))
    assert model.index_ is None
    assert_array_equal(found[1], nf.nearest(X, QUERIES, 5, "chebyshev").indices)


def test_scikit_learn_takes_a_fitted_estimator_for_its_rows():
    mine, peer = (kind.NearestNeighbors(n_neighbors=9).fit(X) for kind in (ours, theirs))
    assert_allclose(*(theirs.NearestNeighbors().fit(m).kneighbors(QUERIES) for m in (mine, peer)))
    errors = (locally_linear_embedding(m, n_neighbors=8, n_components=2)[1] for m in (mine, peer))
    assert_allclose(*errors, rtol=1e-6)


@pytest.mark.parametrize("options", [{"squared": True}, {"missing_values": -1}])
def test_nan_euclidean_takes_scikit_learns_options(options):
    rows = np.where(X > 1.8, options.get("missing_values", np.nan), X)
    mine, peer = (
        kind.NearestNeighbors(metric="nan_euclidean", metric_params=options).fit(rows)
        for kind in (ours, theirs)
    )
    assert_allclose(mine.kneighbors(QUERIES), peer.kneighbors(QUERIES))
