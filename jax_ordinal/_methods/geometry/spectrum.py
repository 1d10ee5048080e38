"""The leading eigenvectors of a matrix, for the fit's start and for what its residuals hide."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jax_ordinal._jax.linalg import orthonormal
from jax_ordinal._jax.loops import repeat
from jax_ordinal._jax.vectors import fraction, matmul


class Spectrum(NamedTuple):
    """Eigenvalues, greatest first, and their vectors as columns."""

    values: jax.Array
    vectors: jax.Array


def outer_spectrum(matrix: jax.Array, count: int, steps: int) -> Spectrum:
    """Roughly the `count` eigenpairs of a symmetric matrix that lie farthest from zero.

    This is subspace iteration with Cholesky QR. Rows of zeros, as in padding, change nothing.
    """

    rows, columns = (lax.broadcasted_iota(jnp.int32, (len(matrix), count), axis) for axis in (0, 1))
    basis = fraction(rows * count + columns + 1) - 0.5
    basis = repeat(steps, lambda _, basis: orthonormal(matmul(matrix, basis)), basis)
    values, rotation = jnp.linalg.eigh(matmul(basis.T, matmul(matrix, basis)))
    return Spectrum(values[::-1], matmul(basis, rotation[:, ::-1]))
