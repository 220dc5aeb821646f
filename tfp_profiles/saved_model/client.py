"""Typed calls to a model's signatures, on a local or a remote runner.

Positions, spans and gradients are in the model's coordinate. The quantity axis follows `ModelClient.quantities`.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from tfp_profiles.data.quantities import QUANTITY_REGISTRY, Link
from tfp_profiles.data.status import QualityFlag, Status
from tfp_profiles.saved_model.runner import Arrays, Runner


@dataclasses.dataclass(frozen=True)
class FrameArrays:
    """Base of the dataclasses whose fields all have `frame` as their first axis."""

    def __len__(self) -> int:
        return len(next(iter(vars(self).values())))

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        return type(self)(**{name: field[rows] for name, field in vars(self).items()})

    def replace(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)

    def replace_rows(self, updates: Sequence[tuple[np.ndarray, Self]]) -> Self:
        """Returns a copy in which each `rows` of the (rows, part) pairs holds `part`."""
        if not updates:
            return self
        fields = {name: field.copy() for name, field in vars(self).items()}
        for rows, part in updates:
            for name, field in fields.items():
                field[rows] = getattr(part, name)
        return type(self)(**fields)

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        return cls(**{name: np.concatenate([getattr(p, name) for p in parts]) for name in vars(parts[0])})


@dataclasses.dataclass(frozen=True)
class ObservationBatch(FrameArrays):
    """Measurements. A point is valid exactly if its value is not NaN.

    Attributes:
        position: [frame, channel].
        value, error: [frame, quantity, channel]. A NaN error means that none was reported.
    """

    position: np.ndarray
    value: np.ndarray
    error: np.ndarray


@dataclasses.dataclass(frozen=True)
class Curves(FrameArrays):
    """Profiles on a grid, each [frame, quantity, point]. The log gradient of a signed quantity is NaN."""

    value: np.ndarray
    std: np.ndarray
    gradient: np.ndarray
    gradient_std: np.ndarray
    log_gradient: np.ndarray
    log_gradient_std: np.ndarray

    def scale_gradients(self, factor: np.ndarray) -> Self:
        """Applies the chain rule, for `factor` = d(old position) / d(new position), [frame, point]."""
        factor = factor.astype(np.float32)[:, None]
        return self.replace(
            gradient=self.gradient * factor,
            gradient_std=self.gradient_std * factor,
            log_gradient=self.log_gradient * factor,
            log_gradient_std=self.log_gradient_std * factor,
        )


@dataclasses.dataclass(frozen=True)
class FrameFit(FrameArrays):
    """The outputs that `serving_default` and `posterior` share.

    Attributes:
        status: [frame].
        quantity_status, quality_flags, chi_square: [frame, quantity].
        predicted, weight: [frame, quantity, channel].
    """

    status: np.ndarray
    quantity_status: np.ndarray
    quality_flags: np.ndarray
    chi_square: np.ndarray
    predicted: np.ndarray
    weight: np.ndarray


@dataclasses.dataclass(frozen=True)
class FramePosterior(FrameFit):
    """The Gaussian posterior of each frame's spline coefficients.

    Attributes:
        span: [frame, span].
        mean: [frame, quantity, knot]; NaN for a quantity with no fit.
        scale: [frame, quantity, knot, noise], a square root of the joint covariance.
        precision: [frame, quantity, channel], of the pseudo-observations of the spline.
        noise_scale: [frame, quantity, channel], of the likelihood, in the unit of the values.
    """

    span: np.ndarray
    mean: np.ndarray
    scale: np.ndarray
    precision: np.ndarray
    noise_scale: np.ndarray


@dataclasses.dataclass(frozen=True)
class PosteriorWithPrior(FramePosterior):
    """Also what the posterior was computed from, which is finite even where the fit failed.

    Attributes:
        prior_mean, prior_scale: as `mean` and `scale`.
        target: [frame, quantity, channel], the pseudo-observations.
    """

    prior_mean: np.ndarray
    prior_scale: np.ndarray
    target: np.ndarray


@dataclasses.dataclass(frozen=True)
class FrameDiagnostics(FrameFit):
    """The outputs of `posterior` that describe the model rather than the profiles.

    Attributes:
        bound, novelty: [frame].
        theta, theta_std: [frame, latent].
        noise_scale, noise_df: [frame, quantity, channel].
    """

    bound: np.ndarray
    novelty: np.ndarray
    theta: np.ndarray
    theta_std: np.ndarray
    noise_scale: np.ndarray
    noise_df: np.ndarray


@dataclasses.dataclass(frozen=True)
class Design(FrameArrays):
    """The spline basis at some positions.

    Attributes:
        value, slope: [frame, point, knot], the basis functions and their derivatives.
        extrapolation_std: [frame, point], of the spline outside its span. For a signed quantity it is
            relative to the largest absolute coefficient.
    """

    value: np.ndarray
    slope: np.ndarray
    extrapolation_std: np.ndarray


_CURVE_SUFFIXES = {"value": ""} | {f.name: f"_{f.name}" for f in dataclasses.fields(Curves)[1:]}
_POINT_SUFFIXES = {"predicted": "_predicted", "weight": "_weight"}
_QUALITY_SUFFIXES = {
    "quantity_status": "_status",
    "quality_flags": "_quality_flags",
    "chi_square": "_chi_square",
}
# The cause of each Status of a model that reports no flags.
_FLAG_BY_STATUS = np.array(
    [0, QualityFlag.UNLIKE_ARCHIVE, QualityFlag.NO_PLASMA, QualityFlag.TOO_FEW_POINTS, QualityFlag.POOR_FIT]
)


class ModelClient:
    """Converts between dataclasses and the named tensors of the signatures.

    Attributes:
        has_quality_checks: the graph checks its fits. A model of format 1 does not: its flags only restate
            its status, and its chi-square is NaN.
    """

    def __init__(self, runner: Runner) -> None:
        self.runner, self.manifest = runner, runner.manifest
        self.architecture = self.manifest.architecture
        self.quantities, self.is_symmetric = self.architecture.quantities, self.architecture.is_symmetric
        (self.link,) = {QUANTITY_REGISTRY[name].link for name in self.quantities}
        self.has_quality_checks = self.manifest.format_version > 1
        self._suffixes = _POINT_SUFFIXES | (_QUALITY_SUFFIXES if self.has_quality_checks else {})

    def fit_frames(self, observations: ObservationBatch, grid: np.ndarray) -> tuple[FrameFit, Curves]:
        """Calls `serving_default` with a [frame, point] grid."""
        outputs = self.runner.run("serving_default", self._name_inputs(observations) | {"grid": grid})
        return self._parse_outputs(FrameFit, outputs, observations), self._parse_curves(outputs)

    def infer_posterior(
        self, observations: ObservationBatch, smoothing: float = 1.0, span: np.ndarray | None = None
    ) -> FramePosterior:
        """Calls `posterior`. The model chooses `span` [frame, span] where it is None or NaN."""
        return self._run_posterior(FramePosterior, observations, smoothing, span)

    def infer_with_prior(
        self, observations: ObservationBatch, smoothing: float = 1.0, span: np.ndarray | None = None
    ) -> PosteriorWithPrior:
        """As `infer_posterior`, with twice the data to transfer."""
        return self._run_posterior(PosteriorWithPrior, observations, smoothing, span)

    def infer_diagnostics(self, observations: ObservationBatch) -> FrameDiagnostics:
        return self._run_posterior(FrameDiagnostics, observations, 1.0, None)

    def compute_curves(
        self, mean: np.ndarray, scale: np.ndarray, span: np.ndarray, grid: np.ndarray
    ) -> Curves:
        """Calls `profiles`. `scale` may have any number of noise columns."""
        inputs = {"mean": mean, "scale": scale, "span": span, "grid": grid}
        return self._parse_curves(self.runner.run("profiles", inputs))

    def compute_design(self, span: np.ndarray, grid: np.ndarray) -> Design:
        """Calls `design` with a [frame, point] grid."""
        outputs = self.runner.run("design", {"span": span, "grid": grid}, ("value", "slope", "value_doubt"))
        return Design(outputs["value"], outputs["slope"], outputs["value_doubt"])

    def compute_basis(self, span: np.ndarray, grid: np.ndarray) -> np.ndarray:
        """Returns the `value` of `compute_design` alone, in half the time."""
        return self.runner.run("design", {"span": span, "grid": grid}, ("value",))["value"]

    def evaluate_spline(
        self, basis: np.ndarray, coefficients: np.ndarray, offset: np.ndarray | float = 0.0
    ) -> np.ndarray:
        """Returns the [..., curve, point] profiles, in the dtype of the arguments.

        Args:
            basis: [..., point, knot], the `value` of a Design.
            coefficients: [..., curve, knot], such as a posterior's `mean`.
            offset: added to the spline before the link is inverted.
        """
        spline = coefficients @ np.swapaxes(basis, -1, -2) + offset
        with np.errstate(over="ignore"):
            return np.exp(spline) if self.link is Link.LOG else spline

    def _run_posterior[T: FrameFit](
        self, output_type: type[T], observations: ObservationBatch, smoothing: float, span: np.ndarray | None
    ) -> T:
        frame_count = len(observations)
        inputs = self._name_inputs(observations) | {
            "span": np.full((frame_count, self.architecture.span_width), np.nan) if span is None else span,
            "smoothing": np.full((frame_count, 1), smoothing),
        }
        # One fixed set of outputs for each type: the runtime takes seconds to prepare a new set.
        names = [name for field in dataclasses.fields(output_type) for name in self._name_outputs(field.name)]
        return self._parse_outputs(output_type, self.runner.run("posterior", inputs, names), observations)

    def _name_inputs(self, observations: ObservationBatch) -> Arrays:
        inputs = {"position": observations.position}
        for index, name in enumerate(self.quantities):
            inputs[name] = observations.value[:, index]
            inputs[QUANTITY_REGISTRY[name].error_name] = observations.error[:, index]
        return inputs

    def _name_outputs(self, field_name: str) -> list[str]:
        if suffix := self._suffixes.get(field_name):
            return [name + suffix for name in self.quantities]
        return [] if field_name in _QUALITY_SUFFIXES else [field_name]

    def _parse_outputs[T: FrameFit](
        self, output_type: type[T], outputs: Arrays, observations: ObservationBatch
    ) -> T:
        fields = outputs | {name: self._stack(outputs, suffix) for name, suffix in self._suffixes.items()}
        if not self.has_quality_checks:
            status = outputs["status"][:, None]
            is_fitted = np.isfinite(fields["predicted"]).any(axis=-1)
            is_absent = np.where(
                status <= Status.NOVEL, ~is_fitted, np.isnan(observations.value).all(axis=-1)
            )
            status = np.where(is_absent, Status.TOO_FEW_POINTS, status)
            fields |= {"quantity_status": status, "quality_flags": _FLAG_BY_STATUS[status]}
            fields["chi_square"] = np.full(status.shape, np.nan, np.float32)
        return output_type(**{field.name: fields[field.name] for field in dataclasses.fields(output_type)})

    def _parse_curves(self, outputs: Arrays) -> Curves:
        if self.link is Link.IDENTITY:
            (name,) = self.quantities
            undefined = np.full_like(outputs[name], np.nan)
            outputs = outputs | dict.fromkeys((f"{name}_log_gradient", f"{name}_log_gradient_std"), undefined)
        return Curves(**{field: self._stack(outputs, suffix) for field, suffix in _CURVE_SUFFIXES.items()})

    def _stack(self, outputs: Arrays, suffix: str) -> np.ndarray:
        return np.stack([outputs[name + suffix] for name in self.quantities], axis=1)
