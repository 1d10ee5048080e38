"""Spaces of constant curvature in one chart, the stereographic one, which is smooth through flat.

With curvature k, a point x has the conformal factor a = 1 / (1 + k |x|^2 / 4). The chord between
two points is |x - y| sqrt(a_x a_y), and the distance is the arc over that chord.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jax_ordinal._jax.loops import repeat
from jax_ordinal._jax.tiles import TileState
from jax_ordinal._jax.vectors import TINY, matmul

# An arc has no slope at coincident or antipodal points. Within round-off of them it gets this one.
_LEAST_SINE = 1e-4
_FEW_AXES, _AXES_A_PASS = 3, 6


class Configuration(NamedTuple):
    """Items in a space, each with a delay that adds to all its distances."""

    points: jax.Array  # (n, axes)
    offsets: jax.Array  # (n,)
    curvature: jax.Array

    def distances(self) -> jax.Array:
        """With the offsets. The diagonal means nothing."""
        return self.delayed(Arcs.between(self, self))

    def delayed(self, arcs: "Arcs") -> jax.Array:
        """The lengths of this configuration's own `arcs`, with the offsets."""
        return arcs.length + (self.offsets[:, None] + self.offsets)

    def scaled(self, factor: jax.Array) -> "Configuration":
        """The configuration with every distance multiplied."""
        return Configuration(
            self.points * factor, self.offsets * factor, self.curvature / factor**2
        )


class Lift(NamedTuple):
    """Points on the sphere or hyperboloid. A squared chord is bilinear in these."""

    across: jax.Array  # (n, axes): a x
    height: jax.Array  # (n,): a |x|^2 / 2, from the plane that touches the origin
    factor: jax.Array  # (n,): a

    @classmethod
    def of(cls, points: jax.Array, curvature: jax.Array) -> "Lift":
        squares = jnp.sum(points**2, axis=1)
        factor = 1 / (1 + curvature * squares / 4)
        factor = jnp.where(factor > 0, factor, jnp.nan)  # outside the Poincare ball
        return cls(points * factor[:, None], squares * factor / 2, factor)


def lowered(across: jax.Array, height: jax.Array, curvature: jax.Array) -> jax.Array:
    """The inverse of `Lift.of`, for points that may lie a little off the surface."""
    cosine = 1 - curvature * height
    radius = jnp.sqrt(curvature * jnp.sum(across**2, axis=1) + cosine**2)
    return 2 * across / jnp.maximum(radius + cosine, _LEAST_SINE**2)[:, None]


class Arcs(NamedTuple):
    """The geodesics between two sets of points."""

    chord: jax.Array
    cosine: jax.Array  # of half the angle that the arc subtends
    length: jax.Array

    @classmethod
    def between(cls, rows: Configuration, columns: Configuration) -> "Arcs":
        curvature, squares = rows.curvature, squared_chords(rows, columns)
        # Near the antipode a chord hardly changes, so the chord to the antipode takes over. In
        # more dimensions no pair comes that near.
        one, other = (Lift.of(side.points[:, :_FEW_AXES], curvature) for side in (rows, columns))
        opposite = (1 - curvature / 2 * (one.height[:, None] + other.height)) ** 2
        opposite += curvature / 4 * _squared_differences(one.across.T, -other.across.T)
        few = jnp.all(columns.points[:, _FEW_AXES:] == 0) & (curvature > 0)
        cosine = jnp.sqrt(jnp.where(few, opposite, jnp.maximum(1 - curvature / 4 * squares, 0)))
        return cls(jnp.sqrt(squares), cosine, _arc(jnp.sqrt(squares), cosine, curvature))

    def sine(self) -> jax.Array:
        """The radius of a circle this far from its centre: half the squared chord's slope."""
        return self.chord * self.cosine


def _arc(chord: jax.Array, cosine: jax.Array, curvature: jax.Array) -> jax.Array:
    """arcsin and arcsinh in one, by Viete's product, which XLA vectorises."""
    half = jnp.sqrt((1 + cosine) / 2)
    quarter = jnp.sqrt((1 + half) / 2)
    rest = 1 - quarter
    series = 1 + rest * (1 / 3 + rest * (2 / 15 + rest * (2 / 35 + rest * (8 / 315))))
    root = jnp.sqrt(jnp.abs(curvature) + TINY) / 2
    far = jnp.log(chord * root + cosine) * (1 / root)
    return jnp.where(cosine > 1.4, far, chord * series / (half * quarter))


