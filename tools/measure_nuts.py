"""Compares the encoder's posterior with NUTS on the same joint: python -m tools.measure_nuts --model=MODEL."""

import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp
from absl import app, flags

import tfp_profiles
from tfp_profiles.data.frames import concatenate_frames
from tfp_profiles.data.quantities import ELECTRON_QUANTITIES, get_point_fields
from tfp_profiles.model.gaussian import compute_covariance_root
from tfp_profiles.saved_model.export import restore_model
from tfp_profiles.saved_model.manifest import find_model_directory, get_bundled_model_directory

_MODEL = flags.DEFINE_string(
    "model", None, "Trained on the default simulated machine. Default: the bundled one."
)
_SAMPLES = flags.DEFINE_integer("samples", 500, "After 150 steps of adaptation.")


def main(_: list[str]) -> None:
    model = restore_model(
        find_model_directory(_MODEL.value) if _MODEL.value else get_bundled_model_directory("reff")
    )
    frames = concatenate_frames(
        [tfp_profiles.simulate(50, 2000 + index)[5 + 2 * index] for index in range(20)]
    )
    assert frames.truth
    output = model.infer(
        model.mask(
            {name: getattr(frames, name).astype(np.float32) for name in get_point_fields(ELECTRON_QUANTITIES)}
        )
    )
    log_density, posterior = model.build_log_density(output), output.posterior
    theta_root, residual_root = map(
        compute_covariance_root, (posterior.theta_cholesky, posterior.residual_cholesky)
    )

    def unwhiten(shared: tf.Tensor, independent: tf.Tensor) -> dict[str, tf.Tensor]:
        """A linear map from white noise to the encoder's posterior. It only preconditions the chain."""
        step = tf.linalg.matvec(theta_root, shared)
        shift = tf.linalg.matvec(posterior.coupling, step[..., None, :])
        return {
            "theta": posterior.theta + step,
            "residual": posterior.residual + tf.linalg.matvec(residual_root, independent - shift),
        }

    @tf.function(autograph=False)
    def sample_coefficients() -> tf.Tensor:
        kernel = tfp.mcmc.NoUTurnSampler(
            lambda *noise: log_density(**unwhiten(*noise)), 0.2, max_tree_depth=6
        )
        kernel = tfp.mcmc.DualAveragingStepSizeAdaptation(kernel, 120)
        initial = [tf.zeros_like(posterior.theta), tf.zeros_like(posterior.residual)]
        noise = tfp.mcmc.sample_chain(
            _SAMPLES.value, initial, kernel=kernel, num_burnin_steps=150, trace_fn=None, seed=(0, 0)
        )
        return output.prior.compute_coefficients(**unwhiten(*noise))

    design = model.spline.build_design(frames.truth.position.astype(np.float32), output.discretization.knots)
    rows = design.to_dense(design.value).numpy()
    samples = np.einsum("sfqk,fpk->sfqp", sample_coefficients(), rows)
    mean = np.einsum("fqk,fpk->fqp", output.coefficients, rows)
    std = np.linalg.norm(rows[:, None] @ output.compute_scale().numpy(), axis=-1)
    is_inside = frames.truth.rho <= 1
    for index, q in enumerate(ELECTRON_QUANTITIES):
        exact = samples[:, :, index][:, is_inside]
        shift = np.sqrt(
            np.mean(((mean[:, index][is_inside] - np.median(exact, axis=0)) / exact.std(axis=0)) ** 2)
        )
        ratios = np.percentile(std[:, index][is_inside] / exact.std(axis=0), [10, 50, 90]).round(2)
        size = np.median(tfp.mcmc.effective_sample_size(exact))
        print(
            f"{q}: RMS shift {shift:.2f} sigma; width ratio at 10, 50, 90% {ratios}; effective samples {size:.0f}"
        )


if __name__ == "__main__":
    app.run(main)
