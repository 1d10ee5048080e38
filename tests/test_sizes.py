"""Sizes share compiled programs, and the programs cannot exhaust the process."""

from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jax_ordinal._jax import sizes
from jax_ordinal._jax.sizes import PER_ITEM, PER_PAIR, bucket, resized, trimmed


@pytest.mark.quick
def test_buckets_are_few_even_and_snug():
    assert len({bucket(n) for n in range(5, 501)}) <= 10
    for n in range(1, 20_000):
        assert bucket(n) % 2 == 0 and bucket(bucket(n)) == bucket(n)
        assert n <= bucket(n) <= max(n + 64, 1.13 * n)


@pytest.mark.quick
def test_resizing_keeps_the_kind_and_precision_of_an_array():
    host = resized(np.full((2, 3), 1 + 1e-12), (3, 2), -1)
    assert host.tolist() == [[1 + 1e-12] * 2] * 2 + [[-1, -1]]
    last = jax.devices()[-1]
    assert resized(jax.device_put(np.ones(3), last), (2,)).devices() == {last}
    assert jax.jit(lambda x: resized(x, (3,), 7))(jnp.ones(2)).tolist() == [1, 1, 7]


@pytest.mark.quick
def test_trimming_follows_the_fields_of_nested_results():
    @dataclass
    class Result:
        pairs: np.ndarray = field(metadata=PER_PAIR)
        points: np.ndarray = field(metadata=PER_ITEM)
        other: object = None

    inner = Result(np.ones((5, 8, 8)), np.ones((5, 8, 8)), np.ones((5, 8)))
    result = trimmed(Result(inner.pairs, None, inner), 3, batch_axes=1)
    assert result.pairs.shape == (5, 3, 3) and result.points is None
    assert (result.other.points.shape, result.other.other.shape) == ((5, 3, 8), (5, 8))


@pytest.mark.quick
def test_programs_are_released_only_when_crowded(monkeypatch):
    released = []
    monkeypatch.setattr(jax, "clear_caches", lambda: released.append(True))
    monkeypatch.setattr(sizes._programs, "other_maps", 0)
    for maps in 1000, 50_000, 50_100:  # the last stands for maps that no release can free
        monkeypatch.setattr(sizes._programs, "maps", lambda maps=maps: maps)
        jax.jit(lambda x: x + 1)(1)
        sizes.release_programs_if_crowded()
        assert len(released) == (maps > 1000)
