import numpy as np
import pytest

from tfp_profiles.data.quantities import Link
from tfp_profiles.fitting.temporal.points import CalibratedPoints
from tfp_profiles.fitting.temporal.pooling import average_in_bins, get_phase_mask


def test_phase_runs_from_one_event_to_the_next():
    time = np.array([0.9, 1.1, 1.9, 2.5, 5.5, 6.9])
    assert get_phase_mask(time, np.array([6.0, 1.0, 2.0]), (0.8, 1.0)).tolist() == [0, 0, 1, 0, 1, 0]


@pytest.mark.parametrize("link", list(Link))
def test_bins_average_each_channel_without_its_outliers(link):
    rng, profile = np.random.default_rng(0), np.tile(np.linspace(1, 3, 30), (50, 1, 1))
    value, noise = rng.normal(profile, 0.02), np.full(profile.shape, 0.02)
    value[::10] *= 3
    position = np.tile(np.linspace(0, 1, 30), (50, 1))
    points = CalibratedPoints(position, value, noise, noise, noise * 50, noise * 0, np.zeros((50, 30, 1)))
    bins = average_in_bins(points, profile, link)
    is_filled = np.isfinite(bins.value[0, 0])
    np.testing.assert_allclose(bins.position[0, is_filled], position[0], atol=1e-12)
    np.testing.assert_allclose(bins.value[0, 0, is_filled], profile[0, 0], atol=0.012)
    np.testing.assert_allclose(bins.error[0, 0, is_filled], 0.02 / np.sqrt(45), rtol=0.1)


def test_interval_of_a_pooled_profile_includes_the_plasmas_variation(fitter, create_shot):
    amplitude = np.random.default_rng(0).lognormal(0, 0.2, (16, 1))
    result = fitter.fit(create_shot(16, te=amplitude), pool=(0, 1), grid=[0.4])
    expected = np.log(amplitude).std(ddof=1) / 4
    assert (result["te_std"] / result["te"]).item() == pytest.approx(expected, rel=0.15)
    assert (result["ne_std"] / result["ne"]).item() < 0.4 * expected
