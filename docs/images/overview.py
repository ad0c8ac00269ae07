"""Draws overview.png, the README's picture, in the current folder."""

import matplotlib.pyplot as plt
import numpy as np

import nearfit as nf
from nearfit.plot.style import BLUE, COLOURS, GREY, INK


def neighbours(axes, rng):
    points = rng.uniform(0, 1, (170, 2)) * [1.35, 1]
    axes.scatter(*points.T, s=12, color=GREY, alpha=0.6, linewidths=0)
    around = np.linspace(0, 2 * np.pi, 361)
    circle = np.column_stack([np.cos(around), np.sin(around)])
    queries = {"euclidean": (0.3, 0.7), "manhattan": (0.66, 0.3), "chebyshev": (1.06, 0.7)}
    for (metric, query), colour in zip(queries.items(), COLOURS, strict=False):
        distances, rows = nf.nearest(points, query, k=12, metric=metric)
        ball = query + circle * distances[-1] / nf.distances(circle, (0, 0), metric)[:, None]
        axes.fill(*ball.T, color=colour, alpha=0.13, linewidth=0)
        for point in points[rows]:
            axes.plot(*np.transpose([query, point]), "o-", color=colour, lw=0.7, ms=3)
        axes.plot(*query, "D", color=colour, ms=6, markeredgecolor="white")
    axes.set_aspect("equal", adjustable="datalim")


def curve(axes, model, x, y):
    grid = np.linspace(x.min(), x.max(), 400)
    axes.scatter(x, y, s=np.clip(1500 / len(x), 7, 22), color=GREY, alpha=0.7, linewidths=0)
    axes.fill_between(grid, *model.interval(grid), color=BLUE, alpha=0.22, linewidth=0)
    axes.plot(grid, model(grid), color=BLUE, linewidth=2)


rng = np.random.default_rng(5)
figure, panels = plt.subplots(1, 3, figsize=(10.5, 2.9), layout="constrained")
neighbours(panels[0], rng)

x = np.linspace(0, 1, 30)
y = np.sin(2 * np.pi * x) + rng.normal(0, 0.25, len(x))
curve(panels[1], nf.fit(x, y, degree=3), x, y)

x = rng.uniform(0, 1, 350)
y = np.sin(14 * x**1.6) * (1.1 - 0.6 * x) + 1.8 * x + rng.normal(0, 0.3, len(x))
curve(panels[2], nf.loess(x, y, span=0.25), x, y)

titles = "Nearest neighbours, any distance", "Polynomial least squares", "LOESS"
for axes, title in zip(panels, titles, strict=True):
    axes.set_title(title, loc="left", color=INK, fontsize=12)
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set_color("#d5dae0")
figure.savefig("overview.png", dpi=130)
