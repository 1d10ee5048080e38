"""The fitted geometry, as users see it."""

from dataclasses import dataclass, field, replace

import jax
import jax.numpy as jnp
import numpy as np

from jax_ordinal._jax.loops import is_concrete
from jax_ordinal._jax.settings import entry_point, result_type
from jax_ordinal._jax.sizes import PER_ITEM, resized, working_size
from jax_ordinal._methods.geometry.space import Configuration


@result_type
@dataclass(frozen=True)
class Geometry:
    """The model of constant curvature that is nearest to the data.

    Attributes:
        holds: Whether the model leaves no structure in the residuals, and its distances are the
            geodesic ones. If not, the other fields describe the nearest such model.
        dim: The dimension; 0 if no geometry was fitted.
        curvature: In units of the diameter: 0 if flat, pi^2 for a whole sphere.
        offsets: Shape (n,). What each item adds to all its distances.
        diameter: The estimate's, in the units of its distances.
        points: `coordinates`, padded with columns of zeros to a fixed width.
    """

    holds: jax.Array
    dim: jax.Array
    curvature: jax.Array
    offsets: jax.Array = field(metadata=PER_ITEM)
    diameter: jax.Array
    points: jax.Array = field(metadata=PER_ITEM)

    @classmethod
    def unfitted(cls, n: int, width: int = 1) -> "Geometry":
        """The geometry of a method that fits none."""
        zero, points = jnp.float32(0), jnp.zeros((n, width), jnp.float32)
        return cls(
            jnp.bool_(False), jnp.int32(0), zero, jnp.zeros(n, jnp.float32), zero + 1, points
        )

    @property
    def coordinates(self) -> jax.Array:
        """Shape (n, dim), widest axis first; stereographic if the space is curved.

        In a batch or under `jit`, there are also columns of zeros.
        """
        if not is_concrete(self.dim) or self.dim.ndim:
            return self.points
        return resized(self.points, (len(self.points), int(self.dim)))

    @property
    def kind(self) -> str | list[str]:
        """ "flat", "spherical", "hyperbolic", or "none" if none was fitted; a list for a batch."""
        sign = np.sign(np.nan_to_num(np.asarray(self.curvature))).astype(int)
        names = np.array(["flat", "spherical", "hyperbolic"])[sign]
        return np.where(np.asarray(self.dim) > 0, names, "none").tolist()

    @entry_point
    def distances(self) -> jax.Array:
        """The model's own distances, offsets included."""
        *batch, n, width = self.points.shape
        room = working_size(n, self)
        padded = replace(
            self,
            points=resized(self.points, (*batch, room, width)),
            offsets=resized(self.offsets, (*batch, room)),
        )
        return resized(_distances(padded), (*batch, n, n))

    def configuration(self) -> Configuration:
        """The model in the fit's own terms."""
        points, offsets = (jnp.asarray(x, jnp.float32) for x in (self.points, self.offsets))
        return Configuration(points, offsets, jnp.float32(self.curvature / self.diameter**2))


@jax.jit
def _distances(geometry: Geometry) -> jax.Array:
    if geometry.dim.ndim:
        return jax.vmap(_distances)(geometry)
    distances = geometry.configuration().distances()
    return jnp.where(jnp.eye(len(distances), dtype=bool), 0, distances).astype(
        geometry.offsets.dtype
    )
