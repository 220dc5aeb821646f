"""Figures of what a model has learned."""

from collections.abc import Mapping, Sequence

import numpy as np
import tensorflow as tf
from matplotlib.figure import Figure
from scipy import stats

from tfp_profiles.data.quantities import QUANTITY_REGISTRY
from tfp_profiles.model.profile_model import ProfileModel
from tfp_profiles.plots.panels import create_panels
from tfp_profiles.saved_model.client import FrameDiagnostics

_PLOTTED_BASIS_COUNT = 8


def plot_bases(model: ProfileModel) -> Figure:
    functions = model.build_prior().basis.numpy()[0, ..., len(model.architecture.quantities) :]
    curves = _evaluate_splines(model, np.moveaxis(functions[..., :_PLOTTED_BASIS_COUNT], -1, 0))
    return _plot_curves(model, curves, "the first basis functions of {}")


def plot_prior_samples(model: ProfileModel) -> Figure:
    prior = model.build_prior()
    theta = prior.mixture.build_distribution().sample(20, seed=(0, 0)).numpy()
    theta[:, : len(model.architecture.quantities)] = 0
    profiles = np.asarray(
        model.link.invert(_evaluate_splines(model, prior.compute_coefficients(tf.constant(theta)).numpy()))
    )
    return _plot_curves(model, profiles / np.abs(profiles).max(axis=-1, keepdims=True), "{} over its peak")


def plot_latent_distributions(model: ProfileModel, fit: FrameDiagnostics) -> Figure:
    figure, panels = create_panels(2, _PLOTTED_BASIS_COUNT // 2)
    mixture, amplitude_count = model.build_prior().mixture, len(model.architecture.quantities)
    weights, stds = np.exp(mixture.log_weight), np.sqrt(np.diagonal(mixture.covariance, axis1=1, axis2=2))
    for index, axes in zip(range(amplitude_count, stds.shape[1]), panels.flat, strict=False):
        mean, std = fit.theta[:, index, None], fit.theta_std[:, index, None]
        x = np.linspace(min(mean.min(), -2) - 1, max(mean.max(), 2) + 1, 400)
        posteriors = stats.norm.pdf(x, mean, std)
        prior = weights @ stats.norm.pdf(x, mixture.mean.numpy()[:, index, None], stds[:, index, None])
        axes.plot(x, posteriors[:: -(-len(posteriors) // 4)].T / 4, color="0.75", lw=0.8)
        axes.plot(x, posteriors.mean(axis=0), label="pooled")
        axes.plot(x, prior, "k--", label="prior")
        axes.set_xlabel(f"coefficient {index - amplitude_count + 1}")
    panels[0, 0].legend(title="gray: single frames", fontsize="small")
    return figure


def plot_metrics_history(history: Sequence[Mapping[str, float]]) -> Figure:
    labels = {"negative_elbo": "negative ELBO", "label": "loss on the labels", "validation": "held-out loss"}
    labels = {key: label for key, label in labels.items() if key in history[0]}
    figure, (row,) = create_panels(1, len(labels))
    for axes, (key, label) in zip(row, labels.items(), strict=True):
        axes.plot([metrics["step"] for metrics in history], [metrics[key] for metrics in history], ".-")
        axes.set(xlabel="step", ylabel=label)
    return figure


def _get_positions(model: ProfileModel) -> np.ndarray:
    start, stop = model.architecture.span or (0, 1)
    return np.linspace(start, stop, 200, dtype=np.float32)


def _evaluate_splines(model: ProfileModel, coefficients: np.ndarray) -> np.ndarray:
    """Turns [curve, quantity, knot] on the uniform knots into [curve, quantity, point]."""
    position = _get_positions(model)[None]
    design = model.spline.build_design(position, model.spline.place_knots(tf.constant(position[:, [0, -1]])))
    return coefficients @ design.to_dense(design.value).numpy()[0].T


def _plot_curves(model: ProfileModel, curves: np.ndarray, title: str) -> Figure:
    figure, (row,) = create_panels(1, curves.shape[1])
    for index, (axes, q) in enumerate(zip(row, model.architecture.quantities, strict=True)):
        axes.plot(_get_positions(model), curves[:, index].T, lw=1)
        xlabel = "position" if model.architecture.span else "fraction of the span"
        axes.set(xlabel=xlabel, title=title.format(QUANTITY_REGISTRY[q].symbol))
    return figure
