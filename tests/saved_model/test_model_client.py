import numpy as np
import pytest

import tfp_profiles
from tfp_profiles.fitting.conversion import CoordinateConversion
from tfp_profiles.fitting.fitter import resolve_fitter


def test_the_signatures_agree_through_the_client():
    client, frames = resolve_fitter("reff").client, tfp_profiles.simulate(50, seed=2)[20:23]
    observations = CoordinateConversion(frames, client.manifest).build_observations(frames)
    grid = np.tile(np.linspace(0.05, 0.5, 10), (3, 1))
    fit, expected = client.fit_frames(observations, grid)
    posterior = client.infer_posterior(observations)
    actual = client.compute_curves(posterior.mean, posterior.scale, posterior.span, grid)
    value = client.evaluate_spline(client.compute_design(posterior.span, grid).value, posterior.mean)

    assert np.max(np.abs([actual.value - expected.value, value - expected.value]) / expected.std) < 0.02
    assert actual.gradient_std == pytest.approx(expected.gradient_std, rel=0.01)
    np.testing.assert_allclose(client.infer_diagnostics(observations).predicted, fit.predicted, rtol=1e-3)
    assert np.nanmedian(fit.predicted / observations.value, axis=(0, 2)) == pytest.approx([1, 1], abs=0.03)
