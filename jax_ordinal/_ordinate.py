"""Coordinates for a metric, by classical scaling."""

from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_ordinal._estimate import Estimate
from jax_ordinal._jax.loops import is_concrete, while_loop
from jax_ordinal._jax.memory import require
from jax_ordinal._jax.vectors import TINY, fraction, locate_max, matmul
from jax_ordinal._metric.paths import working_float
from jax_ordinal._observations.input import Array, item_count, named, pairwise
from jax_ordinal._observations.keys import square

# Vectors iterated beyond those asked for, so that a near tie in eigenvalues is not slow.
_SPARE_VECTORS = 4
# With fewer items than this for each iterated vector, a full decomposition is cheaper.
_ITEMS_A_VECTOR = 30
_MAX_STEPS = 500
# In units of the float type's epsilon times the norm of the Gram matrix.
_ROUND_OFF = 16
# As a share of the largest distance.
_ALLOWED_ASYMMETRY = 1e-4
# Items this near an axis's extreme count as tied for it, so round-off cannot flip the axis.
_NEARLY_EXTREME = 0.999
_BYTES_AN_ENTRY = 16


class Scaling(NamedTuple):
    """The results of `embed` and `strain`, which share their work."""

    coordinates: jax.Array
    strain: jax.Array


def embed(distances: Any, dim: int = 2) -> jax.Array:
    """Coordinates of shape (n, dim) whose Euclidean distances approximate `distances`.

    This is classical scaling (PCoA): the centred principal axes, widest first. Each axis points
    towards its most extreme item. Axes that the metric does not fill are zero, as is padding.

    Args:
        distances: An `Estimate`, a symmetric matrix, a condensed vector or a DataFrame. The
            diagonal is ignored.
        dim: The number of axes. For a few, the cost is O(n^2).

    Raises:
        ValueError: For asymmetry, or an entry that is negative or not finite. Under `jit` or
            `vmap` the result is NaN instead.

    Example:
        >>> [round(x, 3) for x in embed([1.0, 5.0, 4.0], dim=1)[:, 0].tolist()]
        [-2.0, -1.0, 3.0]
    """
    check_dimension(dim)
    return classical_scaling(distances, dim).coordinates


def strain(distances: Any, dim: int | None = 2) -> jax.Array:
    """The share of a metric, from 0 to 1, that flat space of `dim` dimensions cannot hold.

    It is `|B - X X'| / |B|` in the Frobenius norm, where B holds the doubly centred squared
    distances, times -1/2, and X is `embed(distances, dim)`. No other X makes it smaller.

    Args:
        distances: As for `embed`.
        dim: None allows any number of dimensions, so that only curvature counts. That is O(n^3).

    Example:
        >>> loop_of_four = [1.0, 2.0, 1.0, 1.0, 2.0, 1.0]
        >>> round(float(strain(loop_of_four, dim=None)), 3)
        0.333
    """
    if dim is not None:
        check_dimension(dim)
    return classical_scaling(distances, dim).strain


def check_dimension(dim: Any) -> None:
    """Refuse a `dim` that is not a number of axes."""
    if not isinstance(dim, Integral) or int(dim) < 1:
        raise ValueError(f"dim must be a positive integer, static under jit, not {dim!r}.")


def classical_scaling(distances: Any, dim: int | None) -> Scaling:
    """`embed` and `strain` at once."""
    array: Array
    size: Any
    if isinstance(distances, Estimate):
        check_single(distances)
        array, labels, size = distances.distances, distances.labels, distances.size
    else:
        array, labels = pairwise(distances)
        size = np.int32(item_count(array.shape))
    n = item_count(array.shape)
    dim = n if dim is None else int(dim)
    require(_BYTES_AN_ENTRY * n * max(n, dim), f"A map of {n:,} items", "Use fewer items or axes.")
    scaling, valid, (row, column) = _checked_scaling(array, size, dim)
    if is_concrete(valid) and not valid:
        matrix = np.asarray(square(jnp.asarray(array)))
        raise ValueError(
            "Distances must be symmetric, finite and not negative, but the pair "
            f"({named([row, column], labels)}) has {matrix[row, column]:g} one way and "
            f"{matrix[column, row]:g} the other. `recover` turns such values into distances."
        )
    return scaling


def check_single(estimate: Estimate) -> None:
    """Refuse a batch, and an estimate that is known to have failed."""
    if estimate.distances.ndim != 2:
        raise ValueError("This estimate is a batch: take one member at a time, or use jax.vmap.")
    if is_concrete(estimate.status) and estimate.status:
        raise ValueError(f"This estimate has no distances. {estimate.message}")


