"""From an archive to the next version of a model."""

import dataclasses
import hashlib
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
import tf_keras

from tfp_profiles.data.frames import Frames
from tfp_profiles.data.quantities import ELECTRON_QUANTITIES
from tfp_profiles.errors import ProfileError
from tfp_profiles.fitting.fitter import load
from tfp_profiles.model.profile_model import ProfileModel
from tfp_profiles.saved_model.export import export_model, restore_model
from tfp_profiles.saved_model.manifest import Manifest, find_model_directory, get_bundled_model_directory
from tfp_profiles.training.augmentation import hold_out_channels, randomize_calibration_signs
from tfp_profiles.training.batches import create_batch_builder
from tfp_profiles.training.config import TrainConfig
from tfp_profiles.training.example_cache import Arrays, ExampleCache
from tfp_profiles.training.initialization import average_with_initial_weights, initialize_from_pretrained
from tfp_profiles.training.loop import TrainingLoopConfig, run_training_loop
from tfp_profiles.training.losses import build_validator
from tfp_profiles.training.pseudo_labels import PseudoLabelDataset
from tfp_profiles.training.step import use_full_precision
from tfp_profiles.training.strategy import create_strategy, get_device_type, is_chief
from tfp_profiles.training.training_archive import TrainingArchive
from tfp_profiles.version import __version__

_MAX_SAMPLE_POINT_COUNT = 200_000
_MAX_SAMPLE_FRAME_COUNT = 1500
_NOVELTY_PERCENTILE = 98.5
# Labeling a frame costs a fit of its shot, which pays only if training then samples it a few times.
_SAMPLES_PER_LABELED_FRAME = 4
_MIN_LABELED_FRAME_COUNT = 3000


@dataclasses.dataclass(frozen=True)
class TrainingResult:
    """`model_directory` is None in a worker that is not the chief. Losses are nats per held-out frame."""

    model_directory: Path | None
    frame_count: int
    split: str
    initial_loss: float
    trained_loss: float

    @property
    def selected_model(self) -> str:
        return "trained" if self.trained_loss < self.initial_loss else "initial"

    def __str__(self) -> str:
        return (
            f"Trained on {self.frame_count:,} frames. Loss on held-out {self.split}: {self.initial_loss:.3f} "
            f"initially, {self.trained_loss:.3f} after training.\nThe {self.selected_model} model was selected"
            + (f", and is in {self.model_directory}" if self.model_directory else "")
        )


@use_full_precision()
def train(
    archive: Frames | Mapping[str, Iterable[Frames]],
    output: str | Path,
    config: TrainConfig | None = None,
    init: str | Path | None = None,
) -> TrainingResult:
    """Writes the next version below `output`. The same call resumes a run that was stopped.

    Args:
        archive: frames, or the chunks of each file by its name. They are read more than once.
        output: the directory of the model's versions.
        config: the settings.
        init: a model to fine-tune. By default training starts from a bundled one.
    """
    config, output = config or TrainConfig(), Path(output)
    strategy = create_strategy(config.strategy)
    files = {"the frames": [archive]} if isinstance(archive, Frames) else archive
    first = next(iter(next(iter(files.values()))))
    initial_directory = _find_initial_model(first, config, init)
    teacher = load(initial_directory)
    data = TrainingArchive(files, teacher.manifest)
    step_count = config.get_step_count(data.frame_count)
    batch_size = config.get_batch_size(get_device_type(strategy) != "CPU") * strategy.num_replicas_in_sync
    labeled_count = max(step_count * batch_size // _SAMPLES_PER_LABELED_FRAME, _MIN_LABELED_FRAME_COUNT)
    dataset = PseudoLabelDataset(data.sample_shots(labeled_count), teacher)
    cache, frame_count, rng = dataset.cache, len(dataset.training_rows), np.random.default_rng(config.seed)
    tf_keras.utils.set_random_seed(config.seed)

    initial = restore_model(initial_directory)
    validation = hold_out_channels(
        _sample_rows(cache, dataset.held_out_rows, rng), initial.architecture.quantities, rng
    )
    model = initialize_from_pretrained(
        initial, _sample_rows(cache, dataset.training_rows, rng), frame_count, config, strategy
    )
    run_id = hashlib.sha256(
        f"{__version__} {config} {cache.get_digest()} {teacher.manifest.identity}".encode()
    )
    loop = TrainingLoopConfig(
        create_batch_builder(dataset, model.architecture, config, batch_size, step_count, rng),
        build_validator(model, validation),
        step_count,
        output / "runs" / run_id.hexdigest()[:12],
    )
    metrics_history = run_training_loop(model, loop, config, strategy)
    average_with_initial_weights(model, initial, frame_count)
    result = TrainingResult(
        None, frame_count, dataset.split, build_validator(initial, validation)(), loop.validate()
    )
    if not is_chief(strategy):
        return result

    selected = model if result.selected_model == "trained" else initial
    record = {
        "config": vars(config),
        "initial_model": teacher.manifest.identity,
        "selected_model": result.selected_model,
        "metrics_history": metrics_history,
    }
    limit = _compute_novelty_limit(selected, _sample_rows(cache, np.arange(len(cache)), rng), rng)
    manifest = Manifest(
        selected.architecture,
        data.coordinate,
        data.units,
        limit,
        data_digest=cache.get_digest(),
        training=record,
    )
    return dataclasses.replace(result, model_directory=export_model(selected, manifest, output))


def _find_initial_model(frames: Frames, config: TrainConfig, init: str | Path | None) -> Path:
    """Returns `init`, or the bundled model for the quantity that `config` names or that `frames` hold."""
    if init:
        directory = find_model_directory(init)
        quantities = Manifest.read(directory).architecture.quantities
        if config.quantity not in (None, *quantities):
            raise ProfileError(
                f"{directory}: is a model of {' and '.join(quantities)}, not {config.quantity}. Omit --init."
            )
        return directory
    quantity = config.quantity or frames.quantities[0]
    if quantity in ELECTRON_QUANTITIES:
        return get_bundled_model_directory(frames.coordinate)
    if not config.quantity and len(frames.quantities) > 1:
        raise ProfileError(
            f"the archive holds {', '.join(frames.quantities)}, and each has its own model. Select one with --quantity."
        )
    return get_bundled_model_directory(frames.coordinate, (quantity,))


def _sample_rows(cache: ExampleCache, rows: np.ndarray, rng: np.random.Generator) -> Arrays:
    """Few rows are repeated, so that each copy has other points held out."""
    count = min(_MAX_SAMPLE_POINT_COUNT // cache.channel_count, _MAX_SAMPLE_FRAME_COUNT)
    return cache.read_batch(np.resize(rng.permutation(rows), count))


def _compute_novelty_limit(model: ProfileModel, sample: Arrays, rng: np.random.Generator) -> float:
    """`sample` is from all shots, since the held-out ones are too few to include the rare shapes."""
    output = model.infer(model.mask(randomize_calibration_signs(sample, model.architecture, rng)))
    return float(np.nanpercentile(output.compute_novelty(), _NOVELTY_PERCENTILE))
