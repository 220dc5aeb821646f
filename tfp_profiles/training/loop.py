"""Runs the steps, with validation, checkpoints, early stopping and a check for divergence."""

import dataclasses
import json
import math
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import tensorflow as tf
from tqdm import tqdm

from tfp_profiles.errors import ProfileError
from tfp_profiles.model.profile_model import ProfileModel
from tfp_profiles.training.config import TrainConfig
from tfp_profiles.training.example_cache import Arrays
from tfp_profiles.training.step import build_optimizer, build_step, use_full_precision
from tfp_profiles.training.strategy import get_device_type, is_chief

Metrics = dict[str, float]

_EVALUATION_COUNT = 20
_MAX_EVALUATIONS_WITHOUT_IMPROVEMENT = 10
_PREFETCHED_BATCH_COUNT = 4


@dataclasses.dataclass(frozen=True)
class TrainingLoopConfig:
    """
    Attributes:
        build_batch: makes a step's global batch from that step's own generator, so that a resumed run repeats it.
        validate: returns the model's loss on held-out frames.
        run_directory: for the checkpoint and the TensorBoard summaries. A run resumes from its checkpoint.
    """

    build_batch: Callable[[np.random.Generator], Arrays]
    validate: Callable[[], float]
    step_count: int
    run_directory: Path


@use_full_precision()
def run_training_loop(
    model: ProfileModel, loop: TrainingLoopConfig, config: TrainConfig, strategy: tf.distribute.Strategy
) -> list[Metrics]:
    """Leaves the weights of the best evaluation in `model`, and returns the metrics of every evaluation."""
    with strategy.scope():
        optimizer = build_optimizer(config.learning_rate, loop.step_count)
    # TPUStrategy compiles the step by itself, and XLA is slower than the plain kernels on a CPU.
    step = build_step(model, optimizer, strategy, config, jit_compile=get_device_type(strategy) == "GPU")
    # The optimizer creates its variables when it is first traced, and the checkpoint needs them.
    step.get_concrete_function(*next(iter(_build_dataset(loop, config.seed, 0))))
    best = {key: tf.Variable(value, trainable=False) for key, value in model.get_weights().items()}
    history_json = tf.Variable("[]", trainable=False)
    checkpoint = tf.train.Checkpoint(
        weights=model.get_variables(), optimizer=optimizer, best=best, history=history_json
    )
    manager = tf.train.CheckpointManager(checkpoint, str(loop.run_directory), max_to_keep=1)
    manager.restore_or_initialize()
    history: list[Metrics] = json.loads(history_json.numpy())

    step_index, interval = (
        int(history[-1]["step"]) if history else 0,
        math.ceil(loop.step_count / _EVALUATION_COUNT),
    )
    inputs = iter(_build_dataset(loop, config.seed, step_index))
    with tqdm(
        total=loop.step_count, initial=step_index, desc="training", unit="step", disable=None
    ) as progress:
        while (
            step_index < loop.step_count
            and _count_evaluations_since_best(history) < _MAX_EVALUATIONS_WITHOUT_IMPROVEMENT
        ):
            losses = []
            for _ in range(min(interval, loop.step_count - step_index)):
                losses.append(step(*next(inputs)))
                progress.update()
            step_index += len(losses)
            history.append(_summarize_losses(losses, loop.validate(), step_index))
            progress.set_postfix(validation=f"{history[-1]['validation']:.4g}")
            if _count_evaluations_since_best(history) == 0:
                for key, value in model.get_weights().items():
                    best[key].assign(value)
            if is_chief(strategy):
                history_json.assign(json.dumps(history))
                manager.save(step_index)
                _write_summaries(loop.run_directory, history[-1])
    model.set_weights({key: variable.numpy() for key, variable in best.items()})
    return history


def _build_dataset(loop: TrainingLoopConfig, seed: int, first_step: int) -> tf.data.Dataset:
    """Returns each step's batch and seed, which are prepared while the step before runs.

    Batches may differ in their channel counts.
    """

    def generate_inputs() -> Iterator[tuple[Arrays, np.ndarray]]:
        for step_index in range(first_step, loop.step_count + 1):
            rng = np.random.default_rng([seed, step_index])
            yield loop.build_batch(rng), rng.integers(2**30, size=2, dtype=np.int32)

    specs = tf.nest.map_structure(
        lambda array: tf.TensorSpec([None] * array.ndim, array.dtype), next(generate_inputs())
    )
    return tf.data.Dataset.from_generator(generate_inputs, output_signature=specs).prefetch(
        _PREFETCHED_BATCH_COUNT
    )


def _summarize_losses(losses: list[dict[str, tf.Tensor]], validation: float, step_index: int) -> Metrics:
    table = np.array([[float(loss) for loss in step_losses.values()] for step_losses in losses])
    is_finite = np.isfinite(table).all(axis=1)
    if is_finite.mean() <= 0.5 or not math.isfinite(validation):
        raise ProfileError(
            f"training diverged by step {step_index}; nothing was exported. Lower --learning_rate."
        )
    medians = dict(zip(losses[0], np.median(table[is_finite], axis=0).tolist(), strict=True))
    return {"step": step_index, **medians, "validation": validation}


def _count_evaluations_since_best(history: list[Metrics]) -> int:
    return int(np.argmin([metrics["validation"] for metrics in reversed(history)])) if history else 0


def _write_summaries(run_directory: Path, metrics: Metrics) -> None:
    writer = tf.summary.create_file_writer(str(run_directory))
    with writer.as_default(step=int(metrics["step"])):
        for name in metrics.keys() - {"step"}:
            tf.summary.scalar(name, metrics[name])
    writer.close()
