import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hindsight_jax.draws import pick, uniform_pairs

pick_each = jax.jit(jax.vmap(pick, (None, 0)))


@pytest.mark.parametrize("size", [1, 4, 40])
@given(seed=st.integers(0, 2**32 - 1))
def test_picks_follow_the_weights_and_skip_zeros(size, seed):
    rng = np.random.default_rng(seed)
    weights = rng.random(size) * (rng.random(size) < 0.5)
    weights[rng.integers(size)] += 0.01
    uniforms = np.append((np.arange(10_000) + 0.5) / 10_000, [0, 1 - 2.0**-24])
    shares = np.bincount(pick_each(weights, uniforms), minlength=size) / len(uniforms)
    np.testing.assert_allclose(shares, weights / weights.sum(), atol=5e-4)
    assert not shares[weights == 0].any()


def test_uniforms_are_unrelated_across_episodes_times_and_streams():
    episodes, times = np.indices((300, 300))
    first, second = uniform_pairs(jnp.array([0, 1], jnp.uint32), episodes, times)
    other, _ = uniform_pairs(jnp.array([0, 2], jnp.uint32), episodes, times)
    series = [first, second, other, np.roll(first, 1, 0), np.roll(first, 1, 1), first.T]
    series = np.reshape(series, (6, -1))
    np.testing.assert_allclose(np.corrcoef(series), np.eye(6), atol=0.015)
    np.testing.assert_allclose(np.histogram(series[:3], 10, (0, 1))[0] / 27_000, 1, atol=0.025)
    assert 0 < series.min() < series.max() < 1
