"""Each cell draws its rows (30 to 1M, log-uniformly), whether they are one fit, groups or series,
its predictors, degree, weights, dtype, the distribution and offset of x, noise or none, gaps, and
whether it is robust or chooses its degree. It is drawn again if it would take the peers more than a
few seconds. A peer counts if its fitted values agree with nearfit's, so far from 0 the peers that
centre x are the ones that count. Robust and automatic peers use other rules, and need only come
near. Cells where the peer takes under 0.2 ms are not counted.
"""

import math
import warnings
from functools import partial
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev, polynomial

import nearfit as nf
from benchmarks.drawn import log_uniform, pick
from benchmarks.harness import Race, Row

TITLE = "Fits drawn at random"

CHECKED = 20  # groups

DISTRIBUTIONS = {
    "even": lambda rng, shape: np.argsort(np.argsort(rng.random(shape), 0), 0) / shape[0],
    "uniform": lambda rng, shape: rng.random(shape),
    "normal": lambda rng, shape: rng.normal(0, 0.3, shape),
    "lognormal": lambda rng, shape: rng.lognormal(0, 1, shape) / 4,
    "tied": lambda rng, shape: rng.integers(0, 25, shape) / 25,
}
OFFSETS = {"near 0": (0, 1), "years": (1950, 70), "epoch seconds": (1.7e9, 3e6)}


class Cell(NamedTuple):
    kind: str
    groups: int
    rows: int  # in each group, on average
    predictors: int
    degree: int
    option: str
    distribution: str
    offset: str
    dtype: str
    is_weighted: bool
    is_noisy: bool
    has_gaps: bool
    seed: int

    def __str__(self):
        size = f"{self.rows:,} rows"
        words = [
            size if self.kind == "one fit" else f"{self.groups:,} {self.kind} of {size}",
            f"{self.predictors} predictors" * (self.predictors > 1),
            "automatic degree" if self.option == "auto" else f"degree {self.degree}",
            f"{self.distribution} x, {self.offset}",
            self.dtype * (self.dtype != "float64"),
            "robust" * (self.option == "robust"),
            "weighted" * self.is_weighted,
            "no noise" * (not self.is_noisy),
            "gaps" * self.has_gaps,
        ]
        return ", ".join(filter(None, words))


