"""The paper's own model: a learned basis and noise, a dense encoder and a diagonal posterior.

The encoder takes one machine's channels in a fixed order. First use trains it on the first simulator.
"""

import dataclasses
import functools

import numpy as np
import tensorflow as tf
import tf_keras

from baselines import campaigns
from baselines.methods.dense_model import Model, encode_frames
from tfp_profiles.data.frames import Frames

_BATCH_SIZE = 32


@dataclasses.dataclass(frozen=True)
class Settings:
    """The networks and their training.

    Attributes:
        basis_count: number of learned basis functions.
        width: of the encoder's two hidden layers.
        learning_rate: Adam's, before it falls to zero along a cosine.
        step_count: of 32 frames each.
        frame_count: in the archive.
    """

    basis_count: int = 24
    width: int = 128
    learning_rate: float = 2e-3
    step_count: int = 40_000
    frame_count: int = 12_000


CHOICES: dict[str, tuple[float, ...]] = {}


def fit(frames: Frames, grid: np.ndarray, settings: Settings | None = None) -> dict[str, np.ndarray]:
    return _train_model(settings or Settings()).predict_curves(frames, grid)


@functools.cache
def _train_model(settings: Settings) -> Model:
    tf_keras.utils.set_random_seed(0)
    archive = campaigns.simulate_training_frames(settings.frame_count)
    assert archive.truth
    archive = archive[np.flatnonzero(np.isfinite(archive.truth.te[:, 0]))]
    model = Model(archive, settings.basis_count, settings.width)
    data = {name: tf.constant(array) for name, array in encode_frames(archive, model.max_position).items()}
    schedule = tf_keras.optimizers.schedules.CosineDecay(settings.learning_rate, settings.step_count)
    optimizer = tf_keras.optimizers.legacy.Adam(schedule, global_clipnorm=1.0)

    @tf.function(jit_compile=True)
    def run_step(rows: tf.Tensor, noise: tf.Tensor) -> None:
        with tf.GradientTape() as tape:
            loss = model.compute_loss({name: tf.gather(array, rows) for name, array in data.items()}, noise)
        optimizer.minimize(loss, model.trainable_variables, tape=tape)

    rng = np.random.default_rng(0)
    for _ in range(settings.step_count):
        run_step(
            rng.integers(len(archive), size=_BATCH_SIZE),
            rng.standard_normal((_BATCH_SIZE, settings.basis_count + 2), "f"),
        )
    return model
