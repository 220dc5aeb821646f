"""The networks and the ELBO of the paper's own model (Eq. 9 to 11, 17, 20 and 21)."""

from collections.abc import Mapping

import numpy as np
import tensorflow as tf
import tf_keras
from scipy import ndimage
from scipy.interpolate import CubicSpline
from tensorflow_probability import distributions as tfd

from baselines.methods import framewise
from tfp_profiles.data.frames import Frames
from tfp_profiles.data.quantities import ELECTRON_QUANTITIES

_NODES = np.linspace(0, 1, 128, dtype=np.float32)
"""The basis network is evaluated here, and interpolated to the points."""
_FOURIER_FEATURES = np.cos(np.pi * np.outer(_NODES, np.arange(1, 25))).astype(np.float32) / np.arange(
    1, 25, dtype="f"
)


def encode_frames(frames: Frames, max_position: float) -> dict[str, np.ndarray]:
    """[frame, channel, quantity] points over their [frame, 1, quantity] `value_scale`, and the encoder's input."""
    value, error = (
        np.stack([getattr(frames, q + end) for q in ELECTRON_QUANTITIES], -1) for end in ("", "_error")
    )
    mask = np.stack([frames.usable(q) for q in ELECTRON_QUANTITIES], -1)
    value, error = np.where(mask, value, 0), np.where(mask, error, np.inf)
    error = np.where(np.isnan(error), framewise.DEFAULT_RELATIVE_ERROR * np.abs(value), error)
    value_scale = np.maximum(np.quantile(value, 0.8, axis=1, keepdims=True), 1e-6)
    value, error = value / value_scale, np.clip(error / value_scale, 1e-4, 1e2)
    x = np.clip(np.nan_to_num(np.abs(frames.position)) / max_position, 0, 1)

    # Interpolating gaps and clipping outliers here saves the dense layer from learning it per channel.
    interpolated = np.empty_like(value)
    for i, j in np.ndindex(len(value), len(ELECTRON_QUANTITIES)):
        valid = np.flatnonzero(mask[i, :, j])
        interpolated[i, :, j] = (
            np.interp(range(frames.channel_count), valid, value[i, valid, j]) if valid.size else 0
        )
    median = ndimage.median_filter(interpolated, (1, 5, 1), mode="nearest")
    clipped = np.clip(interpolated, 0.85 * median - 0.02, 1.15 * median + 0.02)
    features = np.concatenate([np.arcsinh(clipped / 0.1).reshape(len(x), -1), x[:, ::10]], axis=1)
    arrays = {
        "value": value,
        "error": error,
        "mask": mask,
        "value_scale": value_scale,
        "x": x,
        "features": features,
    }
    return {name: array.astype(np.float32) for name, array in arrays.items()}


