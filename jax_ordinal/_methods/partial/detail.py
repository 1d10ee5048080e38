"""What answers say beyond their nearest model, as on a torus or a tree.

The correction is a Gaussian process over pairs. It is U C U', where U holds the leading
eigenvectors of a kernel on the model's distances, and MacKay's rule sets the prior on C.
"""

from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jax_ordinal._jax.loops import while_loop
from jax_ordinal._jax.sizes import pair_mask
from jax_ordinal._jax.trees import chosen
from jax_ordinal._jax.vectors import TINY, matmul, mean_where
from jax_ordinal._methods.calibrated.candidate import Candidate
from jax_ordinal._methods.calibrated.model import Model
from jax_ordinal._methods.geometry.descent import minimised
from jax_ordinal._methods.geometry.logistic import Logistic, Tuning
from jax_ordinal._methods.geometry.spectrum import outer_spectrum

_FUNCTIONS, _ROUNDS, _STEPS = 32, 6, 20
# The kernel is exp(-decay d) at a mean distance of 1. The prior follows a power of its spectrum.
_DECAY, _SMOOTHNESS = 2, 1.5
# The least gain in Akaike's criterion, and so the fewest degrees of freedom worth going on with.
_SIGNIFICANT = 20


class _Detail(NamedTuple):
    coefficients: jax.Array
    variance: jax.Array  # the prior's, up to the kernel's eigenvalues
    freedom: jax.Array
    tuning: Tuning
    cost: jax.Array  # Akaike's criterion, before the last round's descent
    first_cost: jax.Array


@jax.jit
def detailed(data: Logistic, noise: Tuning, size: jax.Array, model: Model) -> Model:
    """The model with its distances corrected, if the answers call for that."""
    real = pair_mask(len(model.freedom), size)
    unit = mean_where(model.candidate.distances, real) + TINY
    smooth = model.candidate.distances / unit
    kernel = jnp.where(real, jnp.exp(-_DECAY * smooth), 0)
    values, basis = outer_spectrum(kernel + jnp.diag(jnp.max(kernel, axis=1)), _FUNCTIONS, 6)
    values = jnp.abs(values) / (jnp.max(values) + TINY)
    shape = (values[:, None] * values) ** _SMOOTHNESS + 1e-9
    centred = jnp.where(real, smooth - 1, 0)
    items = jnp.any(real, axis=1).astype(jnp.float32)

    def change(coefficients: jax.Array) -> jax.Array:
        free = matmul(matmul(basis, coefficients), basis.T)
        free = (free + free.T) / 2
        # A shift or a stretch of all distances would only sharpen the answers.
        stretch = jnp.sum(free * centred) / (jnp.sum(centred**2) + TINY)
        return jnp.where(real, free - mean_where(free, real) - stretch * centred, 0)

    def round_(last: _Detail) -> _Detail:
        each = model.freedom + items * last.freedom / jnp.sum(items)
        tuning, _, weighing = data.retune(
            smooth + change(last.coefficients), each, each, last.tuning
        )
        # A coefficient and its mirror count as two, each with half the information.
        hold = matmul(matmul(basis.T**2, weighing.information), basis**2) / 2
        precision = 1 / (last.variance * shape)
        scale = lax.rsqrt(hold + precision)

        def loss(vector: jax.Array) -> tuple[jax.Array, jax.Array]:
            now = last.coefficients + scale * vector[1:].reshape(shape.shape)
            moved, pull_back = jax.vjp(change, now)
            value, pull, on_extra = data.misfit(weighing, smooth + moved, vector[:1])
            gradient = pull_back(pull)[0] / 2 + precision * now
            return value + jnp.sum(precision * now**2) / 2, jnp.append(on_extra, scale * gradient)

        vector = minimised(loss, shape.size + 1, _STEPS, jnp.float32(0.1))
        now = last.coefficients + scale * vector[1:].reshape(shape.shape)
        free = jnp.sum(hold * scale**2) / 2
        variance, cost = jnp.sum(now**2 / shape) / (free + TINY) + 1e-9, weighing.terms.unit**-2
        first = jnp.where(last.tuning.rounds == noise.rounds, cost, last.first_cost)
        return _Detail(now, variance, free, tuning, cost, first)

    def going(last: _Detail) -> jax.Array:
        rounds = last.tuning.rounds - noise.rounds
        return (rounds == 0) | ((rounds < _ROUNDS) & (last.freedom > _SIGNIFICANT))

    zero, loose = jnp.float32(0), 0.01 * jnp.sum(items) ** 2
    end = while_loop(going, round_, _Detail(jnp.zeros_like(shape), loose, zero, noise, zero, zero))
    distances = jnp.where(real, smooth + change(end.coefficients), 0)
    distances -= jnp.where(real, jnp.minimum(jnp.min(jnp.where(real, distances, 1)) - 1e-3, 0), 0)
    needed = (end.first_cost - end.cost > _SIGNIFICANT) & jnp.isfinite(jnp.sum(distances))
    noise_left = end.cost / end.first_cost
    corrected = model._replace(
        candidate=Candidate(distances * unit, model.candidate.error * noise_left, jnp.bool_(False)),
        agreement=1 - (1 - model.agreement) * noise_left,
        geometry=replace(model.geometry, holds=jnp.bool_(False)),
    )
    return chosen(needed, corrected, model)
