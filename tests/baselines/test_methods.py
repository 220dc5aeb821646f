import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, special

from baselines import campaigns
from baselines.methods import bsplines, huber, least_squares, registry, residual, spline, student_gp
from baselines.problems import Problem
from tfp_profiles.data.frames import Frames

GRID = np.linspace(0.05, 0.95, 91)[None]
ROBUST = ["huber", "spline", "student_gp", "residual", "vgp", "gibbs"]


def evaluate_profile(x):
    return 0.1 + 2 * np.exp(-((x / 0.6) ** 2))


def measure_frames(frame_count=1, noise=0.02, channel_count=60, coordinate="rho_tor"):
    x = np.linspace(0.01, 1, channel_count)
    te, ne = evaluate_profile(x) * (
        1 + noise * np.random.default_rng(0).normal(size=(2, frame_count, channel_count))
    )
    error = noise * evaluate_profile(x)
    return Frames(position=x, coordinate=coordinate, te=te, te_error=error, ne=ne, ne_error=error)


def import_method(name):
    method = registry.METHODS[name]
    if skip_reason := method.get_skip_reason("first"):
        pytest.skip(skip_reason)
    return method.module


@pytest.mark.parametrize("name", ["least_squares", *ROBUST])
def test_recovers_a_profile_and_its_gradient(name):
    fit = import_method(name).fit(measure_frames(), GRID)
    np.testing.assert_allclose(fit["te"], evaluate_profile(GRID), atol=0.07)
    np.testing.assert_allclose(fit["ne_gradient"][0, 1:-1], np.gradient(fit["ne"][0], 0.01)[1:-1], atol=0.03)


@pytest.mark.parametrize("name", ROBUST)
def test_ignores_outliers_and_missing_points(name):
    frames = measure_frames()
    frames.te[0, [10, 31]] *= 5
    frames.te[0, [20, 40]] = np.nan, -0.1
    np.testing.assert_allclose(import_method(name).fit(frames, GRID)["te"], evaluate_profile(GRID), atol=0.08)


@pytest.mark.parametrize("name", registry.GROUPS["fast"])
@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.floats(-3, 20), st.floats(0.1, 10), st.permutations(range(60)))
def test_units_and_channel_order_do_not_matter(name, decades, stretch, order):
    frames, factor = measure_frames(coordinate="major_radius"), 10**decades
    changes = {k: factor * getattr(frames, k)[:, order] for k in ("te", "te_error", "ne", "ne_error")}
    changed = frames.replace(position=3 + stretch * frames.position[:, order], **changes)
    expected, actual = (
        import_method(name).fit(frames, GRID),
        import_method(name).fit(changed, 3 + stretch * GRID),
    )
    np.testing.assert_allclose(actual["te"] / factor, expected["te"], rtol=1e-4)
    np.testing.assert_allclose(actual["te_gradient"] * stretch / factor, expected["te_gradient"], atol=1e-3)


def test_psi_n_is_fitted_in_its_square_root():
    frames = measure_frames()
    on_rho = spline.fit(frames, GRID)
    on_psi = spline.fit(frames.replace(position=frames.position**2, coordinate="psi_n"), GRID**2)
    np.testing.assert_allclose(on_psi["te_gradient"] * 2 * GRID, on_rho["te_gradient"], atol=1e-6)


def test_too_few_points_give_nan_for_that_quantity_only():
    frames = measure_frames()
    frames.te[0, 3:] = np.nan
    fit = residual.fit(frames, GRID)
    assert np.isnan(fit["te"]).all()
    assert np.isfinite(fit["ne"]).all()


def test_huber_finds_the_minimum_that_scipy_finds():
    frames, method_settings = measure_frames(noise=0.1), huber.Settings(basis_count=6, width=1.0)
    size = np.sort(frames.te[0])[48]
    design, _ = least_squares.evaluate_basis(frames.position[0], method_settings, True)

    def compute_loss(c):
        return (
            special.huber(method_settings.delta, design @ c - frames.te[0] / size).sum()
            + method_settings.ridge * c @ c / 2
        )

    expected = size * design @ optimize.minimize(compute_loss, np.zeros(6), tol=1e-10).x
    np.testing.assert_allclose(
        huber.fit(frames, frames.position, method_settings)["te"][0], expected, atol=3e-3
    )


@pytest.mark.parametrize("even", [False, True])
def test_spline_stds_match_the_spread_of_samples(even):
    rng, x = np.random.default_rng(0), GRID[0, ::10]
    mean, root = -np.linspace(0, 2, 8), 0.003 * rng.normal(size=(8, 8))
    curve = bsplines.evaluate_curve(x, mean, even, root @ root.T)
    samples = [bsplines.evaluate_curve(x, mean + root @ rng.normal(size=8), even) for _ in range(1500)]
    for end in ("", "_gradient"):
        # Five standard errors of a standard deviation from 1,500 samples.
        np.testing.assert_allclose(np.std([s[end] for s in samples], axis=0), curve[f"{end}_std"], rtol=0.09)


@pytest.mark.parametrize("method", [student_gp, residual])
def test_stds_are_calibrated(method):
    fit = method.fit(measure_frames(40), np.tile(GRID, (40, 1)), method.Settings(floor=0.005, dof=50.0))
    assert 0.5 < np.sqrt(np.mean(((fit["te"] - evaluate_profile(GRID)) / fit["te_std"]) ** 2)) < 1.3


def test_residual_follows_a_step_better_than_an_evenly_smooth_spline():
    frames = measure_frames(10, channel_count=120)

    def evaluate_step(x):
        return 1.5 - np.tanh((x - 0.4) / 0.02)

    names = ("te", "te_error", "ne", "ne_error")
    frames = frames.replace(**{k: getattr(frames, k) * evaluate_step(frames.position) for k in names})

    def compute_error(method, method_settings):
        return np.std(
            method.fit(frames, np.tile(GRID, (10, 1)), method_settings)["te"]
            - evaluate_profile(GRID) * evaluate_step(GRID)
        )

    even = [
        spline.Settings(floor=0.01, knot_count=80, smoothing=s, edge_factor=1.0) for s in (3, 30, 300, 3000)
    ]
    assert compute_error(residual, residual.Settings(floor=0.01, knot_count=80)) < min(
        compute_error(spline, s) for s in even
    )


def test_dense_model_learns():
    dense, problem = import_method("dense"), Problem.from_frames(campaigns.simulate_training_frames(300))
    fit = dense.fit(
        problem.frames, problem.grid, dense.Settings(basis_count=8, width=16, step_count=400, frame_count=300)
    )
    # The initial weights score 9.7.
    assert problem.compute_score(fit, "te_profile") < 6
    assert np.median(fit["ne_gradient_std"]) > 0
