import numpy as np
import pytest

from tfp_profiles import ProfileError, TrainConfig
from tfp_profiles.model.profile_model import ProfileModel
from tfp_profiles.training.augmentation import augment_batch
from tfp_profiles.training.loop import TrainingLoopConfig, run_training_loop
from tfp_profiles.training.strategy import create_strategy


@pytest.fixture(scope="module")
def run_loop(synthetic_cache, small_architecture):
    """Trains one small model from the same weights each time."""
    strategy = create_strategy("one_device")
    with strategy.scope():
        model = ProfileModel(small_architecture)
    initial_weights = model.get_weights()

    def build_batch(rng):
        return augment_batch(
            synthetic_cache.read_batch(rng.integers(len(synthetic_cache), size=4)), small_architecture, rng
        )

    def run(run_directory, validation_losses):
        model.set_weights(initial_weights)
        loop = TrainingLoopConfig(build_batch, iter(validation_losses).__next__, 40, run_directory)
        history = run_training_loop(model, loop, TrainConfig(held_out_weight=0), strategy)
        changes = [(array - initial_weights[key]).ravel() for key, array in model.get_weights().items()]
        return history, np.concatenate(changes)

    return run


def test_a_run_that_diverged_resumes_and_ends_as_an_uninterrupted_one(run_loop, tmp_path):
    # The loss is lowest at the eighth of twenty evaluations, so the run stops early, at the eighteenth.
    losses = [*range(0, -8, -1), *range(1, 13)]
    history, change = run_loop(tmp_path / "uninterrupted", losses)
    assert history[-1]["step"] == 36
    with pytest.raises(ProfileError, match="diverged by step 10"):
        run_loop(tmp_path / "interrupted", [*losses[:4], np.nan])
    resumed_history, resumed_change = run_loop(tmp_path / "interrupted", losses[4:])
    # Two uninterrupted runs also differ in their rounding.
    assert resumed_history == [pytest.approx(metrics, rel=0.02) for metrics in history]
    assert np.linalg.norm(resumed_change - change) < 0.01 * np.linalg.norm(change)
    assert list((tmp_path / "uninterrupted").glob("events.out.tfevents*"))
