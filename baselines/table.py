"""The comparison as a Markdown table."""

from collections.abc import Sequence

import numpy as np

from baselines.problems import Problem, get_metric_quantity
from baselines.runs import Run
from tfp_profiles.data.quantities import QUANTITY_REGISTRY
from tfp_profiles.evaluation import metrics


def render_table(problem: Problem, runs: Sequence[Run]) -> str:
    rows = [_render_row(problem, run) for run in runs]
    lines = [list(rows[0]), ["---"] + ["---:"] * (len(rows[0]) - 1), *(list(row.values()) for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _render_row(problem: Problem, run: Run) -> dict[str, str]:
    row, fitted_fractions = {"Method": run.title}, []
    for metric in problem.metric_names:
        q = get_metric_quantity(metric)
        kind = metric.removeprefix(f"{q}_")
        row[f"{QUANTITY_REGISTRY[q].symbol} {kind.replace('_', ' ')} (%)"] = (
            f"{problem.compute_score(run.fits[metric], metric):.2f}"
        )
        fitted_fractions.append(np.mean(~np.isnan(problem.compute_errors(run.fits[metric], metric))))
    for metric in problem.metric_names:
        if metric.endswith("profile"):
            q = get_metric_quantity(metric)
            row[f"{QUANTITY_REGISTRY[q].symbol} 95% coverage, core / edge (%)"] = _format_coverage(
                problem, run, metric
            )
    return row | {
        "Fitted (%)": f"{100 * min(fitted_fractions):.1f}",
        "ms per frame": f"{1000 * run.seconds:.2f}",
    }


def _format_coverage(problem: Problem, run: Run, metric: str) -> str:
    assert problem.frames.truth
    coverage = metrics.compute_coverage(problem.frames.truth, run.fits[metric])
    names = (f"{get_metric_quantity(metric)}_{region}_95" for region in ("core", "edge"))
    return " / ".join(f"{coverage[name]:.0f}" for name in names if name in coverage)
