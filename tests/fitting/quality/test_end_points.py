import numpy as np
import pytest

import tfp_profiles
from tfp_profiles import Frames, Status
from tools.scenarios import BOTH_SIDES, measure_profiles


def test_no_curve_rises_toward_outliers_outside_the_plasma():
    radius = np.append(BOTH_SIDES, [1.2, 1.23])
    scenario = measure_profiles(0, radius, coordinate="major_radius", frame_count=4)
    scenario.frames.ne[[1, 2], -1] = 3e19, 6e19
    result = scenario.fit()
    assert np.all(result["ne"][:, -8:] < 2 * scenario.truth[:, 1, -8:])
    assert np.all(result["status"] <= Status.NOVEL)


def test_with_five_channels_an_end_point_that_persists_is_followed():
    te = np.array([60.0, 14, 10, 11, 13]) * (1 + 0.08 * np.random.default_rng(0).normal(size=(4, 5)))
    frames = Frames(position=np.linspace(0.3, 0.5, 5), coordinate="major_radius", te=te, te_error=0.1 * te)
    result = tfp_profiles.fit(frames)
    assert np.all(result["status"] == Status.OK)
    np.testing.assert_allclose(result["te_predicted"][:, 0], 60, rtol=0.25)
    single = tfp_profiles.fit(frames[0]).isel(frame=0, point=0)
    assert single["status"] > Status.NOVEL or single["te"] + 4 * single["te_std"] > 50


def test_real_fits_do_not_rise_outside_the_plasma(real_data):
    result = tfp_profiles.fit(tfp_profiles.read(real_data / "mast/27873.h5"), grid=(1.45, 1.51, 7))
    ne = result["ne"].values[[55, 82]]
    assert np.all(ne < 1.3 * ne[:, :1]) and np.all(ne < 8e18)


def test_a_real_shot_with_five_channels_is_followed(real_data):
    result = tfp_profiles.fit(tfp_profiles.read(real_data / "vest/thomson_scattering.h5"))
    assert np.all(result["status"][:9] <= Status.NOVEL)
    assert result["te_predicted"][:2, 4].values == pytest.approx(result["te_measured"][:2, 4].values, rel=0.2)
