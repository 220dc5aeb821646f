"""A model's description of itself, and the location of its versions on disk."""

import dataclasses
import json
from pathlib import Path
from typing import Any, Self

from tfp_profiles.data.coordinates import get_coordinate_family
from tfp_profiles.data.quantities import ELECTRON_QUANTITIES
from tfp_profiles.errors import ProfileError, prefix_errors
from tfp_profiles.model.architecture import Architecture
from tfp_profiles.saved_model import schema

FORMAT_VERSION = 2
EXTRA_ASSETS_DIRECTORY = "assets.extra"
MANIFEST_PATH = Path(EXTRA_ASSETS_DIRECTORY, "manifest.json")

_FORMAT_1_ARCHITECTURE_KEYS = {
    "even": "is_symmetric",
    "span": "span",
    "bases": "basis_count",
    "regimes": "component_count",
    "rank": "component_rank",
    "width": "hidden_width",
    "rough_rounds": "residual_only_iteration_count",
    "full_rounds": "joint_iteration_count",
    "asymmetric": "has_skewed_noise",
}
_FORMAT_1_METRIC_KEYS = {"bound": "negative_elbo", "target": "label"}


@dataclasses.dataclass(frozen=True)
class Manifest:
    """
    Attributes:
        coordinate: of the training archive; `flux` or `chord` for a bundled model, which takes that family.
        units: of `position` and each quantity; empty for a bundled model, which takes any.
        novelty_limit: a frame whose novelty is greater is unlike the archive; None for no limit.
        identity: a digest of the weights.
        data_digest: of the training frames.
        training: the configuration, the metrics history and the selected model.
    """

    architecture: Architecture
    coordinate: str
    units: dict[str, str] = dataclasses.field(default_factory=dict)
    novelty_limit: float | None = None
    identity: str = ""
    data_digest: str = ""
    training: dict[str, Any] = dataclasses.field(default_factory=dict)
    libraries: dict[str, str] = dataclasses.field(default_factory=dict)
    format_version: int = FORMAT_VERSION

    def to_json(self) -> str:
        """`axes` gives other clients the axes of every tensor after `frame`, by signature."""
        quantities = self.architecture.quantities
        axes = {"inputs": schema.get_input_axes(quantities), "outputs": schema.get_output_axes(quantities)}
        return json.dumps(dataclasses.asdict(self) | {"axes": axes})

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        try:
            fields = json.loads(text)
            if (version := fields["format_version"]) <= FORMAT_VERSION:
                fields = _migrate_format_1(fields) if version == 1 else fields
                fields.pop("axes", None)
                return cls(**fields | {"architecture": Architecture(**fields["architecture"])})
        except (ValueError, KeyError, TypeError) as error:
            raise ProfileError(f"has a damaged manifest ({error}). Copy or train the model again.") from None
        raise ProfileError(f"has model format {version}, newer than this release. Upgrade tfp-profiles.")

    @classmethod
    def read(cls, model_directory: Path) -> Self:
        with prefix_errors(model_directory):
            return cls.from_json((model_directory / MANIFEST_PATH).read_bytes())


def list_versions(version_root: Path) -> list[int]:
    """Returns the versions as TF Serving finds them, in order."""
    return sorted(
        int(path.name) for path in version_root.glob("*") if path.name.isdecimal() and path.is_dir()
    )


def find_model_directory(model: str | Path) -> Path:
    """Returns the version directory that `model` denotes: itself, or the newest below it."""
    directory = Path(model)
    if not (directory / "saved_model.pb").exists() and (versions := list_versions(directory)):
        directory /= str(versions[-1])
    if not (directory / "saved_model.pb").exists() or not (directory / MANIFEST_PATH).exists():
        raise ProfileError(f"{directory}: holds no model. Give a directory that `tfp-profiles train` wrote.")
    return directory


def get_bundled_model_name(coordinate: str, quantities: tuple[str, ...] = ELECTRON_QUANTITIES) -> str:
    """Returns `flux` or `chord` for the electrons, and names such as `ti_flux` for an ion quantity."""
    family = get_coordinate_family(coordinate)
    return family if quantities == ELECTRON_QUANTITIES else f"{quantities[0]}_{family}"


def list_bundled_models() -> dict[str, Path]:
    """Returns each bundled model's version directory by name."""
    return {path.name: find_model_directory(path) for path in sorted(_get_bundled_root().iterdir())}


def get_bundled_model_directory(coordinate: str, quantities: tuple[str, ...] = ELECTRON_QUANTITIES) -> Path:
    return find_model_directory(_get_bundled_root() / get_bundled_model_name(coordinate, quantities))


def _get_bundled_root() -> Path:
    """The models are inside an installed package, and beside it in a clone."""
    package_root = Path(__file__).parents[1]
    return (
        package_root if (package_root / "saved_models").exists() else package_root.parent
    ) / "saved_models"


def _migrate_format_1(fields: dict[str, Any]) -> dict[str, Any]:
    """A format 1 model fits Te and ne on uniform knots."""
    architecture = {new: fields["architecture"][old] for old, new in _FORMAT_1_ARCHITECTURE_KEYS.items()}
    architecture |= {"knot_count": 48 if architecture["is_symmetric"] else 64, "has_adaptive_knots": False}
    training = dict(fields["training"])
    training["metrics_history"] = [
        {_FORMAT_1_METRIC_KEYS.get(key, key): value for key, value in metrics.items()}
        for metrics in training.pop("curves", [])
    ]
    return fields | {"architecture": architecture, "training": training}
