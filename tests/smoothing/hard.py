"""Seeded data of the kinds that break sliding sums and normal equations."""

import numpy as np


def clusters(width, count=5):
    return lambda random, n: random.integers(0, count, n) + width * random.normal(size=n)


def with_outliers(values, random, size):
    values[random.integers(0, len(values), 2)] = size, -size / 3
    return values


X_KINDS = {
    "uniform": lambda random, n: random.random(n),
    "even": lambda random, n: np.arange(n, dtype=float),
    "few ties": lambda random, n: random.integers(0, 7, n).astype(float),
    "many ties": lambda random, n: random.integers(0, n // 8, n).astype(float),
    "one big tie": lambda random, n: np.maximum(random.normal(size=n), 0),
    "loose clusters": clusters(1e-2),
    "tight clusters": clusters(1e-5),
    "tiny clusters": clusters(1e-10),
    "many clusters": clusters(1e-6, 40),
    "lognormal": lambda random, n: random.lognormal(0, 2, n),
    "wide lognormal": lambda random, n: random.lognormal(0, 15, n),
    "forty decades": lambda random, n: 10 ** random.uniform(-20, 20, n),
    "timestamps": lambda random, n: 1.7e9 + np.cumsum(random.exponential(1e-3, n)),
    "bursts": lambda random, n: 1.7e9 + 86400 * random.integers(0, 9, n) + random.random(n),
    "far outliers": lambda random, n: with_outliers(random.random(n), random, 1e12),
}

Y_KINDS = {
    "noise": lambda random, rank: random.normal(size=len(rank)),
    "smooth": lambda random, rank: np.sin(9 * rank),
    "offset": lambda random, rank: 1e9 + np.sin(9 * rank) + random.normal(size=len(rank)),
    "outliers": lambda random, rank: with_outliers(random.normal(size=len(rank)), random, 1e12),
    "step": lambda random, rank: 1e8 * (rank > 0.4) + 1e-3 * random.normal(size=len(rank)),
    "decay": lambda random, rank: np.exp(-200 * rank),
}

WEIGHT_KINDS = {
    "none": lambda random, rank: None,
    "mild": lambda random, rank: random.uniform(0.1, 5, len(rank)),
    "zeros": lambda random, rank: 1.0 * (random.random(len(rank)) < 0.7) * (abs(rank - 0.6) > 0.1),
    "wide": lambda random, rank: 10 ** random.uniform(-12, 12, len(rank)),
    "few heavy": lambda random, rank: abs(with_outliers(np.ones(len(rank)), random, 1e30)),
    "decay": lambda random, rank: np.exp(-300 * rank),
}


def make(random, n, x_kind, y_kind="noise", weight_kind="none"):
    x = X_KINDS[x_kind](random, n)
    rank = x.argsort().argsort() / n
    return x, Y_KINDS[y_kind](random, rank), WEIGHT_KINDS[weight_kind](random, rank)
