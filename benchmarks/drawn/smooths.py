"""Each cell draws its rows (30 to 1M), the rows in a window (up to all of them) and any new points
log-uniformly, and its predictors (1 to 6), degree, weights, robustness, noise, distribution and
order of x, and whether it wants a band. It is drawn again if it would take the peers more than
about two seconds. Peers fit every point, and count if they agree with nearfit as in the LOESS
table. If none does, as on tied or empty windows, all count, and are marked *differs*. nearfit's
values are checked against the definition at a few points. Cells where the peer takes under 0.2 ms
are not counted.
"""

import math
from contextlib import suppress
from functools import partial
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

import nearfit as nf
from benchmarks.drawn import log_uniform, pick
from benchmarks.harness import Race, Row
from benchmarks.suites.loess import (
    CLOSE,
    EXACT,
    agree_to,
    fastloess_model,
    fastlowess_model,
    skmisc_fit,
)

TITLE = "Smooths drawn at random"

CHECKED = 5  # points

DISTRIBUTIONS = {
    "uniform": lambda rng, size: rng.random(size),
    "gaussian": lambda rng, size: rng.standard_normal(size),
    "lognormal": lambda rng, size: rng.lognormal(size=size),
    "evenly spaced": lambda rng, size: rng.random(size).argsort(axis=0) * 1.0,
    "rounded": lambda rng, size: np.round(log_uniform(rng, 10, 1000) * rng.standard_normal(size)),
    "clustered": lambda rng, size: rng.normal(
        rng.random((8, size[1]))[rng.choice(8, size[0])], 0.02
    ),
    "in bursts": lambda rng, size: 1.7e9 + 86400 * rng.choice(9, size) + 600 * rng.random(size),
    "with a gap": lambda rng, size: rng.random(size) + 2 * (rng.random(size) < 0.3),
}
# Each is given the rows' ranks along the first predictor, from 0 to 1.
WEIGHTS = {
    "": lambda rng, ranks: None,
    "mild weights": lambda rng, ranks: rng.uniform(0.3, 3, len(ranks)),
    "lognormal weights": lambda rng, ranks: rng.lognormal(0, 2, len(ranks)),
    "scattered zero weights": lambda rng, ranks: 1.0 * (rng.random(len(ranks)) < 0.8),
    "a block of zero weights": lambda rng, ranks: 1.0 * (abs(ranks - rng.random()) > 0.15),
    "a block of tiny weights": lambda rng, ranks: 1e-6 + (abs(ranks - rng.random()) > 0.15),
}


class Cell(NamedTuple):
    n: int
    predictors: int
    neighbours: int
    degree: int
    weights: str
    is_robust: bool
    has_heavy_tails: bool
    distribution: str
    is_sorted: bool
    new_points: int  # or 0, for the fitted values
    has_band: bool
    seed: int

    @property
    def span(self):
        return (self.neighbours + 0.5) / self.n if self.neighbours < self.n else 1.0

    @property
    def terms(self):
        return math.comb(self.predictors + self.degree, self.degree)

    def is_feasible(self):
        fits = self.n * (1 + 3 * self.is_robust + self.has_band) + self.new_points
        is_quick = fits * (self.neighbours + 10 * self.predictors**3) * (8 + self.terms) < 2e8
        # The peers' bands take quadratic time, however small the windows.
        is_quick &= not self.has_band or self.n * (self.n + self.new_points) < 1e9
        return is_quick and self.neighbours >= 2 * self.terms + 2

    def __str__(self):
        words = [
            f"{self.n:,} × {self.predictors}, span {self.span:.2g}, degree {self.degree}",
            f"x {self.distribution}{' and sorted' * self.is_sorted}",
            self.weights,
            "heavy tails" * self.has_heavy_tails,
            "robust" * self.is_robust,
            f"{self.new_points:,} new points" * bool(self.new_points),
            "band" * self.has_band,
        ]
        return ", ".join(filter(None, words))


def draw(rng):
    while True:
        n = log_uniform(rng, 30, 10**6)
        cell = Cell(
            n,
            pick(rng, {1: 12, 2: 5, 3: 2, 4: 1, 5: 0.5, 6: 0.5}),
            log_uniform(rng, 4, n),
            pick(rng, {0: 1, 1: 4, 2: 5}),
            pick(rng, dict.fromkeys(WEIGHTS, 1) | {"": 10}),
            rng.random() < 0.25,
            rng.random() < 0.25,
            pick(rng, dict.fromkeys(DISTRIBUTIONS, 1)),
            rng.random() < 0.5,
            pick(rng, {0: 2, log_uniform(rng, 30, 10**6): 1}),
            rng.random() < 0.3,
            rng.integers(2**32),
        )
        if cell.is_feasible():
            return Row(str(cell), 1, partial(race, cell))


