"""The default method: the link from straight triples, the geometry, or a blend of the two.

A geometry that holds beyond doubt gives the distances. Otherwise an exact link does, once any wild
pairs are set aside. Otherwise the geometry smooths the order, and triples calibrate the result.
"""

from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp

from jax_ordinal._jax.loops import When
from jax_ordinal._jax.trees import chosen
from jax_ordinal._jax.vectors import ROUND_OFF, TINY, mean_where
from jax_ordinal._methods.calibrated.candidate import Candidate, best_scale
from jax_ordinal._methods.calibrated.drafting import Outcome, drafted
from jax_ordinal._methods.calibrated.fitting import fitted_model
from jax_ordinal._methods.calibrated.model import Model
from jax_ordinal._methods.calibrated.straightening import straightened
from jax_ordinal._methods.draft import Draft
from jax_ordinal._methods.geometry.request import Request
from jax_ordinal._methods.link.completion import completed, saturated, with_duplicates_merged
from jax_ordinal._methods.link.graph import single_steps, step_counts
from jax_ordinal._methods.link.wild import Linked, without_wild_pairs
from jax_ordinal._observations.order import MISSING, Order
from jax_ordinal._observations.validity import real_pairs


def calibrated_draft(order: Order, denoise: bool | str, request: Request, when: When) -> Draft:
    """The distances. Stages that only some data need go through `when`."""
    is_saturated, has_duplicates, step, steps_join_all = _survey(order)
    kept = when(is_saturated, _without_top_tie, order) if denoise else order
    linked = Linked.of(kept)
    model = fitted_model(order, kept, linked, request, when)
    settled, may_be_wild = _first_look(kept, linked, model)

    smooth = model.candidate
    if denoise:
        linked = when(may_be_wild, partial(without_wild_pairs, kept), linked)
    if denoise and request.kind is not None:
        needed = _needs_smoothing(order, linked, settled, denoise is True)
        smooth = when(needed, partial(straightened, order, kept, linked, model), smooth)
    own, runs, has_gaps = _by_link(order, linked, smooth, settled, denoise)
    own = when(has_gaps, partial(_completed, order, kept, smooth), own)
    outcome = _combined(order, linked, model, smooth, own, runs, bool(denoise))
    outcome = when(steps_join_all, partial(_by_steps, kept, step), outcome)
    outcome = when(has_duplicates, partial(_merged, order), outcome)
    return drafted(order, kept, linked, model, outcome, denoise)


@jax.jit
def _survey(order: Order) -> tuple[jax.Array, ...]:
    return saturated(order), order.starts[1] > 1, *single_steps(order)


@jax.jit
def _without_top_tie(order: Order) -> Order:
    ranks = jnp.where(order.ranks == order.top, MISSING, order.ranks)
    return replace(order, ranks=ranks, top=order.top - 1)


@jax.jit
def _first_look(kept: Order, linked: Linked, model: Model) -> tuple[jax.Array, jax.Array]:
    """Whether the model settles the matter, and if not, whether the link may have wild pairs.

    From three dimensions up, a curve or a surface can have the order of its chords.
    """
    seen, ours = real_pairs(kept) & (kept.ranks >= 0), model.candidate.distances
    difference = ours * best_scale(ours, linked.distances, seen) - linked.distances
    agrees = mean_where(difference**2, seen) < (10 * linked.diagnosis.error) ** 2
    geodesic = ((model.geometry.dim <= 2) & ~model.has_offsets()) | jnp.where(
        linked.is_exact(), agrees, model.is_clean
    )
    settled = model.decisive & geodesic & (kept.top > 1)
    # Wild pairs loosen the triples far more than a robust fit's residuals.
    diagnosis = linked.diagnosis
    wild = diagnosis.broken | (
        diagnosis.loose & (diagnosis.slack > model.noise) & ~model.geometry.holds
    )
    return settled, wild & ~settled


@partial(jax.jit, static_argnums=3)
def _needs_smoothing(order: Order, linked: Linked, settled: jax.Array, forced: bool) -> jax.Array:
    return ~settled & (~linked.is_exact() | linked.has_gaps(order) | forced)


