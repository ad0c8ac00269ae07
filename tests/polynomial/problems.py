"""Seeded least-squares problems, most of them awkward."""

import numpy as np

from nearfit.polynomial.basis.terms import graded_exponents

X_KINDS = {
    "uniform": lambda rng, n: rng.uniform(-1, 2, n),
    "symmetric": lambda rng, n: np.linspace(-3, 3, n),
    "years": lambda rng, n: 1950.0 + rng.integers(0, 70, n),
    "epoch": lambda rng, n: 1.7e9 + 10 * np.arange(n),
    "lognormal": lambda rng, n: rng.lognormal(0, 3, n),
    "outlier": lambda rng, n: np.append(rng.random(n - 1), 10.0 ** rng.integers(2, 13)),
    "clusters": lambda rng, n: rng.integers(0, 2, n) + rng.random(n) / 10.0 ** rng.integers(2, 13),
    "ties": lambda rng, n: rng.integers(0, 5, n) / 7,
    "scaled": lambda rng, n: rng.random(n) * 10.0 ** rng.integers(-15, 15),
}
Y_KINDS = {
    "noise": lambda rng, x: rng.normal(size=len(x)),
    "offset": lambda rng, x: 1e12 + rng.normal(size=len(x)),
    "line": lambda rng, x: 3 * x + 1,
    "square": lambda rng, x: (x - x[0]) ** 2,
    "quiet": lambda rng, x: np.cos(x / np.abs(x).max()) + 1e-11 * rng.normal(size=len(x)),
    "constant": lambda rng, x: np.full(len(x), rng.choice([0, 0.1])),
    "spike": lambda rng, x: np.append(1e15, rng.normal(size=len(x) - 1)),
    "scaled": lambda rng, x: rng.normal(size=len(x)) * 10.0 ** rng.integers(-150, 150),
}


def pick(rng, kinds):
    return kinds[rng.choice(list(kinds))]


def problem(seed, most_rows=40, most_degree=6):
    """x, y, the terms to fit, and any weights or sigma as keywords."""
    rng = np.random.default_rng(seed)
    predictors = 1 if rng.random() < 0.8 else 2
    degree = int(rng.integers(0, (most_degree if predictors == 1 else 2) + 1))
    terms = list(map(tuple, graded_exponents(predictors, degree).tolist()))
    if degree and rng.random() < 0.3:
        terms = [term for term in terms[:-1] if rng.random() < 0.6] + terms[-1:]
    rows = int(rng.integers(max(2, len(terms)), most_rows))
    x = np.column_stack([rng.permutation(pick(rng, X_KINDS)(rng, rows)) for _ in terms[0]])
    y = pick(rng, Y_KINDS)(rng, x[:, 0])
    cov_factor = rng.lognormal(0, rng.choice([0.5, 5, 25]), rows)
    errors = [{}, {}, {"weights": cov_factor}, {"sigma": np.sqrt(cov_factor)}][rng.integers(4)]
    return x, y, terms, errors


def restrained_problem(seed):
    """A `problem` whose keywords have a ridge, points or both. It may have few rows."""
    x, y, terms, options = problem(seed, most_rows=20, most_degree=5)
    rng = np.random.default_rng([seed, 1])
    kind, through = rng.integers(3), []
    for _ in range(rng.integers(1, min(len(terms), 3) + 1) if kind else 0):
        low, high = x.min(axis=0), x.max(axis=0)
        places = [0 * low, x[0], rng.uniform(low, high), low + (high - low) * rng.normal(0, 30)]
        value = rng.choice([0, y[0], y[0] + (y[1] - y[0]) * rng.normal()])
        through.append((*places[rng.integers(4)].tolist(), float(value)))
    rows = int(rng.integers(1, len(y))) if rng.random() < 0.2 else len(y)
    options = {name: values[:rows] for name, values in options.items()}
    if kind < 2:
        options["ridge"] = 10.0 ** rng.choice([rng.uniform(-9, 3), rng.uniform(-100, 100)])
    return (
        x[:rows],
        y[:rows],
        terms,
        options | {"through": list({p[:-1]: p for p in through}.values())},
    )
