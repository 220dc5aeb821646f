"""What an exported model computes. Frame is axis 0 of every input and output, and frames are independent."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from tfp_profiles.data.quantities import Link
from tfp_profiles.data.status import QualityFlag, Status
from tfp_profiles.model import screening
from tfp_profiles.model.array_namespace import TENSORFLOW
from tfp_profiles.model.curves import compute_curves, compute_spline_moments
from tfp_profiles.model.observations import MaskedObservations, zero_nonfinite
from tfp_profiles.model.profile_model import EncoderOutput, ProfileModel
from tfp_profiles.model.quality_checks import (
    FitCheck,
    FittedPoints,
    check_fit,
    combine_quantities,
    project_misfit,
)
from tfp_profiles.model.spline import Design
from tfp_profiles.saved_model import schema
from tfp_profiles.saved_model.manifest import Manifest
from tfp_profiles.saved_model.tensorflow_internals import Tensors, freeze_function

# A GPU or TPU rounds the operands of products unless its process forbids that, which a SavedModel cannot.
_DEVICE = "/CPU:0"
_MEAN_DEVIATION_TO_STD = 1.25


class Signatures:
    def __init__(self, model: ProfileModel, manifest: Manifest) -> None:
        self._model, self._manifest, self._quantities = model, manifest, model.architecture.quantities

    def trace(self) -> dict[str, Callable[..., Tensors]]:
        """Returns the concrete function of each signature."""
        signatures = {}
        # Traced first and once, so that the file holds one copy. The runtime prunes what a call does not fetch.
        specs = self._get_specs("posterior", is_padded=True)
        self._fit_function = freeze_function(self.fit_frames, specs, _DEVICE)
        for name in schema.get_input_axes(self._quantities):
            function = tf.function(_pin_to_cpu(getattr(self, name)), autograph=False)
            signatures[name] = function.get_concrete_function(**self._get_specs(name))
        return signatures

    def serving_default(self, grid: tf.Tensor, **measurements: tf.Tensor) -> Tensors:
        return self._compute_default_outputs(self._fit_with_defaults(measurements), grid)

    def calibrated(self, grid: tf.Tensor, **inputs: tf.Tensor) -> Tensors:
        """`serving_default` for channels with known gains or offsets. NaN excludes a channel."""
        is_log = self._model.architecture.link is Link.LOG
        corrections = tf.stack([inputs.pop(schema.get_correction_name(q)) for q in self._quantities], axis=1)
        gain, offset = (corrections, 0 * corrections) if is_log else (1 + 0 * corrections, corrections)
        for index, q in enumerate(self._quantities):
            inputs[q] = (inputs[q] - offset[:, index]) / gain[:, index]
            inputs[f"{q}_error"] /= gain[:, index]
        fit = self._fit_with_defaults(inputs)
        for index, q in enumerate(self._quantities):
            fit[f"{q}_predicted"] = fit[f"{q}_predicted"] * gain[:, index] + offset[:, index]
        # The smooth part of the biases could not be estimated. It is as large as it is for independent biases.
        bias_std = _estimate_bias_std(tf.math.log(gain) if is_log else offset)
        design = self._build_design(fit["span"], inputs["position"])
        information = design.to_dense(design.value)[:, None] * (bias_std * fit["precision"])[..., None]
        scale = tf.concat([fit["shared_scale"], fit["independent_scale"]], axis=-1)
        response = tf.matmul(tf.matmul(scale, scale, transpose_b=True), information, transpose_b=True)
        return self._compute_default_outputs(fit, grid, response)

    def posterior(self, span: tf.Tensor, **inputs: tf.Tensor) -> Tensors:
        fit = self._fit_function(inputs | {"span": self._pad_span(span)})
        scale = _build_joint_scale(fit.pop("shared_scale"), fit.pop("independent_scale"))
        scale = tf.concat([scale, fit.pop("misfit_scale")], axis=-1)
        return fit | {"scale": scale}

    def profiles(self, mean: tf.Tensor, scale: tf.Tensor, span: tf.Tensor, grid: tf.Tensor) -> Tensors:
        return self._compute_curves(mean, [scale], span, grid)

    def design(self, span: tf.Tensor, grid: tf.Tensor) -> Tensors:
        design = self._build_design(span, grid)
        return {
            "value": design.to_dense(design.value),
            "slope": design.to_dense(design.slope),
            "value_doubt": design.value_extrapolation_std,
            "slope_doubt": design.slope_extrapolation_std,
        }

    def manifest(self, frame: tf.Tensor) -> Tensors:
        """For clients that cannot read the server's files."""
        return {"json": tf.fill(tf.shape(frame), self._manifest.to_json())}

    def fit_frames(self, inputs: Tensors) -> Tensors:
        """Returns the outputs of `posterior`, with `scale` in three parts."""
        model = self._model
        masked = model.mask(inputs)
        output = model.infer(masked, inputs["span"], inputs["smoothing"])
        observations, span = output.observations, output.discretization.knots.span
        noise, novelty = model.compute_noise(output), output.compute_novelty()
        predicted, noise_scale = noise.profile * observations.scale, noise.scale * tf.abs(observations.scale)
        weight = tf.minimum(noise.compute_weight(observations.value), 1.0) * observations.valid
        check = self._check_fit(masked, output, novelty, predicted, weight, noise_scale)
        status, flags = combine_quantities(TENSORFLOW, check.status, check.flags)
        is_fitted = (check.status <= Status.NOVEL.value)[..., None]
        misfit_scale = project_misfit(
            TENSORFLOW, check.misfit_std, observations.valid, tf.stop_gradient(output.discretization.rows)
        )

        factor, offset = model.link.get_affine_map(observations.scale)
        shared_scale, independent_scale = output.posterior.compute_scales(output.prior.basis)
        prior_mean, *prior_scales = output.compute_prior_moments()
        prior_scale = _build_joint_scale(*prior_scales)
        scale_factor = check.repeat_factor[..., None, None]
        if model.architecture.link == Link.IDENTITY:
            scale_factor, prior_scale = scale_factor * factor[..., None], prior_scale * factor[..., None]
        has_prediction = is_fitted & tf.math.is_finite(inputs["position"])[:, None]
        by_suffix = {
            "_predicted": tf.where(has_prediction, predicted, np.nan),
            "_weight": tf.where(is_fitted, weight, 0.0),
            "_status": check.status,
            "_quality_flags": check.flags,
            "_chi_square": tf.where(is_fitted[..., 0], check.chi_square, np.nan),
        }
        return self._split_quantities(by_suffix) | {
            "status": status,
            "quality_flags": flags,
            "span": span,
            "mean": tf.where(is_fitted, factor * output.coefficients + offset, np.nan),
            "shared_scale": scale_factor * shared_scale,
            "independent_scale": scale_factor * independent_scale,
            "misfit_scale": misfit_scale[..., None],
            "prior_mean": factor * prior_mean + offset,
            "prior_scale": prior_scale,
            "theta": output.posterior.theta,
            "theta_std": output.posterior.compute_theta_std(),
            "target": factor * output.pseudo_observations.target + offset,
            "precision": output.pseudo_observations.precision / tf.square(factor),
            "noise_scale": noise_scale,
            "noise_df": noise.df,
            "bound": model.compute_elbo_at_mean(output),
            "novelty": novelty,
        }

    def _check_fit(
        self,
        masked: MaskedObservations,
        output: EncoderOutput,
        novelty: tf.Tensor,
        predicted: tf.Tensor,
        weight: tf.Tensor,
        noise_scale: tf.Tensor,
    ) -> FitCheck:
        """Returns the outcome of the screening, the quality checks and the comparison with the archive."""
        architecture = self._model.architecture
        points = screening.sort_masked_points(masked, architecture)
        arrays = masked.value, masked.error, *map(zero_nonfinite, (predicted, weight, noise_scale))
        check = check_fit(
            TENSORFLOW,
            FittedPoints(*map(tf.stop_gradient, arrays)),
            points,
            self._quantities,
            architecture.is_symmetric,
        )
        is_finite = tf.reduce_all(tf.math.is_finite(output.coefficients), axis=-1)
        status = tf.where(is_finite, check.status, Status.FAILED.value)
        flags = tf.where(is_finite, check.flags, QualityFlag.POOR_FIT.value)
        if (limit := self._manifest.novelty_limit) is not None:
            is_novel = ~(novelty <= limit) | self._model.spline.exceeds_trained_span(
                output.discretization.knots.span
            )
            status = tf.maximum(status, tf.where(is_novel[:, None], Status.NOVEL.value, Status.OK.value))
            flags += tf.where(is_novel[:, None], QualityFlag.UNLIKE_ARCHIVE.value, 0)
        status, flags = screening.apply_screening(
            screening.screen_frames(masked, points, architecture), status, flags
        )
        return check._replace(status=status, flags=flags)

    def _fit_with_defaults(self, measurements: Tensors) -> Tensors:
        frame_count = tf.shape(measurements["position"])[0]
        span = tf.fill([frame_count, self._model.architecture.span_width], np.nan)
        return self._fit_function(measurements | {"span": span, "smoothing": tf.ones([frame_count, 1])})

    def _compute_default_outputs(self, fit: Tensors, grid: tf.Tensor, *further_scales: tf.Tensor) -> Tensors:
        # A quantity's interval needs no correlation with the other quantity, so a narrower scale suffices.
        scales = [fit["shared_scale"], fit["independent_scale"], fit["misfit_scale"], *further_scales]
        outputs = fit | self._compute_curves(fit["mean"], scales, fit["span"], grid)
        return {name: outputs[name] for name in schema.get_output_axes(self._quantities)["serving_default"]}

    def _compute_curves(
        self, mean: tf.Tensor, scales: list[tf.Tensor], span: tf.Tensor, grid: tf.Tensor
    ) -> Tensors:
        is_defined = tf.math.is_finite(mean[..., :1]) & tf.math.is_finite(grid)[:, None]
        # A frame with no fit must not send NaN gradients into a caller's sum over frames.
        moments = compute_spline_moments(
            self._build_design(span, grid), self._model.link, zero_nonfinite(mean), *scales
        )
        curves = compute_curves(moments, self._model.link)
        return self._split_quantities(
            {suffix: tf.where(is_defined, curve, np.nan) for suffix, curve in curves.items()}
        )

    def _build_design(self, span: tf.Tensor, grid: tf.Tensor) -> Design:
        spline = self._model.spline
        return spline.build_design(zero_nonfinite(grid), spline.place_knots(self._pad_span(span)))

    def _pad_span(self, span: tf.Tensor) -> tf.Tensor:
        """A range alone means uniform knots, and a NaN range alone leaves the knots to the model too."""
        width = self._model.architecture.span_width
        if span.shape[1] != width:
            padding = 0 * span[:, :1] + tf.zeros([width])
            span = tf.concat([span, padding], axis=1)[:, :width]
        return tf.ensure_shape(span, [None, width])

    def _get_specs(self, signature: str, is_padded: bool = False) -> dict[str, tf.TensorSpec]:
        architecture = self._model.architecture
        sizes = {"quantity": len(self._quantities), "knot": architecture.knot_count, "one": 1}
        sizes |= {"span": architecture.span_width} if is_padded else {}
        return {
            name: tf.TensorSpec([None, *map(sizes.get, axes)], tf.float32, name)
            for name, axes in schema.get_input_axes(self._quantities)[signature].items()
        }

    def _split_quantities(self, by_suffix: Tensors) -> Tensors:
        return {
            q + suffix: part
            for suffix, array in by_suffix.items()
            for q, part in zip(
                self._quantities, tf.unstack(array, len(self._quantities), axis=1), strict=True
            )
        }


