"""Sums over rows that have four adjacent nonzero weights, at a cost that does not grow with the knots.

A banded matrix is held as blocks [frame, knot, quantity * 16]: block i is the 4 x 4 matrix that adds to rows
and columns i - 1 to i + 2. Products with 0/1 matrices replace broadcasting, which is slow on a CPU.
"""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from tfp_profiles.model.layers import multiply_last_axis

_ROW_WIDTH = 4
_BLOCK_SIZE = _ROW_WIDTH**2
_OFFSETS = np.arange(-1, _ROW_WIDTH - 1, dtype=np.int32)


def expand_rows(weights: tf.Tensor, interval: tf.Tensor, knot_count: int) -> tf.Tensor:
    """Returns [frame, point, 4] weights as [frame, point, knot]. Coefficient -1 is the mirror image of 1."""
    frame_count, point_count = tf.shape(weights)[0], tf.shape(weights)[1]
    row_start = tf.reshape(tf.range(frame_count * point_count), [frame_count, point_count]) * knot_count
    cell = tf.stack([row_start + tf.abs(interval + offset) for offset in _OFFSETS], axis=-1)
    flat = tf.math.unsorted_segment_sum(weights, cell, frame_count * point_count * knot_count)
    rows = tf.reshape(flat, [frame_count, point_count, knot_count])
    rows.set_shape([*weights.shape[:2], knot_count])
    return rows


def compute_outer_products(left: tf.Tensor, right: tf.Tensor, quantity_count: int) -> tf.Tensor:
    """Returns the outer product of two [frame, row, 4] arrays for each quantity: [frame, row, quantity * 16]."""
    identity = np.eye(_ROW_WIDTH, dtype=np.float32)
    by_row, by_column = identity.repeat(_ROW_WIDTH, axis=1), np.tile(identity, _ROW_WIDTH)
    return multiply_last_axis(left, np.tile(by_row, quantity_count)) * multiply_last_axis(
        right, np.tile(by_column, quantity_count)
    )


def scale_blocks(blocks: tf.Tensor, factor: tf.Tensor) -> tf.Tensor:
    """Multiplies [frame, row, quantity * 16] blocks by a [frame, quantity, row] factor."""
    return blocks * multiply_last_axis(tf.linalg.matrix_transpose(factor), _get_repeater(factor.shape[1]))


def build_diagonal_blocks(diagonal: tf.Tensor) -> tf.Tensor:
    """Returns the blocks of the matrices that have this [frame, quantity, knot] diagonal."""
    is_own_entry = np.tile(np.arange(_BLOCK_SIZE) == _ROW_WIDTH + 1, diagonal.shape[1])
    return multiply_last_axis(
        tf.linalg.matrix_transpose(diagonal), _get_repeater(diagonal.shape[1]) * is_own_entry
    )


def sum_by_interval(blocks: tf.Tensor, interval: tf.Tensor, knot_count: int) -> tf.Tensor:
    """Adds each point's [frame, point, quantity * 16] block to that of its [frame, point] interval."""
    frame_count = tf.shape(blocks)[0]
    sums = tf.math.unsorted_segment_sum(
        blocks, _flatten_interval(interval, knot_count), frame_count * knot_count
    )
    return tf.reshape(sums, [-1, knot_count, blocks.shape[-1]])


def assemble_matrix(blocks: tf.Tensor) -> tf.Tensor:
    """Returns the dense [frame, quantity, knot, knot] matrices."""
    frame_count, knot_count, quantity_count = (
        tf.shape(blocks)[0],
        blocks.shape[1],
        blocks.shape[2] // _BLOCK_SIZE,
    )
    cell = _get_block_cells(frame_count, quantity_count, knot_count)
    flat = tf.math.unsorted_segment_sum(blocks, cell, frame_count * quantity_count * knot_count**2)
    return tf.reshape(flat, [-1, quantity_count, knot_count, knot_count])


def compute_covariance_blocks(scales: Sequence[tf.Tensor], interval: tf.Tensor) -> tf.Tensor:
    """Returns the [frame, point, quantity * 16] blocks of the sum of S S' over the [frame, quantity, knot, any]
    `scales`. Only its band is computed."""
    _, quantity_count, knot_count, _ = scales[0].shape
    # The rows that wrap around belong to no block.
    band = tf.add_n(
        [
            tf.stack(
                [
                    tf.reduce_sum(scale * (tf.roll(scale, -offset, 2) if offset else scale), -1)
                    for offset in range(_ROW_WIDTH)
                ],
                -1,
            )
            for scale in scales
        ]
    )
    index = _get_block_indices(knot_count)
    row, column = index[:, None, :, None], index[:, None, None, :]
    first = np.minimum(row, column) + knot_count * np.arange(quantity_count)[:, None, None]
    cell = _offset_by_frame(
        _ROW_WIDTH * first + np.abs(row - column),
        _ROW_WIDTH * quantity_count * knot_count,
        tf.shape(interval)[0],
    )
    blocks = tf.gather(tf.reshape(band, [-1]), tf.reshape(cell, [-1, quantity_count * _BLOCK_SIZE]))
    return tf.gather(blocks, _flatten_interval(interval, knot_count))


def compute_bilinear_form(left: tf.Tensor, blocks: tf.Tensor, right: tf.Tensor) -> tf.Tensor:
    """Returns left' M right as [frame, quantity, point], for [frame, point, 4] rows and blocks of M."""
    quantity_count = blocks.shape[-1] // _BLOCK_SIZE
    terms = compute_outer_products(left, right, quantity_count) * blocks
    return tf.linalg.matrix_transpose(multiply_last_axis(terms, _get_repeater(quantity_count).T))


def _get_repeater(quantity_count: int) -> np.ndarray:
    return np.eye(quantity_count, dtype=np.float32).repeat(_BLOCK_SIZE, axis=1)


def _flatten_interval(interval: tf.Tensor, knot_count: int) -> tf.Tensor:
    return interval + knot_count * tf.range(tf.shape(interval)[0])[:, None]


def _get_block_cells(frame_count: tf.Tensor, quantity_count: int, knot_count: int) -> tf.Tensor:
    """Returns the index of each block entry in the flattened dense matrices."""
    index = _get_block_indices(knot_count)
    in_matrix = index[:, None, :, None] * knot_count + index[:, None, None, :]
    in_frame = in_matrix + knot_count**2 * np.arange(quantity_count)[:, None, None]
    cell = _offset_by_frame(in_frame, quantity_count * knot_count**2, frame_count)
    return tf.reshape(cell, [-1, knot_count, quantity_count * _BLOCK_SIZE])


def _get_block_indices(knot_count: int) -> np.ndarray:
    """Returns the [knot, 4] rows of each block. The last two reach past the matrix, with zero weights there."""
    return np.minimum(np.abs(np.arange(knot_count)[:, None] + _OFFSETS), knot_count - 1)


def _offset_by_frame(index: np.ndarray, frame_size: int, frame_count: tf.Tensor) -> tf.Tensor:
    """Returns the [frame, any] indices into a flattened batch, for the same `index` into each frame."""
    return index.reshape(1, -1).astype(np.int32) + (frame_size * tf.range(frame_count))[:, None]
