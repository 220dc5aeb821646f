"""Coverage, and errors on novel shapes and faulty data: python -m tools.measure_coverage --model=MODEL."""

import numpy as np
import pandas as pd
from absl import app, flags

import tfp_profiles
from baselines import tuning
from baselines.methods import registry, spline
from tfp_profiles.data.frames import POINT_FIELDS, Frames, concatenate_frames
from tfp_profiles.data.status import Status
from tfp_profiles.evaluation import metrics
from tfp_profiles.evaluation.evaluator import Evaluator
from tfp_profiles.evaluation.inference import fit_at_truth
from tfp_profiles.fitting import fitter
from tfp_profiles.simulation.machine import Machine

_MODEL = flags.DEFINE_string(
    "model", None, "Trained on the default simulated machine. Default: the bundled one."
)
_SEED = flags.DEFINE_integer("first_seed", 2000, "Of the campaigns; use 1000 while tuning.")


def simulate_campaigns(machine: Machine) -> Frames:
    """Frames with a plasma, from 40 new campaigns."""
    frames = concatenate_frames(
        [tfp_profiles.simulate(50, _SEED.value + index, machine) for index in range(40)]
    )
    assert frames.truth
    return frames[np.flatnonzero(np.isfinite(frames.truth.te[:, 0]))]


def scale_frames(frames: Frames, values: np.ndarray, errors: np.ndarray) -> Frames:
    """By [quantity, frame, channel] factors."""
    factors = (values[0], errors[0], values[1], errors[1])
    return frames.replace(
        **{k: getattr(frames, k) * f for k, f in zip(POINT_FIELDS[1:], factors, strict=True)}
    )


def compute_mean_errors(frames: Frames, fit: dict[str, np.ndarray]) -> pd.Series:
    assert frames.truth
    return pd.DataFrame(metrics.compute_errors(frames.truth, fit)).mean()


def measure_novel_shapes(model: fitter.Fitter) -> None:
    for name, fraction in (("Ordinary frames", 0.0), ("An off-axis peak", 1.0)):
        frames = simulate_campaigns(Machine(off_axis_fraction=fraction))
        assert frames.truth
        evaluator = Evaluator(model)
        evaluator.add_frames(name, frames)
        tables = evaluator.build_tables()
        print(name, *(table.round(2) for title, table in tables.items() if title != "Drift"), sep="\n")
        # The best of the tuned settings and the defaults, which are rougher.
        choices = [spline.Settings(), *tuning.load_settings(registry.METHODS["spline"], "first").values()]
        errors = [
            compute_mean_errors(frames, spline.fit(frames, frames.truth.position, each)) for each in choices
        ]
        print("Spline", pd.DataFrame(errors).min().round(3).to_dict(), "\n")


def measure_fault_robustness(model: fitter.Fitter, frames: Frames, rng: np.random.Generator) -> None:
    shape = (2, *frames.te.shape)
    first = rng.integers(0, frames.channel_count - 8, (len(frames), 1))
    in_run = np.broadcast_to(np.abs(np.arange(frames.channel_count) - first - 3.5) < 4, shape)
    outlier_factors = np.exp(rng.choice([-1, 1], shape) * rng.uniform(0.4, 2.0, shape))
    shifted = np.exp(rng.choice([-1, 1], (2, len(frames), 1)) * rng.uniform(0.5, 1.2, (2, len(frames), 1)))
    low = rng.uniform(0.01, 0.4, shape)
    cases: dict[str, tuple[np.ndarray, np.ndarray, np.ndarray | float]] = {
        "10% outliers": (rng.random(shape) < 0.1, outlier_factors, 1.0),
        "8 adjacent, scattered": (in_run, outlier_factors, 1.0),
        "8 adjacent, common factor": (in_run, shifted, shifted),
        "5% low with tiny errors": (rng.random(shape) < 0.05, low, low / 3),
    }
    ratios = {}
    for name, (is_faulty, value, error) in cases.items():
        corrupted = fit_at_truth(
            scale_frames(frames, np.where(is_faulty, value, 1), np.where(is_faulty, error, 1)), model
        )
        removed = fit_at_truth(scale_frames(frames, *[np.where(is_faulty, np.nan, 1)] * 2), model)
        ratio = compute_mean_errors(frames, corrupted) / compute_mean_errors(frames, removed)
        ratios[name] = {**ratio, "fitted %": 100 * np.mean(corrupted["status"] <= Status.NOVEL)}
    print(
        "Error over that with the faulty points removed",
        pd.DataFrame(ratios).T.round(2).to_string(),
        sep="\n",
    )


def measure_corrupted_frames(model: fitter.Fitter, frames: Frames, rng: np.random.Generator) -> None:
    assert frames.truth
    fraction = rng.uniform(0.55, 0.95, (len(frames), 1))
    along = (np.arange(frames.channel_count) / frames.channel_count + rng.random((len(frames), 1))) % 1
    for name, is_faulty in {
        "scattered": rng.random(frames.te.shape) < fraction,
        "in one run": along < fraction,
    }.items():
        factor = np.exp(is_faulty * rng.normal(0, 1.5, (2, *is_faulty.shape)))
        fit = fit_at_truth(scale_frames(frames, factor, factor), model)
        is_outside = [np.abs(fit[q] - getattr(frames.truth, q)) > 4 * fit[f"{q}_std"] for q in ("te", "ne")]
        is_wrong = np.max([(each & (frames.truth.rho < 1)).mean(axis=1) for each in is_outside], axis=0) > 0.1
        is_ok = fit["status"] == Status.OK
        print(
            f"Corrupted, {name}: {is_ok.sum()} of {len(is_ok)} OK; {np.sum(is_ok & is_wrong)} OK and outside 4 std"
        )


def main(_: list[str]) -> None:
    model, rng = fitter.resolve_fitter("reff", _MODEL.value), np.random.default_rng(0)
    measure_novel_shapes(model)
    frames = simulate_campaigns(Machine())[::2]
    measure_fault_robustness(model, frames, rng)
    measure_corrupted_frames(model, frames, rng)


if __name__ == "__main__":
    app.run(main)
