"""Arithmetic on profiles that propagates gradients, and errors to first order."""

import dataclasses
from typing import Self

import numpy as np


@dataclasses.dataclass(frozen=True)
class UncertainCurve:
    """A profile and its gradient, each with its linear response to independent unit Gaussian noise.

    Attributes:
        value, gradient: [frame, point].
        value_scale, gradient_scale: [noise, frame, point].
    """

    value: np.ndarray
    gradient: np.ndarray
    value_scale: np.ndarray
    gradient_scale: np.ndarray

    @classmethod
    def from_moments(
        cls,
        value: np.ndarray,
        std: np.ndarray,
        gradient: np.ndarray,
        gradient_std: np.ndarray,
        log_gradient_std: np.ndarray,
        noise_index: int,
        noise_count: int,
    ) -> Self:
        """Builds a positive profile whose errors are the noise at `noise_index` and the one after it."""
        with np.errstate(divide="ignore", invalid="ignore"):
            # The three standard deviations determine the covariance of the value and the gradient.
            log_gradient = gradient / value
            covariance = (gradient_std**2 + (log_gradient * std) ** 2 - (value * log_gradient_std) ** 2) / (
                2 * log_gradient
            )
            correlation = np.nan_to_num(covariance / (std * gradient_std)).clip(-1, 1)
        value_scale, gradient_scale = np.zeros((2, noise_count, *value.shape))
        value_scale[noise_index], gradient_scale[noise_index] = std, correlation * gradient_std
        gradient_scale[noise_index + 1] = np.sqrt(1 - correlation**2) * gradient_std
        return cls(value, gradient, value_scale, gradient_scale)

    @property
    def std(self) -> np.ndarray:
        return np.linalg.norm(self.value_scale, axis=0)

    @property
    def gradient_std(self) -> np.ndarray:
        return np.linalg.norm(self.gradient_scale, axis=0)

    def __add__(self, other: Self) -> Self:
        return type(self)(*(a + b for a, b in zip(vars(self).values(), vars(other).values(), strict=True)))

    def __mul__(self, other: Self | float) -> Self:
        if not isinstance(other, UncertainCurve):
            return type(self)(*(other * array for array in vars(self).values()))
        return type(self)(
            self.value * other.value,
            self.gradient * other.value + self.value * other.gradient,
            self.value_scale * other.value + self.value * other.value_scale,
            self.gradient_scale * other.value
            + self.gradient * other.value_scale
            + self.value_scale * other.gradient
            + self.value * other.gradient_scale,
        )

    def __truediv__(self, other: Self) -> Self:
        inverse = 1 / other.value
        gradient_scale = (
            2 * other.gradient * other.value_scale * inverse - other.gradient_scale
        ) * inverse**2
        return self * type(self)(
            inverse, -other.gradient * inverse**2, -other.value_scale * inverse**2, gradient_scale
        )
