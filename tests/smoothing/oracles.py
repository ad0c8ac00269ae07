"""LOESS straight from its definition, one window at a time, to 250 digits or in floats."""

from decimal import Context, Decimal, localcontext
from itertools import combinations_with_replacement

import numpy as np

DIGITS = 250
exact = np.frompyfunc(Decimal, 1, 1)


def as_columns(x):
    return np.asarray(x, float).reshape(len(x), -1)


def divisors(x, normalize=True):
    if x.shape[1] == 1 or not normalize:
        return np.ones(x.shape[1])
    x, trim = x - np.median(x, axis=0), -(-len(x) // 10)
    trimmed = np.sort(x, axis=0)[trim:-trim]
    is_flat = trimmed[0] == trimmed[-1]
    return np.where(is_flat, x.std(axis=0, ddof=1), trimmed.std(axis=0, ddof=1))


def tricube(u):
    return (1 - u**3) ** 3


SHAPES = {
    "tricube": tricube,
    "uniform": lambda u: u * 0 + 1,
    "epanechnikov": lambda u: 1 - u * u,
    "triangular": lambda u: 1 - u,
}


def window(distances, weights, options, is_seen=True):
    """The kernel's weight of each row, and whether the nearest rows are simply averaged.

    `options` are a span, or those of `loess` by name.
    """
    options = options if isinstance(options, dict) else {"span": options}
    span, name = options.get("span", 1), options.get("kernel", "tricube")
    neighbours = options.get("window", max(1, int(span * len(distances) + 1e-5)))
    kernel, seen = distances * 0, np.ones(len(weights), bool) & is_seen
    for counted in (seen, seen & (weights > 0)):
        if not len(ordered := np.sort(distances[counted])):
            break
        number = type(ordered[0])
        radius = ordered[min(neighbours, len(ordered)) - 1] * number(max(span, 1) ** 0.5)
        radius = number(options.get("radius", radius))
        inside = counted & (distances <= radius if name == "uniform" else distances < radius)
        is_zero_width = radius == 0 or not (inside.any() or "radius" in options)
        kernel = distances * 0
        if is_zero_width:
            kernel[counted & (distances == ordered[0])] = 1
        else:
            kernel[inside] = SHAPES[name](distances[inside] / radius)
        if np.any((kernel > 0) & (weights > 0)):
            return kernel, is_zero_width
    return kernel, True


def design(offsets, degree):
    columns = [offsets[:, 0] * 0 + 1]
    for power in range(1, degree + 1):
        for factors in combinations_with_replacement(range(offsets.shape[1]), power):
            columns.append(np.prod(offsets[:, factors], axis=1))
    return np.column_stack(columns)


def exact_hat_row(x, weights, z, span, degree, term=0, normalize=True):
    """How much each row counts in a coefficient of the fit at z, by Gram–Schmidt on decimals."""
    x = as_columns(x)
    offsets = exact(x) - exact(np.atleast_1d(np.asarray(z, float)))
    distances = abs(offsets[:, 0])
    if x.shape[1] > 1:
        squares = ((offsets / exact(divisors(x, normalize))) ** 2).sum(axis=1)
        distances = np.array([square.sqrt(Context(prec=60)) for square in squares])
    is_past = isinstance(span, dict) and span.get("side") == "past"
    kernel, is_zero_width = window(
        distances, weights, span, offsets[:, 0] <= 0 if is_past else True
    )
    rows = np.flatnonzero((kernel > 0) & (weights > 0))
    if not len(rows) or (x.shape[1] == 1 and term >= len(set(x[rows, 0]))):
        return exact(np.full(len(x), np.nan)), np.flatnonzero(weights)
    local = kernel[rows] * exact(weights[rows])
    if x.shape[1] == 1:
        degree = min(degree, len(set(x[rows, 0])) - 1)
    for lowered in range(0 if is_zero_width else degree, -1, -1):
        columns, basis, is_determined = design(offsets[rows], lowered).T, [], True
        for j, column in enumerate(columns):
            rest, recipe = column, exact(np.eye(max(len(columns), term + 1))[j])
            for earlier, earlier_recipe, norm in basis:
                share = (local * rest * earlier).sum() / norm
                rest, recipe = rest - earlier * share, recipe - earlier_recipe * share
            if x.shape[1] == 1 or max(abs(rest)) > Decimal("1e-150") * max(abs(column)):
                basis.append((rest, recipe, (local * rest * rest).sum()))
            elif abs(recipe[0]) > Decimal("1e-120") * max(abs(column)):
                is_determined = False
        if is_determined:
            hat = exact(np.full(len(x), np.nan if term and not lowered else 0.0))
            hat[rows] += sum(local * rest * (recipe[term] / norm) for rest, recipe, norm in basis)
            return hat, rows
    raise AssertionError("a constant is always determined")


def exact_fit(x, y, weights, z, span, degree, term=0):
    """The estimate, its variance for unit noise, and the range of y in the window."""
    weights = np.ones(len(y)) if weights is None else weights
    with localcontext(prec=DIGITS):
        hat, rows = exact_hat_row(x, weights, z, span, degree, term)
        estimate = (hat[rows] * exact(y[rows])).sum()
        variance = (hat[rows] ** 2 / exact(weights[rows])).sum()
    return float(estimate), float(variance), np.ptp(y[rows])


def smoother_matrix(x, weights, points, span, degree, normalize=True):
    """The hat matrix's row for each point, in float64."""
    x, matrix = as_columns(x), []
    scale = divisors(x, normalize)
    for z in as_columns(points):
        offsets = (x - z) / scale
        kernel, is_zero_width = window(np.sqrt((offsets**2).sum(axis=1)), weights, span)
        rows = (kernel > 0) & (weights > 0)
        roots, hat = np.sqrt(kernel * weights)[rows], np.zeros(len(x))
        for lowered in range(0 if is_zero_width else degree, -1, -1):
            columns = design(offsets[rows], lowered) * roots[:, None]
            norms = np.maximum(np.linalg.norm(columns, axis=0), 1e-300)
            first = np.linalg.pinv(columns / norms, 1e-13)[0]
            if abs(first @ columns[:, 0] / norms[0] - 1) < 1e-6:  # the constant is determined
                break
        hat[rows] = first / norms[0] * roots
        matrix.append(hat)
    return np.array(matrix)


def deltas(matrix):
    rest = np.eye(len(matrix)) - matrix
    product = rest @ rest.T
    return np.trace(product), np.square(product).sum()