def squared_chords(rows: Configuration, columns: Configuration) -> jax.Array:
    """From differences, since a Gram matrix would lose the near pairs in float32."""
    spare = (0, -rows.points.shape[1] % _AXES_A_PASS), (0, 0)
    one, other = (
        jnp.pad(side.points.T, spare).reshape(-1, _AXES_A_PASS, len(side.points))
        for side in (rows, columns)
    )
    # The axes past the last one in use cost nothing.
    used = jnp.any(one != 0, axis=(1, 2)) | jnp.any(other != 0, axis=(1, 2))
    passes = jnp.max(jnp.where(used, lax.iota(jnp.int32, len(one)) + 1, 0))
    nothing = jnp.zeros((one.shape[2], other.shape[2]), one.dtype)

    # XLA vectorises a pass only if the loop carries its operands.
    def add_pass(k: jax.Array, state: TileState) -> TileState:
        return state[0] + _squared_differences(*state[1:]), one[k + 1], other[k + 1]

    squares = repeat(passes, add_pass, (nothing, one[0], other[0]))[0]
    factors = [Lift.of(side.points, side.curvature).factor for side in (rows, columns)]
    return squares * (factors[0][:, None] * factors[1])


def _squared_differences(rows: jax.Array, columns: jax.Array) -> jax.Array:
    squares = [(one[:, None] - other) ** 2 for one, other in zip(rows, columns, strict=True)]
    return sum(squares[1:], squares[0])


def pull_back(at: Configuration, arcs: Arcs, pull: jax.Array) -> Configuration:
    """A loss's gradient in the configuration, from its gradient in each pair's distance."""
    lift, undo_lift = jax.vjp(Lift.of, at.points, at.curvature)
    on_squares = pull / jnp.maximum(arcs.sine(), _LEAST_SINE)
    sums = matmul(on_squares, jnp.column_stack([lift.across, lift.factor, lift.height]))
    points, curvature = undo_lift(Lift(-sums[:, :-2], sums[:, -2], sums[:, -1]))

    # The same chord spans a longer arc in a more curved space.
    squared_sine = at.curvature / 4 * arcs.chord**2
    series = arcs.chord**3 * (1 / 24 + squared_sine * (3 / 80 + squared_sine * (15 / 448)))
    exact = (arcs.chord / jnp.maximum(arcs.cosine, _LEAST_SINE) - arcs.length) / jnp.where(
        at.curvature == 0, 1, 2 * at.curvature
    )
    growth = jnp.where(jnp.abs(squared_sine) < 0.03, series, exact)
    return Configuration(points, jnp.sum(pull, axis=1), curvature + jnp.sum(pull * growth) / 2)


def translated(by: jax.Array, points: jax.Array, curvature: jax.Array) -> jax.Array:
    """Mobius addition: the isometry that takes the origin to `by`, applied to `points`."""
    inner, first, second = (
        curvature / 4 * jnp.sum(product, axis=-1, keepdims=True)
        for product in (by * points, by**2, points**2)
    )
    # Written as a change to `by`, so that a small step loses nothing to round-off.
    below = 1 - 2 * inner + first * second
    return by + (1 + first) * (points - second * by) / jnp.maximum(below, _LEAST_SINE**2)


def radii(at: Configuration) -> jax.Array:
    """Each point's distance from the origin."""
    lift = Lift.of(at.points, at.curvature)
    return _arc(jnp.sqrt(2 * lift.height), jnp.sqrt(lift.factor), at.curvature)


def at_radii(at: Configuration, lengths: jax.Array) -> Configuration:
    """Each point moved along its ray from the origin, to the given distance."""
    old = radii(at)
    ratios = [x * _tangent_ratio(at.curvature * (x / 2) ** 2) for x in (lengths, old)]
    return at._replace(points=at.points * (ratios[0] / (ratios[1] + TINY))[:, None])


def deepened(at: Configuration, depth: jax.Array) -> Configuration:
    """Each point moved outwards, and its offset lowered by as much.

    Far out in hyperbolic space this changes only the shortest distances, so a fit finds it slowly.
    """
    squares = jnp.sum(at.points**2, axis=1) * jnp.abs(at.curvature) / 4
    root = jnp.sqrt(jnp.abs(at.curvature) + TINY)
    # A step along a point's own ray; it fades towards the centre, where rays have no direction.
    step = jnp.tanh(depth * root / 2)
    factor = (1 + step) / (1 + step * squares)
    return at._replace(
        points=at.points * factor[:, None],
        offsets=at.offsets - 2 * jnp.arctanh(step * jnp.sqrt(squares + TINY)) / root,
    )


def bent(at: Configuration, curvature: jax.Array) -> Configuration:
    """The same distances and directions from the origin, under another curvature."""
    squares = (radii(at) / 2) ** 2
    ratio = _tangent_ratio(curvature * squares) / _tangent_ratio(at.curvature * squares)
    return Configuration(at.points * ratio[:, None], at.offsets, curvature)


def _tangent_ratio(square: jax.Array) -> jax.Array:
    """tan(y) / y from y^2, of either sign."""
    small = jnp.abs(square) < 0.03
    angle = jnp.sqrt(jnp.where(small, 1, jnp.abs(square)))
    series = 1 + square * (1 / 3 + square * (2 / 15 + square * (17 / 315)))
    return jnp.where(small, series, jnp.where(square > 0, jnp.tan(angle), jnp.tanh(angle)) / angle)
