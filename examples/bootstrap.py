"""How much does a recovered ratio of two distances depend on which other items were sampled?

All the subsamples run in one compiled program, under `jax.vmap`.
"""

import jax
import jax.numpy as jnp

import jax_ordinal as jo

ITEMS, SUBSAMPLE, REPLICATES = 100, 40, 64
OF_INTEREST = 4  # the ratio is d(0, 1) / d(2, 3), so every subsample keeps these items

sample_key, subsample_key = jax.random.split(jax.random.key(0))
truth = jo.spaces.sphere(sample_key, ITEMS).distances
observed = jnp.expm1(truth)  # only the order of these values is used


def ratio(distances):
    return distances[0, 1] / distances[2, 3]


def replicate(key):
    others = jax.random.permutation(key, jnp.arange(OF_INTEREST, ITEMS))
    items = jnp.concatenate([jnp.arange(OF_INTEREST), others])[:SUBSAMPLE]
    estimate = jo.recover(observed[items][:, items], denoise=False)
    return jnp.where(estimate.reliable, ratio(estimate.distances), jnp.nan)


ratios = jax.jit(jax.vmap(replicate))(jax.random.split(subsample_key, REPLICATES))
low, median, high = jnp.nanpercentile(ratios, jnp.array([5, 50, 95]))
print(f"reliable subsamples: {jnp.isfinite(ratios).sum()} of {REPLICATES}")
print(f"recovered ratio: {median:.4f}, with 90% of subsamples in [{low:.4f}, {high:.4f}]")
print(f"true ratio: {ratio(truth):.4f}")
print(f"ratio of the observed values: {ratio(observed):.4f}")
