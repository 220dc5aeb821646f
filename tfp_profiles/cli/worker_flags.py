"""What `batch` and `watch` share: the flags for the output directory and the workers, and their use."""

import contextlib
import dataclasses
import hashlib
import os
import uuid
from collections.abc import Iterator
from pathlib import Path

from absl import flags

from tfp_profiles.batch.fit_process import IsolatedFit
from tfp_profiles.batch.journal import open_journal
from tfp_profiles.batch.output_names import RESULT_SUFFIX_BY_FORMAT
from tfp_profiles.batch.processor import InputProcessor, ProcessorConfig
from tfp_profiles.cli import paths
from tfp_profiles.cli.fit_job import FitJob
from tfp_profiles.cli.process_setup import import_tensorflow_for_inference
from tfp_profiles.errors import ProfileError
from tfp_profiles.saved_model.manifest import Manifest, find_model_directory, list_bundled_models
from tfp_profiles.version import __version__

_MAX_WORKER_COUNT = 4096


def define_worker_flags(flag_values: flags.FlagValues, default_workers: str) -> None:
    flags.DEFINE_string(
        "output", None, "The directory for the results.", flag_values=flag_values, required=True
    )
    flags.DEFINE_string(
        "pattern", "*", "The names to fit in a directory, as in thomson*.dat.", flag_values=flag_values
    )
    help_text = f"How many shots to fit concurrently. Default: {default_workers}, or all of the scheduler's."
    flags.DEFINE_integer("workers", None, help_text, 1, _MAX_WORKER_COUNT, flag_values=flag_values)
    help_text = "The address of a dask scheduler, as in tcp://127.0.0.1:8786. Default: a local cluster."
    flags.DEFINE_string("scheduler", None, help_text, flag_values=flag_values)
    help_text = "Seconds that reading a file, or one chunk of a long archive, may take before it fails."
    flags.DEFINE_float("timeout", 60.0, help_text, flag_values=flag_values)
    message = "it must be between 0.01 and 1e6"
    flags.register_validator("timeout", lambda x: 0.01 <= x <= 1e6, message, flag_values=flag_values)


@contextlib.contextmanager
def open_processor(
    flag_values: flags.FlagValues,
    job: FitJob,
    worker_count: int | None,
    thread_count: int,
    refits_outdated: bool,
) -> Iterator[InputProcessor]:
    """Validates the flags, then locks the output directory and starts the workers.

    Args:
        thread_count: of each fit.
        refits_outdated: as in ProcessorConfig.
    """
    # Imported here, so that `--help` does not wait for them.
    from tfp_profiles import formats
    from tfp_profiles.batch.cluster import open_cluster

    output_directory = paths.validate_output(flag_values.output, is_directory=True)
    result_suffix = RESULT_SUFFIX_BY_FORMAT[flag_values.output_format or "netcdf"]
    job.validate_flags(output_directory / f"{uuid.uuid4().hex}{result_suffix}")
    job, model_key = _pin_model(job)
    auxiliary_paths = job.list_auxiliary_paths()
    settings = _compute_settings_key(job, model_key, auxiliary_paths)

    def validate_result_path(path: Path, is_recorded: bool) -> None:
        if os.path.lexists(path):
            paths.validate_output(str(path), auxiliary_paths, is_directory=None)
            if not is_recorded:
                formats.validate_output(path, **job.write_keywords)

    with (
        open_journal(output_directory) as journal,
        open_cluster(flag_values.scheduler, worker_count, journal.scratch_directory) as cluster,
    ):
        config = ProcessorConfig(
            fit=IsolatedFit(job, cluster.run_id, flag_values.timeout, thread_count),
            result_suffix=result_suffix,
            settings=settings,
            failure_settings=f"{settings} {flag_values.timeout:g}",
            refits_outdated=refits_outdated,
            validate_output=validate_result_path,
            overwrite=flag_values.overwrite,
        )
        yield InputProcessor(journal, cluster, config)


def _pin_model(job: FitJob) -> tuple[FitJob, str]:
    """Returns `job` with one model version for the whole run, and a key of that model's weights."""
    keywords = job.model_keywords
    if keywords["server"]:
        from tfp_profiles.fitting.fitter import connect

        if keywords["model"]:
            raise ProfileError("both --model and --server were given. Give one.")
        import_tensorflow_for_inference()
        return job, connect(keywords["server"], keywords["model_name"]).manifest.to_json()
    if not keywords["model"]:
        return job, ""
    # A newer version might otherwise be loaded while it is still being copied.
    directory = find_model_directory(keywords["model"])
    job = dataclasses.replace(job, model_keywords=keywords | {"model": os.path.realpath(directory)})
    return job, Manifest.read(directory).to_json()


def _compute_settings_key(job: FitJob, model_key: str, auxiliary_paths: list[Path]) -> str:
    """Returns a digest of everything but the input that determines a result."""
    file_versions = [(status.st_size, status.st_mtime_ns) for status in map(os.stat, auxiliary_paths)]
    config = job.mdsplus_config
    settings = [
        __version__,
        model_key,
        [Manifest.read(directory).identity for directory in list_bundled_models().values()],
        job.option_keywords,
        job.read_keywords,
        {name: value for name, value in job.write_keywords.items() if name != "overwrite"},
        file_versions,
        config and (config.tree, config.nodes, config.axes),
    ]
    return hashlib.sha256(ascii(settings).encode()).hexdigest()[:16]
