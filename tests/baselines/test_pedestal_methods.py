import numpy as np
import pytest

from baselines.methods.registry import PEDESTAL_METHODS
from baselines.pedestal_simulator import PedestalScenario, simulate_pedestal_shot


@pytest.mark.parametrize("method", PEDESTAL_METHODS.values(), ids=list(PEDESTAL_METHODS))
def test_method_recovers_the_gradient_of_a_narrow_pedestal_with_an_outlier(method):
    if skip_reason := method.get_skip_reason(None):
        pytest.skip(skip_reason)
    frames = simulate_pedestal_shot(PedestalScenario(0.03, noise=0.02), 1, 0).frames.replace(
        ne=None, ne_error=None
    )
    frames.te[0, 25] *= 3
    fit, expected = method.module.fit(frames, frames.truth.position), frames.truth.te_gradient
    assert np.linalg.norm(fit["te_gradient"] - expected) < 0.2 * np.linalg.norm(expected)
    if method.name == "mtanh":
        assert fit["te_pedestal_width"][0, 0] == pytest.approx(0.03, rel=0.05)
