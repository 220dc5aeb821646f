from absl import flags

from tfp_profiles.cli import file_flags, paths
from tfp_profiles.errors import ProfileError, prefix_errors

USAGE = "FILE... [--model=MODEL] [--report=report.html]"


def define(flag_values: flags.FlagValues) -> None:
    flags.DEFINE_string(
        "model", None, "Default: the bundled model for each quantity.", flag_values=flag_values
    )
    flags.DEFINE_string("report", None, "A self-contained HTML report to write.", flag_values=flag_values)
    flags.DEFINE_integer("seed", 0, "Selects the held-out points.", lower_bound=0, flag_values=flag_values)
    file_flags.define_read_flags(flag_values)
    file_flags.define_overwrite_flag(flag_values)


def run(flag_values: flags.FlagValues, arguments: list[str]) -> None:
    input_paths = paths.validate_inputs(arguments)
    report_path = flag_values.report and paths.validate_output(
        flag_values.report,
        [*input_paths, *(flag_values.equilibrium or [])],
        kind="figure",
        overwrite=flag_values.overwrite,
    )
    from tfp_profiles import formats
    from tfp_profiles.evaluation.evaluator import Evaluator
    from tfp_profiles.evaluation.inference import resolve_fitters
    from tfp_profiles.progress import track_progress

    evaluators: dict[tuple[str, ...], Evaluator] = {}
    for path in input_paths:
        with prefix_errors(path):
            for chunk in track_progress(
                formats.read_chunks(path, **file_flags.get_read_keywords(flag_values))
            ):
                for frames in filter(None, chunk.split_diagnostics()):
                    for fitter in resolve_fitters(frames, flag_values.model):
                        evaluator = evaluators.setdefault(
                            fitter.client.quantities, Evaluator(fitter, flag_values.seed)
                        )
                        evaluator.add_frames(path.name, frames)
    if not evaluators:
        raise ProfileError(
            f"{flag_values.model}: fits no quantity of these files. Give another model, or omit --model."
        )
    for evaluator in evaluators.values():
        print(f"Model for {evaluator.title}\n")
        for title, table in evaluator.build_tables().items():
            print(f"{title}\n{table.to_string(float_format='{:.3g}'.format, max_rows=40)}\n")
    if report_path:
        from tfp_profiles.evaluation.report import write_report

        write_report(report_path, list(evaluators.values()))
        print(f"Wrote {report_path}")
