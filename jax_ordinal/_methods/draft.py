"""What either method hands over to be projected onto the metrics."""

from typing import NamedTuple

import jax


class Draft(NamedTuple):
    """Distances that need not be a metric yet. They are finite, and zero on padding."""

    distances: jax.Array
    linked: jax.Array  # the link of each observed value; NaN for a missing pair
    error: jax.Array
    doubt: jax.Array
    status: jax.Array
    denoised: jax.Array
    size: jax.Array
    link_positions: jax.Array  # in `Order.pairs`
    link_distances: jax.Array
