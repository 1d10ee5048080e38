"""Mapping a function over the members of a batch, on one device or on a mesh."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.sharding import AbstractMesh, AxisType, Mesh, NamedSharding, PartitionSpec

from jax_ordinal._jax.platforms import by_platform

AnyMesh = Mesh | AbstractMesh


def member_count(batch: Any) -> int:
    """The length of the leading axis of a tree of arrays."""
    return len(jax.tree.leaves(batch)[0])


def map_members(
    function: Callable[[Any], Any], batch: Any, at_once: int | None, mesh: AnyMesh | None
) -> Any:
    """Trace `function` over a batch, with at most `at_once` members live on each device.

    A CPU takes them in turn: `vmap` is no faster there, and makes each wait for the slowest.
    """

    def side_by_side(members: Any) -> Any:
        if at_once is None or at_once >= member_count(members):
            return jax.vmap(function)(members)
        return lax.map(function, members, batch_size=at_once)

    on_one_device = partial(by_platform, cpu=partial(lax.map, function), accelerator=side_by_side)
    count = member_count(batch)
    if mesh is None or not count:
        return on_one_device(batch)
    spare = -count % mesh.size
    if spare:
        batch = jax.tree.map(lambda x: _extended(_explicitly(x, mesh, False), spare), batch)
    batch = jax.tree.map(lambda x: _explicitly(x, mesh, True), batch)
    split = _split(mesh).spec
    result = jax.shard_map(on_one_device, mesh=mesh, in_specs=(split,), out_specs=split)(batch)
    return jax.tree.map(lambda x: _explicitly(x, mesh, False)[:count], result) if spare else result


def layout(shape: tuple[int, ...], mesh: AnyMesh) -> NamedSharding:
    """Where a result lives. JAX splits only evenly, and every process needs every status."""
    if len(shape) > 1 and shape[0] and not shape[0] % mesh.size:
        return _split(mesh)
    return NamedSharding(mesh, PartitionSpec())


def working_mesh(mesh: Mesh) -> Mesh:
    """The mesh for concrete results. Unless the caller has set it, its axes become automatic.

    An explicit axis would refuse even `distances[0]`.
    """
    if jax.sharding.get_abstract_mesh() == mesh.abstract_mesh:
        return mesh
    return Mesh(mesh.devices, mesh.axis_names, (AxisType.Auto,) * len(mesh.axis_names))


def mesh_of(array: Any) -> AnyMesh | None:
    """The mesh that an array is known to be spread over."""
    if isinstance(array, jax.core.Tracer):
        sharding = jax.typeof(array).sharding
        return sharding.mesh if any(sharding.spec) else None
    sharding = getattr(array, "sharding", None)
    return sharding.mesh if isinstance(sharding, NamedSharding) and sharding.mesh.size > 1 else None


def placed(array: Any, sharding: NamedSharding) -> jax.Array:
    """An array that every process holds whole, on a mesh. Nothing passes between processes."""
    return jax.make_array_from_callback(array.shape, sharding, array.__getitem__, array.dtype)


def scattered(batch: Any, mesh: Mesh) -> Any:
    """A batch that every process holds whole, with an equal share on each device."""
    return jax.tree.map(lambda array: placed(array, _split(mesh)), batch)


def _split(mesh: AnyMesh) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec(mesh.axis_names))


def _explicitly(array: jax.Array, mesh: AnyMesh, split: bool) -> jax.Array:
    """Split or gather an array along the explicit axes; the compiler sees to automatic ones."""
    if not mesh.explicit_axes:
        return array
    spec = PartitionSpec(mesh.explicit_axes if split else None)
    return jax.sharding.reshard(array, NamedSharding(mesh, spec))


def _extended(array: jax.Array, spare: int) -> jax.Array:
    return jnp.concatenate([array, jnp.repeat(array[-1:], spare, axis=0)])
