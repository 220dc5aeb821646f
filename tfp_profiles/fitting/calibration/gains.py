"""The posterior of a shot's channel biases and position shifts, at a cost that is linear in channels.

A bias is the log gain of a positive quantity, or the offset of a signed one in units of its peak. Averaged
over frames, each channel reads

    spline + its bias + its system's bias + slope * shifts + noise,

with a diagonal prior on the channels' own biases and a few latent variables for the rest. What the spline
explains equally well stays in the profile.
"""

import dataclasses

import numpy as np
from scipy.linalg import block_diag
from scipy.special import expit

from tfp_profiles.fitting.calibration.channel_geometry import ChannelGeometry
from tfp_profiles.fitting.calibration.channel_means import ChannelMeans
from tfp_profiles.fitting.calibration.shot_calibration import MODE_COUNT
from tfp_profiles.fitting.matrices import compute_cholesky, invert_positive_definite

# The channels' prior is a mixture: inliers with a standard deviation learned from the shot, and outliers.
_OUTLIER_FRACTION, _OUTLIER_STD = 0.03, 0.7
_INLIER_STD_CANDIDATES = np.geomspace(0.002, 0.25, 32)
# A system's prior is the first, and the second once its bias has proved insignificant.
_SYSTEM_STD, _CALIBRATED_SYSTEM_STD, _SYSTEM_Z = 0.15, 0.02, 2.5
_ITERATION_COUNT = 3
# An outlier is structure if a neighbor deviates the same way, by this many errors and this fraction of it.
_NEIGHBOR_Z, _NEIGHBOR_FRACTION = 3.0, 0.2
# No plasma has a hole this deep, so adjacent channels that read so little are dead.
_DEAD_LOG_GAIN = np.log(0.1)
_POSSIBLE_BUMP_CHI_SQUARE, _LIKELY_BUMP_CHI_SQUARE, _CERTAIN_BUMP_CHI_SQUARE = 3.0, 7.0, 9.0
_MAX_BUMP_AMPLITUDE, _MAX_BUMP_OVERLAP = 0.5, 0.05


@dataclasses.dataclass(frozen=True)
class BiasPosterior:
    """Of one quantity. All arrays but `scale` are [channel].

    Attributes:
        bias, std: the channel's and its system's together.
        system_bias, system_std: of the channel's system, relative to the largest one.
        structure_std: a further error of the profile, where adjacent biases may be plasma.
        is_outlier, is_structure: the channel deviates widely: alone, or together with a neighbor.
        scale: [channel, mode], the leading patterns of the error of the channels' own biases.
    """

    bias: np.ndarray
    std: np.ndarray
    system_bias: np.ndarray
    system_std: np.ndarray
    structure_std: np.ndarray
    is_outlier: np.ndarray
    is_structure: np.ndarray
    scale: np.ndarray
    inlier_std: float


