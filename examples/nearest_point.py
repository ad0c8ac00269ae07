"""Which of five random points in a cube is nearest to a reference point?"""

import numpy as np

import nearfit as nf


def climbing(u, v):
    """A metric of our own: a step up or down costs five times a step on the level."""
    return np.hypot(u[0] - v[0], u[1] - v[1]) + 5 * abs(u[2] - v[2])


def show(point):
    return "(" + ", ".join(f"{value:6.2f}" for value in point) + ")"


rng = np.random.default_rng(0)
points, reference = rng.uniform(-10, 10, (5, 3)), rng.uniform(-10, 10, 3)
print(f"Five points in the cube [-10, 10]^3, and the reference {show(reference)}")

for name, metric in ("euclidean", "euclidean"), ("climbing (a Python function)", climbing):
    print(f"\nMetric: {name}\n  row  {'point':^24}  distance")
    for row, distance in enumerate(nf.distances(points, reference, metric=metric)):
        print(f"  {row:3}  {show(points[row])}  {distance:8.3f}")
    _, ranked = nf.nearest(points, reference, k=len(points), metric=metric)
    print("  Ranked, nearest first: rows", ", ".join(map(str, ranked)))
    print(f"  Nearest: row {ranked[0]} at {show(points[ranked[0]])}")
