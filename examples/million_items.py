"""Distances among a million points of a sphere, from comparisons alone.

Their matrix would take 4 TB. A fit on 1,000 landmarks then places any pair in 15 comparisons.
"""

import jax
import jax.numpy as jnp
import numpy as np

import jax_ordinal as jo

ITEMS = 1_000_000
QUERIES = 100_000

generator = np.random.default_rng(0)
points = generator.normal(size=(ITEMS, 3))
points /= np.linalg.norm(points, axis=1, keepdims=True)
on_device = jnp.asarray(points)


@jax.jit
def squared_chord(points: jax.Array, a: jax.Array, b: jax.Array) -> jax.Array:
    return jnp.sum((points[a] - points[b]) ** 2, axis=-1)


def leq(w: np.ndarray, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> jax.Array:
    """Whether w is no farther from x than y is from z. This is all that the library sees."""
    return squared_chord(on_device, w, x) <= squared_chord(on_device, y, z)


ruler = jo.fit_landmarks(leq, ITEMS)
a, b = generator.integers(ITEMS, size=(2, QUERIES))
recovered = np.asarray(ruler.distances(a, b), float)

arcs = np.arccos(np.sum(points[a] * points[b], axis=1).clip(-1, 1)) / np.pi
scale = recovered @ arcs / (recovered @ recovered)
rms = np.sqrt(np.mean((scale * recovered - arcs) ** 2))
print(f"reliable: {ruler.reliable}, estimated error {ruler.error:.1e}")
print(f"rms error of {QUERIES:,} pairs against the great-circle distance: {rms:.1e}")