@dataclasses.dataclass(frozen=True)
class LowRankPosterior:
    """The posterior of u in target = design @ u + noise, for diagonal priors on u and on the noise."""

    design: np.ndarray
    noise_variance: np.ndarray
    mean: np.ndarray
    covariance: np.ndarray
    residual: np.ndarray
    fit_variance: np.ndarray

    def apply_marginal_precision(self, columns: np.ndarray) -> np.ndarray:
        """Multiplies [row, column] by the inverse of the target's marginal covariance."""
        weighted = columns / self.noise_variance[:, None]
        return (
            weighted
            - self.design @ (self.covariance @ (self.design.T @ weighted)) / self.noise_variance[:, None]
        )

    def compute_leave_one_out(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns each row's residual from the fit to the other rows, and the variance of that residual."""
        retained = np.maximum(1 - self.fit_variance / self.noise_variance, 1e-9)
        return self.residual / retained, self.noise_variance / retained


def solve_low_rank(
    design: np.ndarray, prior_std: np.ndarray, target: np.ndarray, noise_variance: np.ndarray
) -> LowRankPosterior:
    weighted = design.T / noise_variance
    covariance = invert_positive_definite(weighted @ design + np.diag(prior_std**-2.0))
    mean = covariance @ (weighted @ target)
    fit_variance = np.sum(design @ covariance * design, axis=1)
    return LowRankPosterior(design, noise_variance, mean, covariance, target - design @ mean, fit_variance)


def solve_biases(
    means: list[ChannelMeans], geometry: ChannelGeometry, shift_prior_std: float
) -> tuple[list[BiasPosterior], np.ndarray, np.ndarray]:
    """Returns each quantity's posterior, and the mean and standard deviation of the shifts, which they share."""
    systems, shape = geometry.system_membership, (len(means), len(geometry.order))
    system_count, shift_count = systems.shape[1], geometry.shift_membership.shape[1]
    # The shifts are shift_mean + shift_root @ unit Gaussian variables.
    shift_covariance = np.linalg.inv(
        sum(part.shift_precision for part in means) + np.eye(shift_count) / shift_prior_std**2
    )
    shift_mean = shift_covariance @ np.sum([part.shift_information for part in means], axis=0)
    shift_root = np.linalg.cholesky(shift_covariance)
    design = np.hstack(
        [
            np.vstack([part.shift_jacobian for part in means]) @ shift_root,
            block_diag(*[systems] * len(means)),
            block_diag(*[part.prior_scale for part in means]),
        ]
    )
    system_columns = slice(shift_count, shift_count + len(means) * system_count)
    prior_std = np.ones(design.shape[1])
    prior_std[system_columns] = _SYSTEM_STD
    target = np.array([part.deviation - part.shift_jacobian @ shift_mean for part in means])
    variance = np.array([part.variance for part in means])
    residual = np.array([_center_systems(part.residual, systems) for part in means])
    residual_variance = variance
    for iteration in range(_ITERATION_COUNT):
        inlier_std, is_outlier, is_structure = _classify_channels(residual, residual_variance, geometry.order)
        bias_variance = np.where(is_outlier, _OUTLIER_STD**2, inlier_std**2)
        total_variance = variance + bias_variance + is_structure * _OUTLIER_STD**2
        posterior = solve_low_rank(design, prior_std, target.ravel(), total_variance.ravel())
        residual, leave_one_out_variance = (part.reshape(shape) for part in posterior.compute_leave_one_out())
        residual_variance = np.maximum(leave_one_out_variance - total_variance, 0) + variance
        latent_std = np.sqrt(np.diag(posterior.covariance))
        if iteration == _ITERATION_COUNT - 2:
            is_significant = (np.abs(posterior.mean) > _SYSTEM_Z * latent_std)[system_columns]
            prior_std[system_columns] = np.where(is_significant, _SYSTEM_STD, _CALIBRATED_SYSTEM_STD)

    shrinkage = bias_variance / total_variance
    own_bias = shrinkage * posterior.residual.reshape(shape)
    own_variance = bias_variance * (1 - shrinkage) + shrinkage**2 * posterior.fit_variance.reshape(shape)
    system_bias, system_std = (
        part[system_columns].reshape(len(means), system_count) @ systems.T
        for part in (posterior.mean, latent_std)
    )
    bump_bias, structure_std = _find_bumps(posterior, bias_variance, geometry.bumps)
    bias, std = own_bias - bump_bias + system_bias, np.sqrt(own_variance + system_std**2 + structure_std**2)
    posteriors, stop = [], system_columns.stop
    for q, part in enumerate(means):
        columns = slice(stop, stop := stop + part.prior_scale.shape[1])
        scale = (
            shrinkage[q, :, None]
            * part.prior_scale
            @ compute_cholesky(posterior.covariance[columns, columns])
        )
        scale = _select_modes(scale, total_variance[q])
        posteriors.append(
            BiasPosterior(
                bias[q],
                std[q],
                system_bias[q],
                system_std[q],
                structure_std[q],
                is_outlier[q],
                is_structure[q],
                scale,
                inlier_std[q, 0],
            )
        )
    shift_std = np.sqrt(np.diag(shift_root @ posterior.covariance[:shift_count, :shift_count] @ shift_root.T))
    return posteriors, shift_mean + shift_root @ posterior.mean[:shift_count], shift_std


def _select_modes(scale: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Returns the MODE_COUNT combinations of the columns of `scale` that are largest over `variance`."""
    directions = np.linalg.eigh(scale.T / variance @ scale)[1][:, ::-1][:, :MODE_COUNT]
    modes = scale @ directions
    # A fixed sign, so that the same seed gives the same samples despite rounding.
    modes *= np.where(np.linspace(1, 2, len(modes)) ** 3 @ modes < 0, -1, 1)
    return np.pad(modes, [(0, 0), (0, MODE_COUNT - modes.shape[1])])


def _center_systems(residual: np.ndarray, systems: np.ndarray) -> np.ndarray:
    return residual - systems @ np.array([np.median(residual[members]) for members in systems.T > 0])


def _classify_channels(
    residual: np.ndarray, variance: np.ndarray, order: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the [quantity, 1] inlier standard deviation, the outlier channels, and those that see structure."""
    candidates = _INLIER_STD_CANDIDATES[:, None, None]
    log_likelihood = np.logaddexp(*_compute_log_densities(residual, variance, candidates)).sum(axis=-1)
    weight = np.exp(log_likelihood - log_likelihood.max(axis=0))
    # A weighted mean, so that rounding cannot switch between candidates.
    inlier_std = np.exp(np.log(_INLIER_STD_CANDIDATES) @ weight / weight.sum(axis=0))[:, None]
    inlier, outlier = _compute_log_densities(residual, variance, inlier_std)
    is_deviant = expit(outlier - inlier) > 0.5

    sorted_residual = residual[:, order]
    is_significant = np.abs(sorted_residual) > _NEIGHBOR_Z * np.sqrt(variance + inlier_std**2)[:, order]
    padded = np.pad(sorted_residual * is_significant, [(0, 0), (1, 1)])
    support = np.maximum(*(np.sign(sorted_residual) * part for part in (padded[:, :-2], padded[:, 2:])))
    is_structure = np.empty_like(is_deviant)
    is_structure[:, order] = support > _NEIGHBOR_FRACTION * np.abs(sorted_residual)
    is_structure &= is_deviant & (residual > _DEAD_LOG_GAIN)
    return inlier_std, is_deviant & ~is_structure, is_structure


def _compute_log_densities(
    residual: np.ndarray, variance: np.ndarray, inlier_std: np.ndarray
) -> list[np.ndarray]:
    """Returns the weighted log densities of residuals with this `variance`, as inliers and as outliers."""
    components = (
        (1 - _OUTLIER_FRACTION, inlier_std**2 + variance),
        (_OUTLIER_FRACTION, _OUTLIER_STD**2 + variance),
    )
    return [np.log(weight) - (residual**2 / total + np.log(total)) / 2 for weight, total in components]


def _find_bumps(
    posterior: LowRankPosterior, bias_variance: np.ndarray, bumps: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the [quantity, channel] part of the biases that is plasma, and the `structure_std`.

    Neighbors with similar biases may be measuring an island or a peak that the prior did not expect. A
    significant bump is returned to the profile. A marginal one stays in the biases and widens the interval.
    """
    bumps = block_diag(*[bumps] * len(bias_variance))
    whitened = posterior.apply_marginal_precision(bumps)
    information = np.maximum(np.sum(bumps * whitened, axis=0), 1e-9)
    score = (posterior.residual / posterior.noise_variance) @ bumps
    chi_square, norm = score**2 / information, np.linalg.norm(bumps, axis=0)
    bump_bias, std = np.zeros((2, len(bumps)))
    # Greedily from the strongest, skipping overlapping bumps, which would be counted twice.
    while chi_square.max(initial=0) > _POSSIBLE_BUMP_CHI_SQUARE:
        best = chi_square.argmax()
        amplitude = score[best] / information[best] * (1 - 1 / chi_square[best])
        change = (
            bias_variance.ravel()
            * whitened[:, best]
            * np.clip(amplitude, -_MAX_BUMP_AMPLITUDE, _MAX_BUMP_AMPLITUDE)
        )
        # A ramp, so that rounding cannot switch a bump between the profile and the biases.
        certainty = np.interp(chi_square[best], [_LIKELY_BUMP_CHI_SQUARE, _CERTAIN_BUMP_CHI_SQUARE], [0, 1])
        bump_bias += certainty * change
        std += np.abs(change) * (1 - 0.75 * certainty)
        chi_square[bumps[:, best] @ bumps > _MAX_BUMP_OVERLAP * norm * norm[best]] = 0
    return bump_bias.reshape(bias_variance.shape), std.reshape(bias_variance.shape)
