"""From the user's `geometry` and `dim`, and rough distances, to the brief of a search."""

from functools import partial
from numbers import Integral
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jax_ordinal._jax.loops import When
from jax_ordinal._jax.sizes import item_mask
from jax_ordinal._methods.geometry.connectivity import Hinge, Queue
from jax_ordinal._methods.geometry.fit import Shape
from jax_ordinal._methods.geometry.start import Start, classical_start, trilaterated_start
from jax_ordinal._methods.geometry.trials import Brief
from jax_ordinal._metric.kernels import closure

MOST_AXES = 24
# The curvatures that each kind allows, at a mean distance of 1.
_CURVATURES = {
    "auto": (-np.inf, np.inf),
    "flat": (0, 0),
    "spherical": (1e-4, np.inf),
    "hyperbolic": (-np.inf, -1e-4),
}


class Request(NamedTuple):
    """The kind of space, and its dimension if that is given."""

    kind: str | None = "auto"
    dim: int | None = None

    def check(self) -> None:
        """Refuse values that mean nothing."""
        if not (self.kind is None or (isinstance(self.kind, str) and self.kind in _CURVATURES)):
            raise ValueError(
                'geometry must be "auto", "flat", "spherical", "hyperbolic" or None, '
                f"not {self.kind!r}."
            )
        if self.dim is None:
            return
        if isinstance(self.dim, bool) or not isinstance(self.dim, Integral) or self.dim < 1:
            raise ValueError(
                f"dim must be None or a positive integer, static under jit, not {self.dim!r}."
            )
        if self.kind is None:
            raise ValueError("geometry=None fits no coordinates, so it takes no dim.")

    def width(self) -> int:
        """The axes to make room for. A sphere starts in one more than it has."""
        return max(MOST_AXES, int(self.dim or 0) + 1)

    def allowed(self, offsets: bool = True) -> Shape:
        """The richest model that may be fitted."""
        least, most = _CURVATURES[self.kind or "auto"]
        axes = np.int32(self.dim or MOST_AXES), np.int32(self.dim or 1)
        return Shape(*axes, np.bool_(offsets), np.float32(least), np.float32(most))  # type: ignore[arg-type]


def briefed(
    rough: jax.Array, size: jax.Array, request: Request, exact_link: jax.Array, when: When
) -> Brief:
    """The brief, from rough distances with NaN for a missing pair."""
    real, seen, missing, sparse, hinge = _coverage(rough, size)
    width = request.width()
    rough = when(missing, _with_paths, rough)
    spectral = _spectral(rough, real, width)
    trilaterated, hinge = when(
        sparse, partial(_trilaterated, rough, seen, width), (spectral, hinge)
    )
    return Brief(real, request.allowed(), spectral, trilaterated, sparse, exact_link, hinge)


@jax.jit
def _coverage(
    rough: jax.Array, size: jax.Array
) -> tuple[jax.Array, jax.Array, jax.Array, jax.Array, Hinge]:
    n = len(rough)
    seen = ~jnp.isnan(rough) & ~jnp.eye(n, dtype=bool)
    count, pairs = jnp.sum(seen, dtype=jnp.int32), size * (size - 1)
    return (
        item_mask(n, size),
        seen,
        count < pairs,
        count < pairs - pairs // 4,
        Hinge.none(n),
    )


@jax.jit
def _with_paths(rough: jax.Array) -> jax.Array:
    edges = jnp.where(jnp.isnan(rough), jnp.inf, rough)
    paths = closure(jnp.where(jnp.eye(len(rough), dtype=bool), 0, edges), symmetric=True)
    return jnp.where(jnp.isnan(rough), jnp.where(jnp.isfinite(paths), paths, 0), rough)


@partial(jax.jit, static_argnums=2)
def _spectral(rough: jax.Array, real: jax.Array, width: int) -> Start:
    return classical_start(jnp.nan_to_num(rough), real, width)


@partial(jax.jit, static_argnums=2)
def _trilaterated(rough: jax.Array, seen: jax.Array, width: int, _: object) -> tuple[Start, Hinge]:
    queue = Queue.of(seen)
    return trilaterated_start(rough, seen, queue, width), Hinge.of(seen, queue)
