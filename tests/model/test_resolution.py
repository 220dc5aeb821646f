"""The bundled models on pedestals that uniform knots do not resolve."""

import numpy as np
import pytest

import tfp_profiles
from tests.support import assert_fits_close, build_model_inputs
from tfp_profiles.fitting.fitter import resolve_fitter
from tools.measure_resolution import LAYOUTS, measure_pedestals, simulate_pedestal


@pytest.mark.parametrize("layout", LAYOUTS)
def test_pedestal_gradients_are_accurate_and_their_intervals_cover(layout):
    table = measure_pedestals(
        lambda frames, grid: tfp_profiles.fit(frames, grid=grid, channel_gains=False), 0, (layout,)
    )
    # Forty frames estimate an RMS error to about a tenth of itself.
    assert (table["error"].max(axis=1).to_numpy() < [15, 10, 8.5]).all()
    assert (table["coverage"] >= 90).all(axis=None)
    assert (table["std"] < 2.5 * table["error"]).all(axis=None)


def test_a_span_of_two_columns_means_the_same_knots_in_every_signature():
    runner, frames = (
        resolve_fitter("rho_pol").runner,
        simulate_pedestal("dense edge", 0.02, 0.97, 2, np.random.default_rng(0)),
    )
    inputs = build_model_inputs(frames)
    grid = inputs.pop("grid") + 0.5

    def infer(span):
        return runner.run("posterior", inputs | {"span": np.tile(span, (2, 1)), "smoothing": np.ones((2, 1))})

    def compute_curves(posterior, span):
        return runner.run(
            "profiles", {"mean": posterior["mean"], "scale": posterior["scale"], "span": span, "grid": grid}
        )

    fixed, chosen = infer([0.0, 1.1]), infer([np.nan, np.nan])
    assert not fixed["span"][:, 2:].any()
    assert chosen["span"][:, 2:].max() > 2
    assert_fits_close(compute_curves(fixed, fixed["span"][:, :2]), compute_curves(fixed, fixed["span"]))
    assert_fits_close(
        compute_curves(chosen, chosen["span"]),
        runner.run("serving_default", inputs | {"grid": grid}),
        ["te", "ne_std"],
    )
