from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from absl import flags

from tfp_profiles.batch.output_names import SUMMARY_NAME
from tfp_profiles.batch.processor import Outcome
from tfp_profiles.batch.task import InputSource
from tfp_profiles.cli import mdsplus_flags, paths, worker_flags
from tfp_profiles.cli.fit_job import FitJob, define_job_flags
from tfp_profiles.errors import ProfileError

USAGE = (
    "INPUT... --output=DIRECTORY [--workers=N] [--scheduler=ADDRESS]\n\n"
    "An input is a file of one shot, or a directory of such files. With --mdsplus_server, it is a shot number\n"
    "or a range FIRST-LAST. Run the same command again to resume."
)


def define(flag_values: flags.FlagValues) -> None:
    worker_flags.define_worker_flags(flag_values, "one for each core")
    define_job_flags(flag_values)
    mdsplus_flags.define_mdsplus_flags(flag_values)


def run(flag_values: flags.FlagValues, arguments: list[str]) -> None:
    from tfp_profiles.batch import campaign, summary_table

    job = FitJob.from_flags(flag_values, mdsplus_flags.build_mdsplus_config(flag_values))
    output_directory = Path(flag_values.output)
    sources: Sequence[InputSource]
    if job.mdsplus_config:
        sources, input_files = mdsplus_flags.parse_shot_numbers(arguments), []
    else:
        input_paths = paths.validate_inputs(arguments)
        sources = input_files = campaign.list_campaign_files(
            input_paths, flag_values.pattern, output_directory
        )
    if (summary_path := output_directory / SUMMARY_NAME).exists():
        paths.validate_output(str(summary_path), [*input_files, *job.list_auxiliary_paths()])
        if not (summary_table.is_summary_table(summary_path) or flag_values.overwrite):
            raise ProfileError(
                f"{summary_path}: exists, and `batch` did not write it. Give another --output, or pass --overwrite."
            )
    with worker_flags.open_processor(
        flag_values, job, flag_values.workers, thread_count=1, refits_outdated=True
    ) as processor:
        reports = campaign.fit_campaign(processor, sources)
        summary_table.write_summary_table(processor.journal, reports)
    counts = Counter(report.outcome for report in reports)
    outcomes = ", ".join(f"{counts[outcome]:,} {outcome}" for outcome in Outcome if counts[outcome])
    earlier_count = sum(not report.message for report in reports)
    earlier = f" ({earlier_count:,} in earlier runs)" if earlier_count else ""
    print(f"{len(reports):,} input{'s' * (len(reports) > 1)}: {outcomes}{earlier}. Wrote {summary_path}")
    if counts[Outcome.POSTPONED]:
        first = next(report for report in reports if report.outcome is Outcome.POSTPONED)
        raise ProfileError(f"{first.message} Then run this command again for the postponed inputs.")
    if not counts[Outcome.FITTED]:
        raise ProfileError(f"no input was fitted. The causes are in {summary_path}.")
