"""The frame-by-frame fits that evaluation uses."""

from pathlib import Path

from tfp_profiles.data.frames import Frames
from tfp_profiles.fitting.conversion import CoordinateConversion
from tfp_profiles.fitting.diagnostics import group_quantities
from tfp_profiles.fitting.fitter import Fitter, resolve_fitter
from tfp_profiles.fitting.options import FitOptions
from tfp_profiles.saved_model.client import FrameDiagnostics
from tfp_profiles.saved_model.runner import Arrays

FRAMEWISE_OPTIONS = FitOptions(channel_gains=False)


def resolve_fitters(frames: Frames, model: str | Path | None = None) -> list[Fitter]:
    """Returns the bundled fitter of the electrons and of each ion quantity, or `model` if it fits `frames`."""
    if model:
        fitter = resolve_fitter(frames.coordinate, model)
        return [fitter] if set(fitter.client.quantities) <= set(frames.quantities) else []
    return [resolve_fitter(frames.coordinate, quantities=group) for group in group_quantities(frames)]


def fit_at_truth(
    frames: Frames, fitter: Fitter | None = None, options: FitOptions = FRAMEWISE_OPTIONS
) -> Arrays:
    """Returns the result's arrays at `frames.truth.position`."""
    assert frames.truth
    return (fitter or resolve_fitter(frames.coordinate)).fit_on_frame_grids(
        frames, frames.truth.position, options
    )


def infer_diagnostics(frames: Frames, fitter: Fitter) -> FrameDiagnostics:
    observations = CoordinateConversion(frames, fitter.manifest).build_observations(frames)
    return fitter.client.infer_diagnostics(observations)
