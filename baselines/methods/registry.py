"""The registry of baseline methods, with their tuning budgets."""

import dataclasses
import importlib
import importlib.util
from collections.abc import Sequence
from types import ModuleType

from tfp_profiles.data.quantities import ELECTRON_QUANTITIES
from tfp_profiles.errors import ProfileError


@dataclasses.dataclass(frozen=True)
class Method:
    """A module of this package that has `fit`, `Settings` and `CHOICES`.

    Attributes:
        tuning_frame_count: validation frames used for tuning.
        trial_count: maximum number of settings evaluated for each metric.
        is_joint: whether Te and ne inform each other.
        is_slow: whether it runs on `--subset` frames only.
        required_package: an optional dependency.
        needs_archive: whether it must be trained on the machine, so that it serves the first simulator only.
        fits_ions: whether it takes any quantity, signed ones included.
    """

    name: str
    title: str
    tuning_frame_count: int
    trial_count: int
    is_joint: bool = False
    is_slow: bool = False
    required_package: str | None = None
    needs_archive: bool = False
    fits_ions: bool = False

    @property
    def module(self) -> ModuleType:
        return importlib.import_module(f"baselines.methods.{self.name}")

    def get_fitted_quantities(self, requested: str) -> tuple[str, ...]:
        """Returns the quantities that must be fitted to obtain the `requested` one."""
        return ELECTRON_QUANTITIES if self.is_joint else (requested,)

    def get_skip_reason(self, simulator: str | None, has_ions: bool = False) -> str | None:
        if has_ions and not self.fits_ions:
            return "fits only Te and ne"
        if self.required_package and not importlib.util.find_spec(self.required_package):
            return f"requires {self.required_package}: see docs/baselines.md"
        if self.needs_archive and simulator != "first":
            return "requires an archive with fixed channels, which only the first simulator has"
        return None


METHODS = {
    method.name: method
    for method in (
        Method("least_squares", "Least squares", 400, 60),
        Method("huber", "Huber", 200, 60),
        Method("spline", "Robust spline", 400, 100, fits_ions=True),
        Method("student_gp", "Student-t GP", 200, 80),
        Method("residual", "Adaptive residual, untrained", 200, 65, is_joint=True),
        Method("vgp", "VGP (GPflow)", 6, 3, is_slow=True, required_package="gpflow"),
        Method("gibbs", "Gibbs GP (mkgp)", 8, 10, is_slow=True, required_package="mkgp"),
        Method("dense", "Dense encoder, diagonal posterior", 0, 0, is_joint=True, needs_archive=True),
    )
}
PEDESTAL_METHODS = {
    "mtanh": Method("mtanh", "Direct robust mtanh", 45, 14),
    "change_point_gp": Method(
        "change_point_gp", "Change-point GP", 3, 9, is_slow=True, required_package="gpflow"
    ),
}
"""Run by `compare_pedestals`, since they are for the edge of H-mode profiles."""
GROUPS = {
    "all": list(METHODS),
    "fast": [name for name, method in METHODS.items() if not (method.is_slow or method.needs_archive)],
}


def select_methods(names: Sequence[str]) -> list[Method]:
    requested = {member for name in names for member in GROUPS.get(name, [name])}
    if unknown_names := requested - set(METHODS):
        raise ProfileError(
            f'there is no method "{unknown_names.pop()}". Use {", ".join([*METHODS, *GROUPS])}.'
        )
    return [method for name, method in METHODS.items() if name in requested]
