import os
import signal
import threading
from pathlib import Path

from absl import flags

from tfp_profiles.cli import paths
from tfp_profiles.cli.process_setup import import_tensorflow_for_inference, retain_freed_memory
from tfp_profiles.saved_model.manifest import Manifest, find_model_directory, list_bundled_models

USAGE = "[--model=MODEL] [--port=8500] [--model_name=profiles]"


def define(flag_values: flags.FlagValues) -> None:
    for name, default, help_text in (
        (
            "model",
            None,
            "A version directory, its parent for the newest, or a bundled model's name, such as chord. "
            "Default: all bundled models.",
        ),
        ("model_name", "profiles", "The name that clients request."),
        ("host", "127.0.0.1", "The address to listen on. Anyone who can reach it can use the server."),
    ):
        flags.DEFINE_string(name, default, help_text, flag_values=flag_values)
        flags.register_validator(name, lambda x: x != "", "it must not be empty", flag_values=flag_values)
    flags.DEFINE_integer("port", 8500, "0 selects a free port.", 0, 65_535, flag_values=flag_values)


def run(flag_values: flags.FlagValues, arguments: list[str]) -> None:
    paths.reject_arguments(arguments)
    stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    directory_by_name = select_models(flag_values.model, flag_values.model_name)
    import_tensorflow_for_inference()
    retain_freed_memory()
    from tfp_profiles.saved_model.local_runner import LocalRunner
    from tfp_profiles.serving.server import PredictionService, run_server

    runners = {directory: LocalRunner(directory) for directory in set(directory_by_name.values())}
    service = PredictionService({name: runners[directory] for name, directory in directory_by_name.items()})
    with run_server(service, flag_values.host, flag_values.port) as address:
        name, *other_names = directory_by_name
        others = f" and the bundled {', '.join(other_names)}" if other_names else ""
        version = service.version_by_name[name]
        print(
            f'Serving {directory_by_name[name]} as version {version} of "{name}"{others} at {address}',
            flush=True,
        )
        # With a timeout, since Python would miss a signal that another thread received.
        while not stop.wait(0.2):
            pass


def select_models(model: str | None, model_name: str) -> dict[str, Path]:
    """Returns the directory of each model to serve, beginning with that of `model_name`.

    Beside a given model it serves only the bundled models of other quantities, which cannot be mistaken for it.
    """
    bundled = list_bundled_models()
    if model is None:
        return {model_name: bundled.get(model_name, bundled["flux"])} | bundled
    directory = (
        bundled[model] if model in bundled and not os.path.exists(model) else find_model_directory(model)
    )
    quantities = Manifest.read(directory).architecture.quantities
    return {model_name: directory} | {
        name: path
        for name, path in bundled.items()
        if name != model_name and Manifest.read(path).architecture.quantities != quantities
    }
