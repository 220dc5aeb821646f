import numpy as np
import pytest

from tfp_profiles import Frames
from tfp_profiles.fitting.fitter import resolve_fitter


@pytest.fixture(scope="session")
def fitter():
    return resolve_fitter("rho_tor")


@pytest.fixture(scope="session")
def compute_truth():
    """Returns Te and ne as functions of rho, in keV and 1e19 m^-3."""

    def compute_profiles(rho):
        edge = 0.5 - 0.5 * np.tanh((np.abs(rho) - 0.92) / 0.12)
        return 2 * np.exp(-2 * rho**2) * edge + 0.02, 3 * (1 - 0.3 * rho**2) * edge + 0.1

    return compute_profiles


@pytest.fixture(scope="session")
def create_shot(compute_truth):
    """Creates a shot with 3% noise. `te` and `ne` are factors that broadcast to [frame, channel]."""

    def create_frames(frame_count=40, te=1.0, ne=1.0, seed=0, position=None, **fields):
        position = np.linspace(-1.1, 1.12, 80) if position is None else position
        noise = 1 + 0.03 * np.random.default_rng(seed).normal(size=(2, frame_count, len(position)))
        true_te, true_ne = compute_truth(position)
        te, ne = true_te * te * np.ones((frame_count, 1)), true_ne * ne * np.ones((frame_count, 1))
        defaults = {"coordinate": "rho_tor", "time": 0.01 * np.arange(frame_count)}
        return Frames(
            position=position,
            te=te * noise[0],
            te_error=0.03 * te,
            ne=ne * noise[1],
            ne_error=0.03 * ne,
            units={"te": "keV", "ne": "1e19 m^-3", "time": "s"},
            **defaults | fields,
        )

    return create_frames
