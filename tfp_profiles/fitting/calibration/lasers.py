"""The gains of lasers that fire in a cycle. An error in a laser's energy scales the density."""

import dataclasses

import numpy as np

from tfp_profiles.data.status import QualityFlag
from tfp_profiles.fitting.statistics import MAD_TO_STD, compute_quantile

_MAX_LASERS = 8
_MIN_CYCLES = 6
# The chi-square that a cycle must reach, in total and for each laser. Noise gives about 1 for each.
_MIN_CHI_SQUARE, _MIN_CHI_SQUARE_PER_LASER = 20.0, 5.0
_MAD_TO_MEDIAN_STD = MAD_TO_STD * 1.25
# The prior: lasers usually differ by percents, and never by more than this.
_MAX_LOG_RATIO = np.log(2.5)
# A laser's energy scales all channels alike. One whose gain varies more along the chord is misaligned.
_MAX_NONUNIFORMITY = 0.2


@dataclasses.dataclass(frozen=True)
class LaserGains:
    """All are [frame], and zero in a shot with no cycle.

    Attributes:
        fault: a QualityFlag for the weak frames of a cycle that is no gain.
    """

    log_gain: np.ndarray
    std: np.ndarray
    fault: np.ndarray


def estimate_laser_gains(profile: np.ndarray, precision: np.ndarray) -> LaserGains:
    """Both arguments are [frame, quantity, channel] of Te and ne, in firing order and by position.

    Laser energy does not affect Te, so a cycle that Te shares is attributed to the plasma.
    """
    frame_count = len(profile)
    no_gain, no_fault = np.zeros(frame_count), np.zeros(frame_count, int)
    if frame_count <= 2 * _MIN_CYCLES:
        return LaserGains(no_gain, no_gain, no_fault)
    te_level, ne_level = (_compute_log_level(profile[:, q], precision[:, q]) for q in (0, 1))
    cycles = [_estimate_cycle(ne_level, laser_count) for laser_count in range(2, _MAX_LASERS + 1)]
    scores = np.array([np.sum((mean / std) ** 2 - _MIN_CHI_SQUARE_PER_LASER) for mean, std in cycles])
    if scores.max() <= _MIN_CHI_SQUARE:
        return LaserGains(no_gain, no_gain, no_fault)
    log_gain, std = cycles[scores.argmax()]
    te_log_gain, te_std = _estimate_cycle(te_level, len(log_gain))
    if np.sum(te_log_gain**2 - 2 * te_std**2) >= np.sum(log_gain**2) / 9:
        return LaserGains(no_gain, no_gain, no_fault)

    deficit = log_gain.max() - log_gain
    by_region = np.array(
        [_estimate_cycle(level, len(log_gain))[0] for level in _compute_regional_levels(profile, precision)]
    )
    nonuniformity = np.ptp(by_region - by_region[:, [log_gain.argmax()]], axis=0)
    fault = np.where(deficit > _MAX_LOG_RATIO, QualityFlag.CALIBRATION_CHANGED.value, 0)
    fault = np.where(nonuniformity > _MAX_NONUNIFORMITY, QualityFlag.CHANNELS_BLIND.value, fault)
    if fault.any():
        return LaserGains(no_gain, no_gain, np.resize(fault, frame_count))
    return LaserGains(np.resize(log_gain, frame_count), np.resize(std, frame_count), no_fault)


def _compute_regional_levels(profile: np.ndarray, precision: np.ndarray) -> list[np.ndarray]:
    """Returns the density's level in each third of the channels with signal."""
    signal = np.nansum(precision[:, 1] * np.isfinite(profile[:, 1]), axis=0)
    regions = np.array_split(np.flatnonzero(signal >= 0.1 * np.quantile(signal, 0.75)), 3)
    return [
        _compute_log_level(profile[:, 1, region], precision[:, 1, region])
        for region in regions
        if len(region)
    ]


def _compute_log_level(profile: np.ndarray, precision: np.ndarray) -> np.ndarray:
    """Returns the [frame] weighted mean of the log profile, up to a constant; NaN for a frame with no fit."""
    with np.errstate(divide="ignore", invalid="ignore"):
        log_profile = np.log(profile.astype(float))
        is_valid = np.isfinite(log_profile)
        weight = is_valid * np.where(is_valid & np.isfinite(precision), precision, 0).sum(axis=0)
        log_profile = np.where(is_valid, log_profile, 0)
        channel_mean = log_profile.sum(axis=0) / np.maximum(is_valid.sum(axis=0), 1)
        return np.sum(weight * (log_profile - channel_mean), axis=1) / weight.sum(axis=1)


def _estimate_cycle(level: np.ndarray, period: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the [period] median excess over a moving average of one period, and its standard error."""
    window = np.ones(period) if period % 2 else np.convolve(np.ones(period), [0.5, 0.5])
    padded = np.pad(level, len(window) // 2, constant_values=np.nan)
    excess = level - np.convolve(padded, window / period, "valid")
    phases = np.pad(excess, (0, -len(excess) % period), constant_values=np.nan).reshape(-1, period)
    counts = np.isfinite(phases).sum(axis=0)
    if counts.min() < _MIN_CYCLES:
        return np.zeros(period), np.ones(period)
    ordered, columns = np.sort(phases, axis=0), np.arange(period)
    medians = (ordered[(counts - 1) // 2, columns] + ordered[counts // 2, columns]) / 2
    mad = compute_quantile(np.abs(phases - medians).ravel())
    # The moving average includes the frame itself, which reduces the apparent noise.
    std = _MAD_TO_MEDIAN_STD * mad * np.sqrt(period / (period - 1) / (counts - 2)) + 1e-4
    return medians - medians.mean(), std
