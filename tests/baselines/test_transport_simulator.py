import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special

from baselines.transport_simulator import devices, transport
from baselines.transport_simulator import shots as transport_shots
from tfp_profiles.errors import ProfileError


@settings(max_examples=15, deadline=None, derandomize=True)
@given(
    st.integers(0, 10_000),
    st.sampled_from(transport_shots.COORDINATES),
    st.sampled_from(list(devices.KINDS)),
)
def test_true_gradient_integrates_to_the_true_profile(seed, coordinate, kind):
    truth = transport_shots.simulate(20, seed, coordinate, kind)[1:].truth
    for value, gradient in ((truth.te, truth.te_gradient), (truth.ne, truth.ne_gradient)):
        increments = np.diff(truth.position) * (gradient[:, 1:] + gradient[:, :-1]) / 2
        residual = np.cumsum(increments, axis=1) - (value[:, 1:] - value[:, :1])
        assert (value > 0).all()
        assert np.mean(np.abs(residual) / value.max(axis=1, keepdims=True)) < 0.03


@pytest.mark.parametrize("coordinate", transport_shots.COORDINATES)
def test_points_scatter_about_the_truth_by_about_their_errors(coordinate):
    frames = transport_shots.simulate(500, 0, coordinate)
    for q in ("te", "ne"):
        rows = zip(frames.position, frames.truth.position, getattr(frames.truth, q), strict=True)
        z_scores = (getattr(frames, q) - [np.interp(*row) for row in rows]) / getattr(frames, f"{q}_error")
        z_scores = z_scores[np.isfinite(z_scores)]
        assert abs(np.median(z_scores)) < 0.3
        # 0.67 for calibrated errors; those of five campaigns are biased by about 12% on average.
        assert 0.4 < np.median(np.abs(z_scores)) < 1.4
        assert 0.005 < np.mean(np.abs(z_scores) > 5) < 0.1


def test_transport_step_matches_the_bessel_solution():
    wavenumber = special.jn_zeros(1, 1)[0] / 1.4
    mode, inner = special.j0(wavenumber * transport.RHO), np.ones(len(transport.RHO) - 1)
    solved = transport._solve_implicit_step(mode, np.full_like(mode, 2.0), 0.3 * inner, 0 * inner)
    np.testing.assert_allclose(solved, mode / (2 + 0.3 * wavenumber**2), atol=1e-4)


def test_seed_determines_the_frames():
    first, repeated, other = (transport_shots.simulate(30, seed, kind="stellarator") for seed in (1, 1, 2))
    assert len(first) == 30
    np.testing.assert_array_equal(first.te, repeated.te)
    assert first.truth.te[1, 0] != other.truth.te[1, 0]


@pytest.mark.parametrize("arguments", [{"frame_count": 0}, {"coordinate": "height"}, {"kind": "mirror"}])
def test_bad_arguments_are_named(arguments):
    with pytest.raises(ProfileError, match=str(*arguments.values())):
        transport_shots.simulate(**{"frame_count": 5, **arguments})