def draw(rng):
    while True:
        kind = pick(rng, {"one fit": 4, "groups": 1.5, "shuffled groups": 1.5, "series": 3})
        predictors = pick(rng, {1: 8, 2: 1, 3: 0.5, 6: 0.5})
        degree = log_uniform(rng, 1, {1: 9, 2: 4, 3: 3, 6: 2}[predictors])
        terms, total = math.comb(predictors + degree, degree), log_uniform(rng, 30, 10**6)
        rows = total if kind == "one fit" else log_uniform(rng, 10, max(10, total // 2))
        option = pick(rng, {"plain": 8, "robust": 1, "auto": 1})
        offset = pick(rng, {"near 0": 2, "years": 1, "epoch seconds": 1})
        dtypes = {"float64": 8, "float32": offset != "epoch seconds", "int64": offset != "near 0"}
        cell = Cell(
            kind,
            total // rows,
            rows,
            predictors,
            degree,
            option,
            pick(rng, dict.fromkeys(DISTRIBUTIONS, 1)),
            offset,
            pick(rng, dtypes),
            *(bool(rng.random() < chance) for chance in (0.25, 0.8, 0.1)),
            seed=int(rng.integers(2**32)),
        )
        searched = 21 if predictors == 1 else 250
        seconds = {
            "plain": cell.groups * 2e-5 + total * terms**2 * 1e-9,
            "robust": cell.groups * 4e-3 + total * terms * 6e-7,
            "auto": cell.groups * 2e-4 + total * searched**2 * 1e-9,
        }[option]
        if rows >= 3 * terms and seconds < 2 and (kind == "one fit" or cell.groups > 1):
            return Row(str(cell), 1, partial(race, cell))


def design(x, degree):
    """Every product of the columns of x up to a degree, in nearfit's order."""
    if x.shape[1] == 1:
        return polynomial.polyvander(x[:, 0], degree)
    columns, lines = np.ascontiguousarray(x.T), {(): np.ones(len(x))}
    for total in range(1, degree + 1):
        for factors in combinations_with_replacement(range(len(columns)), total):
            lines[factors] = lines[factors[:-1]] * columns[factors[-1]]
    return np.array(list(lines.values())).T


def centring(x):
    low, high = x.min(axis=0), x.max(axis=0)
    return lambda points: (points - (low + high) / 2) * (2 / (high - low))


def weighted(matrix, roots):
    return matrix if roots is None else (matrix.T * roots).T


# A peer takes x, y (perhaps with a column for each series), the roots of any weights and the
# degree, and returns the curve as a function.


def polyfit(x, y, roots, degree):
    coef = np.polyfit(x[:, 0], y, degree, w=roots)
    return lambda points: design(points, degree) @ coef[::-1]


def lstsq(x, y, roots, degree):
    centred = centring(x)
    coef = np.linalg.lstsq(weighted(design(centred(x), degree), roots), weighted(y, roots))[0]
    return lambda points: design(centred(points), degree) @ coef


def rlm(x, y, roots, degree):
    import statsmodels.api as sm

    centred, bisquare = centring(x), sm.robust.norms.TukeyBiweight(6 * 0.6745)
    model = sm.RLM(weighted(y, roots), weighted(design(centred(x), degree), roots), bisquare)
    with warnings.catch_warnings(action="ignore"):  # of a scale of 0, without noise
        coef = model.fit().params
    return lambda points: design(centred(points), degree) @ coef


@np.errstate(all="ignore")  # a leverage may be 1
def leave_one_out(x, y, roots, _):
    """The degree of least leave-one-out error among those that nearfit tries, from one QR."""
    centred, predictors = centring(x), x.shape[1]
    sizes = [math.comb(predictors + degree, degree) for degree in range(21)]
    sizes = np.array([size for size in sizes if size <= min(250, len(x) - 1)])

    def basis(points):
        if predictors == 1:
            return chebyshev.chebvander(centred(points)[:, 0], len(sizes) - 1)
        return design(centred(points), len(sizes) - 1)

    (q, r), y = np.linalg.qr(weighted(basis(x), roots)), weighted(y, roots)
    parts = y @ q
    fitted, leverages = (np.cumsum(each, axis=1)[:, sizes - 1] for each in (q * parts, q * q))
    size = sizes[np.nanargmin(np.mean(((y[:, None] - fitted) / (1 - leverages)) ** 2, axis=0))]
    coef = np.linalg.solve(r[:size, :size], parts[:size])
    return lambda points: basis(points)[:, :size] @ coef


class Table(NamedTuple):
    x: np.ndarray  # (rows, predictors)
    y: np.ndarray
    weights: np.ndarray | None
    by: np.ndarray | None


def table_of(cell):
    rng = np.random.default_rng(cell.seed)
    by, rows = None, cell.rows
    if "groups" in cell.kind:  # of sizes from 0.75 to 1.25 times the average
        sizes = rng.integers(rows - rows // 4, rows + rows // 4 + 1, cell.groups)
        by, rows = np.arange(cell.groups).repeat(sizes), sizes.sum()
        by = rng.permutation(by) if "shuffled" in cell.kind else by
    start, width = OFFSETS[cell.offset]
    x = start + width * DISTRIBUTIONS[cell.distribution](rng, (rows, cell.predictors))
    x = x.astype(cell.dtype)
    # The true degree may be lower than the fitted one, down to a constant.
    truth = design((np.float64(x) - start) / width, int(rng.integers(cell.degree + 1)))
    y = truth @ rng.normal(size=(truth.shape[1], cell.groups)[: 1 + (cell.kind == "series")])
    y += cell.is_noisy * rng.normal(0, 0.1, y.shape)
    y += (cell.option == "robust") * 10 * (rng.random(y.shape) < 0.05)
    y[cell.has_gaps & (rng.random(y.shape) < 0.05)] = np.nan
    y = y.astype(np.float32) if cell.dtype == "float32" else y
    return Table(x, y, rng.lognormal(0, 0.5, rows) if cell.is_weighted else None, by)


def groups_of(cell, table):
    """Each group's x, y and root weights, in float64 and without its gaps."""
    x, y, weights, by = table
    x, y = np.asarray(x, float), np.asarray(y, float)
    roots = None if weights is None else np.sqrt(weights)
    if by is None:
        groups = ((x, column, roots) for column in y.reshape(len(x), -1).T)
    else:
        order = np.argsort(by, kind="stable")
        parts = np.split(order, np.bincount(by).cumsum()[:-1])
        groups = ((x[rows], y[rows], None if roots is None else roots[rows]) for rows in parts)
    for group in groups:
        kept = ~np.isnan(group[1]) if cell.has_gaps else slice(None)
        yield tuple(None if each is None else each[kept] for each in group)


def in_a_loop(peer, cell, table):
    return [peer(*group, cell.degree) for group in groups_of(cell, table)].__getitem__


def all_series_at_once(peer, cell, table):
    roots = None if table.weights is None else np.sqrt(table.weights)
    curves = peer(np.asarray(table.x, float), np.asarray(table.y, float), roots, cell.degree)
    return lambda label: lambda points: curves(points)[:, label]


def polars_ols(cell, table):
    import polars as pl
    from polars_ols import compute_least_squares

    centred = centring(x := np.asarray(table.x, float))
    terms = {f"x{i}": column for i, column in enumerate(design(centred(x), cell.degree).T)}
    weights = {} if table.weights is None else {"w": table.weights}
    frame = pl.DataFrame({**terms, **weights, "y": np.asarray(table.y, float), "by": table.by})
    frame = frame.filter(pl.col("y").is_not_nan()) if cell.has_gaps else frame
    fitted = compute_least_squares(
        pl.col("y"),
        *map(pl.col, terms),
        sample_weights=pl.col("w") if weights else None,
        mode="coefficients",
    )
    if table.by is None:
        coef = frame.select(fitted)["coefficients"]
    else:
        coef = frame.group_by("by").agg(fitted).sort("by")["coefficients"]
    coef = coef.struct.unnest().to_numpy()
    return lambda label: lambda points: design(centred(points), cell.degree) @ coef[label]


def peers_for(cell):
    if cell.option != "plain":
        name, peer = {"robust": ("statsmodels RLM", rlm), "auto": ("QR", leave_one_out)}[
            cell.option
        ]
        return {name: partial(in_a_loop, peer)}
    is_matrix = cell.kind == "series" and not cell.has_gaps
    solvers = {"centred lstsq": lstsq} | ({"polyfit": polyfit} if cell.predictors == 1 else {})
    runner = all_series_at_once if is_matrix else in_a_loop
    peers = {name: partial(runner, peer) for name, peer in solvers.items()}
    # polars-ols takes far longer than NumPy over each group, so it can lead only on long ones.
    return peers | ({"polars-ols": polars_ols} if cell.kind != "series" and cell.rows > 300 else {})


def race(cell):
    table = table_of(cell)
    x = table.x[:, 0] if cell.predictors == 1 else table.x
    options = {
        "degree": "auto" if cell.option == "auto" else cell.degree,
        "weights": table.weights,
        "robust": cell.option == "robust",
        "nan_policy": "omit" if cell.has_gaps else "raise",
    }
    if cell.kind == "one fit":
        ours = partial(nf.fit, x, table.y, **options)
    else:
        ours = partial(nf.fit_many, x, table.y, by=table.by, **options)
    checked = list(enumerate(groups_of(cell, table)))[:: cell.groups // CHECKED + 1]

    def agree(fits, curves):
        """Whether the curves are the same at the rows, or if the rules differ, near at most."""
        gaps = []
        for label, (points, y, _) in checked:
            if cell.kind != "one fit" and label in fits.failed:
                continue
            some, fit = points[:1000], fits if cell.kind == "one fit" else fits[label]
            values = fit(some[:, 0] if cell.predictors == 1 else some)
            gaps.append(np.abs(values - curves(label)(some)) / (np.abs(y).max() or 1))
        gaps = np.concatenate(gaps)
        return gaps.max() < 1e-6 if cell.option == "plain" else np.median(gaps) < 0.2

    def check(fits, curves):
        assert agree(fits, curves)

    fits, peers = (
        ours(),
        {name: partial(peer, cell, table) for name, peer in peers_for(cell).items()},
    )
    sound = {name: peer for name, peer in peers.items() if agree(fits, peer())}
    if sound:
        return Race(ours, sound, check)
    return Race(ours, peers, partial(no_worse, cell, checked))


def no_worse(cell, checked, fits, curves):
    """Where every peer loses digits, nearfit's squared residuals must be the smaller."""
    assert cell.option == "plain"
    for label, (points, y, roots) in checked:
        if cell.kind == "one fit" or label not in fits.failed:
            fit = fits if cell.kind == "one fit" else fits[label]
            both = fit(points[:, 0] if cell.predictors == 1 else points), curves(label)(points)
            ours, theirs = (np.linalg.norm(weighted(y - each, roots)) for each in both)
            assert ours <= theirs * (1 + 1e-9) + 1e-14 * np.linalg.norm(weighted(y, roots))


warnings.simplefilter("ignore", np.exceptions.RankWarning)
