"""Times each feature through each interface: python -m tools.benchmark [--model=MODEL] [FILE...].

Times are compared with the robust spline's on the same frames in the same run, so the ratios carry over to
other machines. The frames are simulated, unless files are given.
"""

import contextlib
import dataclasses
import itertools
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from absl import app, flags

import tfp_profiles
from tfp_profiles import formats
from tfp_profiles.data.frames import Frames
from tfp_profiles.data.shots import group_rows_by_shot
from tfp_profiles.evaluation.inference import resolve_fitters
from tfp_profiles.saved_model.manifest import find_model_directory, get_bundled_model_directory
from tools import benchmark_workloads as workloads
from tools.benchmark_workloads import SHOT_LENGTH, Workload, run_command

Simulator = Callable[[int, int], Frames]


@dataclasses.dataclass(frozen=True)
class FitFeature:
    """`options` are those of the fit. `is_single_call` means that `serving_default` alone does the same."""

    options: dict[str, Any]
    simulator: Simulator = workloads.simulate_thomson
    is_single_call: bool = False


_FIT_FEATURES = {
    "fit": FitFeature({"channel_gains": False}, is_single_call=True),
    "gains": FitFeature({}),
    "smooth_time": FitFeature({"smooth_time": True}),
    "derived": FitFeature({"derived": True}),
    "smooth_derived": FitFeature({"smooth_time": True, "derived": True}),
    "samples": FitFeature({"samples": 20}),
    "checks": FitFeature({}, workloads.simulate_faults, is_single_call=True),
    "pedestals": FitFeature({"derived": True}, workloads.simulate_pedestals),
    "pool": FitFeature({"derived": True, "pool": "0,1000"}, workloads.simulate_pedestals),
    "ions": FitFeature({}, workloads.simulate_ions, is_single_call=True),
}
_OUTPUT_NAMES = {"write_h5": "out.h5", "write_csv": "out.csv", "plot_png": "out.png", "plot_html": "out.html"}
_ALL_FEATURES = ["read", *_FIT_FEATURES, *_OUTPUT_NAMES, "batch", "train"]
_ALL_INTERFACES = ["python", "savedmodel", "grpc", "command"]
_TRAINING_STEP_COUNT = 100

_MODELS = flags.DEFINE_list("model", ["bundled"], 'Model directories, or "bundled".')
_FRAMES = flags.DEFINE_list("frames", ["1", "250", "20000"], "Frame counts to simulate.")
_CHANNELS = flags.DEFINE_list("channels", ["20", "140"], "Channel counts to simulate.")
_FEATURES = flags.DEFINE_list("features", _ALL_FEATURES, "What to time.")
_INTERFACES = flags.DEFINE_list("interfaces", _ALL_INTERFACES, "How to call it.")
flags.register_validator("features", lambda names: set(names) <= set(_ALL_FEATURES), f"Use {_ALL_FEATURES}.")
flags.register_validator(
    "interfaces", lambda names: set(names) <= set(_ALL_INTERFACES), f"Use {_ALL_INTERFACES}."
)


@dataclasses.dataclass(frozen=True)
class Setup:
    """`model` is None for the bundled models, and `address` is None if gRPC is not timed."""

    path: Path
    frames: Frames
    model: Path | None
    address: str | None
    output_directory: Path

    def run_fit_command(self, output_name: str, *arguments: str) -> None:
        output = self.output_directory / output_name
        run_command("fit", self.path, f"--output={output}", *self.model_flags, *arguments)

    @property
    def model_flags(self) -> list[str]:
        return [f"--model={self.model}"] if self.model else []


def build_workload(setup: Setup, feature: str, interface: str) -> Workload | None:
    """Returns the call to time, with its model loaded and warm; None if the interface lacks the feature."""
    if feature in _FIT_FEATURES:
        return _build_fit_workload(setup, _FIT_FEATURES[feature], interface)
    if feature in _OUTPUT_NAMES:
        return _build_output_workload(setup, feature, interface)
    if (feature, interface) == ("read", "python"):
        return partial(tfp_profiles.read, setup.path)
    if (feature, interface) == ("batch", "command"):
        shot_directory = Path(tempfile.mkdtemp(dir=setup.output_directory))
        for index, rows in enumerate(group_rows_by_shot(setup.frames)):
            formats.write_archive(shot_directory / f"{index}.h5", [setup.frames[rows]])
        arguments = ["batch", shot_directory, *setup.model_flags]
    elif (feature, interface) == ("train", "command") and len(setup.frames) >= SHOT_LENGTH:
        arguments = ["train", setup.path, f"--steps={_TRAINING_STEP_COUNT}"]
    else:
        return None
    # A new directory for each run, or `batch` would resume.
    return lambda: run_command(*arguments, f"--output={tempfile.mkdtemp(dir=setup.output_directory)}")


