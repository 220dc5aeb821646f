"""The paper's least squares fit (Eq. 1): Gaussian basis functions on the linear scale, all points weighted equally."""

import dataclasses
import functools

import numpy as np

from baselines.methods import framewise, robust
from tfp_profiles.data.frames import Frames


@dataclasses.dataclass(frozen=True)
class Settings:
    """The basis.

    Attributes:
        basis_count: number of Gaussians, evenly spaced over the measured range.
        width: their standard deviation, in spacings.
        ridge: penalty on the squared coefficients, which regularizes the fit across gaps.
    """

    basis_count: int = 11
    width: float = 1.5
    ridge: float = 1e-4


CHOICES = {
    "basis_count": (4, 5, 6, 8, 11, 14, 18, 23, 30, 40, 55, 75),
    "width": (0.6, 0.8, 1.0, 1.25, 1.5, 2.0, 3.0, 4.0),
    "ridge": tuple(float(f"1e{power}") for power in range(-9, 3)),
}


def fit(frames: Frames, grid: np.ndarray, settings: Settings | None = None) -> dict[str, np.ndarray]:
    return framewise.fit_quantities(frames, grid, functools.partial(_fit_points, settings or Settings()))


def evaluate_basis(x: np.ndarray, settings: Settings, is_even: bool) -> tuple[np.ndarray, np.ndarray]:
    """[point, basis] values and slopes."""
    centers, width = np.linspace(0, 1, settings.basis_count), settings.width / (settings.basis_count - 1)
    offsets = (x[:, None] - np.array([centers, -centers][: 1 + is_even])[:, None]) / width
    gaussians = np.exp(-0.5 * offsets**2)
    return gaussians.sum(axis=0), -(offsets * gaussians).sum(axis=0) / width


def solve_ridge(
    design: np.ndarray, value: np.ndarray, weight: np.ndarray | float, ridge: float
) -> np.ndarray:
    weighted = design.T * weight
    return robust.solve_positive_definite(
        weighted @ design + ridge * np.eye(design.shape[1]), weighted @ value
    )


def evaluate_curve(
    x: np.ndarray, coefficients: np.ndarray, settings: Settings, is_even: bool
) -> framewise.Curve:
    values, slopes = evaluate_basis(x, settings, is_even)
    return {"": values @ coefficients, "_gradient": slopes @ coefficients}


def _fit_points(
    settings: Settings, points: framewise.ScaledObservations, grid: np.ndarray
) -> framewise.Curve:
    design, _ = evaluate_basis(points.x, settings, points.is_flux)
    return evaluate_curve(
        grid, solve_ridge(design, points.value, 1.0, settings.ridge), settings, points.is_flux
    )
