"""The figure and the HTML report of a fitted shot."""

from pathlib import Path
from typing import Any

import xarray as xr

from tfp_profiles import atomic
from tfp_profiles.errors import ProfileError

# The keywords of `savefig` that mark a figure as this program's, so that a later run may replace it.
_SIGNATURE_BY_SUFFIX: dict[str, dict[str, Any]] = {
    ".png": {"metadata": {"Software": "tfp-profiles"}},
    ".pdf": {"metadata": {"Creator": "tfp-profiles"}},
    ".svg": {"metadata": {"Creator": "tfp-profiles"}},
    ".jpg": {"pil_kwargs": {"comment": "tfp-profiles"}},
}
_SUFFIXES = (*_SIGNATURE_BY_SUFFIX, ".html")


def validate_plot_path(path: Path) -> None:
    if path.suffix.lower() not in _SUFFIXES:
        raise ProfileError(f"{path}: the suffix is not a plot format. Use {', '.join(_SUFFIXES)}.")


def draw(result: xr.Dataset, path: str | Path) -> None:
    """Draws the result of one shot, in the format that the suffix of `path` names."""
    path = Path(path)
    validate_plot_path(path)
    with atomic.write_atomically(path) as temporary_path:
        if path.suffix.lower() == ".html":
            from tfp_profiles.plots.shot_report import render_shot_report

            temporary_path.write_text(render_shot_report(result), encoding="utf-8")
        else:
            from tfp_profiles.plots.shot import build_shot_figure

            suffix = path.suffix.lower()
            build_shot_figure(result).savefig(
                temporary_path, format=suffix[1:], dpi=90, **_SIGNATURE_BY_SUFFIX[suffix]
            )