def _build_fit_workload(setup: Setup, feature: FitFeature, interface: str) -> Workload | None:
    frames, options = setup.frames, feature.options
    if interface == "command":
        return partial(
            setup.run_fit_command, "out.h5", *(f"--{name}={value}" for name, value in options.items())
        )
    if interface == "savedmodel":
        if not feature.is_single_call:
            return None
        calls = [
            workloads.build_saved_model_workload(
                setup.model or get_bundled_model_directory(frames.coordinate, fitter.client.quantities),
                frames.select_quantities(fitter.client.quantities),
            )
            for fitter in resolve_fitters(frames, setup.model)
        ]
        return lambda: [call() for call in calls]
    source: dict[str, Any] = {"server": setup.address} if interface == "grpc" else {"model": setup.model}
    tfp_profiles.fit(frames[:SHOT_LENGTH], **source, **options)
    return partial(tfp_profiles.fit, frames, **source, **options)


def _build_output_workload(setup: Setup, feature: str, interface: str) -> Workload | None:
    name, is_plot = _OUTPUT_NAMES[feature], feature.startswith("plot")
    path = setup.output_directory / name
    if interface == "command":
        return partial(setup.run_fit_command, *(("out.h5", f"--plot={path}") if is_plot else (name,)))
    if interface != "python":
        return None
    result = tfp_profiles.fit(setup.frames[:SHOT_LENGTH] if is_plot else setup.frames, model=setup.model)
    return (
        partial(tfp_profiles.draw, result, path) if is_plot else partial(formats.write_result, path, [result])
    )


def generate_inputs(files: list[str], directory: Path) -> Iterator[tuple[Path, list[str]]]:
    """Yields each input file with the features to time on it."""
    if files:
        yield from ((Path(name), _FEATURES.value) for name in files)
        return
    features: dict[Simulator, list[str]] = {}
    for name in _FEATURES.value:
        features.setdefault(_FIT_FEATURES.get(name, FitFeature({})).simulator, []).append(name)
    for frame_count, channel_count, simulator in itertools.product(_FRAMES.value, _CHANNELS.value, features):
        path = directory / "input.h5"
        formats.write_archive(path, [simulator(int(frame_count), int(channel_count))])
        yield path, features[simulator]
        path.unlink()


def main(argv: list[str]) -> None:
    import_seconds = workloads.measure_import_seconds()
    print(f"import tensorflow: {import_seconds:.2f} s")
    print(
        "model | frames | channels | feature | interface | ms | speed over the spline's | time over the import"
    )
    for model_name in _MODELS.value:
        model = None if model_name == "bundled" else find_model_directory(model_name)
        server = workloads.run_server(model) if "grpc" in _INTERFACES.value else contextlib.nullcontext()
        with server as address, tempfile.TemporaryDirectory() as directory:
            for path, features in generate_inputs(argv[1:], Path(directory)):
                frames = tfp_profiles.read(path)
                setup, labels = (
                    Setup(path, frames, model, address, Path(directory)),
                    [model_name, len(frames), frames.channel_count],
                )
                spline_seconds = workloads.measure_spline_seconds(frames)
                print(*labels, "spline", "python", f"{1000 * spline_seconds:.1f}", sep=" | ")
                # The other simulators' coordinate and quantities need not be those of a trained model.
                features = [f for f in features if not (model and f in ("pedestals", "pool", "ions"))]
                for feature, interface in itertools.product(features, _INTERFACES.value):
                    if workload := build_workload(setup, feature, interface):
                        seconds = workloads.measure_seconds(workload)
                        ratios = (
                            f"{spline_seconds / seconds:.2f}",
                            f"{seconds / import_seconds:.2f}" * (interface == "command"),
                        )
                        print(
                            *labels,
                            feature,
                            interface,
                            f"{1000 * seconds:.1f}",
                            *ratios,
                            sep=" | ",
                            flush=True,
                        )


if __name__ == "__main__":
    app.run(main)
