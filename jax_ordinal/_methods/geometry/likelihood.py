"""What the fit asks of its data. An order and comparisons each answer in their own way."""

from typing import Any, NamedTuple, Protocol, Self

import jax
import jax.numpy as jnp

# The share of the data that a replicate of the fit does not see.
WITHHELD = 0.2


class Weighing(NamedTuple):
    """What the data say of each pair, at the present distances."""

    information: jax.Array  # (n, n): Fisher's, about the distance
    terms: Any  # whatever else `misfit` needs


class Scores(NamedTuple):
    """How well some distances explain the data, allowing for their degrees of freedom."""

    score: jax.Array  # minus the log likelihood of an unseen observation
    progress: jax.Array  # the same with ties taken as exact values, which shows finer gains
    noise: jax.Array  # roughly, the share of comparisons that come out wrong

    def coarse(self) -> jax.Array:
        """Whether ties hide more than the noise does."""
        return self.score > self.progress + 0.3


class Likelihood(Protocol):
    """Data, with the nuisance parameters (a "tuning") that connect them to distances of mean 1."""

    @property
    def count(self) -> jax.Array:
        """The number of observations."""

    @property
    def patience(self) -> int | jax.Array:
        """A factor on the steps of a round. Local data let the whole bend, which shows slowly."""

    @property
    def local(self) -> bool | jax.Array:
        """Whether only neighbours are compared, so that a sheet can curl up at little cost."""

    @property
    def shrinks_curvature(self) -> bool | jax.Array:
        """Whether the prior on the axes also pulls a hyperbolic space towards flat."""

    @property
    def extras(self) -> int:
        """How many nuisance parameters move together with the items."""

    def degree(self) -> jax.Array:
        """The number of each item's pairs that the data speak of."""

    def untuned(self) -> Any:
        """A tuning to start from."""

    def retune(
        self, distances: jax.Array, freedom: jax.Array, variance: jax.Array, last: Any
    ) -> tuple[Any, Scores, Weighing]:
        """Fit the tuning, given each item's degrees of freedom and the variance of its position."""

    def misfit(
        self, weighing: Weighing, distances: jax.Array, extra: jax.Array
    ) -> tuple[jax.Array, jax.Array, jax.Array]:
        """The loss of one round, and its gradients in each pair's distance and in `extra`.

        `extra` changes the tuning, in units of about one standard error.
        """

    def unexplained(self, tuning: Any, distances: jax.Array) -> jax.Array:
        """Residuals scaled so that, as pure noise, their eigenvalues would lie within 1 of zero.

        A positive one says that its pair should be farther.
        """

    def training_part(self, withhold: jax.Array) -> Self:
        """The data, without a fixed fifth of them if `withhold`."""

    def agreement(self, distances: jax.Array) -> jax.Array:
        """The share of comparisons within that fifth that `distances` get right."""


def edge_scaled(residuals: jax.Array, degree: jax.Array) -> jax.Array:
    """Clip standardised residuals, and scale them by the edge of Wigner's semicircle."""
    residuals = jnp.clip(residuals, -3, 3)
    scale = (jnp.maximum(jnp.sum(residuals**2, axis=1), degree) + 1) ** -0.25
    return residuals * (scale[:, None] * scale) / 2
