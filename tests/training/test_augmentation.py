import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tfp_profiles.model.architecture import Architecture
from tfp_profiles.training import augmentation


@given(seed=st.integers(0, 1000), is_symmetric=st.booleans())
def test_a_perturbed_frame_stays_consistent_with_its_labels(seed, is_symmetric):
    position = np.tile(np.linspace(0, 1, 4000), (4, 1))
    batch = {"position": position, "target_position": position}
    for q in ("te", "ne"):
        batch |= {q: np.exp(-(position**2)), f"{q}_error": np.ones_like(position)}
        batch |= {f"target_{q}": -(position**2), f"target_{q}_slope": -2 * position}
    augmentation.perturb_profiles(
        batch, np.ones((4, 1), bool), Architecture(is_symmetric), np.random.default_rng(seed)
    )
    np.testing.assert_allclose(np.log(batch["te"]), batch["target_te"], atol=1e-9)
    slope = np.gradient(batch["target_te"], axis=1) / np.gradient(batch["target_position"], axis=1)
    np.testing.assert_allclose(slope[:, 1:-1], batch["target_te_slope"][:, 1:-1], atol=0.01)


def test_small_gains_get_random_signs_and_large_ones_stay():
    gain = np.tile([1.05, 0.5], (200, 1))
    batch = {q + suffix: gain for q in ("te", "ne") for suffix in ("", "_error")}
    batch |= {f"{q}_calibration": np.log(gain) for q in ("te", "ne")}
    value = augmentation.randomize_calibration_signs(batch, Architecture(), np.random.default_rng(0))["ne"]
    np.testing.assert_allclose(np.unique(value[:, 0]), [1 / 1.05, 1.05], rtol=1e-6)
    np.testing.assert_array_equal(value[:, 1], 0.5)
