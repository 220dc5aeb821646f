"""The frame-wise checks in NumPy, on a fit that is given."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfp_profiles.data.status import QualityFlag, Status
from tfp_profiles.model.quality_checks import FittedPoints, check_fit
from tfp_profiles.model.sorted_points import sort_points, sum_windows

POSITION = np.linspace(-1, 1.01, 90)
PROFILE = np.stack([1.05 - POSITION**2, 1.2 - POSITION**4])
SEEDS = st.integers(0, 10**6)


def run_checks(factor=1.0, seed=0, frame_count=1, is_symmetric=False, channels=slice(None), unit=1.0):
    """The points are `factor` times PROFILE, with 4% noise, and the fit is PROFILE."""
    profile = np.broadcast_to(unit * PROFILE, (frame_count, *PROFILE.shape))
    value = factor * profile * np.random.default_rng(seed).normal(1, 0.04, profile.shape)
    arrays = value, 0.04 * profile, profile, np.ones_like(profile), 0.04 * profile
    fitted = FittedPoints(*(array[..., channels].astype(np.float32) for array in arrays))
    position = np.tile(POSITION[channels].astype(np.float32), (frame_count, 1))
    points = sort_points(np, position, fitted.value, fitted.error, fitted.weight > 0, is_symmetric)
    return check_fit(np, fitted, points, ("te", "ne"), is_symmetric)


def scale_density(factor):
    return np.stack([np.ones(90), np.broadcast_to(factor, 90)])


@given(SEEDS, st.integers(1, 40))
def test_window_sums_equal_a_convolution(seed, length):
    array = np.random.default_rng(seed).normal(size=(1, 1, length))
    for level, actual in enumerate(sum_windows(np, array, 3), 1):
        expected = np.convolve(array[0, 0], np.ones(3**level))[3**level // 2 :][:length]
        np.testing.assert_allclose(actual[0, 0], expected, atol=1e-12)


@pytest.mark.parametrize("is_symmetric", [False, True])
def test_noise_sets_no_flag_and_seldom_widens(is_symmetric):
    check = run_checks(frame_count=500, is_symmetric=is_symmetric)
    assert not check.flags.any()
    assert check.misfit_std.any(axis=-1).mean() < 0.05
    assert check.chi_square.mean() == pytest.approx(1, abs=0.03)


@given(SEEDS, st.integers(25, 60))
def test_a_run_is_flagged_and_widened_where_it_is_but_isolated_outliers_are_not(seed, start):
    run, isolated = (np.isin(np.arange(90), start + np.array(offsets)) for offsets in ([0, 1, 2], [0, 6, 12]))
    check = run_checks(scale_density(1 + 0.6 * run), seed)
    assert check.flags.tolist() == [[0, QualityFlag.POOR_FIT]]
    assert check.status.tolist() == [[Status.OK, Status.NOVEL]]
    np.testing.assert_allclose(check.misfit_std[0, 1, run], 0.6, atol=0.3)
    assert not run_checks(scale_density(1 + 0.6 * isolated), seed).flags.any()


@given(SEEDS, st.integers(-6, 20))
def test_the_outcome_is_independent_of_channel_order_and_unit(seed, exponent):
    factor, order = scale_density(1 + 0.3 * POSITION), np.random.default_rng(seed).permutation(90)
    expected = run_checks(factor, seed, is_symmetric=True)
    actual = run_checks(factor, seed, is_symmetric=True, channels=order, unit=10.0**exponent)
    assert actual.flags.tolist() == expected.flags.tolist() == [[0, QualityFlag.SIDES_DISAGREE]]
    np.testing.assert_allclose(actual.misfit_std, expected.misfit_std[..., order], atol=1e-4)


def test_repeats_count_as_one_point():
    np.testing.assert_allclose(run_checks(channels=np.arange(0, 90, 3).repeat(4)).repeat_factor, 2)
    np.testing.assert_allclose(run_checks(is_symmetric=True).repeat_factor, 1)


def test_the_widening_is_half_the_difference_between_the_sides_however_significant_that_is():
    check = run_checks(scale_density(np.where(POSITION < 0, 1.28, 1.0)), is_symmetric=True)
    assert np.median(check.misfit_std[0, 1]) == pytest.approx(0.14, abs=0.03)


def test_two_adjacent_spikes_are_no_cliff():
    check = run_checks(scale_density(1 + 5 * np.isin(np.arange(90), [30, 31])))
    assert not (check.flags & QualityFlag.CHANNELS_BLIND).any()
    assert (check.status <= Status.NOVEL).all()
