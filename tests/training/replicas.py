"""Run as a program: prints the relative difference between the gradients of two replicas and of one device."""

import sys

import numpy as np
import tensorflow as tf

from tfp_profiles.saved_model.export import restore_model
from tfp_profiles.saved_model.manifest import get_bundled_model_directory
from tfp_profiles.training.config import TrainConfig
from tfp_profiles.training.losses import compute_losses
from tfp_profiles.training.step import compute_gradients
from tfp_profiles.training.strategy import create_strategy
from tools.bundled_models import SimulatedDataset

if sys.argv[1] == "mirrored":
    cpu = tf.config.list_physical_devices("CPU")[0]
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
strategy, config = create_strategy(sys.argv[1]), TrainConfig(held_out_weight=0)
assert strategy.num_replicas_in_sync == 2

single = restore_model(get_bundled_model_directory("reff"))
with strategy.scope():
    mirrored = restore_model(get_bundled_model_directory("reff"))
dataset = SimulatedDataset(single.architecture, 0)
dataset.add_machines(4)
batch = dataset.build_batch(8, np.random.default_rng(0))
run = tf.function(
    lambda *args: strategy.run(lambda *a: compute_gradients(mirrored, *a, config)[0], args), autograph=False
)
actual = strategy.experimental_local_results(run(batch, tf.constant([7, 0])))[0]

with tf.GradientTape() as tape:
    halves = [
        {name: tf.constant(array[4 * r : 4 * r + 4]) for name, array in batch.items()} for r in range(2)
    ]
    loss = tf.reduce_mean(
        [compute_losses(single, half, tf.constant([7, r]), config)["total"] for r, half in enumerate(halves)]
    )
expected = tape.gradient(loss, single.trainable_variables, unconnected_gradients="zero")
differences = [a - b for a, b in zip(actual, map(tf.convert_to_tensor, expected), strict=True)]
print(float(tf.linalg.global_norm(differences) / tf.linalg.global_norm(expected)))