class Data(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None
    new: np.ndarray | None


def make_data(cell):
    rng = np.random.default_rng(cell.seed)
    x = DISTRIBUTIONS[cell.distribution](rng, (cell.n, cell.predictors))
    x = x[x[:, 0].argsort()] if cell.is_sorted else x
    ranks = x.argsort(axis=0).argsort(axis=0) / cell.n
    noise = rng.standard_t(1.5, cell.n) if cell.has_heavy_tails else rng.standard_normal(cell.n)
    y = np.sin(4 * ranks).sum(axis=1) + 0.3 * noise
    new = rng.uniform(x.min(axis=0), x.max(axis=0), (cell.new_points, cell.predictors))
    x, new = (each[:, 0].copy() if cell.predictors == 1 else each for each in (x, new))
    return Data(x, y, WEIGHTS[cell.weights](rng, ranks[:, 0]), new if len(new) else None)


# Each runner returns the values, or the upper end of the band.


def smooth_of(cell, data):
    return nf.loess(data.x, data.y, cell.span, cell.degree, data.weights, cell.is_robust)


def nearfit(cell, data):
    smooth = smooth_of(cell, data)
    if cell.has_band:
        return smooth.interval(data.new).upper
    return smooth.fitted if data.new is None else smooth(data.new)


def _from_rust(make_model, cell, data):
    band = {"intervals": {"confidence": 0.95}} if cell.has_band else {}
    model = make_model(**band) if data.new is None else make_model(retain_model=True)
    result = model.fit(data.x.ravel(), data.y, data.weights)
    result = result if data.new is None else result.predict(data.new.ravel(), **band)
    return result.confidence_upper if cell.has_band else result.y


def fastloess(cell, data):
    model = partial(fastloess_model, data.x, cell.span, cell.degree, robust=cell.is_robust)
    return _from_rust(model, cell, data)


def fastlowess(cell, data):
    return _from_rust(partial(fastlowess_model, cell.span, 0.0, cell.is_robust), cell, data)


def skmisc(cell, data):
    settings = cell.span, cell.degree, True, cell.is_robust, data.weights
    model = skmisc_fit(data.x, data.y, *settings)
    if data.new is None and not cell.has_band:
        return np.array(model.outputs.fitted_values)
    points = data.x if data.new is None else data.new
    prediction = model.predict(points.T.copy().reshape(points.shape), stderror=cell.has_band)
    return np.array(prediction.confidence().upper if cell.has_band else prediction.values)


def statsmodels(cell, data):
    from statsmodels.nonparametric.smoothers_lowess import lowess

    return lowess(
        data.y, data.x, cell.span, 3 * cell.is_robust, xvals=data.new, return_sorted=False
    )


def peers_for(cell):
    peers = {"fastloess": fastloess}
    # scikit-misc measures every row from every point, and for a band multiplies whole matrices.
    pairs = cell.n * (cell.n * (1 + 3 * cell.is_robust) + cell.new_points)
    if pairs * (10 if cell.has_band else 1) < 5e7 and cell.terms <= 15:
        peers["scikit-misc"] = skmisc
    if cell.predictors == 1 and cell.degree == 1:
        peers["fastlowess"] = fastlowess
        if not (cell.weights or cell.has_band) and cell.n + cell.new_points < 20_000:
            peers["statsmodels"] = statsmodels
    return peers


def by_definition(cell, data, weights, point):
    """The value at a point, or None where float64 cannot tell it, or the window is degenerate."""
    x = data.x.reshape(cell.n, -1)
    trim = math.ceil(cell.n / 10)
    offsets = (x - point) / np.sort(x - x[0], axis=0)[trim:-trim].std(axis=0)
    distances = np.linalg.norm(offsets, axis=1)
    radius = np.partition(distances, cell.neighbours - 1)[cell.neighbours - 1]
    rows = np.flatnonzero((distances < radius * (1 - 1e-9)) & (weights > 0))
    if len(rows) < cell.terms:
        return None
    roots = np.sqrt((1 - (distances[rows] / radius) ** 3) ** 3 * weights[rows])
    factors = [roots * 0 + 1, *(offsets[rows] / radius).T]
    terms = [
        math.prod(each, start=roots) for each in combinations_with_replacement(factors, cell.degree)
    ]
    solution, _, rank, _ = np.linalg.lstsq(np.transpose(terms), roots * data.y[rows], rcond=1e-4)
    return solution[0] if rank == cell.terms else None


def check_definition(cell, data):
    smooth = smooth_of(cell, data)
    points = data.x if data.new is None else data.new
    values = smooth.fitted if data.new is None else smooth(data.new)
    weights = smooth.robustness_weights * (1 if data.weights is None else data.weights)
    for row in np.linspace(0, len(points) - 1, CHECKED, dtype=int):
        if (expected := by_definition(cell, data, weights, points[row])) is not None:
            assert abs(values[row] - expected) < 1e-9 * (np.ptp(data.y) + abs(expected)), str(cell)


def race(cell):
    data = make_data(cell)
    check_definition(cell, data)
    ours, agreeing, differing = nearfit(cell, data), {}, {}
    check = agree_to(CLOSE if cell.is_robust or cell.has_band else EXACT, data.y)
    for name, peer in peers_for(cell).items():
        with suppress(ValueError, AssertionError):  # a peer may refuse a singular window
            theirs = peer(cell, data)
            differing[f"{name} (*differs*)"] = partial(peer, cell, data)
            check(ours, theirs)
            agreeing[name] = partial(peer, cell, data)
    return Race(
        partial(nearfit, cell, data), agreeing or differing, check if agreeing else lambda *_: None
    )
