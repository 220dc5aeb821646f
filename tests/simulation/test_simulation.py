import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfp_profiles.simulation import faults, shots
from tfp_profiles.simulation.machine import Machine, sample_machine


def test_a_seed_decides_the_archive_and_campaigns_hold_whole_shots():
    first, again, other = (shots.simulate(130, seed, shot_length=5) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first.te, again.te)
    assert not np.allclose(first.truth.te, other.truth.te, equal_nan=True)
    np.testing.assert_array_equal(first.campaign, (first.shot - 1) // 12 + 1)


def test_a_faultless_instrument_reports_calibrated_errors():
    machine = Machine(te_gain=0, ne_gain=0, fault_rate=0, mapping_error=0, empty_fraction=0, photons=50_000)
    frames = shots.simulate(200, 0, machine)
    for q in ("te", "ne"):
        error = np.where(frames.usable(q), getattr(frames, f"{q}_error"), np.nan)
        curves = zip(np.abs(frames.position), frames.truth.position, getattr(frames.truth, q), strict=True)
        z = (getattr(frames, q) - [np.interp(*curve) for curve in curves]) / error
        assert 0.9 < np.nanstd(z[np.abs(frames.position) < 0.4]) < 1.15


@given(seed=st.integers(0, 10_000), coordinate=st.sampled_from(["rho_pol", "psi_n", "major_radius"]))
def test_any_machine_has_a_positive_truth_whose_gradient_integrates_to_it(seed, coordinate):
    rng = np.random.default_rng(seed)
    machine = sample_machine(rng, coordinate)
    truth = shots.simulate_shot(machine, faults.ChannelFaults(machine, rng), 7, rng, None, 1500)[3].truth
    for value, gradient in ((truth.te[0], truth.te_gradient[0]), (truth.ne[0], truth.ne_gradient[0])):
        assert (value > 0).all()
        rise = np.cumsum((gradient[1:] + gradient[:-1]) / 2 * np.diff(truth.position[0]))
        np.testing.assert_allclose(value[0] + rise, value[1:], atol=0.01 * value.max())


@pytest.mark.parametrize(("coordinate", "unit"), [("reff", "m"), ("major_radius", "m"), ("rho_tor", "1")])
def test_the_unit_of_position_does_not_depend_on_the_minor_radius(coordinate, unit):
    assert shots.simulate(3, 0, Machine(coordinate=coordinate, minor_radius=1.0)).units["position"] == unit


def test_psi_n_is_the_signed_square_of_rho_pol():
    rho, psi = (shots.simulate(3, 0, Machine(coordinate=name)) for name in ("rho_pol", "psi_n"))
    np.testing.assert_allclose(psi.position, rho.position * np.abs(rho.position))
    np.testing.assert_allclose(
        2 * rho.truth.position[1, 1:] * psi.truth.te_gradient[1, 1:], rho.truth.te_gradient[1, 1:]
    )


def test_a_composite_repeats_each_channel_with_its_gain():
    machine = Machine(
        channel_count=20, pulse_count=3, gaussian_noise=(1e-4, 0), fault_rate=0, empty_fraction=0
    )
    pulses = shots.simulate(1, 0, machine).ne.reshape(3, 20)
    np.testing.assert_allclose(pulses, np.tile(pulses[0], (3, 1)), rtol=1e-3)


def test_blind_channels_read_no_density_within_the_plasma():
    clean, blind = (
        shots.simulate(20, 0, Machine(blind_fraction=fraction, fault_rate=0)) for fraction in (0.0, 1.0)
    )
    is_inside = np.abs(clean.position[10]) < 0.5
    assert (clean.ne[10] > 5 * clean.ne_error[10])[is_inside].all()
    assert (np.abs(blind.ne[10]) < 4 * blind.ne_error[10])[is_inside].sum() > 5
