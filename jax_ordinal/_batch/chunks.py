"""Running a concrete batch a chunk at a time, so that working memory does not grow with it."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from tqdm import tqdm

from jax_ordinal._batch.devices import map_members, member_count, scattered
from jax_ordinal._estimate import Estimate
from jax_ordinal._jax.loops import on_cpu
from jax_ordinal._jax.memory import capacity, require
from jax_ordinal._observations.input import own_precision
from jax_ordinal._observations.keys import Keys, keys_of, value_type
from jax_ordinal._observations.order import BYTES_AN_ENTRY, Order, order_of, rank
from jax_ordinal._recover import Options, solve, solve_if_clean, with_values

# The share of a device's memory that the chunks in flight may take by default.
_BUDGET = 1 / 16
# The fit's own arrays grow with n^2 for small n, and then level off.
_FIT_BYTES_AN_ENTRY = 500
_MOST_FIT_BYTES = 2**26
# A CPU's chunk is long enough to hide the dispatch, and small enough to stay in its cache.
_CPU_CHUNK_MEMBERS = 32
_CPU_CHUNK_ENTRIES = 2**18
# Fewer members run one by one, on the programs that `recover` has compiled.
_FEWEST_TO_TRACE = 64

# A matrix or a condensed vector with its size, or an order; or a batch of either.
Dataset = tuple[Any, Any] | Order


@dataclass(frozen=True)
class Recipe:
    """What to do with each member. It is static under `jit`."""

    similarity: bool
    symmetrize: str | None
    options: Options

    def rank(self, dataset: Dataset) -> Order:
        """The order of one dataset."""
        if isinstance(dataset, Order):
            return dataset
        x, size = dataset
        return rank(x, similarity=self.similarity, symmetrize=self.symmetrize, size=size)

    def keys(self, dataset: tuple[Any, Any]) -> Keys:
        """The keys of one dataset."""
        return keys_of(*dataset, self.similarity, self.symmetrize)

    def recover(self, dataset: Dataset) -> Estimate:
        """The estimate of one traced dataset."""
        order = self.rank(dataset)
        return with_values(solve(order.ordinal(), self.options), order)


@dataclass(frozen=True)
class Runner:
    """Where and how a batch runs."""

    recipe: Recipe
    chunk_size: int | None
    mesh: Mesh | None

    def share(self, n: int, count: int, devices: int = 1) -> int:
        """How many of `count` members with n items each device takes at a time."""
        needed = max(-(-count // devices), 1)
        if self.chunk_size is not None:
            share = min(max(self.chunk_size // devices, 1), needed)
        elif on_cpu():
            share = min(_CPU_CHUNK_MEMBERS, max(_CPU_CHUNK_ENTRIES // n**2, 1))
            share = share if needed >= _FEWEST_TO_TRACE else 1
        else:
            fitting = max(int(_BUDGET * capacity() // _working_bytes(n, 1)), 1)
            # Powers of two, so that batches of similar length share a compilation.
            share = min(1 << (fitting.bit_length() - 1), 1 << (needed - 1).bit_length())
        work = f"A chunk of {share:,} datasets of {n:,} items"
        require(_working_bytes(n, share), work, "Pass a smaller chunk_size.")
        return share

    def run(
        self,
        n: int,
        count: int,
        load: Callable[[np.ndarray], Dataset],
        store: Callable[[int, Estimate], None],
        bar: tqdm,
    ) -> None:
        """Recover `count` members of n items.

        Args:
            n: The number of items, padding included.
            count: The number of members.
            load: Gives the members at some indices, as a batch.
            store: Takes the index of a chunk's first member, and its results as host arrays.
            bar: Counts the finished members.
        """
        devices = self.mesh.size if self.mesh else 1
        share = self.share(n, count, devices)
        length = share * devices
        x64, device = jax.enable_x64.value, jax.default_device.value

        def run_chunk(start: int) -> int:
            # The last chunk repeats a member, to keep the compiled shape.
            indices = np.minimum(np.arange(start, start + length), count - 1)
            real = min(length, count - start)
            with jax.enable_x64(x64), jax.default_device(device):  # each thread has its own
                result = self._recover_chunk(load(indices))
                store(start, jax.tree.map(lambda x: np.asarray(x)[:real], result))
            return real

        # One chunk goes first, or every thread would compile the same program.
        bar.update(run_chunk(0))
        threads = self._threads(n, share)
        if threads == 1:
            for start in range(length, count, length):
                bar.update(run_chunk(start))
            return
        with ThreadPoolExecutor(threads) as pool:
            for finished in pool.map(run_chunk, range(length, count, length)):
                bar.update(finished)

    def _threads(self, n: int, share: int) -> int:
        """XLA runs a small member on one core. A mesh needs its collectives in a fixed order."""
        if self.mesh or not on_cpu():
            return 1
        has_affinity = hasattr(os, "sched_getaffinity")
        cores = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
        return max(int(min(cores, _BUDGET * capacity() / _working_bytes(n, share))), 1)

    def _recover_chunk(self, chunk: Dataset) -> Estimate:
        if self.mesh:
            return _recover_on_mesh(chunk, self.recipe, self.mesh)
        orders = chunk if isinstance(chunk, Order) else _rank_chunk(chunk, self.recipe)
        return with_values(_solve_chunk(orders.ordinal(), self.recipe.options), orders)


def _solve_chunk(orders: Order, options: Options) -> Estimate:
    """One program for the clean members. The others need stages that it leaves out."""

    def solved_alone(member: int) -> Estimate:
        order = jax.tree.map(lambda x: np.asarray(x)[member, ...], orders)
        return solve(jax.device_put(order), options)

    if member_count(orders) == 1:
        return jax.tree.map(lambda x: np.asarray(x)[None], solved_alone(0))
    estimates, unfinished = _solve_clean(orders, options)
    if not on_cpu():
        return _solve_all(orders, options, None) if np.any(unfinished) else estimates
    estimates = jax.tree.map(np.array, estimates)
    for member in np.flatnonzero(unfinished).tolist():
        for whole, part in zip(
            *map(jax.tree.leaves, (estimates, solved_alone(member))), strict=True
        ):
            whole[member] = part
    return estimates


def _working_bytes(n: int, members: int) -> int:
    fits = 1 if on_cpu() else members
    return members * BYTES_AN_ENTRY * n**2 + fits * min(_FIT_BYTES_AN_ENTRY * n**2, _MOST_FIT_BYTES)


def _rank_chunk(chunk: tuple[Any, Any], recipe: Recipe) -> Order:
    with own_precision(chunk):
        keys = _all_keys(chunk, recipe)
        return order_of(keys, value_type(chunk[0].dtype, recipe.symmetrize), recipe.similarity)


def _recover_on_mesh(chunk: Dataset, recipe: Recipe, mesh: Mesh) -> Estimate:
    """The whole chunk's results, on every device. Only the stages with values may be 64-bit."""
    with own_precision(chunk):
        orders = _rank_all(scattered(chunk, mesh), recipe, mesh)
    estimates = _solve_all(orders.ordinal(), recipe.options, mesh)
    with own_precision(orders):
        estimates = _gathered(estimates, orders, mesh)
    values = np.asarray(estimates.link_values)
    return replace(estimates, link_values=values.astype(float) if values.itemsize == 8 else values)


@partial(jax.jit, static_argnums=1)
def _all_keys(chunk: tuple[Any, Any], recipe: Recipe) -> Keys:
    return jax.vmap(recipe.keys)(chunk)


@partial(jax.jit, static_argnums=(1, 2))
def _rank_all(chunk: Dataset, recipe: Recipe, mesh: Mesh) -> Order:
    return map_members(recipe.rank, chunk, None, mesh)


@partial(jax.jit, static_argnums=1)
def _solve_clean(orders: Order, options: Options) -> tuple[Estimate, jax.Array]:
    return map_members(partial(solve_if_clean, options=options), orders, None, None)


@partial(jax.jit, static_argnums=(1, 2))
def _solve_all(orders: Order, options: Options, mesh: Mesh | None) -> Estimate:
    return map_members(partial(solve, options=options), orders, None, mesh)


@partial(jax.jit, static_argnums=2)
def _gathered(estimates: Estimate, orders: Order, mesh: Mesh) -> Estimate:
    everywhere = NamedSharding(mesh, PartitionSpec())
    return jax.lax.with_sharding_constraint(with_values(estimates, orders), everywhere)
