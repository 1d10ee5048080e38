"""Choosing between whole trees of arrays."""

from functools import partial
from typing import TypeVar

import jax
import jax.numpy as jnp

Tree = TypeVar("Tree")


def chosen(condition: jax.Array, one: Tree, other: Tree) -> Tree:
    """`one` if the scalar `condition` holds, else `other`."""
    return jax.tree.map(partial(jnp.where, condition), one, other)
