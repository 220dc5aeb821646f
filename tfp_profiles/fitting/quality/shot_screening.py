"""Screens a shot's measurements before any fit: frames of stray light, and channels that see no light."""

import dataclasses

import numpy as np
from scipy.ndimage import binary_opening, binary_propagation, maximum_filter1d

from tfp_profiles.data.quantities import ELECTRON_QUANTITIES
from tfp_profiles.fitting.inputs import FitInput
from tfp_profiles.fitting.quality.posterior_checks import sort_observations
from tfp_profiles.fitting.statistics import compute_quantile
from tfp_profiles.model.quality_checks import find_cliffs
from tfp_profiles.model.sorted_points import SortedPoints, get_neighbors
from tfp_profiles.saved_model.client import ObservationBatch

_TE_INDEX, _NE_INDEX = range(2)
_MIN_SNR = 3.0
# Stray light: the density is under this fraction of the shot's, and the temperature's SNR is under _MIN_SNR.
_MAX_STRAY_FRACTION = 0.08
# Of its peak. No plasma edge drops from this temperature to no signal between adjacent channels.
_MIN_BLIND_TEMPERATURE = 0.4
# Of the peak density: the upper bound of a channel with no signal, and the least level of one with signal.
_MAX_DARK_FRACTION, _MIN_BRIGHT_FRACTION = 0.3, 0.3
_MIN_EDGE_FRACTION = 0.15
# At the edge of a dropout: the largest SNR of a channel with no signal, and the least ratio of an unchanged one.
_MAX_NOISE_SNR, _MIN_INTACT_RATIO = 3.5, 0.75
# A dropout: adjacent channels fall to this fraction of what they read within some frames before and after.
_DROPOUT_RATIO, _DROPOUT_FRAME_RADIUS, _MIN_DROPOUT_CHANNEL_FRACTION = 0.15, 4, 0.08
# A run of blind channels that is shorter than this fraction, and inside the plasma, needs no flag.
_MAX_UNFLAGGED_FRACTION = 0.08


@dataclasses.dataclass(frozen=True)
class ShotScreening:
    """
    Attributes:
        observations: without the points that are no measurements.
        is_stray_light: [frame].
        has_masked_channels: [frame], blind channels were identified, and so many that the frame is flagged.
        has_dropout: [frame], channels are blind, but where they begin is uncertain.
    """

    observations: ObservationBatch
    is_stray_light: np.ndarray
    has_masked_channels: np.ndarray
    has_dropout: np.ndarray

    @property
    def is_clean(self) -> np.ndarray:
        return ~(self.is_stray_light | self.has_masked_channels | self.has_dropout)


def screen_shots(fit_input: FitInput, observations: ObservationBatch) -> ShotScreening:
    is_stray_light, has_masked_channels, has_dropout = np.zeros((3, len(observations)), bool)
    if fit_input.client.quantities != ELECTRON_QUANTITIES:
        # Dead channels, which the graph masks too, must not reach the calibration.
        observations = observations.replace(
            value=np.where(observations.value == 0, np.nan, observations.value)
        )
        return ShotScreening(observations, is_stray_light, has_masked_channels, has_dropout)

    snr = np.abs(observations.value) / np.fmax(observations.error, 1e-30)
    peak = compute_quantile(np.where(snr > _MIN_SNR, observations.value, np.nan), 0.9, axis=-1)
    points = sort_observations(observations, is_symmetric=False)
    ne = SortedPoints(*(array[:, _NE_INDEX] for array in points))
    with np.errstate(over="ignore", invalid="ignore"):
        te = np.where(
            snr[:, _TE_INDEX] > _MIN_SNR, observations.value[:, _TE_INDEX] / peak[:, [_TE_INDEX]], 0
        )
        is_blind = _find_blind_points(
            ne._replace(value=ne.value / peak[:, [_NE_INDEX]], error=ne.error / peak[:, [_NE_INDEX]]),
            np.take_along_axis(te, ne.order, axis=-1),
        )
    if is_blind.any():
        last = np.maximum(ne.valid.sum(axis=-1).astype(int) - 1, 0)
        reaches_end = is_blind[:, 0] | is_blind[np.arange(len(last)), last]
        has_masked_channels = reaches_end | (is_blind.sum(axis=-1) > _MAX_UNFLAGGED_FRACTION * last)
        np.put_along_axis(is_blind, ne.order, is_blind.copy(), axis=-1)
        observations = observations.replace(value=np.where(is_blind[:, None], np.nan, observations.value))

    ne_level = compute_quantile(observations.value[:, _NE_INDEX], 0.9, axis=-1)
    has_weak_te = compute_quantile(snr[:, _TE_INDEX], 0.6, axis=-1) < _MIN_SNR
    for rows in fit_input.get_shot_rows_by_time():
        shot_level = np.fmax.reduce(np.where(has_weak_te[rows], np.nan, ne_level[rows]))
        is_stray_light[rows] = has_weak_te[rows] & (ne_level[rows] < _MAX_STRAY_FRACTION * shot_level)
        has_dropout[rows] = _find_dropouts(observations[rows], peak[rows, _NE_INDEX])
    return ShotScreening(observations, is_stray_light, has_masked_channels, has_dropout)


