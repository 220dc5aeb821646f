"""The weights that training starts from, and how much of them a small archive keeps."""

import dataclasses

import numpy as np
import tensorflow as tf
from scipy.cluster.vq import kmeans2

from tfp_profiles.data.quantities import Link
from tfp_profiles.errors import ProfileError
from tfp_profiles.model.profile_model import ProfileModel
from tfp_profiles.training.config import TrainConfig
from tfp_profiles.training.example_cache import Arrays

_CLUSTERED_DIMENSION_COUNT = 8
_MIN_FRAMES_FOR_OWN_PRIOR = 3000
# Pseudo-members at the overall covariance keep a small cluster's component from being too narrow.
_PSEUDO_MEMBER_COUNT = 5


def initialize_from_pretrained(
    pretrained: ProfileModel,
    sample: Arrays,
    frame_count: int,
    config: TrainConfig,
    strategy: tf.distribute.Strategy,
) -> ProfileModel:
    """Returns a model for an archive of `frame_count` frames, with every weight of `pretrained` that suits it.

    A machine's channels do not move, so its model gets a fixed span: the basis can then locate the edge. The
    prior is initialized anew if the archive is large enough to determine one, or if its sizes change.
    """
    old = pretrained.architecture
    lows, highs = pretrained.discretize(pretrained.mask(sample))[1].knots.span.numpy().T
    span = old.span or (float(np.percentile(lows, 10)), float(np.percentile(highs, 90)))
    new = dataclasses.replace(old, span=span, **config.get_architecture_changes())
    new = dataclasses.replace(new, component_rank=min(new.component_rank, new.basis_count))
    if new.basis_count > (limit := len(new.quantities) * new.knot_count):
        raise ProfileError(
            f"bases is {new.basis_count}, more than this model's spline can use. Give at most {limit}."
        )
    with strategy.scope():
        model = ProfileModel(new)
    kept_prefixes: tuple[str, ...] = (
        ("likelihood/", "encoder/") if new.hidden_width == old.hidden_width else ("likelihood/",)
    )
    has_same_prior_sizes = (new.basis_count, new.component_count) == (old.basis_count, old.component_count)
    if has_same_prior_sizes and (old.span or frame_count < _MIN_FRAMES_FOR_OWN_PRIOR):
        kept_prefixes += ("basis/", "mixture/")
    else:
        initialize_prior(model, sample, config.seed)
    kept = {key: value for key, value in pretrained.get_weights().items() if key.startswith(kept_prefixes)}
    model.set_weights(model.get_weights() | kept)
    return model


def average_with_initial_weights(model: ProfileModel, pretrained: ProfileModel, frame_count: int) -> None:
    """Averages a model that was trained on a small archive with the model that it started from.

    A few shots share their shapes and one calibration. The prior overfits those, and the held-out frames, which
    share them too, cannot show it.
    """
    trained, initial = model.get_weights(), pretrained.get_weights()
    if frame_count < _MIN_FRAMES_FOR_OWN_PRIOR and all(
        trained[key].shape == initial[key].shape for key in trained
    ):
        model.set_weights({key: (trained[key] + initial[key]) / 2 for key in trained})


def initialize_prior(model: ProfileModel, sample: Arrays, seed: int) -> None:
    """Sets the basis and the mixture from the principal components of the sample's label profiles."""
    architecture, rng, fits = (
        model.architecture,
        np.random.default_rng(seed),
        _fit_label_splines(model, sample),
    )
    # A typical precision steers the basis to where the data can distinguish shapes.
    typical_value = (
        np.exp(np.median(fits, axis=0)) if architecture.link == Link.LOG else np.ones(fits.shape[1:])
    )
    information = 1 / (0.05**2 + (0.01 / typical_value) ** 2)
    weight = np.sqrt(information + 0.02 * information.mean() + 1e-6)
    mean = fits.mean(axis=0)
    centered = fits - mean
    centered -= (centered * weight**2).sum(-1, keepdims=True) / (weight**2).sum(-1, keepdims=True)
    weighted = (centered * weight).reshape(len(fits), -1)
    stds, directions = _compute_principal_axes(weighted.T @ weighted / len(fits), architecture.basis_count)
    model.basis.assign_initial_weights(mean, (directions * stds).reshape(*mean.shape, -1) / weight[..., None])

    theta = weighted @ directions / stds
    features = (theta * np.sqrt(stds))[:, :_CLUSTERED_DIMENSION_COUNT]
    _, clusters = kmeans2(features, architecture.component_count, iter=30, minit="++", seed=rng)
    components = []
    for cluster in range(architecture.component_count):
        members = theta[clusters == cluster]
        count = len(members) + _PSEUDO_MEMBER_COUNT
        center = members.sum(axis=0) / count
        scatter = (members - center).T @ (members - center)
        covariance = (scatter + _PSEUDO_MEMBER_COUNT * np.eye(architecture.basis_count)) / count
        axis_stds, axes = _compute_principal_axes(covariance, architecture.component_rank)
        factors = 0.9 * axes * axis_stds
        components.append((count, center, np.sqrt(np.diag(covariance - factors @ factors.T)), factors))
    model.mixture.assign_initial_weights(*map(np.array, zip(*components, strict=True)))


def _fit_label_splines(model: ProfileModel, sample: Arrays) -> np.ndarray:
    """Returns [frame, quantity, knot] coefficients for normalized values. An absent quantity is flat."""
    observations, discretization = model.discretize(model.mask(sample))
    design = model.spline.build_design(sample["target_position"], discretization.knots)
    rows = design.to_dense(design.value).numpy().astype(float)
    factor, offset = model.link.get_affine_map(observations.scale)
    labels = (
        np.stack([sample[f"target_{q}"] for q in model.architecture.quantities], axis=1) - offset.numpy()
    ) / factor.numpy()
    identity = np.eye(model.spline.knot_count)
    second_difference = np.diff(identity, 2, axis=0)
    # The penalty leaves narrow pedestals and peaks to the residual.
    normal = rows.swapaxes(1, 2) @ rows + 0.1 * second_difference.T @ second_difference + 1e-6 * identity
    return np.linalg.solve(normal, (np.clip(np.nan_to_num(labels), -8, 8) @ rows).swapaxes(1, 2)).swapaxes(
        1, 2
    )


def _compute_principal_axes(covariance: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    variances, directions = np.linalg.eigh(covariance)
    return np.sqrt(np.maximum(variances[::-1][:count], 1e-8)), directions[:, ::-1][:, :count]
