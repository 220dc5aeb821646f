"""Converts between the coordinate and length unit of the frames and those of a model."""

import numpy as np

from tfp_profiles.data.coordinates import (
    FLUX_COORDINATES,
    convert_psi_to_rho,
    get_coordinate_family,
    get_fitted_coordinate,
)
from tfp_profiles.data.frames import Frames
from tfp_profiles.data.position_filter import mask_position_outliers
from tfp_profiles.data.quantities import QUANTITY_REGISTRY
from tfp_profiles.data.validity import get_valid_mask
from tfp_profiles.errors import ProfileError
from tfp_profiles.saved_model.client import ObservationBatch
from tfp_profiles.saved_model.manifest import Manifest

# d rho / d psi is infinite on axis, so gradients there are evaluated at this radius.
_MIN_RADIUS = 0.01


class CoordinateConversion:
    """Only positions are converted: a model normalizes values by the scale of each frame.

    Attributes:
        length_factor: converts a length in the fitted coordinate from the frames' unit to the model's.
    """

    def __init__(self, frames: Frames, manifest: Manifest) -> None:
        if manifest.coordinate not in (
            get_fitted_coordinate(frames.coordinate),
            get_coordinate_family(frames.coordinate),
        ):
            can_be_mapped = manifest.coordinate in ("flux", *FLUX_COORDINATES)
            raise ProfileError(
                f"the frames are on {frames.coordinate}, but the model is for {manifest.coordinate}. "
                f"{'Map them with --equilibrium and --coordinate, or omit' if can_be_mapped else 'Omit'} --model "
                "and --server to use the bundled model, or choose another served model with --model_name."
            )
        if missing := set(manifest.architecture.quantities) - set(frames.quantities):
            raise ProfileError(
                f"the model fits {' and '.join(sorted(missing))}, but the frames hold {', '.join(frames.quantities)}. "
                "Omit --model and --server to use the bundled models, or select others with --quantities."
            )
        self._is_psi = frames.coordinate == "psi_n"
        self._quantities = manifest.architecture.quantities
        self.length_factor = 1.0 if self._is_psi else frames.get_unit_factors(manifest.units)["position"]

    def convert_position(self, position: np.ndarray) -> np.ndarray:
        """Returns the model's positions for the frames' positions."""
        return convert_psi_to_rho(position) if self._is_psi else position * self.length_factor

    def convert_grid(self, grid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the model's positions, and their derivatives with respect to the frames' positions."""
        position = self.convert_position(grid)
        if not self._is_psi:
            return position, np.full(grid.shape, self.length_factor)
        radius = np.maximum(np.abs(position), _MIN_RADIUS)
        return np.copysign(radius, position), 0.5 / radius

    def build_observations(self, frames: Frames) -> ObservationBatch:
        """Returns the model's quantities, with NaN at invalid points and at sentinel positions."""
        position = self.convert_position(frames.position)
        value = np.stack([getattr(frames, name) for name in self._quantities], axis=1)
        error = np.stack([getattr(frames, QUANTITY_REGISTRY[q].error_name) for q in self._quantities], axis=1)
        is_valid = get_valid_mask(np, position[:, None], value, error)
        is_used = is_valid.any(axis=1)
        is_valid &= mask_position_outliers(np, np.where(is_used, position, 0.0), is_used, frames.is_flux)[
            :, None
        ]
        has_position = get_valid_mask(np, position, 0.0, np.nan)
        return ObservationBatch(
            np.where(has_position, position, np.nan),
            np.where(is_valid, value, np.nan),
            np.where(is_valid, error, np.nan),
        )
