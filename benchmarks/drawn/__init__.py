"""Suites that cannot be tuned to, since each run draws its own work.

A module has its method as the docstring, a `TITLE`, and `draw(rng)`, which returns one `Row`.
"""

import math


def log_uniform(rng, least, most):
    """A whole number from `least` to `most`, as likely to be in one decade as in another."""
    return int(math.exp(rng.uniform(math.log(least), math.log(most + 1))))


def pick(rng, weights):
    """One key of `weights`, with a chance in proportion to its value."""
    total = sum(weights.values())
    return list(weights)[rng.choice(len(weights), p=[each / total for each in weights.values()])]
