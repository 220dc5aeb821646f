"""The learned basis functions (Eq. 9), as coefficients on the uniform knots."""

import numpy as np
import tensorflow as tf
import tf_keras

from tfp_profiles.model.architecture import Architecture
from tfp_profiles.model.layers import get_layer_variables

# Makes a step of the optimizer small beside a basis function.
_OUTPUT_GAIN = 0.1


class Basis(tf.Module):
    """A network from position to the mean profile and to each basis function of each quantity."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        knot_count, self._quantity_count = architecture.knot_count, len(architecture.quantities)
        self._position = np.arange(knot_count, dtype=np.float32)[:, None] / knot_count
        # The hidden units start as Gaussians of three widths, so that broad and sharp changes are both easy.
        strides = (1, 3, 8)
        centers = np.concatenate([self._position[::stride, 0] for stride in strides])
        widths = np.concatenate([np.full(len(self._position[::s]), s / knot_count) for s in strides])
        column_count = architecture.basis_count + 1
        self.hidden = tf_keras.layers.Dense(len(centers), activation=lambda x: tf.exp(-(x**2)))
        self.output = tf_keras.layers.Dense(
            self._quantity_count * column_count, use_bias=False, kernel_initializer="zeros"
        )
        self.output(self.hidden(self._position))
        self.hidden.set_weights([1 / widths[None], -centers / widths])
        self.column_scales = tf.Variable(np.ones(column_count, np.float32), trainable=False)

    def __call__(self) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns the mean [quantity, knot] and the functions [quantity, knot, latent].

        The first functions are constants, one for each quantity: its amplitude.
        """
        knot_count = len(self._position)
        columns = tf.reshape(self.output(self.hidden(self._position)), [knot_count, self._quantity_count, -1])
        columns = tf.transpose(columns, [1, 0, 2]) * (_OUTPUT_GAIN * self.column_scales)
        amplitudes = np.repeat(np.eye(self._quantity_count, dtype=np.float32)[:, None], knot_count, axis=1)
        return columns[..., 0], tf.concat([amplitudes, columns[..., 1:]], axis=-1)

    def get_variables(self) -> dict[str, tf.Variable]:
        return {"column_scales": self.column_scales} | get_layer_variables(
            hidden=self.hidden, output=self.output
        )

    def assign_initial_weights(self, mean: np.ndarray, functions: np.ndarray) -> None:
        """Sets the output layer to give this [quantity, knot] mean and [quantity, knot, basis] functions."""
        columns = np.concatenate([mean[..., None], functions], axis=-1)
        scales = np.median(np.abs(columns), axis=(0, 1)) + 1e-4
        targets = np.moveaxis(columns / (_OUTPUT_GAIN * scales), 1, 0).reshape(len(self._position), -1)
        self.output.set_weights(
            [np.linalg.lstsq(self.hidden(self._position).numpy(), targets, rcond=None)[0]]
        )
        self.column_scales.assign(scales.astype(np.float32))
