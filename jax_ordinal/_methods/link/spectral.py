"""Separating structure from independent noise by shrinking a matrix's eigenvalues."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jax_ordinal._jax.loops import repeat
from jax_ordinal._jax.vectors import TINY, fraction, matmul, mean_where

_MAX_RANK = 96
_MAX_BROAD, _ITEMS_A_BROAD = 24, 40
# In standard deviations of the residual.
_WILD = 5.0
# How much larger the squared edge of the noise may be than its positive eigenvalues show.
_SIGN_IMBALANCE = 1.5
# Keeps the Gram matrix of nearly dependent vectors positive in float32.
_JITTER = 1e-5


class LowRank(NamedTuple):
    """A low-rank estimate of a symmetric matrix."""

    estimate: jax.Array
    basis: jax.Array  # approximate eigenvectors, as columns
    freedom: jax.Array  # the share of the noise's variance that the estimate has absorbed
    trusted: jax.Array  # the seen entries that are not wild


def unfitted(guess: jax.Array, seen: jax.Array) -> LowRank:
    """A starting point for `shrink`, which takes `guess` for the entries that are not seen."""
    n = len(guess)
    rank = max(1, min(n // 3, _MAX_RANK))
    # Hashing the row and the column apart gives padding no effect on the real items' entries.
    salt = lax.iota(jnp.int32, n)[:, None] * _MAX_RANK + lax.iota(jnp.int32, rank)
    return LowRank(guess, fraction(salt) - 0.5, jnp.float32(0), seen)


def shrink(
    values: jax.Array, seen: jax.Array, start: LowRank, steps: int, wild_above: float | None = None
) -> LowRank:
    """Refine a low-rank estimate of the `seen` entries of `values`.

    Each step fills the other entries from the last estimate and takes one step of subspace
    iteration. Noise alone gives eigenvalues up to an edge; one of size l beyond it becomes
    sqrt(l^2 - edge^2), which minimises the squared error. With `wild_above`, entries far from
    the estimate stop counting as seen, unless both lie below it.
    """
    items = jnp.sum(jnp.any(seen, axis=1), dtype=jnp.int32)
    rank = jnp.clip(items // 3, 1, _MAX_RANK)

    def step(number: jax.Array, state: LowRank) -> LowRank:
        filled = jnp.where(state.trusted, values, state.estimate)
        basis = _orthonormal(matmul(filled, state.basis))
        spectrum, rotation = jnp.linalg.eigh(matmul(basis.T, matmul(filled, basis)))
        # Noise has eigenvalues of both signs, and the mean accounts for one positive one.
        ceiling = _SIGN_IMBALANCE * jnp.maximum(spectrum[-2], 0) ** 2
        order = jnp.argsort(-jnp.abs(spectrum))
        spectrum, basis = spectrum[order], matmul(basis, rotation[:, order])

        by_row = jnp.sum((filled - state.estimate) ** 2, axis=1)
        # The noisier rows set the edge. What the last estimate absorbed is added back.
        edge = 4 * jnp.sum(by_row**2) / (jnp.sum(by_row) + TINY) / (1 - state.freedom)
        edge = jnp.where(number > 0, jnp.minimum(edge, ceiling), spectrum[rank // 4] ** 2)
        edge = jnp.maximum(edge, spectrum[rank - 1] ** 2 * (rank < _MAX_RANK).astype(jnp.float32))
        kept = jnp.sqrt(jnp.maximum(spectrum**2 - edge, 0))
        estimate = matmul(basis * (jnp.sign(spectrum) * kept), basis.T)
        absorbed = jnp.sum(kept * (jnp.abs(spectrum) - kept)) / (
            items.astype(jnp.float32) * edge / 4 + TINY
        )

        trusted = seen
        if wild_above is not None:
            squares = (values - estimate) ** 2
            typical = squares <= _WILD**2 * mean_where(squares, state.trusted)
            trusted &= typical | (jnp.maximum(values, estimate) < wild_above)
        return LowRank(estimate, basis, jnp.minimum(absorbed, 0.7), trusted & trusted.T)

    result = repeat(steps, step, start)
    return result._replace(estimate=(result.estimate + result.estimate.T) / 2)


def broad_part(matrix: jax.Array, basis: jax.Array, size: jax.Array) -> jax.Array:
    """What the first few vectors of `basis` span of a symmetric matrix. It holds little noise."""
    leading = basis[:, :_MAX_BROAD]
    leading = jnp.where(lax.iota(jnp.int32, leading.shape[1]) < size // _ITEMS_A_BROAD, leading, 0)
    part = matmul(matmul(leading, matmul(leading.T, matmul(matrix, leading))), leading.T)
    return (part + part.T) / 2


def _orthonormal(vectors: jax.Array) -> jax.Array:
    """Cholesky QR, which is several times faster than Householder's."""
    vectors /= jnp.sqrt(jnp.sum(vectors**2, axis=0) + TINY)
    gram = matmul(vectors.T, vectors) + _JITTER * jnp.eye(vectors.shape[1], dtype=vectors.dtype)
    return lax.linalg.triangular_solve(
        lax.linalg.cholesky(gram), vectors, lower=True, transpose_a=True
    )
