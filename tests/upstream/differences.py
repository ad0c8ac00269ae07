"""The tests that must fail, by the row of the manual that gives the deliberate difference.

Each is a regular expression for a test's name, which stands for all its cases unless it names some.
"""

DIFFERENCES = {
    # docs/drop-ins/scikit-learn.md
    "`algorithm`, `leaf_size`": [
        r"test_auto_algorithm\[X[34].*",
        r"test_neighbors_metrics\[.*-(braycurtis|canberra|haversine|mahalanobis|minkowski|seuclidean)\]",
        "test_predict_sparse_ball_kd_tree",
    ],
    "`p` below 1": ["test_neighbors_minkowski_semimetric_algo_(warn|error)"],
    "`radius_neighbors`": [
        "test_k_and_radius_neighbors_(duplicates|train_is_not_query)",
        r"test_radius_neighbors_sort_results\[.*-euclidean\d?\]",
    ],
    "A `VI` that is not positive semi-definite": [
        r"test_(kneighbors|radius_neighbors)_brute_backend\[.*-mahalanobis\]"
    ],
    "Errors": [
        "test_KNeighborsClassifier_raise_on_all_zero_weights",
        "test_neighbors_validate_parameters",
    ],
    # docs/drop-ins/scipy.md
    "`eps`": ["test_query_pairs_eps"],
    "`workers=-1`": ["test_ckdtree_parallel"],
}
