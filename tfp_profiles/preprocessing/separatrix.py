"""Corrects an equilibrium's error at the edge, by moving the separatrix to where Te has a given value."""

from collections.abc import Iterable, Iterator

import numpy as np

from tfp_profiles.data import units
from tfp_profiles.data.coordinates import NORMALIZED_COORDINATES, get_fitted_coordinate
from tfp_profiles.data.frames import Frames
from tfp_profiles.errors import ProfileError, log_warning
from tfp_profiles.preprocessing.mapping import convert_poloidal_coordinate

_EDGE_RANGE = (0.85, 1.15)
_MAX_SHIFT = 0.1


class SeparatrixAlignment:
    """Rescales positions so that the axis is fixed and Te is `separatrix_te`, in eV, at 1.

    Each frame and each side of the axis has its own factor. A frame with no crossing near the edge gets the
    median factor of its shot, and a side with none follows the other. A shot with none is not moved.

    Args:
        chunks: a first pass over the whole input, so that the result does not depend on the chunk size.
    """

    def __init__(self, chunks: Iterable[Frames], separatrix_te: float, source_name: str) -> None:
        shot_ids: dict[tuple, int] = {}
        crossings, shots = [], []
        for frames in chunks:
            crossings.append(_find_crossings(frames, separatrix_te))
            labels = [[0] * len(frames) if x is None else x.tolist() for x in (frames.campaign, frames.shot)]
            shots.append([shot_ids.setdefault(key, len(shot_ids)) for key in zip(*labels, strict=True)])
        self._boundary, shot = np.concatenate(crossings), np.concatenate(shots)
        has_crossing = np.isfinite(self._boundary).any(axis=1)
        if not has_crossing.any():
            raise ProfileError(
                f"Te does not cross {separatrix_te:g} eV near the separatrix in any frame. Check --separatrix_te."
            )
        unaligned_count = 0
        for rows in np.split(np.argsort(shot, kind="stable"), np.cumsum(np.bincount(shot))[:-1]):
            if has_crossing[rows].any():
                self._boundary[rows] = _fill_with_median(self._boundary[rows])
            else:
                self._boundary[rows] = 1.0
                unaligned_count += len(rows)
        prefix = f"frames do not cross {separatrix_te:g} eV near the edge"
        if filled_count := (~has_crossing).sum() - unaligned_count:
            log_warning(source_name, f"{filled_count} {prefix}, and get the median shift of their shot.")
        if unaligned_count:
            log_warning(
                source_name, f"{unaligned_count} {prefix}, nor does their shot. They are not shifted."
            )

    def align_chunks(self, chunks: Iterable[Frames]) -> Iterator[Frames]:
        """`chunks` is a second pass over the same input."""
        start = 0
        for frames in chunks:
            boundary = self._boundary[start : start + len(frames)]
            start += len(frames)
            radial = convert_poloidal_coordinate(frames, get_fitted_coordinate(frames.coordinate))
            position = radial.position / np.where(radial.position < 0, boundary[:, :1], boundary[:, 1:])
            yield convert_poloidal_coordinate(
                radial.replace(position=position, truth=None), frames.coordinate
            )


def _fill_with_median(crossings: np.ndarray) -> np.ndarray:
    """`crossings` is [frame, side], with at least one finite entry."""
    crossings = np.where(np.isfinite(crossings).any(axis=0), crossings, crossings[:, ::-1])
    return np.where(np.isnan(crossings), np.nanmedian(crossings, axis=0), crossings)


def _find_crossings(frames: Frames, separatrix_te: float) -> np.ndarray:
    """Returns [frame, side]: the inboard and outboard radius at which Te is `separatrix_te`, or NaN."""
    if frames.coordinate not in NORMALIZED_COORDINATES:
        raise ProfileError(
            f"--separatrix_te needs a normalized flux, not {frames.coordinate}. Pass --equilibrium."
        )
    if "te" not in frames.quantities:
        raise ProfileError("--separatrix_te needs Te, but there are only ion measurements. Omit it.")
    if frames.units["te"] == units.UNKNOWN:
        raise ProfileError("--separatrix_te needs the unit of Te. Pass --units=te=eV or the like.")
    rho = np.abs(convert_poloidal_coordinate(frames, get_fitted_coordinate(frames.coordinate)).position)
    ratio = frames.te * units.get_conversion_factor(frames.units["te"], "eV") / separatrix_te
    is_precise = ~(frames.te_error > np.abs(frames.te))
    is_edge = frames.usable("te") & is_precise & (rho > _EDGE_RANGE[0]) & (rho < _EDGE_RANGE[1])
    is_inboard = frames.position < 0
    return np.transpose(
        [
            [_find_crossing(x[mask], y[mask]) for x, y, mask in zip(rho, ratio, is_edge & side, strict=True)]
            for side in (is_inboard, ~is_inboard)
        ]
    )


def _find_crossing(rho: np.ndarray, ratio: np.ndarray) -> float:
    """Where a falling curve through log(ratio) is zero, or NaN."""
    from scipy.optimize import isotonic_regression

    if len(rho) < 3:
        return np.nan
    order = np.argsort(rho)
    # Clipping bounds the pull of an outlier, and leaves the points near the crossing as they are.
    log_ratio = isotonic_regression(np.log(ratio[order].clip(1 / 3, 3)), increasing=False).x
    if not log_ratio[0] > 0 >= log_ratio[-1]:
        return np.nan
    outer = int(np.argmax(log_ratio <= 0))
    crossing = float(np.interp(0, log_ratio[[outer, outer - 1]], rho[order][[outer, outer - 1]]))
    return crossing if abs(crossing - 1) <= _MAX_SHIFT else np.nan
