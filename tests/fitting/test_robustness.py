import warnings

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from tfp_profiles import Status

CORRUPT_VALUES = [np.nan, 0.0, -1.0, 1e-30, 1e30, np.inf]


@settings(max_examples=30)
@given(
    seed=st.integers(0, 10**6),
    frame_count=st.sampled_from([1, 6, 14]),
    channel_count=st.sampled_from([1, 3, 5, 9, 40]),
    fraction=st.sampled_from([0.02, 0.3, 0.9]),
    options=st.sampled_from([{}, {"smooth_time": True}, {"times": [0.005]}, {"channel_gains": False}]),
)
def test_any_corruption_gives_a_consistent_result(
    fitter, create_shot, seed, frame_count, channel_count, fraction, options
):
    rng = np.random.default_rng(seed)
    position = np.sort(rng.uniform(-1.1, 1.1, channel_count)).round(rng.choice([1, 4]))
    frames = create_shot(frame_count, position=position, system=rng.choice(["a", "b"], channel_count))
    for name in rng.choice(frames.point_fields, 2, replace=False):
        array = getattr(frames, name)
        is_corrupt = rng.random(array.shape) < fraction
        array[is_corrupt] = rng.choice(CORRUPT_VALUES, is_corrupt.sum())
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        result = fitter.fit(frames, grid=[0.5], **options).isel(point=0)
    np.testing.assert_array_equal(result["status"] > 0, result["quality_flags"] > 0)
    for q in ("te", "ne"):
        np.testing.assert_array_equal(result[f"{q}_status"] > 0, result[f"{q}_quality_flags"] > 0)
        np.testing.assert_array_equal(
            result[f"{q}_status"] <= Status.NOVEL, ~np.isnan(result[q] + result[f"{q}_std"])
        )
