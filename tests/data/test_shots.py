import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfp_profiles import Frames
from tfp_profiles.data.shots import batch_whole_shots, group_rows_by_shot


@given(st.lists(st.integers(1, 30), min_size=1, max_size=8), st.integers(1, 40))
def test_batches_keep_order_and_whole_shots_for_any_chunk_size(shot_lengths, chunk_size):
    shot = np.repeat(np.arange(len(shot_lengths)), shot_lengths)
    frames = Frames(position=[0.0], coordinate="reff", te=np.arange(len(shot))[:, None], shot=shot)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tfp_profiles.data.shots._MAX_BATCH_FRAMES", 20)
        expected = list(batch_whole_shots([frames]))
        actual = list(batch_whole_shots(frames[i : i + chunk_size] for i in range(0, len(shot), chunk_size)))
    assert [len(batch) for batch in actual] == [len(batch) for batch in expected]
    assert np.concatenate([batch.te[:, 0] for batch in actual]).tolist() == list(range(len(shot)))
    assert max(map(len, actual)) <= 20
    assert all(
        shot_lengths[a.shot[-1]] > 20 for a, b in itertools.pairwise(actual) if a.shot[-1] == b.shot[0]
    )


def test_campaigns_may_reuse_shot_numbers():
    frames = Frames(
        position=[0.0], coordinate="reff", te=np.ones((4, 1)), shot=[7, 1, 7, 7], campaign=list("aaab")
    )
    assert [rows.tolist() for rows in group_rows_by_shot(frames)] == [[0, 2], [1], [3]]
