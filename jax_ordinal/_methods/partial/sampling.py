"""From ranked lists to the single comparisons that the logistic likelihood reads.

A list of L pairs holds L^2 / 2 comparisons. Each pair is compared with its predecessor, which
implies all the rest if the list is right, and with one at a log-uniform lag, for when it is noisy.
"""

from functools import partial

import jax
import jax.numpy as jnp
from jax import lax

from jax_ordinal._jax.loops import is_concrete
from jax_ordinal._jax.vectors import fraction, running_sum, scrambled
from jax_ordinal._methods.geometry.likelihood import WITHHELD
from jax_ordinal._methods.geometry.logistic import BLOCK, Block, Logistic
from jax_ordinal._observations.comparisons.joining import are_neighbors, listings
from jax_ordinal._observations.comparisons.rankings import Comparisons, Rankings

# Answers an item.
_AMPLE = 500


def likelihood(x: Comparisons) -> Logistic:
    """The comparisons, packed into blocks."""
    needed = sum(len(b.counts) if b.are_answers else 2 * b.ahead.size for b in x.rankings)
    # Unused room costs no time, so few sizes serve, and the search is seldom compiled again.
    room = min(max(3 * x.n**2, 2**15), 2**20) if is_concrete(x) else needed
    while room < needed:
        room *= 4
    return _packed(x, -(-room // BLOCK))


@partial(jax.jit, static_argnums=1)
def _packed(x: Comparisons, blocks: int) -> Logistic:
    parts = [
        part
        for k, lists in enumerate(x.rankings)
        for part in _sampled(lists, x.n, x.local and k == 0)
    ]
    every = Block(*(jnp.concatenate([y.ravel() for y in x]) for x in zip(*parts, strict=True)))
    turn = running_sum((every.weights > 0).astype(jnp.int32))
    slots = jnp.where(every.weights > 0, turn - 1, blocks * BLOCK)

    def packed(values: jax.Array) -> jax.Array:
        room = jnp.zeros(blocks * BLOCK, values.dtype)
        return room.at[slots].set(values, mode="drop").reshape(blocks, BLOCK)

    total, size = jnp.sum(every.weights), x.size.astype(jnp.float32)
    partners = jnp.sum(listings(x) > 0, axis=1, dtype=jnp.float32)
    # Ample answers that touch most pairs hold the items as firmly as a whole order does.
    ample = (total > _AMPLE * size) & (jnp.sum(partners) > 0.6 * size**2) & (size > 256)
    ample &= all(lists.are_answers for lists in x.rankings)
    # A pair that is in no list of neighbours is bounded from one side only, and counts as half.
    partners = jnp.where(ample & (partners > 0), size - 1, partners / (2 if x.local else 1))
    patience = jnp.where(ample, 0.4, jnp.float32(6 if x.local else 2))
    used = (turn[-1] + BLOCK - 1) // BLOCK
    return Logistic(
        Block(*map(packed, every)),
        used,
        total,
        partners,
        jnp.bool_(False),
        patience,
        jnp.bool_(x.local),
    )


def _sampled(lists: Rankings, n: int, local: bool) -> list[Block]:
    pairs, weights = lists.pairs(n), jnp.where(lists.ahead > 0, lists.weights(), 0)
    ends = scrambled(lists.one), scrambled(lists.other)
    if lists.are_answers:
        # The answers about one set of items are withheld together, whichever way they went.
        every = jnp.concatenate(ends, axis=1)
        withheld = fraction(jnp.min(every, axis=1) + 3 * jnp.max(every, axis=1)) < WITHHELD
        return [Block(pairs[:, 0], pairs[:, 1], weights[:, 1], withheld)]

    salt = ends[0] + ends[1] + scrambled(lists.ahead + 1)
    withheld = fraction(ends[0] + ends[1]) < WITHHELD

    def at_lag(lag: jax.Array, weights: jax.Array) -> Block:
        place = jnp.maximum(lists.ahead - lag, 0)
        # Any pair of a tie serves as well as its last.
        first = jnp.maximum(jnp.take_along_axis(lists.ahead, place, 1), 0)
        place = first + (fraction(salt + 1) * (place - first + 1).astype(jnp.float32)).astype(
            jnp.int32
        )
        near, hidden = (jnp.take_along_axis(x, place, 1) for x in (pairs, withheld))
        if local:
            return Block(near, pairs, weights, hidden)
        # In a noisy list, near places are in no order at all, and would drown the far ones.
        apart = (lists.ahead - first).astype(jnp.float32) / (lists.lengths() + 1).astype(
            jnp.float32
        )
        return Block(near, pairs, weights * 16 * jnp.sqrt(jnp.abs(apart)), withheld)

    lag = lax.pow(jnp.maximum(lists.ahead, 1).astype(jnp.float32) / 2 + 0.5, fraction(salt)) * 2
    again = (lists.ahead > 1) & (are_neighbors(lists) if local else True)
    return [
        at_lag(jnp.int32(1), weights),
        at_lag(lag.astype(jnp.int32), jnp.where(again, weights, 0)),
    ]
