"""Writes a model as the next SavedModel version, and reads its weights back for more training."""

import dataclasses
import hashlib
import importlib.metadata
import os
import tempfile
from pathlib import Path

import tensorflow as tf

from tfp_profiles.model.profile_model import ProfileModel
from tfp_profiles.saved_model import warmup
from tfp_profiles.saved_model.manifest import (
    EXTRA_ASSETS_DIRECTORY,
    FORMAT_VERSION,
    MANIFEST_PATH,
    Manifest,
    list_versions,
)
from tfp_profiles.saved_model.signatures import Signatures
from tfp_profiles.saved_model.tensorflow_internals import prune_saved_model
from tfp_profiles.saved_model.weights import build_checkpoint_root, read_weights

_LIBRARIES = ("tfp-profiles", "tensorflow", "tensorflow-probability", "tf-keras", "numpy")


def export_model(model: ProfileModel, manifest: Manifest, version_root: Path) -> Path:
    """Writes the next version below `version_root` atomically, and returns its directory."""
    weights = model.get_weights()
    manifest = dataclasses.replace(
        manifest,
        format_version=FORMAT_VERSION,
        identity=hashlib.sha256(b"".join(weights[key].tobytes() for key in sorted(weights))).hexdigest()[:16],
        libraries={name: importlib.metadata.version(name) for name in _LIBRARIES},
    )
    # A copy, since the trained model's weights may be mirrored over devices that a server lacks.
    with tf.device("/CPU:0"):
        local_copy = ProfileModel(model.architecture)
        local_copy.set_weights(weights)
    version_root.mkdir(parents=True, exist_ok=True)
    # TF Serving takes any directory with a numeric name as complete.
    with tempfile.TemporaryDirectory(dir=version_root, prefix=".partial-") as temporary_root:
        temporary_path = Path(temporary_root) / "model"
        signatures = Signatures(local_copy, manifest).trace()
        tf.saved_model.save(
            build_checkpoint_root(local_copy.get_variables()), str(temporary_path), signatures
        )
        prune_saved_model(temporary_path)
        (temporary_path / EXTRA_ASSETS_DIRECTORY).mkdir()
        (temporary_path / MANIFEST_PATH).write_text(manifest.to_json())
        warmup.write_warmup_requests(temporary_path / EXTRA_ASSETS_DIRECTORY, model.architecture)
        return publish_version(temporary_path, version_root)


def publish_version(temporary_path: Path, version_root: Path) -> Path:
    """Moves `temporary_path` to the next free number. A rename never replaces a directory that has content."""
    number = max(list_versions(version_root), default=0) + 1
    while True:
        try:
            return temporary_path.rename(version_root / str(number))
        except OSError:
            if not os.path.lexists(version_root / str(number)):
                raise
            number += 1


def restore_model(model_directory: Path) -> ProfileModel:
    manifest = Manifest.read(model_directory)
    model = ProfileModel(manifest.architecture)
    model.set_weights(read_weights(model_directory, manifest.format_version))
    return model
