import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tfp_profiles.data.quantities import ION_QUANTITIES
from tfp_profiles.simulation.charge_exchange import simulate_ion_shot


@given(
    seed=st.integers(0, 10_000),
    quantity=st.sampled_from(ION_QUANTITIES),
    coordinate=st.sampled_from(["rho_pol", "major_radius"]),
)
def test_the_true_gradient_integrates_to_the_true_profile(seed, quantity, coordinate):
    truth = simulate_ion_shot(
        quantity, coordinate, 3, np.random.default_rng(seed), truth_point_count=1500
    ).truth
    value, gradient = getattr(truth, quantity)[1], getattr(truth, f"{quantity}_gradient")[1]
    rise = np.cumsum((gradient[1:] + gradient[:-1]) / 2 * np.diff(truth.position[1]))
    np.testing.assert_allclose(value[0] + rise, value[1:], atol=0.01 * np.abs(value).max())
    assert quantity in ("vtor", "omega_tor") or (value > 0).all()


def test_there_is_no_measurement_between_beam_blips():
    frames = simulate_ion_shot("ti", "rho_pol", 10, np.random.default_rng(0), beam_duty_cycle=0.4)
    np.testing.assert_array_equal(np.flatnonzero(np.isfinite(frames.ti).any(axis=1)), [0, 1, 5, 6])
