"""Builds a bundled model from simulated machines, whose true profiles are the labels.

python -m tools.build_bundled train NAME     trains and exports
python -m tools.build_bundled export NAME... exports the same weights again, after a change to the graph
"""

import functools
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import tf_keras
from absl import app, flags

from tfp_profiles.model.profile_model import ProfileModel
from tfp_profiles.saved_model.export import export_model, restore_model
from tfp_profiles.saved_model.manifest import Manifest, find_model_directory
from tfp_profiles.training.config import TrainConfig
from tfp_profiles.training.initialization import initialize_prior
from tfp_profiles.training.loop import TrainingLoopConfig, run_training_loop
from tfp_profiles.training.losses import build_validator
from tfp_profiles.training.strategy import create_strategy
from tools.bundled_models import ARCHITECTURES, TRAINED_QUANTITIES, SimulatedDataset

_OUTPUT = flags.DEFINE_string("output", "saved_models", "The model replaces OUTPUT/NAME.")
_WORK = flags.DEFINE_string("work", "build", "The directory for checkpoints.")
_STEPS = flags.DEFINE_integer("steps", 10_000, "Training steps.")
_BATCH = flags.DEFINE_integer("batch", 24, "Frames in a step.")
_MACHINES = flags.DEFINE_integer("machines", 9_000, "Simulated machines for `train`, with one shot each.")
_LEARNING_RATE = flags.DEFINE_float("learning_rate", 2e-3, "At its peak.")
_INIT = flags.DEFINE_string("init", None, "A model whose weights are the initial ones.")
_SEED = flags.DEFINE_integer("seed", 0, "Of the simulation and the training.")
# True profiles are more reliable than pseudo-labels, and need no held-out points beside them.
_LOSS_WEIGHTS: dict[str, Any] = {"label_weight": 200.0, "held_out_weight": 0.0}


def get_config() -> TrainConfig:
    return TrainConfig(_STEPS.value, _SEED.value, _BATCH.value, _LEARNING_RATE.value, **_LOSS_WEIGHTS)


def create_model(dataset: SimulatedDataset) -> ProfileModel:
    if _INIT.value:
        return restore_model(find_model_directory(_INIT.value))
    model = ProfileModel(dataset.architecture)
    initialize_prior(model, dataset.sample_frames(1500, np.random.default_rng(_SEED.value)), _SEED.value)
    return model


def train_model(name: str) -> None:
    strategy, dataset, held_out = (
        create_strategy("one_device"),
        *(SimulatedDataset(ARCHITECTURES[name], [_SEED.value, index]) for index in range(2)),
    )
    dataset.add_machines(_MACHINES.value)
    held_out.add_machines(min(_MACHINES.value, 300))
    with strategy.scope():
        model = create_model(dataset)
    validate = build_validator(model, held_out.sample_frames(600, np.random.default_rng(0)))
    build_batch = functools.partial(dataset.build_batch, _BATCH.value)
    loop = TrainingLoopConfig(build_batch, validate, _STEPS.value, Path(_WORK.value, name))
    history = run_training_loop(model, loop, get_config(), strategy)
    replace_model(name, model, {"config": vars(get_config()), "metrics_history": history})


def export_again(name: str) -> None:
    directory = find_model_directory(Path(_OUTPUT.value, name))
    replace_model(name, restore_model(directory), Manifest.read(directory).training)


def replace_model(name: str, model: ProfileModel, training: dict[str, Any]) -> None:
    """The bundled models keep their paths, so the new one becomes version 1."""
    family = "flux" if model.architecture.is_symmetric else "chord"
    exported = export_model(
        model, Manifest(model.architecture, family, training=training), Path(_OUTPUT.value, name)
    )
    if exported.name != "1":
        shutil.rmtree(exported.with_name("1"))
        exported.rename(exported.with_name("1"))
    print(exported.with_name("1"))
    for quantity, source in TRAINED_QUANTITIES.items():
        if model.architecture.quantities == (source,):
            twin = ProfileModel(ARCHITECTURES[f"{quantity}_{family}"])
            twin.set_weights(model.get_weights())
            replace_model(f"{quantity}_{family}", twin, training)


def main(argv: list[str]) -> None:
    actions = {"train": train_model, "export": export_again}
    if len(argv) < 3 or argv[1] not in actions or not set(argv[2:]) <= set(ARCHITECTURES):
        raise app.UsageError(f"Give one of {', '.join(actions)}, then names from {', '.join(ARCHITECTURES)}.")
    for name in argv[2:]:
        tf_keras.utils.set_random_seed(_SEED.value)
        actions[argv[1]](name)


if __name__ == "__main__":
    app.run(main)
