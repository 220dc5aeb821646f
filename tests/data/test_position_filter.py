import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import tfp_profiles
from tfp_profiles.data.position_filter import mask_position_outliers
from tfp_profiles.simulation.machine import Machine


@given(
    st.integers(5, 200),
    st.lists(st.sampled_from([-999.0, 99.0, 9999.0]), max_size=2),
    st.booleans(),
    st.sampled_from([np, tf.experimental.numpy]),
)
def test_only_sentinel_values_are_masked(channels, sentinels, even, xp):
    position = np.float32([[*np.linspace(0.3, 1.4, channels), *sentinels]])
    kept = mask_position_outliers(xp, position, np.ones(position.shape, bool), even)
    assert np.array(kept)[0].tolist() == [True] * channels + [False] * len(sentinels)


@pytest.mark.parametrize("even", [False, True])
def test_a_few_core_channels_beside_a_dense_edge_system_are_kept(even):
    position = np.array([[*np.linspace(0.05, 0.8, 4), *np.linspace(0.97, 1.0, 40)]])
    assert mask_position_outliers(np, position, np.ones(position.shape, bool), even).all()


def test_a_sentinel_among_few_channels_changes_neither_the_grid_nor_the_fit():
    frames = tfp_profiles.simulate(
        10, 2, Machine(coordinate="major_radius", channel_count=20, empty_fraction=0.0)
    )
    marked, removed = (
        tfp_profiles.fit(frames.replace(position=np.where(np.arange(20) == 7, value, frames.position)))
        for value in (9999.0, np.nan)
    )
    for name in ("position", "te", "extrapolated"):
        np.testing.assert_allclose(marked[name], removed[name], rtol=0.01)
