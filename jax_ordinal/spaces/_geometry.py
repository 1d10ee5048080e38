"""The geodesic spaces: where their points lie and how far apart they are."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
from jax.scipy.special import ndtri

from jax_ordinal._jax.settings import result_type

_STATIC = {"static": True}
# Coordinates handled in one fused pass over the distance matrix.
_COORDINATES_A_PASS = 8


class Space(ABC):
    """A compact geodesic space. Points are the rows of a float array."""

    @property
    @abstractmethod
    def parameters(self) -> int:
        """How many numbers in [0, 1] choose a point."""

    @property
    @abstractmethod
    def diameter(self) -> float | jax.Array:
        """The greatest distance in the space."""

    @abstractmethod
    def place(self, unit: jax.Array) -> jax.Array:
        """Map rows of the unit cube onto the space: uniform rows give the sampling law."""

    @abstractmethod
    def between(self, a: jax.Array, b: jax.Array) -> jax.Array:
        """The distance from each point of `a` to each point of `b`."""

    def exact_hausdorff(self, points: jax.Array) -> jax.Array | None:
        """The Hausdorff distance to `points`, or None where it has no closed form."""
        return None


def _over_coordinates(
    step: Callable[[jax.Array, jax.Array], jax.Array], a: jax.Array, b: jax.Array
) -> jax.Array:
    """Fold `step(total, |a_k - b_k|)` over coordinates k, without an (n, m, dim) array."""

    def add_coordinate(total: jax.Array, ab: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, None]:
        return step(total, jnp.abs(ab[0][:, None] - ab[1][None, :])), None

    zeros = jnp.zeros((len(a), len(b)), a.dtype)
    return jax.lax.scan(add_coordinate, zeros, (a.T, b.T), unroll=_COORDINATES_A_PASS)[0]


def _euclidean(a: jax.Array, b: jax.Array) -> jax.Array:
    return jnp.sqrt(_over_coordinates(lambda total, gap: total + gap**2, a, b))


def _shorter_way(turns: jax.Array) -> jax.Array:
    return jnp.minimum(turns, 1 - turns)


def _segment_hausdorff(positions: jax.Array) -> jax.Array:
    ordered = jnp.sort(positions)
    ends = jnp.maximum(ordered[0], 1 - ordered[-1])
    return jnp.maximum(ends, jnp.max(jnp.diff(ordered), initial=0) / 2)


def _loop_hausdorff(positions: jax.Array, circumference: float) -> jax.Array:
    ordered = jnp.sort(positions)
    return jnp.max(jnp.diff(ordered, append=ordered[:1] + circumference)) / 2


@result_type
@dataclass(frozen=True)
class Cube(Space):
    """[0, 1]^dim under the 1, 2 or infinity norm."""

    dim: int = field(metadata=_STATIC)
    norm: float = field(metadata=_STATIC)

    @property
    def parameters(self) -> int:
        return self.dim

    @property
    def diameter(self) -> float:
        return self.dim ** (1 / self.norm)

    def place(self, unit: jax.Array) -> jax.Array:
        return unit

    def between(self, a: jax.Array, b: jax.Array) -> jax.Array:
        if self.norm == 2:
            return _euclidean(a, b)
        return _over_coordinates(jnp.add if self.norm == 1 else jnp.maximum, a, b)

    def exact_hausdorff(self, points: jax.Array) -> jax.Array | None:
        return _segment_hausdorff(points[:, 0]) if self.dim == 1 else None


@result_type
@dataclass(frozen=True)
class Torus(Space):
    """[0, 1]^dim with opposite faces glued."""

    dim: int = field(metadata=_STATIC)

    @property
    def parameters(self) -> int:
        return self.dim

    @property
    def diameter(self) -> float:
        return math.sqrt(self.dim) / 2

    def place(self, unit: jax.Array) -> jax.Array:
        return unit

    def between(self, a: jax.Array, b: jax.Array) -> jax.Array:
        return jnp.sqrt(_over_coordinates(lambda total, gap: total + _shorter_way(gap) ** 2, a, b))

    def exact_hausdorff(self, points: jax.Array) -> jax.Array | None:
        return _loop_hausdorff(points[:, 0], 1) if self.dim == 1 else None


@result_type
@dataclass(frozen=True)
class Sphere(Space):
    """The unit vectors of R^(dim + 1) under arc length."""

    dim: int = field(metadata=_STATIC)

    @property
    def parameters(self) -> int:
        return self.dim + 1

    @property
    def diameter(self) -> float:
        return math.pi

    def place(self, unit: jax.Array) -> jax.Array:
        # The margin keeps the normal quantiles finite; the centre alone has no direction.
        margin = float(jnp.finfo(unit.dtype).eps)
        normal = ndtri(jnp.clip(unit, margin, 1 - margin))
        normal = jnp.where(jnp.any(normal != 0, axis=1, keepdims=True), normal, 1)
        return normal / jnp.linalg.norm(normal, axis=1, keepdims=True)

    def between(self, a: jax.Array, b: jax.Array) -> jax.Array:
        # arccos(a . b) would lose half the digits for near and for antipodal pairs.
        return 2 * jnp.arctan2(_euclidean(a, b), _euclidean(a, -b))

    def exact_hausdorff(self, points: jax.Array) -> jax.Array | None:
        if self.dim > 1:
            return None
        return _loop_hausdorff(jnp.arctan2(points[:, 1], points[:, 0]), math.tau)


@result_type
@dataclass(frozen=True)
class HyperbolicDisc(Space):
    """A ball in the plane of curvature -1. A point is (radius, angle in turns).

    Turns wrap round without rounding, which radians do not, and sinh(radius) magnifies the error.
    """

    radius: float = field(metadata=_STATIC)

    @property
    def parameters(self) -> int:
        return 2

    @property
    def diameter(self) -> float:
        return 2 * self.radius

    def place(self, unit: jax.Array) -> jax.Array:
        # The area within r is proportional to sinh(r / 2)^2.
        radii = 2 * jnp.arcsinh(jnp.sqrt(unit[:, 0]) * math.sinh(self.radius / 2))
        return unit.at[:, 0].set(radii)

    def between(self, a: jax.Array, b: jax.Array) -> jax.Array:
        # The haversine form of the law of cosines adds positive terms only.
        (radius_a, turn_a), (radius_b, turn_b) = a.T[:, :, None], b.T[:, None, :]
        along = jnp.sinh((radius_a - radius_b) / 2)
        spread = jnp.sqrt(jnp.sinh(radius_a)) * jnp.sqrt(jnp.sinh(radius_b))
        across = spread * jnp.sin(math.pi * _shorter_way(jnp.abs(turn_a - turn_b)))
        return 2 * jnp.arcsinh(jnp.hypot(along, across))


@result_type
@dataclass(frozen=True)
class WassersteinLine(Space):
    """Distributions on [0, 1] with equally weighted atoms, under W2. A point lists them sorted."""

    atoms: int = field(metadata=_STATIC)

    @property
    def parameters(self) -> int:
        return self.atoms

    @property
    def diameter(self) -> float:
        return 1.0

    def place(self, unit: jax.Array) -> jax.Array:
        return jnp.sort(unit, axis=1)

    def between(self, a: jax.Array, b: jax.Array) -> jax.Array:
        return _euclidean(a, b) / math.sqrt(self.atoms)

    def exact_hausdorff(self, points: jax.Array) -> jax.Array | None:
        return _segment_hausdorff(points[:, 0]) if self.atoms == 1 else None


@result_type
@dataclass(frozen=True)
class WassersteinGaussians(Space):
    """Centred Gaussians on the plane with no standard deviation above 1, under W2.

    A point is (major standard deviation, minor standard deviation, angle of the major axis).
    """

    @property
    def parameters(self) -> int:
        return 3

    @property
    def diameter(self) -> float:
        return math.sqrt(2)

    def place(self, unit: jax.Array) -> jax.Array:
        deviations = jnp.sort(unit[:, :2], axis=1, descending=True)
        return jnp.concatenate([deviations, math.pi * unit[:, 2:]], axis=1)

    def between(self, a: jax.Array, b: jax.Array) -> jax.Array:
        # W2^2 = tr A + tr B - 2 tr (A^1/2 B A^1/2)^1/2 cancels for near pairs. For 2 x 2 matrices
        # the last trace is sqrt(aligned^2 - turned), with `aligned` its value for parallel axes.
        # So W2^2 is the cost of stretching plus that of turning, and neither cancels.
        (major_a, minor_a, angle_a), (major_b, minor_b, angle_b) = a.T[:, :, None], b.T[:, None, :]
        stretching = (major_a - major_b) ** 2 + (minor_a - minor_b) ** 2
        aligned = major_a * major_b + minor_a * minor_b
        crossed = major_a * minor_b + minor_a * major_b
        sine, cosine = jnp.sin(angle_a - angle_b), jnp.cos(angle_a - angle_b)
        trace = jnp.hypot(aligned * cosine, crossed * sine)
        turned = (major_a - minor_a) * (major_b - minor_b) * (aligned + crossed) * sine**2
        turning = 2 * turned / jnp.where(aligned > 0, aligned + trace, 1)
        return jnp.sqrt(stretching + turning)
