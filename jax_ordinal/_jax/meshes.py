"""Running on arrays that are sharded over a mesh with explicit axes."""

from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

import jax
from jax.sharding import AbstractMesh, NamedSharding, PartitionSpec

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def on_any_mesh(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Leave the sharding inside `function` to the compiler, whatever the mesh's axis types.

    Explicit axes would need a sharding spelt out for every gather, sort and loop. A batch that
    `vmap` maps over stays sharded, and each member's result is replicated.
    """

    @wraps(function)
    def wrapped(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        leaves, structure = jax.tree.flatten((args, kwargs))
        arrays = {k: leaf for k, leaf in enumerate(leaves) if isinstance(leaf, jax.Array)}
        meshes = [jax.sharding.get_abstract_mesh()]
        meshes += [jax.typeof(array).sharding.mesh for array in arrays.values()]
        mesh: AbstractMesh | None = next((m for m in meshes if m.explicit_axes), None)
        if mesh is None:
            return function(*args, **kwargs)

        host_results = []

        def call(arrays: dict[int, jax.Array]) -> list[jax.Array]:
            merged = [arrays.get(k, leaf) for k, leaf in enumerate(leaves)]
            args, kwargs = jax.tree.unflatten(structure, merged)
            results, layout = jax.tree.flatten(function(*args, **kwargs))
            # NumPy's arrays go round the mesh, which would narrow them to 32 bits.
            host_results.append((results, layout))
            return [leaf for leaf in results if isinstance(leaf, jax.Array)]

        whole = NamedSharding(mesh, PartitionSpec())
        on_mesh = jax.sharding.auto_axes(call, axes=mesh.explicit_axes, out_sharding=whole)(arrays)
        (results, layout), placed = host_results[-1], iter(on_mesh)
        return jax.tree.unflatten(
            layout, [next(placed) if isinstance(leaf, jax.Array) else leaf for leaf in results]
        )

    return wrapped
