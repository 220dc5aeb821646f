"""The settings of a training run."""

import dataclasses
import math
from typing import Any

from tfp_profiles.data.quantities import QUANTITY_REGISTRY
from tfp_profiles.errors import ProfileError

STRATEGIES = ("auto", "one_device", "mirrored", "multi_worker", "tpu")
OBJECTIVES = ("semi_supervised", "elbo")
_MAX_BASIS_COUNT = 64
_ARCHITECTURE_FIELDS = {
    "bases": "basis_count",
    "regimes": "component_count",
    "width": "hidden_width",
    "asymmetric": "has_skewed_noise",
}


@dataclasses.dataclass(frozen=True)
class TrainConfig:
    """
    Attributes:
        steps: None suits them to the archive's size.
        batch: frames per replica in a step; None for 16 on a CPU and 128 on an accelerator.
        strategy: one of STRATEGIES; `auto` uses the GPUs that it finds.
        quantity: the ion quantity to train on; None for Te and ne, or for an archive's only quantity.
        objective: `elbo` is the paper's training: no labels, held-out points, augmentation or replay.
        label_weight, held_out_weight: of the semi-supervised objective's other terms, relative to the ELBO.
        bases, regimes, width, asymmetric: the counts of basis functions, mixture components and hidden units,
            and whether the noise is skewed; None keeps the initial model's.
    """

    steps: int | None = None
    seed: int = 0
    batch: int | None = None
    learning_rate: float = 1e-3
    strategy: str = "auto"
    bases: int | None = None
    regimes: int | None = None
    width: int | None = None
    asymmetric: bool | None = None
    quantity: str | None = None
    objective: str = "semi_supervised"
    label_weight: float = 60.0
    held_out_weight: float = 20.0

    def __post_init__(self) -> None:
        for name in ("steps", "batch", "learning_rate", "bases", "regimes", "width"):
            if (value := getattr(self, name)) is not None and not value > 0:
                raise ProfileError(f"{name} is {value}. Give a number above 0.")
        for name in ("label_weight", "held_out_weight"):
            if not 0 <= (value := getattr(self, name)) < math.inf:
                raise ProfileError(f"{name} is {value}. Give a finite number of at least 0.")
        if not 0 <= self.seed < 2**31:
            raise ProfileError(f"seed is {self.seed}. Give a number from 0 to 2**31 - 1.")
        if (self.bases or 0) > _MAX_BASIS_COUNT:
            raise ProfileError(
                f"bases is {self.bases}, more than the spline can use. Give at most {_MAX_BASIS_COUNT}."
            )
        choices_by_name = {
            "strategy": STRATEGIES,
            "objective": OBJECTIVES,
            "quantity": tuple(QUANTITY_REGISTRY),
        }
        for name, choices in choices_by_name.items():
            if (value := getattr(self, name)) not in choices and (name, value) != ("quantity", None):
                raise ProfileError(f'{name} "{value}" is not known. Use {", ".join(choices)}.')

    def get_step_count(self, frame_count: int) -> int:
        return self.steps or min(max(round(50 * math.sqrt(frame_count)), 600), 12_000)

    def get_batch_size(self, is_accelerated: bool) -> int:
        return self.batch or (128 if is_accelerated else 16)

    def get_architecture_changes(self) -> dict[str, Any]:
        """Returns the fields of the initial model's Architecture to replace."""
        changes = {field: getattr(self, name) for name, field in _ARCHITECTURE_FIELDS.items()}
        return {field: value for field, value in changes.items() if value is not None}
