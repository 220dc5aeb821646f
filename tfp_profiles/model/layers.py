"""Products over the last axis. TensorFlow fuses these with their bias and activation only for matrices."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf
import tf_keras


def apply_to_last_axis(layer: Callable[[tf.Tensor], tf.Tensor], array: tf.Tensor) -> tf.Tensor:
    """Applies a function of [row, feature] to [..., feature]."""
    result = layer(tf.reshape(array, [-1, array.shape[-1]]))
    leading_shape = [-1 if size is None else size for size in array.shape[:-1]]
    if leading_shape.count(-1) > 1:
        reshaped = tf.reshape(result, tf.concat([tf.shape(array)[:-1], [result.shape[-1]]], 0))
        reshaped.set_shape([*array.shape[:-1], result.shape[-1]])
        return reshaped
    return tf.reshape(result, [*leading_shape, result.shape[-1]])


def multiply_last_axis(array: tf.Tensor, matrix: tf.Tensor | np.ndarray) -> tf.Tensor:
    return apply_to_last_axis(lambda rows: tf.matmul(rows, matrix), array)


def get_layer_variables(**layers: tf_keras.layers.Layer) -> dict[str, tf.Variable]:
    """Returns the variables of dense or convolution `layers` under `NAME/kernel` and `NAME/bias`."""
    return {
        f"{name}/{part}": getattr(layer, part)
        for name, layer in layers.items()
        for part in ("kernel", "bias")
        if getattr(layer, part) is not None
    }
