"""The leading eigenvectors of a matrix, for the fit's start and for what its residuals hide."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jax_ordinal._jax.loops import repeat
from jax_ordinal._jax.vectors import TINY, fraction, matmul

# Keeps the Gram matrix of nearly dependent vectors positive in float32.
_JITTER = 1e-5


class Spectrum(NamedTuple):
    """Eigenvalues, greatest first, and their vectors as columns."""

    values: jax.Array
    vectors: jax.Array


def outer_spectrum(matrix: jax.Array, count: int, steps: int) -> Spectrum:
    """Roughly the `count` eigenpairs of a symmetric matrix that lie farthest from zero.

    This is subspace iteration with Cholesky QR. Rows of zeros, as in padding, change nothing.
    """

    identity = jnp.eye(count, dtype=matrix.dtype)

    def step(_: jax.Array, basis: jax.Array) -> jax.Array:
        basis = matmul(matrix, basis)
        basis /= jnp.sqrt(jnp.sum(basis**2, axis=0) + TINY)
        gram = matmul(basis.T, basis) + _JITTER * identity
        # Solving for the whole basis would wake LAPACK's threads.
        inverse = lax.linalg.triangular_solve(lax.linalg.cholesky(gram), identity, lower=True)
        return matmul(basis, inverse.T)

    rows, columns = (lax.broadcasted_iota(jnp.int32, (len(matrix), count), axis) for axis in (0, 1))
    basis = repeat(steps, step, fraction(rows * count + columns + 1) - 0.5)
    values, rotation = jnp.linalg.eigh(matmul(basis.T, matmul(matrix, basis)))
    return Spectrum(values[::-1], matmul(basis, rotation[:, ::-1]))
