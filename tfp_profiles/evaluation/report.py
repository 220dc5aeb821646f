"""The evaluation report: one HTML file with embedded images."""

import base64
import io
from collections.abc import Sequence
from pathlib import Path

import jinja2
import numpy as np
from matplotlib.figure import Figure

from tfp_profiles import atomic
from tfp_profiles.data.status import Status
from tfp_profiles.evaluation import diagnostic_figures, model_figures
from tfp_profiles.evaluation.evaluator import Evaluator
from tfp_profiles.evaluation.inference import infer_diagnostics
from tfp_profiles.saved_model.export import restore_model
from tfp_profiles.saved_model.local_runner import LocalRunner

_SAMPLE_FRAME_COUNT = 400
_TEMPLATE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="generator" content="tfp-profiles">
<title>Evaluation</title>
<style>
body { font: 15px sans-serif; max-width: 75em; margin: auto; padding: 1em } img { max-width: 100% }
table { border-collapse: collapse } td, th { border: 1px solid #ccc; padding: .2em .6em; text-align: right }
</style>
{% for model, tables, images in sections %}
<h1>Evaluation of the model for {{ model }}</h1>
<p>Frames are fitted one by one, with no whole-shot option.</p>
{% for title, table in tables.items() %}<h2>{{ title }}</h2>{{ table | safe }}{% endfor %}
{% for title, image in images.items() %}
<h2>{{ title }}</h2><img alt="{{ title }}" src="data:image/png;base64,{{ image }}">
{% endfor %}
{% endfor %}
</html>
"""


def write_report(path: Path, evaluators: Sequence[Evaluator]) -> None:
    """Writes a section for each evaluator. Figures of single frames and points come from its first chunk."""
    sections = [
        (
            evaluator.title,
            {
                title: table.to_html(float_format="{:.3g}".format, border=0)
                for title, table in evaluator.build_tables().items()
            },
            {title: _encode_png(figure) for title, figure in _build_figures(evaluator).items()},
        )
        for evaluator in evaluators
    ]
    with atomic.write_atomically(path) as temporary_path:
        temporary_path.write_text(
            jinja2.Template(_TEMPLATE, autoescape=True).render(sections=sections), encoding="utf-8"
        )


def _build_figures(evaluator: Evaluator) -> dict[str, Figure]:
    fitter, frames = evaluator.fitter, evaluator.first_chunk
    assert frames is not None
    assert isinstance(fitter.runner, LocalRunner)
    model, figures = restore_model(fitter.runner.model_directory), {}
    rows = np.flatnonzero(infer_diagnostics(frames, fitter).status <= Status.NOVEL)
    if len(rows):
        sample = frames[rows[:: -(-len(rows) // _SAMPLE_FRAME_COUNT)]]
        fit = infer_diagnostics(sample, fitter)
        typical = {f"frame {row}": frames[row] for row in rows[np.arange(1, 6, 2) * len(rows) // 6]}
        figures["Fits, with posterior and noise intervals"] = diagnostic_figures.plot_fits(typical, fitter)
        if evaluator.worst_frames:
            figures["The worst frames"] = diagnostic_figures.plot_fits(
                {entry.name: entry.frame for entry in evaluator.worst_frames}, fitter
            )
        figures["Residuals and calibration of held-out points"] = diagnostic_figures.plot_calibration(
            evaluator
        )
        figures["Each channel's residual"] = diagnostic_figures.plot_channel_residuals(evaluator.drift)
        figures["Noise scale and degrees of freedom"] = diagnostic_figures.plot_noise(sample, fit)
        figures["The coefficients' posteriors against the prior"] = model_figures.plot_latent_distributions(
            model, fit
        )
    figures["Learned bases"] = model_figures.plot_bases(model)
    figures["Samples from the prior"] = model_figures.plot_prior_samples(model)
    if history := fitter.manifest.training.get("metrics_history"):
        figures["Training curves"] = model_figures.plot_metrics_history(history)
    return figures


def _encode_png(figure: Figure) -> str:
    figure.savefig(buffer := io.BytesIO(), format="png", dpi=90, metadata={"Software": None})
    return base64.b64encode(buffer.getvalue()).decode()
