"""Small pieces of linear algebra, in float32."""

import jax
import jax.numpy as jnp
from jax import lax

from jax_ordinal._jax.vectors import TINY, matmul


def orthonormal(vectors: jax.Array) -> jax.Array:
    """Cholesky QR of some columns, which is several times faster than Householder's."""
    identity = jnp.eye(vectors.shape[1], dtype=vectors.dtype)
    vectors /= jnp.sqrt(jnp.sum(vectors**2, axis=0) + TINY)
    # The jitter keeps the Gram matrix of nearly dependent vectors positive.
    factor = lax.linalg.cholesky(matmul(vectors.T, vectors) + 1e-5 * identity)
    # Solving for all the rows would wake LAPACK's threads.
    return matmul(vectors, lax.linalg.triangular_solve(factor, identity, lower=True).T)
