from collections.abc import Sequence

from absl import flags

from tfp_profiles.batch.task import InputSource
from tfp_profiles.cli import mdsplus_flags, paths
from tfp_profiles.cli.fit_job import FitJob, define_job_flags

USAGE = (
    "FILE... --output=fit.h5 [--model=MODEL] [--plot=fit.png]\n\n"
    "Several files are the diagnostics of one shot. With --mdsplus_server, give a shot number instead."
)


def define(flag_values: flags.FlagValues) -> None:
    flags.DEFINE_string("output", None, "The result to write.", flag_values=flag_values, required=True)
    help_text = "A figure (.png, .pdf, .svg) or an HTML report (.html) of the shot."
    flags.DEFINE_string("plot", None, help_text, flag_values=flag_values)
    define_job_flags(flag_values)
    mdsplus_flags.define_mdsplus_flags(flag_values)


def run(flag_values: flags.FlagValues, arguments: list[str]) -> None:
    job = FitJob.from_flags(flag_values, mdsplus_flags.build_mdsplus_config(flag_values))
    sources: Sequence[InputSource]
    if job.mdsplus_config:
        sources, input_files = mdsplus_flags.parse_shot_numbers(arguments), []
        if len(sources) > 1:
            raise flags.Error(f"{len(sources)} shots were given. Give one, or use `tfp-profiles batch`")
    else:
        sources = input_files = paths.validate_inputs(arguments)
    protected = [*input_files, *job.list_auxiliary_paths(sources), *filter(None, [flag_values.model])]
    output = paths.validate_output(flag_values.output, protected, is_directory=None)
    plot = None
    if flag_values.plot:
        plot = paths.validate_output(
            flag_values.plot, [*protected, output], kind="figure", overwrite=flag_values.overwrite
        )
    print(job.fit_shot(sources, output, plot).text)