class Model(tf.Module):
    """Its last two coefficients are the biases of Te and ne."""

    def __init__(self, archive: Frames, basis_count: int, width: int) -> None:
        super().__init__()
        self.max_position = float(np.nanmax(np.abs(archive.position)))
        features = encode_frames(archive[:: max(len(archive) // 3000, 1)], self.max_position)["features"]
        # Partial whitening: the largest principal components would otherwise dominate the gradient.
        self._center = features.mean(axis=0)
        variances, axes = np.linalg.eigh(np.cov(features.T))
        self._whiten = (axes / np.sqrt(variances + 0.3)).astype(np.float32)
        self._encoder = _build_network(features.shape[1:], [width, width], 2 * (basis_count + 2))
        self._shortcut = _build_network(features.shape[1:], [], basis_count + 2)
        self._basis = _build_network(_FOURIER_FEATURES.shape[1:], [64, 64], 2 * (basis_count + 1))
        self._noise = _build_network((None, 5), [12], 4)
        self._prior_mean = tf.Variable(tf.zeros(basis_count + 2))

    def compute_loss(self, data: Mapping[str, tf.Tensor], noise: tf.Tensor) -> tf.Tensor:
        """The negative ELBO per channel, from one standard normal [frame, coefficient] `noise`."""
        posterior = self._infer_posterior(data["features"])
        offset, basis = self._evaluate_basis()
        at_nodes = offset + tf.einsum("nqb,fb->fnq", basis, posterior.loc + posterior.scale * noise)
        node_position = data["x"] * (len(_NODES) - 1.001)
        left, fraction = tf.cast(node_position, tf.int32), tf.math.floormod(node_position, 1)[..., None]
        below, above = (tf.gather(at_nodes, node, batch_dims=1) for node in (left, left + 1))
        log_f = tf.clip_by_value(below + fraction * (above - below), -12, 5)
        inputs = tf.concat(
            [log_f / 2, tf.math.log(data["error"]) / 2 + 1.5, 2 * data["x"][..., None] - 1], -1
        )
        log_scale, log_dof = tf.split(self._noise(inputs), 2, axis=-1)
        scale = tf.exp(log_scale) * tf.sqrt(data["error"] ** 2 + 1e-3 * tf.exp(2 * log_f))
        dof = 0.5 + 4 * tf.exp(2.5 * tf.tanh(log_dof))
        fit = tf.reduce_sum(data["mask"] * tfd.StudentT(dof, tf.exp(log_f), scale).log_prob(data["value"]))
        kl_divergence = tf.reduce_sum(tfd.kl_divergence(posterior, tfd.Normal(self._prior_mean, 1.0)))
        return (kl_divergence - fit) / tf.cast(tf.size(data["x"]), tf.float32)

    def predict_curves(self, frames: Frames, grid: np.ndarray) -> dict[str, np.ndarray]:
        data = encode_frames(frames, self.max_position)
        posterior = self._infer_posterior(data["features"])
        mean, variance = posterior.loc.numpy(), posterior.scale.numpy() ** 2
        offset, basis = (
            CubicSpline(_NODES * self.max_position, part.numpy()) for part in self._evaluate_basis()
        )
        at = np.minimum(np.abs(grid), self.max_position)
        levels, slopes = basis(at), basis(at, 1)
        level, slope = (
            offset(at, n) + np.einsum("fpqb,fb->fpq", b, mean) for n, b in enumerate([levels, slopes])
        )
        pairs = ((levels, levels), (levels, slopes), (slopes, slopes))
        moments = tuple(np.einsum("fpqb,fb->fpq", u * v, variance) for u, v in pairs)
        curve = framewise.convert_log_curve(level + np.log(data["value_scale"]), slope, moments)
        curve["_gradient"] *= np.sign(grid)[..., None]
        return {
            q + end: array[..., j] for end, array in curve.items() for j, q in enumerate(ELECTRON_QUANTITIES)
        }

    def _infer_posterior(self, features: tf.Tensor) -> tfd.Normal:
        whitened = tf.matmul(features - self._center, self._whiten)
        mean, log_scale = tf.split(self._encoder(whitened), 2, axis=-1)
        return tfd.Normal(mean + self._shortcut(whitened), tf.exp(log_scale - 2.5))

    def _evaluate_basis(self) -> tuple[tf.Tensor, tf.Tensor]:
        """The [node, quantity] mean of log f, and the [node, quantity, coefficient] basis."""
        learned = tf.reshape(self._basis(_FOURIER_FEATURES), [len(_NODES), 2, -1])
        biases = tf.broadcast_to(0.2 * tf.eye(2), [len(_NODES), 2, 2])
        return 5 * learned[..., 0] - 3 * _NODES[:, None] ** 3, tf.concat([learned[..., 1:], biases], axis=-1)


def _build_network(inputs: tuple[int | None, ...], hidden: list[int], outputs: int) -> tf_keras.Sequential:
    initializer = tf_keras.initializers.VarianceScaling(0.05, seed=outputs)
    layers = [tf_keras.layers.Dense(width, "swish") for width in hidden]
    last = tf_keras.layers.Dense(outputs, kernel_initializer=initializer)
    network = tf_keras.Sequential([*layers, last])
    network.build([None, *inputs])
    return network
