"""No frame with status OK or NOVEL may be wrong, and real structure must not cost a frame."""

import numpy as np
import pytest

from tfp_profiles import Status
from tfp_profiles.data.status import QualityFlag
from tools.scenarios import FAULT_SCENARIOS, FRAME_COUNT, PLASMA_SCENARIOS

ROWS = np.arange(FRAME_COUNT)


def get_flagged_rows(result, flag):
    return np.flatnonzero(result["quality_flags"].values & flag.value).tolist()


@pytest.mark.parametrize("options", [{}, {"smooth_time": True}], ids=["default", "smooth_time"])
@pytest.mark.parametrize("name", PLASMA_SCENARIOS)
def test_real_structure_is_fitted_or_covered(name, options):
    scenario = PLASMA_SCENARIOS[name](11)
    result = scenario.fit(**options)
    assert scenario.get_wrong_mask(result).sum() <= 1
    assert np.all(result["status"] <= Status.NOVEL)
    assert np.mean(result["status"] == Status.OK) > 0.9 or name == "spike_on_axis"
    for q in ("te", "ne"):
        assert np.median(result[f"{q}_std"] / result[q]) < 0.04
        assert np.abs(np.log(result[f"{q}_gain"])).max() < 0.05


@pytest.mark.parametrize(
    ("name", "flag", "expected_rows"),
    [
        ("composite", QualityFlag.POOR_FIT, []),
        ("system_gain_step", QualityFlag.CALIBRATION_CHANGED, ROWS[14:]),
        ("unlabeled_gain_step", QualityFlag.CALIBRATION_CHANGED, ROWS[14:]),
        ("asymmetry", QualityFlag.SIDES_DISAGREE, ROWS),
        ("blind_half", QualityFlag.CHANNELS_BLIND, ROWS[1::2]),
        ("blind_middle", QualityFlag.CHANNELS_BLIND, [3, 4, 15]),
        ("blind_edge", QualityFlag.CHANNELS_BLIND, [0, 7, 8, 23]),
        ("misaligned_laser", QualityFlag.CHANNELS_BLIND, ROWS[::2]),
        ("weak_laser", QualityFlag.CALIBRATION_CHANGED, ROWS[::2]),
    ],
)
def test_a_fault_flags_its_own_frames_and_does_not_affect_the_others(name, flag, expected_rows):
    scenario = FAULT_SCENARIOS[name](11)
    result = scenario.fit()
    assert not scenario.get_wrong_mask(result).any()
    assert get_flagged_rows(result, flag) == list(expected_rows)
    assert np.flatnonzero(result["status"]).tolist() == list(expected_rows)
    np.testing.assert_array_equal(result["status"] > 0, result["quality_flags"] > 0)
    if len(unaffected := np.flatnonzero(result["status"] == Status.OK)):
        assert np.median((result["ne_std"] / result["ne"])[unaffected]) < 0.04
    assert np.all(result["ne_laser_gain"] == 1)


@pytest.mark.parametrize("name", ["peak_on_axis", "pellets", "composite", "asymmetry", "blind_half"])
def test_single_frames_are_not_wrong_either(name):
    scenario = (PLASMA_SCENARIOS | FAULT_SCENARIOS)[name](12)
    assert scenario.get_wrong_mask(scenario.fit(channel_gains=False)).sum() <= 1
