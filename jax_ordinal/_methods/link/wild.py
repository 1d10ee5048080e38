"""Refitting the link without the pairs whose values are wild."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jax_ordinal._jax.loops import staged_while
from jax_ordinal._jax.trees import chosen
from jax_ordinal._jax.vectors import pick
from jax_ordinal._methods.link.diagnosis import Diagnosis, diagnosed
from jax_ordinal._methods.link.fit import Fit, calibrate
from jax_ordinal._methods.link.link import Link, linked_ranks
from jax_ordinal._methods.link.screening import suspects
from jax_ordinal._methods.link.triangles import outvoted
from jax_ordinal._observations.order import Order
from jax_ordinal._observations.reordering import reranked
from jax_ordinal._observations.validity import is_connected, real_pairs


class Linked(NamedTuple):
    """A link, and its distances for the pairs that can be trusted; NaN for the others."""

    distances: jax.Array
    link: Link
    diagnosis: Diagnosis
    has_wild: jax.Array

    @classmethod
    def of(cls, order: Order, noisy: bool = False) -> "Linked":
        fit = calibrate(order, np.bool_(noisy))
        distances, diagnosis = diagnosed(order, fit)
        return cls(distances, fit.link, diagnosis, np.bool_(False))  # type: ignore[arg-type]

    def is_exact(self, tolerance: float | jax.Array = 0.003) -> jax.Array:
        """Whether the triples are as straight as clean data allow, and fix the link this well."""
        return _is_exact(self.diagnosis, tolerance)

    def has_gaps(self, order: Order) -> jax.Array:
        """Whether some real pair has no distance."""
        return jnp.any(jnp.isnan(self.distances) & real_pairs(order))


@jax.jit
def _is_exact(diagnosis: Diagnosis, tolerance: float) -> jax.Array:
    return ~diagnosis.loose & ~diagnosis.broken & (diagnosis.error < tolerance)


class _Round(NamedTuple):
    best: Linked
    trusted: jax.Array
    left: jax.Array


def without_wild_pairs(order: Order, plain: Linked) -> Linked:
    """Fit the link without the suspected pairs, let its triangles judge every pair, and repeat."""
    suspected, any_far = suspects(order)

    def refit(last: _Round) -> _Round:
        tame = reranked(order, order.ranks, last.trusted)
        return _judged(order, suspected, tame, calibrate(tame.ordinal(), np.bool_(False)), last)

    return staged_while(_has_rounds_left, refit, _first(order, suspected, any_far, plain)).best


@jax.jit
def _has_rounds_left(last: _Round) -> jax.Array:
    return last.left > 0


@jax.jit
def _first(order: Order, suspected: jax.Array, any_far: jax.Array, plain: Linked) -> _Round:
    trusted = (order.ranks >= 0) & ~suspected
    worth_trying = (any_far | plain.diagnosis.broken) & is_connected(trusted, order.size)
    return _Round(plain, trusted, jnp.where(worth_trying, jnp.int32(3), 0))


@jax.jit
def _judged(order: Order, suspected: jax.Array, tame: Order, fit: Fit, last: _Round) -> _Round:
    """Take the fit of the trusted pairs if the others were what spoiled the last one."""
    link = Link(pick(tame.values, pick(tame.starts, fit.link.knots)), fit.link.levels)
    linked, diagnosis = linked_ranks(order, link), diagnosed(tame, fit)[1]
    wild = outvoted(linked, last.trusted, suspected, 4 * diagnosis.error + 2e-3)
    wild = wild & real_pairs(order)
    trusted = (order.ranks >= 0) & ~wild
    result = Linked(jnp.where(trusted, linked, jnp.nan), link, diagnosis, jnp.any(wild))

    # A few wild pairs break triangles but leave the typical slack alone, so then it need not fall.
    before = last.best.diagnosis
    needed = jnp.where(before.broken | last.best.has_wild, before.slack * 2, before.slack / 2)
    better = (diagnosis.slack < needed) & is_connected(trusted, order.size)
    again = better & jnp.any(trusted != last.trusted)
    return _Round(chosen(better, result, last.best), trusted, jnp.where(again, last.left - 1, 0))
