"""Smooth kinetic profiles, gradients and uncertainties from Thomson scattering and charge exchange."""

import importlib
from typing import TYPE_CHECKING, Any

from tfp_profiles.version import __version__ as __version__

if TYPE_CHECKING:
    from tfp_profiles.data.frames import Frames as Frames
    from tfp_profiles.data.status import QualityFlag as QualityFlag
    from tfp_profiles.data.status import Status as Status
    from tfp_profiles.errors import ProfileError as ProfileError
    from tfp_profiles.fitting.fitter import Fitter as Fitter
    from tfp_profiles.fitting.fitter import connect as connect
    from tfp_profiles.fitting.fitter import fit as fit
    from tfp_profiles.fitting.fitter import load as load
    from tfp_profiles.formats import read as read
    from tfp_profiles.plots import draw as draw
    from tfp_profiles.simulation.shots import simulate as simulate
    from tfp_profiles.training.config import TrainConfig as TrainConfig
    from tfp_profiles.training.train import train as train

# Names load on first use, so that reading a file or asking for help never waits for TensorFlow.
_MODULE_BY_NAME = {
    "Fitter": "fitting.fitter",
    "Frames": "data.frames",
    "ProfileError": "errors",
    "QualityFlag": "data.status",
    "Status": "data.status",
    "TrainConfig": "training.config",
    "connect": "fitting.fitter",
    "draw": "plots",
    "fit": "fitting.fitter",
    "load": "fitting.fitter",
    "read": "formats",
    "simulate": "simulation.shots",
    "train": "training.train",
}
__all__ = list(_MODULE_BY_NAME)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULE_BY_NAME[name]}"), name)
