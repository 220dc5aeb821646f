"""TensorFlow's operations under NumPy's names, for the checks that run both in the graph and in NumPy.

`tf.experimental.numpy` would promote float32 tensors to float64 beside Python numbers, and add casts and
broadcasts to every call.
"""

import types

import tensorflow as tf


def _argsort(array: tf.Tensor, axis: int, stable: bool = False) -> tf.Tensor:
    """Integer arrays must be permutations along the last axis. Inverting one is much faster than sorting it."""
    if array.dtype.is_floating:
        return tf.argsort(array, axis, stable=stable)
    shape = tf.shape(array)
    row_start = tf.reshape(
        tf.range(tf.reduce_prod(shape[:-1])) * shape[-1], tf.concat([shape[:-1], [1]], axis=0)
    )
    return tf.reshape(tf.math.invert_permutation(tf.reshape(array + row_start, [-1])), shape) - row_start


TENSORFLOW = types.SimpleNamespace(
    abs=tf.abs,
    all=tf.reduce_all,
    any=tf.reduce_any,
    argsort=_argsort,
    astype=tf.cast,
    bitwise_or=tf.bitwise.bitwise_or,
    clip=lambda array, low, high: tf.minimum(tf.maximum(array, low), high),
    concat=tf.concat,
    exp=tf.exp,
    float32=tf.float32,
    log=tf.math.log,
    max=tf.reduce_max,
    maximum=tf.maximum,
    minimum=tf.minimum,
    pad=tf.pad,
    sign=tf.sign,
    split=tf.split,
    sqrt=tf.sqrt,
    sum=tf.reduce_sum,
    take_along_axis=lambda array, index, axis: tf.gather(array, index, batch_dims=len(array.shape) + axis),
    unstack=tf.unstack,
    where=tf.where,
    zeros_like=tf.zeros_like,
)