def _find_blind_points(ne: SortedPoints, te: np.ndarray) -> np.ndarray:
    """Returns the [frame, sorted channel] runs of points with no signal that begin at a cliff."""
    seeds = np.zeros(te.shape, bool)
    for direction in (-1, 1):
        seeds |= np.roll(find_cliffs(np, ne, te, direction, _MIN_BLIND_TEMPERATURE), direction, axis=-1)
    if not seeds.any():
        return seeds
    is_bright = (ne.value > _MAX_DARK_FRACTION) & (te > 0)
    # Three adjacent bright points end a run. One or two are noise.
    is_plasma = binary_opening(is_bright, np.ones((1, 3)))
    return binary_propagation(seeds, np.array([[0, 0, 0], [1, 1, 1], [0, 0, 0]]), (ne.valid > 0) & ~is_plasma)


def _find_dropouts(observations: ObservationBatch, peak: np.ndarray) -> np.ndarray:
    """Returns the frames of one shot, sorted by time, in which only some channels briefly lose their signal."""
    frame_count, radius = len(observations), _DROPOUT_FRAME_RADIUS
    if frame_count < 3:
        return np.zeros(frame_count, bool)
    order = np.argsort(np.fmax.reduce(observations.position, axis=0))
    value, error = (
        observations.value[:, _NE_INDEX, order],
        np.nan_to_num(observations.error[:, _NE_INDEX, order]),
    )
    level = np.pad(np.where(value > _MIN_SNR * error, value, 0), [(radius, radius), (0, 0)])
    envelope = maximum_filter1d(level, radius, axis=0, origin=-(radius // 2))
    before, after = envelope[:frame_count], envelope[radius + 1 :][:frame_count]
    reference = np.minimum(before, after)
    is_expected = reference > _MIN_BRIGHT_FRACTION * peak[:, None]
    min_count = max(round(_MIN_DROPOUT_CHANNEL_FRACTION * value.shape[1]), 3)
    is_dark = is_expected & (value < _DROPOUT_RATIO * reference) & (value + 2 * error < 0.5 * reference)
    is_dark = binary_opening(is_dark, np.ones((1, 3)))
    # The first and the last frame have neighbors on one side only, which suffices if the loss is abrupt.
    reference[0], reference[-1] = after[0], before[-1]
    is_unchanged = (reference > _MIN_BRIGHT_FRACTION * peak[:, None]) & (value > 0.5 * reference)
    has_gap = _find_abrupt_signal_loss(value, error, reference, peak) | (is_dark.sum(axis=1) >= min_count)
    return has_gap & (is_unchanged.sum(axis=1) >= min_count)


def _find_abrupt_signal_loss(
    value: np.ndarray, error: np.ndarray, reference: np.ndarray, peak: np.ndarray
) -> np.ndarray:
    """Returns the frames in which an unchanged channel is followed by five with no signal.

    This finds a dropout near the edge, where few channels are bright. A displaced edge falls gradually.
    """
    snr = np.maximum(value / np.fmax(error, 1e-30), -_MAX_NOISE_SNR)
    has_no_signal = (snr < _MAX_NOISE_SNR) & (reference > 0)
    is_lost = (
        has_no_signal & (reference > _MIN_EDGE_FRACTION * peak[:, None]) & (value + 2 * error < reference)
    )
    is_intact = (value > _MIN_INTACT_RATIO * reference) & (snr > _MIN_SNR)
    is_abrupt = np.zeros(len(value), bool)
    for offsets in (1, 2, 3, 4, 5), (-1, -2, -3, -4, -5):
        is_followed = np.all(get_neighbors(np, has_no_signal, offsets), axis=0)
        is_followed &= np.sum(get_neighbors(np, snr, offsets), axis=0) < _MIN_SNR * np.sqrt(len(offsets))
        lost_count = np.sum(get_neighbors(np, is_lost, offsets), axis=0)
        is_abrupt |= np.any(is_intact & is_followed & (lost_count >= 2), axis=1)
    return is_abrupt