@partial(jax.jit, static_argnums=4)
def _by_link(
    order: Order, linked: Linked, smooth: Candidate, settled: jax.Array, denoise: bool | str
) -> tuple[Candidate, jax.Array, jax.Array]:
    """The link's candidate, whether it is in the running, and whether it then needs completing."""
    diagnosis = linked.diagnosis
    # A link keeps the noise, and leans on the luckiest of it.
    error = diagnosis.error + jnp.where(diagnosis.loose, diagnosis.far_slack, 0)
    runs = (linked.is_exact(1.0) & (denoise is not True)) | (not denoise) | jnp.isinf(smooth.error)
    runs = (runs & ~settled) | (order.top <= 1)
    return Candidate(linked.distances, error, jnp.bool_(False)), runs, runs & linked.has_gaps(order)


@jax.jit
def _completed(order: Order, kept: Order, smooth: Candidate, own: Candidate) -> Candidate:
    real = real_pairs(order)
    seen = real & ~jnp.isnan(own.distances)
    scale = best_scale(smooth.distances, own.distances, seen)
    guess = smooth.distances * scale
    guess_error = jnp.sqrt(mean_where((guess - own.distances) ** 2, seen) + smooth.error**2)
    # Beyond a single rank, every missing pair is far.
    far = real & ~seen & ((order.ranks > kept.top) | (kept.top == 1))
    distances, error = completed(own.distances, real, far, guess, guess_error)
    return own._replace(distances=distances, error=jnp.hypot(own.error, error))


@partial(jax.jit, static_argnums=6)
def _combined(
    order: Order,
    linked: Linked,
    model: Model,
    smooth: Candidate,
    own: Candidate,
    runs: jax.Array,
    denoise: bool,
) -> Outcome:
    """The link's distances and the smooth ones, each weighted by its precision.

    Both may have overfitted a small sample. If they differ by more than their errors allow, the
    result's error says so.
    """
    pairs = real_pairs(order) & ~jnp.isnan(own.distances)
    scale = best_scale(own.distances, smooth.distances, pairs)
    change = jnp.where(pairs, own.distances * scale - smooth.distances, 0)
    apart = jnp.sqrt(mean_where(change**2, pairs))
    # The error of a link that is not exact cannot be taken at its word.
    error = own.error * scale * 2
    weight = smooth.error**2 / (smooth.error**2 + error**2 + TINY)
    weight = jnp.where(runs & (weight > 0.1), weight, 0)
    excused = jnp.where(
        runs, jnp.where(weight < 0.5, 1.5 * error, 0), 2 * jnp.hypot(own.error, model.scatter())
    )
    unexplained = jnp.minimum(apart * (1 - weight), apart - excused)
    # A loose link is no witness, and nor is any against an exact fit to many items.
    witness = linked.is_exact(1.0) & ~(model.decisive & model.is_clean & (order.size > 40))
    error = jnp.hypot(weight * error, (1 - weight) * smooth.error)
    error = jnp.maximum(error, jnp.where(witness, unexplained, 0))
    blend = Candidate(smooth.distances + weight * change, error, smooth.is_model & (weight == 0))
    # Paths may have carried the distances far past the link's own top.
    exact = linked.is_exact(0.003 * jnp.maximum(jnp.nanmax(own.distances), 1)) | (order.top <= 1)
    alone = runs & (exact | (not denoise) | jnp.isinf(smooth.error))
    return Outcome(chosen(alone, own, blend), alone, jnp.bool_(False))


@jax.jit
def _by_steps(kept: Order, step: jax.Array, outcome: Outcome) -> Outcome:
    steps, agrees = step_counts(kept, step)
    graph = Candidate(steps / jnp.max(steps), jnp.float32(ROUND_OFF), jnp.bool_(False))
    return chosen(agrees & (jnp.max(steps) > 1), Outcome(graph, ~agrees, agrees), outcome)


@jax.jit
def _merged(order: Order, outcome: Outcome) -> Outcome:
    best = outcome.best
    distances = jnp.where(real_pairs(order), best.distances, 0)
    return outcome._replace(
        best=best._replace(distances=with_duplicates_merged(order, distances, 2 * best.error))
    )