@partial(jax.jit, static_argnums=2)
def _checked_scaling(
    x: jax.Array, size: jax.Array, dim: int
) -> tuple[Scaling, jax.Array, tuple[jax.Array, jax.Array]]:
    """The result, whether the input was valid, and if not, a pair at fault."""
    x = square(x).astype(working_float(x))
    real = lax.iota(jnp.int32, len(x)) < size.astype(jnp.int32)
    counted = real & real[:, None] & ~jnp.eye(len(x), dtype=bool)
    usable = jnp.isfinite(x) & (x >= 0)
    x = jnp.where(counted & usable, x, 0)
    unit = jnp.where(jnp.max(x) > 0, jnp.max(x), 1)
    x /= unit
    faults = counted & (~usable | (jnp.abs(x - x.T) > _ALLOWED_ASYMMETRY))
    pair = locate_max(faults.astype(jnp.float32))
    valid = ~faults[pair]

    gram = _gram(jnp.where(valid, x, 0), real)
    norm = _frobenius(gram)
    coordinates = jnp.where(real[:, None], _principal_axes(gram, norm, dim), 0)
    share = _frobenius(gram - matmul(coordinates, coordinates.T)) / (norm + TINY)
    scaling = Scaling(*(jnp.where(valid, part, jnp.nan) for part in (coordinates * unit, share)))
    return scaling, valid, pair


def _gram(distances: jax.Array, real: jax.Array) -> jax.Array:
    """The inner products about the centroid of the real items."""
    squares = distances**2
    count = jnp.sum(real.astype(squares.dtype))
    means = jnp.sum(squares, axis=1) / count
    centred = squares - means[:, None] - means + jnp.sum(means) / count
    return jnp.where(real & real[:, None], -centred / 2, 0)


def _frobenius(matrix: jax.Array) -> jax.Array:
    return jnp.sqrt(jnp.sum(jnp.sum(matrix**2, axis=1)))


def _principal_axes(gram: jax.Array, norm: jax.Array, dim: int) -> jax.Array:
    n = len(gram)
    round_off = _ROUND_OFF * float(jnp.finfo(gram.dtype).eps) * norm
    if n < _ITEMS_A_VECTOR * (dim + _SPARE_VECTORS):
        values, vectors = _greatest_first(gram, dim)
    else:
        values, vectors = _iterate(gram, dim, round_off)
    reach = jnp.abs(vectors)
    extreme = lax.argmax(reach >= _NEARLY_EXTREME * jnp.max(reach, axis=0), 0, jnp.int32)
    signs = jnp.sign(jnp.take_along_axis(vectors, extreme[None], 0))
    axes = jnp.where(values > round_off, vectors * signs * jnp.sqrt(jnp.abs(values)), 0)
    return jnp.pad(axes, ((0, 0), (0, max(dim - n, 0))))


def _greatest_first(matrix: jax.Array, count: int) -> tuple[jax.Array, jax.Array]:
    """The `count` most positive eigenvalues, and their vectors as columns."""
    values, vectors = jnp.linalg.eigh(matrix)
    return values[::-1][:count], vectors[:, ::-1][:, :count]


class _Iterate(NamedTuple):
    values: jax.Array
    vectors: jax.Array
    residuals: jax.Array
    direction: jax.Array  # the part of `vectors` that the last step added
    steps: jax.Array


def _iterate(gram: jax.Array, dim: int, tolerance: jax.Array) -> tuple[jax.Array, jax.Array]:
    """`_greatest_first` by LOBPCG (Knyazev 2001), at one thin product a step.

    Unlike power iteration it climbs the Rayleigh quotient, so the large negative eigenvalues of
    a curved metric do not attract it.
    """
    n, width = len(gram), dim + _SPARE_VECTORS

    def step(state: _Iterate) -> _Iterate:
        # Householder QR stays orthonormal when flat data make these columns dependent.
        basis = jnp.linalg.qr(jnp.hstack([state.vectors, state.residuals, state.direction]))[0]
        image = matmul(gram, basis)
        values, mixture = _greatest_first(matmul(basis.T, image), width)
        vectors = matmul(basis, mixture)
        residuals = matmul(image, mixture) - vectors * values
        direction = matmul(basis[:, width:], mixture[width:])
        return _Iterate(values, vectors, residuals, direction, state.steps + 1)

    def proceed(state: _Iterate) -> jax.Array:
        worst = jnp.max(jnp.linalg.norm(state.residuals[:, :dim], axis=0))
        return (state.steps == 0) | ((worst > tolerance) & (state.steps < _MAX_STEPS))

    noise = fraction(lax.iota(jnp.int32, 3 * n * width)).astype(gram.dtype) - 0.5
    vectors, residuals, direction = noise.reshape(3, n, width)
    first = _Iterate(jnp.zeros(width, gram.dtype), vectors, residuals, direction, jnp.int32(0))
    last = while_loop(proceed, step, first)
    return last.values[:dim], last.vectors[:, :dim]
