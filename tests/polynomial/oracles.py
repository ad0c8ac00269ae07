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


class ExactFit:
    """`terms` are rows of exponents. Raises ZeroDivisionError if the answer is not unique."""

    def __init__(self, x, y, terms, weights=None, sigma=None):
        self.x, self.y, self.terms = np.reshape(x, (len(y), -1)).astype(float), y, terms
        self.design = [design_row(point, terms) for point in self.x.tolist()]
        values = list(map(Fraction, np.asarray(y, float).tolist()))
        w = [1] * len(y) if weights is None else list(map(Fraction, np.asarray(weights).tolist()))
        w = w if sigma is None else [1 / Fraction(each) ** 2 for each in np.asarray(sigma).tolist()]
        columns = list(zip(*self.design, strict=True))
        weighted = [[a * b for a, b in zip(w, column, strict=True)] for column in columns]
        size = len(terms)
        rows = [
            [
                *(dot(a, b) for b in columns),
                *(Fraction(i == j) for j in range(size)),
                dot(a, values),
            ]
            for i, a in enumerate(weighted)
        ]
        for k in range(size):
            rows[k] = [value / rows[k][k] for value in rows[k]]
            for i in set(range(size)) - {k}:
                rows[i] = [a - rows[i][k] * b for a, b in zip(rows[i], rows[k], strict=True)]
        self.coef = [row[-1] for row in rows]
        self.inverse = [row[size:-1] for row in rows]
        self.fitted = [dot(row, self.coef) for row in self.design]
        squares = dot(w, [(a - b) ** 2 for a, b in zip(values, self.fitted, strict=True)])
        self.mean_square, self.df = squares / sum(w), len(y) - size
        self.variance = 1 if sigma is not None else squares / self.df if self.df else None

    def stderr_of(self, combination):
        return root(self.variance * dot(combination, [dot(r, combination) for r in self.inverse]))

    def check_coefficients(self, coef):
        """Within two units in the last place, or for a negligible term of y."""
        y_size = Fraction(float(np.abs(self.y).max()))
        reach = design_row(np.abs(self.x).max(axis=0).tolist(), self.terms)
        for ours, exact, factor in zip(coef, self.coef, reach, strict=True):
            allowed = 2 * Fraction(EPS) * max(abs(exact), y_size / factor)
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
