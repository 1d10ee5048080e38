"""One candidate for the distances."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp

from jax_ordinal._methods.link.diagnosis import Diagnosis
from jax_ordinal._methods.link.link import Link, table
from jax_ordinal._methods.link.triples import looked_up
from jax_ordinal._observations.order import Order


class Trial(NamedTuple):
    """Distances with the link and the diagnosis that go with them."""

    distances: jax.Array  # NaN for a pair that is missing or set aside
    linked: jax.Array  # the link of each observed rank
    link: Link
    diagnosis: Diagnosis
    denoised: jax.Array

    def unless(self, condition: jax.Array, other: "Trial") -> "Trial":
        """This trial, or `other` if `condition` holds."""
        other = other._replace(link=other.link.grown(len(self.link.knots)))
        return jax.tree.map(partial(jnp.where, condition), other, self)


def linked_ranks(order: Order, link: Link) -> jax.Array:
    """The link of each pair's rank; NaN for a missing pair."""
    return looked_up(table(link, len(order.pairs))[0], order.ranks)
