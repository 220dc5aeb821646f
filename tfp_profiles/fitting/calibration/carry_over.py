"""Starts each shot's calibration from the biases of an earlier result, if they still hold."""

import dataclasses

import numpy as np

from tfp_profiles.data import units
from tfp_profiles.data.quantities import Link
from tfp_profiles.data.status import QualityFlag
from tfp_profiles.errors import ProfileError
from tfp_profiles.fitting.calibration.estimation import build_shot_geometry
from tfp_profiles.fitting.calibration.shot_calibration import MODE_COUNT, ChannelStatus, ShotCalibration
from tfp_profiles.fitting.earlier_result import EarlierBiases
from tfp_profiles.fitting.inputs import FitInput
from tfp_profiles.fitting.statistics import MAD_TO_STD, compute_quantile
from tfp_profiles.saved_model.client import ObservationBatch

_MIN_SNR = 5.0
# The biases no longer hold if the data show less than this fraction of their pattern, with this significance.
_MIN_RETAINED_FRACTION, _MIN_LOSS_Z = 0.5, 3.0
_MIN_TESTED_CHANNELS = 6
# They have also changed if this fraction of the channels needs a further bias, this significant and this large.
_MAX_CHANGED_FRACTION, _MIN_CHANGE_Z, _MIN_CHANGE = 0.2, 3.0, 0.05


def carry_over_calibrations(fit_input: FitInput, observations: ObservationBatch) -> list[ShotCalibration]:
    """Returns a calibration for each shot with data. A quantity whose biases no longer hold gets only a flag."""
    client, shots = fit_input.client, []
    earlier = {
        q: _get_biases(fit_input, name)
        for q, name in enumerate(client.quantities)
        if name in fit_input.options.earlier_biases
    }
    for rows in fit_input.shot_rows if earlier else []:
        if not np.isfinite(observations.value[rows]).any():
            continue
        geometry = build_shot_geometry(fit_input, observations[rows])
        shot = ShotCalibration.create_identity(rows, geometry, client.link, len(client.quantities))
        for q, biases in earlier.items():
            is_inlier = np.isfinite(biases.std) & (biases.channel_status == ChannelStatus.OK)
            order = geometry.signed_order[is_inlier[geometry.signed_order]]
            if _is_pattern_lost(observations[rows], q, biases.bias, order, client.link):
                shot.flags[q] = QualityFlag.CALIBRATION_CHANGED
                continue
            shot.bias[q], shot.bias_std[q], shot.status[q] = biases.bias, biases.std, biases.channel_status
            shot.bias_scale[q] = _build_bias_scale(biases, is_inlier, geometry.valid_order)
        shots.append(shot)
    return shots


def combine_calibrations(
    carried: list[ShotCalibration], estimated: list[ShotCalibration]
) -> list[ShotCalibration]:
    """Returns the total of `carried` and of what was `estimated` from the points that it had corrected."""
    index_by_row = {row: index for index, shot in enumerate(carried) for row in shot.rows.tolist()}
    combined, refined = [], set()
    for shot in estimated:
        if (index := index_by_row.get(int(shot.rows[0]))) is not None:
            refined.add(index)
            shot = _add_calibrations(carried[index], shot)
        combined.append(shot)
    return combined + [shot for index, shot in enumerate(carried) if index not in refined]


def _add_calibrations(carried: ShotCalibration, update: ShotCalibration) -> ShotCalibration:
    is_carried = np.isfinite(carried.bias_std)
    min_change = _MIN_CHANGE if carried.link is Link.LOG else 0.0
    is_changed = np.abs(update.bias) > np.maximum(
        _MIN_CHANGE_Z * np.hypot(carried.bias_std, update.bias_std), min_change
    )
    has_changed = is_changed.sum(axis=1) > _MAX_CHANGED_FRACTION * is_carried.sum(axis=1)
    # The update cannot see the smooth error of the carried biases, so the larger of the two errors remains.
    is_carried_larger = np.linalg.norm(carried.bias_scale, axis=(1, 2)) > np.linalg.norm(
        update.bias_scale, axis=(1, 2)
    )
    return dataclasses.replace(
        update,
        bias=carried.bias + update.bias,
        bias_std=np.fmax(carried.bias_std, update.bias_std),
        status=np.maximum(carried.status, update.status),
        bias_scale=np.where(is_carried_larger[:, None, None], carried.bias_scale, update.bias_scale),
        flags=carried.flags | update.flags | has_changed * QualityFlag.CALIBRATION_CHANGED.value,
    )


def _get_biases(fit_input: FitInput, name: str) -> EarlierBiases:
    """Returns the earlier biases of a quantity in the unit of the frames."""
    biases, frames = fit_input.options.earlier_biases[name], fit_input.frames
    if len(biases.bias) != frames.channel_count:
        raise ProfileError(
            f"the calibration has {len(biases.bias)} {name} channels, but the frames have {frames.channel_count}. "
            "Give a result for the same channels, or omit --calibration."
        )
    if fit_input.client.link is Link.LOG or biases.unit == frames.units[name]:
        return biases
    factor = units.get_conversion_factor(biases.unit, frames.units[name])
    return dataclasses.replace(biases, bias=factor * biases.bias, std=factor * biases.std)


def _is_pattern_lost(
    observations: ObservationBatch, q: int, bias: np.ndarray, order: np.ndarray, link: Link
) -> bool:
    """Regresses the second differences of the shot's measurements, in `order`, on those of `bias`."""
    value, error = observations.value[:, q, order], np.nan_to_num(observations.error[:, q, order])
    if link is Link.LOG:
        value = np.log(np.where(value > _MIN_SNR * error, value, np.nan))
    if len(order) < _MIN_TESTED_CHANNELS + 2:
        return False
    measured = compute_quantile(np.diff(value, 2))
    pattern = np.diff(bias[order], 2)[np.isfinite(measured)]
    if len(measured := measured[np.isfinite(measured)]) < _MIN_TESTED_CHANNELS or not pattern.any():
        return False
    # Outliers and steep gradients are far from both hypotheses.
    scatter = MAD_TO_STD * np.median(np.abs(measured - pattern / 2)) + 1e-30
    weight = 1 / (1 + ((measured - pattern / 2) / (3 * scatter)) ** 4)
    information = np.sum(weight * pattern**2) + 1e-30
    retained = np.sum(weight * pattern * measured) / information
    # Adjacent second differences share points, which doubles the variance of the slope.
    std = np.sqrt(2 * np.average((measured - retained * pattern) ** 2, weights=weight) / information)
    return bool(retained < _MIN_RETAINED_FRACTION and 1 - retained > _MIN_LOSS_Z * std)


def _build_bias_scale(biases: EarlierBiases, is_inlier: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Returns [channel, mode] cosines over the channels in `order`.

    The earlier fit could not tell the smooth part of the biases from the profile. Independent biases have as
    much variance in each smooth pattern as in the rough ones that it did find.
    """
    count, frequency, scale = len(order), np.arange(MODE_COUNT), np.zeros((len(is_inlier), MODE_COUNT))
    if is_inlier.sum() > 1:
        std = np.hypot(
            MAD_TO_STD * np.median(np.abs(np.diff(biases.bias[is_inlier]))) / np.sqrt(2),
            np.median(biases.std[is_inlier]),
        )
        amplitude = std * np.sqrt(np.where(frequency, 2, 1) / count) * (frequency < count)
        scale[order] = amplitude * np.cos(np.pi * np.outer(np.arange(count) + 0.5, frequency) / count)
    return scale
