"""Each part of the model against an answer obtained another way."""

import numpy as np
import pytest
import tensorflow as tf
from scipy import linalg, special, stats

import tfp_profiles
from tests.support import build_model_inputs
from tfp_profiles.model.banded import assemble_matrix
from tfp_profiles.model.curves import compute_curves, compute_spline_moments
from tfp_profiles.model.prior import build_residual_precision
from tfp_profiles.saved_model.export import restore_model
from tfp_profiles.saved_model.manifest import get_bundled_model_directory
from tfp_profiles.simulation.machine import Machine
from tfp_profiles.training.losses import compute_negative_elbo


@pytest.fixture(scope="module")
def model():
    return restore_model(get_bundled_model_directory("reff"))


@pytest.fixture(scope="module")
def masked(model):
    """Three frames, of which the last has a pedestal that moves the knots."""
    return model.mask(build_model_inputs(tfp_profiles.simulate(50, 3, Machine(tokamak=True))[[3, 25, 40]]))


@pytest.fixture(scope="module")
def output(model, masked):
    return model.infer(masked)


def to_float64(tensor):
    return np.asarray(tensor, float)


def test_log_density_agrees_with_scipy(model, output):
    theta, residual = to_float64(output.posterior.theta), to_float64(output.posterior.residual)
    components = zip(*map(to_float64, output.prior.mixture[:3]), strict=True)
    expected = special.logsumexp(
        [w + stats.multivariate_normal(m, c).logpdf(theta) for w, m, c in components], axis=0
    )
    precision = assemble_matrix(
        build_residual_precision(output.discretization.knots, output.pseudo_observations.log_variance)
    )
    for frame, quantity in np.ndindex(residual.shape[:2]):
        covariance = stats.Covariance.from_precision(to_float64(precision[frame, quantity]))
        expected[frame] += stats.multivariate_normal(cov=covariance).logpdf(residual[frame, quantity])
    noise, observations = model.compute_noise(output), output.observations
    log_likelihood = stats.t.logpdf(
        *map(to_float64, (observations.value, noise.df, noise.profile, noise.scale))
    )
    expected += (log_likelihood * to_float64(observations.valid)).sum(axis=(1, 2))
    np.testing.assert_allclose(
        model.build_log_density(output)(output.posterior.theta, output.posterior.residual), expected, atol=0.1
    )


def test_block_solve_agrees_with_one_dense_solve_in_float64(output):
    prior_mean, *prior_scales = map(to_float64, output.compute_prior_moments())
    posterior_scales = list(map(to_float64, output.posterior.compute_scales(output.prior.basis)))

    def compute_covariance(shared, independent, frame):
        root = np.hstack([np.vstack(shared[frame]), linalg.block_diag(*independent[frame])])
        return root @ root.T

    for frame in range(3):
        weight = np.sqrt(to_float64(output.pseudo_observations.precision[frame]).ravel())
        rows = linalg.block_diag(*[to_float64(output.discretization.rows[frame])] * 2) * weight[:, None]
        target = to_float64(output.pseudo_observations.target[frame]).ravel() * weight
        prior, mean = compute_covariance(*prior_scales, frame), prior_mean[frame].ravel()
        gain = prior @ rows.T @ np.linalg.inv(rows @ prior @ rows.T + np.eye(len(rows)))
        std = np.sqrt(np.diag(prior - gain @ rows @ prior))
        difference = to_float64(output.coefficients[frame]).ravel() - mean - gain @ (target - rows @ mean)
        assert np.abs(difference / std).max() < 0.05
        np.testing.assert_allclose(
            np.sqrt(np.diag(compute_covariance(*posterior_scales, frame))), std, rtol=0.02
        )


def test_standard_deviations_agree_with_samples_from_the_posterior(model, output):
    position = np.tile(np.linspace(0.05, 0.55, 12, dtype=np.float32), (3, 1))
    design = model.spline.build_design(position, output.discretization.knots)
    actual = compute_curves(
        compute_spline_moments(design, model.link, output.coefficients, output.compute_scale()), model.link
    )
    samples = to_float64(
        output.prior.compute_coefficients(**output.posterior.build_distribution().sample(4000, seed=(1, 2)))
    )
    value, slope = (
        np.einsum("sfqk,fpk->sfqp", samples, design.to_dense(w)) for w in (design.value, design.slope)
    )
    # 4,000 samples give a standard deviation to 1.1%, so 7% is six sigma.
    np.testing.assert_allclose(actual["_std"], np.exp(value).std(axis=0), rtol=0.07)
    np.testing.assert_allclose(actual["_gradient_std"], (np.exp(value) * slope).std(axis=0), rtol=0.07)
    np.testing.assert_allclose(actual["_log_gradient_std"], slope.std(axis=0), rtol=0.07)


def test_gradient_of_the_log_density_agrees_with_finite_differences(model, output):
    log_density, theta = model.build_log_density(output), output.posterior.theta
    step = output.posterior.build_distribution().sample(seed=(0, 1))["theta"] - theta

    def evaluate(distance):
        return log_density(theta + distance * step, output.posterior.residual)

    with tf.GradientTape() as tape:
        tape.watch(distance := tf.ones([3, 1]))
        total = tf.reduce_sum(evaluate(distance))
    np.testing.assert_allclose(
        tape.gradient(total, distance)[:, 0], (evaluate(1.02) - evaluate(0.98)) / 0.04, rtol=0.03
    )


def test_the_joint_distribution_samples_whole_frames_without_the_encoder(model, masked, monkeypatch):
    monkeypatch.setattr(model, "iterations", [])
    joint = model.build_joint_distribution(masked)
    state = joint.sample(50, seed=(3, 4))
    assert state["value"].shape == (50, 3, 2, 140)
    assert np.isfinite(joint.log_prob(state)).all()
    assert np.median(state["value"][..., 60:80]) > 5 * np.median(state["value"][..., :3])


def test_the_sampled_elbo_is_near_the_elbo_at_the_mean(model, output):
    sampled = -np.mean(
        [compute_negative_elbo(model, output, tf.constant([0, seed])) for seed in range(10)], axis=0
    )
    np.testing.assert_allclose(sampled, model.compute_elbo_at_mean(output), atol=15)
