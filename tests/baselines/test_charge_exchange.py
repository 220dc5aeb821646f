import numpy as np
import pytest
from scipy.integrate import cumulative_trapezoid

from baselines.methods import spline
from baselines.problems import Problem
from baselines.transport_simulator import charge_exchange
from tfp_profiles.data.frames import Frames


@pytest.fixture(scope="module", params=["rho_pol", "major_radius"])
def ion_frames(request):
    return Problem.from_frames(charge_exchange.simulate(300, 0, request.param)).frames


def test_true_gradient_integrates_to_the_true_profile(ion_frames):
    truth = ion_frames.truth
    for q in ion_frames.quantities:
        value = getattr(truth, q)
        integral = cumulative_trapezoid(getattr(truth, f"{q}_gradient"), truth.position, initial=0)
        assert (
            np.nanmean(np.abs(integral - value + value[:, :1]) / np.ptp(value, axis=1, keepdims=True)) < 0.02
        )


def test_points_scatter_about_the_truth_by_about_their_errors(ion_frames):
    for q in ion_frames.quantities:
        rows = zip(ion_frames.position, ion_frames.truth.position, getattr(ion_frames.truth, q), strict=True)
        z = (getattr(ion_frames, q) - [np.interp(*row) for row in rows]) / getattr(ion_frames, f"{q}_error")
        assert abs(np.nanmedian(z)) < 0.5
        assert 0.5 < np.nanmedian(np.abs(z)) < 2.5


def test_spline_fits_a_sign_change_across_dead_channels_and_an_outlier():
    x = np.linspace(0.02, 1, 50)
    expected = 1e5 * (0.4 - x**2)
    value = np.random.default_rng(0).normal(expected, 1e3)
    value[8:13], value[30] = 0, 1e30
    frames = Frames(position=x, coordinate="rho_pol", omega_tor=value, omega_tor_error=np.full(50, 1e3))
    fit = spline.fit(frames, x[None], spline.Settings(floor=0.01, smoothing=3e4, edge_factor=1.0))
    np.testing.assert_allclose(fit["omega_tor"][0], expected, atol=2e3)
    np.testing.assert_allclose(fit["omega_tor_gradient"][0, 5:-5], -2e5 * x[5:-5], atol=2e4)
