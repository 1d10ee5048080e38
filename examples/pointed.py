"""Remark 8: recover an unbounded space one ball at a time.

An unbounded space has no diameter to scale by. Fix a base item instead, keep the items no farther
from it than a rim item, and make that radius the unit. Choosing the ball takes only comparisons.
"""

import numpy as np

import jax_ordinal as jo

ITEMS, BALLS = 200, (25, 50, 100)

# Heavy-tailed points of the plane, whose balls are convex and so geodesic. Item 0 is the base.
points = np.random.default_rng(0).standard_cauchy((ITEMS, 2))
points[0] = 0


def distances(a, b):
    return np.linalg.norm(points[a, None] - points[b], axis=-1)


def observed(a, b):
    return np.log1p(distances(a, b))


# With the items listed outwards from the base, each ball is a `size`: one compilation serves all.
nearest = np.argsort(observed([0], np.arange(ITEMS))[0])[: max(BALLS)]
for size in BALLS:
    rim = size - 1
    truth = distances(nearest[:size], nearest[:size])
    print(f"ball of {size} items, radius {truth[0, rim]:.2f}: largest error, in radii")
    for method in "calibrated", "midpoints":
        estimate = jo.recover(observed(nearest, nearest), method=method, size=size)
        in_radii = estimate.rescaled([(0, rim, 1.0)]).distances[:size, :size]
        print(f"  {method}: {np.abs(in_radii - truth / truth[0, rim]).max():.4f}")
