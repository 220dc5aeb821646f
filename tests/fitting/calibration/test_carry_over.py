import numpy as np
import pytest

from tfp_profiles import ProfileError, Status, formats
from tfp_profiles.data.status import QualityFlag
from tfp_profiles.fitting.options import FitOptions

GAINS = np.exp(0.08 * np.random.default_rng(1).normal(size=80))
GAINS[[20, 61]] = 0.5, 6.0
GRID = np.linspace(0.05, 0.9, 18)


@pytest.fixture(scope="module")
def earlier(fitter, create_shot):
    return fitter.fit(create_shot(ne=GAINS))


def test_a_single_frame_gets_the_accuracy_of_a_whole_shot(
    fitter, create_shot, compute_truth, earlier, tmp_path
):
    formats.write_result(path := tmp_path / "earlier.h5", [earlier])
    frames = create_shot(30, ne=1.2 * GAINS, seed=1)
    single_frames = frames.replace(shot=np.arange(30))
    results = [
        fitter.fit(frames, grid=GRID),
        *(fitter.fit(single_frames, grid=GRID, calibration=c) for c in (path, None)),
    ]
    own, carried, none = (np.abs(r["ne"] / (1.2 * compute_truth(GRID)[1]) - 1).mean() for r in results)
    assert carried < 1.15 * own < none * 1.15
    assert np.all(results[1]["status"] == Status.OK)
    np.testing.assert_allclose(results[1]["ne_gain"][7], earlier["ne_gain"][-1], rtol=1e-5)
    assert results[1]["ne_channel_status"][7, [20, 61]].values.tolist() == [1, 2]
    assert (results[1]["ne_std"] / results[0]["ne_std"]).median() == pytest.approx(1.1, abs=0.35)


@pytest.mark.parametrize("frame_count", [1, 12])
def test_gains_that_no_longer_hold_are_flagged_and_not_used(fitter, create_shot, earlier, frame_count):
    frames = create_shot(frame_count, ne=np.exp(0.08 * np.random.default_rng(2).normal(size=80)))
    actual, expected = fitter.fit(frames, calibration=earlier), fitter.fit(frames)
    assert np.all(actual["ne_quality_flags"] == QualityFlag.CALIBRATION_CHANGED)
    assert not actual["te_quality_flags"].any()
    assert np.max(np.abs(actual["ne"] - expected["ne"]) / expected["ne_std"]) < 0.3


def test_a_longer_shot_refines_the_carried_gains(fitter, create_shot, earlier):
    result = fitter.fit(
        create_shot(20, ne=GAINS * np.where(np.arange(80) == 45, 1.6, 1), seed=1), calibration=earlier
    )
    assert np.all(result["status"] == Status.OK)
    assert result["ne_gain"][0, 45] / earlier["ne_gain"][0, 45] == pytest.approx(1.6, rel=0.05)


def test_an_unusable_calibration_is_rejected(fitter, create_shot, earlier, tmp_path):
    (text_file := tmp_path / "notes.h5").write_text("no HDF5")
    for calibration, cause in (
        (text_file, "notes.h5: cannot be read as a result"),
        (tmp_path / "absent.h5", "absent.h5: cannot be read"),
        (fitter.fit(create_shot(2)), "holds no channel gains"),
        ([1.0, 2.0], "Give the result of an earlier fit"),
    ):
        with pytest.raises(ProfileError, match=cause):
            FitOptions(calibration=calibration)
    with pytest.raises(ProfileError, match="nochannel_gains"):
        FitOptions(calibration=earlier, channel_gains=False)
    with pytest.raises(ProfileError, match="has 80 te channels, but the frames have 30"):
        fitter.fit(create_shot(1, position=np.linspace(0, 1, 30)), calibration=earlier)
