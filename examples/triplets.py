"""Map some colours from noisy answers to "which of these two is more like that one?".

The simulated hues lie on a circle. Nothing tells `recover` so, and it reports what it finds.
"""

import numpy as np

import jax_ordinal as jo

HUES, QUESTIONS, NOISE = 100, 10_000, 10.0

rng = np.random.default_rng(0)
degrees = rng.uniform(0, 360, HUES)
truth = 180 - abs(180 - abs(degrees[:, None] - degrees))

asked = rng.random((QUESTIONS, HUES)).argsort(axis=1)[:, :3]
anchor, one, other = asked.T
prefers_other = truth[anchor, one] - truth[anchor, other] > rng.normal(0, NOISE, QUESTIONS)
answers = np.where(prefers_other[:, None], asked[:, [0, 2, 1]], asked)

estimate = jo.recover(jo.from_triplets(answers))
print(estimate)

farthest = int(truth[0].argmax())
in_degrees = estimate.rescaled([(0, farthest, truth[0, farthest])])
lower, upper = in_degrees.interval(0.9)
print(f"hues 0 and 1 are {truth[0, 1]:.0f} degrees apart")
print(f"the answers say {lower[0, 1]:.0f} to {upper[0, 1]:.0f}")
