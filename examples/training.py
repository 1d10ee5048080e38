"""Train a model of distances with optax, against a recovered metric.

The model is a small network on pairs of points, so nothing makes its output a metric. The second
term of the loss is its sup distance to the nearest metric, which `nearest_metric` differentiates.
"""

import jax
import jax.numpy as jnp
import optax

import jax_ordinal as jo

ITEMS, WIDTH, STEPS = 40, 16, 400

sample_key, *weight_keys = jax.random.split(jax.random.key(0), 3)
sample = jo.spaces.sphere(sample_key, ITEMS)
target = jo.recover(sample.distances**3).distances
optimizer = optax.adam(optax.cosine_decay_schedule(0.03, STEPS))


def model(weights):
    features = jnp.tanh(sample.points @ weights["hidden"])
    distances = (features[:, None] - features) ** 2 @ weights["output"] ** 2
    return (distances + distances.T) / 2


def loss(weights, penalty):
    distances = model(weights)
    error = jnp.sqrt(jnp.mean((distances - target) ** 2))
    radius = jo.nearest_metric(distances).radius
    return error + penalty * radius, (error, radius)


@jax.jit
def train(weights, penalty):
    def step(state, _):
        weights, optimizer_state = state
        gradient, scores = jax.grad(loss, has_aux=True)(weights, penalty)
        updates, optimizer_state = optimizer.update(gradient, optimizer_state)
        return (optax.apply_updates(weights, updates), optimizer_state), scores

    return jax.lax.scan(step, (weights, optimizer.init(weights)), length=STEPS)[1]


start = {
    "hidden": jax.random.normal(weight_keys[0], (3, WIDTH)),
    "output": jax.random.normal(weight_keys[1], (WIDTH,)) / WIDTH,
}
for penalty in 0.0, 3.0:
    errors, radii = train(start, penalty)
    print(f"penalty {penalty}: rms error {errors[-1]:.4f}, distance to a metric {radii[-1]:.4f}")
