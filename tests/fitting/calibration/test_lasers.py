import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tfp_profiles.fitting.calibration.lasers import estimate_laser_gains


@given(st.integers(0, 10**6), st.integers(2, 8))
def test_only_a_cycle_that_te_does_not_share_gives_laser_gains(seed, laser_count):
    rng = np.random.default_rng(seed)
    cycle = np.resize(rng.permutation(np.linspace(-0.04, 0.04, laser_count)), 160)
    profile = np.exp(0.02 * rng.normal(size=(160, 2, 20)) + np.sin(np.arange(160) / 30)[:, None, None])

    def estimate_log_gains(te_amplitude, ne_amplitude):
        factor = np.exp(np.outer(cycle, [te_amplitude, ne_amplitude]))[..., None]
        return estimate_laser_gains(profile * factor, np.ones_like(profile)).log_gain

    np.testing.assert_allclose(estimate_log_gains(0, 1), cycle, atol=0.007)
    assert not estimate_log_gains(0, 0).any()
    assert not estimate_log_gains(1, 1).any()
