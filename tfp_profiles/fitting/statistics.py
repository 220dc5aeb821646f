"""Robust statistics of arrays with missing values."""

import numpy as np

MAD_TO_STD = 1.48


def compute_quantile(values: np.ndarray, quantile: float = 0.5, axis: int = 0) -> np.ndarray:
    """Returns an order statistic of the values that are not NaN. `np.nanquantile` loops over the other axes."""
    index = (quantile * np.sum(~np.isnan(values), axis=axis, keepdims=True)).astype(int)
    return np.take_along_axis(np.sort(values, axis=axis), index, axis=axis).squeeze(axis)