def _pin_to_cpu(signature: Callable[..., Tensors]) -> Callable[..., Tensors]:
    def run_on_cpu(**inputs: tf.Tensor) -> Tensors:
        with tf.device(_DEVICE):
            return signature(**inputs)

    return run_on_cpu


def _estimate_bias_std(bias: tf.Tensor) -> tf.Tensor:
    """Returns the [frame, quantity, 1] spread of the finite biases, with little weight on the faulty channels."""
    weight, bias = tf.cast(tf.math.is_finite(bias), tf.float32), zero_nonfinite(bias)

    def compute_mean(array: tf.Tensor) -> tf.Tensor:
        return tf.math.divide_no_nan(
            *(tf.reduce_sum(a, axis=-1, keepdims=True) for a in (weight * array, weight))
        )

    deviation = tf.abs(bias - compute_mean(bias))
    return _MEAN_DEVIATION_TO_STD * compute_mean(tf.minimum(deviation, 3 * compute_mean(deviation)))


def _build_joint_scale(shared: tf.Tensor, independent: tf.Tensor) -> tf.Tensor:
    """Returns one [frame, quantity, knot, noise] square root of the covariance of all quantities together."""
    masks = np.eye(shared.shape[1], dtype=np.float32)[..., None, None]
    return tf.concat([shared, *(independent * mask for mask in masks)], axis=-1)
