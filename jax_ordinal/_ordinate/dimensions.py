"""How well each kind and dimension of geometry predicts pairs that it has not seen."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp

from jax_ordinal._jax.settings import entry_point
from jax_ordinal._methods.geometry.ranks import Ranks
from jax_ordinal._methods.geometry.request import Request
from jax_ordinal._methods.geometry.search import searched
from jax_ordinal._observations.order import Observed, Order, padded_order
from jax_ordinal._observations.reordering import renumbered
from jax_ordinal._ordinate.classical import check_dimension
from jax_ordinal._ordinate.nonmetric import KINDS, rough_distances, starts_from
from jax_ordinal._recover import refuse
from jax_ordinal._status import Status


@entry_point
def held_out_agreements(
    x: Observed, dims: Sequence[int], similarity: bool, symmetrize: str | None
) -> dict[str, list[float]]:
    """For each kind, the agreement at each of `dims`. Every fit goes without the same pairs."""
    if not dims:
        raise ValueError("dims must list at least one dimension.")
    for dim in dims:
        check_dimension(dim)
    order, _ = padded_order(x, similarity, symmetrize, None)
    shuffled, numbers = renumbered(order.ordinal())
    status, rough = rough_distances(shuffled, numbers, None)
    if status:
        refuse(order, Status(int(status)))
    data, training, rough = _split(shuffled, rough)
    brief = starts_from(rough, order.size, max(dims))

    def agreement(kind: str, dim: int) -> float:
        fitted = searched(training, brief._replace(allowed=Request(kind, dim).allowed()))
        return float(_agreement(data, fitted.distances))

    return {kind: [agreement(kind, dim) for dim in dims] for kind in KINDS}


@jax.jit
def _split(order: Order, rough: jax.Array) -> tuple[Ranks, Ranks, jax.Array]:
    data = Ranks.of(order)
    training = data.training_part(jnp.bool_(True))
    return data, training, jnp.where(jnp.isnan(training.shares), jnp.nan, rough)


@jax.jit
def _agreement(data: Ranks, distances: jax.Array) -> jax.Array:
    return data.agreement(distances)
