"""A shot's frame-wise fits as time series of uncorrelated components, which can be averaged separately."""

import dataclasses

import numpy as np
from scipy.linalg import blas, lapack

from tfp_profiles.fitting.matrices import compute_cholesky, compute_covariance
from tfp_profiles.fitting.posterior import ShotPosterior

_MAD_TO_STD = 1.48
_MIN_NOISE_FRACTION = 0.02
_MAX_WHITENING_FRAMES = 100
_TIE_BREAK_VARIANCE = 0.02


@dataclasses.dataclass(frozen=True)
class PrincipalComponents:
    """Principal components of a time series of coefficients, in units of the mean posterior covariance.

    Only part of a frame's posterior variance is noise that is independent between frames. The rest is prior
    variance in directions that no frame measures, which averaging does not reduce.

    Attributes:
        is_fitted: [quantity]. A coefficient axis below joins the knots of the fitted quantities.
        center: [coefficient].
        basis: [coefficient, component].
        value, variance: [component, frame].
        scale: [frame, component, noise], a square root of each frame's covariance.
        noise_fraction: [component, 1], of `variance`.
    """

    is_fitted: np.ndarray
    center: np.ndarray
    basis: np.ndarray
    value: np.ndarray
    variance: np.ndarray
    scale: np.ndarray
    noise_fraction: np.ndarray

    @property
    def noise_variance(self) -> np.ndarray:
        return self.noise_fraction * self.variance

    @property
    def systematic_variance(self) -> np.ndarray:
        return (1 - self.noise_fraction) * self.variance

    def reconstruct_mean(self, value: np.ndarray) -> np.ndarray:
        """Returns the [frame, quantity, knot] coefficients of [component, frame] values."""
        return self._split_quantities((self.center + value.T @ self.basis.T)[..., None], np.nan)[..., 0]

    def condition_on_neighbors(self, value: np.ndarray, variance: np.ndarray) -> np.ndarray:
        """Corrects [component, frame] values, with this `variance`, that were smoothed component by component.

        The components are uncorrelated only on average. In a frame that lacks some channels, the neighbors'
        information must be combined with its full covariance, or it would bias what the frame did measure.
        """
        noise = self.noise_variance
        neighbor_weight = np.sqrt(np.maximum(1 / variance - 1 / noise, 1e-6 / noise))
        innovation = (value - self.value) / variance / neighbor_weight
        row_weight = (np.sqrt(self.noise_fraction) * neighbor_weight).T.astype(np.float32)[..., None]
        identity = np.eye(len(value), dtype=np.float32)
        for frame, scale in enumerate(self.scale):
            # C (C + I)^-1 v = v - (C + I)^-1 v.
            matrix = blas.ssyrk(1.0, (row_weight[frame] * scale).T, 1.0, identity, trans=True)
            _, solution, error_code = lapack.sposv(matrix, innovation[:, frame], overwrite_a=True)
            # A frame whose covariance is too ill-conditioned for float32 keeps its own fit.
            innovation[:, frame] = 0 if error_code else innovation[:, frame] - solution
        return self.value + innovation / neighbor_weight

    def rescale_covariance(self, variance: np.ndarray) -> np.ndarray:
        """Returns each frame's coefficient scale, with its correlations and this [component, frame] variance."""
        factor = np.sqrt(variance / self.variance).T[..., None].astype(np.float32)
        return self._split_quantities(self.basis.astype(np.float32) @ (factor * self.scale), 0.0)

    def build_independent_scale(self, variance: np.ndarray) -> np.ndarray:
        """Returns a [frame, quantity, knot, quantity * knot] scale for a diagonal [component, frame] variance."""
        scale = self._split_quantities(self.basis * np.sqrt(variance).T[:, None], 0.0)
        return np.pad(scale, [(0, 0)] * 3 + [(0, scale.shape[1] * scale.shape[2] - len(variance))])

    def _split_quantities(self, array: np.ndarray, fill_value: float) -> np.ndarray:
        """Reshapes [frame, coefficient, column] to [frame, quantity, knot, column]."""
        fitted = array.reshape(len(array), self.is_fitted.sum(), -1, array.shape[-1])
        result = np.full((len(array), len(self.is_fitted), *fitted.shape[2:]), fill_value, np.float32)
        result[:, self.is_fitted] = fitted
        return result


def compute_principal_components(posterior: ShotPosterior) -> PrincipalComponents:
    """The frames must be sorted by time, share one span, and have fits of the same quantities."""
    is_fitted = posterior.is_fitted[0]
    mean = posterior.mean[:, is_fitted].reshape(len(posterior), -1).astype(float)
    scale = posterior.scale[:, is_fitted].reshape(*mean.shape, -1)
    # A few frames with wide intervals must not dominate the whitening.
    marginal_variance = np.vecdot(scale, scale) + 1e-20
    weight = 1 / np.maximum(np.max(marginal_variance / np.median(marginal_variance, axis=0), axis=1), 1.0)
    root_weight = np.sqrt(weight / weight.sum())
    subset = slice(None, None, 1 + len(mean) // _MAX_WHITENING_FRAMES)
    weighted = scale[subset] * (root_weight[subset] / np.linalg.norm(root_weight[subset]))[:, None, None]
    mean_cholesky = compute_cholesky(compute_covariance(np.concatenate(weighted, axis=-1)))
    whitening, center = np.linalg.inv(mean_cholesky), root_weight**2 @ mean
    # Without it, rounding would choose the directions among components of nearly zero variance.
    tie_break = np.diag(np.linspace(0, _TIE_BREAK_VARIANCE, len(whitening)))
    rotation = np.linalg.eigh(compute_covariance(whitening @ (mean - center).T * root_weight) + tie_break)[1]
    projection = rotation.T @ whitening
    scale, value = projection.astype(np.float32) @ scale, projection @ (mean - center).T
    variance = np.vecdot(scale, scale).T + 1e-12
    noise_fraction = _estimate_noise_fraction(value, variance)
    return PrincipalComponents(
        is_fitted, center, mean_cholesky @ rotation, value, variance, scale, noise_fraction
    )


def group_by_fitted_quantities(posterior: ShotPosterior) -> list[np.ndarray]:
    """Returns the rows of each non-empty combination of fitted quantities, the largest group first."""
    keys = posterior.is_fitted @ 2 ** np.arange(posterior.mean.shape[1])
    groups = [np.flatnonzero(keys == key) for key in np.unique(keys)[::-1] if key]
    return sorted(groups, key=len, reverse=True)


def _estimate_noise_fraction(value: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Uses the median second difference, which ignores trends and jumps.

    Scatter beyond the posterior variance is attributed to the plasma, so the fraction is at most 1.
    """
    if value.shape[1] < 3:
        return np.ones((len(value), 1))
    z = np.diff(value, 2) / np.sqrt(variance[:, 2:] + 4 * variance[:, 1:-1] + variance[:, :-2])
    return np.clip((_MAD_TO_STD * np.median(np.abs(z), axis=1, keepdims=True)) ** 2, _MIN_NOISE_FRACTION, 1.0)
