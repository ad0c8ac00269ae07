"""Least squares the slow, obvious way: the normal equations in exact rationals."""

import math
from fractions import Fraction

import numpy as np

EPS = 2.0**-52


def design_row(point, terms):
    return [math.prod(Fraction(v) ** e for v, e in zip(point, t, strict=True)) for t in terms]


def dot(a, b):
    return sum(u * v for u, v in zip(a, b, strict=True))


def root(value):
    """The square root of a Fraction of any size, as a float."""
    shift = (value.numerator.bit_length() - value.denominator.bit_length()) // 2
    return float(Fraction(math.sqrt(value / Fraction(4) ** shift)) * Fraction(2) ** shift)


def reduced(rows):
    """Gauss-Jordan elimination."""
    for k in range(len(rows)):
        pivot = next((i for i in range(k, len(rows)) if rows[i][k]), k)
        rows[k], rows[pivot] = rows[pivot], rows[k]
        rows[k] = [Fraction(value) / rows[k][k] for value in rows[k]]
        for i in set(range(len(rows))) - {k}:
            rows[i] = [a - rows[i][k] * b for a, b in zip(rows[i], rows[k], strict=True)]
    return rows


class ExactFit:
    """`terms` are rows of exponents. Raises ZeroDivisionError if the answer is not unique."""

    def __init__(self, x, y, terms, weights=None, sigma=None, ridge=0, through=()):
        self.x, self.y, self.terms = np.reshape(x, (len(y), -1)).astype(float), y, terms
        self.design = [design_row(point, terms) for point in self.x.tolist()]
        values = list(map(Fraction, np.asarray(y, float).tolist()))
        w = [1] * len(y) if weights is None else list(map(Fraction, np.asarray(weights).tolist()))
        w = w if sigma is None else [1 / Fraction(each) ** 2 for each in np.asarray(sigma).tolist()]
        columns = list(zip(*self.design, strict=True))
        weighted = [[a * b for a, b in zip(w, column, strict=True)] for column in columns]
        size, met = len(terms), [design_row(point[:-1], terms) for point in through]
        # Lagrange's equations, beside the identity and the right-hand side.
        rows = [
            [*(dot(a, b) for b in columns), *(row[i] for row in met), dot(a, values)]
            for i, a in enumerate(weighted)
        ]
        self.penalties = [Fraction(ridge) * any(term) for term in terms]
        for i, penalty in enumerate(self.penalties):
            rows[i][i] += penalty
        rows += [[*a, *[0] * len(met), Fraction(b[-1])] for a, b in zip(met, through, strict=True)]
        rows = [[*row, *(Fraction(i == j) for j in range(size))] for i, row in enumerate(rows)]
        rows = reduced(rows)[:size]
        self.coef = [row[-size - 1] for row in rows]
        self.inverse = [row[-size:] for row in rows]
        self.fitted = [dot(row, self.coef) for row in self.design]
        self.w, self.residuals = w, [a - b for a, b in zip(values, self.fitted, strict=True)]
        squares = dot(w, [r * r for r in self.residuals])
        self.mean_square, self.df = squares / sum(w), len(y) - size + len(met)
        self.df += sum(p * self.inverse[i][i] for i, p in enumerate(self.penalties))
        self.variance = 1 if sigma is not None else squares / self.df if self.df else None

    def responses(self):
        """For each row, how the coefficients move with its y."""
        pairs = zip(self.w, self.design, strict=True)
        return [[w * dot(r, row) for r in self.inverse] for w, row in pairs]

    def leverages(self):
        return list(map(dot, self.responses(), self.design))

    def sandwich_stderr(self, combination, lags=None):
        """HC3, or with `lags` Newey and West's double sum over the rows as they are ordered."""
        pairs = zip(self.responses(), self.residuals, strict=True)
        scores = [dot(response, combination) * r for response, r in pairs]
        if lags is None:
            variance = sum(
                (s / (1 - h)) ** 2 for s, h in zip(scores, self.leverages(), strict=True)
            )
        else:
            variance = dot(scores, scores) + 2 * sum(
                Fraction(lags + 1 - j, lags + 1) * dot(scores[j:], scores[:-j])
                for j in range(1, lags + 1)
            )
        shrunk = [dot(r, combination) ** 2 for r in self.inverse]
        return root(variance + self.variance * dot(self.penalties, shrunk))

    def stderr_of(self, combination):
        return root(self.variance * dot(combination, [dot(r, combination) for r in self.inverse]))

    def check_coefficients(self, coef):
        """Within two units in the last place, or for a negligible term of y."""
        y_size = Fraction(float(np.abs(self.y).max()))
        reach = design_row(np.abs(self.x).max(axis=0).tolist(), self.terms)
        for ours, exact, factor in zip(coef, self.coef, reach, strict=True):
            allowed = 2 * Fraction(EPS) * max(abs(exact), y_size / factor if factor else 0)
            assert abs(Fraction(ours) - exact) <= allowed, (ours, float(exact))

    def check(self, fit):
        chosen = [fit.terms.index(term) for term in self.terms]
        self.check_coefficients(fit.coef[chosen])
        assert not np.delete(fit.coef, chosen).any()
        y_size = np.abs(self.y).max()
        fitted = np.array(self.fitted, float)
        np.testing.assert_allclose(fit(self.x), fitted, rtol=4 * EPS, atol=4 * EPS * y_size)
        if root(self.mean_square) <= 1e-20 * y_size:
            assert fit.rms < 1e-19 * y_size or fit.rms == 0
            return
        np.testing.assert_allclose(fit.rms, root(self.mean_square), rtol=1e-11)
        stderr = [self.stderr_of(row) for row in np.eye(len(chosen), dtype=int).tolist()]
        np.testing.assert_allclose(fit.stderr[chosen], stderr, rtol=1e-11, atol=1e-310)
        np.testing.assert_allclose(fit.stderr_at(self.x[:1]), self.stderr_of(self.design[0]), 1e-9)


def powers(degree):
    return [(power,) for power in range(degree + 1)]
