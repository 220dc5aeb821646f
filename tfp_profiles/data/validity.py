"""The one definition of a valid measurement, for NumPy and for the exported graph."""

from typing import Any

# Larger magnitudes overflow the float32 inputs of a model.
_MAX_MAGNITUDE = 3e38


def get_valid_mask(xp: Any, position: Any, value: Any, error: Any) -> Any:
    """Returns which points are measurements. The arguments broadcast against each other.

    A zero, negative or infinite error masks its point. A NaN error means that none was reported.

    Args:
        xp: `numpy` or `tf.experimental.numpy`.
    """
    has_valid_error = xp.isnan(error) | ((error > 0) & (error < _MAX_MAGNITUDE))
    return (xp.abs(position) < _MAX_MAGNITUDE) & (xp.abs(value) < _MAX_MAGNITUDE) & has_valid_error
