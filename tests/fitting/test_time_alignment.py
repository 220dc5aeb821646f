import numpy as np

from tfp_profiles import Status
from tfp_profiles.data.status import QualityFlag
from tfp_profiles.fitting.posterior import ShotPosterior
from tfp_profiles.fitting.quality.frame_quality import FrameQuality
from tfp_profiles.fitting.temporal.resampling import ResampledPosterior
from tfp_profiles.fitting.time_alignment import align_to_times


def test_fits_are_interpolated_only_across_short_gaps():
    time, status = np.arange(8.0)[::-1], np.array([0, 1, 2, 2, 2, 0, 3, 0])
    flags = np.array(
        [0, QualityFlag.POOR_FIT, *[QualityFlag.NO_PLASMA] * 3, 0, QualityFlag.TOO_FEW_POINTS, 0]
    )
    mean, scale = np.where(status <= 1, 10 * time, np.nan)[:, None, None], np.zeros((8, 1, 1, 1))
    posterior = ShotPosterior(status, np.zeros((8, 2)), mean, scale, scale)
    source = ResampledPosterior(posterior, np.arange(8), time, np.ones(8), np.zeros(8, bool))
    times = np.array([-2, -0.5, 1, 2.5, 4, 6.5, 7, np.nan])
    actual, quality = align_to_times(
        source, FrameQuality(status[:, None], flags[:, None], np.ones((8, 1))), times
    )
    np.testing.assert_allclose(actual.posterior.mean.ravel(), [np.nan, 0, 10, 20, np.nan, 65, 70, np.nan])
    assert quality.status.ravel().tolist() == [3, 0, 0, 0, Status.NO_PLASMA, Status.NOVEL, 0, 3]
    np.testing.assert_array_equal(quality.status > 0, quality.flags > 0)
    # Halfway, the change between the two frames may or may not have happened.
    assert np.linalg.norm(actual.posterior.scale[[2, 6]], axis=-1).ravel().tolist() == [10, 0]
