"""The batches of `train`: the archive's frames, with some simulated ones for replay."""

from collections.abc import Callable

import numpy as np

from tfp_profiles.model.architecture import Architecture
from tfp_profiles.training.augmentation import augment_batch, hold_out_channels
from tfp_profiles.training.config import TrainConfig
from tfp_profiles.training.example_cache import Arrays
from tfp_profiles.training.pseudo_labels import PseudoLabelDataset
from tfp_profiles.training.synthetic_examples import build_replay_dataset

# The replay fraction of a batch is a half for the smallest archives, and half of that at this frame count.
_REPLAY_HALF_FRACTION_FRAME_COUNT = 1500
_MIN_REPLAY_FRACTION = 0.12
_MAX_REPLAY_MACHINE_COUNT = 1000


def create_batch_builder(
    dataset: PseudoLabelDataset,
    architecture: Architecture,
    config: TrainConfig,
    batch_size: int,
    step_count: int,
    rng: np.random.Generator,
) -> Callable[[np.random.Generator], Arrays]:
    """Returns a function that samples `batch_size` frames."""
    cache, rows = dataset.cache, dataset.training_rows
    if config.objective == "elbo":
        return lambda rng: cache.read_batch(rng.choice(rows, batch_size))
    replay_fraction = max(0.5 / (1 + len(rows) / _REPLAY_HALF_FRACTION_FRAME_COUNT), _MIN_REPLAY_FRACTION)
    replay_count = round(batch_size * replay_fraction)
    machine_count = min(step_count * replay_count // 12 + 1, _MAX_REPLAY_MACHINE_COUNT)
    replay = build_replay_dataset(machine_count, architecture, cache.channel_count, rng)

    def build_batch(rng: np.random.Generator) -> Arrays:
        batch = augment_batch(
            cache.read_batch(rng.choice(rows, batch_size - replay_count)), architecture, rng
        )
        if replay_count:
            synthetic = augment_batch(
                replay.read_batch(rng.integers(len(replay), size=replay_count)), architecture, rng
            )
            batch = {name: np.concatenate([array, synthetic[name]]) for name, array in batch.items()}
        return batch | hold_out_channels(batch, architecture.quantities, rng)

    return build_batch
