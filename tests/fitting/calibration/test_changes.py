import numpy as np
import pytest

from tfp_profiles.fitting.calibration.changes import split_at_gain_changes
from tfp_profiles.saved_model.client import ObservationBatch


def split_shot(factor, seed, position):
    """`factor` is [frame, channel], and multiplies a flat profile with 4% noise."""
    value = np.random.default_rng(seed).normal(1, 0.04, (len(factor), 1, len(position))) * factor[:, None]
    observations = ObservationBatch(np.tile(position, (len(factor), 1)), value, 0.04 * value)
    return split_at_gain_changes(observations, np.arange(len(factor)), np.arange(len(position)), True)


@pytest.mark.parametrize(
    ("frame_count", "channel_count", "shot_count"), [(10, 280, 100), (10, 4000, 10), (60, 280, 30)]
)
def test_noise_does_not_split_a_shot(frame_count, channel_count, shot_count):
    factor, position = np.ones((frame_count, channel_count)), np.arange(channel_count)
    assert sum(len(split_shot(factor, seed, position)) > 1 for seed in range(shot_count)) <= 0.02 * shot_count


def test_a_step_is_found_at_its_frame_and_the_rougher_segment_is_marked():
    factor = np.ones((40, 60))
    factor[:25, 30:] = 1.25
    first, second = split_shot(factor, 0, np.arange(60))
    assert (len(first.rows), first.has_changed.item(), second.has_changed.item()) == (25, True, False)
    assert first.step.item() == pytest.approx(np.log(1.25), abs=0.05)


def test_a_change_of_the_gradient_across_dead_channels_is_no_step():
    position = np.delete(np.arange(70), np.arange(30, 38))
    factor = np.exp(0.03 * np.outer(np.arange(40) < 25, position))
    assert len(split_shot(factor, 0, position)) == 1
