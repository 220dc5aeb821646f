"""The one training step, for any tf.distribute strategy: float32, static shapes, and compilable by XLA."""

import contextlib
from collections.abc import Iterator

import tensorflow as tf
import tf_keras

from tfp_profiles.model.profile_model import ProfileModel
from tfp_profiles.training.config import TrainConfig
from tfp_profiles.training.losses import Batch, compute_losses

Losses = dict[str, tf.Tensor]

_MAX_WARMUP_STEPS = 100


@contextlib.contextmanager
def use_full_precision() -> Iterator[None]:
    """Forbids TF32 products on a GPU and bfloat16 ones on a TPU, with which the Cholesky factors fail."""
    was_enabled = tf.config.experimental.tensor_float_32_execution_enabled()
    tf.config.experimental.enable_tensor_float_32_execution(False)
    try:
        yield
    finally:
        tf.config.experimental.enable_tensor_float_32_execution(was_enabled)


def build_optimizer(learning_rate: float, step_count: int) -> tf_keras.optimizers.legacy.Optimizer:
    """Returns Adam with a linear warm-up and a cosine decay."""
    decay = tf_keras.optimizers.schedules.CosineDecay(learning_rate, step_count, alpha=0.01)
    warmup_steps = max(min(_MAX_WARMUP_STEPS, step_count // 5), 1)

    # The schedule's own warm-up has a conditional, for which an accelerator would wait on the host.
    def get_learning_rate() -> tf.Tensor:
        step = tf.cast(optimizer.iterations, tf.float32)
        return decay(step) * tf.minimum((step + 1) / warmup_steps, 1.0)

    optimizer = tf_keras.optimizers.legacy.Adam(get_learning_rate, beta_2=0.99)
    return optimizer


def compute_gradients(
    model: ProfileModel, batch: Batch, seed: tf.Tensor, config: TrainConfig, jit_compile: bool = False
) -> tuple[list[tf.Tensor], Losses]:
    """In a replica: takes its part of the global batch, and returns the whole batch's gradients and losses."""
    context = tf.distribute.get_replica_context()
    replica_index, replica_count = context.replica_id_in_sync_group, context.num_replicas_in_sync
    replica_batch = {
        name: tf.gather(tf.stack(tf.split(array, replica_count)), replica_index)
        for name, array in batch.items()
    }

    # The all-reduce and the optimizer stay outside, since XLA cannot compile across replicas.
    def differentiate(batch: Batch, seed: tf.Tensor) -> tuple[list[tf.Tensor], Losses]:
        with tf.GradientTape() as tape:
            losses = compute_losses(model, batch, seed, config)
            means = {name: tf.reduce_mean(loss) / replica_count for name, loss in losses.items()}
        gradients = tape.gradient(means["total"], model.trainable_variables, unconnected_gradients="zero")
        return [tf.convert_to_tensor(gradient) for gradient in gradients], means

    function = tf.function(differentiate, jit_compile=True, autograph=False) if jit_compile else differentiate
    # Replicas that shared a seed would draw the same samples.
    return context.all_reduce(
        "sum", function(replica_batch, seed + tf.stack([0, tf.cast(replica_index, tf.int32)]))
    )


def build_step(
    model: ProfileModel,
    optimizer: tf_keras.optimizers.legacy.Optimizer,
    strategy: tf.distribute.Strategy,
    config: TrainConfig,
    jit_compile: bool = False,
) -> tf.types.experimental.PolymorphicFunction:
    """Returns a function of a global batch and a seed, which updates the model and returns the mean losses."""

    def run_replica_step(batch: Batch, seed: tf.Tensor) -> Losses:
        gradients, losses = compute_gradients(model, batch, seed, config, jit_compile)
        # Normalized, so that no single frame can dominate the weights. A non-finite gradient is dropped.
        norm = tf.linalg.global_norm(gradients)
        gradients = [
            tf.where(tf.math.is_finite(norm), gradient / (norm + 1e-12), 0.0) for gradient in gradients
        ]
        optimizer.apply_gradients(
            zip(gradients, model.trainable_variables, strict=True), experimental_aggregate_gradients=False
        )
        return losses | {"gradient_norm": norm}

    @tf.function(autograph=False, reduce_retracing=True)
    def run_step(batch: Batch, seed: tf.Tensor) -> Losses:
        return strategy.experimental_local_results(strategy.run(run_replica_step, args=(batch, seed)))[0]

    return run_step
