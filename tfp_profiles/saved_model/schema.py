"""The inputs of each signature, and the axes of every input and output tensor."""

from tfp_profiles.data.quantities import QUANTITY_REGISTRY, Link, get_point_fields

_LINEAR_SUFFIXES = ("", "_std", "_gradient", "_gradient_std")
_CURVE_SUFFIXES = {
    Link.IDENTITY: _LINEAR_SUFFIXES,
    Link.LOG: (*_LINEAR_SUFFIXES, "_log_gradient", "_log_gradient_std"),
}

Axes = dict[str, tuple[str, ...]]


def get_correction_name(quantity: str) -> str:
    """Returns the name of a quantity's channel calibration, in a result and among the inputs of `calibrated`."""
    return f"{quantity}_gain" if QUANTITY_REGISTRY[quantity].link is Link.LOG else f"{quantity}_offset"


def get_input_axes(quantities: tuple[str, ...]) -> dict[str, Axes]:
    """Returns the axes of each input after `frame`, by signature."""
    measurements: Axes = dict.fromkeys(get_point_fields(quantities), ("channel",))
    grid: Axes = {"grid": ("point",)}
    span: Axes = {"span": ("span",)}
    return {
        "serving_default": measurements | grid,
        "calibrated": measurements | dict.fromkeys(map(get_correction_name, quantities), ("channel",)) | grid,
        "posterior": measurements | span | {"smoothing": ("one",)},
        "profiles": {"mean": ("quantity", "knot"), "scale": ("quantity", "knot", "noise")} | span | grid,
        "design": span | grid,
        "manifest": {"frame": ()},
    }


def get_output_axes(quantities: tuple[str, ...]) -> dict[str, Axes]:
    """Returns the axes of each output after `frame`, by signature."""
    curves: Axes = {
        q + suffix: ("point",) for q in quantities for suffix in _CURVE_SUFFIXES[QUANTITY_REGISTRY[q].link]
    }
    summary: Axes = {q + suffix: ("channel",) for q in quantities for suffix in ("_predicted", "_weight")}
    summary |= {q + suffix: () for q in quantities for suffix in ("_status", "_quality_flags", "_chi_square")}
    summary |= dict.fromkeys(("status", "quality_flags"), ())
    posterior: Axes = {"span": ("span",), "bound": (), "novelty": ()}
    posterior |= dict.fromkeys(("mean", "prior_mean"), ("quantity", "knot"))
    posterior |= dict.fromkeys(("scale", "prior_scale"), ("quantity", "knot", "noise"))
    posterior |= dict.fromkeys(("theta", "theta_std"), ("latent",))
    posterior |= dict.fromkeys(("target", "precision", "noise_scale", "noise_df"), ("quantity", "channel"))
    design: Axes = dict.fromkeys(("value", "slope"), ("point", "knot"))
    design |= dict.fromkeys(("value_doubt", "slope_doubt"), ("point",))
    return {
        "serving_default": summary | curves,
        "calibrated": summary | curves,
        "posterior": summary | posterior,
        "profiles": curves,
        "design": design,
        "manifest": {"json": ()},
    }
