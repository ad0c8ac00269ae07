"""The simplest way to write a polynomial down that still gives its values in float64."""

import math
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from nearfit.core.arrays import Floats
from nearfit.polynomial.algebra import collect, decimals, expansion
from nearfit.polynomial.basis import BACK, NODE, SCALE
from nearfit.polynomial.series import Polynomial

# How far the terms of a formula may exceed y before another form is tried. Three digits may go,
# which leaves twelve in a spreadsheet.
_TOLERATED = 1e3


class Form(NamedTuple):
    """Term e is the product, over the predictors and k < e, of (x − nodes[k]) / widths[k]."""

    nodes: Floats  # (predictors, levels)
    widths: Floats
    coef: Floats


def raw_form(polynomial: Polynomial) -> Form:
    shape = polynomial.model.predictors, polynomial.model.levels
    return Form(np.zeros(shape), np.ones(shape), polynomial.coef)


def centred_form(polynomial: Polynomial) -> Form:
    """Powers of (x − centre) / width, for a round centre and width."""
    nodes, widths, _ = raw_form(polynomial)
    for axis, (low, high) in enumerate(polynomial.bounds[:-2].tolist()):
        if half := high / 2 - low / 2:
            digits = -math.floor(math.log10(half))
            nodes[axis], widths[axis] = round(low / 2 + high / 2, digits + 2), round(half, digits)
    return _rewritten(polynomial, nodes, widths)


def newton_form(polynomial: Polynomial) -> Form:
    """Products over nodes in Leja's order, which hold their digits at any degree."""
    nodes, widths, _ = raw_form(polynomial)
    for axis, probes in enumerate(_probes(polynomial)):
        values = np.ones(len(probes))
        for level in range(nodes.shape[1]):
            nodes[axis, level] = probes[np.abs(values).argmax()]
            values *= probes - nodes[axis, level]
            widths[axis, level] = float(f"{np.abs(values).max():.2g}") or 1.0
            values /= widths[axis, level]
    return _rewritten(polynomial, nodes, widths)


def _rewritten(polynomial: Polynomial, nodes: Floats, widths: Floats) -> Form:
    steps = decimals(np.stack([nodes, widths, np.zeros(nodes.shape)], axis=-1))
    steps[..., SCALE] = Decimal(1) / steps[..., SCALE]
    matrix = expansion(polynomial.model, steps, polynomial.centres)
    coef = collect(polynomial.powers(), matrix).astype(np.float64)
    coef[1:][
        np.abs(coef[1:]) < np.abs(coef).max() * 2.0**-90 * (np.ptp(nodes, axis=1) == 0).all()
    ] = 0
    return Form(nodes, widths, coef)


def _probes(polynomial: Polynomial) -> list[Floats]:
    """For each predictor, values that stand for the data: a Newton basis's nodes, or a spread."""
    probes = []
    for steps, (low, high) in zip(polynomial.basis[:-2], polynomial.bounds[:-2], strict=True):
        if len(np.unique(steps[:, NODE])) > 1 and not steps[:, BACK].any():
            probes.append(np.append(steps[:, NODE], [low, high]))
        else:
            cosines = np.cos(np.linspace(0, np.pi, 4 * len(steps) + 1))
            probes.append(low / 2 + high / 2 + (high / 2 - low / 2) * cosines)
    return probes


def growth(polynomial: Polynomial, form: Form) -> float:
    """How many times larger than y a form's terms get, and so how much rounding it magnifies."""
    sizes = np.abs(form.coef)
    with np.errstate(all="ignore"):
        for axis, probes in enumerate(_probes(polynomial)):
            factors = np.abs(probes[:, None] - form.nodes[axis]) / form.widths[axis]
            reach = np.append(1.0, factors.cumprod(axis=1).max(axis=0))
            sizes = np.where(sizes > 0, sizes * reach[polynomial.model.exponents[:, axis]], 0.0)
        ratio = sizes.sum() / np.abs(polynomial.bounds[-2]).max() if sizes.any() else 0.0
    return float(np.nan_to_num(ratio, nan=np.inf))


def best_form(polynomial: Polynomial, with_newton: bool = True) -> Form:
    """Plain powers if they will do, else centred ones if they will, else the best there is."""
    tried = []
    for make in (raw_form, centred_form, newton_form)[: 2 + with_newton]:
        tried.append(make(polynomial))
        if growth(polynomial, tried[-1]) <= _TOLERATED:
            return tried[-1]
    return min(tried, key=lambda form: growth(polynomial, form))
