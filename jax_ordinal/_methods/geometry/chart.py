"""Changes of coordinates that keep the order of the distances."""

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import cho_solve

from jax_ordinal._jax.vectors import TINY, matmul, mean_where
from jax_ordinal._methods.geometry.connectivity import Hinge
from jax_ordinal._methods.geometry.space import Configuration, Lift, lowered, translated


def on_principal_axes(at: Configuration, real: jax.Array) -> Configuration:
    """The configuration about its centre, widest axis first."""
    factor = Lift.of(at.points, at.curvature).factor
    centre = mean_where(at.points * jnp.minimum(factor, 1)[:, None], real[:, None], 0)
    points = jnp.where(real[:, None], translated(-centre[None], at.points, at.curvature), 0)
    across = Lift.of(points, at.curvature).across
    rotation = jnp.linalg.eigh(matmul(across.T, across))[1]
    return at._replace(points=matmul(points, rotation[:, ::-1]))


def on_nearest_sphere(at: Configuration, real: jax.Array) -> tuple[Configuration, jax.Array]:
    """The items moved onto the sphere that fits them best, as a space of one dimension fewer.

    Items on a sphere have the same chords in both spaces, so the order cannot tell the two apart.
    Only the sphere's own arcs are geodesic. In hyperbolic space the sphere may be a flat
    horosphere, or a less curved hyperboloid. The second result is how far the items strayed from
    it, from 0 to 1.
    """
    heights = jnp.where(real, Lift.of(at.points, at.curvature).height, jnp.inf)
    home = at.points[lax.argmin(heights, 0, jnp.int32)]
    lift = Lift.of(translated(-home[None], at.points, at.curvature), at.curvature)
    # On a sphere through the origin, height is linear in the other coordinates.
    design = jnp.where(real[:, None], lift.across - mean_where(lift.across, real[:, None], 0), 0)
    norms = jnp.sqrt(jnp.sum(design**2, axis=0) + TINY)
    design /= norms
    gram = matmul(design.T, design) + 1e-6 * jnp.eye(len(norms), dtype=design.dtype)
    heights = jnp.where(real, lift.height - mean_where(lift.height, real), 0)
    slopes = cho_solve((lax.linalg.cholesky(gram), True), matmul(design.T, heights))
    straying = jnp.sum((heights - matmul(design, slopes)) ** 2) / (jnp.sum(heights**2) + TINY)
    centre = slopes / norms
    added = 1 / (jnp.sum(centre**2) + 1e-6)
    across = lift.across - added * matmul(lift.across, centre)[:, None] * centre[None]
    points = lowered(across, lift.height, at.curvature + added)
    points = jnp.where(real[:, None], points, 0)
    return Configuration(points, at.offsets, at.curvature + added), jnp.sqrt(straying)


def mirrored(at: Configuration, hinge: Hinge, axes: jax.Array) -> Configuration:
    """One block reflected in the plane that best holds the hinge."""
    home = at.points[lax.argmax(hinge.items, 0, jnp.int32)]
    points = translated(-home[None], at.points, at.curvature)
    shared = jnp.where(hinge.items[:, None], points, 0)
    unused = lax.iota(jnp.int32, len(home)) >= axes
    gram = matmul(shared.T, shared)
    normal = jnp.linalg.eigh(gram + jnp.diag(jnp.where(unused, jnp.trace(gram) + 1, 0)))[1][:, 0]
    flipped = points - 2 * matmul(points, normal)[:, None] * normal
    return at._replace(
        points=translated(
            home[None], jnp.where(hinge.beyond[:, None], flipped, points), at.curvature
        )
    )
